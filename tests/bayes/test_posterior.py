import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from arviz_base import from_dict
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn import Interval, PosteriorNetwork, Quantile

SCORES = stats.norm.ppf((np.arange(600) + 0.5) / 600)


def drawn(**variables):
    return from_dict({"posterior": {name: x.reshape(2, -1) for name, x in variables.items()}})


def pair(r, margin):
    net = npbn.Network()
    net.add_node("load", margin)
    net.add_node("wear", stats.norm())
    net.add_arc("load", "wear", r)
    return net


@pytest.fixture(scope="module")
def uncertain():
    """The load's mean is N(0, 0.5^2), and the scores have Pearson correlation 0.6."""
    with pm.Model():
        net = pair(6 / np.pi * np.arcsin(0.3), pm.Normal.dist(0.5 * pm.Normal("z"), 1))
    return PosteriorNetwork(net, drawn(z=SCORES))


def test_mean_and_draws_are_ordinary_networks():
    with pm.Model():
        z = pm.Normal("z")
        net = pair(pt.tanh(z), pm.Gamma.dist(pt.exp(z), 2))
    z = 0.5 + 0.2 * SCORES
    posterior = PosteriorNetwork(net, drawn(z=z))
    rows = {"load": [0.7], "wear": [0.2]}
    expected = pair(np.tanh(z).mean(), stats.gamma(np.exp(z).mean(), scale=0.5))
    np.testing.assert_allclose(posterior.mean().logpdf(rows), expected.logpdf(rows), atol=1e-7)
    assert len(posterior) == 600
    assert posterior[310].arcs[0].r == pytest.approx(np.tanh(z[310]))
    assert not isinstance(net.arcs[0].r, float)


def test_credible_interval_of_a_failure_probability(uncertain):
    found = uncertain.probability({"load": Interval(lower=4)}, random_seed=1)
    assert found.value == pytest.approx(stats.norm(0, 1.25**0.5).sf(4), rel=0.05)
    ends = stats.norm.sf(4 - 0.5 * stats.norm.ppf([0.05, 0.95]))
    np.testing.assert_allclose(found.interval, ends, rtol=0.03)
    assert "90% credible interval" in str(found)


def test_evidence_reweighs_the_parameters(uncertain):
    # With the mean integrated out, load has variance 1.25 and covariance 0.6 with wear.
    wear = stats.norm(0.6 / 1.25 * 2, np.sqrt(1 - 0.36 / 1.25))
    found = uncertain.probability({"wear": Interval(lower=2)}, {"load": 2}, random_seed=1)
    assert abs(found.value - wear.sf(2)) < 3 * found.standard_error < 0.015
    idata = uncertain.condition({"load": 2}, networks=150, random_seed=1)
    draws = idata.posterior["wear"]
    assert draws.shape == (4, 1000)
    assert abs(draws.mean() - wear.mean()) < 3 * az.mcse(idata, var_names=["wear"])["wear"] < 0.12
    assert draws.std() == pytest.approx(wear.std(), abs=0.04)


@pytest.mark.parametrize(
    ("question", "mean"),
    [
        ({"given": {"load": Quantile(stats.norm.cdf(2))}}, 1.2),
        ({"do": {"load": 2}}, 1.2),
        (
            {"given": {"load": Interval(lower=2)}},
            0.48 * stats.truncnorm(2 / 1.25**0.5, np.inf, scale=1.25**0.5).mean(),
        ),
    ],
)
def test_only_evidence_in_units_bears_on_a_margin(uncertain, question, mean):
    idata = uncertain.condition(**question, networks=100, random_seed=1)
    assert idata.posterior["wear"].mean() == pytest.approx(mean, abs=0.09)


def test_a_support_that_excludes_the_evidence_in_some_draws():
    with pm.Model():
        net = pair(0.0, pm.Uniform.dist(0, pm.Flat("top")))
    posterior = PosteriorNetwork(net, drawn(top=np.tile([1.0, 4.0], 40)))
    found = posterior.probability({"load": Interval(lower=3)}, {"load": Interval(2)}, random_seed=1)
    assert found.value == pytest.approx(0.5)
    with pytest.raises(ValueError, match="node 'load'"):
        posterior.condition({"load": 5})


def test_errors(uncertain):
    with pytest.raises(npbn.ConvergenceError, match="effective draws of the parameters"):
        uncertain.condition({"load": 12})
    with pytest.raises(ValueError, match="unknown node 'lod'"):
        uncertain.condition({"lod": 1})
    with pm.Model():
        net = pair(pt.tanh(pm.Normal("z") * np.array([0.0, 1.0, 2.0])), None)
    with pytest.raises(ValueError, match=r"arc 'load' -> 'wear'.*row="):
        PosteriorNetwork(net, drawn(z=SCORES))
    with pytest.raises(ValueError, match=r"arc 'load' -> 'wear'.*z, of which"):
        PosteriorNetwork(net, drawn(other=SCORES), row=2)
    mean = PosteriorNetwork(net, drawn(z=np.full(4, 0.2)), row=2).mean()
    assert mean.arcs[0].r == pytest.approx(np.tanh(0.4))
