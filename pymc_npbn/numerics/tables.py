"""SciPy's piecewise polynomials, in a form that can be traced and differentiated."""

import numpy as np
from scipy.interpolate import PPoly

from pymc_npbn.tape import Real, search, take


class Table:
    """Evaluates a `scipy.interpolate.PPoly`, and continues it in a straight line past its ends.

    Evenly spaced knots are found by arithmetic, which is several times faster than a search.
    """

    def __init__(self, curve: PPoly) -> None:
        self.curve = curve
        self._knots = np.array(curve.x, float)
        self._inner = self._knots[1:-1]
        self._coefficients = [np.array(row, float) for row in curve.c]
        self.start, self.stop = float(curve.x[0]), float(curve.x[-1])
        self._end_slopes = [float(slope) for slope in curve([self.start, self.stop], 1)]
        self._step = (self.stop - self.start) / (len(self._knots) - 1)
        self._even = bool(np.allclose(np.diff(self._knots), self._step, rtol=1e-9, atol=0))

    def __call__(self, x: Real) -> Real:
        inside = np.clip(x, self.start, self.stop)
        if self._even:
            piece = np.minimum(np.floor((inside - self.start) * (1 / self._step)), len(self._inner))
            offset = inside - (self.start + piece * self._step)
        else:
            piece = search(self._inner, inside)
            offset = inside - take(self._knots, piece)
        value = take(self._coefficients[0], piece)
        for row in self._coefficients[1:]:
            value = value * offset + take(row, piece)
        left, right = self._end_slopes
        if left:
            value = value + left * np.minimum(x - self.start, 0.0)
        if right:
            value = value + right * np.maximum(0.0, x - self.stop)
        return value

    def derivative(self) -> "Table":
        """The table of the first derivative, between the ends."""
        return Table(self.curve.derivative())
