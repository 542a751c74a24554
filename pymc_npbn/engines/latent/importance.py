"""Pieces with several latent nodes: quasi-random importance sampling, adapted to each row.

A row starts from the innovations' own distribution. While its weights are uneven, its proposal
moves to fit them; while its error is too large, it gets more points.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pymc_npbn.engines.latent.integrand import Integrand
from pymc_npbn.engines.latent.points import (
    BATCHES,
    WORKSPACE,
    effective_size,
    normal_points,
    normalised,
    standard_error,
)
from pymc_npbn.spec.formula import evaluate_functions
from pymc_npbn.tape.parallel import in_blocks

_FEWEST = 200
"""With fewer effective points than this, the estimate of the error cannot be trusted."""
_MOST_POINTS, _MOST_VALUES = 2**20, 2**24
_MOST_MOVES = 30

type Judge = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Takes rows, weights, log-integrals and hidden values. Gives errors, in units of the tolerance."""


@dataclass(frozen=True)
class _Proposal:
    """Each row's scores are ``centre + factor @ points``."""

    centre: np.ndarray
    factor: np.ndarray
    log_volume: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "_Proposal":
        return _Proposal(self.centre[rows], self.factor[rows], self.log_volume[rows])


def _moved(old: _Proposal | None, points: np.ndarray, log_weights: np.ndarray) -> _Proposal:
    """Fit a normal to the weighted points, with the weights tempered until enough of them count."""
    dimensions, size = points.shape
    weights, _ = normalised(log_weights)
    for halvings in range(1, 24):
        few = effective_size(weights) < size / 16
        if not few.any():
            break
        weights[few], _ = normalised(log_weights[few] * 0.5**halvings)
    centre = weights @ points.T
    centred = points - centre[:, :, None]
    variances, axes = np.linalg.eigh((centred * weights[:, None]) @ centred.mT)
    # Eigenvalues within the Marchenko-Pastur bounds are noise, and following it costs points.
    noise = np.sqrt(dimensions / effective_size(weights))[:, None]
    spreads = np.sqrt(np.maximum(variances, 1e-3))
    spreads = np.where(abs(spreads - 1) < noise, 1.0, spreads)
    factor, log_volume = (axes * spreads[:, None]) @ axes.mT, np.log(spreads).sum(axis=1)
    if old is None:
        return _Proposal(centre, factor, log_volume)
    centre = old.centre + np.matvec(old.factor, centre)
    return _Proposal(centre, old.factor @ factor, old.log_volume + log_volume)


