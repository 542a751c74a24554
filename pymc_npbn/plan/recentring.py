"""Restore the margin of a node whose parent conditionals are approximate.

Such a node's chain ends in a quantile that is not quite uniform, mostly in the tails. Its actual
distribution is measured, and undone by one more link at the node's end of the chain.
"""

from bisect import bisect

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from pymc_npbn.copulas import Pair
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.numerics.tables import Table
from pymc_npbn.plan.chain import Chain
from pymc_npbn.plan.draws import Draws, cross_products
from pymc_npbn.plan.steps import Step
from pymc_npbn.tape import Real

_REACH = 3.875  # puts knots at the 0.1% tails
_ROUGH = 0.015, 0.03  # past each of these errors, wrinkles need twice the knots
_NEGLIGIBLE = 1e-3


class Recentring(Pair):
    """The node's score is s + shift(s), where s is the chain's. It does not depend on ``v``."""

    def __init__(self, knots: np.ndarray, shifts: np.ndarray) -> None:
        self._shift = Table(CubicSpline(knots, shifts, bc_type="clamped"))
        self._slope = self._shift.derivative()

    def _stretch(self, s: Real) -> Real:
        return 1.0 + self._slope(np.clip(s, -_REACH, _REACH))

    def child_from(self, w: Prob, v: Prob) -> Prob:
        return Prob.from_score(w.score + self._shift(w.score))

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        s = a.score - self._shift(a.score)
        for _ in range(2):  # Newton's method; shifts are a few hundredths, so this is exact
            s = s - (s + self._shift(s) - a.score) / self._stretch(s)
        return Prob.from_score(s)

    def parent_given_child(self, a: Prob, v: Prob) -> Prob:
        return v

    def parent_from(self, w: Prob, a: Prob) -> Prob:
        return w

    def log_density(self, a: Prob, v: Prob) -> Real:
        s = self.child_given_parent(a, v).score
        return 0.5 * (a.score * a.score - s * s) - np.log(self._stretch(s))


def recentring(step: Step, draws: Draws) -> Recentring | None:
    """Measure a node's distribution at the knots. None if it is uniform within the noise.

    The node's own innovation is integrated exactly, and the tail given the first parent alone,
    whose mean is known, serves as a control variate.
    """
    knots = np.linspace(-_REACH, _REACH, 1 + 10 * 2 ** bisect(_ROUGH, step.links[-1].error))

    def tails(chain: Chain) -> list[Real]:
        first, columns = step.links[0], [1.0]
        for knot in knots.tolist():
            u = Prob.from_score(knot)
            control = chain.pair(first).child_given_parent(u, chain.get(first.parent))
            actual = chain.innovation(step.name, u)
            columns += [p.lower if knot < 0 else p.upper for p in (actual, control)]
        return columns

    draws.scores([link.parent for link in step.links], step.parents)  # kept, to draw the node
    program, inputs = draws.prepare(tails, step.parents)
    (products,) = cross_products(program, inputs[:, None], 2 * len(knots) + 1)
    means, nominal = products[0, 1:], special.ndtr(-abs(knots))
    covariance = products[1:, 1:] - np.outer(means, means)
    y, x = np.arange(0, len(means), 2), np.arange(1, len(means), 2)
    slope = covariance[y, x] / (covariance[x, x] + 1e-6 * nominal**2)
    actual = np.clip(means[y] - slope * (means[x] - nominal), nominal / 3, nominal * 3)
    variance = np.maximum(covariance[y, y] - slope * covariance[y, x], 0) / draws.size
    # Keep the part of each departure that noise would not explain.
    departure = actual - nominal
    departure *= np.maximum(1 - 0.5 * variance / (departure**2 + 1e-300), 0)
    shifts = np.where(knots < 0, 1, -1) * special.ndtri(nominal + departure) - knots
    return Recentring(knots, shifts) if abs(shifts).max() > _NEGLIGIBLE else None
