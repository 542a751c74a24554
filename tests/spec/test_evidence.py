import numpy as np
import pytest
from scipy import special, stats

import pymc_npbn as npbn
from pymc_npbn import Interval, Quantile
from pymc_npbn.spec.evidence import resolve


@pytest.fixture(scope="module")
def graph():
    net = npbn.Network()
    net.add_node("x", stats.norm(10, 2))
    net.add_node("wait", stats.expon())
    net.add_node("u")
    net.add_node("grade", npbn.Ordinal(["poor", "fair", "good"], [0.2, 0.5, 0.3]))
    net.add_function("twice", "2 * x")
    return net.graph


@pytest.mark.parametrize(
    ("name", "stated", "expected"),
    [
        ("x", 28, (9, 28)),
        ("x", 110, (50, 110)),
        ("x", Quantile(special.ndtr(-1)), (-1, 8)),
        ("x", Interval(lower=30), (10, np.inf)),
        ("wait", Interval(-5, Quantile(0.5)), (-np.inf, 0)),
        ("grade", "fair", special.ndtri([0.2, 0.7])),
        ("grade", Interval(lower="fair"), special.ndtri([0.2, 1])),
        ("twice", Interval(upper=3), (-np.inf, 3)),
    ],
)
def test_evidence_becomes_scores(graph, name, stated, expected):
    np.testing.assert_allclose(list(vars(resolve(graph, {name: stated})[name]).values()), expected)


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("wait", -1),
        ("wait", Interval(upper=-1)),
        ("u", 1.0),
        ("u", Quantile(0)),
        ("x", np.nan),
        ("x", np.inf),
        ("x", "high"),
        ("x", [1, 2]),
        ("x", Interval(3, 2)),
        ("x", Interval(3, 3)),
        ("grade", "great"),
        ("twice", 3.0),
        ("twice", Interval(Quantile(0.5))),
        ("y", 1),
    ],
)
def test_bad_evidence_names_the_node(graph, name, stated):
    with pytest.raises((ValueError, TypeError), match=f"node '{name}'"):
        resolve(graph, {name: stated})
