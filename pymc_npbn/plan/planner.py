"""Compile a specification, resolving each parent conditional by the best method that applies."""

from collections.abc import Sequence
from dataclasses import replace

from pymc_npbn.copulas import Gaussian
from pymc_npbn.errors import AccuracyError, about
from pymc_npbn.plan.approximate import Approximator, Memory
from pymc_npbn.plan.attenuation import MOST_AXES
from pymc_npbn.plan.linear import Linear, Loadings, merged
from pymc_npbn.plan.quadrature import integrated
from pymc_npbn.plan.separation import Separation
from pymc_npbn.plan.steps import Conditional, Link, Own, Plan, Reversed, Step, Unused
from pymc_npbn.spec.correlation import is_random, is_varying
from pymc_npbn.spec.graph import Arc, Graph

TOLERANCE = 0.02
"""The most by which an approximation may move an arc's conditional rank correlation."""

_AIM = 0.005
"""An arc that may lose more of its r than this has the loss measured, and made up for."""

_GOOD_TABLE = 0.004
"""No fit would beat a table whose error is less than this."""

_HARMLESS = 2e-4
"""Parent conditionals with less error than this leave their child's margin alone."""


def compile_plan(graph: Graph, memory: Memory | None = None) -> Plan:
    """Compile a whole network. ``memory`` is left with the approximations that it uses."""
    missing = [arc.label for arc in graph.arcs if arc.r is None]
    if missing:
        raise ValueError(f"these correlations have no value yet: {'; '.join(missing)}")
    planner = Planner(graph.copy(), memory, final=True)
    for name in graph.order():
        planner.add(name, graph.arcs_into(name))
    planner.approximator.forget_unused()
    return planner.plan


def _is_independence(arc: Arc) -> bool:
    return isinstance(arc.r, float) and arc.r == 0 and arc.family.independent_at_zero


