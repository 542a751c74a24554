"""Fit one copula to one pair of columns, and choose its family."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from math import atanh, copysign, tanh

import numpy as np

from pymc_npbn.copulas import Family, Gaussian, get_family
from pymc_npbn.learning.ranks import midranks
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Kernel, Real, kernel

MAX_R = 0.9999
_FORMS = ("lower", "upper", "log_lower", "log_upper", "score")
_A, _V = slice(3, 8), slice(8, 13)
_STEP = 1e-3
"""For differences in arctanh(r), on which scale a log-likelihood is close to a parabola."""
_HOPELESS = 5.0
"""A family is given up once the best that it can hope for trails the leader by this much."""


def automatic_families() -> list[Family]:
    """What ``copula="auto"`` chooses from."""
    names = ["gaussian", "frank", "clayton", "gumbel", "joe"]
    names += [f"{name}180" for name in names[2:]]
    return [*map(get_family, names), *(get_family("student", df=df) for df in (4, 2.5, 8))]


@dataclass(frozen=True)
class Estimate:
    family: Family
    r: float
    log_likelihood: float


@lru_cache(maxsize=64)
def _log_density(family: Family) -> Kernel:
    """The log-density at three values of r. They are inputs, so one program serves every arc."""

    def formula(*inputs: Real) -> list[Real]:
        a, v = (Prob(**dict(zip(_FORMS, inputs[side], strict=True))) for side in (_A, _V))
        return [family.at(r).log_density(a, v) for r in inputs[:3]]

    return kernel(formula, _V.stop)


def _around(program: Kernel, x: float, inputs: np.ndarray) -> np.ndarray:
    """Each row's log-density just below r = tanh(x), at it, and just above."""
    inputs[0], inputs[1], inputs[2] = tanh(x - _STEP), tanh(x), tanh(x + _STEP)
    return np.fmax(program(inputs), -300.0)


@lru_cache(maxsize=1)
def _half_ranks(n: int) -> np.ndarray:
    """Each form of rank / (n + 1), indexed by twice the rank."""
    doubled = np.arange(2 * n + 2)
    u = Prob.from_tails(doubled / (2 * n + 2), (2 * n + 2 - doubled) / (2 * n + 2))
    return np.array([getattr(u, form) for form in _FORMS])


