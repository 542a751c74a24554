"""Results as CSV, Parquet or NetCDF files."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from pymc_npbn.io.cells import FORMULA_START

_CELLS = 2**20  # written at a time


def write_table(table: Any, path: str | PathLike[str] | TextIO) -> None:
    """Write a table atomically. Numbers keep all their digits.

    In a CSV file, text that a spreadsheet would take for a formula follows an apostrophe, which
    `read_table` removes. An index is written unless it only counts the rows.

    Parameters
    ----------
    table
        A data frame, or an iterator of frames with the same columns, which need not fit in memory
        together. For NetCDF, a result of `Network.condition`.
    path
        A ``.csv``, ``.tsv``, ``.parquet`` or ``.nc`` file, or an open text stream for CSV.
    """
    from pymc_npbn.storage.atomic import replacing

    if not isinstance(path, str | PathLike):
        path.writelines(piece.decode() for piece in _csv(_frames(table), ","))
        return
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    allowed = (".nc",) if hasattr(table, "to_netcdf") else (".csv", ".tsv", ".parquet", ".pq")
    if suffix not in allowed:
        raise ValueError(f"{path}: this can be written only as {', '.join(allowed)}")
    with replacing(path) as stream:
        if suffix == ".nc":
            stream.write(table.to_netcdf(engine="h5netcdf"))
        elif suffix in (".csv", ".tsv"):
            stream.writelines(_csv(_frames(table), "," if suffix == ".csv" else "\t"))
        else:
            _parquet(_frames(table), stream)


def _frames(table: Any) -> Iterator[pd.DataFrame]:
    """The table in pieces of bounded size, with flat names and any index as columns."""
    names = None
    for given in [table] if isinstance(table, pd.DataFrame) else table:
        if not isinstance(given, pd.DataFrame):
            raise TypeError(f"expected a data frame, got {type(given).__name__}")
        counts = given.index.name is None and pd.api.types.is_integer_dtype(given.index)
        index_names = [name or "" for name in given.index.names]
        frame = given if counts else given.reset_index(names=index_names)
        flat = [
            " ".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)
            for name in frame.columns
        ]
        if flat != (names := names or flat):
            raise ValueError(f"every frame must have the columns {names}, got {flat}")
        step = max(_CELLS // max(len(flat), 1), 1)
        for start in range(0, max(len(frame), 1), step):
            yield frame.iloc[start : start + step].set_axis(flat, axis=1)
    if names is None:
        raise ValueError("there is no table to write")


def _guarded(text: pd.Series) -> pd.Series:
    return text.str.replace(f"^({FORMULA_START})", r"'\1", regex=True)


def _column(values: pd.Series, for_csv: bool) -> pa.Array:
    if isinstance(values.dtype, pd.CategoricalDtype):
        if not pd.api.types.is_numeric_dtype(values.cat.categories):
            labels = pd.Series(values.cat.categories).astype("str")
            values = values.cat.rename_categories(list(_guarded(labels) if for_csv else labels))
    elif pd.api.types.infer_dtype(values) in ("string", "mixed", "mixed-integer"):
        values = _guarded(values.astype("str")) if for_csv else values.astype("str")
    return pa.array(values, from_pandas=True)


def _arrow(frame: pd.DataFrame, for_csv: bool) -> pa.Table:
    return pa.table([_column(values, for_csv) for _, values in frame.items()], list(frame.columns))


def _csv(frames: Iterable[pd.DataFrame], separator: str) -> Iterator[bytes]:
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator)
    for k, frame in enumerate(frames):
        if k == 0:
            header = io.StringIO()
            names = _guarded(pd.Series(frame.columns, dtype="str"))
            # Some spreadsheets split at any of these, which would start a new cell inside a name.
            quoting: Any = (
                csv.QUOTE_ALL if names.str.contains("[;,\t|]").any() else csv.QUOTE_MINIMAL
            )
            csv.writer(header, delimiter=separator, quoting=quoting).writerow(names)
            yield header.getvalue().removesuffix("\r\n").encode() + b"\n"
        sink = io.BytesIO()
        pyarrow.csv.write_csv(_arrow(frame, True), sink, options)
        yield sink.getvalue()


def _parquet(frames: Iterator[pd.DataFrame], stream: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    tables = (_arrow(frame, False) for frame in frames)
    first = next(tables)
    # Random floats neither repeat nor compress, and trying would take most of the time.
    others = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    compression = dict.fromkeys(others, "snappy") or "none"
    with ParquetWriter(stream, first.schema, use_dictionary=others, compression=compression) as out:
        for table in chain([first], tables):
            out.write_table(table.cast(first.schema))
