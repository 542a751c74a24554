"""A smooth map that turns a normal score into its conditional score.

Its inputs are the target's score, the given nodes' scores, and their *axes*: the scores of
F(g_1), F(g_2 | g_1) and so on, which are independent standard normals. Products of orthonormal
polynomials in the axes are then orthonormal too, which lets `pymc_npbn.plan.regression` read
each coefficient off one sample mean.

The map first removes a location and a scale, which grow no faster than the inputs and so carry
the far tails. Each layer then adds a bounded correction of shape.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from pymc_npbn.tape import Real

type Term = tuple[tuple[int, int], ...]
"""A product of polynomials, as (axis, degree) in order of axis. The empty product is 1."""

MAX_DEGREE = 14
WIDTH = 1.6
_LARGEST_TERM = 10.0
_LARGEST_STEP = 1.5

GRID = np.linspace(-9, 9, 721)
WEIGHTS = np.exp(-0.5 * GRID**2) / np.exp(-0.5 * GRID**2).sum()
"""The trapezoid rule for expectations under the standard normal."""


def warp(z: Real) -> Real:
    """tanh(z / WIDTH): it squeezes a score into (-1, 1), so that polynomials stay bounded."""
    return 2.0 / (1.0 + np.exp(np.minimum(z * (-2 / WIDTH), 700.0))) - 1.0


@cache
def _recurrence() -> list[float]:
    """The b of t p_k = b_(k+1) p_(k+1) + b_k p_(k-1), for p orthonormal in a warped normal."""
    t, b = warp(GRID), [0.0]
    older, newer = np.zeros_like(t), np.ones_like(t)
    for _ in range(MAX_DEGREE):
        following = t * newer - b[-1] * older
        b.append(float(np.sqrt(WEIGHTS @ following**2)))
        older, newer = newer, following / b[-1]
    return b


class Basis:
    """The value of each `Term` at some axes, computed once."""

    def __init__(self, axes: Sequence[Real]) -> None:
        self._t = [warp(axis) for axis in axes]
        self._known: dict[Term, Real] = {(): 1.0}

    def _polynomial(self, axis: int, degree: int) -> Real:
        return self._product(((axis, degree),)) if degree > 0 else float(degree == 0)

    def __getitem__(self, term: Term) -> Real:
        """High orders are huge where there are no draws to fit them, so they are capped."""
        value = self._product(term)
        return (
            np.clip(value, -_LARGEST_TERM, _LARGEST_TERM) if sum(k for _, k in term) > 2 else value
        )

    def _product(self, term: Term) -> Real:
        if term not in self._known:
            if len(term) > 1:
                self._known[term] = self._product(term[:-1]) * self._product(term[-1:])
            else:
                (axis, k), b = term[0], _recurrence()
                newer, older = self._polynomial(axis, k - 1), self._polynomial(axis, k - 2)
                self._known[term] = self._t[axis] * newer * (1 / b[k]) + older * (-b[k - 1] / b[k])
        return self._known[term]


def _dot(weights: np.ndarray, values: Sequence[Real]) -> Real:
    return sum(w * value for w, value in zip(weights.tolist(), values, strict=True) if w)


def trend_features(given: Sequence[Real], axes: Sequence[Real]) -> tuple[list[Real], list[Real]]:
    """What the location and the log-scale are linear in. Only the former are unbounded."""
    inputs = [*given, *axes[1:]]
    warped = [warp(z) for z in inputs]
    bounded = [1.0, *warped, *[t * t for t in warped]]
    return [*bounded, *inputs, *[z * t for z, t in zip(inputs, warped, strict=True)]], bounded


@dataclass(frozen=True, eq=False)
class Trend:
    """Weights on `trend_features`."""

    location: np.ndarray
    log_scale: np.ndarray

    def __call__(self, score: Real, given: Sequence[Real], axes: Sequence[Real]) -> Real:
        growing, bounded = trend_features(given, axes)
        return (score - _dot(self.location, growing)) * np.exp(_dot(-self.log_scale, bounded))


@dataclass(frozen=True, eq=False)
class Layer:
    """Adds to a score e a polynomial in warp(e), whose coefficients are sums of terms."""

    terms: tuple[Term, ...]
    weights: np.ndarray
    """One row per power, lowest first, and one column per term."""

    def __call__(self, score: Real, basis: Basis) -> Real:
        t, values, step = warp(score), [basis[term] for term in self.terms], 0.0
        for row in self.weights[::-1]:
            step = step * t + _dot(row, values)
        return score + step / np.sqrt(1.0 + step * step * _LARGEST_STEP**-2)


@dataclass(frozen=True, eq=False)
class Flow:
    """A trend and then layers."""

    trend: Trend
    layers: tuple[Layer, ...] = ()

    def __call__(self, score: Real, given: Sequence[Real], axes: Sequence[Real]) -> Real:
        score, basis = self.trend(score, given, axes), Basis(axes)
        for layer in self.layers:
            score = layer(score, basis)
        return score
