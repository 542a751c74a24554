"""Importance sampling of the draws that decide a tail."""

import numpy as np
import pytest

from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan.draws import Draws
from pymc_npbn.plan.extremes import extreme_draws
from pymc_npbn.tape.parallel import run_kernel


@pytest.mark.parametrize("copula", ["joe", "student", "band"])
def test_both_tails_of_an_exact_node_are_found_with_little_noise(build, copula):
    plan = build([("a", "b", 0.6), ("b", "c", -0.5), ("a", "c", 0.6), ("c", "d", 0.7)], copula).plan
    draws = Draws(plan)

    def tails(chain):
        low, high = (chain.innovation("d", Prob.of(u)) for u in (0.001, 0.999))
        return [low.lower, high.upper]

    plain = run_kernel(*draws.prepare(tails, ["c"]))
    rows = extreme_draws(plan, draws.seeds(["c"]), plain, tails)
    error = rows.std(axis=1) / np.sqrt(rows.shape[1])
    assert (abs(rows.mean(axis=1) - 0.001) < 4 * error).all()
    assert error.max() < 0.015 * 0.001
