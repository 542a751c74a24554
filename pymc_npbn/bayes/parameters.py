"""The PyMC variables that a network's correlations and margins depend on."""

from collections.abc import Iterable, Sequence

from pytensor.tensor import TensorVariable

from pymc_npbn.margins import Margin
from pymc_npbn.plan import Chain, Plan
from pymc_npbn.tape import Real


def parameters_of(plan: Plan) -> list[TensorVariable]:
    """Each random r, in the order of `Plan.random`, then each margin's parameters."""
    margins = plan.graph.margins.values()
    return [arc.r for arc in plan.random] + [p for margin in margins for p in margin.parameters]


def bound(plan: Plan, symbols: Sequence[Real]) -> tuple[Chain, dict[str, Margin]]:
    """A new run of the chain, and the margins, with ``symbols`` in place of `parameters_of`."""
    rest = iter(symbols)
    chain = Chain(plan, {(arc.parent, arc.child): next(rest) for arc in plan.random})
    return chain, {name: bind(margin, rest) for name, margin in plan.graph.margins.items()}


def bind(margin: Margin, symbols: Iterable[Real]) -> Margin:
    """The margin with the first of ``symbols`` in place of its parameters."""
    own = [symbol for _, symbol in zip(margin.parameters, symbols, strict=False)]
    return margin.bind(own) if own else margin
