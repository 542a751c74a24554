"""The field's summaries of a table's dependence, and how they vary between samples."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from scipy import special

from pymc_npbn.copulas.gaussian import pearson_from_rank, rank_from_pearson
from pymc_npbn.learning.ranks import masked_correlation, midranks, pairwise_correlation
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain, Plan
from pymc_npbn.tape import Real, kernel


class Summary:
    """Of columns of quantiles and their normal scores, which may have blanks."""

    def __init__(self, quantiles: np.ndarray, scores: np.ndarray) -> None:
        self.quantiles, self.scores = quantiles, scores

    @classmethod
    def of(cls, columns: np.ndarray) -> "Summary":
        """From values, by their midranks."""
        counts = np.count_nonzero(columns == columns, axis=1)[:, None]
        quantiles = np.array([midranks(x) for x in columns]) / (counts + 1)
        return cls(quantiles, special.ndtri(quantiles))

    @cached_property
    def erc(self) -> np.ndarray:
        """The empirical rank correlations."""
        return pairwise_correlation(self.quantiles)

    @cached_property
    def nrc(self) -> np.ndarray:
        """The rank correlations of the Gaussian copula that has the scores' correlations."""
        return rank_from_pearson(pairwise_correlation(self.scores))

    @cached_property
    def semi_correlations(self) -> np.ndarray:
        """The scores' correlations where both are negative, and where both are positive."""
        z = self.scores
        return np.array([masked_correlation(z, z < 0), masked_correlation(z, z > 0)])


def log_determinant(ranks: np.ndarray) -> float:
    """Of the Pearson matrix that goes with a rank matrix, as UniNet reports it."""
    return _log_det(pearson_from_rank(ranks))


def _log_det(matrix: np.ndarray) -> float:
    sign, log = np.linalg.slogdet(matrix)
    return float(log) if sign > 0 else -np.inf


def d_calibration(first: np.ndarray, second: np.ndarray) -> float:
    """One minus the Hellinger distance of normals with these matrices: 1 if they are equal."""
    log_overlap = (_log_det(first) + _log_det(second)) / 4 - _log_det((first + second) / 2) / 2
    return float(1 - np.sqrt(max(-np.expm1(log_overlap), 0.0))) if log_overlap > -np.inf else 0.0


def from_network(
    plan: Plan, names: Sequence[str], rows: int, count: int, rng: np.random.Generator
) -> Iterator[Summary]:
    """Summaries of ``count`` tables drawn from a network."""

    def draw(*innovations: Real) -> list[Real]:
        chain = Chain(plan)
        for name, score in zip(plan.steps, innovations, strict=True):
            chain.draw(name, Prob.from_score(score))
        return [chain[name].score for name in names]

    program = kernel(draw, len(names))
    return _ranked((program(rng.standard_normal((len(names), rows))) for _ in range(count)), rows)


def from_gaussian(nrc: np.ndarray, rows: int, count: int, rng: np.random.Generator) -> Iterator:
    """Summaries of ``count`` tables drawn from the Gaussian copula with these rank correlations."""
    sizes, axes = np.linalg.eigh(pearson_from_rank(nrc))
    root = axes * np.sqrt(np.maximum(sizes, 0.0))
    return _ranked((root @ rng.standard_normal((len(nrc), rows)) for _ in range(count)), rows)


def _ranked(tables: Iterator[np.ndarray], rows: int) -> Iterator[Summary]:
    """Draws have no ties, so every column holds the same quantiles and scores in some order."""
    places = np.arange(rows)
    quantiles = (places + 1) / (rows + 1)
    scores = special.ndtri(quantiles)
    for table in tables:
        ranks = np.empty(table.shape, np.intp)
        for target, column in zip(ranks, table, strict=True):
            target[np.argsort(column)] = places
        yield Summary(quantiles[ranks], scores[ranks])
