"""Call the tape's machine from the code that PyTensor generates for Numba.

Calling it as a Numba function would copy and optimise the whole machine again in every graph,
and passing a program as a constant would copy its tables into the compiler. So generated code
only names a symbol, and this process binds that symbol to the addresses of both. Symbols are
numbered in order of use, which lets Numba's disk cache serve networks that it has never seen.
"""

from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from pytensor.link.numba.cache import compile_numba_function_src
from pytensor.link.numba.dispatch.basic import numba_njit

from pymc_npbn.tape import Program
from pymc_npbn.tape.machine import execute

_VERSION = sha256(Path(__file__).read_bytes()).hexdigest()
"""Part of every cache key, since PyTensor cannot tell when a release changes the code here."""
_BOUND: dict[Any, tuple[str, Program, np.ndarray]] = {}
"""Numba never unloads code, so the programs that it points to must stay too."""


def symbol_of(program: Program, machine: Any = execute) -> str:
    """The name by which generated code may `run` a program in this process.

    ``machine`` is a Numba function of one signature, which starts as that of `execute` does.
    """
    digest = sha256(program.code.tobytes() + program.pool.tobytes()).digest(), machine
    if digest not in _BOUND:
        (compiled,) = machine.overloads.values()
        address = types.CompileResultWAP(compiled).__wrapper_address__()
        code, pool = program.code, program.pool
        record = np.array(
            [address, code.ctypes.data, *code.shape, pool.ctypes.data, len(pool), program.registers]
        )
        _BOUND[digest] = f"pymc_npbn_program_{len(_BOUND)}", program, record
        binding.add_symbol(_BOUND[digest][0], record.ctypes.data)
    return _BOUND[digest][0]


def _array(
    context: Any, builder: Any, kind: Any, address: Any, shape: list[Any], owner: Any = None
) -> Any:
    """Emit a C-ordered array at an address."""
    array = context.make_array(kind)(context, builder)
    strides = [address.type(kind.dtype.bitwidth // 8)]
    for length in reversed(shape):
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides[1:], itemsize=strides[-1], meminfo=owner
    )
    return array._getvalue()


@intrinsic
def _view(_: Any, flat: Any, start: Any, shape: Any) -> Any:
    """Slice ``flat`` from ``start`` and reshape it, without the checks that are slow to compile."""
    kind = types.Array(types.float64, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = context.make_array(flat)(context, builder, arguments[0])
        address = builder.ptrtoint(builder.gep(whole.data, [arguments[1]]), arguments[1].type)
        lengths = cgutils.unpack_tuple(builder, arguments[2], len(shape))
        context.nrt.incref(builder, flat, arguments[0])
        return _array(context, builder, kind, address, lengths, whole.meminfo)

    return kind(flat, types.intp, shape), generate


@intrinsic(prefer_literal=True)
def run(_: Any, symbol: Any, inputs: Any, outputs: Any) -> Any:
    """`execute` the program that is bound to ``symbol``, a string known at compile time."""
    kinds = execute.signatures[0]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        name, word = symbol.literal_value, ir.IntType(64)
        record = builder.module.globals.get(name) or ir.GlobalVariable(
            builder.module, ir.ArrayType(word, 7), name
        )
        address, code, lines, width, pool, size, registers = cgutils.unpack_tuple(
            builder, builder.load(record)
        )

        values = [
            _array(context, builder, kinds[0], code, [lines, width]),
            _array(context, builder, kinds[1], pool, [size]),
            registers,
        ]
        values += arguments[1:]
        result = context.get_value_type(types.void)
        machine = ir.FunctionType(result, [value.type for value in values])
        builder.call(builder.inttoptr(address, machine.as_pointer()), values)

    return types.void(symbol, inputs, outputs), generate


@cache
def _copier(broadcast: tuple[bool, ...], ndim: int) -> Callable[..., None]:
    """Write an array into a flat buffer from ``at`` on, repeated along its ``broadcast`` axes."""
    first = ndim - len(broadcast)
    own = {axis: f"i{first + axis}" for axis, repeated in enumerate(broadcast) if not repeated}
    index = "".join(f"{own.get(axis, 0)}, " for axis in range(len(broadcast)))
    lines = ["def copy(flat, at, x, shape):"]
    for axis in own:
        lines += [f" if x.shape[{axis}] != shape[{first + axis}]:"]
        lines += ["  raise ValueError('the arguments of a formula differ in length')"]
    lines += [" " * (k + 1) + f"for i{k} in range(shape[{k}]):" for k in range(ndim)]
    lines += [" " * (ndim + 1) + f"flat[np.uint64(at)] = x[({index})]; at += 1"]
    return numba_njit(compile_numba_function_src("\n".join(lines), "copy", {"np": np}))


def _generated(
    program: Program, copiers: Sequence[tuple[tuple[bool, ...], int]], body: Sequence[str]
) -> tuple[Callable[..., Any], str]:
    """A function of x0, x1, ... in which ``copy0``, ... load them and ``run`` runs the program."""
    head = f"def formula({', '.join(f'x{k}' for k in range(len(copiers)))}):"
    source = "\n ".join([head, *body]).replace("run(", f"run({symbol_of(program)!r}, ")
    names: dict[str, Any] = {f"copy{k}": _copier(*copier) for k, copier in enumerate(copiers)}
    names |= {"np": np, "run": run, "view": _view}
    function = compile_numba_function_src(source, "formula", names)
    return numba_njit(function), sha256(f"{_VERSION}{source}{copiers}".encode()).hexdigest()


def over_rows(
    program: Program, patterns: Sequence[tuple[bool, ...]]
) -> tuple[Callable[..., Any], str]:
    """A Numba function, and its cache key, that runs a program on each element of arrays.

    ``patterns`` holds each array's broadcastable axes.
    """
    ndim = max(map(len, patterns))
    lengths = ["1"] * ndim
    for k, pattern in enumerate(patterns):
        for axis in range(-len(pattern), 0):
            if not pattern[axis]:
                lengths[axis] = f"x{k}.shape[{len(pattern) + axis}]"
    body = [
        f"shape = ({''.join(f'{length}, ' for length in lengths)})",
        f"n = {' * '.join(lengths) or 1}",
        f"x, y = np.empty({program.arity} * n), np.empty({program.results} * n)",
        *(f"copy{k}(x, {k} * n, x{k}, shape)" for k in range(program.arity)),
        f"run(view(x, 0, ({program.arity}, n)), view(y, 0, ({program.results}, n)))",
        "return " + ", ".join(f"view(y, {k} * n, shape)" for k in range(program.results)),
    ]
    return _generated(program, [(pattern, ndim) for pattern in patterns], body)


def over_cells(
    program: Program, inputs: Sequence[tuple[int, ...]], outputs: Sequence[tuple[int, ...]]
) -> tuple[Callable[..., Any], str]:
    """The same for a program that has one input or output per cell of arrays of these shapes."""
    starts, cuts = (np.cumsum([0, *map(prod, shapes)]) for shapes in (inputs, outputs))
    parts = (f"view(y, {cuts[k]}, {shape})" for k, shape in enumerate(outputs))
    body = [
        f"x, y = np.empty({program.arity}), np.empty({program.results})",
        *(f"copy{k}(x, {starts[k]}, x{k}, {shape})" for k, shape in enumerate(inputs)),
        f"run(view(x, 0, ({program.arity}, 1)), view(y, 0, ({program.results}, 1)))",
        f"return {', '.join(parts)}",
    ]
    return _generated(program, [((False,) * len(shape), len(shape)) for shape in inputs], body)
