"""PyMC's samplers and tools on the model of `to_pymc`, against known posteriors."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from pymc.exceptions import SamplingError
from scipy import special, stats

import pymc_npbn as npbn
from pymc_npbn.bayes.fusion import Fused

RHO = 2 * np.sin(np.pi * 0.6 / 6)


def sample(model, **options):
    return pm.sample(model=model, chains=2, cores=1, random_seed=1, quiet=True, **options)


def assert_means(idata, means):
    names = [name for name in means if name in idata.posterior]
    table = az.summary(idata, var_names=names, round_to="none")
    assert table.r_hat.max() < 1.01
    for name in names:
        tolerance = 4 * table.mcse_mean[name] + 0.002  # the known answers' own error
        assert table["mean"][name] == pytest.approx(means[name], abs=tolerance), name


def pair(first=None, second=None, copula="gaussian", r=0.6):
    net = npbn.Network(copula)
    net.add_node("a", first)
    net.add_node("b", second)
    net.add_arc("a", "b", r)
    return net


@pytest.mark.parametrize("copula", ["gaussian", "frank", "band_mixture"])
@pytest.mark.parametrize("query", ["tired, long rest", "alertness observed", "intervals", "mixed"])
def test_flight_crew(flight_crew, reference, evidence, copula, query):
    case = reference["flight_crew"]["queries"][query]
    idata = sample(flight_crew(copula).to_pymc(evidence(case["given"])))
    assert ("diverging" in idata.sample_stats) == (copula != "band_mixture")
    assert_means(idata, case[copula]["mean"])


@pytest.mark.parametrize("copula", ["band", "elliptical"])
def test_observing_later_from_a_start_outside_the_support(copula):
    net = pair(copula=copula, r=0.8)
    with pm.Model() as model:
        pm.Normal("unrelated")
        net.to_pymc()
    model = pm.observe(model, {"b": 0.995})
    assert model.compile_logp(mode="FAST_COMPILE")(model.initial_point()) == -np.inf
    rows = net.sample(2_000_000, random_seed=0)
    assert_means(sample(model), {"a": rows.a[abs(rows.b - 0.995) < 0.001].mean(), "unrelated": 0})


def test_a_rare_interval_on_a_function_with_two_regions():
    net = pair(stats.norm(), stats.norm(), r=0)
    net.add_function("size", "abs(a)")
    net.add_function("high", "a > 0")
    idata = sample(net.to_pymc({"size": npbn.Interval(6)}))
    assert idata.posterior["size"].min() >= 6
    assert_means(idata, {"size": stats.truncnorm(6, np.inf).mean(), "b": 0})
    np.testing.assert_allclose(idata.posterior["high"].mean("draw"), 0.5, atol=0.1)


def test_impossible_evidence_is_named(monkeypatch):
    monkeypatch.setattr("pymc_npbn.bayes.stepper._SEARCHES", 1)
    net = pair()
    net.add_function("total", "a + b")
    with pytest.raises(SamplingError, match="'total_inside'"):
        sample(net.to_pymc({"total": npbn.Interval(3)}))


def test_a_likelihood_of_ones_own_then_predictions_and_loo():
    readings = np.array([1.2, 0.4, 1.9, 0.9])
    with pair(stats.norm(), stats.norm()).to_pymc() as model:
        pm.Normal("reading", model["b"], 1.0, observed=readings)
        before = pm.sample_prior_predictive(2000, random_seed=1).prior
        idata = sample(model)
        pm.compute_log_likelihood(idata, progressbar=False)
        after = pm.sample_posterior_predictive(idata, random_seed=1, progressbar=False)
    b = readings.sum() / 5
    assert np.corrcoef(before["a"][0], before["b"][0])[0, 1] == pytest.approx(RHO, abs=0.05)
    assert_means(idata, {"a": RHO * b, "b": b})
    assert after.posterior_predictive["reading"].mean() == pytest.approx(b, abs=0.06)
    expected = stats.norm.logpdf(readings, idata.posterior["b"].to_numpy()[..., None])
    np.testing.assert_allclose(idata.log_likelihood["reading"], expected)


def test_a_likelihood_on_an_ordinal_node():
    grade = npbn.Ordinal([1, 2, 5], [0.5, 0.3, 0.2])
    with pair(stats.norm(), grade).to_pymc() as model:
        pm.Poisson("count", model["b"], observed=4)
    weights = np.array([0.5, 0.3, 0.2]) * stats.poisson.pmf(4, [1, 2, 5])
    assert_means(sample(model), {"b": weights @ [1, 2, 5] / weights.sum()})


def test_a_likelihood_on_a_staircase_of_data_is_not_left_to_nuts():
    net = pair(stats.norm(), npbn.Empirical(np.random.default_rng(0).poisson(90, 400)))
    with net.to_pymc() as model:
        pm.Normal("reading", model["b"], 8, observed=115)
    idata = sample(model)
    rows = net.sample(400_000, random_seed=0)
    weights = stats.norm.pdf(115, rows.b, 8)
    assert "diverging" not in idata.sample_stats
    assert_means(idata, {name: np.average(rows[name], weights=weights) for name in "ab"})


def test_a_random_r_of_a_band_gets_its_posterior():
    with pm.Model() as model:
        pair(copula="band", r=pm.Uniform("r", 0, 1)).to_pymc({"a": 0.2, "b": 0.6})
    grid = np.linspace(0.005, 0.995, 100)
    row = {"a": [0.2], "b": [0.6]}
    weights = np.exp([pair(copula="band", r=r).logpdf(row)[0] for r in grid])
    assert_means(sample(model), {"r": weights @ grid / weights.sum()})


def test_smc_finds_the_posterior_and_the_probability_of_an_interval():
    model = pair(stats.norm(), stats.norm()).to_pymc({"b": npbn.Interval(2.0)})
    idata = pm.sample_smc(1500, model=model, chains=1, cores=1, random_seed=1, progressbar=False)
    b = stats.truncnorm(2, np.inf).mean()
    assert idata.posterior["a"].mean() == pytest.approx(RHO * b, abs=0.08)
    evidence = np.ravel(idata.sample_stats["log_marginal_likelihood"]).astype(float)
    assert evidence[np.isfinite(evidence)][-1] == pytest.approx(special.log_ndtr(-2), abs=0.15)


def test_an_untraceable_correlation_is_sampled_without_a_gradient():
    net = pair()
    net.add_node("c")
    net.add_arc("a", "c", 0.0)
    net.add_arc("b", "c", lambda q: special.j0(np.asarray(q["a"])) - 0.2)
    idata = sample(net.to_pymc({"c": 0.9}), draws=400, tune=200)
    rows = net.sample(500_000, random_seed=0)
    assert "diverging" not in idata.sample_stats
    expected = rows.b[abs(rows.c - 0.9) < 0.01].mean()
    assert idata.posterior["b"].mean() == pytest.approx(expected, abs=0.03)


def test_a_networks_logp_and_gradient_are_one_operation(flight_crew):
    model = flight_crew("frank").to_pymc({"alertness": 0.1})
    fused = model.logp_dlogp_function(ravel_inputs=True)
    plain = model.logp_dlogp_function(ravel_inputs=True, mode="FAST_COMPILE")
    operations = [node.op for node in fused._pytensor_function.maker.fgraph.apply_nodes]
    assert [type(op) for op in operations] == [Fused]
    z = np.linspace(-1, 1, 7)
    for function in (fused, plain):
        function.set_extra_values({})
    np.testing.assert_allclose(np.hstack(fused(z)), np.hstack(plain(z)), rtol=1e-10)
