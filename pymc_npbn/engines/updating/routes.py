"""How far a draw is from satisfying bounds on functions, along each way of satisfying them.

A formula such as ``load > strength or leak > 3`` is flat almost everywhere, so its value cannot
guide a search. Its trace can: it shows two routes, at distances ``strength - load`` and
``3 - leak``. Searching along all routes finds each failure region, whatever its units. Routes
only guide: whether a draw satisfies the bounds is always decided by the functions' values.
"""

from collections.abc import Iterable
from functools import reduce
from math import inf, nextafter

import numpy as np

from pymc_npbn.tape import Real, Var

type Routes = list[Real]
"""Distances, any one of which may come to zero. An empty list cannot be satisfied."""

_MOST = 256
_DEEPEST = 150
_ABOVE_ZERO = nextafter(0.0, 1.0)


def routes(bounded: Iterable[tuple[Real, float, float]]) -> Routes:
    """The routes to having every (value, lower, upper) within its bounds."""
    reader = _Reader()
    return reduce(_both, [reader.within(*item, 0) for item in bounded], [0.0])


def _certain(options: Routes) -> bool:
    return any(isinstance(option, float) and option == 0 for option in options)


def _nearest(options: Routes) -> Routes:
    return [reduce(np.minimum, options)]


def _either(first: Routes, second: Routes) -> Routes:
    options = list(({id(option): option for option in first + second}).values())
    return [0.0] if _certain(options) else options if len(options) <= _MOST else _nearest(options)


def _both(first: Routes, second: Routes) -> Routes:
    few, many = sorted([first, second], key=len)
    if len(few) > 1 and len(few) * len(many) > _MOST // 4:
        few = _nearest(few)
    return [a + b for a in few for b in many]


def _operands(x: Var) -> tuple[str, list[Real]]:
    op, reads, _ = x.tape.nodes[x.index]
    nodes = [x.tape.nodes[k] for k in reads]
    pairs = zip(reads, nodes, strict=True)
    return op, [node[2] if node[0] == "constant" else Var(x.tape, k) for k, node in pairs]


def _outside(x: Real, low: float, high: float) -> Routes:
    gaps = [low - x] * (low > -inf) + [x - high] * (high < inf)
    return [reduce(np.maximum, gaps, 0.0)]


class _Reader:
    """Follows bounds on a result back through the operations that made it."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, float, float], Routes] = {}

    def within(self, x: Real, low: float, high: float, depth: int) -> Routes:
        if not low <= high:
            return []
        if isinstance(x, float):
            return [0.0] if low <= x <= high else []
        if not isinstance(x, Var) or depth > _DEEPEST or (low, high) == (-inf, inf):
            return _outside(x, low, high)
        key = x.index, low, high
        if key not in self._known:
            found = self._through(*_operands(x), low, high, depth + 1)
            self._known[key] = _outside(x, low, high) if found is None else found
        return self._known[key]

    def _through(
        self, op: str, operands: list[Real], low: float, high: float, depth: int
    ) -> Routes | None:
        match op, operands:
            case "less" | "less_equal" | "equal", [a, b]:
                outcomes = [outcome for outcome in (True, False) if low <= outcome <= high]
                if len(outcomes) != 1:
                    return [0.0] if outcomes else []
                return self._comparison(op, a, b, outcomes[0], depth)
            case "where", [yes, no, test]:
                return self._branches(yes, no, test, low, high, depth)
            case "maximum" | "minimum", _:
                rising, falling = (_either, _both) if op == "maximum" else (_both, _either)
                above = rising(*[self.within(x, low, inf, depth) for x in operands])
                return _both(above, falling(*[self.within(x, -inf, high, depth) for x in operands]))
            case "add", [Var() as rest, truth] if self._is_truth(truth, depth):
                return self._counted(rest, truth, low, high, depth)
            case "absolute", [x] if low > 0:
                return _either(self.within(x, low, high, depth), self.within(x, -high, -low, depth))
        return self._rescaled(op, operands, low, high, depth)

    def _branches(
        self, yes: Real, no: Real, test: Real, low: float, high: float, depth: int
    ) -> Routes:
        # Where one branch always satisfies the bounds, the other needs no condition.
        yes, no = self.within(yes, low, high, depth), self.within(no, low, high, depth)
        if _certain(yes) and _certain(no):
            return [0.0]
        taken = [0.0] if _certain(no) or not yes else self._unequal(test, 0.0, depth)
        passed = [0.0] if _certain(yes) or not no else self.within(test, 0.0, 0.0, depth)
        return _either(_both(taken, yes), _both(passed, no))

    def _rescaled(
        self, op: str, operands: list[Real], low: float, high: float, depth: int
    ) -> Routes | None:
        match op, operands:
            case "negative", [x]:
                slope, shift = -1.0, 0.0
            case "add", [float(shift), x] | [x, float(shift)]:
                slope = 1.0
            case "subtract", [float(shift), x]:
                slope = -1.0
            case "multiply", [float(slope), x] | [x, float(slope)] if slope:
                shift = 0.0
            case "divide", [x, float(divisor)] if 0 < abs(divisor) < inf:
                slope, shift = 1 / divisor, 0.0
            case _:
                return None
        ends = sorted((end - shift) / slope for end in (low, high))
        # Rounding must not turn a strict bound, such as 1 - x < 0, into one that is not.
        first, last = (
            end if low <= slope * end + shift <= high else nextafter(end, inwards)
            for end, inwards in zip(ends, (inf, -inf), strict=True)
        )
        return self.within(x, first, last, depth)

    def _is_truth(self, x: Real, depth: int) -> bool:
        """Whether x can only be 0 or 1."""
        gaps = [(-inf, -_ABOVE_ZERO), (_ABOVE_ZERO, nextafter(1, 0)), (nextafter(1, 2), inf)]
        plain = isinstance(x, Var) and _operands(x)[0] != "add"
        return plain and not any(self.within(x, *gap, depth) for gap in gaps)

    def _counted(self, rest: Real, truth: Real, low: float, high: float, depth: int) -> Routes:
        """A count of failures, as in a k-out-of-n system."""
        counts = self.within(truth, 1.0, 1.0, depth) if low > -inf else [0.0]
        spared = self.within(truth, 0.0, 0.0, depth) if high < inf else [0.0]
        with_it = _both(counts, self.within(rest, low - 1, high - 1, depth))
        return _either(with_it, _both(spared, self.within(rest, low, high, depth)))

    def _comparison(self, op: str, a: Real, b: Real, outcome: bool, depth: int) -> Routes:
        if op == "equal":
            if isinstance(a, Var) and isinstance(b, Var) and a.index == b.index:  # a test for NaN
                return [0.0] if outcome else []
            x, c = (
                (b, a) if isinstance(a, float) else (a, b) if isinstance(b, float) else (a - b, 0.0)
            )
            return self.within(x, c, c, depth) if outcome else self._unequal(x, c, depth)
        strict = (op == "less") == outcome
        a, b = (a, b) if outcome else (b, a)
        if isinstance(b, float):
            return self.within(a, -inf, nextafter(b, -inf) if strict else b, depth)
        if isinstance(a, float):
            return self.within(b, nextafter(a, inf) if strict else a, inf, depth)
        return _outside(b - a, _ABOVE_ZERO if strict else 0.0, inf)

    def _unequal(self, x: Real, c: float, depth: int) -> Routes:
        below = self.within(x, -inf, nextafter(c, -inf), depth)
        return _either(below, self.within(x, nextafter(c, inf), inf, depth))
