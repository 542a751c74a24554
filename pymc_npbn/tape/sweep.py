"""Run a program over rows that share some inputs, and total some of its results."""

import numpy as np
from numba import njit, types

from pymc_npbn.tape.machine import execute

_READ = [types.Array(types.float64, ndim, "A", readonly=True) for ndim in (2, 1, 2)]
_WRITTEN = [types.float64[::1], types.float64[:, ::1]]
_SIGNATURE = types.void(*execute.signatures[0][:3], types.Tuple(_READ), types.Tuple(_WRITTEN))


@njit(_SIGNATURE, cache=True, nogil=True, fastmath={"reassoc"})
def sweep(
    code: np.ndarray,
    pool: np.ndarray,
    registers: int,
    inputs: tuple[np.ndarray, np.ndarray, np.ndarray],
    outputs: tuple[np.ndarray, np.ndarray],
) -> None:
    """Like `execute`, without storing what is the same in all rows or wanted only as a sum.

    ``inputs`` are columns, numbers for all rows, and more columns. ``outputs`` are the totals of
    the first results, and columns for the other results.
    """
    (left, shared, right), (totals, by_row) = inputs, outputs
    rows, after = by_row.shape[1], len(left) + len(shared)
    # Narrow blocks keep a long program's registers in the processor's cache.
    block = 256 if registers < 200 else 128 if registers < 1000 else 64
    x = np.empty((after + len(right), min(rows, block)))
    y = np.empty((len(totals) + len(by_row), x.shape[1]))
    totals.fill(0.0)
    for k in range(len(shared)):
        for i in range(x.shape[1]):
            x[len(left) + k, i] = shared[k]
    for start in range(0, rows, block):
        first, n = np.uint64(start), np.uint64(min(block, rows - start))
        for k in range(len(left)):
            for j in range(n):
                x[k, j] = left[k, first + j]
        for k in range(len(right)):
            for j in range(n):
                x[after + k, j] = right[k, first + j]
        execute(code, pool, registers, x[:, :n], y[:, :n])
        for k in range(len(totals)):
            total = 0.0
            for j in range(n):
                total += y[k, j]
            totals[k] += total
        for k in range(len(by_row)):
            for j in range(n):
                by_row[k, first + j] = y[len(totals) + k, j]
