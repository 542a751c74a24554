"""The log-density of rows that have blanks or ordinal parents."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pymc_npbn.engines.latent import importance, line
from pymc_npbn.engines.latent.cells import Cells, distinct
from pymc_npbn.engines.latent.integrand import Integrand
from pymc_npbn.engines.latent.normal import score_correlation
from pymc_npbn.engines.latent.pieces import Pattern, Piece, drawn
from pymc_npbn.plan import Plan


def marginal_density(
    plan: Plan, values: np.ndarray, tolerance: float, threads: int | None
) -> tuple[np.ndarray, list[tuple[int, list[str]]]]:
    """Integrate formula 2 over each row's latent nodes.

    Also returns a row and the latent nodes of each integral that missed its tolerance.
    """
    margins = plan.graph.margins
    cells = Cells(plan, list(margins), values)
    terms = np.where(cells.blank, 0.0, cells.log_density)
    possible = (terms > -np.inf).all(axis=0)
    continuous = [not margin.discrete for margin in margins.values()]
    own = np.where(possible, terms[continuous], 0.0).sum(axis=0)

    total, jobs = np.where(possible, 0.0, -np.inf), defaultdict(list)
    for pattern, rows in cells.patterns(np.flatnonzero(possible)):
        if plan.gaussian and not pattern.ranges:
            total[rows] = _normal_copula(cells, pattern.points, rows)
        else:
            for piece in _pieces(pattern):
                jobs[piece].append(rows)

    failed = []
    for piece, groups in jobs.items():
        rows = np.concatenate(groups)
        integrand = Integrand(plan, piece, len(rows))
        evidence, dimensions = cells.evidence(piece, rows), len(integrand.drawn)
        if not dimensions:
            total[rows] += integrand(evidence, np.empty((0, 1, 1)))[0, :, 0]
            continue
        first, kind = distinct(evidence)
        method, allowed = line if dimensions == 1 else importance, tolerance * dimensions
        logs, errors = method.log_integral(integrand, evidence[:, first], allowed, threads)
        total[rows] += logs[kind]
        failed += [(rows[first[k]], integrand.drawn) for k in np.flatnonzero(~(errors <= allowed))]
    return total + np.where(total == -np.inf, 0.0, own), failed


def _pieces(pattern: Pattern) -> Iterator[Piece]:
    """One piece for each separate integral, and one for all the factors that need none."""
    plan, left = pattern.plan, set(pattern.weighed)
    for name in drawn(plan, pattern.piece(pattern.weighed)):
        if name in left:
            factors = pattern.factors([name])
            left -= factors
            yield pattern.piece(factors)
    if left:
        yield pattern.piece(left)


def _normal_copula(cells: Cells, names: tuple[str, ...], rows: np.ndarray) -> np.ndarray:
    places = np.array([cells.place[name] for name in names], int)
    correlation = score_correlation(cells.plan, cells.names)[places[:, None], places]
    cholesky, scores = np.linalg.cholesky(correlation), cells.take(cells.lower, names, rows)
    white = np.linalg.solve(cholesky, scores)
    return 0.5 * (scores * scores - white * white).sum(axis=0) - np.log(cholesky.diagonal()).sum()
