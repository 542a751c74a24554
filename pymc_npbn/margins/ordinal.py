"""Ordered levels, as a step function of the node's quantile."""

from collections.abc import Callable, Iterable
from numbers import Real as Number
from typing import Any

import numpy as np
import pandas as pd

from pymc_npbn.margins.base import Margin, as_floats
from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.tape import Real, search, take, where

MAX_LEVELS = 2**21


class Ordinal(Margin):
    """A margin with ordered levels. Correlations refer to the uniform that underlies them.

    Parameters
    ----------
    levels
        Labels from lowest to highest, or numbers or booleans, which keep their natural order.
        In formulas and in PyMC a label stands for its position, counted from 0.
    probabilities
        One per level, summing to 1.

    Examples
    --------
    >>> damage = Ordinal(["none", "light", "severe"], [0.7, 0.2, 0.1])
    >>> damage.decode(damage.value(Prob.of(np.array([0.5, 0.95])))).tolist()
    ['none', 'severe']
    """

    discrete = has_atoms = True

    def __init__(self, levels: Iterable[Any], probabilities: Any) -> None:
        levels, p = _checked_levels(levels), as_floats(probabilities)
        if p.shape != levels.shape:
            raise ValueError(f"{len(levels)} levels need as many probabilities, got {p.size}")
        if not (p >= 0).all():
            raise ValueError(f"a probability must lie in [0, 1], got {p[~(p >= 0)][0]:g}")
        if not abs(p.sum() - 1) <= 1e-6:
            raise ValueError(f"the probabilities must sum to 1, not {p.sum():.9g}")
        self.labels = tuple(levels) if levels.dtype == object else None
        order = np.arange(len(p)) if self.labels else np.argsort(levels)
        self._levels, self.probabilities = levels[order], p[order]
        self.codes = (order if self.labels else self._levels).astype(float)
        self.support = (float(self.codes[0]), float(self.codes[-1]))

        # Entry k is about the first k levels, so it is read at the count that a search gives.
        p = self.probabilities / self.probabilities.sum()
        self._lower = np.append(0.0, np.cumsum(p))
        self._upper = np.append(np.cumsum(p[::-1])[::-1], 0.0)
        self._last = np.append(np.nan, self.codes)
        with np.errstate(divide="ignore"):
            self._log_mass = np.append(-np.inf, np.log(p))
        possible = np.flatnonzero(p)[::-1]
        self._falling = self.codes[possible]
        steps = Prob.from_tails(self._lower[possible[:-1]], self._upper[possible[:-1]])
        self._steps = _falling_key(steps)

    @property
    def levels(self) -> list[Any]:
        """The levels, from lowest to highest."""
        return self._levels.tolist()

    def value(self, u: Prob) -> Real:
        return take(self._falling, search(self._steps, _falling_key(u)))

    def _first(self, count: Real) -> Prob:
        return Prob.from_tails(take(self._lower, count), take(self._upper, count))

    def up_to(self, x: Real) -> Prob:
        return self._first(search(self.codes, x))

    def below(self, x: Real) -> Prob:
        count = search(self.codes, x)
        return self._first(where(take(self._last, count) == x, count - 1.0, count))

    def quantile(self, x: Real) -> Prob:
        return midrank(self.below(x), self.up_to(x))

    def log_density(self, x: Real) -> Real:
        count = search(self.codes, x)
        return where(take(self._last, count) == x, take(self._log_mass, count), -np.inf)

    def encode(self, values: Any) -> np.ndarray:
        if self.labels:
            given = np.asarray(values, object)
            places = pd.Index(self._levels, dtype=object).get_indexer(given.ravel())
            codes = np.where(places < 0, np.nan, places).reshape(given.shape)
            unknown = np.isnan(codes) & ~np.asarray(pd.isna(given))
        else:
            given = codes = as_floats(values)
            unknown = ~np.isnan(codes) & ~self._is_level(codes)
        if unknown.any():
            raise ValueError(f"{given[unknown].tolist()[0]!r} is not a level of {self}")
        return codes

    def _is_level(self, x: np.ndarray) -> np.ndarray:
        return take(self._last, search(self.codes, x)) == x

    def encode_bound(self, value: Any) -> float:
        return float(self.encode(value)) if self.labels else super().encode_bound(value)

    def decode(self, values: np.ndarray) -> Any:
        values = np.asarray(values)
        if self.labels:
            return np.append(self._levels, [None])[np.nan_to_num(values, nan=-1).astype(np.intp)]
        return values if np.isnan(values).any() else values.astype(self._levels.dtype, copy=False)

    def column(self, values: np.ndarray) -> Any:
        if not self.labels:
            return self.decode(values)
        codes = np.nan_to_num(values, nan=-1).astype(np.min_scalar_type(-len(self.codes)))
        return pd.Categorical.from_codes(codes, self.levels, ordered=True)

    def __repr__(self) -> str:
        if len(self.codes) > 12:
            first, last = self._levels[[0, -1]].tolist()
            return f"Ordinal({len(self.codes):,} levels from {first!r} to {last!r})"
        return f"Ordinal({self.levels}, [{', '.join(f'{p:.4g}' for p in self.probabilities)}])"


