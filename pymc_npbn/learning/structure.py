"""Learn a graph, and its parent orders, from data."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from pymc_npbn.arguments import whole_number
from pymc_npbn.errors import about
from pymc_npbn.learning.curvature import spurious_arcs
from pymc_npbn.learning.fitting import Quantifier, pairs_of, skeleton
from pymc_npbn.learning.heuristic import grow_and_prune
from pymc_npbn.learning.observations import require_columns
from pymc_npbn.learning.partial import factor
from pymc_npbn.learning.saturated import Saturated, saturate
from pymc_npbn.learning.search import OrderSearch, Rules, toggles
from pymc_npbn.learning.sequential import Ends
from pymc_npbn.limits import MAX_PARENTS
from pymc_npbn.network import Network


def learn(
    data: Any,
    *,
    method: str = "likelihood",
    order: Sequence[str] | None = None,
    required: Iterable[Any] = (),
    forbidden: Iterable[Any] = (),
    max_parents: int | None = None,
    penalty: float = 1.0,
    copula: Any = "gaussian",
    ordinal: Any = "auto",
    margins: Any = "empirical",
    criterion: str = "bic",
    random_seed: Any = 0,
) -> Network:
    """Find a sparse graph for a table, and fit it.

    Each node's strongest parent comes first. Data seldom fix the direction of every arc, so do
    not read directions as causes: state those that you know.

    Parameters
    ----------
    data
        A table with one column per node.
    method
        ``"likelihood"`` searches for the best penalised likelihood. ``"heuristic"`` is the
        field's: it joins the most correlated pairs, along the order of the columns, until the
        determinant test passes, and then prunes.
    order
        Some or all of the columns. None of them becomes an ancestor of one listed before it.
    required, forbidden
        Arcs, as pairs ``(parent, child)``. Forbid both directions to keep two nodes apart.
    max_parents
        The most parents that a node may have.
    penalty
        Multiplies the price of an arc in the likelihood search. More gives fewer arcs.
    copula, ordinal, margins, criterion, random_seed
        As for `fit`.
    """
    if method not in ("likelihood", "heuristic"):
        raise ValueError(f"method must be 'likelihood' or 'heuristic', got {method!r}")
    if not 0 < penalty < np.inf:
        raise ValueError(f"penalty must be a positive number, got {penalty!r}")
    quantifier = Quantifier(data, copula, ordinal, margins, criterion, random_seed)
    names, rows = quantifier.observations.names, quantifier.observations.rows
    most = MAX_PARENTS if max_parents is None else whole_number("max_parents", max_parents, 0)
    rules = _rules(
        names,
        [] if order is None else [str(name) for name in order],
        pairs_of(required, "required"),
        pairs_of(forbidden, "forbidden"),
        most,
    )
    if rows < len(names) + 2:
        raise ValueError(f"{len(names)} columns need at least {len(names) + 2} rows, got {rows}")
    saturated = saturate(quantifier.observations, quantifier.rng)
    factor(saturated.pearson, names)
    shares = _information_shares(saturated)
    if method == "heuristic":
        worth = max(round(rows * shares.mean() ** 2), len(names) + 2)
        parents = grow_and_prune(saturated.pearson, worth, rules, quantifier.rng)
    else:
        # The extended BIC (Foygel and Drton, 2010) allows for the number of arcs on offer.
        counts = rows * np.outer(shares, shares)
        prices = penalty * (np.log(rows) + 2 * np.log(len(names))) / (2 * counts)
        parents = _search(saturated, prices, rules, quantifier.rng)
    pairs = [
        (names[parent], name)
        for child, name in enumerate(names)
        for parent in _strongest_first(saturated.pearson, child, parents[child])
    ]
    return quantifier.network(pairs, saturated)


def _search(
    saturated: Saturated, prices: np.ndarray, rules: Rules, rng: np.random.Generator
) -> list[list[int]]:
    """Search again, a few times at most, without the pairs that only curvature had joined."""
    search = OrderSearch(saturated.pearson, prices, rules)
    parents = search.run(rng)
    for _ in range(3):
        found = spurious_arcs(saturated, parents, prices)
        spurious = [(p, c) for p, c in found if not rules.required[c] >> p & 1]
        if not spurious:
            break
        for parent, child in spurious:
            search.separate(parent, child)
        parents = search.run(rng)
    return parents


def _rules(
    names: list[str], order: list[str], required: list[Ends], forbidden: list[Ends], most: int
) -> Rules:
    require_columns(names, order, "order")
    require_columns(names, [name for ends in forbidden for name in ends], "forbidden")
    if len(set(order)) < len(order):
        raise ValueError(f"order: it lists {max(order, key=order.count)!r} more than once")
    with about("required"):
        graph = skeleton(names, dict.fromkeys([*pairwise(order), *required]))
    place = {name: k for k, name in enumerate(names)}

    def by_child(pairs: Iterable[Ends]) -> list[int]:
        sets = [0] * len(names)
        for parent, child in pairs:
            sets[place[child]] |= 1 << place[parent]
        return sets

    start, earlier = [place[name] for name in graph.order()], [*pairwise(order), *required]
    rules = Rules(start, by_child(earlier), by_child(required), by_child(forbidden), most)
    for parent, child in required:
        if (parent, child) in forbidden:
            raise ValueError(f"arc {parent!r} -> {child!r}: it is both required and forbidden")
        if rules.required[place[child]].bit_count() > most:
            raise ValueError(f"node {child!r}: it has more required parents than max_parents")
    return rules


def _information_shares(saturated: Saturated) -> np.ndarray:
    """For each column, the share of a complete table's information that is left in this one.

    It is the agreement between two completions on the column's residual given all the others,
    so it also falls where the column's neighbours are hidden.
    """
    size, length = saturated.completion.scores.shape
    if not saturated.completion.hidden:
        return np.ones(size)
    residuals = np.linalg.solve(saturated.pearson, saturated.draws)
    first, last = residuals[:, :length], residuals[:, -length:]
    return np.clip((first * last).mean(axis=1) / (residuals**2).mean(axis=1), 0.01, 1)


def _strongest_first(pearson: np.ndarray, child: int, parents: list[int]) -> list[int]:
    ordered: list[int] = []
    while waiting := [k for k in parents if k not in ordered]:
        ordered.append(min(waiting, key=toggles(pearson, child, ordered)[1].__getitem__))
    return ordered
