"""Users' tables, and the options that say how to take their columns."""

import csv
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from pymc_npbn.io import write_table
from pymc_npbn.spec.graph import variable_name


def write_frames(frames: Iterable[pd.DataFrame], output: Path | None) -> None:
    """Write the pieces of one table to a file, or else to standard output."""
    if output and output.suffix.lower() == ".nc":
        table = pd.concat(frames).rename_axis("row").rename(columns=variable_name)
        table = table.astype(dict.fromkeys(table.select_dtypes(["category", "str"]), object))
        write_table(table.to_xarray(), output)
    else:
        write_table(frames, output or sys.stdout)


def require_columns(table: pd.DataFrame, names: Iterable[str], path: Path) -> None:
    """Raise for the first name that is not a column."""
    for name in names:
        if name not in table.columns:
            raise ValueError(f"{path}: no column {name!r} among {', '.join(table.columns)}")


def selected(
    table: pd.DataFrame, columns: list[str] | None, drop: list[str] | None, path: Path
) -> pd.DataFrame:
    """The table after ``--column`` and ``--drop``."""
    require_columns(table, (columns or []) + (drop or []), path)
    return table[[name for name in dict.fromkeys(columns or table) if name not in (drop or ())]]


def fit_arguments(
    table: pd.DataFrame, path: Path, ordinal: list[str], continuous: bool, margin: list[str]
) -> dict[str, Any]:
    """What ``--ordinal``, ``--continuous`` and ``--margin`` mean to `fit` and `learn`."""
    if table.empty:
        raise ValueError(f"{path}: it holds no data")
    table, named = table.copy(), []
    for text in ordinal:
        name, _, listed = (text, "", "") if text in table else text.partition("=")
        require_columns(table, [name := name.strip()], path)
        table[name] = _ordered(table[name], split_list(listed))
        named.append(name)
    for name, column in table.items():
        kind = pd.api.types.infer_dtype(column)
        if kind == "string" and pd.to_numeric(column, errors="coerce").isna().all():
            raise ValueError(
                f"{path}: column {name!r} holds text, such as {column.dropna().iloc[0]!r}; use "
                f"--drop {name!r}, or order its levels with --ordinal '{name}=LOW,...,HIGH'"
            )
    kinds = {name.strip(): kind.strip() for name, _, kind in (m.rpartition("=") for m in margin)}
    if "" in kinds and len(kinds) > 1:
        raise ValueError("--margin: give one kind for all columns, or name a column each time")
    margins = kinds.get("", kinds)
    return {"data": table, "ordinal": named if continuous else "auto", "margins": margins}


def _ordered(column: pd.Series, levels: list[Any]) -> Any:
    if column.isna().all():
        raise ValueError(f"column {column.name!r}: it is wholly blank")
    if pd.api.types.is_numeric_dtype(column):
        if levels:
            raise ValueError(f"column {column.name!r}: numbers keep their order, so list no levels")
        return pd.Categorical(column, ordered=True)
    if not levels or len(set(levels)) < len(levels):
        raise ValueError(f"column {column.name!r}: list each level once, from low to high")
    for stray in column[column.notna() & ~column.isin(levels)]:
        raise ValueError(f"column {column.name!r}: {stray!r} is not among the levels listed")
    return pd.Categorical(column, levels, ordered=True)


def split_list(text: str) -> list[str]:
    """The items between commas. Double quotes protect an item that holds one."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True))]
