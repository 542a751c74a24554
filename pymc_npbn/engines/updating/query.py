"""Evidence and interventions on a plan, split into parts that can be sampled independently."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pymc_npbn.engines.updating.gaussian import Reduction, as_root
from pymc_npbn.engines.updating.target import Target, impossible, random_inputs
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Plan
from pymc_npbn.plan.linear import Loadings
from pymc_npbn.plan.steps import Own
from pymc_npbn.spec.evidence import Evidence, Point, Range, resolve

_MOST_KEPT = 48
"""A Gaussian reduction is dense, so with more restricted nodes the sparse original is quicker."""


@dataclass(frozen=True, eq=False)
class Part:
    """Nodes that are independent of the other parts, given the observed values.

    Its ``plan`` holds these ``names``, and their observed parents as roots. With a ``reduction``
    it holds only the nodes that the closed form leaves.
    """

    names: frozenset[str]
    plan: Plan
    reduction: Reduction | None

    def target(self, evidence: Evidence, *aim: Any) -> Target:
        own = {n: item for n, item in evidence.items() if n in self.names or n in self.plan.steps}
        if self.reduction:
            self.reduction.check(own)
        return Target(self.plan, own, *aim)


def intersection(name: str, first: Point | Range | None, second: Point | Range) -> Point | Range:
    """Both statements about one node."""
    match first, second:
        case None, _:
            return second
        case Range() as a, Range() as b if max(a.lower, b.lower) <= min(a.upper, b.upper):
            return Range(max(a.lower, b.lower), min(a.upper, b.upper))
        case Point() as point, Point() as other if abs(point.score - other.score) < 1e-6:
            return point
        case (Point() as point, Range() as span) | (Range() as span, Point() as point):
            if span.lower <= point.score <= span.upper:
                return point
    raise impossible([name])


def at_source(plan: Plan, name: str, item: Point | Range) -> tuple[str, Point | Range]:
    """Pass evidence up arcs of r = 1 or -1, which leave the child no density to weigh."""
    while name in plan.steps and (arc := plan.steps[name].perfect_arc):
        if plan.steps[name].links[0].parent != Own(arc.parent):
            break
        name = arc.parent
        if isinstance(item, Range):
            item = Range(*sorted([item.lower * arc.r, item.upper * arc.r]))
        else:
            score = item.score * arc.r
            item = Point(score, float(plan.graph.margins[name].value(Prob.from_score(score))))
    return name, item


class Query:
    """Checked evidence, and a ``plan`` in which the nodes of ``do`` have lost their parents.

    An intervention is then evidence on a root. One that names a level or an interval draws the
    node from its margin within it.
    """

    def __init__(
        self, plan: Plan, given: Mapping[str, Any] | None, do: Mapping[str, Any] | None
    ) -> None:
        graph = plan.graph
        plan.require_fixed()
        observed = resolve(graph, given)
        for name in do or ():
            if name in graph.functions:
                raise ValueError(f"node {name!r}: intervene on a function's inputs, not on it")
            if given is not None and name in given:
                raise ValueError(f"node {name!r}: it cannot be both observed and set by do")
        self.forced = resolve(graph, do)
        self.stated = observed | self.forced
        self._whole = plan
        cut = self.cut = frozenset(do or ())

        def intervened() -> Plan:
            return Plan(graph, {n: as_root(s) if n in cut else s for n, s in plan.steps.items()})

        self.plan = plan.cached(("do", cut), intervened) if cut else plan
        self.evidence: Evidence = {}
        for name in [n for n in (*plan.steps, *graph.functions) if n in self.stated]:
            source, item = at_source(self.plan, name, self.stated[name])
            self.evidence[source] = intersection(name, self.evidence.get(source), item)

    def parts(self, event: Collection[str] = (), closed_form: bool = True) -> list[Part]:
        """Split the evidence and its ancestors. All the nodes of an event go in the first part."""
        form = tuple((name, self._is_observed(name)) for name in self.evidence)
        key = "parts", form, tuple(event), closed_form
        return self.plan.cached(
            key, lambda: [self._part(names, event, closed_form) for names in self._groups(event)]
        )

    def _is_observed(self, name: str) -> bool:
        return isinstance(self.evidence.get(name), Point)

    def _groups(self, event: Collection[str]) -> list[set[str]]:
        """The connected sets, where an observed value hides a node from its children."""
        plan, linked = self.plan, defaultdict(list)
        named = [*event, *self.evidence]
        for name in (*plan.ancestors(named), *(n for n in named if n not in plan.steps)):
            above = plan.steps[name].parents if name in plan.steps else random_inputs(plan, [name])
            for other in above:
                if not self._is_observed(other):
                    linked[name].append(other)
                    linked[other].append(name)
        groups, constant, seen = [], set(), set()
        for queue in [list(event), *([name] for name in self.evidence)]:
            if queue and queue[0] not in seen:
                seen.update(queue)
                for name in queue:
                    unseen = [other for other in dict.fromkeys(linked[name]) if other not in seen]
                    seen.update(unseen)
                    queue.extend(unseen)
                step = plan.steps.get(queue[0])
                if len(queue) == 1 and step and not step.perfect_arc and queue[0] not in event:
                    constant.add(queue[0])
                else:
                    groups.append(set(queue))
        return [*groups, constant] if constant else groups

    def _part(self, names: set[str], event: Collection[str], closed_form: bool) -> Part:
        whole = self.plan.steps
        read = random_inputs(self.plan, [n for n in names if n not in whole or n in event])
        outside = {p for n in names if n in whole for p in whole[n].parents}.union(read) - names
        steps = {
            n: s if n in names else as_root(s)
            for n, s in whole.items()
            if n in names or n in outside
        }
        plan = Plan(self.plan.graph, steps)

        observed = [name for name in steps if self._is_observed(name)]
        restricted = [name for name in steps if name in self.evidence]
        kept = [n for n in dict.fromkeys([*restricted, *read]) if not self._is_observed(n)]
        helps = any(
            step.perfect_arc or not all(map(self._is_observed, step.parents))
            for step in steps.values()
        )
        if closed_form and helps and plan.gaussian and len(kept) <= _MOST_KEPT:
            loadings = self._whole.cached(Loadings, lambda: Loadings(self._whole.steps))
            reduction = Reduction(plan, loadings, observed, kept)
            return Part(frozenset(names), reduction.plan, reduction)
        return Part(frozenset(names), plan, None)
