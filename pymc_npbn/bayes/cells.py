"""Observed rows whose cells may be values, levels, intervals or blank."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pymc_npbn.engines.table import as_frame, encode_columns
from pymc_npbn.errors import about
from pymc_npbn.margins import Margin
from pymc_npbn.spec.evidence import Interval, Quantile, resolve
from pymc_npbn.spec.graph import Graph

_UNBOUNDED = (np.nan, np.nan, -np.inf, np.inf)


@dataclass(frozen=True, eq=False)
class Cells:
    """A table of observations.

    Attributes
    ----------
    values
        Rows by nodes, encoded, with NaN where a cell is blank or censored.
    bounds
        For each node with censored cells, four numbers per row: the lower and upper value, then
        the lower and upper normal score, which apply where the value is NaN.
    """

    values: np.ndarray
    bounds: dict[str, np.ndarray] = field(default_factory=dict)


def read_cells(graph: Graph, names: list[str], frame: pd.DataFrame) -> Cells:
    """Match columns to nodes by name. A cell that no parameters could explain is an error."""
    if not len(frame):
        raise ValueError("there are no rows")
    plain, bounds = {}, {}
    for name in filter(frame.columns.__contains__, names):
        column = plain[name] = frame[name]
        if column.dtype.kind == "O":
            censored = np.array([isinstance(x, Interval | pd.Interval) for x in column])
            if censored.any():
                plain[name] = column.astype(object).mask(censored)
                bounds[name] = np.tile(_UNBOUNDED, (len(frame), 1)).T
                bounds[name][:, censored] = _bounds(graph, name, column[censored])
    margins = {name: graph.margins[name] for name in names}
    values = np.column_stack(encode_columns(as_frame(pd.DataFrame(plain), names), margins))
    for (name, margin), x in zip(margins.items(), values.T, strict=True):
        if len(rows := np.flatnonzero(_impossible(margin, x))):
            raise ValueError(
                f"column {name!r}, row {frame.index[rows[0]]}: "
                f"{x[rows[0]]:g} is outside the margin's support"
            )
    return Cells(values, bounds)


def _impossible(margin: Margin, x: np.ndarray) -> np.ndarray:
    outside = np.isinf(x) | (x < margin.support[0]) | (x > margin.support[1])
    if not margin.parameters:
        seen = ~np.isnan(x) & ~outside
        with np.errstate(all="ignore"):
            outside[seen] = margin.log_density(x[seen]) == -np.inf
    return outside


def _bounds(graph: Graph, name: str, column: pd.Series) -> np.ndarray:
    margin, found = graph.margins[name], {}
    for row, cell in column.items():
        if cell not in found:
            with about(f"column {name!r}, row {row}"):
                interval = _closed(cell, margin) if isinstance(cell, pd.Interval) else cell
                if margin.parameters:
                    found[cell] = _as_stated(margin, interval)
                else:
                    known: Any = resolve(graph, {name: interval}).get(name)
                    found[cell] = (
                        (np.nan, np.nan, known.lower, known.upper) if known else _UNBOUNDED
                    )
    return np.array([found[cell] for cell in column]).T


def _closed(cell: pd.Interval, margin: Margin) -> Interval:
    """A pandas interval with its ends included. An open end matters only to an ordinal node."""
    lower, upper = float(cell.left), float(cell.right)
    return Interval(
        np.nextafter(lower, np.inf) if margin.discrete and cell.open_left else lower,
        np.nextafter(upper, -np.inf) if margin.discrete and cell.open_right else upper,
    )


def _as_stated(margin: Margin, interval: Interval) -> tuple[float, ...]:
    """Bounds under a random margin, whose values have no quantile yet."""
    bounds = list(_UNBOUNDED)
    for side, bound in enumerate([interval.lower, interval.upper]):
        if isinstance(bound, Quantile):
            bounds[2 + side] = float(special.ndtri(bound.q))
        elif bound is not None and (x := margin.encode_bound(bound)) != _UNBOUNDED[2 + side]:
            if not np.isfinite(x):
                raise ValueError(f"{interval} has a bound that is not a finite number")
            bounds[side] = x
    lower, upper = np.fmax(bounds[0], margin.support[0]), np.fmin(bounds[1], margin.support[1])
    if lower > upper or (lower == upper and not margin.discrete) or bounds[2] >= bounds[3]:
        raise ValueError(f"{interval} is empty or has probability zero")
    return tuple(bounds)
