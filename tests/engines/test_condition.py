import numpy as np
import pytest
from arviz_stats import summary
from arviz_stats.base import array_stats
from scipy import integrate, special, stats

import pymc_npbn as npbn
from pymc_npbn import Interval, Quantile
from pymc_npbn.copulas import get_family
from pymc_npbn.errors import ConvergenceError
from pymc_npbn.numerics.prob import Prob

GRID = (np.arange(1000) + 0.5) / 1000


def draw(net, given, **options):
    posterior = net.condition(given, random_seed=1, progressbar=False, **options).posterior
    assert posterior.attrs["method"] != "mcmc"
    return posterior


def assert_healthy(posterior, names):
    draws = np.array([posterior[name] for name in names])
    assert array_stats.rhat(draws).max() < 1.01
    assert array_stats.ess(draws).min() > 0.5 * draws[0].size
    assert len(np.unique(draws[0])) > 0.98 * draws[0].size


def density(copula, r, child, parent):
    child, parent = np.broadcast_arrays(child, parent)
    return np.exp(get_family(copula).at(r).log_density(Prob.of(child), Prob.of(parent)))


def normals(build, arcs, copula="gaussian", nodes=None):
    net = build(arcs, copula, nodes)
    for name in net.nodes:
        net.set_margin(name, stats.norm())
    return net


def hidden_chain(build, length, copula):
    arcs = [(f"h{k}", f"h{k + 1}", 0.8) for k in range(length - 1)]
    return build(arcs + [(f"h{k}", f"y{k}", 0.9) for k in range(length)], copula)


def smoothed_means(copula, leaves):
    """The forward-backward recursion on a grid."""
    step = density(copula, 0.8, GRID[None], GRID[:, None]) / len(GRID)
    seen = [density(copula, 0.9, y, GRID) for y in leaves]
    forward, backward = [seen[0]], [np.ones_like(GRID)]
    for early, late in zip(seen[1:], seen[:0:-1], strict=True):
        forward.append(forward[-1] @ step * early)
        backward.append(step @ (backward[-1] * late))
    weights = np.array(forward) * backward[::-1]
    return weights @ GRID / weights.sum(1)


@pytest.mark.parametrize("copula", ["gaussian", "frank", "band_mixture"])
def test_flight_crew(reference, flight_crew, evidence, copula):
    net = flight_crew(copula)
    for name, query in reference["flight_crew"]["queries"].items():
        posterior = draw(net, evidence(query["given"]), draws=2500)
        assert (posterior.attrs["method"] == "exact") == name.startswith("tired")
        for node, mean in query[copula]["mean"].items():
            assert abs(posterior[node].mean() - mean) < 0.002 + 4 * posterior[node].std() / 100
        assert_healthy(posterior, ["workload", "fitness"])


@pytest.mark.parametrize("method", ["importance", "smc"])
@pytest.mark.parametrize("query", ["alertness observed", "intervals", "mixed"])
def test_forced_engines_agree(reference, flight_crew, evidence, method, query):
    case = reference["flight_crew"]["queries"][query]
    posterior = draw(flight_crew("band_mixture"), evidence(case["given"]), method=method)
    assert posterior.attrs["method"] == method
    for node, mean in case["band_mixture"]["mean"].items():
        assert abs(posterior[node].mean() - mean) < 0.002 + 4 * posterior[node].std() / 60
    assert_healthy(posterior, ["workload", "fitness", "duty"])


@pytest.mark.parametrize("copula", ["gaussian", "frank", "clayton"])
def test_hidden_chain(reference, build, copula):
    case = reference["hidden_chain"]
    posterior = draw(hidden_chain(build, 20, copula), {f"y{k}": y for k, y in enumerate(case["y"])})
    names = [f"h{k}" for k in range(20)]
    means = [posterior[name].mean() for name in names]
    np.testing.assert_allclose(means, case[copula]["h mean"], atol=0.01)
    assert_healthy(posterior, names)


@pytest.mark.parametrize(("copula", "length"), [("frank", 60), ("band", 20)])
def test_long_chains_and_regions_of_zero_density(build, copula, length):
    net = hidden_chain(build, length, copula)
    given = net.sample(1, random_seed=3).iloc[0].filter(like="y")
    posterior, names = draw(net, given.to_dict()), [f"h{k}" for k in range(length)]
    means = [posterior[name].mean() for name in names]
    np.testing.assert_allclose(means, smoothed_means(copula, given), atol=0.01)
    assert_healthy(posterior, names)


