"""Any continuous distribution, as tables built from its log-density alone.

Libraries' densities are accurate far into the tails, where their distribution functions often
round to 0 or 1, and their quantile functions can be very slow. So the density is tabulated, then
integrated from each end, and the result inverted. The total probability, which must come to 1,
shows whether anything was missed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special
from scipy.interpolate import PPoly

from pymc_npbn.errors import AccuracyError
from pymc_npbn.margins.base import Margin, within
from pymc_npbn.margins.families import log_positive
from pymc_npbn.margins.piecewise import Curve, approximate, evenly, inverse_of
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.numerics.tables import Table
from pymc_npbn.tape import Real, where

type ArrayFunction = Callable[[np.ndarray], np.ndarray]

_REACH = 709.0  # the logarithm of the largest float
_EMPTY = -1e12  # stands for the logarithm of a density of zero
_FAINT = -1e7  # the log-density is continued in a straight line from here
_SCORES = 37.5
_END_SCORE = float(Prob.of(1.0).score)
_MAX_CELLS = 200_000
_AIM, _WORST = 1e-9, 1e-5
_NODES, _WEIGHTS = special.roots_sh_legendre(10)


@dataclass(frozen=True)
class Axis:
    """Spreads a support over the real line by a logit, a logarithm or an inverse sinh."""

    lower: float
    upper: float
    centre: float
    spread: float

    def of(self, x: Real) -> Real:
        """The place of ``x`` on the line."""
        if np.isinf(self.lower) and np.isinf(self.upper):
            return np.arcsinh((x - self.centre) / self.spread)
        rising = log_positive(x - self.lower) if np.isfinite(self.lower) else 0.0
        return rising - (log_positive(self.upper - x) if np.isfinite(self.upper) else 0.0)

    def at(self, y: Real) -> Real:
        """The value at a place on the line."""
        y = np.clip(y, -_REACH, _REACH)
        if np.isfinite(self.lower) and np.isfinite(self.upper):
            gap = (self.upper - self.lower) / (1.0 + np.exp(abs(y)))
            return where(y < 0, self.lower + gap, self.upper - gap)
        if np.isfinite(self.lower):
            return self.lower + np.exp(y)
        if np.isfinite(self.upper):
            return self.upper - np.exp(-y)
        grown = np.exp(y)
        return self.centre + 0.5 * self.spread * (grown - 1.0 / grown)

    def log_stretch(self, y: np.ndarray) -> np.ndarray:
        """The logarithm of the derivative of `at`."""
        if np.isfinite(self.lower) and np.isfinite(self.upper):
            return np.log(self.upper - self.lower) - abs(y) - 2 * np.log1p(np.exp(-abs(y)))
        if np.isinf(self.lower) and np.isinf(self.upper):
            return np.log(self.spread / 2) + abs(y) + np.log1p(np.exp(-2 * abs(y)))
        return y if np.isfinite(self.lower) else -y


class Tabulated(Margin):
    """A margin whose log-density is the piecewise polynomial ``curve`` along ``axis``."""

    def __init__(self, axis: Axis, curve: PPoly, label: str) -> None:
        self.axis, self.curve, self.label = axis, curve, label
        self.support = (axis.lower, axis.upper)
        self._density = Table(curve)
        with np.errstate(all="ignore"):
            self._integrate()

    def checked(self) -> "Tabulated":
        """This table, unless its total probability shows that it is wrong."""
        if not self.error < _WORST:
            raise AccuracyError(
                f"the density of {self} cannot be tabulated: it integrates to 1 only within "
                f"{self.error:.2g}"
            )
        return self

    def _log_weight(self, y: np.ndarray) -> np.ndarray:
        return self.curve(y) + self.axis.log_stretch(y)

    def _log_mass(self, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        width = np.maximum(stop - start, 0.0)
        logs = self._log_weight(start[..., None] + width[..., None] * _NODES)
        top = logs.max(axis=-1)
        return top + np.log(np.exp(logs - top[..., None]) @ _WEIGHTS * width)

    def _integrate(self) -> None:
        """Sum the probability from each end, over cells narrow enough for Gauss's rule."""
        bends = np.arange(-24.0, 25.0)  # of the axis's own stretch
        cells = np.union1d(self.curve.x, bends)
        for _ in range(6):
            start, width = cells[:-1, None], np.diff(cells)[:, None]
            logs = np.maximum(self._log_weight(start + width * [0.001, 0.5, 0.999]), -760.0)
            parts = np.clip(np.ceil(np.ptp(logs, axis=1) / 5), 1, 16).astype(int)
            parts[width[:, 0] < 1e-11] = 1
            if parts.max() == 1 or parts.sum() > _MAX_CELLS:
                break
            places = np.append(0.0, np.cumsum(np.repeat(1 / parts, parts)))
            cells = np.union1d(cells, np.interp(places, np.arange(len(cells)), cells))
            cells = cells[np.append(True, np.diff(cells) > 0)]
        masses = self._log_mass(cells[:-1], cells[1:])
        outer = self._log_weight(cells[[0, -1]])
        decay = self._log_weight(cells[[0, -1]] + [1.0, -1.0]) - outer
        first, last = np.where(decay > 0, outer - np.log(decay), outer)
        self._cells = cells
        self._below = np.logaddexp.accumulate(np.append(first, masses))
        self._above = np.logaddexp.accumulate(np.append(last, masses[::-1]))[::-1]
        self._log_total = np.logaddexp(self._below[-1], last)
        self.error = float(abs(np.expm1(self._log_total)))
        """How far the total probability is from 1."""

    def _score(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k = np.clip(np.searchsorted(self._cells, y, side="right") - 1, 0, len(self._cells) - 2)
        left = self._below[k] < self._above[k + 1]
        start, stop = np.where(left, self._cells[k], y), np.where(left, y, self._cells[k + 1])
        beyond = np.where(left, self._below[k], self._above[k + 1])
        tail = np.logaddexp(beyond, self._log_mass(start, stop)) - self._log_total
        return y, np.where(left, 1.0, -1.0) * special.ndtri_exp(np.clip(tail, -1e4, -1e-300))

    @cached_property
    def _scores(self) -> Table:
        """Normal scores along the axis."""
        tails = np.minimum(self._below, self._above)
        inside = np.flatnonzero(tails > special.log_ndtr(-_SCORES))
        start, stop = self._cells[np.clip([inside[0] - 1, inside[-1] + 1], 0, len(tails) - 1)]
        knots = self.curve.x[(self.curve.x > start) & (self.curve.x < stop)]
        with np.errstate(all="ignore"):
            return Table(approximate(self._score, np.r_[start, knots, stop], 7, 2e-12))

    @cached_property
    def _places(self) -> Table:
        """The inverse of `_scores`."""
        scores = self._scores.curve
        start, stop = np.clip(scores(scores.x[[0, -1]]), -_SCORES, _SCORES)
        with np.errstate(all="ignore"):
            solve = inverse_of(scores)
            unit = min(1.0, np.ptp(solve(np.clip([-1.0, 1.0], start, stop))[1]))
            return Table(evenly(approximate(solve, np.linspace(start, stop, 65), 5, 1e-10, unit)))

    def value(self, u: Prob) -> Real:
        x = self.axis.at(self._places(np.clip(u.score, -_SCORES, _SCORES)))
        lower, upper = self.support
        return np.clip(x, np.nextafter(lower, upper), np.nextafter(upper, lower))

    def quantile(self, x: Real) -> Prob:
        score = self._scores(np.clip(self.axis.of(x), -2 * _REACH, 2 * _REACH))
        lower, upper = self.support
        score = where(x <= lower, -np.inf, where(x >= upper, np.inf, score))
        return Prob.from_score(np.clip(score, -_END_SCORE, _END_SCORE))

    def log_density(self, x: Real) -> Real:
        result = self._density(np.clip(self.axis.of(x), -2 * _REACH, 2 * _REACH))
        result = where(result < _EMPTY / 2, -np.inf, result)
        for end, slope in zip(self.support, self.curve.c[-2, [0, -1]] * [-1, 1], strict=True):
            if np.isinf(end) or slope:
                result = where(x == end, -np.inf if np.isinf(end) else slope * np.inf, result)
        return within(x, *self.support, result)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tabulated, (self.axis, self.curve, self.label)

    def __repr__(self) -> str:
        return self.label


def tabulate(
    log_density: ArrayFunction, quantiles: ArrayFunction, support: Any, label: str
) -> Tabulated:
    """Tabulate a distribution. ``quantiles`` only shows where to look, so it may be rough."""
    lower, upper = map(float, support)
    attempts = []
    with np.errstate(all="ignore"):
        for count, noise in [(3, 1e-9), (65, 1e-7), (513, 1e-4)]:
            reach = 1.0 if count == 3 else 5.0
            marks = np.asarray(quantiles(special.ndtr(np.linspace(-reach, reach, count))), float)
            marks = np.unique(marks[(marks > lower) & (marks < upper)])
            if len(marks) < 2:
                continue
            middle = len(marks) // 2
            spread = marks[min(middle + 1 + count // 10, len(marks) - 1)] - marks[middle - 1]
            axis = Axis(lower, upper, float(marks[middle]), float(spread / 2))
            curve = _density_curve(log_density, axis, np.unique(axis.of(marks)), noise)
            attempts.append(Tabulated(axis, curve, label))
            if attempts[-1].error < _AIM * 30 ** (len(attempts) - 1):
                break
    if not attempts:
        raise ValueError(f"{label} is too narrow for floating point to tell its quantiles apart")
    return min(attempts, key=lambda table: np.nan_to_num(table.error, nan=np.inf)).checked()


def _density_curve(
    log_density: ArrayFunction, axis: Axis, marks: np.ndarray, noise: float
) -> PPoly:
    def curve(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x = axis.at(y)
        logs = np.asarray(log_density(x.ravel()), float).reshape(x.shape)
        return axis.of(x), np.where(np.isfinite(logs), np.maximum(logs, _EMPTY), _EMPTY)

    step = max(np.ptp(marks) / len(marks), 1e-12)
    sides = [
        _outward(curve, axis, marks[k], sign * step, end, noise)
        for k, sign, end in [(0, -1.0, axis.lower), (-1, 1.0, axis.upper)]
    ]
    body = approximate(curve, np.unique(np.concatenate([marks, *sides])), 7, 1e-10)

    # Past its ends the log-density goes on straight, which is a power law in the value.
    ends = body.x[[0, -1]]
    inward = np.minimum(1.0, np.ptp(ends) / 100) * np.array([1.0, -1.0])
    heights = body(ends)
    slopes = (body(ends + inward) - heights) / inward
    slopes[abs(slopes) < 1e-6] = 0.0
    lines = np.zeros((len(body.c), 2))
    far = _REACH + 40
    lines[-2], lines[-1] = slopes, heights - [slopes[0] * (ends[0] + far), 0.0]
    return PPoly(np.column_stack([lines[:, 0], body.c, lines[:, 1]]), np.r_[-far, body.x, far])


def _outward(
    curve: Curve, axis: Axis, start: float, step: float, end: float, noise: float
) -> np.ndarray:
    """Knots from ``start`` towards an end, for as long as the density can be trusted."""
    sign = np.sign(step)
    limit = _REACH - 20 - max(0.0, np.log(axis.spread))
    if np.isfinite(end) and end != 0:  # floats are too coarse near such an end
        gap = 2**12 * np.spacing(abs(end))
        limit = sign * axis.of(end - sign * gap)
    distances = abs(step) * 2 ** np.arange(0, 52, 0.25)
    y = start + sign * distances[sign * start + distances < limit]
    if sign * start < limit:
        y = np.append(y, sign * limit)
    used, near = curve(y[:, None] + min(abs(step), 1.0) * np.array([0, -1e-3, 1e-3, -1e-5, 1e-5]))
    logs = near[:, 0]
    # Where a source loses digits, its slope over a short run is not that over a longer one.
    rise, run = near[:, 2::2] - near[:, 1::2], used[:, 2::2] - used[:, 1::2]
    rough = abs(rise[:, 1] - rise[:, 0] * run[:, 1] / run[:, 0]) > noise * np.maximum(abs(logs), 1)
    rough = rough & np.roll(rough, -1) & (logs + axis.log_stretch(y) < -5)
    if rough.any():
        y, logs = y[: rough.argmax() + 1], logs[: rough.argmax() + 1]
    stops = np.flatnonzero(logs < _FAINT)
    if len(stops):
        stop = stops[0]
        ended = logs[stop] == _EMPTY
        if ended and stop and logs[stop - 1] + axis.log_stretch(y[stop - 1]) < -40:
            # The source has underflowed, so its last values may have lost digits too.
            stop = max(np.flatnonzero(np.append(0.0, logs[:stop]) > -700)[-1] - 1, 0)
        y = y[: stop + 1]
    return np.append(y[::4], y[-1:])
