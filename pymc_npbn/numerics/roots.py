"""Roots by a fixed number of steps, so that they can be traced.

The iterates are frozen and only a last Newton step is differentiated, which gives the derivative
of the implicit function theorem.
"""

from collections.abc import Callable

import numpy as np

from pymc_npbn.tape import Real, frozen, where


def halley(equation: Callable[[Real], tuple[Real, Real, Real]], x: Real, steps: int) -> Real:
    """Improve a good guess. ``equation`` returns the residual and its first two derivatives."""
    for _ in range(steps):
        residual, slope, curvature = equation(x)
        x = x - residual / (slope - 0.5 * residual * (curvature / slope))
    x = frozen(x)
    residual, slope, _ = equation(x)
    return x - residual / frozen(slope)


def bisect(rising: Callable[[Real], Real], low: Real, high: Real, steps: int) -> Real:
    """The point between ``low`` and ``high`` where ``rising`` turns positive. It is frozen."""
    x, step = 0.5 * (low + high), 0.25 * (high - low)
    for _ in range(steps):
        x, step = x + where(rising(x) > 0, -step, step), 0.5 * step
    return frozen(x)


def newton_within(x: Real, residual: Real, slope: Real, reach: Real) -> Real:
    """A Newton step from a frozen ``x`` that moves at most ``reach``, but keeps its derivative."""
    step = residual / frozen(slope)
    return x - frozen(np.clip(step, -reach, reach)) - (step - frozen(step))