class _Run:
    """Samples rows until ``judge`` passes them, and keeps each row's last error."""

    def __init__(self, integrand: Integrand, evidence: np.ndarray, judge: Judge, most: int) -> None:
        self.integrand, self.evidence, self.judge = integrand, evidence, judge
        self.errors = np.full(evidence.shape[1], np.inf)
        self.most = min(most, _MOST_VALUES // integrand.width)

    def start(self, size: int, threads: int | None) -> np.ndarray:
        while size < 32 * len(self.integrand.drawn) and 2 * size <= self.most:
            size *= 2
        rows = np.arange(len(self.errors))

        def job(block: slice) -> None:
            with np.errstate(all="ignore"):
                self._sample(rows[block], None, size, 0)

        in_blocks(job, len(rows), self._rows_at(size), threads)
        return self.errors

    def _rows_at(self, size: int) -> int:
        return max(1, WORKSPACE // (size * (self.integrand.width + 2)))

    def _sample(self, rows: np.ndarray, proposal: _Proposal | None, size: int, moves: int) -> None:
        step = self._rows_at(size)
        for start in range(0, len(rows), step):
            block = slice(start, start + step)
            part = None if proposal is None else proposal[block]
            for again in list(self._attempt(rows[block], part, size, moves)):
                self._sample(*again)

    def _attempt(
        self, rows: np.ndarray, proposal: _Proposal | None, size: int, moves: int
    ) -> Iterator[tuple[np.ndarray, _Proposal | None, int, int]]:
        """Judge the rows, and say how to go on with those that fail."""
        points, log_density = normal_points(len(self.integrand.drawn), size)
        scores = points[:, None]
        if proposal is not None:
            scores = (proposal.centre[:, :, None] + proposal.factor @ points).swapaxes(0, 1)
            log_density = log_density - proposal.log_volume[:, None]
        results = self.integrand(self.evidence[:, rows], scores)
        log_weights = results[0] - (0.5 * np.einsum("drn,drn->rn", scores, scores) + log_density)
        weights, total = normalised(log_weights)
        effective = np.where(np.isfinite(total), effective_size(weights), 0.0)
        errors = self.judge(rows, weights, total - np.log(size), results[2:])
        self.errors[rows] = np.where(effective >= _FEWEST, errors, np.inf)

        # While points are cheap, a row must pass with room to spare.
        failed = ~(self.errors[rows] <= min(1, np.sqrt(size / 2**14)))
        uneven = failed & (effective > 0) & (effective < size / 2) & (moves < _MOST_MOVES)
        # Fitting is cheap with few points, so they grow only when it has little more to give.
        stay = uneven & (effective < size / 8) & (moves % 6 < 5) & (size <= 2**14)
        for chosen, move, grow in [(stay, 1, 0), (uneven & ~stay, 1, 1), (failed & ~uneven, 0, 1)]:
            more = size * (4 if 4 * size <= self.most else 2) if grow else size
            if chosen.any() and more <= self.most:
                kept = None if proposal is None else proposal[chosen]
                fitted = _moved(kept, points, log_weights[chosen]) if move else kept
                yield rows[chosen], fitted, more, moves + move


def log_integral(
    integrand: Integrand, evidence: np.ndarray, tolerance: float, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """The logarithm of each row's integral, and its standard error."""
    logs = np.empty(evidence.shape[1])

    def judge(
        rows: np.ndarray, weights: np.ndarray, total: np.ndarray, _: np.ndarray
    ) -> np.ndarray:
        logs[rows] = total
        shares = weights.reshape(len(rows), BATCHES, -1).sum(axis=2)
        return shares.std(axis=1, ddof=1) * np.sqrt(BATCHES) / tolerance

    errors = _Run(integrand, evidence, judge, _MOST_POINTS).start(512, threads) * tolerance
    return logs, np.where(logs == -np.inf, 0.0, errors)


def summarise(
    integrand: Integrand,
    evidence: np.ndarray,
    levels: np.ndarray,
    tolerance: float,
    threads: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and quantiles of the targets in each row, and the rows that failed."""
    piece = integrand.piece
    summary = np.empty((len(piece.targets), 1 + len(levels), evidence.shape[1]))
    observed = dict(zip(piece.inputs, evidence[len(evidence) - len(piece.inputs) :], strict=True))

    def judge(
        rows: np.ndarray, weights: np.ndarray, _: np.ndarray, hidden: np.ndarray
    ) -> np.ndarray:
        values = {name: column[rows, None] for name, column in observed.items()}
        values.update(zip(integrand.hidden, hidden, strict=True))
        values = evaluate_functions(integrand.plan.graph, values, piece.targets)
        worst = np.zeros(len(rows))
        for name, target in zip(piece.targets, summary, strict=True):
            draws = np.broadcast_to(values[name], weights.shape)
            target[:, rows], errors = _weighted_summary(draws, weights, levels)
            worst = np.fmax(worst, errors)
        return worst / tolerance

    most = max(_MOST_POINTS, int(16 / tolerance**2))
    errors = _Run(integrand, evidence, judge, most).start(4096, threads)
    return summary, np.flatnonzero(~(errors <= 1))


def _weighted_summary(
    values: np.ndarray, weights: np.ndarray, levels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and quantiles, and the worst error as a share of that of one independent draw."""
    if not np.isfinite(values).all():
        values = np.where(weights > 1e-12 / weights.shape[1], values, 0.0)
    mean = np.vecdot(weights, values)
    centred = values - mean[:, None]
    spread = np.sqrt(np.vecdot(weights, centred * centred)) + 1e-9 * abs(mean)
    errors = standard_error(weights, centred) / spread

    order = values.argsort(axis=1)
    cdf = np.take_along_axis(weights, order, axis=1).cumsum(axis=1)
    summary, rows = [mean], np.arange(len(values))
    for level in levels:
        place = np.minimum(np.count_nonzero(cdf < level, axis=1), values.shape[1] - 1)
        quantile = values[rows, order[rows, place]]
        error = standard_error(weights, (values <= quantile[:, None]).astype(float))
        errors = np.fmax(errors, error / np.sqrt(level * (1 - level)))
        summary.append(np.where(np.isnan(values).any(axis=1), np.nan, quantile))
    return np.array(summary), errors
