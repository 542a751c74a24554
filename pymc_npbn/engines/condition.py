"""Draws from a network given evidence, by the cheapest engine that passes its diagnostics."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_npbn.arguments import whole_number
from pymc_npbn.engines.results import posterior_group
from pymc_npbn.engines.updating.importance import FEW_DIMENSIONS, Search, independent_draws
from pymc_npbn.engines.updating.query import Part, Query
from pymc_npbn.engines.updating.run import Escalate, Run
from pymc_npbn.engines.updating.target import Target
from pymc_npbn.engines.updating.weights import compiled, value, weigh
from pymc_npbn.errors import ConvergenceError
from pymc_npbn.plan import Plan
from pymc_npbn.spec.evidence import Evidence, Point, Stated
from pymc_npbn.spec.formula import evaluate_functions
from pymc_npbn.tape import Real
from pymc_npbn.tape.parallel import block_rows

if TYPE_CHECKING:
    from xarray import DataTree

METHODS = ("exact", "gaussian", "importance", "smc", "mcmc")
"""The engines, in the order in which they are tried."""

type Sampler = Callable[..., "DataTree"]


def condition(
    plan: Plan,
    given: Stated,
    *,
    do: Stated,
    draws: int,
    chains: int,
    method: str | None,
    random_seed: Any,
    progressbar: bool,
    mcmc: Sampler | None,
) -> "DataTree":
    """`Network.condition`. ``mcmc`` is the engine of last resort, which samples the PyMC model."""
    import xarray as xr

    graph = plan.graph
    for name in ("chain", "draw"):
        if name in graph.margins or name in graph.functions:
            raise ValueError(f"node {name!r}: ArviZ keeps this name for a dimension; rename it")
    draws, chains = whole_number("draws", draws, 1), whole_number("chains", chains, 1)
    values, used = posterior(
        plan, given, do, draws, chains, method, Run(random_seed, progressbar), mcmc
    )
    if isinstance(values, dict):
        group = xr.DataTree(posterior_group(graph, values, chains, {}))
        values = xr.DataTree(children={"posterior": group})
    values.attrs["method"] = values["posterior"].attrs["method"] = used
    return values


def posterior(
    plan: Plan,
    given: Stated,
    do: Stated,
    draws: int,
    chains: int,
    method: str | None,
    run: Run,
    mcmc: Sampler | None,
) -> tuple["dict[str, np.ndarray] | DataTree", str]:
    """Each node's encoded draws, chain after chain, or else PyMC's result; and the method."""
    if method is not None and method not in METHODS:
        raise ValueError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    query, reasons = Query(plan, given, do), []
    if method != "mcmc":
        try:
            with run:
                return _draw(query, draws, chains, method, run)
        except Escalate as failure:
            reasons.append(str(failure))
    if mcmc is not None and method in (None, "mcmc"):
        seed = int(run.rng.integers(2**31))
        options = {"draws": draws, "chains": chains, "progressbar": run.progressbar}
        try:
            return mcmc(plan, given, do=do, random_seed=seed, **options), "mcmc"
        except (ConvergenceError, ValueError, TypeError) as error:
            if method:
                raise
            reasons.append(f"mcmc: {error}")
    raise ConvergenceError(f"no engine passed its diagnostics. {'; '.join(reasons)}")


def _draw(
    query: Query, draws: int, chains: int, method: str | None, run: Run
) -> tuple[dict[str, np.ndarray], str]:
    count, used = draws * chains, [method or "exact"]
    innovations: dict[str, np.ndarray] = {}
    scores: dict[str, np.ndarray] = {}
    for part in query.parts(closed_form=method in (None, "gaussian")):
        target = part.target(query.evidence)
        z, engine = _innovations(target, draws, chains, method, run)
        if part.reduction:
            scores |= _completed(part, target, z, run)
        else:
            innovations |= zip(target.latent, z, strict=True)
        used += [engine, "gaussian" if part.reduction else "exact"]
    values = _forward(query.plan, query.evidence, innovations, scores, count, run)
    for name, item in query.stated.items():
        if isinstance(item, Point):
            values[name][:] = item.value
    for name, column in evaluate_functions(query.plan.graph, values).items():
        values[name] = column if name in values else np.full(count, column, float)
    return values, max(used, key=METHODS.index)


def _innovations(
    target: Target, draws: int, chains: int, method: str | None, run: Run
) -> tuple[np.ndarray, str]:
    """Draw the innovations that a part's weight depends on."""
    count = draws * chains
    if not target.size:
        target.constant_log_weight()
        return np.empty((0, count)), "exact"
    if method in ("exact", "gaussian"):
        names = ", ".join(map(repr, target.evidence))
        raise ValueError(f"method {method!r} does not apply to the evidence on {names}")
    search, reasons = Search(target, run, max(chains, 4)), []

    def by_rejection(proposal: Any, last: bool) -> np.ndarray:
        effort = 2000 if method and last else 150
        return independent_draws(target, proposal, count, effort, run)

    def by_moves() -> np.ndarray:
        search.require_possible()
        if not search.arrived:
            raise Escalate("the particles found no way to the evidence")
        return search.population.draws(chains, draws)

    engines = [("importance", lambda: search.attempt(by_rejection, 0.05)), ("smc", by_moves)]
    # In many dimensions it is quicker to go on with the particles than to fit a proposal to them.
    if not (target.size <= FEW_DIMENSIONS or target.has_bounds or search.prior_efficiency > 0.05):
        engines.reverse()
    for name, engine in engines:
        try:
            if method in (None, name):
                return engine(), name
        except Escalate as failure:
            reasons.append(f"{name}: {failure}")
    raise Escalate("; ".join(reasons))


