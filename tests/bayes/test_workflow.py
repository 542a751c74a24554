"""Sampling, ArviZ and calibration, compiled as users have them."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import stats

from benchmarks import calibration
from pymc_npbn import NPBN, Interval, Ordinal

QUIET = {"chains": 1, "progressbar": False, "random_seed": 1, "compute_convergence_checks": False}


def exact_posterior(log_likelihood):
    """The mean and standard deviation of r under a uniform prior."""
    r = np.linspace(-0.99, 0.99, 397)
    log_density = np.array([log_likelihood(x) for x in r.tolist()])
    weights = np.exp(log_density - log_density.max())
    mean = np.average(r, weights=weights)
    return mean, np.sqrt(np.average((r - mean) ** 2, weights=weights))


def check(idata, mean, spread):
    r = idata.posterior["r"]
    assert az.ess(idata, var_names=["r"])["r"] > 100
    assert r.mean() == pytest.approx(mean, abs=0.25 * spread)
    assert r.std() == pytest.approx(spread, rel=0.2)


def test_loo_picks_the_true_family_from_rows_with_blanks(build):
    rows = build([("a", "b", 0.6), ("b", "c", 0.5)], "clayton").sample(200, random_seed=1)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.15)
    assert (rows.count(axis=1) == 1).any()  # such a row says nothing about any r
    fits = {}
    for copula in ("gaussian", "clayton"):
        with pm.Model():
            r = pm.Uniform("r", -1, 1, shape=2)
            NPBN("rows", build([("a", "b", r[0]), ("b", "c", r[1])], copula), observed=rows)
            idata = fits[copula] = pm.sample(300, tune=300, **QUIET)
            pm.compute_log_likelihood(idata, progressbar=False)
        assert not idata.sample_stats["diverging"].any()
        assert idata.log_likelihood["rows"].dims == ("chain", "draw", "rows_row")
    assert az.compare(fits).index[0] == "clayton"
    loo = az.loo(fits["clayton"])
    assert 0.5 < loo.p < 4
    assert loo.pareto_k.max() < 0.7


def test_levels_and_censoring_give_the_exact_posterior(build):
    def network(r):
        net = build([("grade", "life", r)], "gumbel")
        net.set_margin("grade", Ordinal(["poor", "good"], [0.4, 0.6]))
        net.set_margin("life", stats.expon())
        return net

    rows = network(0.7).sample(60, random_seed=1)
    late = rows["life"] > 1.5
    survivors = rows.loc[late, "grade"].value_counts()
    rows["life"] = rows["life"].astype(object).mask(late, Interval(lower=1.5))

    def log_likelihood(r):
        net, u = network(r), (np.arange(400) + 0.5) / 400
        total = net.logpdf(rows[~late].astype({"life": float})).sum()
        for grade, count in survivors.items():
            life = 1.5 - np.log(u)
            density = np.exp(net.logpdf({"grade": [grade] * len(u), "life": life}))
            total += count * np.log(np.mean(density / u))
        return total

    with pm.Model():
        NPBN("rows", network(pm.Uniform("r", -1, 1)), observed=rows)
        idata = pm.sample(600, tune=400, **QUIET)
        prior = pm.sample_prior_predictive(200, random_seed=1)
        again = pm.sample_posterior_predictive(idata, progressbar=False, random_seed=1)
    assert not idata.sample_stats["diverging"].any()
    mean, spread = exact_posterior(log_likelihood)
    check(idata, mean, spread)

    def rank_correlation(predictive):
        return stats.spearmanr(predictive["rows"].values.reshape(-1, 2)).statistic

    assert abs(rank_correlation(prior.prior_predictive)) < 0.1
    forward = network(mean).sample(20_000, random_seed=1)
    expected = stats.spearmanr(forward["grade"].cat.codes, forward["life"]).statistic
    assert rank_correlation(again.posterior_predictive) == pytest.approx(expected, abs=0.04)


def test_a_bare_sample_is_right_for_a_band(build):
    rows = build([("a", "b", 0.6)], "band_mixture").sample(30, random_seed=1)
    with pm.Model():
        NPBN("rows", build([("a", "b", pm.Uniform("r", -1, 1))], "band_mixture"), observed=rows)
        idata = pm.sample(500, tune=200, **QUIET)
    exact = exact_posterior(lambda r: build([("a", "b", r)], "band_mixture").logpdf(rows).sum())
    check(idata, *exact)


def test_calibration():
    shares, divergences = calibration.calibrate(fits=20, rows=16, draws=100)
    assert calibration.passes(calibration.summary(shares))
    assert divergences <= 2
