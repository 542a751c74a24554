"""Gumbel's copula, C = exp(-(x^theta + y^theta)^(1 / theta)) with x = -log a and y = -log v."""

from dataclasses import dataclass

import numpy as np

from pymc_npbn.copulas.base import Exchangeable
from pymc_npbn.copulas.signed import SignedFamily
from pymc_npbn.copulas.spearman import RankMap, power_rule
from pymc_npbn.numerics.logs import log_expm1, softplus
from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.numerics.roots import halley
from pymc_npbn.tape import Real


@dataclass(frozen=True)
class GumbelPair(Exchangeable):
    """With -log C = y exp(t), -log h = y (exp(t) - 1) + (theta - 1) t.

    It holds ``excess``, theta - 1, which theta itself would round away near independence.
    """

    excess: Real

    @property
    def theta(self) -> Real:
        return 1.0 + self.excess

    def _terms(self, a: Prob, v: Prob) -> tuple[Real, Real, Real, Real]:
        """Return x, y, log(x / y) and t."""
        x, y = _depth(a), _depth(v)
        log_ratio = np.log(x) - np.log(y)
        return x, y, log_ratio, softplus(self.theta * log_ratio) * (1.0 / self.theta)

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        _, y, _, t = self._terms(a, v)
        return Prob.from_log(-(y * np.expm1(t) + self.excess * t))

    def child_from(self, w: Prob, v: Prob) -> Prob:
        target, y, excess = _depth(w), _depth(v), self.excess

        def equation(t: Real) -> tuple[Real, Real, Real]:
            rise = y * np.expm1(t)
            return rise + excess * t - target, rise + y + excess, rise + y

        above = np.minimum(target / (y + excess), np.log1p(target / y))
        t = halley(equation, above, steps=5)
        return Prob.from_log(-y * np.exp(log_expm1(self.theta * t) * (1.0 / self.theta)))

    def log_density(self, a: Prob, v: Prob) -> Real:
        x, y, log_ratio, t = self._terms(a, v)
        rise = y * np.expm1(t)
        power = self.excess * log_ratio - (2.0 * self.excess + 1.0) * t
        return x - rise + power + np.log(rise + y + self.excess) - np.log(y)


def _depth(u: Prob) -> Real:
    return -np.maximum(u.log_lower, np.log(TINY))


def _gap(excess: np.ndarray) -> np.ndarray:
    """1 - r from Pickands' function, as an integral over q = x / y below 1."""
    theta = 1 + excess
    log_q, weights = power_rule(theta)
    base, rise = 2 + np.exp(log_q), np.expm1(softplus(theta * log_q) / theta)
    return 24 * (weights * rise * (2 * base + rise) / (base * (base + rise)) ** 2).sum(axis=0)


class Gumbel(SignedFamily):
    """Gumbel's copula. High values of the child come with extreme values of the parent."""

    name = "gumbel"
    ranks = RankMap(_gap, scale=0.9)

    def positive(self, r: Real) -> GumbelPair:
        return GumbelPair(self.ranks.strength(r))


class Gumbel180(Gumbel):
    """Gumbel's copula turned so that its tail dependence is at low values of the child."""

    name = "gumbel180"
    twin = True
