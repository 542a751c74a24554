"""The joint log-density of rows."""

import numpy as np
import pandas as pd

from pymc_npbn.plan import Chain, Plan
from pymc_npbn.tape import Real, kernel


def logpdf(plan: Plan, rows: pd.DataFrame) -> np.ndarray:
    def density(*columns: Real) -> list[Real]:
        chain, total = Chain(plan), 0.0
        for name, x in zip(plan.steps, columns, strict=True):
            margin = plan.graph.margins[name]
            total = total + margin.log_density(x) + chain.observe(name, margin.quantile(x))
        return [total]

    program = plan.cached("logpdf", lambda: kernel(density, len(plan.steps)))
    return program(rows[list(plan.steps)].to_numpy(float).T)[0]
