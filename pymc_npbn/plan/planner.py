"""Compile a specification, resolving each parent conditional by the best method that applies."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from pymc_npbn.copulas import Gaussian
from pymc_npbn.errors import about
from pymc_npbn.plan.linear import Linear, Loadings, merged
from pymc_npbn.plan.separation import Separation
from pymc_npbn.plan.steps import Conditional, Link, Own, Plan, Reversed, Step
from pymc_npbn.spec.correlation import is_random, is_varying
from pymc_npbn.spec.graph import Arc, Graph

type Memory = dict[Hashable, Any]
"""Approximations from earlier compilations, each under a key of all that it depends on."""


def compile_plan(graph: Graph, memory: Memory | None = None) -> Plan:
    """Compile a whole network."""
    missing = [arc.label for arc in graph.arcs if arc.r is None]
    if missing:
        raise ValueError(f"these correlations have no value yet: {'; '.join(missing)}")
    planner = Planner(graph.copy(), memory)
    for name in graph.order():
        planner.add(name, graph.arcs_into(name))
    return planner.plan


def _is_independence(arc: Arc) -> bool:
    return isinstance(arc.r, float) and arc.r == 0 and arc.family.independent_at_zero


class Planner:
    """Builds a plan node by node, parents first, so that fitting can use the part built so far."""

    def __init__(self, graph: Graph, memory: Memory | None = None) -> None:
        self._steps: dict[str, Step] = {}
        self.plan = Plan(graph, self._steps)
        self._memory = {} if memory is None else memory
        self._separation = Separation()
        self._loadings = Loadings(self._steps)
        self._resolved: dict[tuple[str, frozenset[str]], Conditional | None] = {}
        self._nonlinear = self._random = 0  # sets of nodes, as `Separation.ancestry` writes them

    def add(self, name: str, arcs: Sequence[Arc]) -> Step:
        """Add a node whose parents are all there."""
        arcs = list(arcs)
        while arcs and _is_independence(arcs[-1]):
            arcs.pop()
        links = self._links(name, arcs)
        linear = all(
            isinstance(arc.family, Gaussian) and not is_varying(arc.r) for arc in arcs
        ) and all(self._is_linear(arc.parent, arc.given) for arc in arcs[1:])
        step = self._steps[name] = Step(name, tuple(arcs), links, links, linear)

        bit = 1 << (len(self._steps) - 1)
        self._separation.add(name, step.parents)
        self._nonlinear |= 0 if linear else bit
        self._random |= bit if any(is_random(arc.r) for arc in arcs) else 0
        if linear and len(links) > 1 and not step.perfect_arc and not self.is_random([name]):
            step = self._steps[name] = replace(step, chain=(merged(step, self._loadings),))
        return step

    def _links(self, name: str, arcs: Sequence[Arc]) -> tuple[Link, ...]:
        links: list[Link] = []
        before: Conditional = Own(name)
        for arc in arcs:
            with about(arc.subject):
                parent = self.conditional(arc.parent, arc.given)
            reverse = parent
            if parent is not None and not _is_independence(arc):
                pair = arc.family.at(arc.r) if isinstance(arc.r, float) else None
                before = Link(before, parent, pair, arc)
                links.append(before)
                reverse = Reversed(before)
            determined = any(link.perfect for link in links)
            self._resolved[name, frozenset([*arc.given, arc.parent])] = (
                None if determined else before
            )
            self._resolved[arc.parent, frozenset([*arc.given, name])] = (
                None if determined else reverse
            )
            if determined:
                break
        return tuple(links)

    def is_random(self, names: Sequence[str]) -> bool:
        """Whether a random r bears on the joint distribution of these nodes."""
        return bool(self._separation.ancestry(names) & self._random)

    def _is_linear(self, target: str, given: Sequence[str]) -> bool:
        if not self._separation.ancestry([target, *given]) & self._nonlinear:
            return True
        return all(self._steps[n].linear for n in self._separation.factors(target, given))

    def conditional(self, target: str, given: Sequence[str]) -> Conditional | None:
        """F(target | given), or None where the given nodes determine the target."""
        if given and (target, frozenset(given)) not in self._resolved:
            given = self._separation.relevant(target, given)
        if not given:
            return Own(target)
        key = target, frozenset(given)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(target, tuple(given))
        return self._resolved[key]

    def _resolve(self, target: str, given: tuple[str, ...]) -> Conditional | None:
        names = (*given, target)
        if self._is_linear(target, given):
            if self.is_random(names):
                return Linear(names)
            weights = self._loadings.conditional(target, given)
            return None if weights is None else Linear(names, tuple(weights.tolist()))
        if self.is_random(names):
            from pymc_npbn.plan.quadrature import integrated

            return integrated(self.plan, self._separation, target, given)
        raise ValueError(f"F({target} | {', '.join(given)}) has no closed form")
