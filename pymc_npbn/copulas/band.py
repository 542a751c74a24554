"""The diagonal band, mixtures of bands and the generalized band, which are one copula.

The child is its parent plus or minus a distance Z, folded back into [0, 1]. With g the density of
Z, c(a, v) = [g(|a - v|) + g(1 - |1 - a - v|)] / 2 and r = 1 - 6 E[Z^2] + 4 E[Z^3].
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline

from pymc_npbn.copulas.base import Exchangeable
from pymc_npbn.copulas.signed import SignedFamily
from pymc_npbn.copulas.spearman import look_up
from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.numerics.roots import bisect
from pymc_npbn.numerics.tables import Table
from pymc_npbn.tape import Real, where

MAX_STEPS = 32
"""The inverse of h compares every pair of a generating density's steps."""


@dataclass(frozen=True)
class BandPair(Exchangeable):
    """A generating density that is ``floor``, plus ``heights[k]`` up to ``edges[k]``."""

    edges: Sequence[Real]
    heights: Sequence[Real]
    floor: Real = 0.0

    def _generator(self, z: Real) -> Real:
        height = 0.0
        for edge, inside in zip(self.edges[::-1], self.heights[::-1], strict=True):
            height = where(z <= edge, inside, height)
        return height

    def _broken_line(self, v: Prob) -> tuple[Real, list[tuple[Real, Real]]]:
        """The slope of h at a = 0, and each place where it changes, with the change."""
        bends = []
        for edge, inside, outside in zip(
            self.edges, self.heights, [*self.heights[1:], 0.0], strict=True
        ):
            half = 0.5 * (inside - outside)
            bends.append((abs(v.lower - edge), where(v.lower <= edge, -half, half)))
            bends.append((1.0 - abs(v.upper - edge), where(v.upper <= edge, half, -half)))
        return self._generator(v.lower) + self.floor, bends

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        lower = _height(a.lower, *self._broken_line(v))
        upper = _height(a.upper, *self._broken_line(v.flipped()))
        below = lower < upper
        return Prob.from_tails(where(below, lower, 1.0 - upper), where(below, 1.0 - lower, upper))

    def child_from(self, w: Prob, v: Prob) -> Prob:
        # The copula is its own 180-degree twin, so only the lower tail needs solving.
        above = w.lower > 0.5
        target = w.flipped_if(above).lower
        start, bends = self._broken_line(v.flipped_if(above))
        # The slack carries a target that lies on a flat stretch past both of its ends.
        reach, slope = target * (1 + 1e-14), start
        for place, change in bends:
            passed = where(_height(place, start, bends) <= reach, change, 0.0)
            target, slope = target + passed * place, slope + passed
        return Prob.of(target / np.maximum(slope, TINY)).flipped_if(above)

    def log_density(self, a: Prob, v: Prob) -> Real:
        folded = np.minimum(np.minimum(a.lower + v.lower, a.upper + v.upper), 1.0)
        both = self._generator(abs(a.lower - v.lower)) + self._generator(folded)
        with np.errstate(divide="ignore"):
            return np.log(0.5 * both + self.floor)


def _height(a: Real, slope: Real, bends: list[tuple[Real, Real]]) -> Real:
    ramps = (change * np.maximum(a - place, 0.0) for place, change in bends if place is not a)
    return slope * a + sum(ramps)


def _width(gap: Real, square: float = 2.0, cube: float = 1.0) -> Real:
    """The root beta of square beta^2 - cube beta^3 = gap, by the trigonometric formula."""
    root = np.sqrt(gap * (3 / square))
    angle = np.arccos(np.maximum(root * (-1.5 * cube / square), -1.0))
    return np.minimum(root / (2.0 * np.cos(angle * (1 / 3))), 1.0)


class Band(SignedFamily):
    """The diagonal band: Z is uniform up to a half-width beta, and r = 1 - 2 beta^2 + beta^3.

    The density is zero outside the band.
    """

    name = "band"
    smooth = False

    def positive(self, r: Real) -> BandPair:
        beta = _width(1.0 - r)
        return BandPair([beta], [1.0 / beta])


class BandMixture(SignedFamily):
    """A diagonal band mixed with independence, so that the density is positive everywhere.

    Parameters
    ----------
    share
        The weight on independence, as a share in [0, 1) of the most that r allows, 1 - |r|.
        By default it is the weight of least information relative to independence.
    """

    name = "band_mixture"
    smooth = False

    def __init__(self, share: float | None = None) -> None:
        if share is not None and not 0 <= share < 1:
            raise ValueError(f"the share of independence must lie in [0, 1), got {share!r}")
        self.share = None if share is None else float(share)

    def options(self) -> dict[str, Any]:
        return {} if self.share is None else {"share": self.share}

    def positive(self, r: Real) -> BandPair:
        gap = 1.0 - r
        if self.share is None:
            log_floor = look_up(_least_information(), np.sqrt(gap)) * r / gap
            floor, weight = np.exp(np.maximum(log_floor, -600.0)), -np.expm1(log_floor)
        else:
            floor = self.share * gap
            weight = 1.0 - floor
        beta = _width(where(r < 0.5, weight - r, gap - floor) / weight)
        return BandPair([beta], [weight / beta], floor)


