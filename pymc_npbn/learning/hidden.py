"""Redraw the hidden cells of a table under any network."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from scipy import special

from pymc_npbn.learning.completion import Completion
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain, Plan
from pymc_npbn.tape import Kernel, Real, kernel

_TRIES = 12
"""A cell that finds no new value in this many tries stays, which leaves the sampler valid."""


def observed_chain(plan: Plan, names: Sequence[str], scores: Iterable[Real]) -> Chain:
    """A run of the plan with every node at its column's scores."""
    chain = Chain(plan)
    for name, column in zip(names, scores, strict=True):
        chain.fix(name, Prob.from_score(column))
    return chain


def redraw(plan: Plan, completion: Completion, rng: np.random.Generator, sweeps: int) -> None:
    """Slice-sample each hidden cell given the rest of its row (Neal, 2003).

    It needs no tuning and no smoothness, so it serves the band families too.
    """
    names = completion.observations.names
    place = {name: k for k, name in enumerate(names)}
    factors = {name: [name] for name in names}
    for step in plan.steps.values():
        for parent in step.parents:
            factors[parent].append(step.name)
    densities = {}
    for k in completion.hidden:
        own = factors[names[k]]
        blanket = list(dict.fromkeys([*own, *(p for n in own for p in plan.steps[n].parents)]))
        formula = partial(_log_density, plan, own, blanket)
        densities[k] = kernel(formula, len(blanket)), [place[name] for name in blanket]
    for _ in range(sweeps):
        for k, (density, columns) in densities.items():
            rows = completion.hidden[k]
            scores = completion.scores[np.ix_(columns, rows)]
            completion.scores[k, rows] = _slice(density, scores, *completion.bounds(k), rng)
        completion.rerank()


def _log_density(
    plan: Plan, factors: Sequence[str], blanket: Sequence[str], *scores: Real
) -> list[Real]:
    chain = observed_chain(plan, blanket, scores)
    # The floor lets a row that starts outside a band find its way in, one factor at a time.
    return [sum(np.maximum(chain.observe(name, chain[name]), -1e3) for name in factors)]


def _slice(
    density: Kernel, scores: np.ndarray, low: np.ndarray, high: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """New values for the first row of ``scores``, whose quantiles lie between the bounds."""
    result, start = scores[0].copy(), special.ndtr(scores[0])
    level = density(scores)[0] - rng.standard_exponential(len(result))
    waiting = np.arange(len(result))
    for _ in range(_TRIES):
        u = low + (high - low) * rng.random(len(waiting))
        scores[0] = special.ndtri(u)
        found = density(scores)[0] >= level
        result[waiting[found]] = scores[0, found]
        low, high = np.where(u < start, u, low), np.where(u < start, high, u)
        left = np.flatnonzero(~found)
        if not len(left):
            break
        waiting, low, high, start, level = (x[left] for x in (waiting, low, high, start, level))
        scores = scores.take(left, axis=1)
    return result
