"""The one compiled kernel: it interprets any program on blocks of rows that stay in cache.

A program is data, so a new network costs no compilation. Numba compiles this function once
after installation and keeps the result on disk.
"""

import math

import numpy as np
from numba import njit, types

from pymc_npbn.tape import elementary

OPCODES = (  # noqa: SIM905
    "load store fill shift scale axpy fma add subtract multiply divide chain negative absolute "
    "minimum maximum less less_equal equal where floor sqrt exp expm1 log log1p ndtr ndtri "
    "take search power sin cos arcsin arctan"
).split()
(
    LOAD, STORE, FILL, SHIFT, SCALE, AXPY, FMA, ADD, SUBTRACT, MULTIPLY, DIVIDE, CHAIN, NEGATIVE,
    ABSOLUTE, MINIMUM, MAXIMUM, LESS, LESS_EQUAL, EQUAL, WHERE, FLOOR, SQRT, EXP, EXPM1, LOG,
    LOG1P, NDTR, NDTRI, TAKE, SEARCH, POWER, SIN, COS, ARCSIN, ARCTAN,
) = range(len(OPCODES))  # fmt: skip

BLOCK = 256
"""Rows per register. A few dozen registers then fit the first two cache levels."""

_SIGNATURE = types.void(
    types.Array(types.uint32, 2, "C", readonly=True),
    types.Array(types.float64, 1, "C", readonly=True),
    types.int64,
    types.Array(types.float64, 2, "A", readonly=True),
    types.Array(types.float64, 2, "A"),
)


@njit(_SIGNATURE, cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def execute(  # noqa: C901
    code: np.ndarray, pool: np.ndarray, registers: int, inputs: np.ndarray, outputs: np.ndarray
) -> None:
    """Fill ``outputs`` (columns by rows) from ``inputs``.

    Each line of ``code`` is (opcode, destination, a, b, c). Operands are registers, except for
    constants and tables, which are places in ``pool``. Indices are unsigned, which spares the
    test for negative ones that would stop the loops from being vectorised.
    """
    rows = outputs.shape[1]
    width = np.uint64(min(rows, BLOCK))
    memory = np.empty(registers * np.int64(width) + 8)
    r = memory[(-np.int64(memory.ctypes.data) % 64) // 8 :]  # starts on a cache line
    for first in range(0, rows, BLOCK):
        start, n = np.uint64(first), np.uint64(min(BLOCK, rows - first))
        for line in range(code.shape[0]):
            op, x, y, z = code[line, 0], code[line, 2], code[line, 3], code[line, 4]
            d, a, b, c = code[line, 1] * width, x * width, y * width, z * width
            if op == LOAD:
                for i in range(n):
                    r[d + i] = inputs[x, start + i]
            elif op == STORE:
                for i in range(n):
                    outputs[y, start + i] = r[a + i]
            elif op == FILL:
                constant = pool[x]
                for i in range(n):
                    r[d + i] = constant
            elif op == SHIFT:
                constant = pool[y]
                for i in range(n):
                    r[d + i] = r[a + i] + constant
            elif op == SCALE:
                constant = pool[y]
                for i in range(n):
                    r[d + i] = r[a + i] * constant
            elif op == AXPY:
                constant = pool[y]
                for i in range(n):
                    r[d + i] = r[a + i] * constant + r[c + i]
            elif op == FMA:
                for i in range(n):
                    r[d + i] = r[a + i] * r[b + i] + r[c + i]
            elif op == ADD:
                for i in range(n):
                    r[d + i] = r[a + i] + r[b + i]
            elif op == SUBTRACT:
                for i in range(n):
                    r[d + i] = r[a + i] - r[b + i]
            elif op == MULTIPLY:
                for i in range(n):
                    r[d + i] = r[a + i] * r[b + i]
            elif op == DIVIDE:
                for i in range(n):
                    r[d + i] = r[a + i] / r[b + i]
            elif op == CHAIN:
                for i in range(n):
                    p, q = r[a + i], r[b + i]
                    r[d + i] = 0.0 if (p == 0.0) | (q == 0.0) else p * q
            elif op == NEGATIVE:
                for i in range(n):
                    r[d + i] = -r[a + i]
            elif op == ABSOLUTE:
                for i in range(n):
                    r[d + i] = abs(r[a + i])
            elif op == MINIMUM:
                for i in range(n):
                    p, q = r[a + i], r[b + i]
                    r[d + i] = p if (p <= q) | (p != p) else q
            elif op == MAXIMUM:
                for i in range(n):
                    p, q = r[a + i], r[b + i]
                    r[d + i] = p if (p >= q) | (p != p) else q
            elif op == LESS:
                for i in range(n):
                    r[d + i] = 1.0 if r[a + i] < r[b + i] else 0.0
            elif op == LESS_EQUAL:
                for i in range(n):
                    r[d + i] = 1.0 if r[a + i] <= r[b + i] else 0.0
            elif op == EQUAL:
                for i in range(n):
                    r[d + i] = 1.0 if r[a + i] == r[b + i] else 0.0
            elif op == WHERE:
                for i in range(n):
                    p, q = r[a + i], r[b + i]
                    r[d + i] = q if r[c + i] == 0.0 else p
            elif op == FLOOR:
                for i in range(n):
                    r[d + i] = np.floor(r[a + i])
            elif op == SQRT:
                for i in range(n):
                    r[d + i] = math.sqrt(r[a + i])
            elif op == EXP:
                for i in range(n):
                    r[d + i] = elementary.exp(r[a + i])
            elif op == EXPM1:
                for i in range(n):
                    r[d + i] = elementary.expm1(r[a + i])
            elif op == LOG:
                for i in range(n):
                    r[d + i] = elementary.log(r[a + i])
            elif op == LOG1P:
                for i in range(n):
                    r[d + i] = elementary.log1p(r[a + i])
            elif op == NDTR:
                for i in range(n):
                    r[d + i] = elementary.ndtr(r[a + i])
            elif op == NDTRI:
                central = 0
                for i in range(n):
                    r[d + i] = elementary.log(4.0 * r[a + i] * (1.0 - r[a + i]))
                for i in range(n):
                    central += elementary.is_central(r[a + i])
                    r[d + i] = elementary.central_ndtri(r[a + i], r[d + i])
                if central < np.int64(n):
                    for i in range(n):
                        p, q = elementary.outer_ndtri(r[a + i]), r[d + i]
                        r[d + i] = q if elementary.is_central(r[a + i]) else p
            elif op == POWER:
                for i in range(n):
                    r[d + i] = r[a + i] ** r[b + i]
            elif op == SIN:
                for i in range(n):
                    r[d + i] = math.sin(r[a + i])
            elif op == COS:
                for i in range(n):
                    r[d + i] = math.cos(r[a + i])
            elif op == ARCSIN:
                for i in range(n):
                    r[d + i] = math.asin(r[a + i])
            elif op == ARCTAN:
                for i in range(n):
                    r[d + i] = math.atan(r[a + i])
            elif op == TAKE:  # from the table of z numbers that starts at y
                last = z - 1.0
                for i in range(n):
                    p = r[a + i] if r[a + i] > 0.0 else 0.0
                    r[d + i] = pool[y + np.uint64(np.int64(p if p < last else last))]
            elif op == SEARCH:  # all rows bisect in step, so that their memory reads overlap
                for i in range(n):
                    r[d + i] = 0.0
                left = np.int64(z)
                while left > 0:
                    half = (left + 1) // 2
                    for i in range(n):
                        probe = pool[np.uint64(y + np.int64(r[d + i]) + half - 1)]
                        r[d + i] += half * (probe <= r[a + i])
                    left -= half
