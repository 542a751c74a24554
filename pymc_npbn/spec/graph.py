"""Nodes and ordered arcs. Every edit is checked first, so a refused one changes nothing."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

from pymc_npbn.copulas import FAMILIES, Family, get_family
from pymc_npbn.errors import about
from pymc_npbn.limits import MAX_NODES, MAX_PARENTS
from pymc_npbn.margins import Margin
from pymc_npbn.spec.correlation import checked_correlation
from pymc_npbn.tape import Real


def variable_name(name: str) -> str:
    """A node's name in PyMC and ArviZ, which forbid "/": the division slash takes its place."""
    return name.replace("/", "\N{DIVISION SLASH}")


@dataclass(frozen=True)
class Arc:
    """An influence of ``parent`` on ``child``.

    Attributes
    ----------
    r
        Spearman's correlation of the two, given the child's earlier parents.
    family
        The copula family that realises it.
    given
        The child's earlier parents, in order.
    standard_error
        Of ``r``, where it was estimated from data.
    """

    parent: str
    child: str
    r: Any
    family: Family
    given: tuple[str, ...] = ()
    standard_error: float | None = None

    @property
    def copula(self) -> str | Family:
        """The family's name, or the family itself where the name would not rebuild it."""
        name = self.family.name
        return name if name in FAMILIES and self.family == get_family(name) else self.family

    @property
    def label(self) -> str:
        """The correlation in the field's notation, such as ``r(load, rest | duty)``."""
        given = f" | {', '.join(self.given)}" if self.given else ""
        return f"r({self.child}, {self.parent}{given})"

    @property
    def subject(self) -> str:
        """How errors name this arc."""
        return f"arc {self.parent!r} -> {self.child!r}"


@dataclass(frozen=True)
class Function:
    """A node computed from others. ``evaluate`` takes their values by name."""

    name: str
    inputs: tuple[str, ...]
    evaluate: Callable[[Mapping[str, Real]], Real]
    formula: str | None = None


