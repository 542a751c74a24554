"""Fit arcs of any family, one at a time along the chain of copulas."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from pymc_npbn.copulas import Family
from pymc_npbn.errors import about
from pymc_npbn.learning.completion import Completion
from pymc_npbn.learning.hidden import observed_chain, redraw
from pymc_npbn.learning.pairs import MAX_R, Sample
from pymc_npbn.learning.partial import fit_gaussian
from pymc_npbn.learning.saturated import Saturated
from pymc_npbn.learning.uncertainty import widened
from pymc_npbn.plan import Plan, Planner
from pymc_npbn.plan.planner import Memory
from pymc_npbn.plan.steps import Conditional
from pymc_npbn.spec.graph import Arc, Graph

type Ends = tuple[str, str]
type Stale = dict[tuple[str, frozenset[str]], Conditional]

_ROUND, _MOST_ROUNDS = 6, 10
"""Stochastic EM runs in rounds of iterations, until two rounds' means agree."""
_MOMENTUM = 0.5
"""EM creeps where much is hidden. Adding this share of the last step is stable at any rate."""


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
    _moves: dict[Ends, float] = field(default_factory=dict)
    _stale: Stale = field(default_factory=dict)

    def run(self, saturated: Saturated, rng: np.random.Generator) -> list[Arc]:
        """The fitted arcs. Hidden cells start as the Gaussian copula drew them."""
        completion, start = saturated.completion, fit_gaussian(self.graph, saturated)
        self._arcs = {(arc.parent, arc.child): arc for arc in start}
        if not completion.hidden:
            self._pass(completion, choose=True, measure=True)
            return list(self._arcs.values())
        noise = np.array([arc.standard_error for arc in start])
        last = np.full(len(start), np.inf)
        for count in range(_MOST_ROUNDS):
            history = []
            for step in range(_ROUND):
                choose = step == 0 or (count == 0 and step % 2 == 0)
                if step == 0 and count in (1, 3):
                    self._stale.clear()
                redraw(self._pass(completion, choose=choose), completion, rng, sweeps=2)
                history.append([arc.r for arc in self._arcs.values()])
            means = np.mean(history, axis=0)
            if (abs(means - last) < 0.6 * noise).all():
                break
            last = means
        self._pass(completion, measure=True)
        return [
            replace(arc, r=r) for arc, r in zip(self._arcs.values(), means.tolist(), strict=True)
        ]

    def _pass(self, completion: Completion, *, choose: bool = False, measure: bool = False) -> Plan:
        """Refit every arc to the table as now completed."""
        planner = _Reusing(self.graph, self.memory, self._stale)
        chain = observed_chain(planner.plan, completion.observations.names, completion.scores)
        fitted, influences, rows = [], {}, completion.observations.rows
        for child in self.graph.order():
            a, terms = chain[child], []
            arcs: list[Arc] = []
            for blank in self.graph.arcs_into(child):
                with about(blank.subject):
                    conditional = planner.conditional(blank.parent, blank.given)
                    assert conditional is not None  # no fitted r is 1 or -1
                    v = chain.get(conditional)
                    sample = Sample(a.lower, v.lower)
                    arc = self._refit((blank.parent, child), sample, completion.copies, choose)
                if measure:
                    terms.append(sample.influence(arc.family, arc.r))
                    error = terms[-1].std() / np.sqrt(rows - 2 - len(arcs))
                    arc = replace(arc, standard_error=min(float(error), 1.0))
                arcs.append(arc)
                a = arc.family.at(arc.r).child_given_parent(a, v)
            if terms and completion.hidden:
                influences[child] = np.array(terms)
            planner.add(child, arcs)
            fitted += arcs
        if measure:
            fitted = widened(fitted, influences, completion, completion.scores)
        self._arcs.update({(arc.parent, arc.child): arc for arc in fitted})
        return planner.plan

    def _refit(self, ends: Ends, sample: Sample, copies: int, choose: bool) -> Arc:
        arc = self._arcs[ends]
        families = self.candidates[ends] if choose else [arc.family]
        if copies > 1 and len(families) > 1:
            observed = sample.as_observed(arc.family, arc.r, copies)
            families = [observed.select(families, self.price).family]
        found = sample.select(families, self.price)
        if ends not in self._moves or found.family != arc.family:
            self._moves[ends] = 0.0
            return replace(arc, family=found.family, r=found.r)
        x = np.arctanh(found.r) + _MOMENTUM * self._moves[ends]
        self._moves[ends] = x - np.arctanh(arc.r)
        return replace(arc, r=float(np.clip(np.tanh(x), -MAX_R, MAX_R)))
