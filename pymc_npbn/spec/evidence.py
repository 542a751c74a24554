"""Evidence as users state it, and as normal scores that the chain can use."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real as Number
from typing import Any

import numpy as np
from scipy import special

from pymc_npbn.errors import ImpossibleError, about
from pymc_npbn.margins import Margin
from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.spec.graph import Graph


@dataclass(frozen=True)
class Quantile:
    """A node's value, stated as a quantile of its margin: ``Quantile(0.25)``."""

    q: float

    def __post_init__(self) -> None:
        if not isinstance(self.q, Number) or not 0 <= self.q <= 1:
            raise ValueError(f"a quantile must lie in [0, 1], got {self.q!r}")


@dataclass(frozen=True)
class Interval:
    """A range of a node, ends included. A bound is a value, a level, a `Quantile` or None."""

    lower: Any = None
    upper: Any = None


@dataclass(frozen=True)
class Point:
    """A node observed at a quantile, whose normal ``score`` and encoded ``value`` these are."""

    score: float
    value: float


@dataclass(frozen=True)
class Range:
    """Bounds, infinite where absent: normal scores, or values for a functional node."""

    lower: float
    upper: float


type Stated = Mapping[str, Any] | None
"""Evidence as a user states it: by node a value, a level, a `Quantile` or an `Interval`."""

type Evidence = dict[str, Point | Range]


def resolve(graph: Graph, given: Mapping[str, Any] | None) -> Evidence:
    """Check users' evidence against the margins. A range that excludes nothing is dropped."""
    if given is None:
        return {}
    if not hasattr(given, "items"):
        raise TypeError(f"evidence must map node names to values, got {given!r}")
    evidence: Evidence = {}
    for name, stated in given.items():
        graph.require([name])
        with about(f"node {name!r}"), np.errstate(all="ignore"):
            if name in graph.functions:
                evidence[name] = _on_function(stated)
            else:
                evidence[name] = _on_margin(graph.margins[name], stated)
    return {name: item for name, item in evidence.items() if item != Range(-np.inf, np.inf)}


def _on_function(stated: Any) -> Range:
    if isinstance(stated, bool | np.bool_):
        return Range(0.5, np.inf) if stated else Range(-np.inf, 0.5)
    if not isinstance(stated, Interval):
        raise TypeError("evidence on a functional node must be an Interval, True or False")
    if isinstance(stated.lower, Quantile) or isinstance(stated.upper, Quantile):
        raise TypeError("a functional node has no margin, so give its bounds as values")
    lower = -np.inf if stated.lower is None else float(stated.lower)
    upper = np.inf if stated.upper is None else float(stated.upper)
    if not lower <= upper:
        raise ValueError(f"{stated} is empty")
    return Range(lower, upper)


def _on_margin(margin: Margin, stated: Any) -> Point | Range:
    if isinstance(stated, Interval):
        return _range(margin, stated)
    if isinstance(stated, Quantile):
        if stated.q in (0, 1):
            raise ValueError(f"an observed quantile must lie strictly between 0 and 1: {stated}")
        return Point(float(special.ndtri(stated.q)), float(margin.value(Prob.of(stated.q))))
    x = _number(stated, lambda value: margin.encode([value])[0])
    low, high = margin.support
    if not (low <= x <= high and np.isfinite(x)):
        raise ImpossibleError(f"{stated!r} is outside the margin's support [{low:g}, {high:g}]")
    if margin.discrete:
        return _range(margin, Interval(stated, stated))
    u = margin.quantile(x)
    if np.isinf(_score(u)):
        raise ImpossibleError(
            f"{stated!r} is at the very end of the margin, where no mass lies beyond"
        )
    if margin.log_density(x) == -np.inf:
        raise ImpossibleError(f"{stated!r} has density zero under the margin")
    return Point(float(u.score), x)


def _number(stated: Any, encode: Callable[[Any], float]) -> float:
    if stated is None or np.ndim(stated):
        raise TypeError(f"evidence must be a value, a Quantile or an Interval, got {stated!r}")
    x = float(encode(stated))
    if np.isnan(x):
        raise ValueError("evidence cannot be NaN")
    return x


def _score(u: Prob) -> float:
    """The normal score, infinite where a tail is at its floor rather than merely small."""
    score = float(u.score)
    return score * np.inf if abs(abs(score) + special.ndtri(TINY)) < 1e-9 else score


def _range(margin: Margin, interval: Interval) -> Range:
    low, high = margin.support
    scores = []
    for bound, absent, cdf in [
        (interval.lower, -np.inf, margin.below),
        (interval.upper, np.inf, margin.up_to),
    ]:
        if bound is None:
            scores.append(absent)
        elif isinstance(bound, Quantile):
            scores.append(float(special.ndtri(bound.q)))
        elif low <= (x := _number(bound, margin.encode_bound)) <= high and np.isfinite(x):
            scores.append(_score(cdf(x)))
        else:
            scores.append(np.inf if x >= high else -np.inf)
    if scores[0] > scores[1]:
        raise ValueError(f"{interval} is empty: its bounds are in the wrong order")
    if scores[0] == scores[1]:
        raise ImpossibleError(f"{interval} is empty or has probability zero")
    return Range(*scores)
