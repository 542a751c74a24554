"""Evidence for a PyMC model, where a margin may be too uncertain to turn values into scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pymc_npbn.errors import about
from pymc_npbn.margins import Margin
from pymc_npbn.spec.evidence import Interval, Point, Quantile, Range, resolve
from pymc_npbn.spec.graph import Graph


@dataclass(frozen=True)
class Place:
    """A place on a margin: a normal score, or a value in the node's units."""

    number: float
    in_units: bool = False


class Limits(NamedTuple):
    """The ends of an interval. None is open."""

    lower: Place | None
    upper: Place | None


UNLIMITED = Limits(None, None)


def places(graph: Graph, given: Mapping[str, Any] | None) -> dict[str, Place | Limits | Range]:
    """Check evidence. Only a functional node keeps its `Range` of values."""
    uncertain = {name for name, margin in graph.margins.items() if margin.parameters}
    found: dict[str, Place | Limits | Range] = {}
    if given is not None and hasattr(given, "items"):
        for name in uncertain.intersection(given.keys()):
            with about(f"node {name!r}"):
                found[name] = _on_uncertain(graph.margins[name], given[name])
        given = {name: stated for name, stated in given.items() if name not in uncertain}
    for name, item in resolve(graph, given).items():
        if isinstance(item, Point):
            found[name] = _point(graph.margins[name], item)
        elif name in graph.margins:
            found[name] = Limits(_end(item.lower), _end(item.upper))
        else:
            found[name] = item
    return {name: item for name, item in found.items() if item != UNLIMITED}


def _point(margin: Margin, point: Point) -> Place:
    """The value, unless it does not tell the quantile: at an atom, or rounded far in a tail."""
    with np.errstate(all="ignore"):
        tells = not margin.discrete and abs(margin.quantile(point.value).score - point.score) < 1e-6
        tells = tells and np.isfinite(margin.log_density(point.value))
    return Place(point.value, in_units=True) if tells else Place(point.score)


def _end(number: float, in_units: bool = False) -> Place | None:
    return Place(number, in_units) if np.isfinite(number) else None


def _place(margin: Margin, stated: Any) -> Place:
    if isinstance(stated, Quantile):
        return Place(float(special.ndtri(stated.q)))
    if stated is None or np.ndim(stated) or np.isnan(x := margin.encode_bound(stated)):
        raise ValueError(f"evidence must be a number, a Quantile or an Interval, got {stated!r}")
    return Place(x, in_units=True)


def _on_uncertain(margin: Margin, stated: Any) -> Place | Limits:
    if not isinstance(stated, Interval):
        place = _place(margin, stated)
        if not np.isfinite(place.number):
            raise ValueError(f"{stated!r} is at the very end of the margin")
        return Limits(place, place) if margin.discrete and place.in_units else place
    lower = Place(-np.inf) if stated.lower is None else _place(margin, stated.lower)
    upper = Place(np.inf) if stated.upper is None else _place(margin, stated.upper)
    one_level = margin.discrete and lower.in_units and lower == upper
    backwards = lower.in_units == upper.in_units and lower.number >= upper.number
    if (backwards and not one_level) or np.inf in (lower.number, -upper.number):
        raise ValueError(f"{stated} is empty or has probability zero")
    return Limits(_end(lower.number, lower.in_units), _end(upper.number, upper.in_units))
