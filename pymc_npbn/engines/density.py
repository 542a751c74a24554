"""The joint log-density of rows: formula 2 with the margins."""

from functools import reduce
from typing import Any

import numpy as np

from pymc_npbn.arguments import positive_share
from pymc_npbn.engines.table import encode_columns, is_lazy, rows_of, stacked
from pymc_npbn.errors import AccuracyError
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain, Plan
from pymc_npbn.tape import Kernel, Real, kernel, where
from pymc_npbn.tape.parallel import block_rows, in_blocks


def logpdf(plan: Plan, rows: Any, *, tolerance: float, threads: int | None) -> Any:
    """`Network.logpdf`. Rows that the direct program cannot answer go on to an integral."""
    tolerance = positive_share("tolerance", tolerance)
    if is_lazy(rows):
        from pymc_npbn.engines.partitioned import lazy_logpdf

        return lazy_logpdf(plan, rows, tolerance=tolerance, threads=threads or 1)
    program = plan.cached(logpdf, lambda: _program(plan))
    frame = rows_of(plan.graph, rows)
    columns = encode_columns(frame, plan.graph.margins)
    result = np.full(len(frame), np.nan)
    if program is not None:

        def job(block: slice) -> None:
            program(stacked(columns, block), result[None, block])

        in_blocks(job, len(result), block_rows(len(columns)), threads)

    latent = np.flatnonzero(np.isnan(result))
    size = 16 * block_rows(len(columns))
    for start in range(0, len(latent), size):
        from pymc_npbn.engines.latent.marginal import marginal_density

        part = latent[start : start + size]
        values = np.array([column[part] for column in columns])
        result[part], failed = marginal_density(plan, values, tolerance, threads)
        for row, names in failed:
            raise AccuracyError(
                f"row {frame.index[part[row]]}: the integral over {', '.join(map(repr, names))} "
                "did not reach its tolerance; give a larger tolerance"
            )
    return result


def _program(plan: Plan) -> Kernel | None:
    """The density of rows without latent nodes. It is NaN where a cell is blank."""
    margins = plan.graph.margins
    for step in plan.steps.values():
        if arc := step.perfect_arc:
            raise ValueError(f"{arc.subject}: there is no density at r = {arc.r:g}")
    if any(margins[name].discrete for step in plan.steps.values() for name in step.parents):
        return None

    def density(*columns: Real) -> list[Real]:
        chain, values = Chain(plan), dict(zip(margins, columns, strict=True))
        total = least = blanks = 0.0
        for name in plan.steps:
            margin, x = margins[name], values[name]
            if margin.discrete:
                terms = [chain.draw_between(name, Prob.of(0.5), margin.below(x), margin.up_to(x))]
                terms.append(where(margin.log_density(x) == -np.inf, -np.inf, 0.0))
            else:
                terms = [margin.log_density(x), chain.observe(name, margin.quantile(x))]
            total, blanks = total + sum(terms), blanks + abs(x)
            # Outside a support the other terms mean nothing, and may be NaN or +inf.
            least = reduce(lambda low, term: where(term < low, term, low), terms, least)
        return [where(blanks != blanks, np.nan, where(least == -np.inf, -np.inf, total))]

    return kernel(density, len(margins))
