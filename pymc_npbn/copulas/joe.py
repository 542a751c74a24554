"""Joe's copula, C = 1 - (p + q - p q)^(1 / theta) with p = (1 - a)^theta and q = (1 - v)^theta."""

from dataclasses import dataclass

import numpy as np

from pymc_npbn.copulas.base import Exchangeable
from pymc_npbn.copulas.signed import SignedFamily
from pymc_npbn.copulas.spearman import RankMap, power_rule, unit_rule
from pymc_npbn.numerics.logs import log_expm1, softplus
from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.numerics.roots import halley
from pymc_npbn.tape import Real


@dataclass(frozen=True)
class JoePair(Exchangeable):
    """With odds = p / (1 - p), -theta log h = log(1 + odds) + (theta - 1) log(1 + odds / q).

    It holds ``excess``, theta - 1, which theta itself would round away near independence.
    """

    excess: Real

    @property
    def theta(self) -> Real:
        return 1.0 + self.excess

    def _terms(self, a: Prob, v: Prob) -> tuple[Real, Real]:
        """Return log(1 + odds) and log(1 + odds / q)."""
        log_odds = -log_expm1(-self.theta * a.log_upper)
        return softplus(log_odds), softplus(log_odds - self.theta * v.log_upper)

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        own, joint = self._terms(a, v)
        return Prob.from_log((own + self.excess * joint) * (-1.0 / self.theta))

    def child_from(self, w: Prob, v: Prob) -> Prob:
        theta, excess = self.theta, self.excess
        target, log_q = -theta * np.maximum(w.log_lower, np.log(TINY)), theta * v.log_upper

        def equation(joint: Real) -> tuple[Real, Real, Real]:
            growth = np.exp(joint + log_q)
            odds = -growth * np.expm1(-joint)
            slope = growth / (1.0 + odds)
            return np.log1p(odds) + excess * joint - target, slope + excess, slope * (1.0 - slope)

        # The equation is convex, so its tangent at 0 and its asymptote both bound the root.
        above = np.minimum(target / (np.exp(log_q) + excess), (target - log_q) / theta)
        above = np.minimum(above, softplus(log_expm1(target) - log_q))
        log_odds = log_expm1(halley(equation, above, steps=5)) + log_q
        return Prob.from_log(softplus(-log_odds) * (-1.0 / theta)).flipped()

    def log_density(self, a: Prob, v: Prob) -> Real:
        own, joint = self._terms(a, v)
        log_base = joint - own + self.theta * v.log_upper
        power = (1.0 / self.theta - 2.0) * log_base + self.excess * (a.log_upper + v.log_upper)
        return power + np.log(self.excess + np.exp(log_base))


def _gap(excess: np.ndarray) -> np.ndarray:
    """1 - r is 24 times the integral of a - C over 1 - v = t (1 - a), for t below 1."""
    theta = 1 + excess
    log_t, t_weights = power_rule(theta)
    a, weights = unit_rule(49)
    base = np.exp(theta * log_t) * -np.expm1(theta * a.log_upper[:, None, None])
    return 24 * (weights * a.upper**2) @ (np.expm1(np.log1p(base) / theta) * t_weights).sum(axis=1)


class Joe(SignedFamily):
    """Joe's copula. Its tail dependence is on the same side as Gumbel's, and stronger."""

    name = "joe"
    ranks = RankMap(_gap, scale=1.7)

    def positive(self, r: Real) -> JoePair:
        return JoePair(self.ranks.strength(r))


class Joe180(Joe):
    """Joe's copula turned so that its tail dependence is at low values of the child."""

    name = "joe180"
    twin = True
