"""UniNet's estimator: a Gaussian arc's r is a partial correlation of normal scores."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pymc_npbn.copulas.gaussian import Gaussian, rank_from_pearson
from pymc_npbn.learning.saturated import Saturated
from pymc_npbn.learning.uncertainty import widened
from pymc_npbn.spec.graph import Arc, Graph

COLLINEAR = 1e-10
"""A column with less variance than this left over, given others, is a function of them."""


def factor(pearson: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """The Cholesky factor of a correlation matrix, or an error that names dependent columns."""
    sizes, axes = np.linalg.eigh(pearson)
    if sizes[0] < COLLINEAR:
        tied = [repr(name) for name, w in zip(names, axes[:, 0], strict=True) if abs(w) > 1e-4]
        raise ValueError(
            f"columns {', '.join(tied)}: they are perfectly dependent in these rows; "
            "drop one (add_function can compute it from the others), or supply more rows"
        )
    return np.linalg.cholesky(pearson)


def partial_correlations(root: np.ndarray) -> np.ndarray:
    """From a Cholesky factor: the last variable's with each other one, given those before that."""
    return (root[-1] / _unexplained(root))[:-1]


def _unexplained(root: np.ndarray) -> np.ndarray:
    """The last variable's residual spread, given none of the others, the first, the first two..."""
    return np.sqrt(np.cumsum(root[-1, ::-1] ** 2)[::-1])


def fit_gaussian(graph: Graph, saturated: Saturated) -> list[Arc]:
    """The graph's arcs, each with its r and standard error."""
    observations = saturated.completion.observations
    place = {name: k for k, name in enumerate(observations.names)}
    fitted, influences = [], {}
    for child in graph.names:
        if not (arcs := graph.arcs_into(child)):
            continue
        names = [*(arc.parent for arc in arcs), child]
        columns = [place[name] for name in names]
        root = factor(saturated.pearson[np.ix_(columns, columns)], names)
        rho = partial_correlations(root)
        variance = (1 - rho**2) ** 2 / np.maximum(observations.rows - 2 - np.arange(len(rho)), 1)
        if saturated.completion.hidden:
            influences[child] = _influences(saturated.draws[columns], root, rho)
        errors = 6 / np.pi * np.sqrt(variance / (4 - rho**2))
        for arc, r, error in zip(arcs, rank_from_pearson(rho), errors, strict=True):
            fitted.append(replace(arc, r=float(r), family=Gaussian(), standard_error=float(error)))
    return widened(fitted, influences, saturated.completion, saturated.draws)


def _influences(scores: np.ndarray, root: np.ndarray, rho: np.ndarray) -> np.ndarray:
    """Each row's influence on each partial correlation."""
    whiten = np.linalg.inv(root)
    later = np.triu(np.broadcast_to(root[-1], root.shape)) / _unexplained(root)[:, None]
    a, v = (later @ whiten)[:-1] @ scores, whiten[:-1] @ scores
    return a * v - rho[:, None] / 2 * (a * a + v * v)
