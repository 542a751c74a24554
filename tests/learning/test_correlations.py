import numpy as np
import pandas as pd
import pytest

import pymc_npbn as npbn

LAKE = pd.DataFrame(
    {
        "temperature": [6.1, 6.8, 6.3, 6.1, 7.0, 6.1, 6.2],
        "chlorophyll": [7.1, 8.3, 7.7, 7.6, 11.3, 10.1, 8.2],
        "oxygen": [10.4, 8.5, 8.3, 11.1, 12.0, 11.9, 10.6],
    }
)
PAIR = ("chlorophyll", "oxygen")


def test_lake():
    overall = npbn.partial_correlation(LAKE, *PAIR, method="pearson")
    cold = npbn.conditional_correlation(LAKE, *PAIR, {"temperature": 6.1}, method="pearson")
    assert (overall, cold) == pytest.approx((0.6065, 0.9464), abs=5e-5)
    (_, a, b), (_, _, c), _ = LAKE.corr().to_numpy()
    partial = npbn.partial_correlation(LAKE, *PAIR, "temperature", method="pearson")
    assert partial == pytest.approx((c - a * b) / np.sqrt((1 - a * a) * (1 - b * b)))


def test_rows_are_selected_by_interval():
    given = {"temperature": npbn.Interval(upper=npbn.Quantile(0.7))}
    expected = LAKE.query("temperature <= 6.3").corr("spearman").loc[PAIR]
    assert npbn.conditional_correlation(LAKE, *PAIR, given) == pytest.approx(expected)


def test_partial_correlation_of_data_is_uninets(diabetes, uninet_arcs):
    found = npbn.partial_correlation(diabetes, "s2", "s4", ["bp", "s1"])
    assert found == pytest.approx(uninet_arcs["s4", "s2"], abs=1e-6)


@pytest.mark.parametrize(("family", "tolerance"), [("gaussian", 1e-12), ("clayton", 0.008)])
def test_a_network_gives_back_its_arc(kite, family, tolerance):
    found = npbn.conditional_correlation(kite(family), "a", "c", {"b": npbn.Quantile(0.2)})
    assert found == pytest.approx(-0.4, abs=tolerance)


def test_a_network_agrees_with_its_draws(kite):
    net, given = kite("gumbel"), {"d": npbn.Interval(lower=0.7)}
    rows = net.sample(300_000, random_seed=1)
    ours, theirs = (npbn.conditional_correlation(x, "a", "b", given) for x in (net, rows))
    assert ours == pytest.approx(theirs, abs=0.01)
    ours, theirs = (
        npbn.partial_correlation(x, "a", "c", "b", method="pearson") for x in (net, rows)
    )
    assert ours == pytest.approx(theirs, abs=0.01)


def test_bad_input():
    with pytest.raises(ValueError, match="1 rows match"):
        npbn.conditional_correlation(LAKE, *PAIR, {"temperature": 7.0})
    with pytest.raises(ValueError, match="no column 'depth'"):
        npbn.partial_correlation(LAKE, *PAIR, ["depth"])
    with pytest.raises(ValueError, match="'oxygen' is named more than once"):
        npbn.partial_correlation(LAKE, *PAIR, ["oxygen"])
    with pytest.raises(TypeError, match="partial_correlation"):
        npbn.conditional_correlation(LAKE, *PAIR, ["temperature"])
