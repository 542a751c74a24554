"""The command that draws."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import pymc_npbn as npbn
from pymc_npbn.cli import options

Kind = Literal["network", "scenarios", "influence", "cobweb", "matrices", "copula", "vine"]

TAKES = {
    "network": ("--given", "--do", "--node", "--direction"),
    "cobweb": ("--given", "--do", "--node"),
    "scenarios": ("--target", "--scenario", "--given", "--do", "--quantiles"),
    "influence": ("--target",),
    "matrices": ("--data",),
    "copula": ("--arc",),
    "vine": (),
}


def plot(
    model: options.Model,
    output: Annotated[Path, Option("--output", "-o", help="A .png, .svg or .pdf file to write.")],
    kind: Annotated[Kind, Argument(help="Which picture.")] = "network",
    given: options.Given = None,
    do: options.Do = None,
    define: options.Define = None,
    nodes: Annotated[
        list[str] | None, Option("--node", metavar="NODE", help="Draw only these nodes.")
    ] = None,
    direction: Annotated[Literal["down", "right"] | None, Option(help="Of the arcs.")] = None,
    target: Annotated[str, Option(metavar="NODE", help="The node of interest.")] = "",
    scenario: Annotated[
        list[str] | None,
        Option(metavar="'NAME: EVIDENCE, ...'", help="A curve; 'do rest=8' intervenes."),
    ] = None,
    quantiles: Annotated[bool, Option("--quantiles", help="Use the quantile scale.")] = False,
    arc: Annotated[str, Option(metavar="'PARENT->CHILD'", help="Whose copula.")] = "",
    data: Annotated[Path | None, Option(help="A table to compare the matrix with.")] = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
    dpi: Annotated[int, Option(min=20, max=1200, help="Dots per inch of a .png file.")] = 150,
    seed: options.Seed = 0,
) -> None:
    """Draw the network, or another picture of it.

    network and cobweb take evidence. scenarios needs --target and --scenario, influence needs
    --target, and copula needs --arc.
    """
    options.check_output(output, [model, data], ".png .svg .pdf")
    stated: dict[str, Any] = {
        "--given": given,
        "--do": do,
        "--node": nodes,
        "--direction": direction,
    }
    stated |= {"--target": target, "--scenario": scenario, "--quantiles": quantiles}
    _check_options(kind, stated | {"--arc": arc, "--data": data})

    import matplotlib

    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    from pymc_npbn.cli.evidence import parse_evidence

    net, plots = options.load(model, define), npbn.plots
    evidence: Any = {"given": parse_evidence(net.graph, given), "do": parse_evidence(net.graph, do)}
    drawn: Any
    match kind:
        case "network":
            drawn = plots.network(
                net, nodes=nodes, direction=direction, **evidence, random_seed=seed
            )
        case "cobweb":
            drawn = plots.cobweb(net, nodes=nodes, **evidence, random_seed=seed)
        case "scenarios":
            named = _scenarios(net, scenario or [], given or [], do or [])
            scale: Any = "quantile" if quantiles else "units"
            drawn = plots.scenarios(net, named, target, scale=scale, random_seed=seed)
        case "influence":
            drawn = plots.influence(net, target, random_seed=seed)
        case "matrices":
            table = npbn.read_table(data, net, sheet=sheet, decimal=decimal) if data else None
            drawn = plots.rank_matrices(net if table is None else npbn.validate(net, table))
        case "copula":
            drawn = plots.copula(net.graph.arc(*options.parse_arc(arc)))
        case "vine":
            drawn = plots.vine(net)
    drawn.figure.savefig(output, dpi=dpi)
    plt.close(drawn.figure)


def _check_options(kind: str, stated: dict[str, Any]) -> None:
    for option, value in stated.items():
        if value and option not in TAKES[kind]:
            kinds = " and ".join(other for other in TAKES if option in TAKES[other])
            raise ValueError(f"the {kind} picture takes no {option}, which is for {kinds}")
        if not value and option in TAKES[kind] and option in ("--target", "--scenario", "--arc"):
            raise ValueError(f"the {kind} picture needs {option}")


def _scenarios(
    net: "npbn.Network", texts: list[str], given: list[str], do: list[str]
) -> dict[str, dict[str, Any]]:
    """Read ``name: evidence, do evidence``. ``given`` and ``do`` hold in every scenario."""
    from pymc_npbn.cli.evidence import parse_evidence
    from pymc_npbn.cli.tables import split_list

    named = {}
    for text in texts:
        name, colon, rest = (part.strip() for part in text.partition(":"))
        if name in named:
            raise ValueError(f"scenario {name!r}: it is given twice")
        items = list(filter(None, split_list(rest if colon else name)))
        observed = parse_evidence(net.graph, given + [i for i in items if not i.startswith("do ")])
        forced = parse_evidence(net.graph, do + [i[3:] for i in items if i.startswith("do ")])
        for node in observed.keys() & forced.keys():
            raise ValueError(f"scenario {name!r}: node {node!r} is both observed and set")
        named[name] = observed | {node: npbn.Do(value) for node, value in forced.items()}
    return named