@pytest.mark.parametrize("copula", ["gaussian", "frank", "clayton", "gumbel"])
def test_common_cause(reference, build, copula):
    net = build([("root", f"c{k}", 0.6) for k in range(5)], copula)
    posterior = draw(net, {f"c{k}": Interval(0.999) for k in range(5)})
    root = posterior["root"]
    assert (
        abs(root.mean() - reference["common_cause"][copula]["root mean"]) < 1e-5 + root.std() / 15
    )
    assert posterior["c3"].min() >= 0.999
    assert_healthy(posterior, ["root", "c0"])


@pytest.mark.parametrize("copula", ["gaussian", "gumbel", "clayton", "student"])
@pytest.mark.parametrize("seen", [{"b": 9.0}, {"b": -9.0}, {"b": 5.0, "c": -5.0}], ids=str)
def test_far_tails_and_conflicts(build, copula, seen):
    posterior = draw(normals(build, [("a", "b", 0.6), ("a", "c", 0.6)], copula), seen)
    z, pair = np.linspace(-14, 14, 20001), get_family(copula).at(0.6)
    terms = [
        pair.log_density(Prob.from_score(x + 0 * z), Prob.from_score(z)) for x in seen.values()
    ]
    cdf = np.cumsum(special.softmax(sum(terms) - z * z / 2))
    assert stats.kstest(posterior["a"].values.ravel(), lambda x: np.interp(x, z, cdf))[0] < 0.03


def test_a_parent_at_nine_sigma(build):
    net = build([("a", "b", 0.6)])
    for name in "ab":
        net.set_margin(name, stats.norm(10, 1))
    posterior = draw(net, {"a": 19}, draws=25_000)
    assert (posterior["a"] == 19).all()
    assert posterior["b"].mean() == pytest.approx(15.5623, abs=0.01)


def test_gaussian_closed_form_on_a_large_network(random_network):
    net = random_network(200)
    given = net.sample(1, random_seed=1).iloc[0, 5::7]
    posterior = draw(net, given.to_dict())
    assert posterior.attrs["method"] == "gaussian"
    rho = 2 * np.sin(np.pi / 6 * net.rank_correlation())
    free, seen = rho.index.difference(given.index), given.index
    slopes = np.linalg.solve(rho.loc[seen, seen], rho.loc[seen, free])
    scores = special.ndtri([posterior[name].values.ravel() for name in free])
    np.testing.assert_allclose(scores.mean(1), special.ndtri(given.to_numpy()) @ slopes, atol=0.07)
    covariance = rho.loc[free, free].to_numpy() - rho.loc[free, seen].to_numpy() @ slopes
    np.testing.assert_allclose(np.cov(scores), covariance, atol=0.09)


@pytest.mark.parametrize("copula", ["gaussian", "frank"])
def test_perfect_arcs(build, copula):
    net = build([("a", "b", -1.0), ("a", "c", 0.5)], copula)
    np.testing.assert_allclose(draw(net, {"b": 0.2})["a"], 0.8)
    np.testing.assert_allclose(draw(net, {"a": 0.8, "b": 0.2})["b"], 0.2)
    a = draw(net, {"b": Interval(upper=1e-6)})["a"].values.ravel()
    assert stats.kstest((1 - a) * 1e6, "uniform").pvalue > 0.001
    thin = draw(net, {"b": Interval(0.3, 0.30001)})
    assert thin["a"].mean() == pytest.approx(0.699995, abs=3e-7)
    with pytest.raises(ValueError, match=r"'b'.*probability zero"):
        draw(net, {"a": 0.8, "b": 0.5})


def test_a_gaussian_node_that_its_parents_determine(build):
    posterior = draw(normals(build, [("a", "c", 0.5), ("b", "c", 1.0)]), {"c": 1.0})
    rho = 2 * np.sin(np.pi / 12)
    np.testing.assert_allclose(rho * posterior["a"] + np.sqrt(1 - rho**2) * posterior["b"], 1, 1e-6)
    assert posterior["a"].mean() == pytest.approx(rho, abs=0.05)


@pytest.mark.parametrize("copula", ["gaussian", "clayton"])
def test_an_intervention_acts_on_descendants_only(build, copula):
    net = build([("a", "b", 0.8), ("b", "c", 0.8), ("c", "d", 0.8)], copula)
    forced, seen = draw(net, {"d": 0.3}, do={"b": 0.9}), draw(net, {"b": 0.9, "d": 0.3})
    assert stats.kstest(forced["a"].values.ravel(), "uniform").pvalue > 0.001
    assert seen["a"].mean() > 0.75
    weights = density(copula, 0.8, GRID, 0.9) * density(copula, 0.8, 0.3, GRID)
    assert forced["c"].mean() == pytest.approx(weights @ GRID / weights.sum(), abs=0.012)


