"""The one function of updating: innovations and evidence to node quantiles and log-weights."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain, Plan
from pymc_npbn.spec.evidence import Evidence, Point, Range
from pymc_npbn.tape import Real, kernel, where

FLOOR = -1e9
"""Stands for log 0, so that tempering can count the terms that are zero and work them off."""

type Formula = Callable[[Evidence, Sequence[Real]], Sequence[Real]]


def floored(term: Real) -> Real:
    return where(term > FLOOR, term, FLOOR)


def bounds(item: Range) -> list[Prob | None]:
    """A range's quantiles, None where it is open."""
    ends = (item.lower, item.upper)
    return [None if _is_open(end) else Prob.from_score(end) for end in ends]


def _is_open(end: Real) -> bool:
    return isinstance(end, float) and bool(np.isinf(end))


def weigh(
    plan: Plan,
    evidence: Evidence,
    innovations: Mapping[str, Real],
    scores: Mapping[str, Real] | None = None,
) -> tuple[Chain, dict[str, Real]]:
    """Run the chain from normal ``innovations``, and return each observed node's log-weight.

    Nodes in ``scores`` are set without being weighed. A restricted node that nothing depends on
    needs no innovation: its weight is the same whatever is drawn.
    """
    chain, terms = Chain(plan), {}
    for name in plan.steps:
        item = evidence.get(name)
        innovation = Prob.from_score(innovations.get(name, 0.0))
        if scores and name in scores:
            chain.fix(name, Prob.from_score(scores[name]))
        elif isinstance(item, Point):
            terms[name] = floored(chain.observe(name, Prob.from_score(item.score)))
        elif isinstance(item, Range):
            terms[name] = floored(chain.draw_between(name, innovation, *bounds(item)))
        else:
            chain.draw(name, innovation)
    return chain, terms


def value(chain: Chain, evidence: Evidence, name: str) -> Real:
    """A node's encoded value. An observed one has exactly the value stated."""
    item = evidence.get(name)
    return (
        item.value if isinstance(item, Point) else chain.plan.graph.margins[name].value(chain[name])
    )


def compiled(
    plan: Plan, key: Hashable, formula: Formula, width: int, evidence: Evidence
) -> Callable[..., np.ndarray]:
    """Prepare ``formula(evidence, columns)`` for arrays of ``width`` columns by any rows.

    The program is kept with the plan. The evidence's numbers are among its inputs, so that it
    serves all evidence of the same form.
    """
    stated = {name: item for name, item in evidence.items() if name in plan.steps}
    fields = {name: list(vars(item).values()) for name, item in stated.items()}
    numbers = np.array([x for row in fields.values() for x in row if not _is_open(x)])
    form = tuple(
        (n, isinstance(stated[n], Point), *map(_is_open, row)) for n, row in fields.items()
    )

    def on_inputs(*inputs: Real) -> Sequence[Real]:
        rest: Iterator[Any] = iter(inputs[width:])
        symbolic = {
            name: type(stated[name])(*[x if _is_open(x) else next(rest) for x in row])
            for name, row in fields.items()
        }
        return formula(symbolic, inputs[:width])

    # One input at least, which tells the number of rows.
    arity = max(1, width + len(numbers))
    program = plan.cached((key, form), lambda: kernel(on_inputs, arity))

    def run(*blocks: np.ndarray) -> np.ndarray:
        rows = blocks[0].shape[1]
        repeated = np.broadcast_to(
            np.resize(numbers, arity - width)[:, None], (arity - width, rows)
        )
        return program(np.concatenate([*blocks, repeated]))

    return run
