"""Fit a `Flow` to forward draws, measuring its error and refining it.

If a flow is right, its output e is standard normal whatever the axes. By Stein's identity
``e d(e) - d'(e)`` then has mean zero for any function d, and is uncorrelated with any term. Those
sample means are at once a test of the flow and, in orthonormal bases, the Newton step of maximum
likelihood. So each pass over the draws measures what is still wrong, and adds a layer with the
part of it that stands above the noise. Two independent sets of draws tell noise from signal.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy import special

from pymc_npbn.plan.draws import cross_products
from pymc_npbn.plan.flow import (
    GRID,
    MAX_DEGREE,
    WEIGHTS,
    WIDTH,
    Basis,
    Flow,
    Layer,
    Term,
    Trend,
    trend_features,
    warp,
)
from pymc_npbn.tape import Real, kernel
from pymc_npbn.tape.parallel import on_threads

_POWERS = 9
_DETERMINED = 1e-5

# Each stage is (share of the draws, most passes, the size of layer at which it is done).
_STAGES = ((1 / 16, 5, 0.03), (1 / 4, 3, 0.018), (1, 3, 0.012))
_ROUGH, _EXTRA_PASSES = 0.012, 6

_HIDDEN = 1.8
"""On vines, whose conditionals are known, the true error is about this many times the measured."""


def _stein_scores(e: Real) -> list[Real]:
    """``e d(e) - d'(e)`` for each power d of warp(e)."""
    t = warp(e)
    slope, powers = (1.0 - t * t) * (1 / WIDTH), [1.0, t]
    while len(powers) < _POWERS:
        powers.append(powers[-1] * t)
    return [e, *[powers[k - 1] * (e * t - k * slope) for k in range(1, _POWERS)]]


@cache
def _shapes() -> tuple[np.ndarray, np.ndarray]:
    """Polynomials (rows) with orthonormal Stein scores, and the Gram matrix of their effects."""
    scores = np.array(_stein_scores(GRID))
    polynomials = np.tril(np.linalg.inv(np.linalg.cholesky((scores * WEIGHTS) @ scores.T)))
    polynomials[abs(polynomials) < 1e-6] = 0.0  # even and odd powers do not mix
    effect = polynomials @ np.vander(warp(GRID), _POWERS, increasing=True).T
    effect *= np.exp(-0.5 * GRID**2) / np.sqrt(2 * np.pi)  # from a score to a quantile
    return polynomials, (effect * WEIGHTS) @ effect.T


def _regress(features: np.ndarray, weights: Real, y: np.ndarray, ridge: float) -> np.ndarray:
    weighted = features * weights
    gram = weighted @ features.T + ridge * len(y) * np.eye(len(features))
    return np.linalg.solve(gram, weighted @ y)


def _fit_trend(score: np.ndarray, given: np.ndarray, axes: np.ndarray) -> Trend | None:
    """Weighted least squares, with a scale fitted to the residuals. None if there are none."""
    growing, bounded = (
        np.array(np.broadcast_arrays(*x)) for x in trend_features([*given], [*axes])
    )
    residual = abs(score - _regress(growing, 1.0, score, 1e-12) @ growing) * np.sqrt(np.pi / 2)
    if residual.mean() < _DETERMINED:
        return None
    log_scale = np.log(residual.mean()) * np.eye(len(bounded))[0]
    for _ in range(3):
        excess = np.minimum(residual * np.exp(-log_scale @ bounded) - 1, 5)
        log_scale = log_scale + _regress(bounded, 1.0, excess, 1e-3)
    return Trend(_regress(growing, np.exp(-2 * log_scale @ bounded), score, 1e-4), log_scale)


def _raised(term: Term, axis: int, by: int) -> Term:
    degrees = dict(term)
    degrees[axis] = min(degrees.get(axis, 0) + by, MAX_DEGREE)
    return tuple(sorted(degrees.items()))


