"""Fit arcs of any family, one at a time along the chain of copulas."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pymc_npbn.copulas import Family
from pymc_npbn.errors import about
from pymc_npbn.learning.completion import Completion, inflation, margin_influences
from pymc_npbn.learning.hidden import redraw
from pymc_npbn.learning.pairs import Sample
from pymc_npbn.learning.partial import fit_gaussian
from pymc_npbn.learning.saturated import Saturated
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain, Plan, Planner
from pymc_npbn.plan.planner import Memory
from pymc_npbn.plan.steps import Conditional
from pymc_npbn.spec.graph import Arc, Graph

type Ends = tuple[str, str]
type Stale = dict[tuple[str, frozenset[str]], Conditional]

_CHOOSING, _SETTLING, _AVERAGED = 4, 2, 6
"""Iterations of stochastic EM: that may change families, that settle r, and that are averaged."""


def copies_for(rows: int) -> int:
    """How many completions of a table to carry through stochastic EM."""
    return int(np.clip(24_000 // rows, 4, 32))


class _Reusing(Planner):
    """Keeps approximate parent conditionals from one iteration to the next, as r barely moves."""

    def __init__(self, graph: Graph, memory: Memory, stale: Stale) -> None:
        super().__init__(graph, memory)
        self._stale = stale

    def _resolve(self, target: str, given: tuple[str, ...]) -> Conditional | None:
        key = target, frozenset(given)
        found = self._stale.get(key) or super()._resolve(target, given)
        if found is not None and found.error > 0:
            self._stale[key] = found
        return found


@dataclass
class SequentialFit:
    """Fits a graph's arcs, each from its own list of ``candidates``.

    ``price`` is what the information criterion charges for a parameter, in log-likelihood.
    """

    graph: Graph
    candidates: Mapping[Ends, Sequence[Family]]
    price: float
    memory: Memory = field(default_factory=dict)
    _arcs: dict[Ends, Arc] = field(default_factory=dict)
    _stale: Stale = field(default_factory=dict)

    def run(self, saturated: Saturated, rng: np.random.Generator) -> list[Arc]:
        """The fitted arcs. Hidden cells start as the Gaussian copula drew them."""
        completion = saturated.completion
        for arc in fit_gaussian(self.graph, saturated):
            self._arcs[arc.parent, arc.child] = arc
        if not completion.hidden:
            self._pass(completion, choose=True, measure=True)
            return list(self._arcs.values())
        history = []
        for step in range(-_CHOOSING - _SETTLING, _AVERAGED):
            if step in (-_SETTLING - 2, 0):
                self._stale.clear()
            plan = self._pass(completion, choose=step < -_SETTLING, measure=step == _AVERAGED - 1)
            redraw(plan, completion, rng, sweeps=2)
            history.append([arc.r for arc in self._arcs.values()])
        means = np.mean(history[-_AVERAGED:], axis=0).tolist()
        return [replace(arc, r=r) for arc, r in zip(self._arcs.values(), means, strict=True)]

    def _pass(self, completion: Completion, *, choose: bool, measure: bool) -> Plan:
        """Refit every arc to the table as now completed."""
        planner = _Reusing(self.graph, self.memory, self._stale)
        chain = Chain(planner.plan)
        place = {name: k for k, name in enumerate(completion.observations.names)}
        for name, k in place.items():
            chain.fix(name, Prob.from_score(completion.scores[k]))
        for child in self.graph.order():
            a, arcs, influences = chain[child], [], []
            for blank in self.graph.arcs_into(child):
                ends = blank.parent, child
                arc = self._arcs[ends]
                with about(arc.subject):
                    conditional = planner.conditional(arc.parent, arc.given)
                    assert conditional is not None  # no fitted r is 1 or -1
                    v = chain.get(conditional)
                    sample = Sample(a.lower, v.lower)
                    if completion.copies > 1:
                        sample.drawn_from(arc.family, arc.r, completion.copies)
                    found = sample.select(
                        self.candidates[ends] if choose else [arc.family], self.price
                    )
                arcs.append(replace(arc, family=found.family, r=found.r))
                a = found.family.at(found.r).child_given_parent(a, v)
                if measure:
                    influences.append(sample.influence(found.family, found.r))
            if influences:
                columns = [place[name] for name in (*(arc.parent for arc in arcs), child)]
                errors = _standard_errors(np.array(influences), completion, columns)
                arcs = [replace(arc, standard_error=e) for arc, e in zip(arcs, errors, strict=True)]
            self._arcs.update({(arc.parent, child): arc for arc in arcs})
            planner.add(child, arcs)
        return planner.plan


def _standard_errors(
    influences: np.ndarray, completion: Completion, columns: list[int]
) -> list[float]:
    observations, count = completion.observations, len(influences)
    spread = influences.std(axis=1)
    variance = spread**2 / np.maximum(observations.rows - 2 - np.arange(count), 1)
    if any(k in completion.hidden for k in columns):
        margins = margin_influences(observations, completion.scores, columns)
        scaled = influences / np.maximum(spread, 1e-300)[:, None]
        variance *= inflation(np.vstack([scaled, *margins]), observations.rows)[:count]
    return np.minimum(np.sqrt(variance), 1.0).tolist()
