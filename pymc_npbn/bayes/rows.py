"""A formula over many rows of data, as a few PyTensor operations whatever its size.

Work on the parameters alone is done once per call, and work on the data alone once for all. A
total and its gradient take one pass, and no row's part of them is stored.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type, grad_undefined
from pytensor.graph import Apply, Constant, FunctionGraph, Op, node_rewriter
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor import TensorVariable
from pytensor.tensor.rewriting.basic import register_specialize

from pymc_npbn import tape
from pymc_npbn.bayes import native
from pymc_npbn.tape import Real
from pymc_npbn.tape.sweep import sweep

_VERSION = sha256(Path(__file__).read_bytes() + Path(native.__file__).read_bytes()).hexdigest()
_MISMATCH = "a parameter that varies by row needs one value for each row"
_NO_COLUMNS = np.empty((0, 1))


class Sweep(Op):
    """Runs a trace on every row. Its inputs are, in order:

    - ``fixed``, constant columns, as a matrix of columns by rows;
    - ``shared``, a vector of numbers that are the same in each row;
    - ``moving``, columns that have a gradient.

    It returns the totals of the first ``summed`` results, and the other results by row.
    """

    def __init__(
        self, trace: tape.Trace, fixed: int, shared: int, summed: int, smooth: bool = True
    ) -> None:
        self.trace, self.fixed, self.shared = trace, fixed, shared
        self.summed, self.smooth = summed, smooth
        self.moving = trace.arity - fixed - shared
        self.kept = len(trace.outputs) - summed

    @cached_property
    def program(self) -> tape.Program:
        return tape.assemble(self.trace)

    @cached_property
    def with_gradient(self) -> "Sweep":
        """For a single total: that total, then its gradient in ``shared`` and in ``moving``."""

        def both(*inputs: Real) -> list[Real]:
            total = self.trace(*inputs)
            return [*total, *tape.gradient(total, inputs[self.fixed :])]

        return Sweep(tape.trace(both, self.trace.arity), self.fixed, self.shared, 1 + self.shared)

    @cached_property
    def backward(self) -> "Sweep":
        """The pullback. The cotangents follow ``shared`` and ``moving``."""
        cuts = np.cumsum([0, self.fixed, self.shared, self.summed, self.moving, self.kept])

        def pull(*inputs: Real) -> list[Real]:
            fixed, shared, on_totals, moving, on_rows = map(
                inputs.__getitem__, map(slice, cuts, cuts[1:])
            )
            results = self.trace(*fixed, *shared, *moving)
            return tape.gradient(results, shared + moving, on_totals + on_rows)

        return Sweep(tape.trace(pull, cuts[-1]), self.fixed, self.shared + self.summed, self.shared)

    def __call__(self, *inputs: Any, **_: Any) -> list[Any]:
        return list(self.make_node(*inputs).outputs)

    def make_node(self, *arguments: Any) -> Apply:
        inputs = [pt.as_tensor(x).astype("float64") for x in arguments]
        rows = inputs[2 if self.moving else 0].type.shape[1]
        return Apply(
            self,
            inputs,
            [
                pt.tensor(dtype="float64", shape=(self.summed,)),
                pt.tensor(dtype="float64", shape=(self.kept, rows)),
            ],
        )

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[Any]) -> None:
        fixed, shared, moving = inputs
        rows = (moving if self.moving else fixed).shape[1]
        if self.fixed and fixed.shape[1] != rows:
            raise ValueError(_MISMATCH)
        program, outputs = self.program, (np.empty(self.summed), np.empty((self.kept, rows)))
        sweep(program.code, program.pool, program.registers, (fixed, shared, moving), outputs)
        output_storage[0][0], output_storage[1][0] = outputs

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[tuple[Any, ...]]:
        return [(self.summed,), (self.kept, shapes[2 if self.moving else 0][1])]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False] * 2, [self.shared > 0] * 2, [self.moving > 0] * 2]

    def pullback(self, inputs: Sequence[Any], outputs: Any, cotangents: Sequence[Any]) -> list[Any]:
        (fixed, shared, moving), lengths = inputs, [self.shared, self.moving]
        on_totals, on_rows = (
            pt.zeros_like(y) if type(g.type) is DisconnectedType else g
            for y, g in zip(outputs, cotangents, strict=True)
        )
        if not self.smooth:  # a gradient would lead PyMC to a sampler that fails in silence
            parts = [grad_undefined(self, k, inputs[k], "the density jumps") for k in (1, 2)]
        elif (self.summed, self.kept) == (1, 0):
            totals, by_row = self.with_gradient(*inputs)
            parts = [on_totals[0] * totals[1:], on_totals[0] * by_row]
        else:
            parts = self.backward(
                fixed,
                _joined([(shared, self.shared), (on_totals, self.summed)]),
                _joined([(moving, self.moving), (on_rows, self.kept)]),
            )
        if self.smooth:
            parts = [
                pt.specify_shape(part, x.type.shape) if length else part
                for part, x, length in zip(parts, inputs[1:], lengths, strict=True)
            ]
        used = zip([None, *parts], [0, *lengths], strict=True)
        return [part if length else disconnected_type() for part, length in used]


def _joined(parts: Sequence[tuple[TensorVariable, int]]) -> TensorVariable:
    return pt.concatenate([part for part, length in parts if length] or [parts[0][0]])


def _same_constant(a: Any, b: Any) -> bool:
    return isinstance(a, Constant) and a.equals(b)


@register_specialize
@node_rewriter([Sweep])
def total_from_gradient_pass(fgraph: FunctionGraph, node: Apply) -> dict[Any, Any] | None:
    """Where a total's gradient is computed too, the total needs no pass of its own."""
    fused = vars(node.op).get("with_gradient")
    for other, _ in fgraph.clients[node.inputs[1 if node.op.shared else 2]]:
        pairs = zip(other.inputs, node.inputs, strict=False)
        if other.op is fused and all(a is b or _same_constant(a, b) for a, b in pairs):
            return {node.outputs[0]: pt.as_tensor(other.outputs[0])[:1]}
    return None


