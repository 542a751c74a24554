"""Restore the margin of a node whose parent conditionals are approximate.

Such a node's chain ends in a quantile that is not quite uniform, mostly in the tails. Its actual
distribution is measured, and undone by one more link at the node's end of the chain.
"""

from bisect import bisect
from functools import partial

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from pymc_npbn.copulas import Pair
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.numerics.tables import Table
from pymc_npbn.plan.chain import Chain
from pymc_npbn.plan.draws import Draws, cross_products
from pymc_npbn.plan.extremes import extreme_draws
from pymc_npbn.plan.steps import Plan, Step
from pymc_npbn.tape import Real
from pymc_npbn.tape.parallel import run_kernel

_REACH, _WATCHED = 3.875, 3.1  # the last knot, and the one at the 0.1% tail
_ROUGH = 0.015, 0.03  # past each of these errors, wrinkles need twice the knots
_NEGLIGIBLE = 1e-3
_NOISY = 0.025  # of a 0.1% tail, were the draws independent; Sobol's do about twice as well
_MOST_ANCESTORS = 32  # extreme draws cost more with each ancestor, and gain less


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


def _tails(step: Step, knots: np.ndarray, chain: Chain) -> list[Real]:
    """At each knot, the node's tail given its parents, and given the first parent alone."""
    first, columns = step.links[0], []
    for knot in knots.tolist():
        u = Prob.from_score(knot)
        control = chain.pair(first).child_given_parent(u, chain.get(first.parent))
        actual = chain.innovation(step.name, u)
        columns += [p.lower if knot < 0 else p.upper for p in (actual, control)]
    return columns


def _estimate(
    means: np.ndarray, products: np.ndarray, nominal: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each tail and its variance, from moments of `_tails`. The control's mean is ``nominal``."""
    covariance = products - np.outer(means, means)
    y, x = np.arange(0, len(means), 2), np.arange(1, len(means), 2)
    slope = covariance[y, x] / (covariance[x, x] + 1e-6 * nominal**2)
    variance = np.maximum(covariance[y, y] - slope * covariance[y, x], 1e-30) / size
    return means[y] - slope * (means[x] - nominal), variance


def recentring(plan: Plan, step: Step, draws: Draws) -> Recentring | None:
    """Measure a node's distribution at the knots. None if it is uniform within the noise.

    The node's own innovation is integrated exactly, and the tail given the first parent alone
    serves as a control variate. Tails that few draws decide are measured again, on extreme ones.
    """
    knots = np.linspace(-_REACH, _REACH, 1 + 10 * 2 ** bisect(_ROUGH, step.links[-1].error))
    nominal, seeds = special.ndtr(-abs(knots)), draws.seeds(step.parents)
    draws.scores([link.parent for link in step.links], step.parents)  # kept, to draw the node
    program, inputs = draws.prepare(lambda chain: [1.0, *_tails(step, knots, chain)], step.parents)
    (products,) = cross_products(program, inputs[:, None], program.results)
    actual, variance = _estimate(products[0, 1:], products[1:, 1:], nominal, draws.size)

    noise = np.sqrt(variance) / nominal
    watched = np.isclose(abs(knots), _WATCHED) & (noise > _NOISY)
    if watched.any() and len(seeds) <= _MOST_ANCESTORS:
        far = noise > _NOISY / 2
        shares = draws.prepare(lambda chain: _tails(step, knots[watched], chain)[::2], step.parents)
        rows = extreme_draws(plan, seeds, run_kernel(*shares), partial(_tails, step, knots[far]))
        count = rows.shape[1]
        second, spread = _estimate(rows.mean(axis=1), rows @ rows.T / count, nominal[far], count)
        trust = variance[far] / (variance[far] + spread)
        actual[far] += trust * (second - actual[far])
        variance[far] *= 1 - trust

    # Keep the part of each departure that noise would not explain.
    departure = np.clip(actual, nominal / 3, nominal * 3) - nominal
    departure *= np.maximum(1 - 0.5 * variance / (departure**2 + 1e-300), 0)
    shifts = np.where(knots < 0, 1, -1) * special.ndtri(nominal + departure) - knots
    return Recentring(knots, shifts) if abs(shifts).max() > _NEGLIGIBLE else None
