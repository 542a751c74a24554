"""Commands that make a network, or check one."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import pymc_npbn as npbn
from pymc_npbn.cli import options
from pymc_npbn.cli.options import check_output, parse_arc


def _repeated(name: str, metavar: str, text: str) -> Any:
    return Option(name, metavar=metavar, help=text)


Copula = Annotated[str, Option(help="A family, or auto to choose one for each arc.")]
Columns = Annotated[list[str] | None, _repeated("--column", "NAME", "Use only these columns.")]
Ordinals = Annotated[
    list[str] | None,
    _repeated("--ordinal", "NAME[=LOW,...,HIGH]", "An ordinal column; text needs its levels."),
]
Continuous = Annotated[
    bool, Option("--continuous", help="Make no column ordinal unless --ordinal names it.")
]
Margins = Annotated[
    list[str] | None,
    _repeated("--margin", "[NAME=]KIND", "empirical, pareto_both/upper/lower or a SciPy family."),
]


def fit(
    data: options.Data,
    output: options.NewModel,
    arc: Annotated[
        list[str] | None, _repeated("--arc", "'PARENT->CHILD'", "An arc, in conditioning order.")
    ] = None,
    arcs: Annotated[
        Path | None, Option(help="A table of arcs, with the columns parent and child.")
    ] = None,
    copula: Copula = "gaussian",
    columns: Columns = None,
    drop: options.Drop = None,
    ordinal: Ordinals = None,
    continuous: Continuous = False,
    margin: Margins = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    seed: options.Seed = 0,
) -> None:
    """Fit the arcs that you give to a table."""
    from pymc_npbn.cli.tables import fit_arguments, require_columns, selected

    check_output(output, [data, arcs], ".json")
    if not arc and not arcs:
        raise ValueError("give the arcs with --arc or --arcs, or let the learn command find them")
    pairs = []
    if arcs:
        listed = npbn.read_table(arcs).rename(columns=str.lower)
        require_columns(listed, ["parent", "child"], arcs)
        pairs = list(zip(listed["parent"].astype(str), listed["child"].astype(str), strict=True))
    pairs += map(parse_arc, arc or ())
    names = {name for pair in pairs for name in pair}
    table = selected(
        npbn.read_table(data, names, sheet=sheet, decimal=decimal), columns, drop, data
    )
    nodes = fit_arguments(table, data, ordinal or [], continuous, margin or [])
    _save(npbn.fit(arcs=pairs, copula=copula, random_seed=seed, **nodes), output)


def learn(
    data: options.Data,
    output: options.NewModel,
    method: Annotated[str, Option(help="likelihood or heuristic.")] = "likelihood",
    order: Annotated[
        str | None, Option(metavar="A,B,...", help="Arcs may only run forwards in this order.")
    ] = None,
    require: Annotated[
        list[str] | None, _repeated("--require", "'PARENT->CHILD'", "An arc to include.")
    ] = None,
    forbid: Annotated[
        list[str] | None, _repeated("--forbid", "'PARENT->CHILD'", "An arc to leave out.")
    ] = None,
    max_parents: Annotated[int | None, Option(min=0, help="For any one node.")] = None,
    penalty: Annotated[float, Option(help="More gives fewer arcs.")] = 1.0,
    copula: Copula = "gaussian",
    columns: Columns = None,
    drop: options.Drop = None,
    ordinal: Ordinals = None,
    continuous: Continuous = False,
    margin: Margins = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    seed: options.Seed = 0,
) -> None:
    """Find a sparse graph for a table, and fit it."""
    from pymc_npbn.cli.tables import fit_arguments, selected, split_list

    check_output(output, [data], ".json")
    table = selected(npbn.read_table(data, sheet=sheet, decimal=decimal), columns, drop, data)
    net = npbn.learn(
        method=method,
        order=split_list(order) if order else None,
        required=[parse_arc(text) for text in require or ()],
        forbidden=[parse_arc(text) for text in forbid or ()],
        max_parents=max_parents,
        penalty=penalty,
        copula=copula,
        random_seed=seed,
        **fit_arguments(table, data, ordinal or [], continuous, margin or []),
    )
    _save(net, output)


def build(
    arcs: Annotated[
        Path, Argument(metavar="ARCS", help="A table with the columns parent, child and r.")
    ],
    output: options.NewModel,
    copula: Annotated[str, Option(help="The family of arcs that name none.")] = "gaussian",
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Make a network from an expert's table of arcs."""
    check_output(output, [arcs], ".json")
    table = npbn.read_table(arcs, sheet=sheet, decimal=decimal)
    _save(npbn.from_arc_table(table, copula=copula), output)


def show(model: options.Model) -> None:
    """Print a network's nodes and arcs."""
    from pymc_npbn.cli.printing import print_arcs

    net = npbn.load(model)
    for name, margin in net.margins.items():
        print(f"{name} ~ {margin}")
    for name, function in net.graph.functions.items():
        print(f"{name} = {function.formula}")
    print()
    print_arcs(net)


def validate(
    model: options.Model,
    data: options.Data,
    strict: Annotated[bool, Option("--strict", help="Exit with 3 if a test fails.")] = False,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    seed: options.Seed = 0,
) -> None:
    """Check a network against a table, with advice."""
    net = npbn.load(model)
    table = npbn.read_table(data, net, sheet=sheet, decimal=decimal)
    report = npbn.validate(net, table, random_seed=seed)
    print(report)
    if strict and not report.passed:
        raise Exit(3)


def _save(net: "npbn.Network", output: Path) -> None:
    from pymc_npbn.cli.printing import print_arcs

    net.save(output)
    print_arcs(net)
