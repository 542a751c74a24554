"""Standard forms of the families that have closed forms, with SciPy's shape parameters.

A shape may be a number, an array or a traced symbol.
"""

from dataclasses import dataclass

import numpy as np

from pymc_npbn.margins.base import Margin, is_fixed, within
from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.tape import Real, where

LOG_ROOT_TWO_PI = float(np.log(2 * np.pi) / 2)
_LEAST = 5e-324


def log_positive(x: Real) -> Real:
    """The logarithm, finite at and below zero."""
    return np.log(np.maximum(x, _LEAST))


def safe_exp(x: Real) -> Real:
    """The exponential, finite however large ``x`` is."""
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
        return -0.5 * x * x - LOG_ROOT_TWO_PI


class Logistic(Margin):
    def value(self, u: Prob) -> Real:
        return np.log(u.lower / u.upper)

    def quantile(self, x: Real) -> Prob:
        return Prob.from_tails(1.0 / (1.0 + safe_exp(-x)), 1.0 / (1.0 + safe_exp(x)))

    def log_density(self, x: Real) -> Real:
        return -abs(x) - 2.0 * np.log1p(np.exp(-abs(x)))


@dataclass(frozen=True, eq=False)
class Laplace(Margin):
    """Falls at the rate ``kappa`` to the right, and 1 / ``kappa`` to the left."""

    kappa: Real = 1.0

    def value(self, u: Prob) -> Real:
        k = self.kappa
        left, right = u.lower * (1.0 + 1.0 / (k * k)), u.upper * (1.0 + k * k)
        return np.log(np.minimum(left, right)) * where(left < right, k, -1.0 / k)

    def _decay(self, x: Real) -> Real:
        return x * where(x < 0, 1.0 / self.kappa, -self.kappa)

    def quantile(self, x: Real) -> Prob:
        square = self.kappa * self.kappa
        tail = np.exp(self._decay(x)) * where(x < 0, square, 1.0) / (1.0 + square)
        return Prob.of(tail).flipped_if(x >= 0)

    def log_density(self, x: Real) -> Real:
        return self._decay(x) - np.log(self.kappa + 1.0 / self.kappa)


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
        return _from_log(-safe_exp(-_bent_log(x, self.shape)))

    def log_density(self, x: Real) -> Real:
        y = _bent_log(x, self.shape)
        return within(x, *self.support, -(1.0 + self.shape) * y - safe_exp(-y))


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
        return where(height <= 0, -np.inf, within(x, 0.0, 1.0, log_positive(2.0 * height)))
