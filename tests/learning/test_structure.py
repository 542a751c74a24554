import networkx as nx
import numpy as np
import pytest

import pymc_npbn as npbn

METHODS = ["likelihood", "heuristic"]
ARCS = [
    ("a", "b", 0.7, "clayton"),
    ("b", "c", 0.7, "clayton"),
    ("c", "e", 0.5, "gumbel"),
    ("d", "e", -0.6, "frank"),
    ("e", "f", 0.6, "joe"),
]


def pairs(net):
    return {(arc.parent, arc.child) for arc in net.arcs}


def skeleton(net):
    return set(map(frozenset, pairs(net)))


@pytest.fixture(scope="module")
def truth(build):
    return build(ARCS, nodes=list("fdbeacg"))


@pytest.fixture(scope="module")
def rows(truth):
    return truth.sample(2000, random_seed=1)


def test_curvature_earns_no_arcs_and_colliders_point_the_right_way(truth):
    learned = npbn.learn(truth.sample(30_000, random_seed=1))
    assert skeleton(learned) == skeleton(truth)
    assert {("c", "e"), ("d", "e"), ("e", "f")} <= pairs(learned)


def test_skeleton_with_levels_and_blanks(truth, blanked):
    rows = truth.sample(3000, random_seed=1)
    rows = rows.assign(c=np.digitize(rows["c"], [0.3, 0.6, 0.85]), d=(rows["d"] > 0.4) * 1)
    assert skeleton(npbn.learn(blanked(rows))) == skeleton(truth)


def test_many_columns(build):
    rng = np.random.default_rng(0)
    arcs = [
        (f"x{parent}", f"x{child}", rng.uniform(0.3, 0.6) * rng.choice([-1, 1]))
        for child in range(2, 50)
        for parent in rng.choice(child, 2, replace=False)
    ]
    truth = build(arcs, nodes=[f"x{k}" for k in rng.permutation(50)])
    assert len(skeleton(npbn.learn(truth.sample(5000, random_seed=1))) ^ skeleton(truth)) <= 3


def test_heuristic_passes_the_determinant_test_short_of_all_arcs(diabetes):
    net = npbn.learn(diabetes, method="heuristic")
    test = npbn.validate(net, diabetes).tests.loc["network determinant"]
    assert test["passed"] and len(net.arcs) < 45


def test_strongest_parent_comes_first(build):
    rows = build([("a", "c", 0.3), ("b", "c", 0.8)]).sample(2000, random_seed=1)
    assert [arc.parent for arc in npbn.learn(rows).arcs] == ["b", "a"]


@pytest.mark.parametrize("method", METHODS)
def test_rules_are_obeyed(rows, method):
    rules = {"required": [("g", "a")], "forbidden": [("a", "b"), ("b", "a")], "max_parents": 2}
    net = npbn.learn(rows, method=method, order=["f", "e", "c"], **rules)
    graph = nx.DiGraph(list(pairs(net)))
    assert ("g", "a") in pairs(net) and frozenset("ab") not in skeleton(net)
    assert max(count for _, count in graph.in_degree) == 2
    assert not any(nx.has_path(graph, *ends) for ends in ("ef", "ce", "cf"))


def test_penalty_thins_the_graph(diabetes):
    assert len(npbn.learn(diabetes, penalty=4).arcs) < len(npbn.learn(diabetes).arcs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "both required and forbidden"),
        ({"required": [("a", "b")], "order": ["b", "a"]}, "cycle"),
        ({"required": [("a", "b")], "max_parents": 0}, "node 'b'"),
        ({"forbidden": [("a", "z")]}, "no column 'z'"),
        ({"order": ["a", "a"]}, "more than once"),
        ({"method": "pc"}, "method"),
        ({"penalty": 0}, "penalty"),
    ],
)
def test_bad_rules(rows, options, message):
    with pytest.raises(ValueError, match=message):
        npbn.learn(rows, **options)


def test_bad_tables(rows):
    with pytest.raises(ValueError, match="columns 'a', 'twin'"):
        npbn.learn(rows.assign(twin=rows["a"] ** 2))
    with pytest.raises(ValueError, match="7 columns need at least 9 rows"):
        npbn.learn(rows[:4])


def test_heuristic_finds_a_chain(build):
    truth = build([("a", "b", 0.7), ("b", "c", 0.6), ("c", "d", -0.7), ("d", "e", 0.5)])
    assert pairs(npbn.learn(truth.sample(1000, random_seed=1), method="heuristic")) == pairs(truth)
