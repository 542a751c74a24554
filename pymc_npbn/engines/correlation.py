"""Spearman's correlation of each pair of nodes."""

import numpy as np
import pandas as pd

from pymc_npbn.arguments import positive_share
from pymc_npbn.copulas.gaussian import rank_from_pearson
from pymc_npbn.engines.forward import uniform
from pymc_npbn.engines.latent.pieces import sources
from pymc_npbn.engines.latent.points import SOBOL_DIMENSIONS
from pymc_npbn.errors import AccuracyError
from pymc_npbn.plan import Chain, Plan
from pymc_npbn.plan.linear import Loadings
from pymc_npbn.spec.formula import evaluate_functions
from pymc_npbn.tape import Real, kernel
from pymc_npbn.tape.parallel import in_blocks

_REPLICATES = 8
_AIM, _BUDGET, _WORST = 1e-4, 2**24, 5e-3
"""By default the error is brought down to `_AIM`, or past `_BUDGET` values only to `_WORST`."""
_MOST_POINTS = 2**28


def rank_correlation(plan: Plan, *, tolerance: float | None, threads: int | None) -> pd.DataFrame:
    """`Network.rank_correlation`."""
    if tolerance is not None:
        tolerance = positive_share("tolerance", tolerance)
    matrix, error = plan.cached(
        (rank_correlation, tolerance), lambda: _matrix(plan, tolerance, threads)
    )
    frame = pd.DataFrame(matrix, plan.graph.names, plan.graph.names, copy=True)
    frame.attrs["standard_error"] = error
    return frame


def _matrix(plan: Plan, tolerance: float | None, threads: int | None) -> tuple[np.ndarray, float]:
    matrix = _closed_forms(plan)
    unknown = np.isnan(matrix)
    if not unknown.any():
        return matrix, 0.0
    estimate, error = _estimated(plan, unknown, tolerance, threads)
    return np.where(unknown, estimate, matrix), error


def _closed_forms(plan: Plan) -> np.ndarray:
    """The entries that are known exactly, and NaN elsewhere."""
    graph = plan.graph
    place = {name: k for k, name in enumerate(graph.names)}
    matrix = np.full((len(place), len(place)), np.nan)
    ancestry, gaussian = np.eye(len(place), dtype=np.float32), {}
    for name, step in plan.steps.items():
        ancestry[place[name]] = ancestry[[place[n] for n in (name, *step.parents)]].max(axis=0)
        if step.linear and all(parent in gaussian for parent in step.parents):
            gaussian[name] = place[name]
    for name in graph.functions:
        feeding = [place[n] for n in (name, *sources(graph, [name]))]
        ancestry[place[name]] = ancestry[feeding].max(axis=0)

    loadings, places = Loadings(plan.steps).matrix(list(gaussian)), list(gaussian.values())
    matrix[np.ix_(places, places)] = rank_from_pearson(loadings @ loadings.T)
    if len(gaussian) < len(place):
        matrix[ancestry @ ancestry.T == 0] = 0.0
    for arc in graph.arcs:
        if not arc.given and isinstance(arc.r, float):
            child, parent = place[arc.child], place[arc.parent]
            matrix[child, parent] = matrix[parent, child] = arc.r
    np.fill_diagonal(matrix, 1.0)
    return matrix


def _estimated(
    plan: Plan, unknown: np.ndarray, tolerance: float | None, threads: int | None
) -> tuple[np.ndarray, float]:
    """Double the points of independent scramblings until their estimates agree."""
    from scipy.stats import qmc, rankdata

    graph, width = plan.graph, len(plan.steps)
    inputs = sources(graph, graph.functions)

    def draw(*uniforms: Real) -> list[Real]:
        chain = Chain(plan)
        for name, u in zip(plan.steps, uniforms, strict=True):
            chain.draw(name, uniform(u))
        values = [graph.margins[name].value(chain[name]) for name in inputs]
        return [*(chain[name].lower - 0.5 for name in graph.margins), *values]

    program = kernel(draw, width)
    first, rngs = min(width, SOBOL_DIMENSIONS), np.random.default_rng(0).spawn(_REPLICATES)
    engines = [qmc.Sobol(first, rng=rng) for rng in rngs]
    products = np.zeros((_REPLICATES, *unknown.shape))
    size = 2**14 if graph.functions and width < 100 else 2**12

    def double(which: slice) -> None:
        replicate = which.start
        for _ in range(engines[replicate].num_generated // size or 1):
            rest = rngs[replicate].random((width - first, size))
            results = program(np.vstack([engines[replicate].random(size).T + 2.0**-31, rest]))
            ranks = dict(zip(graph.margins, results, strict=False))
            with np.errstate(all="ignore"):
                values = evaluate_functions(graph, dict(zip(inputs, results[width:], strict=True)))
            for name in graph.functions:
                ranks[name] = (rankdata(np.broadcast_to(values[name], size)) - 0.5) / size - 0.5
            centred = np.array([ranks[name] for name in graph.names])
            products[replicate] += centred @ centred.T

    points = 0
    while points < _MOST_POINTS:
        in_blocks(double, _REPLICATES, 1, threads)
        points = engines[0].num_generated * _REPLICATES
        estimates = np.array([_correlation(product)[unknown] for product in products])
        error = float(np.fmax.reduce(estimates.std(axis=0, ddof=1), initial=0)) / _REPLICATES**0.5
        if error <= (tolerance or (_AIM if points * width < _BUDGET else _WORST)):
            return _correlation(products.sum(axis=0)), error
    raise AccuracyError(f"the rank correlations still have a standard error of {error:.1g}")


def _correlation(products: np.ndarray) -> np.ndarray:
    """NaN for a function that is constant or undefined, which has no ranks."""
    spreads = np.sqrt(products.diagonal())
    with np.errstate(all="ignore"):
        return np.clip(products / np.outer(spreads, spreads), -1, 1)
