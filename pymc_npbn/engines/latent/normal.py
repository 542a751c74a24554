"""Pieces whose arcs are Gaussian: a target's score is normal given the scores of the evidence.

Ordinal evidence only bounds its scores. They are drawn between their bounds at fixed points (the
GHK method), which makes the target's score a mixture of normals of one spread.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from pymc_npbn.engines.latent.cells import Cells
from pymc_npbn.engines.latent.means import Curve
from pymc_npbn.engines.latent.mixture import compressed, mixture_quantiles
from pymc_npbn.engines.latent.pieces import Piece
from pymc_npbn.engines.latent.points import (
    effective_size,
    normal_points,
    normalised,
    refine,
    standard_error,
)
from pymc_npbn.numerics.prob import Prob, between
from pymc_npbn.plan import Plan
from pymc_npbn.plan.linear import Loadings
from pymc_npbn.tape import Kernel, Real, kernel
from pymc_npbn.tape.parallel import in_blocks

_JITTER = 1e-13
"""Added to the variances of the evidence, which r = 1 or -1 can make singular."""


def score_correlation(plan: Plan, names: Sequence[str]) -> np.ndarray:
    """The correlation matrix of linear nodes' normal scores."""

    def make() -> np.ndarray:
        loadings = Loadings(plan.steps).matrix(names)
        return loadings @ loadings.T

    return plan.cached((score_correlation, *names), make)


@dataclass(frozen=True)
class _Given:
    """One piece's rows, given their points. Targets that it lacks have a spread of NaN.

    The scores of the ranges, less their means, are ``cholesky @ e`` for standard normal e, and
    each target's mean moves by ``slopes @ e``.
    """

    piece: Piece
    rows: np.ndarray
    centres: np.ndarray
    spreads: np.ndarray
    bounds: np.ndarray
    cholesky: np.ndarray
    slopes: np.ndarray


class NormalPredictor:
    """Writes into ``summary``, of shape (targets, mean and quantiles, rows)."""

    def __init__(
        self,
        cells: Cells,
        jobs: Sequence[tuple[Piece, np.ndarray]],
        targets: Sequence[str],
        levels: np.ndarray,
        summary: np.ndarray,
    ) -> None:
        self.cells, self.jobs, self.targets = cells, jobs, targets
        self.levels, self.summary = levels, summary
        self.impossible = np.zeros(summary.shape[2], bool)
        names = sorted(
            {n for piece, _ in jobs for n in piece.points + piece.ranges + piece.targets}
        )
        self._place = {name: k for k, name in enumerate(names)}
        self._target = {name: k for k, name in enumerate(targets)}
        self._correlation = score_correlation(cells.plan, names)

    def run(self, tolerance: float, threads: int | None) -> Iterator[tuple[Piece, np.ndarray]]:
        """Summarise the targets of each piece in its rows, and yield what is left undone."""
        centres, spreads = np.full((2, len(self.targets), self.summary.shape[2]), np.nan)
        mixed = defaultdict(list)
        for piece, rows in self.jobs:
            given, possible = self._regress(piece, rows)
            self.impossible[rows] |= ~possible
            if piece.ranges:
                mixed[len(piece.ranges)].append(given)
            else:
                own = np.flatnonzero(~np.isnan(given.spreads))[:, None]
                centres[own, rows], spreads[own, rows] = (
                    given.centres[own[:, 0]],
                    given.spreads[own],
                )
        self._closed_form(centres, spreads, threads)
        for group in mixed.values():
            yield from self._mixtures(group, tolerance, threads)

    def _regress(self, piece: Piece, rows: np.ndarray) -> tuple[_Given, np.ndarray]:
        """Condition on the points. Also says which rows agree with any arcs of r = 1 or -1."""
        cells, count, bounded = self.cells, len(piece.points), len(piece.ranges)
        known = np.array([self._place[name] for name in piece.points + piece.ranges], int)
        asked = np.array([self._place[name] for name in piece.targets], int)
        own = [self._target[name] for name in piece.targets]
        # One Cholesky factor whitens the points, and then the ranges given the points.
        cholesky = np.linalg.cholesky(
            self._correlation[known[:, None], known] + _JITTER * np.eye(len(known))
        )
        whiten = np.linalg.inv(cholesky)
        loadings = np.zeros((len(self.targets), len(known)))
        loadings[own] = self._correlation[asked[:, None], known] @ whiten.T
        variances = np.full(len(self.targets), np.nan)
        variances[own] = 1 - np.vecdot(loadings, loadings)[own]
        variances[variances < 100 * _JITTER] = 0.0

        white = whiten[:count, :count] @ cells.take(cells.lower, piece.points, rows)
        bounds = np.empty((2, bounded, len(rows)))
        if bounded:
            bounds[:] = [cells.take(end, piece.ranges, rows) for end in (cells.lower, cells.upper)]
            bounds -= cholesky[count:, :count] @ white
        determined = cholesky.diagonal()[:count] ** 2 < 100 * _JITTER
        given = _Given(
            piece,
            rows,
            loadings[:, :count] @ white,
            np.sqrt(variances),
            bounds,
            cholesky[count:, count:],
            loadings[:, count:],
        )
        return given, (abs(white[determined]) < 100).all(axis=0)

    def _closed_form(self, centres: np.ndarray, spreads: np.ndarray, threads: int | None) -> None:
        open_targets = np.flatnonzero(~np.isnan(spreads).all(axis=1)).tolist()
        curves = {k: Curve.of(self.cells.plan, self.targets[k]) for k in open_targets}
        scores = special.ndtri(self.levels)[:, None]

        def job(block: slice) -> None:
            for k, curve in curves.items():
                rows = block.start + np.flatnonzero(~np.isnan(spreads[k, block]))
                if len(rows):
                    centre, spread = centres[k, rows], spreads[k, rows]
                    self.summary[k, 0, rows] = curve.mean(centre, spread)
                    self.summary[k][1:, rows] = curve(centre + spread * scores)

        in_blocks(job, centres.shape[1], 4096, threads)

    def _mixtures(
        self, group: Sequence[_Given], tolerance: float, threads: int | None
    ) -> Iterator[tuple[Piece, np.ndarray]]:
        """All the pieces with the same number of ranges, in one pass."""
        rows, centres, bounds = (
            np.concatenate([getattr(given, field) for given in group], axis=-1)
            for field in ("rows", "centres", "bounds")
        )
        spreads, cholesky, slopes = (
            np.array([getattr(given, field) for given in group])
            for field in ("spreads", "cholesky", "slopes")
        )
        owner = np.repeat(np.arange(len(group)), [len(given.rows) for given in group])
        hopeless = np.zeros(len(rows), bool)

        def attempt(items: np.ndarray, size: int) -> np.ndarray:
            normals, weights, effective = _ghk(cholesky[owner[items]], bounds[..., items], size)
            means = centres.T[items, :, None] + slopes[owner[items]] @ normals
            spread = spreads[owner[items]]
            passed = (effective >= 50) & _steady(means, spread, weights, tolerance)
            item, target = np.nonzero(passed[:, None] & ~np.isnan(spread))
            means, spread = means[item, target], spread[item, target]
            written = np.zeros(len(item), bool)
            for chosen, nodes, shares in compressed(means, weights[item], spread):
                self._write(
                    target[chosen], rows[items[item[chosen]]], nodes, shares, spread[chosen]
                )
                written[chosen] = True
            hopeless[items] = np.isin(np.arange(len(items)), item[~written])
            return passed

        width = len(self.targets) + bounds.shape[1]
        hopeless[refine(attempt, len(rows), [128, 512, 2048, 8192, 32768], width, threads)] = True
        for k in np.unique(owner[hopeless]):
            yield group[k].piece, rows[hopeless & (owner == k)]

    def _write(
        self,
        targets: np.ndarray,
        rows: np.ndarray,
        nodes: np.ndarray,
        shares: np.ndarray,
        spreads: np.ndarray,
    ) -> None:
        scores = mixture_quantiles(nodes, shares, spreads, self.levels)
        for k in np.unique(targets):
            curve, own = Curve.of(self.cells.plan, self.targets[k]), targets == k
            means = curve.mean(nodes[own].ravel(), np.repeat(spreads[own], nodes.shape[1]))
            self.summary[k, 0, rows[own]] = np.vecdot(
                means.reshape(-1, nodes.shape[1]), shares[own]
            )
            self.summary[k][1:, rows[own]] = curve(scores[own]).T


