"""Find the arcs that only make up for the curvature of other arcs.

Outside the Gaussian copula a score is not linear in its parents' scores, so two nodes that are
independent given others keep a small partial correlation. With enough rows it earns an arc.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from pymc_npbn.learning.search import toggles

_SMALL = 0.25
"""Curvature leaves smaller partial correlations than this."""
_MOST_GIVEN = 6


def spurious_arcs(
    pearson: np.ndarray, scores: np.ndarray, parents: list[list[int]], prices: np.ndarray
) -> Iterator[tuple[int, int]]:
    """The arcs that are worth their price given some neighbours, until those may act in curves."""
    neighbours = [set(own) for own in parents]
    for child, own in enumerate(parents):
        for parent in own:
            neighbours[parent].add(child)
    for child, own in enumerate(parents):
        for parent in own:
            others, shared = set(own) - {parent}, neighbours[child] & neighbours[parent]
            sets = [others, shared, others | shared, {*parents[parent]} | shared]
            sets += [{k} for k in shared]
            price = prices[child, parent]
            for given in {tuple(sorted(s)) for s in sets if 0 < len(s) <= _MOST_GIVEN}:
                gain = -toggles(pearson, child, list(given))[1][parent] / 2
                suspect = price < gain < _SMALL**2 / 2
                if suspect and _gain(scores, [child, parent], list(given)) < min(price, gain / 2):
                    yield parent, child
                    break


def _gain(scores: np.ndarray, pair: list[int], given: list[int]) -> float:
    """Half the squared correlation of two columns, each cleared of a smooth function of others."""
    bounded = np.tanh(scores[given] / 2)
    degrees = range(1, 4 if len(given) <= 3 else 3)
    terms = [list(t) for k in degrees for t in combinations_with_replacement(range(len(given)), k)]
    basis = np.vstack([*(bounded[t].prod(axis=0) for t in [[], *terms]), scores[given]])
    slopes = np.linalg.lstsq(basis @ basis.T, basis @ scores[pair].T)[0]
    products = (scores[pair] - slopes.T @ basis).prod(axis=0)
    return float(products.mean() ** 2 / (2 * products.var()))
