"""The same draws, densities and predictions on Dask frames."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any
from uuid import uuid4

import pandas as pd

from pymc_npbn.arguments import whole_number
from pymc_npbn.engines.density import logpdf
from pymc_npbn.engines.forward import Sampler, Stream
from pymc_npbn.plan import Plan

try:
    import dask.dataframe as dd
except ImportError as error:
    raise ImportError("partitions need Dask: pip install 'pymc-npbn[dask]'") from error


class _Task:
    """A partial that Dask cannot look into: to name it, Dask would walk every path of a plan."""

    def __init__(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> None:
        self._call, self._token = partial(function, *arguments, **options), uuid4().hex
        self.__name__ = function.__name__

    def __call__(self, partition: Any) -> Any:
        return self._call(partition)

    def __dask_tokenize__(self) -> str:
        return self._token


def lazy_sample(plan: Plan, n: int, random_seed: Any, partitions: int, threads: int | None) -> Any:
    """The seed is read now, so every computation of the frame gives the same rows."""
    count, sampler = min(whole_number("partitions", partitions, 1), n or 1), Sampler.of(plan)
    threads = 1 if threads is None else whole_number("threads", threads, 1)
    stream = Stream.reserve(random_seed, n * sampler.width)
    edges = [n * k // count for k in range(count + 1)]
    return dd.from_map(
        _Task(_draw, plan, stream, threads),
        list(pairwise(edges)),
        meta=sampler.rows(stream, 0, 0, 1),
        divisions=(*edges[:-1], max(n - 1, 0)),
        label="sample",
        enforce_metadata=False,
    )


def _draw(plan: Plan, stream: Stream, threads: int, rows: tuple[int, int]) -> pd.DataFrame:
    return Sampler.of(plan).rows(stream, *rows, threads)


def lazy_logpdf(plan: Plan, rows: Any, **options: Any) -> Any:
    return _mapped(_Task(_logpdf, plan, **options), rows)


def _logpdf(plan: Plan, rows: pd.DataFrame, **options: Any) -> pd.Series:
    return pd.Series(logpdf(plan, rows, **options), rows.index, name="logpdf")


def lazy_predict(plan: Plan, rows: Any, targets: Any, **options: Any) -> Any:
    """Which columns have blanks is not known yet, so by default they are not targets."""
    from pymc_npbn.engines.predict import predict

    if targets is None:
        given = rows.columns if rows.ndim == 2 else [rows.name]
        targets = [name for name in plan.graph.names if name not in given] or plan.graph.names
    return _mapped(_Task(predict, plan, targets=targets, **options), rows)


def _mapped(function: Callable[[Any], Any], rows: Any) -> Any:
    # The call on no rows gives the result's columns, and reports a wrong name at once.
    empty = function(dd.utils.make_meta(rows))
    return rows.map_partitions(function, meta=empty, enforce_metadata=False)
