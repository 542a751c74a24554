"""The mean of a margin when its normal score is N(centre, spread^2), however rough the margin.

Gauss-Hermite quadrature fails on the steps of ordinal and empirical margins. But normal noise
can be added in two parts. The quantile function is blurred with the first part once, at a ladder
of widths. The result is so smooth that a short trapezoid rule adds the rest to rounding error.
"""

from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from pymc_npbn.margins import Margin
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Plan
from pymc_npbn.tape import kernel

FARTHEST = 37.0
"""The largest normal score whose tail a float can hold."""

_REACH, _CELL = 40, 2.0**-8
_LEVELS = 6
_BLUR = 1.5
"""The width of a level's blur, in steps of its grid. The rule's error is then about exp(-22)."""
_NEAR, _FAR = 24, 160
"""Steps to each side that cover six standard deviations at any level, and forty."""


class Curve:
    """A margin's value as a function of the normal score."""

    def __init__(self, margin: Margin) -> None:
        self.margin = margin
        self._program = kernel(lambda z: [margin.value(Prob.from_score(z))], 1)

    @staticmethod
    def of(plan: Plan, name: str) -> "Curve":
        kept: dict[str, Curve] = plan.cached(Curve, dict)
        return kept.get(name) or kept.setdefault(name, Curve(plan.graph.margins[name]))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        flat = np.clip(scores, -FARTHEST, FARTHEST).reshape(1, -1)
        return self._program(flat).reshape(scores.shape)

    def _finite(self, scores: np.ndarray) -> np.ndarray:
        return np.clip(self(scores), -1e300, 1e300)

    def _cell_means(self) -> np.ndarray:
        """By Simpson's rule, or by many points in a cell that holds a step."""
        count = round(_REACH / _CELL)
        scores = np.arange(-2 * count - 1, 2 * count + 2) * (_CELL / 2)
        values = self._finite(scores)
        left, middle, right = values[:-1:2], values[1::2], values[2::2]
        bend = (right - middle) - (middle - left)
        means, centres = middle + bend / 6, scores[1::2]
        scale = np.ptp(middle[abs(centres) < 3])
        steps = abs(bend) > np.maximum(0.2 * (right - left), 3e-4 * scale)
        rough = np.flatnonzero(steps & (abs(centres) < 10))
        inside = (np.arange(256) - 127.5) * (_CELL / 256)
        means[rough] = self._finite(centres[rough, None] + inside).mean(axis=1)
        return means

    @cached_property
    def _ladder(self) -> list[np.ndarray]:
        """Level k has steps of 2^(k+1) cells, and `_FAR` more of them past each end."""
        table, variance, ladder = self._cell_means(), 1 / 12, []
        for _ in range(_LEVELS):
            width = np.sqrt((2 * _BLUR) ** 2 - variance)
            table = ndimage.gaussian_filter1d(table, width, mode="nearest", truncate=12)[::2]
            variance = _BLUR**2
            ladder.append(np.pad(table, _FAR, "edge"))
        return ladder

    @cached_property
    def _integral(self) -> tuple[np.ndarray, np.ndarray]:
        """Up to each cell's edge, as far out as steps matter: a heavy tail would swamp it."""
        skipped = round((_REACH - 6) / _CELL)
        sums = np.append(0.0, self._cell_means()[skipped:-skipped].cumsum() * _CELL)
        return (np.arange(len(sums)) - 0.5) * _CELL - 6, sums

    def around(self, scores: np.ndarray) -> np.ndarray:
        """The mean value near each of some increasing scores, for a quadrature of a rough curve."""
        edges = np.concatenate([scores[:, :1], scores, scores[:, -1:]], axis=1)
        edges = (edges[:, 1:] + edges[:, :-1]) / 2
        widths = np.diff(edges)
        means = np.diff(np.interp(edges, *self._integral)) / widths
        plain = ~(abs(widths) > _CELL) | (edges[:, 1:] > 6) | (edges[:, :-1] < -6)
        means[plain] = self(scores[plain])
        return means

    def mean(self, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
        """The mean for each centre and spread. Where none exists it is infinite or NaN."""
        centre, means = np.clip(centre, -FARTHEST, FARTHEST), np.empty(len(centre))
        ratio = np.maximum(spread / (np.sqrt(2) * _BLUR * 2 * _CELL), 0.5)
        levels = np.minimum(np.log2(ratio), _LEVELS - 1) // 1
        for level in range(int(levels.min()), int(levels.max()) + 1):
            chosen = np.flatnonzero(levels == level)
            for start in range(0, len(chosen), 1024):
                rows = chosen[start : start + 1024]
                if level < 0:
                    means[rows] = self._almost_certain(centre[rows], spread[rows])
                else:
                    means[rows] = self._blurred(level, centre[rows], spread[rows], _NEAR)
        return means

    def _almost_certain(self, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
        offsets = np.linspace(-6, 6, 513 if spread.any() and self.margin.has_atoms else 13)
        weights = np.exp(-0.5 * offsets**2)
        middle = self(centre)
        values = self(centre[:, None] + spread[:, None] * offsets) - middle[:, None]
        return middle + values @ (weights / weights.sum())

    def _blurred(self, level: int, centre: np.ndarray, spread: np.ndarray, taps: int) -> np.ndarray:
        step = _CELL * 2 ** (level + 1)
        place = (centre + _REACH) / step
        nearest = np.rint(place)
        windows = sliding_window_view(self._ladder[level], 2 * taps + 1)
        values = windows[nearest.astype(int) + _FAR - taps]
        middle = values[:, taps].copy()
        values -= middle[:, None]
        weights = np.arange(-taps, taps + 1.0) - (place - nearest)[:, None]
        weights *= weights
        weights *= (-0.5 / ((spread / step) ** 2 - _BLUR**2))[:, None]
        np.exp(weights, out=weights)
        means = middle + np.vecdot(values, weights) / weights.sum(axis=1)
        if taps == _FAR:
            return means + divergence(values, weights)
        # The curve increases, so its rise across the middle of the window sets a scale.
        edges = values[:, -1] * weights[:, -1] - values[:, 0] * weights[:, 0]
        heavy = edges > 1e-6 * (values[:, taps + taps // 6] - values[:, taps - taps // 6])
        if heavy.any():
            means[heavy] = self._blurred(level, centre[heavy], spread[heavy], _FAR)
        return means


def divergence(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """What to add to each row's mean: 0, or inf, -inf or NaN if tails make it infinite.

    A mean does not exist if much of it comes from beyond some twenty standard deviations.
    """
    terms = values * weights
    far, limit = np.where(weights < 1e-100, terms, 0.0), 0.2 * abs(terms).sum(axis=1)
    below, above = (np.maximum(side, 0).sum(axis=1) > limit for side in (-far, far))
    return np.array([0.0, -np.inf, np.inf, np.nan])[below + 2 * above]
