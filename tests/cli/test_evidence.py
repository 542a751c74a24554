import numpy as np
import pytest
from scipy import special, stats

import pymc_npbn as npbn
from pymc_npbn import Interval, Quantile
from pymc_npbn.cli.evidence import parse_evidence
from pymc_npbn.spec.evidence import resolve


@pytest.mark.parametrize(
    ("statements", "meaning"),
    [
        (["load=q0.25"], {"load": Quantile(0.25)}),
        ([" load == -1e2 "], {"load": -100}),
        (["load>400"], {"load": Interval(lower=400)}),
        (["400 >= load"], {"load": Interval(upper=400)}),
        (["2<load<=q0.9"], {"load": Interval(2, Quantile(0.9))}),
        (["9>load>-2"], {"load": Interval(-2, 9)}),
        (["load>2", "load<9"], {"load": Interval(2, 9)}),
        (
            ["load>310", "load>q0.5", "load<400", "load<q0.9"],
            {"load": Interval(310, Quantile(0.9))},
        ),
        (["grade=poor", "failed=True"], {"grade": "poor", "failed": True}),
        (["failed=1"], {"failed": Interval(1, 1)}),
        (["failed>0"], {"failed": Interval(lower=5e-324)}),
    ],
)
def test_statements(beam, statements, meaning):
    assert parse_evidence(beam.graph, statements) == meaning


@pytest.mark.parametrize(
    ("statement", "probability"),
    [
        ("grade>poor", 0.8),
        ("grade>=fair", 0.8),
        ("grade<good", 0.5),
        ("poor<grade<good", 0.3),
        ("cracks>1", 0.3),
        ("cracks>=1", 0.6),
        ("cracks<1", 0.4),
        ("cracks>2.5", 0.1),
        ("count>3", stats.poisson(2).sf(3)),
        ("count<3", stats.poisson(2).cdf(2)),
    ],
)
def test_strict_inequalities_leave_the_level_out(beam, statement, probability):
    beam.add_node("count", stats.poisson(2))
    (bounds,) = resolve(beam.graph, parse_evidence(beam.graph, [statement])).values()
    assert np.diff(special.ndtr([bounds.lower, bounds.upper])) == pytest.approx(probability)


def test_names_and_labels_may_look_like_syntax():
    net = npbn.Network()
    net.add_node("age", npbn.Ordinal(["<30", "q1", ">60"], [0.3, 0.4, 0.3]))
    net.add_node("age>65 (%)")
    for statement, meaning in [
        ("age=<30", {"age": "<30"}),
        ("age=q1", {"age": "q1"}),
        ("age>65 (%)=0.2", {"age>65 (%)": 0.2}),
    ]:
        assert parse_evidence(net.graph, [statement]) == meaning


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        (["lod>3"], "did you mean 'load'"),
        (["3<lod"], "did you mean 'load'"),
        (["load"], "in quotes"),
        (["load="], "cannot read"),
        (["load=2,5"], "node 'load': '2,5' is neither"),
        (["load=nan"], "neither"),
        (["load=q25"], r"node 'load'.*\[0, 1\]"),
        (["load=1", "load=2"], "no other value"),
        (["grade=bad"], "poor, fair, good"),
        (["grade>good"], "no level lies above"),
    ],
)
def test_mistakes(beam, statements, message):
    with pytest.raises(ValueError, match=message):
        parse_evidence(beam.graph, statements)
