"""The distribution of some nodes given each row of a table."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_npbn.arguments import positive_share
from pymc_npbn.engines.latent.cells import Cells, distinct
from pymc_npbn.engines.latent.means import FARTHEST
from pymc_npbn.engines.latent.pieces import sources
from pymc_npbn.engines.latent.summary import Question, summarise
from pymc_npbn.engines.table import encode_columns, is_lazy, rows_of, stacked
from pymc_npbn.errors import ConvergenceError, about
from pymc_npbn.margins import Empirical, Margin
from pymc_npbn.plan import Plan
from pymc_npbn.spec.evidence import resolve
from pymc_npbn.spec.graph import Graph
from pymc_npbn.tape.parallel import block_rows


def predict(
    plan: Plan,
    rows: Any,
    targets: str | Sequence[str] | None,
    *,
    quantiles: Sequence[float],
    tolerance: float,
    threads: int | None,
    mcmc: Callable[..., Any] | None,
) -> pd.DataFrame:
    """`Network.predict`. ``mcmc`` is passed on to `condition`, for rows that need it."""
    graph = plan.graph
    if is_lazy(rows):
        from pymc_npbn.engines.partitioned import lazy_predict

        options = {"quantiles": quantiles, "tolerance": tolerance, "mcmc": mcmc}
        return lazy_predict(plan, rows, targets, threads=threads or 1, **options)

    frame = rows_of(graph, rows)
    given = dict.fromkeys(frame.columns.tolist())
    for name in given:
        with about(f"column {name!r}"):
            graph.require([name])
    margins = {name: margin for name, margin in graph.margins.items() if name in given}
    columns = dict(zip(margins, encode_columns(frame, margins), strict=True))
    _check_functions(graph, frame, columns)
    question = Question(
        _targets(graph, columns, targets),
        _levels(quantiles),
        positive_share("tolerance", tolerance),
        threads,
    )

    summary = np.empty((len(question.targets), 1 + len(question.levels), len(frame)))
    size = 16 * block_rows(len(columns) + len(question.targets))
    for start in range(0, len(frame), size):
        block = slice(start, min(start + size, len(frame)))
        values, labels = stacked(list(columns.values()), block), frame.index[block]
        # Tables of levels repeat themselves.
        repeats = all(margin.discrete for margin in margins.values())
        first, kind = distinct(values) if repeats else (slice(None), slice(None))
        cells = Cells(plan, list(margins), values[:, first])
        summary[..., block] = _answer(cells, labels[first], question, mcmc)[..., kind]
    return _frame(graph, summary, question, frame.index, _beyond_range(margins, columns))


def _targets(graph: Graph, columns: dict[str, np.ndarray], targets: Any) -> list[str]:
    if targets is None:
        targets = [n for n in graph.names if n not in columns or np.isnan(columns[n]).any()]
        if not targets:
            raise ValueError("the rows give every node, so there is nothing to predict")
    targets = [targets] if isinstance(targets, str) else list(dict.fromkeys(targets))
    if not targets:
        raise ValueError("targets must name at least one node")
    graph.require(targets)
    return targets


def _levels(quantiles: Any) -> np.ndarray:
    levels = [positive_share("a quantile", level) for level in np.atleast_1d(quantiles).tolist()]
    if not levels:
        raise ValueError("quantiles must hold at least one probability")
    return np.array(list(dict.fromkeys(levels)))


def _check_functions(graph: Graph, frame: pd.DataFrame, columns: dict[str, np.ndarray]) -> None:
    """A functional node's column is harmless only where its inputs are there too."""
    for name in graph.functions:
        if name in frame.columns:
            given = frame[name].notna().to_numpy()
            for source in sources(graph, [name]):
                if (given & np.isnan(columns.get(source, np.nan))).any():
                    raise ValueError(
                        f"column {name!r}: a functional node cannot be observed at a value while "
                        f"its input {source!r} is blank; drop the column, or use condition"
                    )


