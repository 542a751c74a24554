"""Editing a network, and what happens to bad input."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn import limits


@pytest.mark.parametrize(
    ("arc", "message"),
    [
        (("night", "load", 1.5), r"arc 'night' -> 'load': r must lie in \[-1, 1\], got 1.5"),
        (("night", "load", np.nan), "arc 'night' -> 'load': r must lie in"),
        (("night", "load", "0.5"), "r must be a number"),
        (("night", "load", 0.5, "franck"), "unknown copula 'franck'"),
        (("alertness", "duty", 0.5), "cycle duty -> .*alertness -> duty"),
        (("load", "load", 0.5), "its own parent"),
        (("duty", "load", 0.5), "already exists"),
        (("nihgt", "load", 0.5), "unknown node 'nihgt'; did you mean 'night'"),
        (("night", "load", lambda q: 2 * q["duty"]), "r must lie in"),
        (("night", "load", lambda q: q["sleep"]), "only the earlier parents.*not 'sleep'"),
        (("night", "load", lambda q: q["night"]), "only the earlier parents"),
        (("night", "load", lambda q: 0.1 if q["duty"] > 0.5 else 0.2), "numpy.where"),
    ],
)
def test_a_bad_arc_changes_nothing(flight_crew, arc, message):
    net = flight_crew()
    before = repr(net)
    with pytest.raises((ValueError, TypeError), match=message):
        net.add_arc(*arc)
    assert repr(net) == before


@pytest.mark.parametrize("node", [("sleep",), ("",), (3,), ("new", "normal")])
def test_a_bad_node_changes_nothing(flight_crew, node):
    net = flight_crew()
    with pytest.raises((ValueError, TypeError), match=f"node {node[0]!r}"):
        net.add_node(*node)
    assert len(net.nodes) == 8


def test_the_node_limit():
    net = npbn.Network()
    for k in range(limits.MAX_NODES):
        net.add_node(f"x{k}")
    with pytest.raises(ValueError, match="at most 10,000 nodes"):
        net.add_node("more")


def test_removal_keeps_the_other_numbers(flight_crew):
    net = flight_crew()
    net.remove_arc("load", "alertness")
    net.remove_node("duty")
    assert [(arc.label, arc.r) for arc in net.arcs[2:]] == [
        ("r(load, rest)", -0.95),
        ("r(alertness, fitness)", 0.85),
        ("r(alertness, night | fitness)", -0.4),
    ]
    assert net.rank_correlation().loc["load", "rest"] == pytest.approx(-0.95)


def test_a_parent_that_a_varying_r_uses_cannot_be_removed(build):
    net = build([("a", "c", 0.3), ("b", "c", lambda q: q["a"] / 2)])
    before = repr(net)
    with pytest.raises(ValueError, match="arc 'b' -> 'c' needs the arc from 'a'"):
        net.remove_node("a")
    assert repr(net) == before


def test_correlations_can_be_asked_for_and_supplied_later(build):
    net = build([("duty", "rest"), ("duty", "load"), ("rest", "load")])
    assert net.required_correlations() == ["r(rest, duty)", "r(load, duty)", "r(load, rest | duty)"]
    net.set_arc("duty", "rest", 0.8)
    with pytest.raises(ValueError, match=r"no value yet: r\(load, duty\); r\(load, rest \| duty\)"):
        net.sample(1)


def test_children_may_be_added_before_their_parents(build):
    net = build([("b", "c", 0.5), ("a", "b", 0.6)], nodes=["c", "b", "a"])
    rows = net.sample(100_000, random_seed=1)
    assert list(rows) == ["c", "b", "a"]
    assert rows["a"].corr(rows["b"]) == pytest.approx(0.6, abs=0.01)


def test_copies_and_pickles_are_equal_and_separate(flight_crew):
    net = flight_crew("frank")
    net.set_margin("sleep", stats.gamma(30, scale=0.25))
    rows = net.sample(10, random_seed=1)
    for other in (net.copy(), pickle.loads(pickle.dumps(net))):
        pd.testing.assert_frame_equal(other.sample(10, random_seed=1), rows)
        other.remove_node("rest")
    pd.testing.assert_frame_equal(net.sample(10, random_seed=1), rows)


def test_every_public_name_loads():
    assert all(getattr(npbn, name) is not None for name in npbn.__all__)


def test_sampling_loads_neither_pymc_nor_matplotlib():
    script = (
        "import sys, pymc_npbn as npbn; net = npbn.Network(); net.add_node('a'); net.sample(1);"
        "print([name for name in ('pymc', 'pytensor', 'matplotlib') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
