"""The correlation that an arc loses to a rough parent conditional, and its repair."""

import numpy as np
import pytest

from pymc_npbn.copulas import Gaussian
from pymc_npbn.elicitation.measures import correlation_measure
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain
from pymc_npbn.plan.attenuation import local_spearman, lost_correlation
from pymc_npbn.plan.steps import Own
from pymc_npbn.tape import kernel


def spearman(rho):
    return 6 / np.pi * np.arcsin(rho / 2)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_neighbours_give_a_normals_conditional_correlation(count):
    x, w, *axes = np.random.default_rng(count).normal(size=(2 + count, 2**19))
    shared = 0.3 * sum(axes)
    found = local_spearman(x + shared, -0.6 * x + 0.8 * w + shared, np.array(axes))
    assert found == pytest.approx(spearman(-0.6), abs=0.005)


def test_the_loss_from_ignoring_a_parents_dependence_has_a_closed_form(build):
    plan = build([("a", "b", spearman(0.6))]).plan
    pair = Gaussian().at(spearman(0.7))
    loss, error = lost_correlation(plan, {"a": 0, "b": 1}, pair, Own("b"), [Own("a")])
    left = 0.7 * 0.8  # the child's slope on the part of b that a does not explain
    assert loss == pytest.approx(
        spearman(0.7) - spearman(left / np.sqrt(left**2 + 0.51)), abs=error
    )
    assert error < 0.002


@pytest.fixture(scope="module")
def rough(build):
    parents = {
        1: {0: 0.56},
        2: {0: -0.28, 1: 0.52},
        3: {0: 0.42, 1: -0.04},
        4: {3: -0.08, 0: 0.01, 2: 0.07, 1: 0.69},
    }
    arcs = [(f"x{p}", f"x{child}", r) for child in parents for p, r in parents[child].items()]
    return build(arcs, "elliptical")


def test_a_rough_arc_keeps_its_correlation(rough):
    *earlier, last = rough.plan.steps["x4"].links

    def sides(*row):
        chain = Chain(rough.plan)
        for name, u in zip(rough.nodes, row, strict=True):
            chain.fix(name, Prob.of(u))
        return [chain.get(x).lower for x in [*last.needs, *(link.parent for link in earlier)]]

    # Given the earlier parents, a and v have the ranks of the child and of the parent.
    rows = rough.sample(2**21, random_seed=1)
    a, v, *axes = kernel(sides, 5)(rows.to_numpy().T)
    assert abs((last.gain - 1) * last.arc.r) > 0.015
    assert local_spearman(a, v, np.array(axes)) == pytest.approx(last.arc.r, abs=0.005)
    excess = np.histogram(rows["x4"], 1000, (0, 1))[0] / len(rows) - 0.001
    assert abs(np.cumsum(excess)).max() < 0.001 + 1.8 / np.sqrt(len(rows))


def test_elicitation_allows_for_the_repair(rough):
    arc = rough.arcs[-1]
    sampled = rough.sample(2**19, random_seed=2).corr().loc[arc.parent, arc.child]
    assert correlation_measure(rough, arc).at(arc.r) == pytest.approx(sampled, abs=0.005)
