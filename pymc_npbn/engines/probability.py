"""The probability of an event given evidence, however small, with its standard error."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_npbn.arguments import positive_share
from pymc_npbn.engines.updating import splitting
from pymc_npbn.engines.updating.diagnostics import Tally
from pymc_npbn.engines.updating.importance import Search, Undefined, integral, is_enough
from pymc_npbn.engines.updating.mixture import Mixture
from pymc_npbn.engines.updating.query import Part, Query, at_source, intersection
from pymc_npbn.engines.updating.run import Escalate, Run
from pymc_npbn.engines.updating.target import Target
from pymc_npbn.engines.updating.weights import bounds
from pymc_npbn.errors import ConvergenceError, ImpossibleError, about
from pymc_npbn.numerics.prob import Prob, between
from pymc_npbn.plan import Plan
from pymc_npbn.spec.evidence import Evidence, Interval, Point, Quantile, Range, Stated, resolve
from pymc_npbn.spec.expression import Expression
from pymc_npbn.spec.formula import make_function

_COMMON = 0.3
"""An event this likely is simply counted among draws given the evidence."""

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Probability:
    """An estimate, which lies within two standard errors of the truth about 95% of the time.

    Attributes
    ----------
    method
        ``"exact"``, ``"importance"`` or ``"smc"``; or ``"search"`` for a value of 0 where no
        draw in the event could be found. The standard error then says how far the search got.
    """

    value: float
    standard_error: float
    method: str

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        return f"{self.value:.4g} (standard error {self.standard_error:.2g}, {self.method})"


def probability(
    plan: Plan,
    event: Mapping[str, Any] | str,
    given: Stated,
    *,
    do: Stated,
    rtol: float,
    random_seed: Any,
    progressbar: bool,
) -> Probability:
    """`Network.probability`."""
    rtol = positive_share("rtol", rtol)
    if isinstance(event, str):
        plan, event = _with_condition(plan, event)
    if not hasattr(event, "items"):
        raise TypeError(f"an event maps node names to intervals, or is a formula; got {event!r}")
    query = Query(plan, given, do)
    ranges = _open_question(query, event)
    try:
        with Run(random_seed, progressbar) as run:
            parts = query.parts(ranges or ())
            for part in parts[bool(ranges) :]:
                _require_possible(part.target(query.evidence), run)
            if not ranges:
                return Probability(float(ranges is not None), 0.0, "exact")
            return _estimate(query, parts[0], ranges, rtol, run)
    except Escalate as failure:
        raise ConvergenceError(
            f"the probability did not reach rtol = {rtol:g}: {failure}"
        ) from None


def _with_condition(plan: Plan, formula: str) -> tuple[Plan, dict[str, Any]]:
    """The plan with a formula as one more functional node, and the event that it is true."""
    name = f"({formula})"

    def extended() -> Plan:
        graph = plan.graph.copy()
        with about("the event"):
            if not Expression(formula, graph.names).is_condition:
                raise ValueError(f"{formula!r} is not a condition, such as 'load > strength'")
            graph.add_function(make_function(name, formula, None, graph.names, graph.margins))
        return Plan(graph, plan.steps)

    return plan.cached(("event", formula), extended), {name: True}


def _open_question(query: Query, event: Mapping[str, Any]) -> dict[str, Range] | None:
    """What the evidence leaves undecided of an event, or None if it rules the event out."""
    graph, stated = query.plan.graph, dict(event.items())
    graph.require(stated)
    for name, x in stated.items():
        # As an event, a tied value is its whole atom and not just the midrank.
        tied = name in graph.margins and graph.margins[name].has_atoms
        stated[name] = Interval(x, x) if tied and not isinstance(x, Interval | Quantile) else x
    ranges: dict[str, Range] = {}
    try:
        for pair in resolve(graph, stated).items():
            name, item = at_source(query.plan, *pair)
            known = ranges.get(name, query.evidence.get(name))
            if (both := intersection(name, known, item)) != known:
                if isinstance(both, Point) or (both.lower == both.upper and name in graph.margins):
                    return None
                ranges[name] = both
    except ImpossibleError:
        return None
    return ranges


def _require_possible(target: Target, run: Run) -> None:
    if target.size:
        Search(target, run).require_possible()
    else:
        target.constant_log_weight()


def _estimate(
    query: Query, part: Part, event: dict[str, Range], rtol: float, run: Run
) -> Probability:
    evidence = query.evidence
    given = part.target(evidence, event)
    if (
        len(event) == 1
        and set(given.evidence) <= set(event) <= set(query.plan.steps)
        and not query.cut
    ):
        [(name, item)] = event.items()
        return _exact(_log_mass(item) - _log_mass(evidence.get(name)))
    joint = part.target(evidence | event)
    if not joint.size:
        whole = part.target(evidence).constant_log_weight()
        try:
            return _exact(joint.constant_log_weight() - whole)
        except ImpossibleError:
            return Probability(0.0, 0.0, "exact")
    aimed, search = part.target(evidence, event, True), Search(given, run, splitting.ISLANDS)
    try:
        return _by_importance(search, aimed, joint, rtol)
    except Escalate as failure:
        try:
            value, error = splitting.estimate(search, aimed, rtol)
        except Escalate as second:
            raise Escalate(f"importance: {failure}; smc: {second}") from None
        return Probability(value, error, "smc" if value else "search")


def _log_mass(item: Point | Range | None) -> float:
    """A node's margin gives the probability of its range, whatever its ancestors."""
    lower, upper = bounds(item) if isinstance(item, Range) else (None, None)
    return float(between(lower, upper, Prob.of(0.5))[1])


