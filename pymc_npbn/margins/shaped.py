"""Gamma, beta, Student and skew normal distributions whose shapes are arrays or traced symbols.

Each is log-concave on a suitable scale, where a fixed quadrature rule gives its tails. Being a
plain formula, that can be differentiated with respect to the shapes.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from pymc_npbn.margins.base import Margin
from pymc_npbn.margins.families import LOG_ROOT_TWO_PI
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real, frozen, where

type Rule = list[tuple[float, float]]


def _half_line_rule(start: float, stop: float, step: float) -> Rule:
    """Ooura and Mori's double exponential nodes and weights, for integrands that decay."""
    s = np.arange(start, stop, step)
    nodes = np.exp(s - np.exp(-s))
    return list(zip(nodes.tolist(), (step * nodes * (1 + np.exp(-s))).tolist(), strict=True))


_FINE, _ROUGH = _half_line_rule(-3.3, 4.6, 1 / 7), _half_line_rule(-2.4, 4.2, 0.5)
_PAST_MODE = 3.0
_STIRLING = (-691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)


def log_gamma(a: Real) -> Real:
    """The logarithm of the gamma function for a > 0: Stirling's series at a + 8, stepped down."""
    z, series = a + 8.0, 0.0
    for coefficient in _STIRLING:
        series = series * (1.0 / (z * z)) + coefficient
    pairs = a * (a + 7.0)
    steps = np.log(pairs * (pairs + 6.0)) + np.log((pairs + 10.0) * (pairs + 12.0))
    return where(a > 0, (z - 0.5) * np.log(z) - z + LOG_ROOT_TWO_PI + series / z - steps, np.nan)


def log_ndtr(z: Real) -> Real:
    """The logarithm of the normal distribution function, however far out."""
    far = np.minimum(z, -30.0)
    w = 1.0 / (far * far)
    series = np.log1p(w * (-1.0 + w * (3.0 + w * (-15.0 + w * 105.0))))
    asymptotic = series - 0.5 * far * far - np.log(-far) - LOG_ROOT_TWO_PI
    return where(z < -30.0, asymptotic, Prob.from_score(z).log_lower)


class LogConcave(Margin):
    """A distribution on the real line whose log-density is concave."""

    @abstractmethod
    def _bend(self, y: Real) -> tuple[Real, Real]:
        """The log-density's slope, and minus its second derivative."""

    @abstractmethod
    def _guess(self, u: Prob) -> Real:
        """A rough quantile."""

    @abstractmethod
    def _is_left(self, y: Real) -> Real:
        """Whether to integrate leftwards. A steep side is best crossed, or started well down."""

    @abstractmethod
    def _least_unit(self, y: Real, left: Real) -> Real:
        """The scale at which the rule still reaches the end of a gentle side."""

    def _fall(self, y: Real, left: Real) -> Callable[[Real], Real]:
        """How the log-density changes with the distance from ``y`` towards the nearer end."""
        sign, here = where(left, -1.0, 1.0), self.log_density(y)
        return lambda t: self.log_density(y + sign * t) - here

    def _tail(self, y: Real, rule: Rule) -> tuple[Real, Real]:
        """Whether the nearer end is the left one, and the log-probability of lying that way."""
        left, (slope, curvature) = self._is_left(y), self._bend(y)
        unit = frozen(np.maximum(1.0 / np.sqrt(slope**2 + curvature), self._least_unit(y, left)))
        fall = self._fall(y, left)
        area = sum(weight * np.exp(fall(unit * node)) for node, weight in rule)
        return left, np.minimum(self.log_density(y) + np.log(unit * area), -1e-17)

    def quantile(self, x: Real) -> Prob:
        left, log_tail = self._tail(np.clip(x, -1e100, 1e100), _FINE)
        tail = np.exp(log_tail)
        return Prob.from_tails(where(left, tail, 1.0 - tail), where(left, 1.0 - tail, tail))

    def _newton(self, y: Real, u: Prob, rule: Rule) -> tuple[Real, Real]:
        """Newton's step on the log of the nearer tail, and how fast that log's slope grows."""
        left, log_tail = self._tail(y, rule)
        slope = where(left, 1.0, -1.0) * np.exp(self.log_density(y) - log_tail)
        step = (where(left, u.log_lower, u.log_upper) - log_tail) / slope
        return step, self._bend(y)[0] - slope

    def value(self, u: Prob) -> Real:
        y = self._guess(u)
        for rule in [_ROUGH] * 5 + [_FINE]:
            # Bending the step makes it exact for exponential and doubly exponential tails alike.
            step, growth = self._newton(y, u, rule)
            bent = step * growth
            straight = abs(bent) < 1e-9
            y = y + where(straight, step, np.log1p(np.maximum(bent, -0.9)) / growth)
        y = frozen(y)
        return y + self._newton(y, u, _FINE)[0]


