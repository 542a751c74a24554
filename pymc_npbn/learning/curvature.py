"""Find the arcs that only make up for the curvature of other arcs.

Outside the Gaussian copula a score is not linear in its parents' scores, so two nodes that are
independent given others keep a small partial correlation. With enough rows it earns an arc.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from pymc_npbn.learning.ranks import normal_scores
from pymc_npbn.learning.saturated import Saturated
from pymc_npbn.learning.search import toggles

_SMALL = 0.25
"""Curvature leaves smaller partial correlations than this."""
_MOST_GIVEN = 6


def spurious_arcs(
    saturated: Saturated, parents: list[list[int]], prices: np.ndarray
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
                gain = -toggles(saturated.pearson, child, list(given))[1][parent] / 2
                if price < gain < _SMALL**2 / 2:
                    straight, curved = _gains(saturated, [child, parent], list(given))
                    if curved < min(price, straight / 2):
                        yield parent, child
                        break


def _gains(saturated: Saturated, pair: list[int], given: list[int]) -> tuple[float, float]:
    """Half the squared correlation of two columns, cleared of others linearly and in curves.

    Cells that the Gaussian copula drew would carry the very correlation that is in doubt, so
    this takes the rows without blanks, and the pair's levels as they are.
    """
    values = saturated.completion.observations.values
    rows = np.flatnonzero(~np.isnan(values[pair + given]).any(axis=0))
    degrees = range(1, 4 if len(given) <= 3 else 3)
    terms = [list(t) for k in degrees for t in combinations_with_replacement(range(len(given)), k)]
    if len(rows) < 20 * len(terms):
        return 0.0, 0.0
    ends = np.array([normal_scores(values[k])[rows] for k in pair])
    scores = saturated.draws[np.ix_(given, rows)]
    line, bounded = np.vstack([np.ones(len(rows)), scores]), np.tanh(scores / 2)

    def gain(basis: np.ndarray) -> float:
        slopes = np.linalg.lstsq(basis @ basis.T, basis @ ends.T)[0]
        products = (ends - slopes.T @ basis).prod(axis=0)
        return float(products.mean() ** 2 / (2 * products.var() + 1e-300))

    return gain(line), gain(np.vstack([line, *(bounded[t].prod(axis=0) for t in terms)]))