def _answer(cells: Cells, labels: pd.Index, question: Question, mcmc: Any) -> np.ndarray:
    summary = np.full((len(question.targets), 1 + len(question.levels), len(labels)), np.nan)
    with np.errstate(all="ignore"):
        _check_evidence(cells, labels)
        undone = summarise(cells, question, summary)
    for row, names in undone.items():
        try:
            with about(f"row {labels[row]}"):
                posterior = _condition(cells, row, question.tolerance, mcmc)
        except ConvergenceError as error:
            raise ConvergenceError(f"row {labels[row]}: {error}") from error
        for name in names:
            margin, draws = cells.plan.graph.margins.get(name), posterior[name].to_numpy().ravel()
            draws = margin.encode(draws) if margin and draws.dtype.kind in "OU" else draws * 1.0
            found = np.quantile(draws, question.levels, method="inverted_cdf")
            summary[question.targets.index(name), :, row] = draws.mean(), *found
    return summary


def _stated(margin: Margin, x: float) -> Any:
    """An encoded cell as evidence for `resolve`."""
    return margin.decode(
        np.array([np.clip(x, *margin.support) if isinstance(margin, Empirical) else x])
    ).item()


def _check_evidence(cells: Cells, labels: pd.Index) -> None:
    """Find impossible cells on arrays, and leave it to `resolve` to say what is wrong."""
    graph = cells.plan.graph
    margins = [graph.margins[name] for name in cells.names]
    suspect = ~(cells.log_density > -np.inf) | (np.maximum(cells.lower, -cells.upper) > FARTHEST)
    suspect[[isinstance(margin, Empirical) and not margin.tails for margin in margins]] = False
    for k, row in np.argwhere((suspect & ~cells.blank) | np.isinf(cells.values)):
        x = cells.values[k, row]
        with about(f"row {labels[row]}"):
            resolve(graph, {cells.names[k]: _stated(margins[k], x) if np.isfinite(x) else float(x)})


def _condition(cells: Cells, row: int, tolerance: float, mcmc: Any) -> Any:
    from pymc_npbn.engines.condition import condition

    margins = cells.plan.graph.margins
    cells_of_row = zip(cells.names, cells.values[:, row], strict=True)
    given = {name: _stated(margins[name], x) for name, x in cells_of_row if not np.isnan(x)}
    options = {"do": None, "method": None, "random_seed": 0, "progressbar": False, "mcmc": mcmc}
    draws = max(1000, int(0.25 / tolerance**2))
    return condition(cells.plan, given, draws=draws, chains=4, **options).posterior


def _beyond_range(margins: dict[str, Margin], columns: dict[str, np.ndarray]) -> np.ndarray | None:
    beyond = None
    for name, margin in margins.items():
        if isinstance(margin, Empirical):
            outside = (columns[name] < margin.support[0]) | (columns[name] > margin.support[1])
            beyond = outside if beyond is None else beyond | outside
    return beyond


def _frame(
    graph: Graph,
    summary: np.ndarray,
    question: Question,
    index: pd.Index,
    beyond: np.ndarray | None,
) -> pd.DataFrame:
    names, count = list(question.targets), summary.shape[1]
    statistics = ["mean", *(f"{100 * level:.10g}%" for level in question.levels)]
    frame = pd.DataFrame(summary.reshape(len(names) * count, len(index)).T, index, copy=False)
    for k, margin in enumerate(map(graph.margins.get, names)):
        if margin and margin.labels:
            for j in range(1, count):
                frame.isetitem(k * count + j, margin.column(summary[k, j]))
    codes = [np.arange(len(names)).repeat(count), np.tile(np.arange(count), len(names))]
    if beyond is not None:
        flag = "beyond_range"
        while flag in names:
            flag += "_"
        frame[frame.shape[1]] = beyond
        codes = [np.append(codes[0], len(names)), np.append(codes[1], count)]
        names, statistics = [*names, flag], [*statistics, ""]
    # From codes, because pandas takes milliseconds to find the levels of tuples.
    frame.columns = pd.MultiIndex([names, statistics], codes, verify_integrity=False)
    return frame
