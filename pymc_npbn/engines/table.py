"""Turn a user's table into the float columns that engines work on."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_npbn.errors import about
from pymc_npbn.margins import Margin
from pymc_npbn.spec.graph import Graph


def as_frame(rows: Any, names: Sequence[str]) -> pd.DataFrame:
    """Accept a DataFrame, a dict of columns or of values, a Series, records, or an array.

    A Series is a column if it is named after a node, otherwise a row. An array has one column
    for each of ``names``, in their order.
    """
    if isinstance(rows, pd.DataFrame):
        frame = rows
    elif isinstance(rows, pd.Series):
        frame = rows.to_frame() if rows.name in names else rows.to_frame().T
    elif isinstance(rows, Mapping):
        frame = pd.DataFrame(dict(rows) if any(map(np.ndim, rows.values())) else [dict(rows)])
    elif isinstance(rows, list | tuple) and rows and isinstance(rows[0], Mapping):
        frame = pd.DataFrame(list(rows))
    elif hasattr(rows, "to_pandas"):  # Arrow, Polars and xarray name their columns too
        return as_frame(rows.to_pandas(), names)
    else:
        frame = _from_array(rows, names)
    if not frame.columns.is_unique:
        repeated = Counter(frame.columns).most_common(1)[0][0]
        raise ValueError(f"column {repeated!r}: it appears more than once")
    return frame


def _from_array(rows: Any, names: Sequence[str]) -> pd.DataFrame:
    array = rows if isinstance(rows, np.ndarray) else np.array(rows, object)
    if isinstance(rows, np.ma.MaskedArray):
        array = np.ma.filled(rows.astype(float), np.nan)
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim == 0:
        raise TypeError(f"rows must be a DataFrame, a dict, a Series or an array, got {rows!r}")
    if array.ndim == 1:
        array = array[:, None] if len(names) == 1 else array[None]
    if array.ndim != 2 or array.shape[1] != len(names):
        raise ValueError(
            f"an array of rows needs one column for each of the {len(names)} nodes, got shape "
            f"{array.shape}; use a DataFrame to match columns by name"
        )
    return pd.DataFrame(array, columns=pd.Index(names, object), copy=False)


def is_lazy(rows: Any) -> bool:
    """Whether ``rows`` is a Dask collection, judged without importing Dask."""
    return hasattr(type(rows), "__dask_graph__") and hasattr(rows, "map_partitions")


def rows_of(graph: Graph, rows: Any) -> pd.DataFrame:
    """`as_frame` for a network. An array may leave out the functional nodes."""
    if isinstance(rows, pd.DataFrame) or not graph.functions:
        return as_frame(rows, graph.names)
    short = isinstance(rows, np.ndarray) and rows.shape[-1:] == (len(graph.margins),)
    return as_frame(rows, list(graph.margins) if short else graph.names)


def encode_columns(frame: pd.DataFrame, margins: Mapping[str, Margin]) -> list[np.ndarray]:
    """One float column for each margin, with NaN for blanks. Float columns are not copied.

    Other columns of the frame are ignored. Errors name the column.
    """
    places = {name: place for place, name in enumerate(frame.columns.tolist())}
    # For a few rows, taking each column out of pandas would cost more than all the mathematics.
    few = frame.size <= 2**14 or (len(frame) <= 2**13 and (frame.dtypes == np.float64).all())
    block = frame.to_numpy() if few else None
    plain = block is not None and block.dtype.kind == "f"
    columns = []
    for name, margin in margins.items():
        if name not in places:
            raise ValueError(f"column {name!r}: it is missing from the rows")
        column = block[:, places[name]] if block is not None and plain else frame[name]
        with about(f"column {name!r}"):
            columns.append(margin.encode(column if plain else _without_na(column)))
    return columns


def _without_na(column: Any) -> np.ndarray:
    """The column as an array, with each of pandas' kinds of blank as NaN."""
    if column.dtype.kind in "mMc":
        raise TypeError(f"values of type {column.dtype} are neither real numbers nor labels")
    if column.dtype.kind in "fiu":
        return column.to_numpy(float, na_value=np.nan)
    return column.astype(object).to_numpy(na_value=np.nan)


def stacked(columns: Sequence[np.ndarray], rows: slice) -> np.ndarray:
    """Some rows of the columns, as a kernel takes them."""
    return np.array([column[rows] for column in columns], float).reshape(
        len(columns), rows.stop - rows.start
    )
