"""A graph rewrite that joins the formulas of scalar nodes into one program.

Numba's time to compile grows faster than the number of operations in a graph. After this
rewrite a network's log-density and gradient are one operation, whatever its size, and what they
have in common is computed once.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
import pytensor.scalar as ps
from pytensor.compile import optdb
from pytensor.graph import Apply, Constant, FunctionGraph, Op, Variable
from pytensor.graph.rewriting.basic import GraphRewriter
from pytensor.link.numba.dispatch.basic import register_funcify_and_cache_key
from pytensor.tensor import TensorType
from pytensor.tensor.basic import Join, MakeVector
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.shape import Reshape
from pytensor.tensor.subtensor import Subtensor

from pymc_npbn import tape
from pymc_npbn.bayes.native import over_cells
from pymc_npbn.bayes.op import Formula
from pymc_npbn.tape import Real
from pymc_npbn.tape.trace import collector_paused

_MOVES = (Subtensor, Reshape, DimShuffle, Join, MakeVector)
"""Operations that only rearrange cells."""
_ARITHMETIC: dict[type, Callable[..., Real]] = {
    ps.Add: lambda *terms: reduce(operator.add, terms),
    ps.Mul: lambda *factors: reduce(operator.mul, factors),
    ps.Sub: operator.sub,
    ps.Neg: operator.neg,
}
_MOST_CELLS = 2000
"""A longer vector is not worth passing through the program just to be joined to its results."""
_MOST_TENSORS = 900
"""Numba cannot call a function of a thousand arguments."""


class Fused(Op):
    """A program with one input or output for each cell of tensors of known shapes."""

    def __init__(self, program: tape.Program, kinds: Sequence[Any]) -> None:
        self.program, self.kinds = program, kinds

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(self, inputs, [kind() for kind in self.kinds])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[Any]) -> None:
        cells = self.program(np.concatenate(inputs, axis=None)[:, None])
        parts = np.split(cells, np.cumsum([prod(kind.shape) for kind in self.kinds]))
        for cell, part, kind in zip(output_storage, parts, self.kinds, strict=False):
            cell[0] = part.reshape(kind.shape)


@register_funcify_and_cache_key(Fused)
def _to_numba(op: Fused, node: Apply, **_: Any) -> tuple[Callable[..., Any], str]:
    inputs, outputs = ([x.type.shape for x in side] for side in (node.inputs, node.outputs))
    return over_cells(op.program, inputs, outputs)


def _size(x: Variable) -> int | None:
    """The number of cells of a tensor of floats, if it is known."""
    known = isinstance(x.type, TensorType) and x.type.dtype == "float64"
    return prod(x.type.shape) if known and None not in x.type.shape else None


def _can_join(node: Apply, joined: set[Variable]) -> bool:
    """Whether a node is a scalar formula, or the glue that PyMC puts around scalars."""
    op = node.op
    if not isinstance(op, (Formula, Elemwise, Sum, *_MOVES)):
        return False
    read = [x for x in node.inputs if not isinstance(x, Constant)]
    if not read or not all(map(_size, [*read, *node.outputs])):
        return False
    scalar = _size(node.outputs[0]) == 1
    if isinstance(op, Formula):
        return scalar and op.trace is not None
    if isinstance(op, Elemwise):
        return scalar and type(op.scalar_op) in _ARITHMETIC
    if isinstance(op, Subtensor):
        return scalar
    if isinstance(op, Join | MakeVector):
        return all(x in joined or prod(x.type.shape) <= _MOST_CELLS for x in node.inputs)
    return scalar and all(x in joined or _size(x) == 1 for x in read)


def _stages(fgraph: FunctionGraph) -> list[list[Apply]]:
    """Groups that no path leaves and enters again, so that each can be one operation."""
    stage: dict[Variable, int] = defaultdict(int)
    joined: set[Variable] = set()
    groups = defaultdict(list)
    for node in fgraph.toposort():
        joins = _can_join(node, joined)
        level = max((stage[x] + (x in joined and not joins) for x in node.inputs), default=0)
        stage.update(dict.fromkeys(node.outputs, level))
        if joins:
            joined.update(node.outputs)
            groups[level].append(node)
    return [groups[level] for level in sorted(groups)]


def _replay(node: Any, cells: dict[Variable, list[Real]]) -> list[list[Real]]:
    """The cells of a node's outputs, from those of its inputs."""
    op = node.op
    operands = [cells[x] if x in cells else np.ravel(x.data).tolist() for x in node.inputs]
    if isinstance(op, Sum):
        return [[sum(operands[0])]]
    if isinstance(op, Elemwise):
        return [[_ARITHMETIC[type(op.scalar_op)](*(cell for (cell,) in operands))]]
    if isinstance(op, Formula):
        assert op.trace is not None
        return [[result] for result in op.trace(*(cell for (cell,) in operands))]
    # Let the operation rearrange the cells' numbers, to see where each one goes.
    pool: list[Real] = []
    arguments = []
    for x, operand in zip(node.inputs, operands, strict=True):
        if _size(x) is None:
            arguments.append(x.data)
        else:
            arguments.append(len(pool) + np.arange(len(operand), dtype=float).reshape(x.type.shape))
            pool += operand
    moved: list[list[Any]] = [[None]]
    op.perform(node, arguments, moved)
    return [[pool[int(k)] for k in np.ravel(moved[0][0])]]


def _fuse(fgraph: FunctionGraph, group: list[Apply]) -> None:
    members = set(group)
    read = (x for node in group for x in node.inputs if not isinstance(x, Constant))
    inputs = list(dict.fromkeys(x for x in read if x.owner not in members))
    made = (y for node in group for y in node.outputs)
    outputs = [y for y in made if any(client not in members for client, _ in fgraph.clients[y])]
    if max(len(inputs), len(outputs)) > _MOST_TENSORS:
        return

    def function(*symbols: Real) -> list[Real]:
        rest = iter(symbols)
        cells = {x: [next(rest) for _ in range(prod(x.type.shape))] for x in inputs}
        for node in group:
            cells.update(zip(node.outputs, _replay(node, cells), strict=True))
        return [cell for y in outputs for cell in cells[y]]

    program = tape.assemble(tape.trace(function, sum(prod(x.type.shape) for x in inputs)))
    fused = Fused(program, [y.type for y in outputs]).make_node(*inputs).outputs
    fgraph.replace_all(list(zip(outputs, fused, strict=True))[::-1], reason="npbn_fusion")


class Fusion(GraphRewriter):
    """Leaves alone any graph that has no formula in it."""

    @collector_paused()
    def apply(self, fgraph: FunctionGraph) -> None:
        if any(isinstance(node.op, Formula) for node in fgraph.apply_nodes):
            for group in _stages(fgraph):
                if any(isinstance(node.op, Formula) for node in group):
                    _fuse(fgraph, group)


# After PyTensor has stabilised the user's own terms, and before it fuses elementwise operations.
optdb.register("npbn_fusion", Fusion(), "fast_run", position=3.5)
