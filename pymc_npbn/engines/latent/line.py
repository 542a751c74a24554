"""Pieces with one latent node: the trapezoid rule over its innovation's score.

On a smooth integrand that fades at both ends, the rule converges faster than any power of the
step. Each row's grid is refined until leaving out every other point changes nothing.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from pymc_npbn.engines.latent.integrand import Integrand
from pymc_npbn.engines.latent.means import FARTHEST, Curve, divergence
from pymc_npbn.engines.latent.points import normalised, refine

_NEGLIGIBLE = 23.0
"""An integrand counts as nothing where its logarithm is this far below its peak."""


def _on_grid(
    integrand: Integrand, evidence: np.ndarray, window: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    grid = window[0, :, None] + (window[1] - window[0])[:, None] * np.linspace(0, 1, size + 1)
    results = integrand(evidence, grid[None])
    results[0] -= 0.5 * grid * grid
    return grid, results


def _windows(integrand: Integrand, evidence: np.ndarray, threads: int | None) -> np.ndarray:
    """Zoom in on the scores that matter to each row's probability, or to its mean."""
    count = evidence.shape[1]
    windows = np.repeat([[-FARTHEST], [FARTHEST]], count, axis=1)

    def zoom(rows: np.ndarray, size: int) -> np.ndarray:
        grid, results = _on_grid(integrand, evidence[:, rows], windows[:, rows], size)
        moments = np.log(np.minimum(abs(results[2:]), 1e300)) + results[0]
        logs = np.concatenate([results[:1], moments])
        matters = (logs > logs.max(axis=2, keepdims=True) - _NEGLIGIBLE).any(axis=0)
        first, last = matters.argmax(axis=1), size - matters[:, ::-1].argmax(axis=1)
        ends = np.clip([first - 1, last + 1], 0, size)
        windows[:, rows] = grid[np.arange(len(rows)), ends]
        return matters.any(axis=1) & (last - first >= 8)

    # The long search is for a band copula, whose support may be a sliver.
    refine(zoom, count, [64] * 8 + [2**16] + [64] * 2, integrand.width, threads)
    return windows


def _integrate(
    integrand: Integrand,
    evidence: np.ndarray,
    judge: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray],
    threads: int | None,
    stepped: bool = False,
) -> np.ndarray:
    windows = _windows(integrand, evidence, threads)

    def attempt(rows: np.ndarray, size: int) -> np.ndarray:
        return judge(rows, *_on_grid(integrand, evidence[:, rows], windows[:, rows], size))

    # A density with jumps can hide a narrow band between the points of a coarse grid.
    first = 11 if integrand.weighted and not integrand.smooth else 9 if stepped else 7
    sizes = [2**power for power in range(first, 20, 2)]
    return refine(attempt, evidence.shape[1], sizes, integrand.width + 4, threads)


def log_integral(
    integrand: Integrand, evidence: np.ndarray, tolerance: float, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The logarithm of each row's integral, and its error."""
    logs, errors = np.empty((2, evidence.shape[1]))

    def judge(rows: np.ndarray, grid: np.ndarray, results: np.ndarray) -> np.ndarray:
        weights, total = normalised(results[0])
        logs[rows] = total + np.log((grid[:, -1] - grid[:, 0]) / (grid.shape[1] - 1))
        # Two jumps can cancel in one comparison, so the grid is thinned in two ways.
        thinned = [abs(k * weights[:, ::k].sum(axis=1) - 1) / (k - 1) for k in (2, 3)]
        errors[rows] = np.where(total == -np.inf, 0.0, np.maximum(*thinned))
        return errors[rows] <= tolerance / 4

    _integrate(integrand, evidence, judge, threads)
    return logs - 0.5 * np.log(2 * np.pi), errors


def summarise(
    integrand: Integrand,
    evidence: np.ndarray,
    levels: np.ndarray,
    tolerance: float,
    threads: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and quantiles of the latent node in each row, and the rows that failed."""
    curve = Curve.of(integrand.plan, integrand.piece.targets[0])
    summary = np.empty((1, 1 + len(levels), evidence.shape[1]))

    def estimate(grid: np.ndarray, results: np.ndarray) -> tuple[np.ndarray, ...]:
        weights, total = normalised(results[0])
        values = curve.around(results[1]) if curve.margin.has_atoms else results[2]
        values = np.clip(values, -1e300, 1e300)
        mean = np.vecdot(weights, values)
        scale = np.vecdot(weights, abs(values - mean[:, None]))
        if integrand.weighted:
            scores = _quantiles(grid, weights, levels)
        else:
            scores = np.broadcast_to(special.ndtri(levels), (len(grid), len(levels)))
        width = np.vecdot(weights, abs(grid - np.vecdot(weights, grid)[:, None]))
        if (abs(grid[:, [0, -1]]) > 20).any():
            mean += divergence(values, weights)
        return mean, scale, scores, width, total

    def judge(rows: np.ndarray, grid: np.ndarray, results: np.ndarray) -> np.ndarray:
        mean, scale, scores, width, total = estimate(grid, results)
        coarse_mean, _, coarse_scores, *_ = estimate(grid[:, ::2], results[..., ::2])
        summary[0, 0, rows] = mean
        summary[0][1:, rows] = integrand(evidence[:, rows], scores[None])[2].T
        scale += 1e-3 * np.ptp(results[2], axis=1) * curve.margin.discrete + 1e-9 * abs(mean)
        steady = (abs(mean - coarse_mean) <= tolerance * scale) | ~np.isfinite(mean)
        steady &= (abs(scores - coarse_scores) <= tolerance * width[:, None]).all(axis=1)
        return steady & np.isfinite(total)

    return summary, _integrate(integrand, evidence, judge, threads, curve.margin.has_atoms)


def _quantiles(grid: np.ndarray, weights: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Interpolated on the normal scale, where the distribution function is nearly straight."""
    cdf = weights.cumsum(axis=1) - weights / 2 - np.gradient(weights, axis=1) / 12
    after = np.maximum((cdf[:, None] >= levels[:, None]).argmax(axis=2), 1)
    low, high = (
        special.ndtri(np.clip(np.take_along_axis(cdf, k, axis=1), 1e-300, 1 - 1e-16))
        for k in (after - 1, after)
    )
    share = (special.ndtri(levels) - low) / (high - low)
    return grid[:, :1] + (after - 1 + share) * (grid[:, 1:2] - grid[:, :1])
