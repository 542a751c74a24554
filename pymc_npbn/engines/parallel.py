"""Split rows into blocks that stay in cache, and share the blocks among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from numbers import Integral, Real
from typing import Any

import numpy as np

from pymc_npbn.tape import Kernel

BLOCK_VALUES = 2**16
"""Numbers per block. Starting a block takes microseconds, and running it about a millisecond."""


def whole_number(name: str, value: Any, least: int) -> int:
    """Check a count that a user gave. ``1e6`` will do for a million."""
    if type(value) is int and value >= least:
        return value
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if not (isinstance(value, Integral) or float(value).is_integer()) or float(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return int(float(value))


def positive_share(name: str, value: Any) -> float:
    """Check a tolerance or a probability that a user gave."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, got {value!r}")
    return float(value)


def block_rows(width: int) -> int:
    """Rows per block, at ``width`` numbers per row: a multiple of the kernel's own blocks."""
    return max(1, BLOCK_VALUES // max(width, 1) // 256) * 256


def in_blocks(job: Callable[[slice], None], n: int, size: int, threads: int | None = None) -> None:
    """Call ``job`` on each slice of ``size`` of the ``n`` rows, in any order.

    By default a large job uses every core that the process may, or ``NUMBA_NUM_THREADS``.
    """
    blocks = [slice(start, min(start + size, n)) for start in range(0, n, size)]
    if threads is not None:
        threads = whole_number("threads", threads, 1)
    elif len(blocks) > 3:
        from numba import config

        threads = config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
    if threads is None or min(threads, len(blocks)) < 2:
        for block in blocks:
            job(block)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(job, blocks))


def run_kernel(program: Kernel, inputs: np.ndarray, threads: int | None = None) -> np.ndarray:
    """``program(inputs)``, on several threads if there are many rows."""
    out = np.empty((program.results, inputs.shape[1]))

    def job(block: slice) -> None:
        program(inputs[:, block], out[:, block])

    in_blocks(job, inputs.shape[1], block_rows(program.arity), threads)
    return out
