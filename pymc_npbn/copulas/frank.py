"""Frank's copula."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from pymc_npbn.copulas.base import Exchangeable
from pymc_npbn.copulas.signed import SignedFamily
from pymc_npbn.copulas.spearman import RankMap
from pymc_npbn.numerics.logs import softplus
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real

_LARGEST_EXPONENT = 690.0


@dataclass(frozen=True)
class FrankPair(Exchangeable):
    """The odds of h are exp(theta (a - v)) (1 - exp(-theta a)) / (1 - exp(-theta (1 - a)))."""

    theta: Real

    def _odds(self, a: Prob, v: Prob) -> tuple[Real, Real, Real]:
        """The numerator and denominator of the odds, and their exponent theta (a - v)."""
        exponent = self.theta * (a.lower - v.lower)
        tilt = np.exp(np.minimum(exponent, _LARGEST_EXPONENT))
        return np.expm1(-self.theta * a.lower) * tilt, np.expm1(-self.theta * a.upper), exponent

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        below, above, _ = self._odds(a, v)
        total = below + above
        return Prob.from_tails(below / total, above / total)

    def child_from(self, w: Prob, v: Prob) -> Prob:
        return Prob.from_tails(self._lower(w, v), self._lower(w.flipped(), v.flipped()))

    def _lower(self, w: Prob, v: Prob) -> Real:
        theta = self.theta
        odds = w.lower / (w.upper + w.lower * np.exp(-theta * v.upper))
        exponent = theta * v.lower + np.log(odds) + np.log(-np.expm1(-theta))
        return softplus(exponent) * (1.0 / theta)

    def log_density(self, a: Prob, v: Prob) -> Real:
        below, above, exponent = self._odds(a, v)
        tilt = np.minimum(exponent, 2 * _LARGEST_EXPONENT - exponent)
        scale = np.log(-self.theta * np.expm1(-self.theta))
        return tilt - 2.0 * np.log(-(below + above)) + scale


def _gap(theta: np.ndarray) -> np.ndarray:
    """1 - r = 12 (D_1 - D_2) / theta in Debye's functions, whose integrand is gone by t = 45."""
    nodes, weights = np.polynomial.legendre.leggauss(40)
    end = np.minimum(theta, 45.0)
    t = np.outer(nodes + 1, end / 2)
    return 6 * end / theta**2 * (weights @ ((1 - 2 * t / theta) / special.exprel(t)))


class Frank(SignedFamily):
    """Frank's copula: symmetric, with a bounded density and lighter tails than the Gaussian."""

    name = "frank"
    ranks = RankMap(_gap, scale=5.0)

    def positive(self, r: Real) -> FrankPair:
        return FrankPair(self.ranks.strength(r))
