"""Turn a trace into code for the machine, and run formulas over many rows."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_npbn.tape.trace import Real, Trace, collector_paused, trace

type Line = tuple[str, int, list[int], list[int]]
"""An operation, the node that it defines, its operands, and which of them are registers."""

_SUMS = {"scale": "axpy", "multiply": "fma"}
"""The instruction for each kind of product plus a term."""


class Kernel:
    """A formula that maps an array of (inputs, rows) to one of (outputs, rows)."""

    arity: int
    results: int

    def __call__(self, inputs: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """Run on ``inputs``, which may have any strides, broadcast ones included."""
        inputs = np.asarray(inputs, float)
        if out is None:
            out = np.empty((self.results, inputs.shape[1]))
        if inputs.shape[0] != self.arity or out.shape != (self.results, inputs.shape[1]):
            raise ValueError(f"the formula maps {self.arity} columns to {self.results}")
        self._run(inputs, out)
        return out

    def _run(self, inputs: np.ndarray, out: np.ndarray) -> None:
        raise NotImplementedError


@dataclass(eq=False)
class Program(Kernel):
    """A trace as data for `pymc_npbn.tape.machine.execute`. It runs without the GIL."""

    code: np.ndarray
    pool: np.ndarray
    registers: int
    arity: int
    results: int

    def _run(self, inputs: np.ndarray, out: np.ndarray) -> None:
        from pymc_npbn.tape.machine import execute  # Numba loads only when something is run

        execute(self.code, self.pool, self.registers, inputs, out)


@dataclass(eq=False)
class _OnArrays(Kernel):
    function: Callable[..., Sequence[Real]]
    arity: int
    results: int

    def _run(self, inputs: np.ndarray, out: np.ndarray) -> None:
        for start in range(0, inputs.shape[1], 8192):
            block = slice(start, start + 8192)
            with np.errstate(all="ignore"):
                for column, result in zip(out, self.function(*inputs[:, block]), strict=True):
                    column[block] = result


@collector_paused()
def kernel(function: Callable[..., Sequence[Real]], arity: int) -> Kernel:
    """Prepare a formula for many rows.

    A formula that calls a user's function which accepts only real arrays runs on NumPy instead.
    A fault in the formula itself fails there too, with its own message.
    """
    try:
        recorded = trace(function, arity)
    except (TypeError, AttributeError, ValueError):
        with np.errstate(all="ignore"):
            return _OnArrays(function, arity, len(function(*np.full((arity, 2), 0.5))))
    return assemble(recorded)


class _Assembler:
    """Chooses an instruction for each node, and a place in the pool for constants and tables."""

    def __init__(self, recorded: Trace) -> None:
        self.nodes = recorded.nodes
        self.uses = Counter(k for _, reads, _ in self.nodes for k in reads)
        self.uses.update(recorded.outputs)
        self.lines: list[Line] = []
        self.pool: list[Any] = []
        self._size = 0
        self._places: dict[int, int] = {}
        self._loaded: set[int] = set()
        self._products: dict[int, Line] = {}  # held back, to merge with a sum

    def place(self, data: Any) -> int:
        if id(data) not in self._places:
            self._places[id(data)] = self._size
            self.pool.append([data] if type(data) is float else data)
            self._size += len(self.pool[-1])
        return self._places[id(data)]

    def register(self, k: int) -> int:
        """Bring node ``k`` into a register as late as possible, so that few are live."""
        op, reads, data = self.nodes[k]
        if op == "frozen":
            return self.register(reads[0])
        if op in ("input", "constant") and k not in self._loaded:
            self._loaded.add(k)
            load = ("load", data) if op == "input" else ("fill", self.place(data))
            self.lines.append((load[0], k, [load[1]], []))
        elif k in self._products:
            self.lines.append(self._products.pop(k))
        return k

    def add(self, k: int) -> None:
        op, reads, data = self.nodes[k]
        if op in ("input", "constant", "frozen"):
            return
        if op in ("take", "search"):
            self.lines.append((op, k, [self.register(reads[0]), self.place(data), len(data)], [0]))
        elif op not in ("add", "multiply") or not self._add_shortcut(k):
            self._emit((op, k, [self.register(j) for j in reads], [0, 1, 2][: len(reads)]))

    def _add_shortcut(self, k: int) -> bool:
        op, reads, _ = self.nodes[k]
        orders = (reads, reads[::-1])
        for a, b in orders if op == "add" else ():
            if a in self._products:
                kind, _, operands, registers = self._products.pop(a)
                self.lines.append((_SUMS[kind], k, [*operands, self.register(b)], [*registers, 2]))
                return True
        for a, b in orders:
            if self.nodes[b][0] == "constant":
                operands = [self.register(a), self.place(self.nodes[b][2])]
                self._emit(("shift" if op == "add" else "scale", k, operands, [0]))
                return True
        return False

    def _emit(self, line: Line) -> None:
        if line[0] in _SUMS and self.uses[line[1]] == 1:
            self._products[line[1]] = line
        else:
            self.lines.append(line)


@collector_paused()
def assemble(recorded: Trace) -> Program:
    """Choose instructions and registers for a trace."""
    from pymc_npbn.tape.machine import OPCODES

    assembler = _Assembler(recorded)
    columns = defaultdict(list)
    for column, k in enumerate(recorded.outputs):
        columns[k].append(column)
    for k in range(len(recorded.nodes)):
        assembler.add(k)
        for column in columns.get(k, ()):
            source = assembler.register(k)
            assembler.lines.append(("store", -1, [source, column], [0]))

    # Going backwards, a register is taken at a value's last use and freed where it is defined.
    # Operands take theirs first: a loop that wrote over its own operand would not be vectorised.
    opcode = {op: number for number, op in enumerate(OPCODES)}
    held: dict[int, int] = {}
    free: list[int] = []
    count = 0
    code = []
    for op, defined, operands, registers in reversed(assembler.lines):
        for j in registers:
            if operands[j] not in held:
                if not free:
                    free.append(count)
                    count += 1
                held[operands[j]] = free.pop()
            operands[j] = held[operands[j]]
        if op != "store":
            free.append(held.pop(defined))
        code.append([opcode[op], 0 if op == "store" else free[-1], *operands, 0, 0][:5])
    return Program(
        np.array(code[::-1], np.uint32).reshape(-1, 5),
        np.concatenate([[], *assembler.pool], dtype=float),
        count,
        recorded.arity,
        len(recorded.outputs),
    )
