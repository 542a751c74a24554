"""Draws that crowd where a node's tails are decided, by importance sampling."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy import special

from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan.chain import Chain
from pymc_npbn.plan.draws import sobol
from pymc_npbn.plan.steps import Plan
from pymc_npbn.tape import Real, kernel
from pymc_npbn.tape.parallel import run_kernel

_SIZE = 2**16
_ELITE = 4096


def extreme_draws(
    plan: Plan,
    coordinates: Mapping[str, int],
    importance: np.ndarray,
    formula: Callable[[Chain], Sequence[Real]],
) -> np.ndarray:
    """``formula`` of new draws of the nodes in ``coordinates``, times each draw's weight.

    ``importance`` has a row for each tail: how much each of the plan's Sobol draws adds to it.
    A normal is fitted to the innovations that matter to each. The plain one keeps weights bounded.
    """
    from scipy.stats import multivariate_normal

    rng, count = np.random.default_rng(0), len(coordinates)
    elites = np.argpartition(-importance, _ELITE)[:, :_ELITE]
    scores = special.ndtri([sobol(k)[elites] for k in coordinates.values()])
    normals = [multivariate_normal(np.zeros(count))]
    for tail, elite in enumerate(elites):
        z, shares = scores[:, tail], importance[tail, elite]
        covariance = np.cov(z, ddof=0, aweights=shares) + 0.1 * np.eye(count)
        normals.append(multivariate_normal(np.average(z, 1, shares), covariance))
    sizes = [_SIZE // 4, *[_SIZE * 3 // 4 // len(importance)] * len(importance)]
    points = np.vstack([normal.rvs(size, rng) for normal, size in zip(normals, sizes, strict=True)])
    densities = np.array([normal.logpdf(points) for normal in normals])
    weights = special.softmax(densities + np.log(sizes)[:, None], axis=0)[0] * (_SIZE / sizes[0])

    def draw(*innovations: Real) -> Sequence[Real]:
        chain = Chain(plan)
        for name, score in zip(coordinates, innovations, strict=True):
            chain.draw(name, Prob.from_score(score))
        return formula(chain)

    return run_kernel(kernel(draw, count), points.T) * weights
