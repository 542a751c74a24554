import pickle

import numpy as np
import pytest
from scipy import special, stats

from pymc_npbn.errors import AccuracyError
from pymc_npbn.margins import ExpertQuantiles, as_margin
from pymc_npbn.margins.shaped import LogGamma, LogitBeta, log_gamma, log_ndtr
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import gradient, kernel

SCORES = np.linspace(-4.9, 5, 41)
FROZEN = [
    stats.norm(7, 1.2),
    stats.norm(3e-200, 1e-200),
    stats.uniform(0.1, 0.2),
    stats.expon(scale=1e200),
    stats.lognorm(0.4, -1, 3),
    stats.weibull_min(0.7),
    stats.weibull_max(2),
    stats.invweibull(3),
    stats.rayleigh(),
    stats.fisk(2),
    stats.logistic(),
    stats.laplace(),
    stats.laplace_asymmetric(2),
    stats.gumbel_r(),
    stats.gumbel_l(),
    stats.genextreme(-0.3),
    stats.genextreme(0.3),
    stats.genpareto(0.4),
    stats.genpareto(-0.4),
    stats.pareto(3),
    stats.lomax(2),
    stats.johnsonsb(1, 2),
    *(stats.triang(mode) for mode in (0, 0.3, 1)),
    stats.gamma(0.1),
    stats.gamma(400, scale=1e-9),
    stats.beta(2, 5, 10, 3),
    stats.t(1.5),
    stats.cauchy(),
    stats.skewnorm(-4),
    stats.truncnorm(40, 41),
    stats.trapezoid(0.2, 0.7),
    stats.dweibull(2),
    stats.vonmises(3),
    stats.rv_histogram(([1, 0, 3, 2], [0, 1, 2, 3, 4])).freeze(),
]
NEWER = [
    stats.Normal(mu=2, sigma=3),
    stats.Uniform(a=1, b=4),
    stats.make_distribution(stats.gamma)(a=2) * 3 + 1,
    stats.exp(stats.Normal()),
    stats.truncate(stats.Normal(), -1, 2),
    stats.Mixture([stats.Normal(), stats.Normal(mu=9, sigma=0.01)], weights=[0.9, 0.1]),
]


@pytest.mark.parametrize("source", FROZEN + NEWER, ids=lambda source: str(as_margin(source))[:40])
def test_margins_agree_with_scipy_on_arrays_and_on_the_tape(source):
    margin = pickle.loads(pickle.dumps(as_margin(source)))
    x = margin.value(Prob.from_score(SCORES))
    np.testing.assert_allclose(source.cdf(x), special.ndtr(SCORES), rtol=1e-7, atol=1e-12)
    np.testing.assert_allclose(margin.quantile(x).lower, source.cdf(x), atol=1e-9, rtol=0)
    np.testing.assert_allclose(margin.log_density(x), source.logpdf(x), atol=1e-8, rtol=1e-9)

    def formulas(z, x):
        value = margin.value(Prob.from_score(z))
        return [value, margin.quantile(x).score, margin.log_density(x), *gradient([value], [z])]

    value, score, log_density, slope = kernel(formulas, 2)([SCORES, x])
    np.testing.assert_allclose(value, x, rtol=1e-11)
    np.testing.assert_allclose(score, SCORES, atol=1e-7)
    np.testing.assert_allclose(log_density, source.logpdf(x), atol=1e-8, rtol=1e-9)
    np.testing.assert_allclose(np.log(slope), stats.norm.logpdf(SCORES) - log_density, atol=1e-5)


@pytest.mark.parametrize("source", FROZEN + NEWER, ids=lambda source: str(as_margin(source))[:40])
def test_edges(source):
    margin = as_margin(source)
    lower, upper = margin.support
    ends = margin.value(Prob.of(np.array([0, 1e-300, 1 - 1e-16, 1])))
    assert np.isfinite(ends).all()
    assert lower <= ends[0] <= ends[1] <= ends[2] <= ends[3] <= upper
    outside = np.array([-np.inf, lower - 1e-9, upper + 1e-9, np.inf])
    program = kernel(lambda x: [margin.log_density(x), margin.quantile(x).lower], 1)
    log_density, u = program([[*outside, np.nan]])
    assert (log_density[:4] == -np.inf).all()
    np.testing.assert_allclose(u, [0, 0, 1, 1, np.nan], atol=1e-200)


