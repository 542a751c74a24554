import numpy as np
import pandas as pd
import pytest
import pyvinecopulib as pv
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn.copulas import Student
from pymc_npbn.spec.vine import trees

TREES = [[0.7, -0.4, 0.5], [0.3, -0.6], [0.2]]


def random_vine(seed, size, depth, independent=0.0):
    rng = np.random.default_rng(seed)

    def bicop():
        if rng.random() < independent:
            return pv.Bicop()
        name = rng.choice(["gaussian", "student", "frank", "clayton", "gumbel", "joe"])
        parameters = {
            "gaussian": [rng.uniform(-0.7, 0.7)],
            "student": [rng.uniform(-0.7, 0.7), rng.choice([2.5, 9.0])],
            "frank": [rng.uniform(-6, 6)],
        }.get(name, [rng.uniform(1, 2.2)])
        rotation = 90 * rng.integers(4) if name in ("clayton", "gumbel", "joe") else 0
        return pv.Bicop(pv.BicopFamily[name], rotation, np.array(parameters)[:, None])

    structure = pv.RVineStructure.sample(size, seeds=[seed])
    structure.truncate(depth)
    pairs = [[bicop() for _ in range(size - 1 - tree)] for tree in range(depth)]
    return pv.Vinecop.from_structure(structure, pair_copulas=pairs)


def is_exact(net):
    links = [link for step in net.plan.steps.values() for link in step.links]
    return all(link.parent.method in ("independent", "recursion", "gaussian") for link in links)


@pytest.mark.parametrize("seed", range(24))
def test_random_vines_keep_their_density_in_both_directions(seed):
    vine = random_vine(seed, 7, [6, 6, 3, 1][seed % 4], independent=[0, 0.2, 0.5][seed % 3])
    u = vine.sample(200, seeds=[seed])
    net = npbn.from_pyvinecopulib(vine)
    assert is_exact(net)
    np.testing.assert_allclose(
        net.logpdf(pd.DataFrame(u, columns=net.nodes)), vine.logpdf(u), atol=1e-7
    )
    np.testing.assert_allclose(npbn.to_pyvinecopulib(net).logpdf(u), vine.logpdf(u), atol=1e-9)


def test_draws_follow_the_peers_vine():
    vine = random_vine(5, 5, 4)
    innovations = vine.rosenblatt(npbn.from_pyvinecopulib(vine).sample(5000, 1).to_numpy())
    assert stats.kstest(innovations, "uniform").pvalue.min() > 1e-3
    assert abs(np.corrcoef(innovations.T) - np.eye(5)).max() < 0.05


@pytest.mark.parametrize("seed", range(8))
def test_shuffled_edges_rebuild_a_regular_vine(seed):
    rng = np.random.default_rng(seed)
    source = npbn.from_pyvinecopulib(random_vine(seed, 7, [6, 3][seed % 2]))
    for arc in source.arcs:
        source.set_arc(arc.parent, arc.child, abs(arc.r))
    edges = [(a.child, a.parent, a.given[::-1], a.r, a.family) for a in source.arcs]
    net = npbn.regular_vine([edges[k] for k in rng.permutation(len(edges))])
    rows = source.sample(100, seed)
    assert is_exact(net)
    np.testing.assert_allclose(net.logpdf(rows), source.logpdf(rows), atol=1e-8)


def test_d_and_canonical_vines_put_each_correlation_on_its_edge():
    def labelled(net):
        return [{arc.label: arc.r for arc in tree} for tree in trees(net.graph)]

    assert labelled(npbn.dvine(list("abcd"), TREES)) == [
        {"r(b, a)": 0.7, "r(c, b)": -0.4, "r(d, c)": 0.5},
        {"r(c, a | b)": 0.3, "r(d, b | c)": -0.6},
        {"r(d, a | c, b)": 0.2},
    ]
    assert labelled(npbn.cvine(list("abcd"), TREES)) == [
        {"r(b, a)": 0.7, "r(c, a)": -0.4, "r(d, a)": 0.5},
        {"r(c, b | a)": 0.3, "r(d, b | a)": -0.6},
        {"r(d, c | a, b)": 0.2},
    ]


@pytest.mark.parametrize("make", [npbn.dvine, npbn.cvine])
def test_a_truncated_vine_takes_margins_and_a_family_per_edge(make):
    margins = {"a": stats.norm(10, 1), "b": None, "c": None, "d": None}
    net = make(margins, [[(0.7, "joe"), -0.4, 0.5], np.array([0.3, 0.1])], "band_mixture")
    rows = net.sample(20_000, 1)
    assert is_exact(net)
    assert [arc.copula for arc in net.arcs] == ["joe"] + 4 * ["band_mixture"]
    assert rows["a"].mean() == pytest.approx(10, abs=0.03)
    assert rows.corr("spearman").loc["a", "b"] == pytest.approx(0.7, abs=0.015)


PATH = [("a", "b", [], 0.5), ("b", "c", [], 0.5), ("c", "d", [], 0.5)]


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([*PATH, ("a", "d", [], 0.5)], "not a regular vine"),
        ([*PATH, ("a", "d", ["b"], 0.5), ("a", "c", ["b"], 0.1)], "not a regular vine"),
        ([*PATH, ("a", "c", ["b"], 0.5)], "tree 2 has 1 edges, not 2"),
        ([*PATH, ("b", "a", ["c"], 0.5)], "each pair once"),
        ([*PATH, ("a", "c", ["x"], 0.5)], r"edge \(a, c \| x\): unknown node 'x'"),
        ([("a", "a", [], 0.5)], "names a node twice"),
        ([("a", "b", 0.5)], "an edge is"),
        ([("a", "b", [], 1.5)], "arc 'a' -> 'b': r must lie in"),
    ],
)
def test_bad_edges_are_refused(edges, message):
    with pytest.raises(ValueError, match=message):
        npbn.regular_vine(edges)


def test_trees_of_the_wrong_size_are_refused():
    with pytest.raises(ValueError, match="tree 2 needs a list of 1 correlations"):
        npbn.dvine(list("abc"), [[0.1, 0.2], [0.3, 0.4]])
    with pytest.raises(ValueError, match="cannot have 2 trees"):
        npbn.cvine(list("ab"), [[0.1], []])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ((0.5, "band"), "no copula 'band'"),
        ((0.999, "frank"), "beyond pyvinecopulib's bounds"),
        ((0.5, Student(100)), "beyond pyvinecopulib's bounds"),
        (1.0, "fixed number"),
    ],
)
def test_what_the_peer_lacks_is_named(entry, message):
    with pytest.raises(ValueError, match=f"arc 'a' -> 'b': .*{message}"):
        npbn.to_pyvinecopulib(npbn.dvine(["a", "b"], [[entry]]))


def test_other_graphs_and_families_are_refused(reference, build):
    with pytest.raises(ValueError, match=r"arc 'x2' -> 'x4'.*not a regular vine"):
        npbn.to_pyvinecopulib(build(reference["example_3_1"]["arcs"]))
    pairs = [[pv.Bicop(pv.BicopFamily.bb1, 0, np.array([[1.0], [2.0]]))]]
    vine = pv.Vinecop.from_structure(pv.DVineStructure([1, 2]), pair_copulas=pairs)
    with pytest.raises(ValueError, match="arc 'x2' -> 'x1': its family 'bb1'"):
        npbn.from_pyvinecopulib(vine)
    with pytest.raises(ValueError, match="2 variables, but 1 nodes"):
        npbn.from_pyvinecopulib(vine, ["a"])
