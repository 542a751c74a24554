"""Clayton's copula, C = (a^-theta + v^-theta - 1)^(-1 / theta)."""

from dataclasses import dataclass

import numpy as np

from pymc_npbn.copulas.base import Exchangeable
from pymc_npbn.copulas.signed import SignedFamily
from pymc_npbn.copulas.spearman import RankMap, power_rule, unit_rule
from pymc_npbn.numerics.logs import log_expm1, softplus
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real


@dataclass(frozen=True)
class ClaytonPair(Exchangeable):
    """h = (1 + (a^-theta - 1) v^theta)^(-1 - 1 / theta), worked in logarithms."""

    theta: Real

    def _log_base(self, a: Prob, v: Prob) -> Real:
        return softplus(log_expm1(-self.theta * a.log_lower) + self.theta * v.log_lower)

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        return Prob.from_log((-1.0 - 1.0 / self.theta) * self._log_base(a, v))

    def child_from(self, w: Prob, v: Prob) -> Prob:
        log_base = -self.theta / (1.0 + self.theta) * w.log_lower
        power = softplus(log_expm1(log_base) - self.theta * v.log_lower)
        return Prob.from_log(power * (-1.0 / self.theta))

    def log_density(self, a: Prob, v: Prob) -> Real:
        theta = self.theta
        tilt = theta * (v.log_lower - a.log_lower) - a.log_lower
        return tilt + (-2.0 - 1.0 / theta) * self._log_base(a, v) + np.log1p(theta)


def _gap(theta: np.ndarray) -> np.ndarray:
    """1 - r is 24 times the integral of a - C over a = t v, for t below 1."""
    log_t, t_weights = power_rule(theta)
    v, weights = unit_rule(49)
    base = np.exp(theta * log_t) * -np.expm1(theta * v.log_lower[:, None, None])
    inner = (-np.expm1(-np.log1p(base) / theta) * np.exp(log_t) * t_weights).sum(axis=1)
    return 24 * (weights * v.lower**2) @ inner


class Clayton(SignedFamily):
    """Clayton's copula. Low values of the child come with extreme values of the parent."""

    name = "clayton"
    ranks = RankMap(_gap, scale=1.8)

    def positive(self, r: Real) -> ClaytonPair:
        return ClaytonPair(self.ranks.strength(r))


class Clayton180(Clayton):
    """Clayton's copula turned so that its tail dependence is at high values of the child."""

    name = "clayton180"
    twin = True