class Planner:
    """Builds a plan node by node, parents first, so that fitting can use the part built so far.

    A ``final`` plan also has its approximations checked, and their children's margins restored.
    """

    def __init__(self, graph: Graph, memory: Memory | None = None, final: bool = False) -> None:
        self._steps: dict[str, Step] = {}
        self.plan = Plan(graph, self._steps)
        self._final = final
        self._separation = Separation()
        self._loadings = Loadings(self._steps)
        memory = {} if memory is None else memory
        self.approximator = Approximator(self.plan, self._separation, memory)
        self._resolved: dict[tuple[str, frozenset[str]], Conditional | None] = {}
        self._nonlinear = self._random = 0  # sets of nodes, as `Separation.ancestry` writes them

    def add(self, name: str, arcs: Sequence[Arc]) -> Step:
        """Add a node whose parents are all there."""
        arcs = list(arcs)
        while arcs and _is_independence(arcs[-1]):
            arcs.pop()
        links = self._links(name, arcs, Own(name))
        linear = all(self._is_linear_arc(arc) for arc in arcs)
        step = self._steps[name] = Step(name, tuple(arcs), links, links, linear)

        bit = 1 << (len(self._steps) - 1)
        self._separation.add(name, step.parents)
        self._nonlinear |= 0 if linear else bit
        self._random |= bit if any(is_random(arc.r) for arc in arcs) else 0
        if fixed := not self.is_random([name]):
            step = self._steps[name] = self._polished(step)
        self.approximator.finish(step, fixed)
        return step

    def _polished(self, step: Step) -> Step:
        """Merge a linear node's links, or restore the margin of one with approximate links."""
        if step.linear and len(step.links) > 1 and not step.perfect_arc:
            return replace(step, chain=(merged(step, self._loadings),))
        inexact = self._final and step.links and step.links[-1].error > _HARMLESS
        if inexact and (pair := self.approximator.recentring(step)):
            first = Link(Own(step.name), Unused(), pair)
            links = self._links(step.name, step.arcs, first)
            return replace(step, links=links, chain=(first, *links))
        return step

    def _links(self, name: str, arcs: Sequence[Arc], before: Conditional) -> tuple[Link, ...]:
        """Make a node's links, and note the two conditionals that each one provides."""
        links: list[Link] = []
        for arc in arcs:
            with about(arc.subject):
                reverse = parent = self.conditional(arc.parent, arc.given)
                if parent is not None and not _is_independence(arc):
                    before = self._link(before, arc, parent)
                    self._check(before, arc, arcs)
                    links.append(before)
                    reverse = Reversed(before, before.error)
            perfect = bool(links) and links[-1].perfect
            given = frozenset(arc.given)
            self._resolved[name, given | {arc.parent}] = None if perfect else before
            self._resolved[arc.parent, given | {name}] = None if perfect else reverse
            if perfect:
                break
        return tuple(links)

    def _link(self, before: Conditional, arc: Arc, parent: Conditional) -> Link:
        # An error e in a uniform lowers its correlation with anything by at most the share 6 e^2.
        share, error = 6 * parent.error**2, max(before.error, parent.error)
        if not isinstance(arc.r, float):
            return Link(before, parent, None, arc, error, share)
        gain, error_in_r = 1.0, share * abs(arc.r)
        if self._final and error_in_r > _AIM:
            gain, error_in_r = self._gain(arc, arc.r, parent) or (gain, error_in_r)
        return Link(before, parent, arc.family.at(gain * arc.r), arc, error, error_in_r, gain)

    def _gain(self, arc: Arc, r: float, parent: Conditional) -> tuple[float, float] | None:
        """The factor on the copula's r that realises the arc's, and the error that it leaves."""
        if len(arc.given) > MOST_AXES or self.is_random([arc.parent, *arc.given]):
            return None
        axes = [self.conditional(name, arc.given[:k]) for k, name in enumerate(arc.given)]
        loss, error = self.approximator.lost_correlation(arc, parent, [*filter(None, axes)])
        kept = min(1 - loss / r, 1.0)
        return (1 / kept, error / kept) if abs(r) < kept * arc.family.reach[1] else None

    def _check(self, link: Link, arc: Arc, arcs: Sequence[Arc]) -> None:
        if not self._final or link.error_in_r <= TOLERANCE:
            return
        order = self.exact_order([other.parent for other in arcs])
        raise AccuracyError(
            f"F({arc.parent} | {', '.join(arc.given)}) has no closed form, and its best "
            f"approximation is off by {link.parent.error:.2g}, too much to realise this r; "
            + (
                f"the parent order {', '.join(order)} would be exact"
                if order
                else "no order of these parents is exact, so weaken or remove arcs above them, "
                "or make those arcs Gaussian"
            )
        )

    def exact_order(self, parents: Sequence[str]) -> list[str] | None:
        """An order of these parents in which every parent conditional has a closed form."""
        orders: dict[frozenset[str], list[str]] = {frozenset(): []}
        for _ in parents:
            orders = {
                earlier | {name}: [*order, name]
                for earlier, order in list(orders.items())[:200]  # independent parents multiply
                for name in parents
                if name not in earlier and self._is_exact(name, order)
            }
        return orders.get(frozenset(parents))

    def _is_exact(self, target: str, given: Sequence[str]) -> bool:
        given = self._separation.relevant(target, given)
        known = self._resolved.get((target, frozenset(given)))
        return not given or (known and not known.error) or self._is_linear(target, given)

    def is_random(self, names: Sequence[str]) -> bool:
        """Whether a random r bears on the joint distribution of these nodes."""
        return bool(self._separation.ancestry(names) & self._random)

    def _has_fixed_factors(self, target: str, given: Sequence[str]) -> bool:
        """Whether the given nodes screen the target off from every random r."""
        steps = (self._steps[name] for name in self._separation.factors(target, given))
        return not any(
            any(is_random(arc.r) for arc in step.arcs)
            or (len(step.arcs) > 1 and self.is_random(step.parents))
            for step in steps
        )

    def _is_linear_arc(self, arc: Arc) -> bool:
        if not isinstance(arc.family, Gaussian) or is_varying(arc.r):
            return False
        return self._is_linear(arc.parent, arc.given) or not (
            arc.given and self._separation.relevant(arc.parent, arc.given)
        )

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
        fixed = not self.is_random(names) or self._has_fixed_factors(target, given)
        table = self.approximator.tabulated(target, given) if fixed else None
        if table and table.error < _GOOD_TABLE:
            return table
        if self.is_random(names):
            return integrated(self.plan, self._separation, target, given)
        axes = {name: self.conditional(name, given[:k]) for k, name in enumerate(given)}
        free = {name: axis for name, axis in axes.items() if axis is not None}
        flow = self.approximator.fitted(target, list(free), list(free.values()))
        return table if table and flow and table.error < flow.error else flow