def midrank(below: Prob, up_to: Prob) -> Prob:
    """The middle of an atom."""
    return Prob.from_tails(0.5 * (below.lower + up_to.lower), 0.5 * (below.upper + up_to.upper))


def _falling_key(u: Prob) -> Real:
    """One float that falls as u rises and keeps the digits of both tails."""
    left = u.lower <= 0.5
    return 1.0 / where(left, u.lower, -u.upper)


def _checked_levels(given: Iterable[Any]) -> np.ndarray:
    if isinstance(given, str | set | frozenset):
        raise TypeError(f"the levels must be a list in order, got {given!r}")
    if isinstance(given, np.ndarray) and given.ndim == 1 and given.dtype.kind in "bif":
        levels = given
    else:
        items = [item.item() if isinstance(item, np.generic) else item for item in given]
        for item in items:
            if not isinstance(item, str | Number):
                raise TypeError(f"a level must be text, a number or a boolean, got {item!r}")
        levels = np.array(items, object if any(isinstance(x, str) for x in items) else None)
    index = pd.Index(levels)
    if not 0 < len(levels) <= MAX_LEVELS:
        raise ValueError(f"there must be between 1 and {MAX_LEVELS:,} levels")
    if index.hasnans or (levels.dtype != object and np.isinf(levels).any()):
        raise ValueError("a level cannot be NaN or infinite")
    if index.has_duplicates:
        raise ValueError(f"the level {index[index.duplicated()].tolist()[0]!r} is repeated")
    return levels


class Counts(Ordinal):
    """A distribution on whole numbers, listed as far as its probabilities exceed 1e-300."""

    def __init__(self, levels: Iterable[Any], probabilities: Any, label: str) -> None:
        super().__init__(levels, probabilities)
        self.label = label

    def _is_level(self, x: np.ndarray) -> np.ndarray:
        return (x == np.floor(x)) | super()._is_level(x)

    def __repr__(self) -> str:
        return self.label


def list_counts(
    log_mass: Callable[[np.ndarray], np.ndarray], middle: float, support: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """The levels and probabilities of a distribution in steps of 1, found from ``middle`` out."""
    reach = 64
    while True:
        levels = np.arange(max(support[0], middle - reach), min(support[1], middle + reach) + 0.5)
        with np.errstate(all="ignore"):
            p = np.nan_to_num(np.exp(log_mass(levels)))
        complete = abs(p.sum() - 1) < 1e-6
        ended = all(p[k] < TINY or levels[k] == support[k] for k in (0, -1))
        if (complete and ended) or 8 * reach >= MAX_LEVELS:
            break
        reach *= 4
    if not complete:
        raise ValueError(
            f"its {len(levels):,} central levels hold a probability of {p.sum():.7g}, not 1; "
            "use a continuous margin for so wide a distribution"
        )
    kept = p >= TINY
    return levels[kept].astype(np.int64 if middle % 1 == 0 else float), p[kept]
