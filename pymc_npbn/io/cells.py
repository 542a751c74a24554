"""Columns of text cells as numbers, booleans or labels."""

import re
from collections.abc import Iterable
from functools import cached_property

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

# Text that a spreadsheet would run is written after an apostrophe, as is text that looks guarded.
FORMULA_START = r"['\s]*[=+\-@]|'*[\t\r]"

_BLANKS = pa.array(["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NAN", "NULL", "null", "<NA>"])
_NUMBER = re.compile(r"[-+]?[\d.,]*\d[.,]?([eE][-+]?\d+)?")
_EITHER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # a thousand, or three decimals
_SAMPLE = 2000


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def unguarded(text: pd.Series) -> pd.Series:
    return text.str.replace(f"^'({FORMULA_START})", r"\1", regex=True)


def _cast(cells: pa.ChunkedArray) -> pd.Series | None:
    # Arrow would read 0x1F as a whole number, and not as a float.
    try:
        cells[:20].cast(pa.float64())
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    try:
        cells[:20].cast(pa.int64())
        return cells.cast(pa.int64()).to_pandas()
    except pa.ArrowInvalid:
        return numbers.to_pandas()


class Numbers:
    """Reads the numbers of one file, whose cells together show which mark is the decimal one.

    ``usual`` is the mark to take as decimal where they do not show it.
    """

    def __init__(self, columns: Iterable[pa.ChunkedArray], decimal: str | None, usual: str) -> None:
        self._columns, self._decimal, self._usual = list(columns), decimal, usual

    @cached_property
    def _marks(self) -> set[str]:
        return set().union(*map(_decimal_marks, self._columns))

    def _mark(self, cells: pa.ChunkedArray) -> str:
        if self._decimal:
            return self._decimal
        if len(own := _decimal_marks(cells)) == 1:
            return own.pop()
        # Other columns settle it, but never to turn the usual decimal mark into a thousands mark.
        mark = next(iter(self._marks)) if len(self._marks) == 1 else self._usual
        if self._marks != {self._usual}:
            doubtful = cells.filter(pc.match_substring(cells, "," if mark == "." else "."))
            for cell in filter(_EITHER.fullmatch, doubtful[:1].to_pylist()):
                raise ValueError(
                    f"the {cell[-4]!r} in {cell!r} may mark decimals or thousands; "
                    "state the decimal mark with the option decimal"
                )
        return mark

    def read(self, cells: pa.ChunkedArray) -> pd.Series:
        """A column as numbers or booleans if all its cells are such, and otherwise as text."""
        if self._usual == "." and self._decimal != "," and (plain := _cast(cells)) is not None:
            sample = cells[:_SAMPLE].drop_null().to_pylist()
            if not all(_EITHER.fullmatch(cell) or "." not in cell for cell in sample):
                return plain
        filled = pc.if_else(pc.is_in(cells, _BLANKS), None, cells)
        distinct = filled[:_SAMPLE].drop_null().unique().to_pylist()
        if distinct and {cell.lower() for cell in distinct} <= {"true", "false"}:
            lowered = pc.utf8_lower(filled)
            if set(lowered.drop_null().unique().to_pylist()) <= {"true", "false"}:
                truth = pc.equal(lowered, "true").to_pandas()
                return truth.astype("boolean" if filled.null_count else bool)
        if not distinct or any(cell[-1].isdigit() or "inf" in cell for cell in distinct):
            filled = pc.replace_substring(filled, "\N{MINUS SIGN}", "-")
            if (numbers := _cast(_with_points(filled, self._mark(filled)))) is not None:
                return numbers
        return unguarded(cells.to_pandas().astype("str"))


def _decimal_marks(cells: pa.ChunkedArray) -> set[str]:
    """The marks that are certainly decimal ones in a column's first cells."""
    marks = set()
    for cell in cells[:_SAMPLE].drop_null().unique().to_pylist():
        used = [char for char in cell if char in ".,"]
        if used and used.count(used[-1]) == 1 and is_number(cell) and not _EITHER.fullmatch(cell):
            marks.add(used[-1])
    return marks


def _with_points(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Numbers with a decimal point and no thousands marks. Others are made unreadable."""
    other = "," if mark == "." else "."
    spacer = f"[{other}' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    grouped = rf"^[-+]?[1-9]\d{{0,2}}({spacer}\d{{3}})+([{mark}]\d*)?$"
    if pc.any(is_grouped := pc.match_substring_regex(cells, grouped)).as_py():
        cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, spacer, ""), cells)
    if mark == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    return cells
