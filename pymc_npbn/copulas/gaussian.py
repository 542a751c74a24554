"""The Gaussian copula, which is linear in normal scores."""

from dataclasses import dataclass

import numpy as np

from pymc_npbn.copulas.base import Exchangeable, Family
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real, where


def pearson_from_rank(r: Real) -> Real:
    """The correlation of the normal scores that gives Spearman's r."""
    return where(abs(r) == 1, r, 2 * np.sin(np.pi / 6 * r))


def rank_from_pearson(rho: Real) -> Real:
    """Spearman's r of normal scores with correlation ``rho``."""
    return where(abs(rho) >= 1, np.sign(rho), 6 / np.pi * np.arcsin(rho / 2))


@dataclass(frozen=True)
class GaussianPair(Exchangeable):
    """Scores with correlation ``rho``; ``spread`` is sqrt(1 - rho^2)."""

    rho: Real
    spread: Real

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        scale = 1 / np.maximum(self.spread, 1e-100)  # at r = 1 or -1, h is a step
        return Prob.from_score((a.score - self.rho * v.score) * scale)

    def child_from(self, w: Prob, v: Prob) -> Prob:
        return Prob.from_score(self.rho * v.score + self.spread * w.score)

    def log_density(self, a: Prob, v: Prob) -> Real:
        residual = self.child_given_parent(a, v).score
        return 0.5 * (a.score * a.score - residual * residual) - np.log(self.spread)


class Gaussian(Family):
    """The normal copula, with Pearson's rho = 2 sin(pi r / 6). It has no tail dependence."""

    name = "gaussian"

    def at(self, r: Real) -> GaussianPair:
        rho = pearson_from_rank(r)
        return GaussianPair(rho, np.sqrt((1 - rho) * (1 + rho)))
