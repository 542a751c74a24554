"""A margin from an expert's quantiles."""

from collections.abc import Mapping, Sequence

import numpy as np

from pymc_npbn.margins.base import Margin, as_floats, within
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real, search, take, where

_OVERSHOOT = 0.1


class ExpertQuantiles(Margin):
    """The least informative distribution with given quantiles: uniform between them.

    Parameters
    ----------
    quantiles
        The 5%, 50% and 95% values, or any values by probability: ``{0.1: 3, 0.5: 4, 0.9: 8}``.
    lower, upper
        The bounds. One that is left out lies 10% of the quantiles' range beyond the outermost,
        as in Cooke's classical model.
    log
        Spread the probability evenly on the log scale, for values that span orders of magnitude.

    Examples
    --------
    >>> ExpertQuantiles([2, 5, 12], lower=0).support
    (0.0, 13.0)
    """

    def __init__(
        self,
        quantiles: Sequence[float] | Mapping[float, float],
        lower: float | None = None,
        upper: float | None = None,
        log: bool = False,
    ) -> None:
        if not isinstance(quantiles, Mapping):
            if np.shape(quantiles) != (3,):
                raise ValueError("give the 5%, 50% and 95% values, or values by probability")
            quantiles = dict(zip((0.05, 0.5, 0.95), quantiles, strict=True))
        self.quantiles = {float(p): float(x) for p, x in sorted(quantiles.items())}
        self.lower, self.upper = (None if x is None else float(x) for x in (lower, upper))
        self.log = bool(log)
        self._p = np.array([0.0, *self.quantiles, 1.0])
        if not self.quantiles or not (np.diff(self._p) > 0).all():
            raise ValueError("the quantiles' probabilities must lie strictly between 0 and 1")
        stated = as_floats([lower, *self.quantiles.values(), upper])
        if self.log and (stated <= 0).any():
            raise ValueError("on the log scale the quantiles and bounds must be positive")
        self._y = y = np.log(stated) if self.log else stated.copy()
        for end, bound, reach in [(0, lower, y[1] - y[-2]), (-1, upper, y[-2] - y[1])]:
            if bound is None:
                y[end] = y[1 if end == 0 else -2] + _OVERSHOOT * reach
        if not (np.isfinite(y).all() and (np.diff(y) > 0).all()):
            shown = ", ".join(f"{x:g}" for x in stated if not np.isnan(x))
            raise ValueError(f"the bounds and quantiles must be finite and increase, got {shown}")
        low, high = np.where(np.isnan(stated), np.exp(y) if self.log else y, stated)[[0, -1]]
        self.support = (float(low), float(high))
        self._density = np.diff(self._p) / np.diff(y)
        self._log_density = np.log(self._density)

    def value(self, u: Prob) -> Real:
        k = search(self._p[1:-1], u.lower)
        y = take(self._y, k) + (u.lower - take(self._p, k)) / take(self._density, k)
        y = where(u.lower > self._p[-2], self._y[-1] - u.upper / self._density[-1], y)
        return np.clip(np.exp(y) if self.log else y, *self.support)

    def _place(self, x: Real) -> tuple[Real, Real]:
        inside = np.clip(x, *self.support)
        y = np.log(inside) if self.log else inside
        return y, search(self._y[1:-1], y)

    def quantile(self, x: Real) -> Prob:
        y, k = self._place(x)
        density = take(self._density, k)
        return Prob.from_tails(
            take(self._p, k) + density * (y - take(self._y, k)),
            1.0 - take(self._p, k + 1.0) + density * (take(self._y, k + 1.0) - y),
        )

    def log_density(self, x: Real) -> Real:
        y, k = self._place(x)
        return within(x, *self.support, take(self._log_density, k) - (y if self.log else 0.0))

    def __repr__(self) -> str:
        stated = ", ".join(f"{100 * p:g}%: {x:g}" for p, x in self.quantiles.items())
        scale = ", log scale" if self.log else ""
        return f"ExpertQuantiles({stated}, from {self.support[0]:g} to {self.support[1]:g}{scale})"
