"""The Gaussian copula with every pair joined, fitted to a table that may have hidden cells."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from pymc_npbn.learning.completion import Completion
from pymc_npbn.learning.observations import Observations
from pymc_npbn.learning.ranks import pairwise_correlation
from pymc_npbn.numerics.prob import Prob, between
from pymc_npbn.tape import Kernel, Real, kernel

_AVERAGED = 24
"""Iterations of stochastic EM that are averaged, after those that let it settle."""
_TERMS = np.arange(1, 121)
_GRID = np.sin(np.linspace(-1.5, 1.5, 201))


@dataclass(frozen=True)
class Saturated:
    """The Pearson matrix of the normal scores, and completions of the table side by side."""

    pearson: np.ndarray
    draws: np.ndarray
    completion: Completion


def saturate(
    observations: Observations, rng: np.random.Generator, copies: int | None = None
) -> Saturated:
    """Fit by maximum likelihood. Without hidden cells this is the scores' own correlation."""
    completion = Completion(observations)
    if not completion.hidden:
        return Saturated(pairwise_correlation(completion.scores), completion.scores, completion)
    pearson, share = _matched(completion)
    # Enough draws that their noise is at most about a quarter of a standard error.
    needed = min(16 * (1 / share - 1) / _AVERAGED, 100_000 / observations.rows)
    copies = copies or int(np.clip(max(needed, 5000 / observations.rows), 1, 64).round())
    if copies > 1:
        completion = Completion(observations, copies)

    gibbs = _Gibbs(completion, rng)
    gibbs.aim(pearson)
    tightest = max((gibbs.precision[k, k] for k in completion.cuts), default=0.0)
    for _ in range(int(np.clip(2 * tightest, 1, 50 if copies > 1 else 6))):
        gibbs.sweep()
    # EM forgets its start at the rate of the missing information. Only blanks can bias the start.
    settling = int(np.clip(120 * completion.blank.mean(axis=1).max(), 0, 60))
    total, draws = np.zeros_like(pearson), []
    for step in range(-settling, _AVERAGED):
        gibbs.sweep()
        completion.rerank()
        pearson = np.atleast_2d(np.corrcoef(completion.scores))
        gibbs.aim(pearson)
        total += pearson * (step >= 0)
        if step in (3, 13, 23):
            draws.append(completion.scores.copy())
    return Saturated(total / _AVERAGED, np.hstack(draws), completion)


def _matched(completion: Completion) -> tuple[np.ndarray, float]:
    """A start: pair by pair, the correlation that gives the midrank scores' own once cut in levels.

    By Mehler's formula, functions of two normals have correlation sum_k a_k b_k rho^k, where a and
    b are their Hermite coefficients. Also returns the least share of information left in a pair.
    """
    seen = pairwise_correlation(np.where(completion.blank, np.nan, completion.scores))
    series = {k: _hermite(cuts) for k, cuts in completion.cuts.items()}
    linear = np.array([series[k][0] if k in series else 1.0 for k in range(len(seen))])
    pearson = np.clip(seen / np.outer(linear, linear), _GRID[0], _GRID[-1])
    if len(series) > 1:
        powers = np.vander(_GRID, len(_TERMS) + 1, increasing=True)[:, 1:]
        for j, k in ((j, k) for j in series for k in series if j < k):
            curve = np.maximum.accumulate(powers @ (series[j] * series[k]))
            pearson[j, k] = pearson[k, j] = np.interp(seen[j, k], curve, _GRID)
    np.fill_diagonal(pearson, 1.0)
    sizes, axes = np.linalg.eigh(pearson)
    pearson = (axes * np.maximum(sizes, max(1e-3, -sizes[0]))) @ axes.T
    spread = np.sqrt(np.diag(pearson))
    shares = np.sort(linear**2 * (1 - completion.blank.mean(axis=1)))
    return pearson / np.outer(spread, spread), float(shares[:2].prod())


def _hermite(cuts: np.ndarray) -> np.ndarray:
    """The Hermite coefficients of the standardised step from a score to its level's midrank."""
    steps, weights = special.ndtri((cuts[:-1] + cuts[1:]) / 2), np.diff(cuts)
    spread = np.sqrt(weights @ (steps - weights @ steps) ** 2)
    edges = special.ndtri(cuts[1:-1])
    jumps = np.diff(steps) * np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi) / spread
    polynomials = special.eval_hermitenorm(_TERMS[:, None] - 1, edges)
    return polynomials @ jumps * np.exp(-special.gammaln(_TERMS + 1) / 2)


@cache
def _truncated_normal() -> Kernel:
    def draw(mean: Real, spread: Real, low: Real, high: Real, u: Real) -> list[Real]:
        ends = [Prob.from_score((end - mean) / spread) for end in (low, high)]
        inside, _ = between(ends[0], ends[1], Prob.of(u))
        return [np.clip(mean + spread * inside.score, low, high)]

    return kernel(draw, 5)


class _Gibbs:
    """Redraws the hidden cells under a Gaussian copula."""

    def __init__(self, completion: Completion, rng: np.random.Generator) -> None:
        self.completion, self.rng = completion, rng
        size, length = completion.scores.shape
        self._bounds = {k: completion.bounds(k, as_scores=True) for k in completion.cuts}
        self._inputs = np.empty((5, length))
        # A row's blanks are drawn together, in batches of rows that have equally many.
        self._batches = []
        counts = completion.blank.sum(axis=0)
        for count in np.unique(counts[counts > 0]):
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, min(len(alike), 1 + len(alike) * count**2 // 2**20)):
                columns = np.nonzero(completion.blank[:, rows].T)[1].reshape(len(rows), count)
                self._batches.append((rows[:, None], columns))
        # Ties shrink a column's scores, so regressions on it allow for their mean and spread.
        exact = np.array([k not in completion.hidden for k in range(size)])
        self._centre = np.where(exact, completion.scores.mean(axis=1), 0.0)
        self._spread = np.where(exact, completion.scores.std(axis=1), 1.0)
        # A little independence keeps EM away from singular matrices where rows are few.
        self._ridge = (size / completion.observations.rows) ** 2

    def aim(self, pearson: np.ndarray) -> None:
        """Set the copula from which to draw."""
        shrunk = (pearson + self._ridge * np.eye(len(pearson))) / (1 + self._ridge)
        self.precision = np.linalg.inv(shrunk * np.outer(self._spread, self._spread))

    def sweep(self) -> None:
        completion, precision = self.completion, self.precision
        z, offset = completion.scores, precision @ self._centre
        if self._batches:
            # Noise with covariance P, solved against a block of P, has that block's inverse.
            noise = np.linalg.cholesky(precision) @ self.rng.standard_normal(z.shape)
            pull = noise - precision @ z + offset[:, None]
            for rows, columns in self._batches:
                block = precision[columns[:, :, None], columns[:, None, :]]
                z[columns, rows] += np.linalg.solve(block, pull[columns, rows][..., None])[..., 0]
        inputs = self._inputs
        for k, bounds in self._bounds.items():
            inputs[0] = z[k] - (precision[k] @ z - offset[k]) / precision[k, k]
            inputs[1] = precision[k, k] ** -0.5
            inputs[2:4] = completion.bounds(k, as_scores=True) if k in completion.gapped else bounds
            self.rng.random(out=inputs[4])
            _truncated_normal()(inputs, z[k : k + 1])
