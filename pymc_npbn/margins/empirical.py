"""The distribution of a column of data."""

from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from pymc_npbn.margins.base import Margin, as_floats, within
from pymc_npbn.margins.families import GeneralizedPareto
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real, search, take, where

_SIDES = {None: (), "lower": (-1.0,), "upper": (1.0,), "both": (-1.0, 1.0)}
_FEWEST_EXCESSES = 10
# The share of an observation that lies between two tied values: too little to be drawn, but a
# value there can be observed.
_SLIVER = 1e-12


class Tail(NamedTuple):
    """A generalized Pareto tail of ``mass`` past ``threshold``, on the side given by ``sign``."""

    sign: float
    threshold: float
    mass: float
    shape: float
    scale: float

    def excess(self, x: Real) -> Real:
        return (x - self.threshold) * (self.sign / self.scale)


class _Ranks(NamedTuple):
    """Entry k is about the k-th distinct value, counted from 1, and the gap that follows it."""

    value: np.ndarray
    below: np.ndarray
    middle: np.ndarray
    up_to: np.ndarray
    slope: np.ndarray
    log_at: np.ndarray
    log_after: np.ndarray


class Empirical(Margin):
    """The distribution of data.

    The k-th of n values has quantile k / (n + 1), with straight lines between them. Tied values
    are atoms that keep their whole share, and their quantile is their midrank. No draw leaves the
    data's range, unless ``tails`` asks for it.

    Parameters
    ----------
    values
        The data. Blanks are left out.
    tails
        Continue the ``"upper"`` or ``"lower"`` end, or ``"both"``, with a generalized Pareto
        distribution fitted to the most extreme data.
    tail_share
        The share of the data in each fitted tail.

    Examples
    --------
    >>> float(Empirical([1.0, 2.0, 2.0, 5.0]).quantile(2.0).lower)
    0.5
    """

    has_atoms = True

    def __init__(
        self,
        values: Any,
        tails: Literal["lower", "upper", "both"] | None = None,
        tail_share: float = 0.1,
    ) -> None:
        data = as_floats(values)
        if data.ndim != 1:
            raise ValueError(f"the values must be one column, got shape {data.shape}")
        if np.isinf(data).any():
            raise ValueError("the values must be finite")
        self.values = data = np.sort(data[~np.isnan(data)])
        if len(data) < 2 or data[0] == data[-1]:
            raise ValueError("an empirical margin needs at least two different values")
        if tails not in _SIDES:
            raise ValueError(f"tails must be 'lower', 'upper', 'both' or None, got {tails!r}")
        if not 0 < tail_share < 0.5:
            raise ValueError(f"tail_share must lie between 0 and 0.5, got {tail_share!r}")
        self.tails, self.tail_share = tails, float(tail_share)
        self.fitted_tails = tuple(self._fit_tail(sign) for sign in _SIDES[tails])
        ends = {-1.0: float(data[0]), 1.0: float(data[-1])}
        for tail in self.fitted_tails:
            reach = GeneralizedPareto(tail.shape).support[1]
            ends[tail.sign] = float(tail.threshold + tail.sign * tail.scale * reach)
        self.support = (ends[-1.0], ends[1.0])
        self.has_atoms = tails != "both" or not np.diff(data).all()

    def _fit_tail(self, sign: float) -> Tail:
        outward = np.sort(sign * self.values)
        edge = outward[-1 - int(self.tail_share * len(outward))]
        excesses = outward[outward > edge] - edge
        if len(excesses) < _FEWEST_EXCESSES:
            raise ValueError(
                f"a fitted tail needs {_FEWEST_EXCESSES} values beyond its threshold, got "
                f"{len(excesses)}; raise tail_share"
            )
        threshold, ranks = float(sign * edge), self._ranks
        k = np.searchsorted(ranks.value[1:], threshold) + 1
        mass = ranks.below[k] if sign < 0 else 1 - ranks.up_to[k]
        return Tail(sign, threshold, float(mass), *_fit_pareto(excesses))

    @cached_property
    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The quantile function's start and rise in each half rank: even cells need no search."""
        x = self.values
        same = np.diff(x) == 0
        tied = np.append(same, False) | np.append(False, same)
        halfway = np.where(tied[:-1], x[:-1], np.where(tied[1:], x[1:], x[:-1] + np.diff(x) / 2))
        resumed = np.where(tied[1:], x[1:], halfway)
        start = np.append(np.column_stack([x[:-1], resumed]), x[-1])
        stop = np.append(np.column_stack([halfway, x[1:]]), x[-1])
        return start, stop - start

    @cached_property
    def _ranks(self) -> _Ranks:
        x, counts = np.unique(self.values, return_counts=True)
        total = len(self.values) + 1
        middle = np.cumsum(counts) - (counts - 1) / 2
        half = np.where(counts > 1, counts / 2, 0.0)
        below, up_to = middle - half, middle + half
        below[0], up_to[-1] = 0.0, total
        share, gap = below[1:] - up_to[:-1], np.diff(x)
        density = np.append(np.maximum(share, _SLIVER) / gap, 0.0)
        across = np.pad((share[1:] + share[:-1]) / (gap[1:] + gap[:-1]), 1)
        at = np.where(up_to > below, up_to - below, across)
        columns = [below, middle, up_to, np.append(share / gap, 0.0), at, density]
        below, middle, up_to, slope, at, density = (np.append(0.0, c / total) for c in columns)
        with np.errstate(divide="ignore"):
            return _Ranks(np.append(x[0], x), below, middle, up_to, slope, *np.log([at, density]))

    def value(self, u: Prob) -> Real:
        start, rise = self._cells
        place = np.maximum(u.lower * (len(start) + 3.0) - 2.0, 0.0)
        cell = np.floor(place)
        x = np.minimum(take(start, cell) + take(rise, cell) * (place - cell), start[-1])
        for tail in self.fitted_tails:
            log_beyond = (u.log_upper if tail.sign > 0 else u.log_lower) - np.log(tail.mass)
            excess = GeneralizedPareto(tail.shape).value(Prob.from_log(log_beyond).flipped())
            x = where(log_beyond < 0, tail.threshold + tail.sign * tail.scale * excess, x)
        return x

    def _cdf(self, x: Real, at_values: np.ndarray, past_ends: bool = True) -> Prob:
        ranks = self._ranks
        inside = np.clip(x, self.values[0], self.values[-1])
        k = search(ranks.value[1:], inside)
        past = inside - take(ranks.value, k)
        p = where(past == 0, take(at_values, k), take(ranks.up_to, k) + take(ranks.slope, k) * past)
        if past_ends:
            p = where(x == inside, p, where(x < inside, 0.0, 1.0))
        u = Prob.of(p)
        for tail in self.fitted_tails:
            excess = tail.excess(x)
            beyond = Prob.of(tail.mass * GeneralizedPareto(tail.shape).quantile(excess).upper)
            u = Prob.choose(excess > 0, beyond.flipped() if tail.sign > 0 else beyond, u)
        return u

    def quantile(self, x: Real) -> Prob:
        """The midrank over n + 1. A value beyond the data takes the extreme rank."""
        return self._cdf(x, self._ranks.middle, past_ends=False)

    def below(self, x: Real) -> Prob:
        return self._cdf(x, self._ranks.below)

    def up_to(self, x: Real) -> Prob:
        return self._cdf(x, self._ranks.up_to)

    def log_density(self, x: Real) -> Real:
        ranks = self._ranks
        k = search(ranks.value[1:], x)
        result = where(x == take(ranks.value, k), take(ranks.log_at, k), take(ranks.log_after, k))
        for tail in self.fitted_tails:
            excess = tail.excess(x)
            beyond = GeneralizedPareto(tail.shape).log_density(excess)
            result = where(excess > 0, beyond + np.log(tail.mass / tail.scale), result)
        return within(x, *self.support, result)

    def __reduce__(self) -> tuple[Any, ...]:
        return Empirical, (self.values, self.tails, self.tail_share)

    def __repr__(self) -> str:
        x, tails = self.values, f", tails={self.tails!r}" if self.tails else ""
        return f"Empirical({len(x):,} values from {x[0]:.4g} to {x[-1]:.4g}{tails})"


def _fit_pareto(excesses: np.ndarray) -> tuple[float, float]:
    """Shape and scale from sorted excesses, by Zhang and Stephens (2009, Technometrics 51).

    Unlike maximum likelihood it always exists, and its support holds all the data.
    """
    n = len(excesses)
    size = 30 + int(np.sqrt(n))
    spacing = 1 - np.sqrt(size / (np.arange(size) + 0.5))
    rates = 1 / excesses[-1] + spacing / (3 * excesses[int(n / 4 + 0.5) - 1])
    rates = rates[rates != 0]
    shapes = np.array([np.log1p(-rate * excesses).mean() for rate in rates])
    profile = n * (np.log(-rates / shapes) - shapes)
    rate = np.average(rates, weights=np.exp(profile - profile.max()))
    shape = np.log1p(-rate * excesses).mean()
    return float(shape), float(-shape / rate)
