"""From Spearman's r to a family's own parameter, and back."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline, make_interp_spline

from pymc_npbn.numerics.prob import Prob
from pymc_npbn.numerics.tables import Table
from pymc_npbn.tape import Real


def unit_rule(size: int) -> tuple[Prob, np.ndarray]:
    """The tanh-sinh rule on (0, 1). It is undisturbed by singularities at the ends."""
    t = np.linspace(-3.0, 3.0, size)
    logit = np.pi * np.sinh(t)
    u = Prob.from_tails(special.expit(logit), special.expit(-logit))
    weights = np.cosh(t) * u.lower * u.upper
    return u, weights / weights.sum()


def power_rule(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes log t and weights on (0, 1), a column for each theta, for integrands in t^theta."""
    p, weights = unit_rule(41)
    log_t = p.log_lower[:, None] / (theta + 1)
    return log_t, (weights / p.lower)[:, None] * np.exp(log_t) / (theta + 1)


class RankMap:
    """Inverts Spearman's r as a function of a strength that runs from 0 to infinity.

    ``gap`` gives 1 - r for an array of strengths. A strength must be about ``scale`` r near
    r = 0 and grow like 1 / sqrt(1 - r) near 1. With those two factors taken out, what is left is
    so smooth in sqrt(1 - r) that a few dozen values of ``gap`` fix it to nine digits.
    """

    def __init__(self, gap: Callable[[np.ndarray], np.ndarray], scale: float = 1.0) -> None:
        self._gap, self._scale = gap, scale

    @cached_property
    def _table(self) -> Table:
        root = (1 - np.cos(np.pi * (np.arange(64) + 0.5) / 64)) / 2
        strength = self._scale * (1 - root * root) / root
        gap = self._gap(strength)
        root, r = np.sqrt(gap), 1 - gap
        fit = make_interp_spline(root, strength * root / r, k=7)
        knots = np.linspace(0, 1, 513)
        return Table(CubicSpline(knots, fit(knots)))

    def strength(self, r: Real) -> Real:
        """The strength at which the correlation is ``r``, for 0 <= r < 1."""
        root = np.sqrt(1.0 - r)
        return look_up(self._table, root) * r / root

    def rank(self, strength: float) -> float:
        """The inverse of `strength`, to rounding error."""
        from scipy.optimize import brentq

        return brentq(lambda r: self.strength(r) - strength, 0.0, 1 - 1e-16, xtol=1e-300)


def look_up(table: Table, x: Real) -> Real:
    """Read a table between its ends. Fitting asks for single floats, at which SciPy is quicker."""
    return table.curve(x)[()] if isinstance(x, float) else table(x)
