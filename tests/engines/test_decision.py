import numpy as np
import pytest
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn.engines.decision import Do


@pytest.mark.parametrize("copula", ["gaussian", "frank", "band_mixture"])
def test_few_night_hours_help_a_little_a_long_rest_more_and_both_most(
    reference, flight_crew, evidence, copula
):
    queries = {k: q for k, q in reference["flight_crew"]["queries"].items() if "tired" in k}
    net = flight_crew(copula)
    net.set_margin("alertness", stats.gamma(3))
    scenarios = {name: evidence(query["given"]) for name, query in queries.items()}
    table = net.scenarios(scenarios, "alertness", scale="quantile", random_seed=1)["alertness"]
    assert table["mean"].is_monotonic_increasing
    truth = [query[copula]["alertness 5% 50% 95%"] for query in queries.values()]
    np.testing.assert_allclose(table[["5%", "50%", "95%"]], truth, atol=0.015)


def test_interventions_labels_and_functions(build):
    net = build([("a", "b", 0.8), ("b", "state", 0.9)])
    net.set_margin("state", npbn.Ordinal(["fine", "worn"], [0.6, 0.4]))
    net.add_function("cube", "a**3")
    scenarios = {"as is": {}, "seen": {"b": 0.95}, "set": {"b": Do(0.95)}}
    table = net.scenarios(scenarios, random_seed=1)
    assert table["state", "50%"].tolist() == ["fine", "worn", "worn"]
    assert table["a", "mean"].tolist() == pytest.approx([0.5, 0.877, 0.5], abs=0.01)
    draws = net.scenario_draws(scenarios, ["a", "cube"], scale="quantile", random_seed=1)
    np.testing.assert_allclose(draws["seen"]["cube"], draws["seen"]["a"], atol=0.01)
    with pytest.raises(ValueError, match="scenario 'bad': unknown node"):
        net.scenarios({"bad": {"z": 1}})


def test_influence_sees_what_rank_correlation_misses():
    net = npbn.Network()
    for name in ("linear", "square", "idle", "fixed"):
        net.add_node(name, stats.norm())
    net.add_function("y", "square**2 - linear + fixed")
    table = net.influence("y", given={"fixed": 1.0}, random_seed=1)
    assert list(table.index) == ["square", "linear", "idle"]
    np.testing.assert_allclose(table["correlation_ratio"], [2 / 3, 1 / 3, 0], atol=0.015)
    assert abs(table.loc["square", "rank_correlation"]) < 0.02
    with pytest.raises(ValueError, match=r"'fixed'.*variance"):
        net.influence("fixed", given={"fixed": 1.0})


def test_influence_of_a_gaussian_parent(build):
    row = build([("a", "b", -0.6)]).influence("b", random_seed=1).loc["a"]
    variance = 12 * np.arcsin(4 * np.sin(np.pi / 10) ** 2 / 2) / (2 * np.pi)
    assert row.tolist() == pytest.approx([-0.6, variance], abs=0.015)


def test_scenarios_draw_only_what_their_nodes_need(build):
    net = build([("a", "b", 0.6), ("c", "b", 0.0), ("b", "d", 0.5), ("a", "e", 0.5)], "frank")
    net.add_function("twice", "2 * b")
    net.add_function("undefined", "log(-d)")
    assert set(net.plan.above(["twice"]).graph.names) == {"a", "b", "c", "twice"}
    table = net.scenarios({"seen": {"e": 0.9}}, "twice", random_seed=1)
    expected = net.predict({"e": [0.9]}, "b")["b", "mean"].iloc[0]
    assert table.loc["seen", ("twice", "mean")] == pytest.approx(2 * expected, abs=0.015)
    with pytest.raises(ValueError, match="scenario 'typo': unknown node 'f'"):
        net.scenarios({"typo": {"f": 0.9}}, "twice")