class Sample:
    """The ranks of an arc's two sides: ``a`` the child's, ``v`` the parent's.

    Both are independent of the earlier parents, so an error in an earlier arc acts on them, to
    first order, as a change of margin. Ranking them afresh removes it (compare Hobaek Haff and
    Segers, 2015): every arc has the standard error of a plain pair.
    """

    def __init__(self, a: np.ndarray, v: np.ndarray) -> None:
        self._ranks = [(2 * midranks(side)).astype(np.intp) for side in (a, v)]
        self._inputs = self._forms(*self._ranks)
        self.a, self.v = self._inputs[_A.start], self._inputs[_V.start]
        self._rows = len(a)
        self._drawn: np.ndarray | None = None

    @staticmethod
    def _forms(a: np.ndarray, v: np.ndarray) -> np.ndarray:
        inputs = np.empty((_V.stop, len(a)))
        _half_ranks(len(a)).take(a, axis=1, out=inputs[_A], mode="clip")
        _half_ranks(len(a)).take(v, axis=1, out=inputs[_V], mode="clip")
        return inputs

    def as_observed(self, family: Family, r: float, copies: int) -> "Sample":
        """The same, read as ``copies`` of a table whose hidden cells were drawn from a copula.

        Importance sampling across the copies then gives the likelihood of what was observed,
        which is far less partial to the family that made the draws than that of the draws is.
        """
        other = copy(self)
        other._rows = len(self.a) // copies
        other._drawn = _around(_log_density(family), atanh(r), self._inputs)[1]
        return other

    def only(self, rows: np.ndarray) -> "Sample":
        """The same ranks, with a likelihood that counts only some rows."""
        other = copy(self)
        other._inputs = self._inputs[:, rows]
        return other

    def _log_likelihoods(self, program: Kernel, x: float) -> list[float]:
        terms = _around(program, x, self._inputs)
        if self._drawn is not None:
            ratios = np.exp(terms - self._drawn).reshape(3, -1, self._rows)
            means = ratios.mean(axis=1, keepdims=True)
            # The logarithm of a mean of few ratios is too low, by half its squared error.
            terms = np.log(means[:, 0]) + (ratios / means).var(axis=1, ddof=1) / (
                2 * len(ratios[0])
            )
        return terms.sum(axis=1).tolist()

    @cached_property
    def spearman(self) -> float:
        a, v = self.a - 0.5, self.v - 0.5
        return float(np.clip(a @ v / (np.sqrt((a @ a) * (v @ v)) or 1.0), -MAX_R, MAX_R))

    def estimate(self, family: Family, leader: float = -np.inf) -> Estimate:
        """Maximise the likelihood, unless it clearly cannot reach ``leader``.

        A band's likelihood has steps and zeros, so such families take Spearman's r instead.
        """
        heights = partial(self._log_likelihoods, _log_density(family))
        if not family.smooth:
            return Estimate(family, self.spearman, heights(atanh(self.spearman))[1])
        x, height = _climb(heights, atanh(self.spearman), leader)
        return Estimate(family, tanh(x), height)

    def select(self, families: Sequence[Family], price: float) -> Estimate:
        """The family of best likelihood, less ``price`` for each parameter.

        Where none is worth its price against independence, the data cannot show a shape, and
        the Gaussian is taken if it is on offer: it invents no tail dependence.
        """
        best, merit, gaussian = None, -np.inf, None
        for family in families:
            cost = price * (1 + len(family.options()))
            found = self.estimate(family, merit + cost)
            gaussian = found if isinstance(family, Gaussian) else gaussian
            if best is None or found.log_likelihood - cost > merit:
                best, merit = found, found.log_likelihood - cost
        assert best is not None
        if gaussian is None or best is gaussian:
            return best
        independence = self._log_likelihoods(_log_density(gaussian.family), 0.0)[1]
        return best if merit > independence else gaussian

    def influence(self, family: Family, r: float) -> np.ndarray:
        """Each row's influence on the estimate, with its effect on the other rows' ranks.

        Its variance over n is that of the estimate (Genest, Ghoudi and Rivest, 1995).
        """

        def score(inputs: np.ndarray) -> np.ndarray:
            if not family.smooth:
                return 12 * (inputs[_A.start] - 0.5) * (inputs[_V.start] - 0.5)
            down, _, up = _around(_log_density(family), atanh(r), inputs)
            return (up - down) / (2 * _STEP * (1 - r * r))

        a, v = self._ranks
        own = score(self._inputs)
        total = own.copy()
        for ranks, nudged in ((a, (a + 1, v)), (v, (a, v + 1))):
            # A row raises by one the rank of every row above it; the nudge is half of that.
            change = np.bincount(ranks, 2 * (score(self._forms(*nudged)) - own))
            total += np.cumsum(change[::-1])[::-1][ranks]
        information = np.mean(own**2) if family.smooth else 1.0
        return (total - total.mean()) / max(information, 1e-12)


def _climb(f: Callable[[float], list[float]], x: float, leader: float) -> tuple[float, float]:
    """Newton's method with step halving. From Spearman's r, two steps usually suffice."""
    limit, (down, height, up) = atanh(MAX_R), f(x)
    for _ in range(30):
        slope, bend = (up - down) / (2 * _STEP), (2 * height - up - down) / _STEP**2
        step = slope / bend if bend > 2 * abs(slope) else copysign(0.5, slope)
        hope = slope * step
        if height + hope + _HOPELESS < leader and abs(step) < 0.5:
            break
        step = min(max(x + step, -limit), limit) - x
        if hope < 1e-2 and abs(step) < 0.01:
            return x + step, height + slope * step / 2
        while abs(step) > 1e-5 and (reached := f(x + step))[1] < height:
            step /= 2
        if abs(step) <= 1e-5:
            break
        x, (down, height, up) = x + step, reached
    return x, height
