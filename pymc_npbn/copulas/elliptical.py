"""The elliptical copula of Kurowicka, Misiewicz and Cooke."""

from dataclasses import dataclass

import numpy as np

from pymc_npbn.copulas.base import Exchangeable
from pymc_npbn.copulas.signed import SignedFamily
from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.tape import Real, where


@dataclass(frozen=True)
class EllipticalPair(Exchangeable):
    """A = 1/2 + r (V - 1/2) + sqrt((1 - r^2) V (1 - V)) sin(pi (W - 1/2))."""

    r: Real

    def _chord(self, v: Prob) -> tuple[Real, Real, Real]:
        """The lengths below, within and above the ellipse at ``v``. None of them cancels."""
        plus, minus = np.sqrt(0.5 + 0.5 * self.r), np.sqrt(0.5 - 0.5 * self.r)
        low, high = np.sqrt(v.lower), np.sqrt(v.upper)
        width = 4.0 * plus * minus * (low * high)
        return (plus * low - minus * high) ** 2, width, (plus * high - minus * low) ** 2

    def _place(self, a: Prob, v: Prob) -> tuple[Real, Real, Real]:
        """How far ``a`` is inside the nearer end, the width, and whether that end is the top."""
        below, width, above = self._chord(v)
        down, up = a.lower - below, a.upper - above
        return np.minimum(np.minimum(down, up), 0.5 * width), width, up < down

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        depth, width, top = self._place(a, v)
        angle = np.arcsin(np.sqrt(np.maximum(depth, TINY) / width))
        return Prob.of(where(depth > 0, angle * (2 / np.pi), 0.0)).flipped_if(top)

    def child_from(self, w: Prob, v: Prob) -> Prob:
        below, width, above = self._chord(v)
        top = w.lower > 0.5
        depth = width * np.sin(np.pi / 2 * w.flipped_if(top).lower) ** 2
        rest = width - depth
        return Prob.from_tails(below + where(top, rest, depth), above + where(top, depth, rest))

    def log_density(self, a: Prob, v: Prob) -> Real:
        depth, width, _ = self._place(a, v)
        # The density peaks on the ellipse itself, so draws that round onto it count as inside.
        rounding = 1e-15 * np.minimum(a.lower, a.upper)
        near = np.minimum(np.maximum(depth, 0.1 * rounding), 0.5 * width)
        value = -0.5 * (np.log(near) + np.log(width - near)) - np.log(np.pi)
        return where(depth > -rounding, value, -np.inf)


class Elliptical(SignedFamily):
    """The elliptical copula, whose regression is linear. At r = 0 it is not independence.

    Its density is zero outside an ellipse, and unbounded at the ellipse's edge.
    """

    name = "elliptical"
    independent_at_zero = False
    smooth = False

    def positive(self, r: Real) -> EllipticalPair:
        return EllipticalPair(r)