@cache
def _least_information() -> Table:
    """The best weight p on independence: (1 - r) log(p) / r as a function of sqrt(1 - r)."""
    root = np.linspace(0, 1, 258)
    gap = root[1:-1] ** 2
    r = 1 - gap
    most = np.log(gap)
    log_p = bisect(lambda x: _information_slope(x, gap), most - 4 * r / gap, most, 40)
    return Table(CubicSpline(root, CubicSpline(root[1:-1], log_p * gap / r)(root)))


def _information_slope(log_p: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """The derivative in p of the integral of c log c, with beta moving to keep r fixed."""
    p = np.exp(log_p)
    beta = _width((gap - p) / (1 - p))
    beta_slope = -(1 - gap) / (1 - p) ** 2 / (beta * (4 - 3 * beta))
    # Outside the band, in it, and in the two corners where it folds over itself.
    slope = (1 - beta) ** 2 * (log_p + 1) - 2 * (1 - beta) * beta_slope * p * log_p
    for layers, area, growth in [
        (0.5, 2 * beta * (1 - beta), 2 - 4 * beta),
        (1, beta**2, 2 * beta),
    ]:
        c = p + layers * (1 - p) / beta
        c_slope = 1 - layers / beta * (1 + (1 - p) * beta_slope / beta)
        slope += area * (np.log(c) + 1) * c_slope + growth * beta_slope * c * np.log(c)
    return slope


class GeneralizedBand(SignedFamily):
    """A band whose distance from the diagonal has any step density.

    The density as given has a correlation of its own, `natural_r`. A larger r narrows it, and a
    smaller one mixes it with independence. If `natural_r` is not positive, r = 0 is not
    independence.

    Parameters
    ----------
    heights
        The generating density on each step, up to a factor.
    edges
        The upper end of each step, increasing to at most 1. Equal steps by default.

    Examples
    --------
    >>> round(GeneralizedBand([3, 1]).natural_r, 4)
    0.3125
    """

    name = "generalized_band"
    smooth = False

    def __init__(
        self, heights: Sequence[float] = (4, 3, 2, 1), edges: Sequence[float] | None = None
    ) -> None:
        self.heights = np.array(heights, float)
        size = self.heights.size
        if self.heights.ndim != 1 or not 0 < size <= MAX_STEPS:
            raise ValueError(f"a generating density has 1 to {MAX_STEPS} heights")
        if not ((self.heights >= 0).all() and 0 < self.heights.sum() < np.inf):
            raise ValueError("the heights must be finite, not negative and not all zero")
        self.edges = np.arange(1, size + 1) / size if edges is None else np.array(edges, float)
        ends = np.append(0.0, self.edges)
        if self.edges.shape != (size,) or not ((np.diff(ends) > 0).all() and ends[-1] <= 1):
            raise ValueError("there must be one edge per height, increasing within (0, 1]")
        self._density = self.heights / (self.heights @ np.diff(ends))
        self._square = float(2 * self._density @ np.diff(ends**3))
        self._cube = float(self._density @ np.diff(ends**4))
        self.natural_r = 1 - self._square + self._cube
        self.independent_at_zero = self.natural_r > 1e-12 or np.allclose(self._density, 1)

    @classmethod
    def from_bands(cls, widths: Sequence[float], weights: Sequence[float]) -> "GeneralizedBand":
        """A mixture of diagonal bands with these half-widths. A half-width of 1 is independence."""
        beta, mass = np.array(widths, float), np.array(weights, float)
        if beta.shape != mass.shape or not ((beta > 0) & (beta <= 1) & (mass >= 0)).all():
            raise ValueError("each band needs a half-width in (0, 1] and a weight of 0 or more")
        edges = np.unique(beta)
        return cls(((edges[:, None] <= beta) @ (mass / beta)).tolist(), edges.tolist())

    def options(self) -> dict[str, Any]:
        return {"heights": self.heights.tolist(), "edges": self.edges.tolist()}

    def positive(self, r: Real) -> BandPair:
        weight = np.minimum(r / self.natural_r, 1.0) if self.natural_r > 1e-12 else 1.0
        beta = _width(1.0 - np.maximum(r, self.natural_r), self._square, self._cube)
        edges = [beta * edge for edge in self.edges.tolist()]
        heights = [weight / beta * height for height in self._density.tolist()]
        return BandPair(edges, heights, 1.0 - weight)
