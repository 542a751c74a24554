"""A compiled network: immutable steps, each with its parent conditionals resolved."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Protocol

from pymc_npbn.copulas import Pair
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.spec.correlation import is_random
from pymc_npbn.spec.graph import Arc, Graph
from pymc_npbn.tape import Real

_ABSENT = object()


class Values(Protocol):
    """What a parent conditional may ask of the run in which it is evaluated."""

    plan: "Plan"
    parameters: Mapping[tuple[str, str], Real]
    notes: dict[Hashable, Any]

    def get(self, conditional: "Conditional") -> Prob: ...

    def pair(self, link: "Link") -> Pair: ...


class Conditional(ABC):
    """A way to compute F(target | given) from the quantiles of the target and the given nodes."""

    method: ClassVar[str]
    error: float = 0.0
    """The measured root-mean-square error; zero for an exact method."""

    @property
    @abstractmethod
    def needs(self) -> tuple["Conditional", ...]:
        """The conditionals whose values `evaluate` reads."""

    @abstractmethod
    def evaluate(self, values: Values) -> Prob: ...


@dataclass(frozen=True)
class Own(Conditional):
    """A node's own quantile, conditioned on nothing."""

    method = "independent"
    name: str

    @property
    def needs(self) -> tuple[Conditional, ...]:
        return ()

    def evaluate(self, values: Values) -> Prob:
        raise LookupError(f"node {self.name!r} has no value yet")


@dataclass(frozen=True)
class Unused(Conditional):
    """The parent's side of a link that reads no parent."""

    method = "independent"

    @property
    def needs(self) -> tuple[Conditional, ...]:
        return ()

    def evaluate(self, values: Values) -> Prob:
        return Prob.of(0.5)


@dataclass(frozen=True, eq=False, repr=False)
class Link(Conditional):
    """One copula of a node's chain. As a conditional it is a_j = h(a_(j-1) | v_j).

    ``pair`` is None where r is not a fixed number, and ``arc`` is None where the link stands
    for no single arc. ``error_in_r`` is how far the arc's realised correlation may be from its r,
    and ``gain`` is the copula's r over the arc's.
    """

    method = "recursion"
    before: Conditional
    parent: Conditional
    pair: Pair | None
    arc: Arc | None = None
    error: float = 0.0
    error_in_r: float = 0.0
    gain: float = 1.0

    @property
    def needs(self) -> tuple[Conditional, ...]:
        return self.before, self.parent

    @property
    def perfect(self) -> bool:
        """Whether r is 1 or -1, so that the child is a function of its parents."""
        return self.arc is not None and isinstance(self.arc.r, float) and abs(self.arc.r) == 1

    def evaluate(self, values: Values) -> Prob:
        return values.pair(self).child_given_parent(*map(values.get, self.needs))


@dataclass(frozen=True)
class Reversed(Conditional):
    """A link's other h-function: F(parent | child, earlier parents)."""

    method = "recursion"
    link: Link
    error: float = 0.0

    @property
    def needs(self) -> tuple[Conditional, ...]:
        return self.link.needs

    def evaluate(self, values: Values) -> Prob:
        return values.pair(self.link).parent_given_child(*map(values.get, self.needs))


@dataclass(frozen=True, eq=False, repr=False)
class Step:
    """How one node follows from its parents.

    Attributes
    ----------
    arcs
        The arcs that have an effect. Those of r = 0 at the end of the order have none.
    links
        One copula per arc, except where it is independence or the parent is already determined.
    chain
        The links that are run. Fixed Gaussian arcs merge into one, and approximate ones gain a
        first link that restores the margin.
    linear
        Whether the node's normal score is linear in its parents' scores and its innovation.
    """

    name: str
    arcs: tuple[Arc, ...]
    links: tuple[Link, ...]
    chain: tuple[Link, ...]
    linear: bool

    @property
    def parents(self) -> tuple[str, ...]:
        return tuple(arc.parent for arc in self.arcs)

    @property
    def smooth(self) -> bool:
        """Whether a gradient sampler can use this node's density."""
        return all(link.arc is None or link.arc.family.smooth for link in self.links)

    @property
    def perfect_arc(self) -> Arc | None:
        """The arc, if any, whose r of 1 or -1 leaves this node without a density."""
        return next((link.arc for link in self.links if link.perfect), None)


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The steps of a network, parents first, with a private copy of its specification."""

    graph: Graph
    steps: Mapping[str, Step]
    _made: dict[Hashable, Any] = field(default_factory=dict, repr=False)

    @property
    def gaussian(self) -> bool:
        """Whether the normal scores are jointly normal."""
        return all(step.linear for step in self.steps.values())

    @cached_property
    def random(self) -> list[Arc]:
        """The arcs whose r is a PyMC variable."""
        return [arc for arc in self.graph.arcs if is_random(arc.r)]

    def require_fixed(self) -> None:
        """Raise if an r or a margin depends on a PyMC variable."""
        if self._unfixed:
            raise ValueError(
                f"{self._unfixed[0]}: it depends on a PyMC variable; use to_pymc or NPBN, "
                "and then PosteriorNetwork"
            )

    @cached_property
    def _unfixed(self) -> list[str]:
        nodes = [f"node {name!r}" for name, m in self.graph.margins.items() if m.parameters]
        return [*(arc.subject for arc in self.random), *nodes]

    def ancestors(self, names: Iterable[str], cut: Iterable[str] = ()) -> list[str]:
        """The random nodes that ``names`` depend on, themselves included, parents first.

        The search does not go above the nodes in ``cut``.
        """
        found, stack, stops = set(), list(names), set(cut)
        while stack:
            name = stack.pop()
            if name not in found:
                found.add(name)
                if name in self.graph.functions:
                    stack.extend(self.graph.functions[name].inputs)
                elif name not in stops:
                    stack.extend(self.steps[name].parents)
        return [name for name in self.steps if name in found]

    def above(self, names: Iterable[str]) -> "Plan":
        """The part that these nodes need. It gives them the same joint distribution."""
        wanted = tuple(names)

        def part() -> Plan:
            graph = self.graph.above(wanted)
            return Plan(graph, {n: step for n, step in self.steps.items() if n in graph.margins})

        return self.cached(("above", frozenset(wanted)), part)

    def cached[T](self, key: Hashable, make: Callable[[], T]) -> T:
        """Keep something derived from this plan, such as a program. The 64 latest are kept."""
        made: T = self._made.get(key, _ABSENT)
        if made is _ABSENT:  # each step is atomic, since threads share a plan
            made = self._made[key] = make()
            for old in list(self._made)[:-64]:
                self._made.pop(old, None)
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        return Plan, (self.graph, self.steps)