def _exact(log_value: float) -> Probability:
    value = min(1.0, float(np.exp(log_value)))
    return Probability(value, _ROUNDING * value, "exact")


def _by_importance(search: Search, aimed: Target, joint: Target, rtol: float) -> Probability:
    """Count a common event among weighted draws; for a rare one, take a ratio of integrals."""
    run, given = search.run, search.target

    def count(proposal: Mixture, last: bool) -> Probability | Tally:
        hits, misses, whole, undefined = Tally(), Tally(), Tally(), Undefined(aimed)
        while True:
            particles = aimed(proposal.draw(aimed.batch if whole.count else 2048, run.rng))
            log_weights = particles.possible_log_weight - proposal.log_ratio(particles.z)
            whole.add(log_weights)
            hits.add(np.where(particles.met, log_weights, -np.inf))
            misses.add(np.where(particles.met, -np.inf, log_weights))
            undefined.add(particles, np.where(particles.met, log_weights, -np.inf))
            p = float(np.exp(hits.log_sum - whole.log_sum)) if misses.total else 1.0
            # The last term is for outcomes too rare to have been drawn.
            sizes = np.array([hits.size, misses.size, whole.size])
            terms = np.array([(p * (1 - p)) ** 2] * 2 + [1 / sizes[2]]) / sizes
            error = float(np.sqrt(np.nansum(terms)))
            excess = error / p / rtol if p >= _COMMON else whole.relative_error / (0.5 * rtol)
            if is_enough(whole, excess, aimed, 0.015 if last else 0.03, run):
                if p < _COMMON:
                    return whole
                undefined.check(hits, 0.1 * rtol)
                return Probability(p, error, "importance")

    whole = search.attempt(count, 0.2) if given.evidence else count(Mixture(given.size), True)
    if isinstance(whole, Probability):
        return whole
    rare, left = Search(joint, run), np.sqrt(rtol**2 - whole.relative_error**2)
    try:
        tally = rare.attempt(lambda proposal, last: integral(joint, proposal, left, last, run), 0.3)
    except ImpossibleError:
        reach = float(np.exp(rare.population.log_reach)) / whole.size
        return Probability(0.0, reach, "search")
    value = min(1.0, float(np.exp(tally.log_mean - whole.log_mean)))
    error = max(float(np.hypot(tally.relative_error, whole.relative_error)), _ROUNDING)
    return Probability(value, value * error, "importance")


def log_evidence(
    plan: Plan, given: Stated, *, do: Stated = None, rtol: float = 0.05, random_seed: Any = None
) -> float:
    """The log of the intervals' probability times the observed quantiles' density.

    The margins' own densities are left out. Evidence of probability zero gives -inf.
    """
    try:
        query = Query(plan, given, do)
        parts = query.parts()
        total = -sum(map(_log_mass, query.forced.values()))
        with Run(random_seed) as run:
            for part in parts:
                total += _log_integral(part, query.evidence, rtol / np.sqrt(len(parts)), run)
    except ImpossibleError:
        return -np.inf
    except Escalate as failure:
        raise ConvergenceError(f"the evidence cannot be weighed: {failure}") from None
    return total


def _log_integral(part: Part, evidence: Evidence, rtol: float, run: Run) -> float:
    target = part.target(evidence)
    closed = part.reduction.log_density(evidence) if part.reduction else 0.0
    if not target.size:
        return closed + target.constant_log_weight()
    search = Search(target, run)
    tally = search.attempt(lambda proposal, last: integral(target, proposal, rtol, last, run), 0.03)
    return closed + tally.log_mean