@cache
def _truncated_normal() -> Kernel:
    def draw(*scores: Real) -> list[Real]:
        lower, upper, share = map(Prob.from_score, scores)
        inside, log_width = between(lower, upper, share)
        return [inside.score, log_width]

    return kernel(draw, 3)


def _ghk(cholesky: np.ndarray, bounds: np.ndarray, size: int) -> tuple[np.ndarray, ...]:
    """Normals of shape (rows, ranges, size) that keep within the bounds, and their weights."""
    count, dimensions, _ = cholesky.shape
    points, log_density = normal_points(dimensions, size)
    log_weights = np.tile(-0.5 * (points * points).sum(axis=0) - log_density, (count, 1))
    normals, inputs = np.empty((count, dimensions, size)), np.empty((3, count, size))
    for j, share in enumerate(points):
        inputs[2] = share
        shift = np.vecmat(cholesky[:, j, :j], normals[:, :j])
        inputs[:2] = (bounds[:, j, :, None] - shift) / cholesky[:, j, j, None]
        drawn, log_width = _truncated_normal()(inputs.reshape(3, -1)).reshape(2, count, size)
        normals[:, j] = drawn
        log_weights += log_width
    weights, total = normalised(log_weights)
    return normals, weights, np.where(np.isfinite(total), effective_size(weights), 0.0)


def _steady(
    means: np.ndarray, spreads: np.ndarray, weights: np.ndarray, tolerance: float
) -> np.ndarray:
    """Whether the mean and the spread of every target's score are known well enough."""
    weights = weights[:, None]
    centred = means - np.vecdot(weights, means)[..., None]
    squares = centred * centred
    variance = np.vecdot(weights, squares) + spreads**2
    errors = standard_error(weights, centred) / np.sqrt(variance)
    errors += standard_error(weights, squares) / (2 * variance)
    return ~(errors > tolerance).any(axis=1)
