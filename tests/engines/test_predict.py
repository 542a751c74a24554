import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_npbn as npbn

LEVELS = np.array([0.05, 0.5, 0.95])
GRADE = npbn.Ordinal(["low", "mid", "high"], [0.5, 0.3, 0.2])
CHAIN = [("a", "b", 0.7), ("b", "c", -0.6), ("a", "c", 0.4)]
DATA = np.random.default_rng(0).lognormal(size=300)


@pytest.fixture
def pair(build):
    def pair(r, parent=None, child=None, copula="gaussian"):
        net = build([("x", "y", r)], copula)
        net.set_margin("x", parent)
        net.set_margin("y", child)
        return net

    return pair


def pearson(r):
    return 2 * np.sin(np.pi / 6 * r)


def weighted(values, weights):
    """Of increasing values."""
    weights = weights / weights.sum()
    return [values @ weights, *np.interp(LEVELS, weights.cumsum() - weights / 2, values)]


def test_layout_and_nine_sigma(pair):
    net = pair(0.6, stats.norm(10, 1), stats.norm(10, 1))
    rows = pd.DataFrame({"x": [19.0, np.nan, 19.0]}, index=["p", "q", "p"])
    result = net.predict(rows, targets=["y"])
    assert list(result) == [("y", name) for name in ["mean", "5%", "50%", "95%"]]
    assert result.index.equals(rows.index)
    rho = pearson(0.6)
    truth = stats.norm(10 + 9 * rho, np.sqrt(1 - rho**2))
    assert result["y"]["mean"].iloc[0] == pytest.approx(15.5623, abs=1e-4)
    np.testing.assert_allclose(result["y"].iloc[0], [truth.mean(), *truth.ppf(LEVELS)], atol=1e-7)
    np.testing.assert_allclose(result["y"].iloc[1], [10, *stats.norm(10).ppf(LEVELS)], atol=1e-7)
    assert list(net.predict(rows, "y", quantiles=[0.025])["y"]) == ["mean", "2.5%"]
    assert net.predict(rows[:0], "y").shape == (0, 4)


@pytest.mark.parametrize("r", [0, 0.3, 0.9, 0.999, 0.99999, 1])
def test_heavy_tailed_mean(pair, r):
    x, rho = np.array([-6, 0.3, 7]), 1 if r == 1 else pearson(r)
    mean = pair(r, stats.norm(), stats.lognorm(3)).predict({"x": x})["y"]["mean"]
    np.testing.assert_allclose(mean, np.exp(3 * rho * x + 4.5 * (1 - rho**2)), rtol=1e-6)


@pytest.mark.parametrize("copula", ["gaussian", "frank"])
def test_means_that_barely_exist_or_do_not(pair, copula):
    def mean(margin):
        return pair(1e-9, None, margin, copula).predict({"x": 0.5})["y"]["mean"][0]

    assert mean(stats.pareto(1.2)) == pytest.approx(6, rel=1e-5)
    assert mean(stats.pareto(0.9)) == np.inf
    assert np.isnan(mean(stats.cauchy()))


@pytest.mark.parametrize("copula", ["gaussian", "frank", "gumbel", "band_mixture"])
@pytest.mark.parametrize("r", [-0.5, 0.97])
@pytest.mark.parametrize(
    "margin",
    [npbn.Empirical(DATA), npbn.Empirical(DATA.round()), stats.poisson(3), stats.triang(0.2)],
)
@pytest.mark.parametrize("against", [False, True])
def test_rough_margins(build, copula, r, margin, against):
    from pymc_npbn.numerics.prob import Prob

    net = build([("y", "x", r) if against else ("x", "y", r)], copula)
    scores = np.linspace(-6, 6, 100_001)
    grid = special.ndtr(scores)
    weights = np.exp(net.logpdf({"x": 0.8, "y": grid}) - scores**2 / 2)
    net.set_margin("y", margin)
    values = net.margins["y"].value(Prob.of(grid))
    truth, result = weighted(values, weights), net.predict({"x": 0.8})["y"].iloc[0]
    spread = np.sqrt(np.cov(values, aweights=weights))
    assert result["mean"] == pytest.approx(truth[0], abs=1e-3 * spread)
    np.testing.assert_allclose(result[1:], truth[1:], atol=5e-3 * spread)


@pytest.mark.parametrize("copula", ["gaussian", "frank", "band_mixture"])
def test_flight_crew(reference, flight_crew, copula):
    queries = reference["flight_crew"]["queries"].values()
    queries = [q for q in queries if all(np.isscalar(x) for x in q["given"].values())]
    net = flight_crew(copula)
    result = net.predict([query["given"] for query in queries], net.nodes)
    means = pd.DataFrame([query[copula]["mean"] for query in queries])
    np.testing.assert_allclose(result.xs("mean", axis=1, level=1), means[net.nodes], atol=0.002)
    quantiles = [query[copula]["alertness 5% 50% 95%"] for query in queries]
    np.testing.assert_allclose(result["alertness"].iloc[:, 1:], quantiles, atol=0.005)


