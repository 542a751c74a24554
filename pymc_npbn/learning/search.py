"""Find the graph of best penalised likelihood, by searching over orders of the nodes.

This is the best order score search of Andrews and others (2023). An order allows each node its
predecessors as parents; each node in turn moves to the place that scores best. Unlike adding and
removing single arcs, it is seldom trapped by an early arc in the wrong direction.
"""

from dataclasses import dataclass

import numpy as np

_MAX_PASSES, _IDLE_PASSES = 12, 3
_RESTART_BUDGET = 2000
"""Restarts times the square of the number of nodes. Small graphs are cheap to search again."""

type Choice = tuple[float, int]
"""A node's score and its parents."""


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
        self._order, self._forbidden = list(rules.start), list(rules.forbidden)
        self._choices: dict[int, Choice] = {}
        self._cheapest = float(prices.min())

    def separate(self, first: int, second: int) -> None:
        """Allow no arc between two nodes from now on."""
        self._forbidden[first] |= 1 << second
        self._forbidden[second] |= 1 << first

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
            useful = np.flatnonzero((gains > 0) & (len(listed) < self._rules.max_parents))
            additions = useful[np.argsort(-gains[useful])].tolist()
            score = -log_variance / 2 - prices[listed].sum()
            seen[parents] = score, additions, 1 << worst if gain > 1e-12 else 0
        return seen[parents]

    def _select(self, child: int, allowed: int, start: int = 0) -> Choice:
        """Stepwise selection among the allowed nodes, beginning with those in ``start``."""
        allowed &= ~self._forbidden[child]
        parents = start & allowed | self._rules.required[child]
        while True:
            score, additions, move = self._state(child, parents)
            move = move or next((1 << k for k in additions if allowed >> k & 1), 0)
            if not move:
                break
            parents ^= move
        if start and parents.bit_count() == self._rules.max_parents:  # no room to try a swap
            return max((score, parents), self._select(child, allowed))
        return score, parents

    def _take_out(self, node: int) -> tuple[int, int, int]:
        """Remove a node from the order. Returns its place, and the first and last it may take."""
        order, earlier, now = self._order, self._rules.earlier, self._order.index(node)
        del order[now]
        first = max((i + 1 for i, k in enumerate(order) if earlier[node] >> k & 1), default=0)
        last = min((i for i, k in enumerate(order) if earlier[k] >> node & 1), default=len(order))
        return now, first, last

    def _move(self, node: int, rng: np.random.Generator) -> None:
        """Put a node where the graph scores best.

        Ties are broken at random: wandering among equivalent graphs opens ways to better ones.
        """
        now, first, last = self._take_out(node)
        others, choices = self._order[first:last], self._choices
        before = sum(1 << k for k in self._order[:first])
        own, without, with_node = [self._select(node, before)], [], []
        for other in others:
            without.append(self._select(other, before, choices[other][1]))
            with_node.append(self._select(other, before | 1 << node, choices[other][1]))
            before |= 1 << other
            own.append(self._select(node, before, own[-1][1]))
        own[now - first] = max(own[now - first], choices[node])
        losses = [a[0] - b[0] for a, b in zip(without, with_node, strict=True)]
        totals = np.cumsum([0.0, *losses]) + [score for score, _ in own]
        best = int(np.argmax(totals + 1e-6 * self._cheapest * rng.random(len(totals))))
        choices.update(zip(others, without[:best] + with_node[best:], strict=True))
        choices[node] = own[best]
        self._order.insert(first + best, node)

    def _climb(self, passes: int, rng: np.random.Generator) -> float:
        """Move each node in turn until several passes gain next to nothing. Returns the score."""
        before, idle, choices = 0, 0, self._choices
        for node in self._order:
            choices[node] = self._select(node, before)
            before |= 1 << node
        total = sum(score for score, _ in choices.values())
        for _ in range(passes):
            for node in list(self._order):
                self._move(node, rng)
            last, total = total, sum(score for score, _ in choices.values())
            arcs = sum(parents.bit_count() for _, parents in choices.values())
            idle = idle + 1 if total - last < 0.005 * (arcs + 1) * self._cheapest else 0
            if idle == _IDLE_PASSES:
                break
        return total

    def run(self, rng: np.random.Generator) -> list[list[int]]:
        """Each node's parents. The order at the start stands unless another scores better."""
        size = len(self._order)
        best = self._climb(0, rng), list(self._order), dict(self._choices)
        for _ in range(1 + min(_RESTART_BUDGET // size**2, size)):
            if (total := self._climb(_MAX_PASSES, rng)) > best[0] + 1e-3 * self._cheapest:
                best = total, list(self._order), dict(self._choices)
            for node in rng.permutation(size).tolist():
                _, first, last = self._take_out(node)
                self._order.insert(rng.integers(first, last + 1), node)
        _, self._order, choices = best
        return [members(choices[k][1]) for k in range(size)]
