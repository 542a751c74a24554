"""Piecewise polynomials that measure their own error and refine themselves."""

from collections.abc import Callable
from math import factorial

import numpy as np
from scipy.interpolate import PPoly

type Curve = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Maps arguments to the arguments that it could really use, after rounding, and its values."""

_MAX_PIECES = 50_000
_MAX_EVEN_PIECES = 4096
_NARROWEST = 2.0**-46
_NOISE = 1e-5


def approximate(
    curve: Curve, knots: np.ndarray, degree: int, tolerance: float, unit: float = 1.0
) -> PPoly:
    """Interpolate at Chebyshev points, halving each piece that is off between those points.

    The error allowed is ``tolerance`` times the larger of ``unit`` and the value. Halving closes
    in on kinks and jumps, and stops where all that is left is the curve's own rounding noise.
    """
    nodes = (1 - np.cos(np.linspace(0, np.pi, 2 * degree + 1))) / 2
    powers = np.arange(degree, -1, -1)
    inverse = np.linalg.inv(nodes[::2, None] ** powers)
    left, right = knots[:-1], knots[1:]
    before = np.full(len(left), np.inf)
    starts: list[np.ndarray] = []
    rows = []
    while len(left):
        width = (right - left)[:, None]
        used, values = curve(left[:, None] + width * nodes)
        t = np.clip((used - left[:, None]) / width, -1.0, 2.0)
        rise = values - values[:, :1]
        fit = rise[:, ::2] @ inverse.T
        if abs(t - nodes).max() > 1e-12:
            for _ in range(2):
                fit += (rise - _horner(fit, t))[:, ::2] @ inverse.T
        size = np.maximum(abs(values).min(axis=1), unit)
        error = abs(_horner(fit, t) - rise).max(axis=1) / size

        done = error <= tolerance
        if starts:  # Unlike a kink, noise is in both halves, and halving does not lessen it.
            stuck = (error > before / 4) & (error < _NOISE)
            done |= stuck & np.roll(stuck, len(left) // 2)
        blurred = abs(t - nodes).max(axis=1) > 0.01
        narrow = width[:, 0] < _NARROWEST * np.maximum(abs(left), 1e-3)
        crowded = len(left) + sum(map(len, starts)) > _MAX_PIECES
        jump = ~done & (narrow | blurred | crowded)
        fit[jump] = 0.0
        fit[jump, -2] = rise[jump, -1]
        fit[:, -1] += values[:, 0]
        done |= jump
        starts.append(left[done])
        rows.append((fit / width**powers)[done])

        left, right, middle = left[~done], right[~done], ((left + right) / 2)[~done]
        left, right = np.append(left, middle), np.append(middle, right)
        before = np.tile(error[~done], 2)
    start = np.concatenate(starts)
    order = np.argsort(start)
    return PPoly(np.concatenate(rows)[order].T, np.append(start[order], knots[-1]))


def _horner(fit: np.ndarray, t: np.ndarray) -> np.ndarray:
    value = fit[:, :1]
    for k in range(1, fit.shape[1]):
        value = value * t + fit[:, k, None]
    return value


def evenly(halved: PPoly) -> PPoly:
    """The same curve on even knots, which need no search, unless that takes too many."""
    span = halved.x[-1] - halved.x[0]
    count = round(span / np.diff(halved.x).min())
    if count > _MAX_EVEN_PIECES:
        return halved
    knots = np.linspace(halved.x[0], halved.x[-1], count + 1)
    piece = np.searchsorted(halved.x, knots[:-1] + span / count / 2) - 1
    just_inside = np.maximum(knots[:-1], halved.x[piece])
    orders = range(len(halved.c) - 1, -1, -1)
    return PPoly(np.array([halved(just_inside, k) / factorial(k) for k in orders]), knots)


def inverse_of(rising: PPoly) -> Curve:
    """Invert by Newton's method, bisecting where it would leave its bracket."""
    grid = np.interp(np.arange(4 * len(rising.x) - 3) / 4, np.arange(len(rising.x)), rising.x)
    heights = np.maximum.accumulate(rising(grid))

    def solve(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        k = np.clip(np.searchsorted(heights, target), 1, len(grid) - 1)
        low, high = grid[k - 1], grid[k]
        x = np.clip(np.interp(target, heights, grid), low, high)
        for _ in range(60):
            miss = rising(x) - target
            low, high = np.where(miss < 0, x, low), np.where(miss < 0, high, x)
            found = abs(miss) <= 4e-15 * (1 + abs(target))
            if (found | (high - low <= 1e-14 * abs(x))).all():
                break
            step = x - miss / rising(x, 1)
            x = np.where(found, x, np.where((step > low) & (step < high), step, (low + high) / 2))
        return target, x

    return solve
