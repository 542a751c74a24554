"""Split a row's integral into independent pieces."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from pymc_npbn.plan import Plan
from pymc_npbn.spec.graph import Graph


@dataclass(frozen=True)
class Piece:
    """Some factors of formula 2, and the evidence that they read.

    Attributes
    ----------
    factors
        The nodes whose densities, given their parents, are multiplied. Parents come first.
    points, ranges
        The nodes whose quantiles the row fixes, and those whose quantiles it only bounds.
    targets
        The nodes to be summarised.
    inputs
        The observed nodes whose values feed functional targets.
    """

    factors: tuple[str, ...]
    points: tuple[str, ...]
    ranges: tuple[str, ...]
    targets: tuple[str, ...] = ()
    inputs: tuple[str, ...] = ()


def sources(graph: Graph, names: Iterable[str]) -> list[str]:
    """The random nodes from which ``names`` are computed. A random node is its own source."""
    queue = list(dict.fromkeys(names))
    seen = set(queue)
    for name in queue:
        if name in graph.functions:
            queue += [other for other in graph.functions[name].inputs if other not in seen]
            seen.update(graph.functions[name].inputs)
    return [name for name in queue if name not in graph.functions]


class Pattern:
    """The set of nodes that a row observes."""

    def __init__(self, plan: Plan, observed: Sequence[str]) -> None:
        self.plan, self.observed = plan, set(observed)
        margins = plan.graph.margins
        self.points = tuple(name for name in observed if not margins[name].discrete)
        self.ranges = tuple(name for name in observed if margins[name].discrete)

    @cached_property
    def weighed(self) -> set[str]:
        """The evidence and its ancestors. The factors of all other nodes integrate to one."""
        return set(self.plan.ancestors(self.observed))

    def factors(self, latent: Iterable[str]) -> set[str]:
        """The factors that are tied to these latent nodes, directly or through other ones."""
        _, parents, children = self.plan.cached(Pattern, lambda: _relatives(self.plan))
        queue, found = list(latent), set()
        seen = {*queue, *self.points}
        for name in queue:
            for factor in (name, *children[name]):
                if factor not in found and (factor == name or factor in self.weighed):
                    found.add(factor)
                    unseen = [other for other in (factor, *parents[factor]) if other not in seen]
                    seen.update(unseen)
                    queue += unseen
        return found

    def piece(self, factors: set[str], targets: Sequence[str] = ()) -> Piece:
        order, parents, _ = self.plan.cached(Pattern, lambda: _relatives(self.plan))
        read = factors.union(*(parents[name] for name in factors))
        return Piece(
            tuple(sorted(factors, key=order.__getitem__)),
            tuple(sorted(read.intersection(self.points), key=order.__getitem__)),
            tuple(sorted(read.intersection(self.ranges), key=order.__getitem__)),
            tuple(targets),
            tuple(name for name in sources(self.plan.graph, targets) if name in self.observed),
        )


def _relatives(plan: Plan) -> tuple[dict[str, int], dict[str, tuple], dict[str, list[str]]]:
    parents = {name: step.parents for name, step in plan.steps.items()}
    children: dict[str, list[str]] = {name: [] for name in parents}
    for name, own in parents.items():
        for parent in own:
            children[parent].append(name)
    return {name: k for k, name in enumerate(parents)}, parents, children


def drawn(plan: Plan, piece: Piece) -> list[str]:
    """The dimensions of a piece's integral. An ordinal leaf has a closed form, and is not one."""
    parents = {parent for name in piece.factors for parent in plan.steps[name].parents}
    closed = {*piece.points, *(name for name in piece.ranges if name not in parents)}
    return [name for name in piece.factors if name not in closed]
