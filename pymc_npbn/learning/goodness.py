"""The Cramer-von Mises distance of each pair of columns from each family."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations

import numpy as np
import pandas as pd

from pymc_npbn.copulas import Family
from pymc_npbn.learning.pairs import Sample
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Kernel, Real, kernel, where

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)


def cramer_von_mises(
    names: Sequence[str], columns: np.ndarray, families: Sequence[Family]
) -> pd.DataFrame:
    """Per pair: Spearman's r and, per family, the sum of (empirical - fitted copula)^2."""
    table = []
    for first, second in combinations(range(len(names)), 2):
        sample = Sample(columns[first], columns[second])
        empirical = dominated(sample.a, sample.v) / (len(sample.a) + 1)
        row = [names[first], names[second], sample.spearman]
        for family in families:
            fitted = copula_cdf(family, sample.estimate(family).r, sample.a, sample.v)
            row.append(float(np.sum((empirical - fitted) ** 2)))
        table.append(row)
    return pd.DataFrame(table, columns=["first", "second", "r", *map(repr, families)])


def dominated(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each point, how many have neither coordinate above its own, in n log^2 n time.

    The points with x at most its own are a prefix in order of x, and a prefix is one block for
    each binary digit of its length.
    """
    n, order = len(x), np.argsort(x)
    lengths = np.searchsorted(x[order], x[order], side="right")
    heights = np.unique(y, return_inverse=True)[1][order]
    counts, places = np.zeros(n, int), np.arange(n)
    for digit in range(n.bit_length()):
        keys = np.sort((places >> digit) * n + heights)
        rows = np.flatnonzero(lengths >> digit & 1)
        block = (lengths[rows] >> digit) - 1
        counts[rows] += np.searchsorted(keys, block * n + heights[rows], "right") - (block << digit)
    result = np.empty(n, int)
    result[order] = counts
    return result


def copula_cdf(family: Family, r: float, a: np.ndarray, v: np.ndarray) -> np.ndarray:
    """C(a, v), as the integral of the h-function over the parent's side."""
    top, weights = np.broadcast_arrays(r, a, v), _WEIGHTS / 2
    inputs = np.array([*top, np.empty(len(a))])
    total = np.zeros(len(a))
    for node, weight in zip((_NODES + 1) / 2, weights, strict=True):
        inputs[3] = node
        total += weight * _integrand(family)(inputs)[0]
    return total


@lru_cache(maxsize=64)
def _integrand(family: Family) -> Kernel:
    def formula(r: Real, a: Real, v: Real, t: Real) -> list[Real]:
        # Strong dependence makes h a step at the diagonal, so the range is split there, and the
        # nodes are drawn towards the ends of each part.
        pair, child = family.at(r), Prob.of(a)
        split = np.minimum(where(r < 0, 1.0 - a, a), v)
        share, slope = t * t * (3.0 - 2.0 * t), 6.0 * t * (1.0 - t)
        total = 0.0
        for start, width in ((0.0, split), (split, v - split)):
            total += width * pair.child_given_parent(child, Prob.of(start + width * share)).lower
        return [total * slope]

    return kernel(formula, 4)
