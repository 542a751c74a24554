"""Tables as people save them."""

import csv
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any
from unicodedata import normalize
from zipfile import BadZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pymc_npbn.errors import about
from pymc_npbn.io.cells import Numbers, is_number, unguarded

_HEAD = 200  # rows in which to look for the separator and the header


def read_table(
    path: str | PathLike[str],
    nodes: Any = None,
    *,
    sheet: str | int | None = None,
    decimal: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, Excel or Parquet file with one column per variable.

    Separators, decimal commas, title rows, blank rows and stray spaces are dealt with. Where a
    file could be read in two ways, an error says so.

    Parameters
    ----------
    path
        A ``.xlsx`` or ``.parquet`` file. Any other is delimited UTF-8 text.
    nodes
        A network, or names. A column whose name differs from one only in case is renamed to it.
        A network's labelled nodes keep labels such as ``"01"`` as text.
    sheet
        The name or position of a workbook's sheet, if several hold data.
    decimal
        ``"."`` or ``","``, where the file does not show which it uses.
    """
    path = Path(path).expanduser()
    margins = getattr(nodes, "margins", {})
    names = list(getattr(nodes, "nodes", () if nodes is None else nodes))
    with about(str(path)):
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', got {decimal!r}")
        suffix = path.suffix.lower()
        if suffix in (".parquet", ".pq"):
            with path.open("rb") as stream:
                table = pd.read_parquet(stream)
            return table.set_axis(_matched(map(str, table.columns), names), axis=1)
        if suffix in (".xls", ".xlsb", ".ods", ".numbers"):
            raise ValueError(f"{suffix} files cannot be read; save it as .xlsx or .csv")
        if suffix in (".xlsx", ".xlsm"):
            columns, first_row, usual = *_workbook(path, sheet), "."
        else:
            columns, first_row, usual = _delimited(path)
        return _tidy(columns, first_row, names, margins, decimal, usual)


def _workbook(path: Path, sheet: str | int | None) -> tuple[list[pa.ChunkedArray], int]:
    try:
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, keep_default_na=False, engine="openpyxl"
        )
    except (BadZipFile, KeyError, SyntaxError) as error:
        raise ValueError(f"not a readable Excel workbook: {error}") from error
    if sheet is None:
        found = [name for name, cells in sheets.items() if cells.size] or list(sheets)[:1]
    else:
        found = [name for k, name in enumerate(sheets) if sheet in (name, k)]
    if len(found) != 1:
        raise ValueError(
            f"choose a sheet from {', '.join(map(repr, sheets))} with the option sheet"
        )

    def text(cell: Any) -> str:
        if not isinstance(cell, float):
            return str(cell)
        # A true number is spelt so that its point cannot be taken for a thousands mark. NaN is
        # how pandas reports a cell such as #DIV/0!.
        return f"{cell:.17e}" if cell == cell else "#ERROR"

    return [pa.chunked_array([list(map(text, cells))]) for _, cells in sheets[found[0]].items()], 1


def _delimited(path: Path) -> tuple[list[pa.ChunkedArray], int, str]:
    """A text file's columns from the header down, the header's line, and the usual decimal mark."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            lines = list(islice(stream, _HEAD))
        separator, width, skipped = _layout(lines)
        ragged: list[Any] = []

        def on_ragged(row: Any) -> str:
            ragged.extend([row] if row.text.replace(separator, "").strip() else [])
            return "error" if ragged else "skip"

        names = [str(k) for k in range(width)]
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=2**22, skip_rows=skipped, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=on_ragged
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except (UnicodeDecodeError, csv.Error) as error:
        raise ValueError(f"it is not UTF-8 text; save it as 'CSV UTF-8' ({error})") from error
    except pa.ArrowInvalid as error:
        for row in ragged:
            raise ValueError(
                f"row {row.number} has {row.actual_columns} cells, not {width}: {row.text!r:.80}"
            ) from error
        raise
    return table.columns, skipped + 1, "," if separator == ";" else "."


def _layout(lines: list[str]) -> tuple[str, int, int]:
    """The separator that splits the most lines alike, their width, and the lines to skip."""
    if not any(line.strip() for line in lines):
        raise ValueError("it is empty")
    best, most = ("\x1f", 1, 0), 0  # a single column, which nothing separates
    for separator in filter("".join(lines).__contains__, "\t;|,"):
        reader, rows, start = csv.reader(lines, delimiter=separator), [], 0
        for row in reader:
            rows += [(start, row)] if any(cell.strip() for cell in row) else []
            start = reader.line_num
        widths = Counter(len(row) for _, row in reversed(rows))
        width, count = widths.most_common(1)[0] if rows else (0, 0)
        if width > 1 and count > most:
            start, header = next(item for item in rows if len(item[1]) == width)
            if any(is_number(cell.strip()) for cell in header):
                # The header may be a cell short or long. If so, its rows will say it.
                start, header = next(item for item in rows if 2 * len(item[1]) > width)
            if separator != "," or width > 2 or not all(map(is_number, map(str.strip, header))):
                best, most = (separator, len(header), start), count
    return best


def _tidy(
    columns: list[pa.ChunkedArray],
    first_row: int,
    nodes: list[str],
    margins: Mapping[str, Any],
    decimal: str | None,
    usual: str,
) -> pd.DataFrame:
    trimmed = [pc.utf8_trim_whitespace(column) for column in columns]
    filled = np.array([pc.not_equal(column, "").to_numpy() for column in trimmed], bool)
    if not filled.any():
        raise ValueError("it is empty")
    used = np.flatnonzero(filled.any(axis=1))
    top = _header_row(filled[used])
    header = [trimmed[k][top].as_py() for k in used]
    numeric = sum(map(is_number, header))
    if 2 * numeric > len(header) and not set(header) <= {*nodes, *map(str, range(len(header)))}:
        raise ValueError(f"row {first_row + top} holds numbers where the columns' names should be")
    rows = np.flatnonzero(filled[:, top + 1 :].any(axis=0)) + top + 1
    is_block = len(rows) and rows[-1] - rows[0] == len(rows) - 1

    names = _matched(unguarded(pd.Series(header, dtype="str")), nodes)
    cells = {}
    for k, name in zip(used, names, strict=True):
        column = trimmed[k][rows[0] : rows[-1] + 1] if is_block else trimmed[k].take(rows)
        blank = ~filled[k, rows]
        if not name and (k != used[0] or blank.any()):
            if blank.all():
                continue
            raise ValueError(f"column {k + 1} has no name in row {first_row + top}")
        cells[name] = pc.if_else(blank, None, column) if blank.any() else column

    numbers, table = Numbers(cells.values(), decimal, usual), {}
    for name, column in cells.items():
        with about(f"column {name!r}"):
            if labels := getattr(margins.get(name), "labels", None):
                spelt = {str(label): label for label in labels if not isinstance(label, str)}
                text = unguarded(column.to_pandas().astype("str"))
                table[name] = text.astype(object).replace(spelt) if spelt else text
            else:
                table[name] = numbers.read(column)
                if name in nodes or not nodes:
                    _check_strays(table[name])
    index = table.pop("", None)  # as pandas and R write row names
    frame = pd.DataFrame(table, copy=False)
    return frame if index is None else frame.set_axis(index.rename(None))


def _header_row(filled: np.ndarray) -> int:
    """The first row that names most columns. A title above it names few."""
    head = filled[:, :_HEAD]
    named = 2 * head.sum(axis=0) > len(filled)
    if len(filled) == 2:
        named |= head[1]
    return int(named.argmax() if named.any() else filled.any(axis=0).argmax())


def _matched(header: Iterable[str], nodes: list[str]) -> list[str]:
    """Column names, spelt as the nodes' are."""

    def plain(name: str) -> str:
        return normalize("NFC", name.strip().casefold())

    counts = Counter(map(plain, nodes))
    spelling = {plain(node): node for node in nodes if counts[plain(node)] == 1}
    names = [spelling.get(plain(name), name) for name in header]
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise ValueError(f"{count} columns are named {name!r}")
    return names


def _check_strays(column: pd.Series) -> None:
    """A little text among many different numbers is a mistake, not a label."""
    if column.dtype == "str" and sum(map(is_number, column.dropna().iloc[:1000].unique())) > 5:
        distinct = column.dropna().unique()
        strays = [cell for cell in distinct if not is_number(cell)]
        if not strays:
            raise ValueError("its numbers mix decimal points and commas")
        if 4 * len(strays) < len(distinct):
            stray = min(strays, key=lambda cell: cell.lower().strip("#<>") in ("na", "n/a", "nan"))
            row = int((column == stray).to_numpy().argmax()) + 1
            raise ValueError(f"{stray!r} in data row {row} is not a number")