def _completed(part: Part, target: Target, z: np.ndarray, run: Run) -> dict[str, np.ndarray]:
    """The scores of all nodes of a Gaussian part, from the innovations of its reduction."""
    reduction, count = part.reduction, z.shape[1]
    assert reduction is not None
    known = np.empty((len(target.plan.steps), count))
    first = len(reduction.observed)
    known[:first] = reduction.scores(target.evidence)[:, None]
    if target.free:
        drawn = dict(zip(target.latent, z, strict=True))
        rows = [drawn[n] if n in drawn else run.rng.standard_normal(count) for n in target.free]

        def formula(evidence: Evidence, z: Sequence[Real]) -> list[Real]:
            chain, _ = weigh(part.plan, evidence, dict(zip(target.free, z, strict=True)))
            return [chain[name].score for name in target.free]

        known[first:] = compiled(part.plan, "free", formula, len(rows), target.evidence)(
            np.array(rows)
        )
    return dict(zip(reduction.names, reduction.complete(known, run.rng), strict=True))


def _forward(
    plan: Plan,
    evidence: Evidence,
    innovations: dict[str, np.ndarray],
    scores: dict[str, np.ndarray],
    count: int,
    run: Run,
) -> dict[str, np.ndarray]:
    """All nodes' values. Those with neither a score nor an innovation yet get a fresh one."""
    known = {
        n: row
        for n, row in (innovations | scores).items()
        if not isinstance(evidence.get(n), Point)
    }
    fresh = [n for n in plan.steps if n not in known and not isinstance(evidence.get(n), Point)]
    names = (*known, *fresh)

    def formula(evidence: Evidence, columns: Sequence[Real]) -> list[Real]:
        drawn = dict(zip(names, columns, strict=True))
        fixed = {name: item.score for name, item in evidence.items() if isinstance(item, Point)}
        fixed |= {name: drawn[name] for name in known if name in scores}
        chain, _ = weigh(plan, evidence, drawn, fixed)
        return [value(chain, evidence, name) for name in plan.steps]

    program = compiled(plan, ("values", names, tuple(scores)), formula, len(names), evidence)
    out, size = np.empty((len(plan.steps), count)), block_rows(len(plan.steps))
    for start in range(0, count, size):
        block = slice(start, min(start + size, count))
        noise = run.rng.standard_normal((len(fresh), block.stop - start))
        out[:, block] = program(*(row[None, block] for row in known.values()), noise)
    return dict(zip(plan.steps, out, strict=True))
