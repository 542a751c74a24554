"""Fixed quasi-random points, and the error of a weighted mean over them."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
from scipy import special

from pymc_npbn.tape.parallel import in_blocks

BATCHES = 8
"""Each consecutive eighth of the points is balanced by itself, so their spread is an error."""

SOBOL_DIMENSIONS = 32
"""Some pairs of later Sobol coordinates are far less even than random numbers, which follow."""

WORKSPACE = 2**19
"""Numbers that one thread works on at a time."""


def normal_points(dimensions: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Points of shape (dimensions, size) with tails heavier than normal, and their log-density.

    An importance weight then fades smoothly at the faces of the cube, where Sobol points do
    badly, and the mean of a heavy-tailed margin is not left to one or two points. The density
    leaves out the powers of 2 pi, which cancel.
    """
    make = _points if dimensions * size <= WORKSPACE else _points.__wrapped__
    return make(dimensions, size)


@lru_cache(16)
def _points(dimensions: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    if dimensions == 1:
        cube = (np.arange(size).reshape(-1, BATCHES).T.reshape(1, size) + 0.5) / size
    else:
        from scipy.stats import qmc

        rng, first = np.random.default_rng(dimensions), min(dimensions, SOBOL_DIMENSIONS)
        cube = np.empty((dimensions, size))
        cube[:first] = qmc.Sobol(first, rng=rng).random(size).T + 2.0**-31
        rng.random(out=cube[first:])
    scores = special.ndtri(cube, out=cube)
    bend = 0.5 / dimensions**0.25  # costs about 7% of the effective size, in any dimension
    log_density = -sum(0.5 * z * z + np.log(np.cosh(bend * z)) for z in scores)
    scores *= bend
    return np.sinh(scores, out=scores) / bend, np.asarray(log_density)


def normalised(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights that sum to one in each row, and the logarithm of what they summed to.

    A row without any weight gets equal ones, and a sum of -inf.
    """
    top = log_weights.max(axis=-1)
    dead = ~np.isfinite(top)
    weights = log_weights - np.where(dead, 0.0, top)[..., None]
    weights[dead] = 0.0
    np.exp(weights, out=weights)
    total = weights.sum(axis=-1)
    weights *= 1 / total[..., None]
    return weights, top + np.log(total)


def effective_size(weights: np.ndarray) -> np.ndarray:
    """Kish's effective number of points, for normalised weights."""
    return 1 / np.vecdot(weights, weights)


def standard_error(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of the weighted mean of ``values`` along the last axis."""
    weights, values = (x.reshape(*x.shape[:-1], BATCHES, -1) for x in (weights, values))
    sums = np.vecdot(weights, values)
    residuals = sums - weights.sum(axis=-1) * sums.sum(axis=-1, keepdims=True)
    return np.sqrt(np.vecdot(residuals, residuals) * BATCHES / (BATCHES - 1))


def refine(
    attempt: Callable[[np.ndarray, int], np.ndarray],
    count: int,
    sizes: Iterable[int],
    width: int,
    threads: int | None,
) -> np.ndarray:
    """Try ever more points on each of ``count`` rows, and return the rows that never passed.

    ``attempt(rows, size)`` says which rows passed, and needs ``width`` numbers per point.
    """
    passed = np.zeros(count, bool)
    for size in sizes:
        rows = np.flatnonzero(~passed)

        def job(block: slice, rows: np.ndarray = rows, size: int = size) -> None:
            with np.errstate(all="ignore"):
                passed[rows[block]] = attempt(rows[block], size)

        in_blocks(job, len(rows), max(1, WORKSPACE // (size * width)), threads)
    return np.flatnonzero(~passed)