@pytest.mark.parametrize("copula", ["gaussian", "frank", "clayton"])
def test_twenty_observed_leaves(reference, build, copula):
    case = reference["hidden_chain"]
    arcs = [(f"h{k}", f"h{k + 1}", 0.8) for k in range(19)]
    net = build(arcs + [(f"h{k}", f"y{k}", 0.9) for k in range(20)], copula)
    result = net.predict({f"y{k}": y for k, y in enumerate(case["y"])}, tolerance=0.02)
    means = result.xs("mean", axis=1, level=1).iloc[0]
    np.testing.assert_allclose(means, case[copula]["h mean"], atol=0.01)


def test_many_patterns_match_the_normal_formulas(random_network):
    net = random_network(9, seed=4)
    for name in net.nodes:
        net.set_margin(name, stats.norm())
    rows = net.sample(150, 1).mask(np.random.default_rng(1).random((150, 9)) < 0.4)
    cov, result = pearson(net.rank_correlation().to_numpy()), net.predict(rows)
    for row, found in zip(rows.to_numpy(), result.to_numpy().reshape(150, 9, 4), strict=True):
        seen = ~np.isnan(row)
        slopes = np.linalg.solve(cov[seen][:, seen], cov[seen])
        spread = np.where(seen, 0, abs(1 - np.diag(cov[:, seen] @ slopes)) ** 0.5)
        truth = (row[seen] @ slopes)[:, None] + np.outer(spread, [0, *special.ndtri(LEVELS)])
        np.testing.assert_allclose(found, truth, atol=1e-7)


@pytest.mark.parametrize("copula", ["gaussian", "gumbel"])
def test_a_row_does_not_depend_on_the_others(build, copula):
    net = build([*CHAIN, ("c", "d", 0.5)], copula)
    net.set_margin("b", GRADE)
    rows = net.sample(24, 1).mask(np.random.default_rng(1).random((24, 4)) < 0.5)
    together = net.predict(rows, ["a", "d"], threads=2)
    apart = pd.concat([net.predict(rows[k : k + 1], ["a", "d"]) for k in range(24)])
    pd.testing.assert_frame_equal(together, apart, rtol=1e-9)


@pytest.mark.parametrize("copula", ["gaussian", "frank", "gumbel"])
@pytest.mark.parametrize(("ordinal", "target"), [("a", "c"), ("c", "a"), ("ac", "b"), ("bc", "a")])
def test_ordinal_evidence_by_bayes_rule(build, copula, ordinal, target):
    net = build(CHAIN, copula)
    for name in "abc":
        net.set_margin(name, GRADE if name in ordinal else stats.norm())
    row = {name: "high" if name in ordinal else -0.4 for name in "abc" if name != target}
    grid = np.linspace(-5, 5, 301)
    truth = weighted(grid, np.exp(net.logpdf({**row, target: grid})))
    np.testing.assert_allclose(net.predict(row)[target].iloc[0], truth, atol=0.012)


@pytest.mark.parametrize("r", [0.5, 0.99, 0.99999, 1])
def test_a_level_that_all_but_fixes_the_target(pair, r):
    """The mean of a truncated normal."""
    result = pair(r, GRADE, stats.norm()).predict({"x": "high"})["y"]["mean"][0]
    truth = pearson(r) * stats.norm.pdf(special.ndtri(0.8)) / 0.2
    assert result == pytest.approx(truth, abs=2e-4)


def test_a_labelled_target(pair):
    result = pair(0.8, stats.norm(), GRADE).predict({"x": [-3, 0.6, 3]})["y"]
    assert result["50%"].tolist() == ["low", "mid", "high"]
    assert result["50%"].cat.ordered
    above = stats.norm(0.6 * pearson(0.8), (1 - pearson(0.8) ** 2) ** 0.5).sf
    assert result["mean"][1] == pytest.approx(above(special.ndtri([0.5, 0.8])).sum(), abs=1e-5)


def test_functional_targets(pair):
    net = pair(0.6, stats.norm(), stats.norm())
    net.add_node("z", stats.norm())
    net.add_function("total", "x + y + z")
    net.add_function("fails", lambda total: total > 2)
    rows = pd.DataFrame({"x": [1.0, 1.0, 1.0], "y": [np.nan, 0.5, 0.5], "z": [np.nan, np.nan, 2]})
    result, rho = net.predict(rows, ["total", "fails"]), pearson(0.6)
    for k, truth in enumerate([stats.norm(1 + rho, (2 - rho**2) ** 0.5), stats.norm(1.5)]):
        expected = [truth.mean(), *truth.ppf(LEVELS)]
        np.testing.assert_allclose(result["total"].iloc[k], expected, atol=0.015)
        assert result["fails"]["mean"][k] == pytest.approx(truth.sf(2), abs=0.002)
    assert result.iloc[2].tolist() == [3.5] * 4 + [1] * 4

    complete = net.sample(3, 1)
    np.testing.assert_allclose(net.predict(complete, "total")["total"]["mean"], complete.total)
    with pytest.raises(ValueError, match=r"column 'total'.*'z' is blank"):
        net.predict(complete.drop(columns="z"))