@register_funcify_and_cache_key(Sweep)
def _to_numba(op: Sweep, **_: Any) -> tuple[Callable[..., Any], str]:
    run: Any = native.run
    symbol = native.symbol_of(op.program, sweep)
    summed, kept, fixed_too, moves = op.summed, op.kept, op.fixed > 0, op.moving > 0

    @numba_njit
    def over_rows(fixed: np.ndarray, shared: np.ndarray, moving: np.ndarray) -> Any:
        rows = moving.shape[1] if moves else fixed.shape[1]
        if fixed_too and fixed.shape[1] != rows:
            raise ValueError(_MISMATCH)
        outputs = np.empty(summed), np.empty((kept, rows))
        run(symbol, (fixed, shared, moving), outputs)
        return outputs

    key = f"{_VERSION}{symbol, summed, kept, fixed_too, moves}"
    return over_rows, sha256(key.encode()).hexdigest()


class RowFormula:
    """A trace whose inputs are ``fixed`` columns, ``shared`` numbers, then moving columns."""

    def __init__(self, trace: tape.Trace, fixed: int, shared: int, smooth: bool) -> None:
        before, rest = tape.hoist(trace, range(fixed, fixed + shared))
        shared = len(before.outputs)
        on_data, rest = tape.hoist(rest, range(shared, shared + fixed))
        self._before, self._on_data = Sweep(before, 0, 0, 0), tape.assemble(on_data)
        fixed = len(on_data.outputs)
        self._sweeps = [Sweep(rest, fixed, shared, summed, smooth) for summed in (0, 1)]

    def __call__(
        self, fixed: np.ndarray, shared: Sequence[Any], moving: Sequence[Any], summed: bool
    ) -> TensorVariable:
        """The results by rows, or the total of a single result. ``moving`` holds matrices."""
        hoisted: Any = np.empty(0)
        if self._before.kept:
            hoisted = self._before(_NO_COLUMNS, hoisted, pt.stack(shared)[:, None])[1][:, 0]
        columns = pt.concatenate(moving) if moving else _NO_COLUMNS
        totals, by_row = self._sweeps[summed](self._on_data(fixed), hoisted, columns)
        return totals[0] if summed else by_row
