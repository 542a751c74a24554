"""The exact ways of resolving parent conditionals, and the chain that uses them."""

import pickle
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from scipy import special, stats

import pymc_npbn as npbn
from pymc_npbn.plan.separation import Separation


@pytest.mark.parametrize("seed", range(5))
def test_separation_agrees_with_networkx(random_network, seed):
    net, separation = random_network(12, seed=seed, parents=(0, 2)), Separation()
    dag = nx.DiGraph([(arc.parent, arc.child) for arc in net.arcs])
    dag.add_nodes_from(net.nodes)
    for name in net.nodes:
        separation.add(name, list(dag.predecessors(name)))
    for chosen in list(combinations(np.random.default_rng(seed).permutation(12), 4))[::7]:
        target, *given = (f"x{k}" for k in chosen)
        needed = [n for n in given if not nx.is_d_separator(dag, target, n, set(given) - {n})]
        assert list(separation.relevant(target, given)) == needed


@pytest.mark.parametrize("seed", range(3))
def test_gaussian_arcs_are_partial_correlations(random_network, seed):
    net = random_network(15, seed=seed, strongest=0.9)
    rho = 2 * np.sin(np.pi / 6 * net.rank_correlation())
    for arc in net.arcs:
        names = [arc.child, arc.parent, *arc.given]
        precision = np.linalg.inv(rho.loc[names, names])
        partial = -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
        assert 6 / np.pi * np.arcsin(partial / 2) == pytest.approx(arc.r, abs=1e-9)
    rows = net.sample(20, random_seed=seed)
    z = special.ndtri(rows.to_numpy())
    expected = stats.multivariate_normal(cov=rho).logpdf(z) - stats.norm.logpdf(z).sum(axis=1)
    np.testing.assert_allclose(net.logpdf(rows), expected, atol=1e-7)


def test_gaussian_arcs_below_another_family_keep_their_closed_form(build):
    arcs = [("root", "a", 0.8, "clayton"), ("a", "b", 0.7), ("b", "c", 0.6), ("c", "e", 0.5)]
    net = build([*arcs, ("b", "d", 0.6), ("d", "e", 0.4)], nodes=["root", *"abcde"])
    assert net.accuracy().loc[("d", "e"), "method"] == "quadrature"  # b's parent is not linear
    net = build([("root", "a", 0.8, "clayton"), ("a", "b", 0.7), ("b", "c", 0.6)])
    net.add_node("d")
    net.add_arc("a", "d", 0.5)
    net.add_arc("c", "d", 0.5)
    assert net.accuracy().loc[("c", "d"), "method"] == "gaussian"


@pytest.mark.parametrize("copula", ["gaussian", "frank", "clayton", "band"])
@pytest.mark.parametrize("sign", [1, -1])
def test_perfect_correlation(build, copula, sign):
    net = build([("a", "b", sign), ("a", "c", 0.6), ("b", "c", 0.9)], copula)
    rows = net.sample(100_000, random_seed=1)
    np.testing.assert_allclose(rows["b"] - 0.5, sign * (rows["a"] - 0.5), atol=1e-12)
    # Given a, b is constant, so its arc can add nothing.
    assert rows["a"].corr(rows["c"]) == pytest.approx(0.6, abs=0.01)
    assert stats.kstest(rows["c"], "uniform").pvalue > 1e-3
    with pytest.raises(ValueError, match="arc 'a' -> 'b': there is no density"):
        net.logpdf(rows[:3])


def test_an_arc_of_zero_still_conditions_later_arcs(build):
    arcs = [("a", "b", 0.8), ("a", "c", 0.0), ("b", "c", 0.7)]
    for copula in ("gaussian", "frank"):
        rows = build(arcs, copula).sample(200_000, random_seed=1)
        assert rows["a"].corr(rows["c"]) == pytest.approx(0, abs=0.01)


def test_r_follows_the_earlier_parents(build):
    table = npbn.CorrelationTable({"a": [0, 1]}, [-0.8, 0.8])
    for r in (table, lambda q: 1.6 * q["a"] - 0.8, lambda q: 1.6 * stats.uniform.cdf(q["a"]) - 0.8):
        rows = build([("a", "c", 0.3), ("b", "c", r)], "frank").sample(400_000, random_seed=1)
        for centre in (0.1, 0.5, 0.9):
            near = rows[abs(rows["a"] - centre) < 0.02]
            found = stats.spearmanr(near["b"], near["c"]).statistic
            assert found == pytest.approx(1.6 * centre - 0.8, abs=0.03)


def test_a_deep_vine_runs_and_pickles(build):
    arcs = [(f"x{j}", f"x{i}", 0.2) for i in range(40) for j in range(i)[::-1]]
    net = build(arcs, "frank")
    assert net.accuracy()["exact"].all()
    assert list(pickle.loads(pickle.dumps(net.plan)).steps) == list(net.plan.steps)
    assert np.isfinite(net.logpdf(net.sample(3, random_seed=1))).all()


def test_a_random_r_that_is_screened_off_needs_no_integral_in_the_model(build):
    import pytensor.tensor as pt

    arcs = [("b", "c", 0.7), ("c", "d", 0.6), ("b", "e", 0.5), ("d", "e", 0.4)]
    fixed, random = (build([("a", "b", r), *arcs], "frank") for r in (0.5, pt.scalar()))
    tables = [net.plan.steps["e"].links[1].parent.table for net in (fixed, random)]
    assert tables[0](0.3, -1.0) == tables[1](0.3, -1.0)
