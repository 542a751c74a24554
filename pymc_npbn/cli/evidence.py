"""Evidence as it is typed: ``sleep=q0.25``, ``load>400``, ``2<load<=q0.9`` or ``grade=poor``."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from pymc_npbn.errors import about
from pymc_npbn.spec.evidence import Interval, Quantile, Range, resolve
from pymc_npbn.spec.graph import Graph

_FLIPPED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_ORDER, _ANY = r"\s*(<=|>=|<|>)\s*", r"\s*(<=|>=|==|=|<|>)\s*"


def parse_evidence(graph: Graph, statements: Iterable[str] | None) -> dict[str, Any]:
    """Turn statements into the library's evidence. Bounds on one node combine."""
    stated: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for statement in statements or ():
        name, relations = _split(graph, statement.strip())
        stated[name] += relations
    return {name: _combined(graph, name, relations) for name, relations in stated.items()}


def _split(graph: Graph, statement: str) -> tuple[str, list[tuple[str, str]]]:
    """Find the node first, since names and labels may themselves hold ``<`` or ``=``."""
    names = sorted((name for name in graph.names if name in statement), key=len, reverse=True)
    for name in names:
        node = re.escape(name)
        if match := re.fullmatch(f"{node}{_ANY}(.+)", statement):
            return name, [(match[1], match[2])]
        if match := re.fullmatch(f"(.+?){_ORDER}{node}(?:{_ORDER}(.+))?", statement):
            second = [(match[3], match[4])] if match[3] else []
            return name, [(_FLIPPED[match[2]], match[1]), *second]
    if statement.startswith("-") and not re.match(r"-[\d.]", statement):
        raise ValueError(f"no such option: {statement}")
    parts = re.split(_ANY, statement)[::2]
    if len(parts) in (2, 3) and all(parts):
        graph.require([parts[1] if parts[2:] or _is_number(parts[0]) else parts[0]])
    raise ValueError(
        f"cannot read {statement!r} as evidence: write it like sleep=7, sleep=q0.25 or "
        "'2<load<=400', in quotes so that the shell leaves < and > alone"
    )


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"q?[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text, re.IGNORECASE))


def _combined(graph: Graph, name: str, relations: list[tuple[str, str]]) -> Any:
    with about(f"node {name!r}"):
        values = [(sign, _value(graph, name, text)) for sign, text in dict.fromkeys(relations)]
        if any(sign not in _FLIPPED for sign, _ in values):
            if len(values) > 1:
                raise ValueError("it is given a value, so it takes no other value or bound")
            value = values[0][1]
            is_level = name in graph.functions and isinstance(value, float)
            return Interval(value, value) if is_level else value
        lower = [_closed(graph, name, v, sign) for sign, v in values if sign[0] == ">"]
        upper = [_closed(graph, name, v, sign) for sign, v in values if sign[0] == "<"]

    def ends(interval: Interval) -> Any:
        return resolve(graph, {name: interval}).get(name, Range(-math.inf, math.inf))

    return Interval(
        max(lower, key=lambda b: ends(Interval(lower=b)).lower) if lower[1:] else _only(lower),
        min(upper, key=lambda b: ends(Interval(upper=b)).upper) if upper[1:] else _only(upper),
    )


def _only(bounds: list[Any]) -> Any:
    return bounds[0] if bounds else None


def _labels(graph: Graph, name: str) -> tuple[Any, ...]:
    return graph.margins[name].labels or () if name in graph.margins else ()


def _value(graph: Graph, name: str, text: str) -> Any:
    labels = _labels(graph, name)
    for label in labels:
        if text == str(label):
            return label
    if _is_number(text) and text[0] in "qQ":
        return Quantile(float(text[1:]))
    if labels:
        raise ValueError(f"{text!r} is not one of its levels: {', '.join(map(str, labels))}")
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if not _is_number(text):
        raise ValueError(f"{text!r} is neither a number such as 2.5 nor a quantile such as q0.25")
    return float(text)


def _closed(graph: Graph, name: str, bound: Any, sign: str) -> Any:
    """The bound that an `Interval`, whose ends are included, needs for this inequality."""
    if sign.endswith("=") or isinstance(bound, Quantile):
        return bound
    step = 1 if sign == ">" else -1
    if labels := _labels(graph, name):
        if not 0 <= (place := labels.index(bound) + step) < len(labels):
            raise ValueError(f"no level lies {'above' if step > 0 else 'below'} {bound!r}")
        return labels[place]
    if name in graph.margins and not graph.margins[name].has_atoms:
        return bound
    return math.nextafter(bound, step * math.inf)