@pytest.mark.parametrize(
    "source", [stats.gamma(3), stats.t(5), stats.gumbel_r(), stats.weibull_min(2), stats.wald()]
)
def test_both_tails_keep_their_digits(source):
    margin, z = as_margin(source), np.array([9.0, 20.0, 30.0])
    low, high = (margin.value(Prob.from_score(sign * z)) for sign in (-1, 1))
    for found in (source.logcdf(low), source.logsf(high), margin.quantile(high).log_upper):
        np.testing.assert_allclose(found, special.log_ndtr(-z), rtol=1e-8)


def test_u_shaped_betas():
    margins = [as_margin(stats.beta(*ab)) for ab in [(0.5, 0.09), (0.56, 0.11), (6, 0.3)]]
    density = np.exp(sum(margin.log_density(0.5) for margin in margins))
    assert density == pytest.approx(0.00151019, abs=1e-8)
    x = np.array([1e-200, 0.3, 1 - 1e-6, 1 - 1e-15])
    np.testing.assert_allclose(margins[0].quantile(x).upper, stats.beta.sf(x, 0.5, 0.09), rtol=1e-7)
    assert np.isfinite(margins[0].log_density(margins[0].value(Prob.of(0.999))))


def test_a_density_that_is_not_one_is_refused():
    class Heavy(stats.rv_continuous):
        def _pdf(self, x):
            return 1.01 + 0 * x

        def _ppf(self, p):
            return p

    with pytest.raises(AccuracyError, match=r"integrates to 1 only within 0\.01"):
        as_margin(Heavy(a=0, b=1))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (stats.norm(0, -1), "invalid parameters"),
        (stats.norm(np.nan), "invalid parameters"),
        (stats.gamma(-2), "invalid parameters"),
        (stats.poisson(-2), "invalid parameters"),
        (stats.Normal(mu=0, sigma=-1), "invalid parameters"),
        (stats.norm([0, 1]), "arrays as parameters"),
        (stats.exp(stats.Normal(mu=[0, 1], sigma=1)), "arrays as parameters"),
        (stats.gamma, "give gamma its parameters"),
        (stats.Normal, "give Normal its parameters"),
        (stats.multivariate_normal([0, 0]), "cannot use"),
        ([1, 2, 3], r"Empirical\(values\)"),
    ],
)
def test_unusable_distributions_are_refused(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        as_margin(source)


@pytest.mark.parametrize("shape", [0.02, 0.5, 3, 1000])
def test_traceable_incomplete_functions(shape):
    z, a = np.linspace(-4, 8, 33), np.full(33, shape)
    np.testing.assert_allclose(log_gamma(a), special.gammaln(a), rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(log_ndtr(z * shape), special.log_ndtr(z * shape), 1e-12, 1e-299)
    x = np.exp(LogGamma(a).value(Prob.from_score(z)))
    tail = special.gammaincc(shape, x)
    np.testing.assert_allclose(tail, special.ndtr(-z), rtol=1e-8)
    y = np.linspace(-20, 20, 33)
    found = LogitBeta(a, 2.5).quantile(y).upper
    truth = np.where(
        y > 0,
        special.betainc(2.5, a, special.expit(-y)),
        special.betaincc(a, 2.5, special.expit(y)),
    )
    np.testing.assert_allclose(found, truth, rtol=1e-8)


def test_expert_quantiles_are_uniform_between_the_stated_values():
    margin = ExpertQuantiles([2, 5, 12], lower=0)
    truth = stats.rv_histogram(([0.05, 0.45, 0.45, 0.05], [0, 2, 5, 12, 13]), density=False)
    x = margin.value(Prob.from_score(SCORES))
    np.testing.assert_allclose(x, truth.ppf(special.ndtr(SCORES)))
    np.testing.assert_allclose(margin.quantile(x).score, SCORES, atol=1e-9)
    np.testing.assert_allclose(margin.log_density(np.r_[x, 14]), truth.logpdf(np.r_[x, 14]))


def test_expert_quantiles_on_the_log_scale():
    margin = ExpertQuantiles({0.25: 1e-3, 0.75: 1e-1}, 1e-4, 1, log=True)
    x = np.geomspace(2e-4, 0.9, 9)
    np.testing.assert_allclose(margin.log_density(x), stats.loguniform.logpdf(x, 1e-4, 1))
    np.testing.assert_allclose(margin.value(Prob.of(stats.loguniform.cdf(x, 1e-4, 1))), x)


@pytest.mark.parametrize(
    "arguments", [([3, 2, 5],), ([1, 2],), ([1, 2, 3], 1), ({0: 1, 0.5: 2},), ([1, np.nan, 3],)]
)
def test_inconsistent_expert_quantiles_are_refused(arguments):
    with pytest.raises(ValueError, match=r"must|give the 5%"):
        ExpertQuantiles(*arguments)