def test_levels_labels_and_functions(build):
    net = build([("flow (m3/s)", "damage", 0.7)], "frank")
    net.set_margin("damage", npbn.Ordinal(["none", "light", "severe"], [0.7, 0.2, 0.1]))
    net.add_function("twice", "2 * `flow (m3/s)`")
    posterior = draw(net, {"damage": "light"}, draws=3000, chains=3)
    assert dict(posterior.sizes) == {"chain": 3, "draw": 3000}
    assert (posterior["damage"] == "light").all()
    assert summary(posterior).loc["twice", "r_hat"] < 1.01
    weights = density("frank", 0.7, GRID[700:900, None], GRID).sum(0)
    assert posterior["twice"].mean() == pytest.approx(2 * weights @ GRID / weights.sum(), abs=0.02)


@pytest.mark.parametrize("method", [None, "smc"])
def test_two_failure_regions_have_their_shares(build, method):
    net = normals(build, [], nodes=["a", "b", "c"])
    net.add_function("fails", "a > 6 or 1000 * (b + c) < -8700")
    posterior = draw(net, {"fails": True}, method=method)
    first, second = special.ndtr([-6, -8.7 / np.sqrt(2)])
    assert (posterior["fails"] == 1).all()
    assert (posterior["a"] > 6).mean() == pytest.approx(first / (first + second), abs=0.03)
    assert_healthy(posterior, ["a", "b"])


def test_a_rare_function_beside_a_value(build):
    net = normals(build, [("a", "b", 0.6)], "frank", ["a", "b", "c"])
    net.add_function("total", "a + c")
    posterior = draw(net, {"b": Quantile(0.1), "total": Interval(7)})
    z = np.linspace(-2, 8, 2001)
    weights = stats.norm.pdf(z) * density("frank", 0.6, 0.1, special.ndtr(z)) * special.ndtr(z - 7)
    mean = integrate.trapezoid(weights * z) / integrate.trapezoid(weights)
    assert posterior["a"].mean() == pytest.approx(mean, abs=0.05)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ({"a": 0.05, "b": 0.95}, {}, r"'b'.*probability zero"),
        ({"b": 0.02, "c": 0.98}, {}, r"'[bc]'.*probability zero"),
        ({"root": Interval(2)}, {}, r"'root'.*undefined"),
        ({"square": Interval(upper=-1)}, {}, r"'square'.*probability zero"),
        ({"a": 2.0}, {}, r"'a'.*support"),
        ({"b": 0.5}, {"method": "exact"}, "does not apply"),
        ({"b": 0.5}, {"method": "nuts"}, "unknown method"),
        ({"b": 0.5}, {"do": {"b": 0.5}}, "both observed and set"),
        ({}, {"draws": 0}, "draws"),
    ],
)
def test_refusals(build, given, options, message):
    net = build([("a", "b", 0.9), ("a", "c", 0.9)], "band")
    net.add_function("root", "sqrt(a - 0.5) + 2 * b")
    net.add_function("square", "a * a")
    with pytest.raises(ValueError, match=message):
        draw(net, given, **options)


def test_a_node_cannot_take_the_name_of_a_dimension(build):
    with pytest.raises(ValueError, match="node 'chain'"):
        draw(build([("chain", "b", 0.5)]), {})


def test_failure_escalates_and_gives_its_reasons(build, monkeypatch):
    net = normals(build, [], nodes=["a", "b"])
    net.add_function("radius", "hypot(a, b)")

    def mcmc(*arguments, **options):
        raise ConvergenceError("R-hat is 2")

    monkeypatch.setattr("pymc_npbn.network.questions._mcmc", mcmc)
    with pytest.raises(ConvergenceError, match=r"importance: .*smc: .*mcmc: R-hat is 2"):
        draw(net, {"radius": Interval(1, 1 + 1e-7)})


def test_the_seed_fixes_the_draws(flight_crew):
    first, second = (draw(flight_crew("frank"), {"alertness": 0.05}) for _ in range(2))
    assert first.identical(second)


def test_bridge_means_match_uninet(cases):
    import json

    import pandas as pd

    folder = cases / "bridge"
    parents = json.loads((folder / "graph.json").read_text())["parents"]
    arcs = [(parent, child) for child, own in parents.items() for parent in own]
    net = npbn.fit(pd.read_csv(folder / "data.csv"), arcs, ordinal=())
    ranges = json.loads((folder / "intervals.json").read_text())
    posterior = draw(net, {name: Interval(*ends) for name, ends in ranges.items()})
    for name, column in pd.read_csv(folder / "uninet_conditional_sample.csv").items():
        assert abs(posterior[name].mean() - column.mean()) < 0.15 * column.std(), name
