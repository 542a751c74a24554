"""Commands that ask a network a question."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pymc_npbn.cli import options
from pymc_npbn.cli.options import check_output

TABLES = ".csv .tsv .parquet .nc"

Output = Annotated[
    Path | None, Option("--output", "-o", help="A .csv, .tsv, .parquet or .nc file to write.")
]


def sample(
    model: options.Model,
    rows: Annotated[int, Option("--rows", "-n", min=1, help="How many to draw.")] = 1000,
    output: Output = None,
    define: options.Define = None,
    seed: options.Seed = None,
) -> None:
    """Draw rows without evidence.

    They go to the file, or else to standard output as CSV. Only for a .nc file must they fit in
    memory.
    """
    from pymc_npbn.cli.tables import write_frames

    check_output(output, [model], TABLES)
    write_frames(options.load(model, define).sample_chunks(rows, seed), output)


def condition(
    model: options.Model,
    evidence: Annotated[
        list[str] | None,
        Argument(metavar="[EVIDENCE]...", help="Such as sleep=q0.25, 'load>400' or grade=poor."),
    ] = None,
    given: options.Given = None,
    do: options.Do = None,
    targets: options.Targets = None,
    draws: Annotated[int, Option(min=1, help="Draws in each chain.")] = 2500,
    chains: Annotated[int, Option(min=1, help="Independent runs.")] = 4,
    method: Annotated[str | None, Option(help="Force an engine.")] = None,
    output: Output = None,
    define: options.Define = None,
    seed: options.Seed = None,
) -> None:
    """Update the network on evidence and summarise its nodes.

    The output file holds the draws; ArviZ opens a .nc file.
    """
    import pandas as pd

    from pymc_npbn.cli.evidence import parse_evidence
    from pymc_npbn.cli.printing import print_draws
    from pymc_npbn.io import write_table
    from pymc_npbn.spec.graph import variable_name

    check_output(output, [model], TABLES)
    net = options.load(model, define)
    net.graph.require(targets or ())
    result = net.condition(
        parse_evidence(net.graph, (evidence or []) + (given or [])),
        do=parse_evidence(net.graph, do),
        draws=draws,
        chains=chains,
        method=method,
        random_seed=seed,
    )
    names = targets or net.nodes
    table = pd.DataFrame({n: result.posterior[variable_name(n)].values.ravel() for n in names})
    if output and output.suffix.lower() == ".nc":
        write_table(result, output)
    elif output:
        write_table(table, output)
    print(f"{len(table):,} draws, method: {result.posterior.attrs['method']}")
    print_draws(net, table)


def probability(
    model: options.Model,
    event: Annotated[
        list[str], Argument(metavar="EVENT...", help="All must hold, such as 'margin<0'.")
    ],
    given: options.Given = None,
    do: options.Do = None,
    rtol: Annotated[float, Option(help="The relative standard error to reach.")] = 0.01,
    define: options.Define = None,
    seed: options.Seed = None,
) -> None:
    """Estimate the probability of an event, however rare."""
    from pymc_npbn.cli.evidence import parse_evidence

    net = options.load(model, define)
    asked, observed, forced = (parse_evidence(net.graph, each) for each in (event, given, do))
    result = net.probability(asked, observed, do=forced, rtol=rtol, random_seed=seed)
    print(f"probability     {result.value:.6g}")
    print(f"standard error  {result.standard_error:.2g}")
    print(f"method          {result.method}")


def predict(
    model: options.Model,
    data: options.Data,
    targets: options.Targets = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this column, such as an ID.")
    ] = None,
    drop: options.Drop = None,
    define: options.Define = None,
    output: Output = None,
    sheet: options.Sheet = None,
    decimal: options.Decimal = None,
) -> None:
    """Predict the other nodes from each row of a table.

    Blank cells are unobserved. The result has one row for each row of the table, in order.
    """
    import pandas as pd

    from pymc_npbn.cli.printing import print_table
    from pymc_npbn.cli.tables import selected, write_frames
    from pymc_npbn.io import read_table

    check_output(output, [model, data], TABLES)
    net = options.load(model, define)
    rows = read_table(data, net, sheet=sheet, decimal=decimal)
    kept = selected(rows, keep, None, data) if keep else None
    extras = [name for name in keep or () if name not in net.nodes]
    rows = selected(rows, None, (drop or []) + extras, data)
    for name in rows.columns.difference(net.nodes):
        raise ValueError(f"{data}: column {name!r} is not a node; rename, --keep or --drop it")
    result = net.predict(rows, targets)
    result.columns = [" ".join(filter(None, column)) for column in result.columns]
    table = pd.concat([kept, result], axis=1)
    if output:
        write_frames([table], output)
    else:
        print_table(table, index=not isinstance(table.index, pd.RangeIndex))
