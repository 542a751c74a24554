"""What an arc's r may be: a number, a function of the earlier parents, or a random parameter."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Real as Number
from typing import Any

import numpy as np

from pymc_npbn.copulas import Family
from pymc_npbn.tape import Real, search, take


class CorrelationTable:
    """A correlation that is piecewise linear in the quantiles of earlier parents.

    Unlike a Python function, it can be saved. It is constant beyond its outer knots.

    Parameters
    ----------
    knots
        For each earlier parent that r depends on, increasing quantiles.
    r
        The correlation at the knots, with one axis per parent.

    Examples
    --------
    >>> CorrelationTable({"duty": [0, 0.5, 1]}, [0.2, 0.2, 0.8])({"duty": 0.75}).round(2)
    np.float64(0.5)
    """

    def __init__(self, knots: Mapping[str, Sequence[float]], r: Any) -> None:
        self.knots = {name: np.array(axis, float) for name, axis in knots.items()}
        self.r = np.array(r, float, order="C")
        for name, axis in self.knots.items():
            ordered = axis.ndim == 1 and len(axis) > 1 and (np.diff(axis) > 0).all()
            if not (ordered and axis[0] >= 0 and axis[-1] <= 1):
                raise ValueError(f"the knots of {name!r} must be two or more increasing quantiles")
        shape = tuple(len(axis) for axis in self.knots.values())
        if not shape or self.r.shape != shape:
            raise ValueError(f"the table needs one r per knot, in shape {shape}")
        _check_range(self.r)

    def __call__(self, q: Mapping[str, Real]) -> Real:
        corners = []
        for (name, axis), stride in zip(self.knots.items(), self.r.strides, strict=True):
            x = np.clip(q[name], axis[0], axis[-1])
            cell = search(axis[1:-1], x)
            share = (x - take(axis, cell)) / take(np.diff(axis), cell)
            step = stride / self.r.itemsize
            corners.append([(cell * step, 1.0 - share), ((cell + 1.0) * step, share)])
        flat, total = self.r.ravel(), 0.0
        for corner in product(*corners):
            term = take(flat, sum(offset for offset, _ in corner))
            for _, share in corner:
                term = term * share
            total = total + term
        return np.clip(total, -1.0, 1.0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CorrelationTable) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        knots = {name: axis.tolist() for name, axis in self.knots.items()}
        return f"CorrelationTable({knots}, {self.r.tolist()})"


type Varying = Callable[[Mapping[str, Real]], Real]


def is_random(value: Any) -> bool:
    """Whether ``value`` is a PyTensor variable, judged without importing PyTensor."""
    return any(kind.__module__.startswith("pytensor.") for kind in type(value).__mro__)


def is_varying(r: Any) -> bool:
    """Whether ``r`` is a function of the earlier parents' quantiles."""
    return callable(r) and not is_random(r)


@dataclass
class _EarlierParents(Mapping[str, Real]):
    quantiles: dict[str, Real]

    def __getitem__(self, name: str) -> Real:
        if name not in self.quantiles:
            allowed = ", ".join(map(repr, self.quantiles)) or "there are none"
            raise ValueError(f"r may use only the earlier parents ({allowed}), not {name!r}")
        return self.quantiles[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.quantiles)

    def __len__(self) -> int:
        return len(self.quantiles)


def _check_range(r: Any) -> None:
    values = np.ravel(r)
    outside = values[~(abs(values) <= 1)]
    if len(outside):
        raise ValueError(f"r must lie in [-1, 1], got {outside[0]:.15g}")


def _probe(r: Varying, given: Sequence[str]) -> np.ndarray:
    """Try ``r`` across the cube of quantiles, with many points near its faces and corners."""
    rng = np.random.default_rng(0)
    points = rng.random((len(given), 8192))
    edge = rng.random(points.shape) < np.linspace(-1, 1.2, points.shape[1])
    points[edge] = np.where(points[edge] < 0.5, 1e-15, 1 - 1e-15)
    with np.errstate(all="ignore"):
        try:
            values = r(_EarlierParents(dict(zip(given, points, strict=True))))
        except ValueError as error:
            if "truth value" not in str(error):
                raise
            raise ValueError("r is called on arrays: use numpy.where instead of if") from error
    if np.shape(values) not in ((), points.shape[1:]):
        raise ValueError("r must return one number per row")
    return np.asarray(values, float)


def checked_correlation(r: Any, given: Sequence[str], family: Family) -> Any:
    """Validate the r of an arc whose earlier parents are ``given``."""
    if r is None or is_random(r):
        return r
    if isinstance(r, np.ndarray) and r.ndim == 0:
        r = r.item()
    values: Any
    if isinstance(r, Number) and not isinstance(r, bool):
        values = r = float(r)
    elif is_varying(r):
        values = _probe(r, given)
    else:
        raise TypeError(f"r must be a number, a function or a PyMC variable, got {r!r}")
    _check_range(values)
    family.check(values)
    return r