class Graph:
    """The specification of a network."""

    def __init__(self, copula: str | Family = "gaussian") -> None:
        self.default_family = get_family(copula)
        self.margins: dict[str, Margin] = {}
        self.functions: dict[str, Function] = {}
        self._names: dict[str, None] = {}
        self._arcs: dict[tuple[str, str], Arc] = {}
        self._parents: dict[str, tuple[str, ...]] = {}
        self._children: dict[str, dict[str, None]] = {}

    @property
    def names(self) -> list[str]:
        """All nodes, functional ones included, in the order added."""
        return list(self._names)

    @property
    def arcs(self) -> list[Arc]:
        """All arcs, in the order added."""
        return list(self._arcs.values())

    def arcs_into(self, child: str) -> tuple[Arc, ...]:
        """A node's arcs, in conditioning order."""
        return tuple(self._arcs[parent, child] for parent in self._parents[child])

    def arc(self, parent: str, child: str) -> Arc:
        if (parent, child) not in self._arcs:
            raise ValueError(f"arc {parent!r} -> {child!r}: there is no such arc")
        return self._arcs[parent, child]

    def require(self, names: Iterable[str]) -> None:
        """Raise for the first name that is not a node."""
        for name in names:
            if name not in self._names:
                close = get_close_matches(str(name), self.names, n=1)
                hint = f"; did you mean {close[0]!r}?" if close else ""
                raise ValueError(f"unknown node {name!r}{hint}")

    def order(self) -> Iterator[str]:
        """The random nodes with parents first, otherwise in the order added."""
        done: set[str] = set()
        for name in self.margins:
            stack = [name]
            while stack:
                waiting = [p for p in self._parents[stack[-1]] if p not in done]
                stack.extend(reversed(waiting))
                if not waiting and (ready := stack.pop()) not in done:
                    done.add(ready)
                    yield ready

    def add_node(self, name: str, margin: Margin) -> None:
        self._claim(name)
        self.margins[name], self._parents[name], self._children[name] = margin, (), {}

    def set_margin(self, name: str, margin: Margin) -> None:
        self.require([name])
        if name in self.functions:
            raise ValueError(f"node {name!r}: a functional node has no margin")
        self.margins[name] = margin

    def add_function(self, function: Function) -> None:
        with about(f"node {function.name!r}"):
            self.require(function.inputs)
        self._claim(function.name)
        self.functions[function.name] = function

    def _claim(self, name: str) -> None:
        if not isinstance(name, str) or not name.strip():
            raise ValueError(f"node {name!r}: a name must be text that is not blank")
        if name in self._names:
            raise ValueError(f"node {name!r}: it already exists")
        if len(self._names) >= MAX_NODES:
            raise ValueError(f"node {name!r}: a network holds at most {MAX_NODES:,} nodes")
        self._names[name] = None

    def add_arc(
        self,
        parent: str,
        child: str,
        r: Any,
        copula: str | Family | None = None,
        standard_error: float | None = None,
    ) -> None:
        with about(f"arc {parent!r} -> {child!r}"):
            self._check_ends(parent, child)
            given = self._parents[child]
            family = self.default_family if copula is None else get_family(copula)
            r = checked_correlation(r, given, family)
        self._arcs[parent, child] = Arc(parent, child, r, family, given, standard_error)
        self._parents[child] += (parent,)
        self._children[parent][child] = None

    def _check_ends(self, parent: str, child: str) -> None:
        self.require([parent, child])
        for name in (parent, child):
            if name in self.functions:
                raise ValueError(f"{name!r} is a functional node, which takes no arcs")
        if parent == child:
            raise ValueError("a node cannot be its own parent")
        if (parent, child) in self._arcs:
            raise ValueError("it already exists; use set_arc to change it")
        if len(self._parents[child]) >= MAX_PARENTS:
            raise ValueError(f"a node has at most {MAX_PARENTS} parents")
        if path := self._path(child, parent):
            raise ValueError(f"it would close the cycle {' -> '.join([*path, child])}")

    def _path(self, start: str, end: str) -> list[str]:
        previous, stack = {start: start}, [start]
        while stack and end not in previous:
            name = stack.pop()
            unseen = [child for child in self._children[name] if child not in previous]
            previous.update(dict.fromkeys(unseen, name))
            stack.extend(unseen)
        path = [end] if end in previous else []
        while path and path[0] != start:
            path.insert(0, previous[path[0]])
        return path

    def set_arc(self, parent: str, child: str, r: Any, copula: str | Family | None) -> None:
        arc = self.arc(parent, child)
        with about(arc.subject):
            family = arc.family if copula is None else get_family(copula)
            r = checked_correlation(arc.r if r is None else r, arc.given, family)
        self._arcs[parent, child] = Arc(parent, child, r, family, arc.given)

    def _without(self, parent: str, child: str) -> list[Arc]:
        """The child's other arcs, no longer conditioned on ``parent``."""
        arcs = []
        for arc in self.arcs_into(child):
            if arc.parent != parent:
                given = tuple(name for name in arc.given if name != parent)
                with about(f"{arc.subject} needs the arc from {parent!r}"):
                    checked_correlation(arc.r, given, arc.family)
                arcs.append(replace(arc, given=given))
        return arcs

    def _remove_arcs(self, pairs: list[tuple[str, str]]) -> None:
        for arcs in [self._without(*pair) for pair in pairs]:
            self._arcs.update({(arc.parent, arc.child): arc for arc in arcs})
        for parent, child in pairs:
            del self._arcs[parent, child], self._children[parent][child]
            self._parents[child] = tuple(name for name in self._parents[child] if name != parent)

    def remove_arc(self, parent: str, child: str) -> None:
        self.arc(parent, child)
        self._remove_arcs([(parent, child)])

    def remove_node(self, name: str) -> None:
        self.require([name])
        for function in self.functions.values():
            if name in function.inputs:
                raise ValueError(f"node {name!r}: the function {function.name!r} uses it")
        if self.functions.pop(name, None) is None:
            self._remove_arcs([(name, child) for child in self._children[name]])
            for parent in self._parents.pop(name):
                del self._arcs[parent, name], self._children[parent][name]
            del self.margins[name], self._children[name]
        del self._names[name]

    def above(self, names: Iterable[str]) -> "Graph":
        """A copy with only these nodes and their ancestors."""
        kept, stack = set(), list(names)
        self.require(stack)
        while stack:
            if (name := stack.pop()) not in kept:
                kept.add(name)
                function = self.functions.get(name)
                stack.extend(function.inputs if function else self._parents[name])
        other = self.copy()
        for name in reversed([*self.order(), *self.functions]):
            if name not in kept:
                other.remove_node(name)
        return other

    def copy(self) -> "Graph":
        """A specification that can be edited without changing this one."""
        other = Graph(self.default_family)
        other.margins, other.functions = dict(self.margins), dict(self.functions)
        other._names, other._arcs = dict(self._names), dict(self._arcs)
        other._parents = dict(self._parents)
        other._children = {name: dict(children) for name, children in self._children.items()}
        return other
