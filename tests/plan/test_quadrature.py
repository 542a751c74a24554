import numpy as np
import pytensor.tensor as pt
import pytest

import pymc_npbn as npbn
from pymc_npbn.copulas import Family, Gaussian
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain
from pymc_npbn.plan.quadrature import Integrated


class Disguised(Family):
    """The Gaussian copula, whose closed forms the planner then does not know."""

    name = "disguised"

    def at(self, r):
        return Gaussian().at(r)


def at_values(build, arcs, copula, columns):
    """Run a network of random r at the values of ``arcs``."""
    plan = build([(*arc[:2], pt.dscalar()) for arc in arcs], copula).plan
    chain = Chain(plan, {(parent, child): r for parent, child, r in arcs})
    logpdf = sum(chain.observe(name, Prob.of(np.array(columns[name]))) for name in plan.steps)
    links = [link for step in plan.steps.values() for link in step.links]
    return chain, logpdf, [link.parent for link in links if isinstance(link.parent, Integrated)]


@pytest.mark.parametrize(
    ("copula", "tolerance"), [("frank", 3e-4), ("clayton", 2e-3), ("band_mixture", 5e-3)]
)
def test_example_3_1(build, reference, copula, tolerance):
    case = reference["example_3_1"]
    columns = {f"x{k + 1}": u for k, u in enumerate(np.transpose(case["points"]))}
    chain, logpdf, integrals = at_values(build, case["arcs"], copula, columns)
    np.testing.assert_allclose(logpdf, case[copula]["logpdf"], atol=tolerance)
    for integral, key in zip(integrals, ["F(2|3)", "F(2|4)"], strict=True):
        np.testing.assert_allclose(chain.get(integral).lower, case[copula][key], atol=tolerance)
        assert 0 < integral.error < 2e-3


@pytest.mark.parametrize("seed", range(9))
def test_small_graphs_give_the_gaussian_closed_form(build, random_network, seed):
    net = random_network(6, seed=seed, parents=(1, 3), strongest=0.8)
    rows = net.sample(200, random_seed=seed)
    arcs = [(arc.parent, arc.child, arc.r) for arc in net.arcs]
    _, logpdf, _ = at_values(build, arcs, Disguised(), rows)
    assert np.sqrt(np.mean((logpdf - net.logpdf(rows)) ** 2)) < 0.005


@pytest.mark.parametrize(
    "arcs",
    [
        # The target is drawn itself: its child is given, and so is that child's later parent.
        [("a", "c", 0.7), ("b", "c", -0.6), ("b", "d", 0.3), ("c", "d", 0.5), ("a", "d", 0.8)],
        # Negative arcs of a family with one heavy tail are inverted on the parent's side.
        [("a", "b", -0.7), ("a", "c", -0.8), ("b", "d", 0.3), ("c", "d", 0.8)],
    ],
)
def test_the_child_of_an_integral_has_a_uniform_margin(build, arcs):
    plan = build([(*arc[:2], pt.dscalar()) for arc in arcs], "clayton").plan
    assert isinstance(plan.steps["d"].links[-1].parent, Integrated)
    chain, rng = Chain(plan, {arc[:2]: arc[2] for arc in arcs}), np.random.default_rng(0)
    for name in plan.steps:
        chain.draw(name, Prob.of(rng.random(40_000)))
    levels = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
    shares = (chain["d"].lower[:, None] < levels).mean(axis=0)
    assert (abs(shares - levels) < 3.5 * np.sqrt(levels * (1 - levels) / 40_000)).all()


def test_a_long_loop_is_refused_by_name(build):
    arcs = [(f"x{k}", f"x{k + 1}", pt.dscalar()) for k in range(12)]
    net = build([*arcs, ("x0", "y", 0.5), ("x12", "y", 0.5)], "frank")
    with pytest.raises(ValueError, match=r"arc 'x12' -> 'y'.* 11 nodes, and the limit is 6"):
        npbn.NPBN.dist(net)


def test_an_integral_that_stays_inaccurate_is_refused_by_name(build, random_network):
    dense = random_network(6, seed=9, parents=(1, 3))
    net = build([(arc.parent, arc.child, pt.dscalar()) for arc in dense.arcs], Disguised())
    with pytest.raises(npbn.AccuracyError, match=r"arc 'x2' -> 'x5'.* keeps an error of 0.01"):
        npbn.NPBN.dist(net)


def test_a_random_r_below_fitted_conditionals(random_network):
    net = random_network(6, "frank", seed=6)
    last = net.nodes[-1]
    net.add_node("below")
    net.add_arc(last, "below", 0.5)
    assert "fitted" in set(net.accuracy().xs(last, level="child")["method"])
    rows, arc = net.sample(50, 1), next(arc for arc in net.arcs if arc.child == last)
    expected = net.logpdf(rows)
    net.set_arc(arc.parent, last, pt.dscalar())
    chain = Chain(net.plan, {(arc.parent, last): arc.r})
    logpdf = sum(chain.observe(name, Prob.of(rows[name].to_numpy())) for name in net.plan.steps)
    np.testing.assert_allclose(logpdf, expected, atol=0.02)
