"""The minimum information copula, c = k(a) k(v) exp(-theta (a - v)^2 / 2).

Sinkhorn's scaling finds the k that makes the margins uniform. It is flat but for a layer of width
1 / sqrt(theta) at each end, so it is held as a polynomial in a coordinate that stretches those
layers. The coefficients are tabulated against theta, which keeps everything differentiable in r.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev
from numpy.polynomial.legendre import leggauss
from scipy import special
from scipy.interpolate import CubicSpline, PPoly

from pymc_npbn.copulas.base import Exchangeable
from pymc_npbn.copulas.signed import SignedFamily
from pymc_npbn.copulas.spearman import RankMap, unit_rule
from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.numerics.tables import Table
from pymc_npbn.tape import Real, frozen, where

_TERMS = 20
_NODES = 14
_STRETCH = 0.3
_MIDDLE = 8.0
_DROP = 20.0
"""Integrals stop where the logarithm of the integrand has fallen by this much."""


def _theta(strength: Real) -> Real:
    return strength * (strength + 4.0)


def _stretched(u: Real, strength: Real) -> Real:
    """From -1 at u = 0 and u = 1 to 1 at u = 1/2."""
    rate = _STRETCH * strength
    return np.expm1(rate * (u * u - u)) * (2.0 / np.expm1(-0.25 * rate)) - 1.0


@cache
def _rule(size: int) -> list[tuple[float, float]]:
    nodes, weights = leggauss(size)
    return list(zip(((nodes + 1) / 2).tolist(), (weights / 2).tolist(), strict=True))


@dataclass(frozen=True)
class MinInformationPair(Exchangeable):
    """``coefficients`` are those of k, highest power first. Its h is a Gauss-Legendre sum."""

    strength: Real
    coefficients: Sequence[Real]
    nodes: int = _NODES

    @property
    def theta(self) -> Real:
        return _theta(self.strength)

    def _k(self, u: Real) -> Real:
        x, value = _stretched(u, self.strength), self.coefficients[0]
        for coefficient in self.coefficients[1:]:
            value = value * x + coefficient
        return value

    def _kernel(self, a: Real, v: Real) -> Real:
        """The density without its factor k(v)."""
        return self._k(a) * np.exp(-0.5 * self.theta * (a - v) ** 2)

    def _integral(self, start: Real, stop: Real, v: Real, size: int) -> Real:
        length = stop - start
        return length * sum(
            weight * self._kernel(start + length * x, v) for x, weight in _rule(size)
        )

    def _below(self, a: Real, v: Real) -> Real:
        """The integral of the kernel up to an ``a`` that is not far above the median."""
        reach = np.sqrt(np.maximum(v - a, 0.0) ** 2 + 2.0 * _DROP / self.theta)
        return self._integral(frozen(np.clip(v - reach, 0.0, a)), a, v, self.nodes)

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        # The copula is its own 180-degree twin, so the smaller tail is always a lower one.
        edge = np.minimum(0.6 / np.sqrt(self.theta), 0.5)
        above = a.lower > np.clip(v.lower, edge, 1.0 - edge)
        parent = v.flipped_if(above).lower
        tail = self._k(parent) * self._below(a.flipped_if(above).lower, parent)
        return Prob.of(tail).flipped_if(above)

    def child_from(self, w: Prob, v: Prob) -> Prob:
        above = w.lower > 0.5
        tail, parent = w.flipped_if(above).lower, v.flipped_if(above).lower
        target = tail / self._k(parent)
        a = frozen(self._guess(tail, target, parent))
        mass = self._below(a, parent)
        for size in (5, 3, 2):
            # Each step is exact if the density grows exponentially, as it does in a far tail.
            step = (target - mass) / np.maximum(self._kernel(a, parent), 1e-307)
            bend = np.maximum(self.theta * (parent - a) * step, -0.9)
            bend = where(abs(bend) < 1e-10, 1e-10, bend)
            a, before = frozen(np.maximum(a + step * np.log1p(bend) / bend, 0.0)), a
            mass = mass + self._integral(before, a, parent, size)
        a = a + (target - mass) / frozen(np.maximum(self._kernel(a, parent), 1e-307))
        return Prob.of(a).flipped_if(above)

    def _guess(self, tail: Real, target: Real, v: Real) -> Real:
        """The quantile of a truncated normal, or of a flat density where that would cancel."""
        root = np.sqrt(np.maximum(self.theta, 1e-4))
        cut = special.ndtr(-root * v)
        mass = tail * (special.ndtr(root * (1.0 - v)) - cut)
        flat = target / np.maximum(self._kernel(0.0, v), TINY)
        return where(mass < 1e-6 * cut, flat, v + special.ndtri(cut + mass) / root)

    def log_density(self, a: Prob, v: Prob) -> Real:
        scale = np.log(self._k(a.lower) * self._k(v.lower))
        return scale - 0.5 * self.theta * (a.lower - v.lower) ** 2


def _sinkhorn(strength: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each strength, the Chebyshev series of k and of E[(A - V)^2 | V]."""
    strength = strength[:, None, None]
    theta, rate = _theta(strength), _STRETCH * strength
    x = chebyshev.chebpts1(_TERMS)
    product = -np.log1p((x[:, None] + 1) / 2 * np.expm1(-rate / 4)) / rate
    v = 2 * product / (1 + np.sqrt(1 - 4 * product))
    low, high = np.maximum(v - 8 / np.sqrt(theta), 0), np.minimum(v + 8 / np.sqrt(theta), 1)
    nodes, weights = np.array(_rule(48)).T
    a = low + (high - low) * nodes
    kernel = (high - low) * weights * np.exp(-theta / 2 * (a - v) ** 2)
    basis = chebyshev.chebvander(_stretched(a, strength), _TERMS - 1)
    series = np.linalg.inv(chebyshev.chebvander(x, _TERMS - 1))
    mass, moment = (np.vecmat(f, basis) @ series for f in (kernel, kernel * (a - v) ** 2))
    k = np.ones(v.shape[:2])
    for _ in range(50):
        k = np.sqrt(k / np.matvec(mass, k))
    return k @ series.T, (k * np.matvec(moment, k)) @ series.T


