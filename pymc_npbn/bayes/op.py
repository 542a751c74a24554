"""A formula in plain NumPy as one PyTensor operation, so that no formula is ever compiled."""

import warnings
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, disconnected_type, grad_undefined
from pytensor.graph import Apply, FunctionGraph, Op, node_rewriter
from pytensor.graph.replace import _vectorize_node
from pytensor.graph.rewriting.basic import out2in
from pytensor.link.numba.dispatch.basic import (
    generate_fallback_impl,
    register_funcify_and_cache_key,
)
from pytensor.tensor import TensorVariable

from pymc_npbn import tape
from pymc_npbn.bayes.native import over_rows
from pymc_npbn.tape import Real

type Function = Callable[..., Sequence[Real]]


class Formula(Op):
    """Maps ``arity`` tensors to ``results`` tensors, elementwise and with broadcasting.

    The function is traced when first needed. If it calls code that cannot be traced, it runs on
    NumPy and has no gradient. Nor do the results whose positions are in ``rough``: they jump, and
    a gradient would lead PyMC to a sampler that fails on them in silence.

    Calling the operation always returns a list.
    """

    def __init__(
        self,
        function: Function,
        arity: int,
        results: int,
        name: str = "formula",
        rough: Collection[int] = (),
    ) -> None:
        self.function, self.arity, self.results = function, arity, results
        self.name, self.rough = name, frozenset(rough)
        self._pullbacks: dict[tuple[int, ...], Formula] = {}

    @cached_property
    def trace(self) -> tape.Trace | None:
        """The recorded function, or None if it accepts only real arrays."""
        try:
            return tape.trace(self.function, self.arity)
        except (TypeError, AttributeError, ValueError):
            return None

    @cached_property
    def kernel(self) -> tape.Kernel:
        if self.trace is None:
            return tape.kernel(self.function, self.arity)
        return tape.assemble(self.trace)

    @cached_property
    def reads(self) -> list[int]:
        """For each result, the inputs that it depends on, as one bit each."""
        if self.trace is None:
            return [(1 << self.arity) - 1] * self.results
        bits: list[int] = []
        for op, operands, data in self.trace.nodes:
            bits.append(1 << data if op == "input" else 0)
            for k in operands:
                bits[-1] |= bits[k]
        return [bits[k] for k in self.trace.outputs]

    def __call__(self, *inputs: Any, **_: Any) -> list[Any]:
        return list(self.make_node(*inputs).outputs)

    def make_node(self, *inputs: Any) -> Apply:
        tensors = [pt.as_tensor(x).astype("float64") for x in inputs]
        if len(tensors) != self.arity:
            raise TypeError(f"{self} takes {self.arity} tensors, got {len(tensors)}")
        kind = pt.TensorType("float64", _static_shape([x.type.shape for x in tensors]))
        return Apply(self, tensors, [kind() for _ in range(self.results)])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[Any]) -> None:
        columns = np.array(np.broadcast_arrays(*inputs))
        results = self.kernel(columns.reshape(self.arity, -1))
        for cell, result in zip(output_storage, results, strict=True):
            cell[0] = result.reshape(columns.shape[1:])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[tuple[Any, ...]]:
        lengths: list[Any] = [1] * node.outputs[0].type.ndim
        for x, shape in zip(node.inputs, shapes, strict=True):
            for axis in range(-x.type.ndim, 0):
                if not x.type.broadcastable[axis]:
                    lengths[axis] = shape[axis]
        return [tuple(lengths)] * self.results

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[bool(bits >> k & 1) for bits in self.reads] for k in range(self.arity)]

    def pullback(self, inputs: Sequence[Any], outputs: Any, cotangents: Sequence[Any]) -> list[Any]:
        used = tuple(k for k, g in enumerate(cotangents) if type(g.type) is not DisconnectedType)
        parts: list[Any] = []
        if self.trace is not None:
            if used not in self._pullbacks:
                function = partial(_pullback, self.trace, used)
                arity, name = self.arity + len(used), f"{self.name}_pullback"
                self._pullbacks[used] = Formula(function, arity, self.arity, name)
            parts = self._pullbacks[used](*inputs, *(cotangents[k] for k in used))
        gradients = []
        for k, x in enumerate(inputs):
            reached = [j for j in used if self.reads[j] >> k & 1]
            if not reached:
                gradients.append(disconnected_type())
            elif not parts or not self.rough.isdisjoint(reached):
                reason = "it is not smooth" if parts else "it calls code that cannot be traced"
                gradients.append(grad_undefined(self, k, x, reason))
            else:
                gradients.append(_summed_like(x, parts[k]))
        return gradients

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key != "kernel"}
        # A trace pickles where a closure would not.
        return state | {"function": state.get("trace") or self.function, "_pullbacks": {}}

    def __str__(self) -> str:
        return self.name


