"""Standard forms of the families that have closed forms, with SciPy's shape parameters.

A shape may be a number, an array or a traced symbol.
"""

from dataclasses import dataclass

import numpy as np

from pymc_npbn.margins.base import Margin, is_fixed, within
from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.tape import Real, where

_LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)
_LEAST = 5e-324


def log_positive(x: Real) -> Real:
    """The logarithm, finite at and below zero."""
    return np.log(np.maximum(x, _LEAST))


def log_power(x: Real, power: Real) -> Real:
    """The logarithm of x ** power for x >= 0, with its limit at zero."""
    at_zero = where(power == 0, 0.0, where(power > 0, -np.inf, np.inf))
    return where(x == 0, at_zero, power * log_positive(x))


def _exp(x: Real) -> Real:
    return np.exp(np.minimum(x, 709.0))


def _from_log(log_lower: Real) -> Prob:
    """Like `Prob.from_log`, with the logarithm kept finite beyond the support."""
    return Prob.from_log(np.maximum(log_lower, np.log(TINY)))


def _from_score(score: Real) -> Prob:
    return Prob.from_score(np.clip(score, -1e150, 1e150))


def _bent_exp(y: Real, shape: Real) -> Real:
    """(exp(shape y) - 1) / shape, smooth through shape = 0."""
    if is_fixed(shape):
        return np.expm1(np.minimum(shape * y, 709.0)) * (1 / shape) if shape else y
    t = shape * y
    near = abs(t) < 1e-5
    return where(near, y * (1 + t * (0.5 + t / 6)), np.expm1(t) / where(near, 1.0, shape))


def _bent_log(x: Real, shape: Real) -> Real:
    """The inverse of `_bent_exp`; huge beyond its range."""
    if is_fixed(shape) and shape == 0:
        return x
    t = shape * x
    near = False if is_fixed(shape) else abs(t) < 1e-5
    far = where(t <= -1, -1e100, np.log1p(np.maximum(t, -1 + 2.0**-53))) / where(near, 1.0, shape)
    return far if is_fixed(shape) else where(near, x * (1 - t * (0.5 - t / 3)), far)


def _end(shape: Real) -> Real:
    """Where 1 + shape x is zero."""
    return -1.0 / where(shape == 0, 1.0, shape)


class Normal(Margin):
    def value(self, u: Prob) -> Real:
        return u.score

    def quantile(self, x: Real) -> Prob:
        return _from_score(x)

    def log_density(self, x: Real) -> Real:
        return -0.5 * x * x - _LOG_ROOT_TWO_PI


class Logistic(Margin):
    def value(self, u: Prob) -> Real:
        return np.log(u.lower / u.upper)

    def quantile(self, x: Real) -> Prob:
        return Prob.from_tails(1.0 / (1.0 + _exp(-x)), 1.0 / (1.0 + _exp(x)))

    def log_density(self, x: Real) -> Real:
        return -abs(x) - 2.0 * np.log1p(np.exp(-abs(x)))


class Laplace(Margin):
    def value(self, u: Prob) -> Real:
        size = -np.log(2.0 * np.minimum(u.lower, u.upper))
        return where(u.lower < u.upper, -size, size)

    def quantile(self, x: Real) -> Prob:
        return Prob.of(0.5 * np.exp(-abs(x))).flipped_if(x >= 0)

    def log_density(self, x: Real) -> Real:
        return -abs(x) - np.log(2)


@dataclass(frozen=True, eq=False)
class GeneralizedPareto(Margin):
    """The exponential at ``shape`` 0, with a heavy tail above 0 and a bounded one below."""

    shape: Real = 0.0

    @property
    def support(self) -> tuple[Real, Real]:  # type: ignore[override]
        return 0.0, where(self.shape < 0, _end(self.shape), np.inf)

    def value(self, u: Prob) -> Real:
        return _bent_exp(-u.log_upper, self.shape)

    def quantile(self, x: Real) -> Prob:
        return _from_log(-_bent_log(np.maximum(x, 0.0), self.shape)).flipped()

    def log_density(self, x: Real) -> Real:
        return within(x, *self.support, -(1.0 + self.shape) * _bent_log(x, self.shape))


@dataclass(frozen=True, eq=False)
class ExtremeValue(Margin):
    """The GEV: Gumbel's at ``shape`` 0. The shape is xi, which is minus SciPy's c."""

    shape: Real = 0.0

    @property
    def support(self) -> tuple[Real, Real]:  # type: ignore[override]
        end = _end(self.shape)
        return where(self.shape > 0, end, -np.inf), where(self.shape < 0, end, np.inf)

    def value(self, u: Prob) -> Real:
        return _bent_exp(-np.log(-u.log_lower), self.shape)

    def quantile(self, x: Real) -> Prob:
        return _from_log(-_exp(-_bent_log(x, self.shape)))

    def log_density(self, x: Real) -> Real:
        y = _bent_log(x, self.shape)
        return within(x, *self.support, -(1.0 + self.shape) * y - _exp(-y))


@dataclass(frozen=True, eq=False)
class Triangular(Margin):
    mode: Real
    support = (0.0, 1.0)

    def _sides(self) -> tuple[Real, Real]:
        return np.maximum(self.mode, TINY), np.maximum(1.0 - self.mode, TINY)

    def value(self, u: Prob) -> Real:
        left, right = self._sides()
        falling = (u.lower + self.mode * u.upper) / (1.0 + np.sqrt(right * u.upper))
        return where(u.lower <= self.mode, np.sqrt(left * u.lower), falling)

    def quantile(self, x: Real) -> Prob:
        left, right = self._sides()
        x, c = np.clip(x, 0.0, 1.0), self.mode
        rest = 1.0 - x
        lower = where(x < c, x * x / left, c + (x - c) * (1.0 + rest / right))
        upper = where(x < c, 1.0 - c + (c - x) * (1.0 + x / left), rest * rest / right)
        return Prob.from_tails(lower, upper)

    def log_density(self, x: Real) -> Real:
        left, right = self._sides()
        height = where(x == self.mode, 1.0, where(x < self.mode, x / left, (1.0 - x) / right))
        return within(x, 0.0, 1.0, log_power(2.0 * height, 1.0))


@dataclass(frozen=True, eq=False)
class Exponentiated(Margin):
    """exp(spread Y) for an unbounded Y: the lognormal, Weibull, Fréchet and log-logistic."""

    logarithm: Margin
    spread: Real
    support = (0.0, np.inf)

    def value(self, u: Prob) -> Real:
        return _exp(self.spread * self.logarithm.value(u))

    def quantile(self, x: Real) -> Prob:
        inside = self.logarithm.quantile(log_positive(x) / self.spread)
        return Prob.choose(x <= 0, Prob.of(0.0), inside)

    def log_density(self, x: Real) -> Real:
        y = log_positive(x)
        inside = self.logarithm.log_density(y / self.spread) - y - np.log(self.spread)
        return where(x <= 0, where((x == 0) & (inside > -700), inside, -np.inf), inside)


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
        return self.standard.log_density(self._standardised(x)) - np.log(self.scale)
