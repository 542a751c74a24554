"""Monotone functions of another margin."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from pymc_npbn.margins.base import Margin, is_fixed, within
from pymc_npbn.margins.families import log_positive, safe_exp
from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.tape import Real, where


@dataclass(frozen=True, eq=False)
class Exponentiated(Margin):
    """exp(spread Y) for an unbounded Y: the lognormal, Weibull, gamma and their kin."""

    logarithm: Margin
    spread: Real = 1.0
    support = (0.0, np.inf)

    def value(self, u: Prob) -> Real:
        return safe_exp(self.spread * self.logarithm.value(u))

    def quantile(self, x: Real) -> Prob:
        inside = self.logarithm.quantile(log_positive(x) / self.spread)
        return Prob.choose(x <= 0, Prob.of(0.0), inside)

    def log_density(self, x: Real) -> Real:
        y = log_positive(x)
        inside = self.logarithm.log_density(y / self.spread) - y - np.log(self.spread)
        return where(x <= 0, where((x == 0) & (inside > -700), inside, -np.inf), inside)


@dataclass(frozen=True, eq=False)
class Squashed(Margin):
    """The inverse logit of an unbounded margin: the beta and the logit-normal."""

    logit: Margin
    support = (0.0, 1.0)

    def value(self, u: Prob) -> Real:
        return special.expit(self.logit.value(u))

    def quantile(self, x: Real) -> Prob:
        inside = self.logit.quantile(log_positive(x) - log_positive(1.0 - x))
        return Prob.choose((x <= 0) | (x >= 1), Prob.of(x), inside)

    def log_density(self, x: Real) -> Real:
        left, right = log_positive(x), log_positive(1.0 - x)
        return within(x, 0.0, 1.0, self.logit.log_density(left - right) - left - right)


@dataclass(frozen=True, eq=False)
class Mirrored(Margin):
    """Minus another margin."""

    original: Margin

    @property
    def support(self) -> tuple[Real, Real]:  # type: ignore[override]
        return -self.original.support[1], -self.original.support[0]

    def value(self, u: Prob) -> Real:
        return -self.original.value(u.flipped())

    def quantile(self, x: Real) -> Prob:
        return self.original.quantile(-x).flipped()

    def log_density(self, x: Real) -> Real:
        return self.original.log_density(-x)


class Scaled(Margin):
    """A standard form moved by ``loc`` and stretched by ``scale``."""

    def __init__(self, standard: Margin, loc: Real = 0.0, scale: Real = 1.0) -> None:
        self.standard, self.loc, self.scale = standard, loc, scale
        lower, upper = (
            end if is_fixed(end) and np.isinf(end) else loc + scale * end
            for end in standard.support
        )
        self.support = (lower, upper)

    def _standardised(self, x: Real) -> Real:
        t = (x - self.loc) / self.scale
        # Rounding must not carry a value inside the support to its end, or past it.
        for end, own, sign in zip(self.standard.support, self.support, (1.0, -1.0), strict=True):
            if is_fixed(end) and end != 0 and np.isfinite(end):
                inner = float(np.nextafter(end, sign * np.inf))
                rounded = (sign * (x - own) > 0) & (sign * (t - inner) < 0)
                t = where(x == own, end, where(rounded, inner, t))
        return t

    def value(self, u: Prob) -> Real:
        x = self.loc + self.scale * self.standard.value(u)
        lower, upper = self.support
        # Draws stay off the ends, where a density may be zero or infinite.
        if is_fixed(lower) and np.isfinite(lower):
            x = np.maximum(x, np.nextafter(lower, np.inf) if lower else TINY * self.scale)
        if is_fixed(upper) and np.isfinite(upper):
            x = np.minimum(x, np.nextafter(upper, -np.inf) if upper else -TINY * self.scale)
        return x

    def quantile(self, x: Real) -> Prob:
        return self.standard.quantile(self._standardised(x))

    def log_density(self, x: Real) -> Real:
        inside = self.standard.log_density(self._standardised(x)) - np.log(self.scale)
        return where(abs(x) == np.inf, -np.inf, inside)
