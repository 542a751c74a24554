"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import pymc_npbn as npbn

Model = Annotated[Path, Argument(metavar="MODEL", help="A network: a .json or .uninet file.")]
Data = Annotated[Path, Argument(metavar="DATA", help="A table: a CSV, Excel or Parquet file.")]
NewModel = Annotated[Path, Option("--output", "-o", help="The .json file to write.")]
Seed = Annotated[int | None, Option(min=0, help="The same seed gives the same result.")]
Sheet = Annotated[str | None, Option(help="The sheet of an Excel file.")]
Decimal = Annotated[str | None, Option(metavar=".|,", help="The decimal mark, if it is unclear.")]
Drop = Annotated[list[str] | None, Option(metavar="NAME", help="Leave this column out.")]
Given = Annotated[
    list[str] | None,
    Option(metavar="EVIDENCE", help="An observation, such as sleep=q0.25 or 'load>400'."),
]
Do = Annotated[
    list[str] | None, Option(metavar="EVIDENCE", help="An intervention, such as rest=q0.9.")
]
Targets = Annotated[
    list[str] | None, Option("--target", metavar="NODE", help="Report only this node.")
]
Define = Annotated[
    list[str] | None,
    Option(metavar="NAME=FORMULA", help="Add a computed node, such as 'margin=strength-load'."),
]


def load(model: Path, define: list[str] | None) -> "npbn.Network":
    """The model, with the nodes of ``--define``."""
    net = npbn.load(model)
    for text in define or ():
        name, _, formula = (part.strip() for part in text.partition("="))
        if not (name and formula):
            raise ValueError(f"cannot read {text!r} as a definition: write 'name=formula'")
        net.add_function(name, formula)
    return net


def check_output(output: Path | None, inputs: list[Path | None], suffixes: str = "") -> None:
    """Refuse, before any work is done, a file that cannot or must not be written."""
    if output is None:
        return
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise ValueError(f"{output}: the output would overwrite an input; choose another name")
    if output.is_dir():
        raise ValueError(f"{output}: this is a folder, and the output must be a file")
    if not output.parent.is_dir():
        raise ValueError(f"{output}: there is no folder {output.parent}")
    if suffixes and output.suffix.lower() not in suffixes.split():
        raise ValueError(f"{output}: the name must end in {' or '.join(suffixes.split())}")


def parse_arc(text: str) -> tuple[str, str]:
    """Read ``parent->child``."""
    parent, _, child = (part.strip() for part in text.partition("->"))
    if not (parent and child):
        raise ValueError(f"cannot read {text!r} as an arc: write 'parent->child', in quotes")
    return parent, child
