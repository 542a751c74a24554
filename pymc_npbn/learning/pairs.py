"""Fit one copula to one pair of columns, and choose its family."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from pymc_npbn.copulas import Family, Gaussian, get_family
from pymc_npbn.learning.ranks import midranks
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Kernel, Real, kernel

MAX_R = 0.9999
_FORMS = ("lower", "upper", "log_lower", "log_upper", "score")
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
    """One program serves every arc of a family, since r is among its inputs."""

    def formula(r: Real, *forms: Real) -> list[Real]:
        a, v = (Prob(**dict(zip(_FORMS, side, strict=True))) for side in (forms[:5], forms[5:]))
        return [family.at(r).log_density(a, v)]

    return kernel(formula, 11)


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
        self.a, self.v = self._inputs[1], self._inputs[6]
        self._rows = len(a)
        self._drawn: np.ndarray | None = None

    @staticmethod
    def _forms(a: np.ndarray, v: np.ndarray) -> np.ndarray:
        inputs = np.empty((11, len(a)))
        np.take(_half_ranks(len(a)), a, axis=1, out=inputs[1:6], mode="clip")
        np.take(_half_ranks(len(a)), v, axis=1, out=inputs[6:], mode="clip")
        return inputs

    def as_observed(self, family: Family, r: float, copies: int) -> "Sample":
        """The same, read as ``copies`` of a table whose hidden cells were drawn from a copula.

        Importance sampling across the copies then gives the likelihood of what was observed,
        which is far less partial to the family that made the draws than that of the draws is.
        """
        other = copy(self)
        other._rows = len(self.a) // copies
        other._drawn = self._log_densities(family, r, self._inputs)
        return other

    def only(self, rows: np.ndarray) -> "Sample":
        """The same ranks, with a likelihood that counts only some rows."""
        other = copy(self)
        other._inputs = self._inputs[:, rows]
        return other

    @staticmethod
    def _log_densities(family: Family, r: float, inputs: np.ndarray) -> np.ndarray:
        inputs[0] = r
        return np.fmax(_log_density(family)(inputs)[0], -300.0)

    def log_likelihood(self, family: Family, r: float) -> float:
        terms = self._log_densities(family, r, self._inputs)
        if self._drawn is not None:
            ratios = np.exp(terms - self._drawn).reshape(-1, self._rows)
            means = ratios.mean(axis=0)
            # The logarithm of a mean of few ratios is too low, by half its squared error.
            terms = np.log(means) + (ratios / means).var(axis=0, ddof=1) / (2 * len(ratios))
        return float(terms.sum())

    @cached_property
    def spearman(self) -> float:
        a, v = self.a - 0.5, self.v - 0.5
        return float(np.clip(a @ v / (np.sqrt((a @ a) * (v @ v)) or 1.0), -MAX_R, MAX_R))

    def estimate(self, family: Family, leader: float = -np.inf) -> Estimate:
        """Maximise the likelihood, unless it clearly cannot reach ``leader``.

        A band's likelihood has steps and zeros, so such families take Spearman's r instead.
        """
        if not family.smooth:
            return Estimate(family, self.spearman, self.log_likelihood(family, self.spearman))
        x, height = _climb(
            lambda x: self.log_likelihood(family, np.tanh(x)), np.arctanh(self.spearman), leader
        )
        return Estimate(family, float(np.tanh(x)), height)

    def select(self, families: Sequence[Family], price: float) -> Estimate:
        """The family of best likelihood, less ``price`` for each parameter.

        Where none is worth its price against independence, the data cannot show a shape, and
        the Gaussian is taken if it is on offer: it invents no tail dependence.
        """
        estimates: dict[Family, Estimate] = {}
        best, merit = families[0], -np.inf
        for family in families:
            cost = price * (1 + len(family.options()))
            estimates[family] = found = self.estimate(family, merit + cost)
            if found.log_likelihood - cost > merit:
                best, merit = family, found.log_likelihood - cost
        if len(families) > 1 and Gaussian() in estimates:
            best = best if merit > self.log_likelihood(Gaussian(), 0.0) else Gaussian()
        return estimates[best]

    def influence(self, family: Family, r: float) -> np.ndarray:
        """Each row's influence on the estimate, with its effect on the other rows' ranks.

        Its variance over n is that of the estimate (Genest, Ghoudi and Rivest, 1995).
        """
        x = np.arctanh(r)

        def score(inputs: np.ndarray) -> np.ndarray:
            if not family.smooth:
                return 12 * (inputs[1] - 0.5) * (inputs[6] - 0.5)
            up, down = (self._log_densities(family, np.tanh(x + h), inputs) for h in steps)
            return (up - down) / (2 * _STEP * (1 - r * r))

        steps, (a, v) = (_STEP, -_STEP), self._ranks
        own = score(self._inputs)
        total = own.copy()
        for ranks, nudged in ((a, (a + 1, v)), (v, (a, v + 1))):
            # A row raises by one the rank of every row above it; the nudge is half of that.
            change = np.bincount(ranks, 2 * (score(self._forms(*nudged)) - own))
            total += np.cumsum(change[::-1])[::-1][ranks]
        information = np.mean(own**2) if family.smooth else 1.0
        return (total - total.mean()) / max(information, 1e-12)


def _climb(f: Callable[[float], float], x: float, leader: float) -> tuple[float, float]:
    """Newton's method with step halving. From Spearman's r, two steps usually suffice."""
    limit, height = np.arctanh(MAX_R), f(x)
    for _ in range(30):
        up, down = f(x + _STEP), f(x - _STEP)
        slope, bend = (up - down) / (2 * _STEP), (2 * height - up - down) / _STEP**2
        step = slope / bend if bend > 2 * abs(slope) else np.copysign(0.5, slope)
        hope = slope * step
        if height + 2 * hope + _HOPELESS < leader and abs(step) < 0.5:
            break
        if hope < 1e-3 and abs(step) < 0.01:
            return float(np.clip(x + step, -limit, limit)), height + hope / 2
        step = np.clip(x + step, -limit, limit) - x
        while abs(step) > 1e-5 and (reached := f(x + step)) < height:
            step /= 2
        if abs(step) <= 1e-5:
            break
        x, height = x + step, reached
    return x, height