def _gap(strength: np.ndarray) -> np.ndarray:
    v, weights = unit_rule(97)
    x = _stretched(v.lower[:, None] / 2, strength)
    return 6 * weights @ chebyshev.chebval(x, _sinkhorn(strength)[1].T, tensor=False)


@cache
def _coefficients() -> tuple[PPoly, np.ndarray, list[Table]]:
    """The Chebyshev series of k / sqrt(1 + strength), its map to powers, and a table per power."""
    x = chebyshev.chebpts1(48)
    strength = _MIDDLE * (1 + x) / (1 - x)
    series = _sinkhorn(strength)[0] / (1 + strength[:, None]) ** 0.5
    knots = np.linspace(-1, 1, 513)
    curve = CubicSpline(knots, chebyshev.chebval(knots, chebyshev.chebfit(x, series, 47)).T)
    powers = np.array(
        [np.pad(chebyshev.cheb2poly(row), (0, _TERMS))[:_TERMS] for row in np.eye(_TERMS)]
    )
    return curve, powers, [Table(PPoly(curve.c @ column, knots)) for column in powers.T]


class MinInformation(SignedFamily):
    """The copula of greatest entropy among all that have the correlation r."""

    name = "min_information"
    ranks = RankMap(_gap, scale=2.6)

    def positive(self, r: Real) -> MinInformationPair:
        strength = self.ranks.strength(r)
        curve, powers, tables = _coefficients()
        x, scale = (strength - _MIDDLE) / (strength + _MIDDLE), np.sqrt(1.0 + strength)
        if not isinstance(x, float):
            return MinInformationPair(strength, [scale * table(x) for table in tables[::-1]])
        # A fixed, moderate r needs far fewer terms and nodes for the same accuracy.
        series = scale * curve(x)
        terms = np.flatnonzero(abs(series) > 1e-10)[-1] + 1
        nodes = min(_NODES, 6 + int(np.sqrt(_theta(strength))))
        coefficients = series[:terms] @ powers[:terms, :terms]
        return MinInformationPair(strength, coefficients[::-1].tolist(), nodes)
