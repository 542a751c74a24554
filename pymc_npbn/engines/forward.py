"""Unconditional draws.

Row i takes its innovations from places i*d to (i+1)*d of one PCG64 stream, which can jump to any
place. So a seed gives the same rows whatever the threads, chunks or partitions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pymc_npbn.arguments import whole_number
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain, Plan
from pymc_npbn.spec.formula import evaluate_functions
from pymc_npbn.tape import Real, kernel
from pymc_npbn.tape.parallel import block_rows, in_blocks


def sample(
    plan: Plan,
    n: int,
    random_seed: Any,
    *,
    threads: int | None,
    partitions: int | None,
) -> pd.DataFrame:
    """`Network.sample`."""
    n = whole_number("n", n, 0)
    if partitions is not None:
        from pymc_npbn.engines.partitioned import lazy_sample

        return lazy_sample(plan, n, random_seed, partitions, threads)
    sampler = Sampler.of(plan)
    if n <= sampler.block and threads in (None, 1):
        return sampler.at_once(_generator(random_seed), n)
    return sampler.rows(Stream.reserve(random_seed, n * sampler.width), 0, n, threads)


def sample_chunks(
    plan: Plan,
    n: int,
    random_seed: Any,
    rows: int | None,
    *,
    threads: int | None,
) -> Iterator[pd.DataFrame]:
    """`Network.sample_chunks`."""
    n, sampler = whole_number("n", n, 0), Sampler.of(plan)
    size = 32 * sampler.block if rows is None else whole_number("rows", rows, 1)
    stream = Stream.reserve(random_seed, n * sampler.width)
    return (sampler.rows(stream, k, min(k + size, n), threads) for k in range(0, n or 1, size))


def _generator(random_seed: Any) -> np.random.Generator:
    try:
        rng = np.random.default_rng(random_seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"random_seed must be a non-negative integer, a Generator or None, got {random_seed!r}"
        ) from error
    if type(rng.bit_generator) is np.random.PCG64:
        return rng
    return np.random.default_rng(rng.integers(2**63, size=4))


@dataclass(frozen=True)
class Stream:
    """A stretch of uniform numbers that can be read from any place."""

    state: Any

    @classmethod
    def reserve(cls, random_seed: Any, length: int) -> "Stream":
        """Take the next ``length`` numbers; a user's generator goes on after them."""
        bits: Any = _generator(random_seed).bit_generator
        stream = cls(bits.state)
        bits.advance(length)
        return stream

    def at(self, place: int) -> np.random.Generator:
        bits = np.random.PCG64(0)
        bits.state = self.state
        return np.random.Generator(bits.advance(place))


def uniform(u: Real) -> Prob:
    """A generator's number in [0, 1), moved half a step so that neither tail is zero."""
    return Prob(lower=u + 2.0**-54, upper=(1.0 - u) - 2.0**-54)


class Sampler:
    """A plan's program for forward draws, and the layout of its frames."""

    def __init__(self, plan: Plan) -> None:
        graph = self.graph = plan.graph

        def draw(*uniforms: Real) -> list[Real]:
            chain, values = Chain(plan), {}
            for name, u in zip(plan.steps, uniforms, strict=True):
                chain.draw(name, uniform(u))
                values[name] = graph.margins[name].value(chain[name])
            return [values[name] for name in graph.margins]

        self.width = len(plan.steps)
        self.block = block_rows(self.width)
        self.program = kernel(draw, self.width)
        # An empty column of each discrete node shows its type: categorical, integer or boolean.
        self.discrete = {
            name: margin.column(np.empty(0))
            for name, margin in graph.margins.items()
            if margin.discrete
        }
        self.numeric = [name for name in graph.names if name not in self.discrete]
        self.columns = pd.Index(self.numeric, dtype=str)

    @staticmethod
    def of(plan: Plan) -> "Sampler":
        return plan.cached(Sampler, lambda: Sampler(plan))

    def at_once(self, rng: np.random.Generator, n: int) -> pd.DataFrame:
        numbers, codes = self._empty(n)
        self._fill(rng, numbers, codes, slice(0, n))
        return self._frame(numbers, codes, None)

    def rows(self, stream: Stream, start: int, stop: int, threads: int | None) -> pd.DataFrame:
        """The rows from ``start`` up to ``stop`` of a stream's sample."""
        numbers, codes = self._empty(stop - start)

        def job(block: slice) -> None:
            self._fill(stream.at((start + block.start) * self.width), numbers, codes, block)

        in_blocks(job, stop - start, self.block, threads)
        return self._frame(numbers, codes, pd.RangeIndex(start, stop))

    def _empty(self, n: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        codes = {
            name: np.empty(n, getattr(column, "codes", column).dtype)
            for name, column in self.discrete.items()
        }
        return np.empty((len(self.numeric), n)), codes

    def _fill(
        self,
        rng: np.random.Generator,
        numbers: np.ndarray,
        codes: dict[str, np.ndarray],
        block: slice,
    ) -> None:
        uniforms = rng.random((block.stop - block.start, self.width)).T
        if not (codes or self.graph.functions):
            self.program(uniforms, numbers[:, block])
        elif uniforms.shape[1]:
            values = dict(zip(self.graph.margins, self.program(uniforms), strict=True))
            with np.errstate(all="ignore"):
                values = evaluate_functions(self.graph, values)
            for name, column in [*zip(self.numeric, numbers, strict=True), *codes.items()]:
                column[block] = values[name]

    def _frame(
        self, numbers: np.ndarray, codes: dict[str, np.ndarray], index: pd.Index | None
    ) -> pd.DataFrame:
        if not codes:
            return pd.DataFrame(numbers.T, index, self.columns.view(), copy=False)
        columns: dict[str, Any] = dict(zip(self.numeric, numbers, strict=True))
        for name, column in self.discrete.items():
            columns[name] = codes[name]
            if isinstance(column, pd.Categorical):
                columns[name] = column.from_codes(codes[name], dtype=column.dtype, validate=False)
        return pd.DataFrame({name: columns[name] for name in self.graph.names}, index, copy=False)
