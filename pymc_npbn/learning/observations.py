"""Read a user's table as ordered numbers, and decide which columns are ordinal."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pymc_npbn.engines.table import as_frame, encode_columns
from pymc_npbn.errors import about
from pymc_npbn.margins import Margin

MAX_LEVELS = 20
"""A numeric column is ordinal by default with at most this many values, seen thrice on average."""


@dataclass(frozen=True)
class Observations:
    """A table as one row of ``values`` per column, with NaN for blanks.

    The columns in ``levels`` are ordinal. Their values count their levels from 0.
    """

    names: list[str]
    values: np.ndarray
    levels: dict[str, list[Any]]

    @property
    def rows(self) -> int:
        return self.values.shape[1]


def table_of(data: Any) -> pd.DataFrame:
    """The data as a frame whose column names are text."""
    if isinstance(data, str):
        raise TypeError(f"data must be a table, got {data!r}; read a file with read_table")
    frame = pd.DataFrame(data) if isinstance(data, np.ndarray) else as_frame(data, [])
    if frame.empty:
        raise ValueError("the data are empty")
    return as_frame(frame.rename(columns=str), [])


def require_columns(names: Collection[str], wanted: Collection[Any], option: str) -> None:
    """Raise for the first name in an option that is not a column."""
    for name in wanted:
        if name not in names:
            raise ValueError(f"{option}: the data have no column {name!r}")


def read(frame: pd.DataFrame, ordinal: Any, margins: Mapping[str, Margin | None]) -> Observations:
    """Check and encode each column. Rows that are wholly blank are left out.

    ``margins`` holds the columns whose margin the user chose, with None for one still to be
    fitted. Such a column is ordinal if that margin is discrete.
    """
    automatic = isinstance(ordinal, str) and ordinal == "auto"
    chosen = [] if automatic or ordinal is None else ordinal
    chosen = [chosen] if isinstance(chosen, str) else chosen
    chosen = chosen if isinstance(chosen, Mapping) else dict.fromkeys(chosen)
    require_columns(frame.columns, chosen, "ordinal")

    values, levels = np.empty(frame.shape[::-1]), {}
    for x, (name, column) in zip(values, frame.items(), strict=True):
        margin, labels = margins.get(name), None
        if margin is not None:
            (x[:],) = encode_columns(frame, {name: margin})
        with about(f"column {name!r}"):
            if margin is None:
                x[:], labels = _numbers(column, chosen.get(name))
            distinct = _distinct(x)
            few = len(distinct) <= min(MAX_LEVELS, np.count_nonzero(x == x) / 3)
            if name in margins:
                stepped = margin is not None and margin.discrete
                if name in chosen and not stepped:
                    raise ValueError("it is listed as ordinal, but its margin is continuous")
            else:
                stepped = name in chosen or (automatic and (few or labels is not None))
        if stepped:
            kind = int if column.dtype.kind in "iu" else float
            levels[name] = [kind(v) if labels is None else labels[v] for v in distinct]
            x[:] = np.where(x == x, np.searchsorted(distinct, x), np.nan)
    blank = np.isnan(values).all(axis=0)
    return Observations(list(frame.columns), values[:, ~blank] if blank.any() else values, levels)


def _numbers(column: pd.Series, order: Any) -> tuple[np.ndarray, dict[float, Any] | None]:
    """A column as floats. If it holds ordered labels, also the label of each float."""
    if order is None and isinstance(column.dtype, pd.CategoricalDtype):
        order = column.cat.categories if column.cat.ordered else None
        column = column.astype(object)
    if order is None and pd.api.types.infer_dtype(column) == "boolean":
        order = [False, True]
    if order is not None:
        labels = pd.Index(order, dtype=object)
        if not labels.is_unique:
            raise ValueError("its levels must all differ")
        codes = labels.get_indexer(column.astype(object))
        for stray in column[(codes < 0) & column.notna()]:
            raise ValueError(f"{stray!r} is not among its levels")
        return _coded(codes, labels.tolist())
    if column.dtype.kind in "mMc":
        raise TypeError(f"values of type {column.dtype} are not real numbers; convert or drop it")
    if column.dtype.kind not in "fiu":
        numbers = pd.to_numeric(column, errors="coerce")
        for text in column[numbers.isna() & column.notna()]:
            raise ValueError(
                f"it holds text with no order, such as {text!r}; drop it, or list its levels "
                f"from low to high as ordinal={{{column.name!r}: [...]}}"
            )
        column = numbers
    return column.to_numpy(float, na_value=np.nan), None


def _coded(codes: np.ndarray, labels: list[Any]) -> tuple[np.ndarray, dict[float, Any]]:
    """Numbers stand for themselves, and other labels for their place in the order."""
    if all(isinstance(label, Real | np.bool_) for label in labels):
        if labels != sorted(labels):
            raise ValueError(f"levels that are numbers must increase, got {labels}; use text")
        numbers = np.array(labels, float)
    else:
        numbers, labels = np.arange(float(len(labels))), [str(label) for label in labels]
    return np.append(numbers, np.nan)[codes], dict(zip(numbers.tolist(), labels, strict=True))


def _distinct(x: np.ndarray) -> np.ndarray:
    distinct = np.unique(x[x == x])
    if np.isinf(distinct).any():
        raise ValueError("it holds an infinite value; make such cells blank")
    if len(distinct) < 2:
        state = "constant" if len(distinct) else "wholly blank"
        raise ValueError(f"it is {state}, so it has no correlations; drop it")
    return distinct