@dataclass(frozen=True, eq=False)
class LogGamma(LogConcave):
    """The logarithm of a gamma variable."""

    a: Real

    @cached_property
    def _log_norm(self) -> Real:
        return log_gamma(self.a)

    def log_density(self, x: Real) -> Real:
        return self.a * x - np.exp(np.minimum(x, 300.0)) - self._log_norm

    def _bend(self, y: Real) -> tuple[Real, Real]:
        x = np.exp(np.minimum(y, 300.0))
        return self.a - x, x

    def _is_left(self, y: Real) -> Real:
        return y < np.log(self.a + _PAST_MODE)

    def _least_unit(self, y: Real, left: Real) -> Real:
        return where(left, 0.3 / self.a, 0.0)

    def _fall(self, y: Real, left: Real) -> Callable[[Real], Real]:
        sign, x = where(left, -1.0, 1.0), self._bend(y)[1]
        rate = sign * self.a
        return lambda t: rate * t - x * np.expm1(np.minimum(sign * t, 300.0))

    def _guess(self, u: Prob) -> Real:
        """Wilson and Hilferty's cube, between bounds that are tight in the tails."""
        a, rarity = self.a, -u.log_upper
        root = np.maximum(1.0 - 1.0 / (9.0 * a) + u.score / (3.0 * np.sqrt(a)), 1e-100)
        highest = a + rarity + np.sqrt(2.0 * a * rarity)
        lowest = (u.log_lower + self._log_norm + np.log(a)) / a
        cube = where(root > 1e-100, np.log(np.minimum(a * root**3, highest)), lowest)
        far = 0.5 * (rarity + np.log(np.minimum(a, 1.0)))
        return np.maximum(cube, where(far > 0.5, np.log(np.maximum(far, 0.5)), lowest))


@dataclass(frozen=True, eq=False)
class LogitBeta(LogConcave):
    """The logit of a beta variable."""

    a: Real
    b: Real

    @cached_property
    def _log_norm(self) -> Real:
        return log_gamma(self.a) + log_gamma(self.b) - log_gamma(self.a + self.b)

    def log_density(self, x: Real) -> Real:
        straight = where(x < 0, self.a, -self.b) * x
        return straight - (self.a + self.b) * np.log1p(np.exp(-abs(x))) - self._log_norm

    def _bend(self, y: Real) -> tuple[Real, Real]:
        p, q = special.expit(y), special.expit(-y)
        return self.a * q - self.b * p, (self.a + self.b) * p * q

    def _is_left(self, y: Real) -> Real:
        return y < np.log((self.a + _PAST_MODE) / (self.b + _PAST_MODE))

    def _least_unit(self, y: Real, left: Real) -> Real:
        return 0.3 / where(left, self.a, self.b)

    def _fall(self, y: Real, left: Real) -> Callable[[Real], Real]:
        rate, total = -where(left, self.a, self.b), self.a + self.b
        p = special.expit(where(left, y, -y))
        return lambda t: rate * t - total * np.log1p(p * np.expm1(-t))

    def _guess(self, u: Prob) -> Real:
        """The logit is a difference of log-gammas, of which the smaller shape's matters most."""
        a, b = self.a, self.b
        ratio = LogGamma(np.minimum(a, b))._guess(u.flipped_if(b < a)) - np.log(np.maximum(a, b))
        lowest = (u.log_lower + self._log_norm + np.log(a)) / a
        highest = -(u.log_upper + self._log_norm + np.log(b)) / b
        guess = np.clip(where(b < a, -ratio, ratio), lowest, highest)
        return where(lowest > np.log(a / b), lowest, where(highest < np.log(a / b), highest, guess))


@dataclass(frozen=True, eq=False)
class SkewNormal(LogConcave):
    slant: Real

    def log_density(self, x: Real) -> Real:
        return log_ndtr(self.slant * x) - 0.5 * x * x + (np.log(2) - LOG_ROOT_TWO_PI)

    def _is_left(self, y: Real) -> Real:
        return y < 0  # so that the steep side, which lies at 0, is where the nodes are dense

    def _bend(self, y: Real) -> tuple[Real, Real]:
        z = np.maximum(self.slant * y, -1e3)
        mills = np.exp(-0.5 * z * z - LOG_ROOT_TWO_PI - log_ndtr(z))
        return self.slant * mills - y, 1.0 + self.slant**2 * mills * (mills + z)

    def _least_unit(self, y: Real, left: Real) -> Real:
        short = where(left, self.slant > 0, self.slant < 0)
        return where(short, 0.0, 0.5 / np.sqrt(1.0 + y * y))

    def _guess(self, u: Prob) -> Real:
        z = u.score + (np.sqrt(2 * np.pi) / np.pi) * np.arctan(self.slant)
        return where(z * self.slant < 0, z / np.sqrt(1.0 + self.slant**2), z)


@dataclass(frozen=True, eq=False)
class SkewStudent(Margin):
    """Jones and Faddy's skew t, which is Student's with a = b = half its degrees of freedom."""

    a: Real
    b: Real

    def value(self, u: Prob) -> Real:
        logit = np.clip(LogitBeta(self.a, self.b).value(u), -1400.0, 1400.0)
        return np.sqrt(self.a + self.b) * np.sinh(0.5 * logit)

    def _logit(self, x: Real) -> Real:
        return 2.0 * np.arcsinh(x / np.sqrt(self.a + self.b))

    def quantile(self, x: Real) -> Prob:
        return LogitBeta(self.a, self.b).quantile(self._logit(x))

    def log_density(self, x: Real) -> Real:
        stretch = 0.5 * np.log(0.25 * (self.a + self.b + x * x))
        return LogitBeta(self.a, self.b).log_density(self._logit(x)) - stretch
