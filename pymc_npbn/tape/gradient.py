"""Reverse-mode derivatives, recorded on the same tape as the formula."""

from collections.abc import Callable, Sequence
from math import isfinite

import numpy as np

from pymc_npbn.tape.trace import PRIMITIVES, Real, Tape, Var, where

_ROOT_TWO_PI = float(np.sqrt(2 * np.pi))


def _chain(a: Real, b: Real) -> Real:
    """A product in which zero beats infinity and NaN.

    So the branch that `where` did not take cannot spoil a derivative.
    """
    if any(isinstance(x, float) and isfinite(x) for x in (a, b)) and Var in (type(a), type(b)):
        return a * b
    return PRIMITIVES["chain"](a, b)


def _operand(tape: Tape, index: int) -> Real:
    op, _, data = tape.nodes[index]
    return np.float64(data) if op == "constant" else Var(tape, index)


def _split(g: Real, first: Real) -> tuple[Real, Real]:
    return where(first, g, 0.0), where(first, 0.0, g)


# Each rule takes the result's cotangent, the result and the operands. Ties are broken as if the
# first operand were slightly above zero or the other operand, so that a smooth function built
# from pieces has the right derivative at the joint.
_RULES: dict[str, Callable[..., Sequence[Real]]] = {
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "multiply": lambda g, y, a, b: (_chain(g, b), _chain(g, a)),
    "chain": lambda g, y, a, b: (_chain(g, b), _chain(g, a)),
    "divide": lambda g, y, a, b: (_chain(g, 1.0 / b), -_chain(_chain(g, 1.0 / b), y)),
    "negative": lambda g, y, a: (-g,),
    "absolute": lambda g, y, a: (where(a < 0, -g, g),),
    "minimum": lambda g, y, a, b: _split(g, a < b),
    "maximum": lambda g, y, a, b: _split(g, a >= b),
    "where": lambda g, y, yes, no, test: _split(g, test),
    "sqrt": lambda g, y, a: (_chain(g, 0.5 / y),),
    "exp": lambda g, y, a: (_chain(g, y),),
    "expm1": lambda g, y, a: (_chain(g, np.exp(a)),),
    "log": lambda g, y, a: (_chain(g, 1.0 / a),),
    "log1p": lambda g, y, a: (_chain(g, 1.0 / (1.0 + a)),),
    "ndtr": lambda g, y, a: (_chain(g, np.exp(-0.5 * a * a) * (1 / _ROOT_TWO_PI)),),
    "ndtri": lambda g, y, a: (_chain(g, np.exp(0.5 * y * y) * _ROOT_TWO_PI),),
    "power": lambda g, y, a, b: (_chain(g, b * a ** (b - 1.0)), _chain(g, _chain(y, np.log(a)))),
    "sin": lambda g, y, a: (_chain(g, np.cos(a)),),
    "cos": lambda g, y, a: (_chain(g, -np.sin(a)),),
    "arcsin": lambda g, y, a: (_chain(g, 1.0 / np.sqrt(1.0 - a * a)),),
    "arctan": lambda g, y, a: (_chain(g, 1.0 / (1.0 + a * a)),),
}


def gradient(
    outputs: Sequence[Real], inputs: Sequence[Var], cotangents: Sequence[Real] | None = None
) -> list[Real]:
    """Differentiate the sum of ``outputs`` times ``cotangents`` (ones), row by row.

    Call it while tracing. The ``inputs`` may be intermediate results: they are held as
    independent of each other, and only what was recorded after the first of them is visited.
    """
    tape = inputs[0].tape
    sources = {var.index for var in inputs}
    moving = set(sources)
    span = range(min(sources), len(tape.nodes))
    for index in span:
        op, reads, _ = tape.nodes[index]
        if op in _RULES and not moving.isdisjoint(reads):
            moving.add(index)

    adjoint: dict[int, Real] = {}
    for k, output in enumerate(outputs):
        if type(output) is Var and output.index in moving:
            seed = 1.0 if cotangents is None else cotangents[k]
            adjoint[output.index] = adjoint.get(output.index, 0.0) + seed
    for index in reversed(span):
        if index in adjoint and index not in sources:
            op, reads, _ = tape.nodes[index]
            operands = [_operand(tape, k) for k in reads]
            parts = _RULES[op](adjoint[index], Var(tape, index), *operands)
            for k, part in zip(reads, parts, strict=False):
                if k in moving:
                    adjoint[k] = adjoint.get(k, 0.0) + part
    return [adjoint.get(var.index, 0.0) for var in inputs]
