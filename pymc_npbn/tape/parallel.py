"""Split rows into blocks that stay in cache, and share the blocks among threads."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock

import numpy as np
from threadpoolctl import ThreadpoolController

from pymc_npbn.arguments import whole_number
from pymc_npbn.tape.program import Kernel

BLOCK_VALUES = 2**16
"""Numbers per block. Starting a block takes microseconds, and running it about a millisecond."""


class _SerialBlas:
    """Holds BLAS to one thread. Its idle threads spin, and would take the cores from ours.

    The setting belongs to the process, so the first caller makes it and the last one undoes it.
    """

    def __init__(self) -> None:
        self._libraries = cache(ThreadpoolController)
        self._lock, self._limit, self._callers = Lock(), ExitStack(), 0

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._limit.enter_context(self._libraries().limit(limits=1, user_api="blas"))
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limit.close()


serial_blas = _SerialBlas()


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
        threads = _cores()
    if threads is None or min(threads, len(blocks)) < 2:
        for block in blocks:
            job(block)
    else:
        on_threads(job, blocks, threads)


def on_threads[T, R](
    job: Callable[[T], R], items: Sequence[T], threads: int | None = None
) -> list[R]:
    """``job`` of each of a few large items."""
    with serial_blas(), ThreadPoolExecutor(threads or _cores()) as pool:
        return list(pool.map(job, items))


def _cores() -> int:
    from numba import config

    return config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def run_kernel(program: Kernel, inputs: np.ndarray) -> np.ndarray:
    """``program(inputs)``, on several threads if there are many rows."""
    out = np.empty((program.results, inputs.shape[1]))

    def job(block: slice) -> None:
        program(inputs[:, block], out[:, block])

    in_blocks(job, inputs.shape[1], block_rows(program.arity))
    return out
