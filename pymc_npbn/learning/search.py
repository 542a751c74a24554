"""Find the graph of best penalised likelihood, by searching over orders of the nodes.

This is the best order score search of Andrews and others (2023). An order allows each node its
predecessors as parents; each node in turn moves to the place that scores best. Unlike adding and
removing single arcs, it is seldom trapped by an early arc in the wrong direction.
"""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

_TOLERANCE = 1e-6
_MAX_PASSES = 20


@dataclass(frozen=True)
class Rules:
    """What a graph must obey. Nodes are numbers, and a set of them is an integer's bits.

    Attributes
    ----------
    start
        An order of the nodes that obeys ``earlier``.
    earlier, required, forbidden
        For each node: those that must precede it, must be its parents, and must not be.
    """

    start: list[int]
    earlier: list[int]
    required: list[int]
    forbidden: list[int]
    max_parents: int


def members(bits: int) -> list[int]:
    """The nodes in a set."""
    found = []
    while bits:
        found.append((bits & -bits).bit_length() - 1)
        bits &= bits - 1
    return found


def toggles(pearson: np.ndarray, child: int, parents: list[int]) -> tuple[float, np.ndarray]:
    """A child's log residual variance, and its change if each node joins or leaves the parents."""
    rows = pearson[parents]
    inverse = np.linalg.inv(rows[:, parents])
    slopes = inverse @ rows
    variances = 1 - (rows * slopes).sum(axis=0)
    own = variances[child]
    change = (pearson[child] - rows[:, child] @ slopes) ** 2 / np.maximum(variances, 1e-300)
    change[parents] = -(slopes[:, child] ** 2) / inverse.diagonal()
    change[child] = 0.0
    return float(np.log(own)), np.log1p(-np.minimum(change / own, 1 - 1e-16))


class OrderSearch:
    """``prices[child, parent]`` is what an arc must gain in log-likelihood per row."""

    def __init__(self, pearson: np.ndarray, prices: np.ndarray, rules: Rules) -> None:
        self._pearson, self._prices, self._rules = pearson, prices, rules
        self._seen: list[dict[int, tuple[float, list[int], int]]] = [{} for _ in pearson]

    def _state(self, child: int, parents: int) -> tuple[float, list[int], int]:
        """The score of a set of parents, the additions that raise it, and the best removal."""
        seen = self._seen[child]
        if parents not in seen:
            listed, prices = members(parents), self._prices[child]
            log_variance, changes = toggles(self._pearson, child, listed)
            gains = -changes / 2 - prices
            removals = (-changes[listed] / 2 + prices[listed]).tolist()
            required = self._rules.required[child]
            free = [(g, k) for g, k in zip(removals, listed, strict=True) if not required >> k & 1]
            gain, worst = max(free, default=(0.0, 0))
            useful = np.flatnonzero(gains > 0) if len(listed) < self._rules.max_parents else []
            additions = [int(useful[k]) for k in np.argsort(-gains[useful])]
            score = -log_variance / 2 - prices[listed].sum()
            seen[parents] = score, additions, 1 << worst if gain > 1e-12 else 0
        return seen[parents]

    def _select(self, child: int, allowed: int) -> tuple[float, int]:
        """The score and the parents that stepwise selection finds among the allowed nodes."""
        parents = self._rules.required[child]
        allowed &= ~self._rules.forbidden[child]
        while True:
            score, additions, move = self._state(child, parents)
            move = move or next((1 << k for k in additions if allowed >> k & 1), 0)
            if not move:
                return score, parents
            parents ^= move

    def _best_place(self, node: int, others: list[int], now: int) -> int:
        """Where among the others a node scores best; ``now`` unless somewhere is better."""
        earlier, bit = self._rules.earlier, 1 << node
        first = max((i + 1 for i, k in enumerate(others) if earlier[node] >> k & 1), default=0)
        last = min((i for i, k in enumerate(others) if earlier[k] & bit), default=len(others))
        before, passed, totals = sum(1 << k for k in others[:first]), 0.0, []
        for other in others[first:last]:
            totals.append(passed + self._select(node, before)[0])
            passed += self._select(other, before)[0] - self._select(other, before | bit)[0]
            before |= 1 << other
        totals.append(passed + self._select(node, before)[0])
        best = int(np.argmax(totals))
        worthwhile = totals[best] > totals[now - first] + _TOLERANCE * self._prices.min()
        return first + best if worthwhile else now

    def run(self) -> list[list[int]]:
        """Each node's parents."""
        order = list(self._rules.start)
        for _ in range(_MAX_PASSES):
            previous = list(order)
            for node in previous:
                now = order.index(node)
                order.remove(node)
                order.insert(self._best_place(node, order, now), node)
            if order == previous:
                break
        allowed = dict(zip(order, accumulate((1 << k for k in order), initial=0), strict=False))
        return [members(self._select(k, allowed[k])[1]) for k in range(len(order))]