class _Fit:
    """One fit in progress. ``draws`` is (variable, set, draw)."""

    def __init__(self, trend: Trend, draws: np.ndarray) -> None:
        self.flow, self.draws, self.dimension = Flow(trend), draws, len(draws) // 2
        degrees = range(1, {1: 7, 2: 4}.get(self.dimension, 3))
        self.strength: dict[Term, float] = {(): 1.0}
        self.strength |= {((axis, k),): 0.02 / k for axis in range(self.dimension) for k in degrees}

    def _candidates(self) -> list[Term]:
        """Terms that have mattered, and those one or two degrees above the strongest of them."""
        priority: dict[Term, float] = {}
        for term, size in self.strength.items():
            for axis in range(self.dimension):
                for by in (1, 2):
                    if (above := _raised(term, axis, by)) not in self.strength:
                        priority[above] = priority.get(above, 0.0) + size / by
        ranked = sorted(priority, key=priority.__getitem__, reverse=True)
        return [*self.strength, *ranked[: min(15 * self.dimension, 100)]]

    def _steps(self, terms: Sequence[Term], rows: int) -> np.ndarray:
        """Each set's Newton step, as (set, shape, term), from its first ``rows`` draws."""

        def columns(score: Real, *others: Real) -> list[Real]:
            given, axes = others[: self.dimension], others[self.dimension :]
            e, basis = np.clip(self.flow(score, given, axes), -6.0, 6.0), Basis(axes)
            return [*_stein_scores(e), *[basis[term] for term in terms]]

        program = kernel(columns, len(self.draws))
        means = cross_products(program, self.draws[:, :, :rows], _POWERS)
        return -_shapes()[0] @ means[:, :, _POWERS:]

    def refine(self, rows: int, last: bool) -> tuple[float, float]:
        """Add a layer. Returns its size and the error that it leaves, as root mean squares."""
        polynomials, effect = _shapes()
        terms = self._candidates()
        first, second = self._steps(terms, rows)
        step, noise = (first + second) / 2, (first - second) / 2
        level = np.sqrt(np.mean(noise**2))
        # Low orders set the child's margin and correlations, so the last passes always take them.
        order = np.add.outer(np.arange(_POWERS), [sum(k for _, k in term) for term in terms])
        doubt = np.clip((order - 2) / 3, 0, 1) if last else 1.0
        keep = abs(step) > np.maximum(doubt * (2.2 * level + abs(noise)), 2e-4)
        kept = step * keep
        size = np.sqrt(np.sum(kept * (effect @ kept)))
        # No coefficient is known better than the noise, and the step itself is not exact.
        doubts = np.maximum((step - kept) ** 2, level**2)
        error = np.sqrt(np.diag(effect) @ doubts.sum(axis=1) + (size / 4) ** 2)
        # Newton's step holds only near the answer, and high orders suffer first.
        kept /= 1 + (np.linalg.norm(kept) * order / 4) ** 2
        if len(used := np.flatnonzero(keep.any(axis=0))):
            layer = Layer(tuple(terms[k] for k in used), polynomials.T @ kept[:, used])
            self.flow = Flow(self.flow.trend, (*self.flow.layers, layer))
        for k in used[abs(step[:, used]).max(axis=0) > 3 * level]:
            self.strength[terms[k]] = self.strength.get(terms[k], 0) + np.linalg.norm(kept[:, k])
        return float(size), float(error)

    def unseen_error(self) -> float:
        """The error in detail too fine for the terms, such as a band's edges.

        Within each cell of a grid on the strongest axes, the conditional quantile should be
        uniform. The product of the two sets' departures from that estimates the squared error.
        """
        d, strength = self.dimension, Counter[int]()
        for term, size in self.strength.items():
            strength.update(dict.fromkeys((axis for axis, _ in term), size))
        strongest = [axis for axis, _ in strength.most_common(3)]
        side, levels = (512, 48, 16)[len(strongest) - 1], 16

        def cell(score: Real, *others: Real) -> list[Real]:
            index, v = 0.0, self.flow(score, others[:d], others[d:])
            for z, count in [*((others[d + axis], side) for axis in strongest), (v, levels)]:
                index = index * count + np.minimum(np.floor(special.ndtr(z) * count), count - 1)
            return [index]

        program, cells = kernel(cell, len(self.draws)), side ** len(strongest)

        def excess(half: int) -> np.ndarray:
            counts = np.bincount(program(self.draws[:, half])[0].astype(int), None, cells * levels)
            below = np.cumsum(counts.reshape(cells, levels), axis=1) * (cells / counts.sum())
            return below - below[:, -1:] * np.arange(1, levels + 1) / levels

        squares = np.mean(np.multiply(*on_threads(excess, range(2))), axis=1)
        return float(np.sqrt(max(squares.mean() - squares.std() / np.sqrt(cells), 0.0)))


def fit_flow(draws: np.ndarray) -> tuple[Flow, float] | None:
    """Fit a conditional score, and estimate the root-mean-square error of its quantile.

    The rows of ``draws`` are the target's score, the given nodes' and the axes.
    Returns None if the given nodes determine the target.
    """
    draws = draws.reshape(len(draws), 2, -1)
    count, rows = len(draws) // 2, draws.shape[2]
    few = draws[:, :, : rows // 16].reshape(len(draws), -1)
    trend = _fit_trend(few[0], few[1 : count + 1], few[count + 1 :])
    if trend is None:
        return None
    fit = _Fit(trend, draws)
    for share, passes, settled in _STAGES:
        for _ in range(passes):
            size, error = fit.refine(int(share * rows), last=share == 1)
            if size < settled:
                break
    unseen = fit.unseen_error()
    for _ in range(_EXTRA_PASSES if unseen > _ROUGH else 0):
        _, error = fit.refine(rows, last=True)
        before, unseen = unseen, fit.unseen_error()
        if unseen < _ROUGH or unseen > 0.95 * before:
            break
    return fit.flow, _HIDDEN * float(np.hypot(error, unseen))