def test_interpolation_over_one_column_is_as_good_as_sampling(build):
    net = build([("a", "c", 0.9), ("b", "c", -0.9)], "frank")
    rows = net.sample(20, 1)[["a"]]
    grid = (np.arange(600) + 0.5) / 600
    table = pd.DataFrame({"b": np.repeat(grid, 600), "c": np.tile(grid, 600)})
    for k, found in net.predict(rows, "c")["c"][:3].iterrows():
        weights = np.exp(net.logpdf(table.assign(a=rows.a[k]))).reshape(600, 600).sum(axis=0)
        np.testing.assert_allclose(found, weighted(grid, weights), atol=0.003)


def test_midranks_and_values_beyond_the_data(pair):
    net = pair(0.6, npbn.Empirical([1, 2, 2, 2, 2, 3, 4, 5, 9]), stats.norm())
    result = net.predict({"x": [2, 9, 100, -7, np.nan]}, "y")
    scores = special.ndtri([0.35, 0.9, 0.9, 0.1, 0.5])
    np.testing.assert_allclose(result["y"]["mean"], pearson(0.6) * scores, atol=1e-8)
    assert result["beyond_range"].tolist() == [False, False, True, True, False]
    assert list(result["y"]) == ["mean", "5%", "50%", "95%"]


@pytest.mark.parametrize("copula", ["gaussian", "frank"])
def test_units_do_not_matter(pair, copula):
    metres, millimetres = (
        pair(0.7, npbn.Empirical(k * DATA), npbn.Empirical(k * DATA.round(1)), copula).predict(
            {"x": k * DATA[:20]}
        )["y"]
        for k in (1, 1000)
    )
    np.testing.assert_allclose(millimetres, 1000 * metres, rtol=1e-9)


def test_default_targets_are_what_some_row_lacks(build):
    result = build(CHAIN).predict({"a": [0.1, 0.2], "b": [0.5, None]})
    assert list(result.columns.unique(0)) == ["b", "c"]
    assert result["b"].iloc[0].tolist() == [0.5] * 4


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ({"xx": [1]}, {}, "column 'xx'.*did you mean 'x'"),
        ({"x": [1]}, {"targets": ["z"]}, "unknown node 'z'"),
        ({"x": [1, -2]}, {}, "row 1: node 'x'.*outside the margin's support"),
        ({"x": [np.inf]}, {}, "row 0: node 'x'.*outside"),
        ({"x": [0]}, {}, "row 0: node 'x'.*very end"),
        ({"x": [1], "y": [0.5]}, {}, "nothing to predict"),
        ({"x": [1]}, {"quantiles": [5, 95]}, "between 0 and 1"),
        ({"x": [1]}, {"tolerance": 0}, "tolerance"),
    ],
)
def test_bad_input(pair, rows, options, message):
    with pytest.raises(ValueError, match=message):
        pair(0.5, stats.expon()).predict(rows, **options)


def test_evidence_of_probability_zero(build):
    net = build([("a", "b", 1), ("b", "c", 0.5)])
    agreed = net.predict({"a": 0.3, "b": 0.3})
    pd.testing.assert_frame_equal(agreed, net.predict({"b": 0.3}, "c"))
    with pytest.raises(ValueError, match=r"row 0.*'[ab]'"):
        net.predict({"a": 0.3, "b": 0.6})
    band = build([("a", "b", 0.95), ("b", "c", 0.95)], "band")
    for far in "bc":
        with pytest.raises((ValueError, RuntimeError), match=f"row 0.*'{far}'"):
            band.predict({"a": 0.05, far: 0.95})


def test_memory_is_bounded(flight_crew):
    net = flight_crew()
    rows = net.sample(1_000_000, 1)[["sleep", "duty"]]
    tracemalloc.start()
    result = net.predict(rows, "alertness", threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.memory_usage().sum() + 100e6
    pd.testing.assert_frame_equal(result[-3:], net.predict(rows[-3:], "alertness"))


def test_a_row_that_sampling_cannot_settle_goes_to_condition(build, monkeypatch):
    from pymc_npbn.engines.latent import importance

    net = build([*CHAIN, ("c", "d", 0.6), ("d", "e", 0.6)], "frank")
    for name in "be":
        net.set_margin(name, GRADE)
    net.add_function("gap", "a - c")
    row = {"d": 0.9, "e": "high"}
    sampled = net.predict(row)
    monkeypatch.setattr(importance, "_FEWEST", np.inf)
    monkeypatch.setattr(importance, "_MOST_POINTS", 4096)
    conditioned = net.predict(row)
    assert not conditioned.equals(sampled)
    pd.testing.assert_frame_equal(conditioned, sampled, atol=0.03)


def test_few_targets_among_many_columns(random_network):
    net = random_network(120, seed=2)
    rows = net.sample(5, 1).drop(columns=["x7", "x60"])
    scores, cov = special.ndtri(rows.to_numpy()), pearson(net.rank_correlation())
    centre = scores @ np.linalg.solve(cov.loc[rows.columns, rows.columns], cov["x7"][rows.columns])
    np.testing.assert_allclose(net.predict(rows)["x7"]["50%"], special.ndtr(centre), atol=1e-7)
