"""Unconditional draws."""

import numpy as np
import pandas as pd

from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain, Plan
from pymc_npbn.tape import Real, kernel


def sample(plan: Plan, n: int, random_seed: int | None) -> pd.DataFrame:
    def draw(*uniforms: Real) -> list[Real]:
        chain = Chain(plan)
        for name, u in zip(plan.steps, uniforms, strict=True):
            chain.draw(name, Prob(lower=u + 2.0**-54, upper=(1.0 - u) - 2.0**-54))
        return [margin.value(chain[name]) for name, margin in plan.graph.margins.items()]

    program = plan.cached("sample", lambda: kernel(draw, len(plan.steps)))
    uniforms = np.random.default_rng(random_seed).random((n, len(plan.steps)))
    return pd.DataFrame(program(uniforms.T).T, columns=list(plan.graph.margins), copy=False)