def apply(
    function: Function, *tensors: Any, name: str = "formula", smooth: bool = True
) -> list[TensorVariable]:
    """Apply a formula, which returns a list, to tensors that broadcast against each other.

    Examples
    --------
    >>> x = pt.vector()
    >>> (y,) = apply(lambda a, b: [a * np.exp(b)], x, 0.0)
    >>> pt.grad(y.sum(), x).eval({x: [3.0, 4.0]}, mode="FAST_COMPILE")
    array([1., 1.])
    """
    formula = Formula(function, len(tensors), 0, name)
    formula.results = formula.kernel.results if formula.trace is None else len(formula.reads)
    formula.rough = frozenset(() if smooth else range(formula.results))
    return formula(*tensors)


def _pullback(trace: tape.Trace, used: Sequence[int], *arguments: Real) -> list[Real]:
    inputs, cotangents = arguments[: trace.arity], arguments[trace.arity :]
    results = trace(*inputs)
    return tape.gradient([results[k] for k in used], inputs, cotangents)


def _static_shape(shapes: Sequence[tuple[int | None, ...]]) -> tuple[int | None, ...]:
    lengths = []
    for axis in range(-max(map(len, shapes)), 0):
        found = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        known = found - {None}
        if len(known) > 1:
            raise ValueError(f"the shapes {', '.join(map(str, set(shapes)))} do not broadcast")
        lengths.append(known.pop() if known else None if found else 1)
    return tuple(lengths)


def _summed_like(x: TensorVariable, gradient: TensorVariable) -> TensorVariable:
    """Undo broadcasting: sum over the axes along which ``x`` was repeated."""
    if extra := gradient.ndim - x.ndim:
        gradient = gradient.sum(tuple(range(extra)))
    axes = [k for k in range(x.ndim) if x.type.shape[k] == 1 != gradient.type.shape[k]]
    return gradient.sum(axes, keepdims=True) if axes else gradient


@_vectorize_node.register(Formula)
def _vectorize(op: Formula, node: Apply, *batched: TensorVariable) -> list[TensorVariable]:
    ndim = node.outputs[0].type.ndim
    aligned = [
        pt.expand_dims(new, tuple(range(new.ndim - own, new.ndim - 2 * own + ndim)))
        for own, new in zip((x.type.ndim for x in node.inputs), batched, strict=True)
    ]
    return op(*aligned)


@node_rewriter([Formula])
def drop_unused_results(fgraph: FunctionGraph, node: Apply) -> dict[Any, Any] | None:
    """Spare the work for results that nobody reads, such as the gradient in the data."""
    op = node.op
    used = [k for k, output in enumerate(node.outputs) if fgraph.clients[output]]
    if len(used) == op.results or op.trace is None:
        return None
    function = partial(_select, op.trace, used)
    outputs = Formula(function, op.arity, len(used), op.name)(*node.inputs)
    return {node.outputs[k]: output for k, output in zip(used, outputs, strict=True)}


# After the fusion of scalar formulas, which does the same for them in one go.
optdb.register("npbn_drop_unused_results", out2in(drop_unused_results), "fast_run", position=3.6)


def _select(trace: tape.Trace, used: Sequence[int], *inputs: Real) -> list[Real]:
    results = trace(*inputs)
    return [results[k] for k in used]


@register_funcify_and_cache_key(Formula)
def _to_numba(op: Formula, node: Apply, **_: Any) -> tuple[Callable[..., Any], str | None]:
    if isinstance(op.kernel, tape.Program):
        return over_rows(op.kernel, [x.type.broadcastable for x in node.inputs])
    with warnings.catch_warnings(action="ignore"):  # calling back into Python is the intent
        return generate_fallback_impl(op, node), None
