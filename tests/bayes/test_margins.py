import pickle

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn.bayes.margins import parametric, pymc_margin
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import gradient, kernel

MODE = Mode(linker="py", optimizer="fast_compile")
SCORES = np.array([-4.0, -1.7, -0.3, 0.4, 1.1, 3.5])
N = pm.Normal.dist

# Each makes a distribution from two parameters, which are 0.7 and 2.3 or random variables.
FAMILIES = {
    "AsymmetricLaplace": lambda a, b: pm.AsymmetricLaplace.dist(kappa=a, mu=1, b=b),
    "Beta": pm.Beta.dist,
    "Cauchy": pm.Cauchy.dist,
    "ChiSquared": lambda a, b: pm.ChiSquared.dist(a + b),
    "ExGaussian": lambda a, b: pm.ExGaussian.dist(1, a, nu=b),
    "Exponential": lambda a, b: pm.Exponential.dist(a * b),
    "Gamma": pm.Gamma.dist,
    "Gumbel": pm.Gumbel.dist,
    "HalfCauchy": lambda a, b: pm.HalfCauchy.dist(a * b),
    "HalfNormal": lambda a, b: pm.HalfNormal.dist(a * b),
    "HalfStudentT": lambda a, b: pm.HalfStudentT.dist(b, a),
    "InverseGamma": lambda a, b: pm.InverseGamma.dist(b, a),
    "Kumaraswamy": pm.Kumaraswamy.dist,
    "Laplace": pm.Laplace.dist,
    "LogNormal": pm.LogNormal.dist,
    "Logistic": pm.Logistic.dist,
    "LogitNormal": pm.LogitNormal.dist,
    "Moyal": pm.Moyal.dist,
    "Normal": N,
    "Pareto": lambda a, b: pm.Pareto.dist(b, a),
    "SkewNormal": lambda a, b: pm.SkewNormal.dist(mu=1, sigma=a, alpha=b),
    "SkewStudentT": lambda a, b: pm.SkewStudentT.dist(a=a, b=b, mu=1, sigma=2),
    "StudentT": lambda a, b: pm.StudentT.dist(b, mu=1, sigma=a),
    "Triangular": lambda a, b: pm.Triangular.dist(lower=-1, c=a, upper=b),
    "TruncatedNormal": lambda a, b: pm.TruncatedNormal.dist(a, b, lower=0),
    "Uniform": pm.Uniform.dist,
    "Wald": lambda a, b: pm.Wald.dist(mu=a, lam=b),
    "Weibull": pm.Weibull.dist,
    "Truncated": lambda a, b: pm.Truncated.dist(pm.Gamma.dist(b, 1), a, 6),
    "Mixture": lambda a, b: pm.Mixture.dist([a, 1 - a], [N(0, 1), pm.Gumbel.dist(b, 1)]),
    "NormalMixture": lambda a, b: pm.NormalMixture.dist([0.4, 0.6], mu=[0, b], sigma=a),
    "Censored": lambda a, b: pm.Censored.dist(N(a, b), -2, None),
    "HurdleGamma": lambda a, b: pm.HurdleGamma.dist(a, b, 1),
    "Bernoulli": lambda a, b: pm.Bernoulli.dist(a / b),
    "Binomial": lambda a, b: pm.Binomial.dist(12, a / b),
    "DiscreteWeibull": pm.DiscreteWeibull.dist,
    "Geometric": lambda a, b: pm.Geometric.dist(a / b),
    "NegativeBinomial": lambda a, b: pm.NegativeBinomial.dist(mu=b, alpha=a),
    "OrderedLogistic": lambda a, b: pm.OrderedLogistic.dist(a, pt.stack([0.0, b])),
    "Poisson": lambda a, b: pm.Poisson.dist(40 * a * b),
    "ZeroInflatedPoisson": pm.ZeroInflatedPoisson.dist,
    "HurdlePoisson": pm.HurdlePoisson.dist,
    "CustomDist": lambda a, b: pm.CustomDist.dist(
        a, b, dist=lambda a, b, size: pt.exp(pm.Laplace.dist(a, b, size=size))
    ),
}
ONLY_FIXED = {
    "BetaBinomial": lambda a, b: pm.BetaBinomial.dist(a, b, 9),
    "DiscreteUniform": lambda a, b: pm.DiscreteUniform.dist(-2, 5),
    "HyperGeometric": lambda a, b: pm.HyperGeometric.dist(30, 12, 9),
    "Interpolated": lambda a, b: pm.Interpolated.dist(np.array([0, a, b]), np.array([1, 2, 0.5])),
    "Rice": lambda a, b: pm.Rice.dist(nu=a, sigma=b),
    "VonMises": pm.VonMises.dist,
}


def logp(distribution, x):
    return pm.logp(distribution, x).eval(mode=MODE)


def random_margin(make):
    """A margin with random parameters, and their values when a = 0.7 and b = 2.3."""
    a, b = pt.scalar("a"), pt.scalar("b")
    margin = pymc_margin(make(a, b))
    values = pytensor.function([a, b], margin.parameters, mode=MODE, on_unused_input="ignore")
    return margin, [float(value) for value in values(0.7, 2.3)]


@pytest.mark.parametrize("name", FAMILIES | ONLY_FIXED)
def test_fixed_parameters_give_pymcs_density_without_pymc(name):
    distribution = (FAMILIES | ONLY_FIXED)[name](0.7, 2.3)
    pickled = pickle.dumps(pymc_margin(distribution))
    assert b"pytensor" not in pickled
    margin = pickle.loads(pickled)
    x = margin.value(Prob.from_score(SCORES))
    np.testing.assert_allclose(margin.log_density(x), logp(distribution, x), atol=1e-8)
    assert (margin.below(x).score <= SCORES + 1e-8).all()
    assert (margin.up_to(x).score >= SCORES - 1e-8).all()


@pytest.mark.parametrize("name", FAMILIES)
def test_random_parameters_agree_with_fixed_ones_and_have_right_gradients(name):
    fixed = pymc_margin(FAMILIES[name](0.7, 2.3))
    margin, values = random_margin(FAMILIES[name])
    assert (margin.discrete, margin.has_atoms) == (fixed.discrete, fixed.has_atoms)

    def formulas(z, x, *parameters):
        bound = margin.bind(parameters)
        results = [bound.value(Prob.from_score(z)), bound.quantile(x).score, bound.log_density(x)]
        return results + [g for result in results for g in gradient([result], parameters)]

    program = kernel(formulas, 2 + len(values))
    x = fixed.value(Prob.from_score(SCORES))

    def run(values):
        return program(np.broadcast_arrays(SCORES, x, *values))

    found = run(values)
    expected = [x, fixed.quantile(x).score, fixed.log_density(x)]
    np.testing.assert_allclose(found[:3], expected, rtol=1e-7, atol=1e-7)
    for k, step in enumerate(1e-7 * np.eye(len(values))):
        slopes = (run(values + step) - run(values - step))[:3] / 2e-7
        np.testing.assert_allclose(found[3 + k :: len(values)], slopes, rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("xi", [-0.2, 0.0, 1e-7, 0.3])
def test_gev_shape_has_a_gradient_through_zero(xi):
    margin = parametric("genextreme", c=pt.scalar(), loc=10, scale=2)

    def formula(z, c):
        x = margin.bind([c]).value(Prob.from_score(z))
        return [x, *gradient([x], [c])]

    def truth(c):
        return stats.genextreme.ppf(stats.norm.cdf(SCORES), c, 10, 2)

    x, slope = kernel(formula, 2)(np.broadcast_arrays(SCORES, -xi))
    np.testing.assert_allclose(x, truth(-xi), rtol=1e-10)
    np.testing.assert_allclose(slope, (truth(1e-5 - xi) - truth(-1e-5 - xi)) / 2e-5, rtol=1e-5)


def test_fixed_margins_are_saved_and_random_ones_are_named(tmp_path):
    net, path = npbn.Network(), tmp_path / "net.json"
    for name in ["Gamma", "Truncated", "Censored", "HurdleGamma", "ZeroInflatedPoisson"]:
        net.add_node(name, FAMILIES[name](0.7, 2.3))
    net.save(path)
    assert npbn.load(path).sample(200, 1).equals(net.sample(200, 1))
    net.add_node("x", N(pt.scalar(), 1))
    with pytest.raises(ValueError, match="node 'x': its margin has a PyMC variable"):
        net.save(path)


def test_parameters_may_vary_by_row():
    means = np.array([1.0, 2.0, 5.0])
    margin = pymc_margin(pm.Gamma.dist(pt.scalar(), 1 / means))
    assert [p.type.shape for p in margin.parameters] == [(), (3,)]
    x = margin.bind([np.full(3, 2.5), means]).value(Prob.of(0.9))
    np.testing.assert_allclose(x, stats.gamma.ppf(0.9, 2.5, scale=means), rtol=1e-10)


@pytest.mark.parametrize("name", ["Normal", "Gamma", "Beta", "Kumaraswamy", "Poisson"])
def test_invalid_random_parameters_have_no_density(name):
    margin, values = random_margin(FAMILIES[name])
    program = kernel(lambda x, *p: [margin.bind(p).log_density(x)], 1 + len(values))
    assert program(np.c_[[1.0 if margin.discrete else 0.5, *np.negative(values)]]) == -np.inf


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: N([0, 1], 1), "arrays as parameters"),
        (lambda: N(0, 1, shape=3), "arrays as parameters"),
        (lambda: N(0, -1), "invalid parameters"),
        (lambda: pm.Kumaraswamy.dist(-1, 2), "invalid parameters"),
        (pm.Flat.dist, "improper"),
        (lambda: pm.Dirichlet.dist([1, 1]), "multivariate"),
        (lambda: N() + 1, "must be a distribution"),
        (lambda: pm.VonMises.dist(0, pt.scalar()), "VonMises cannot have these random parameters"),
    ],
)
def test_unusable_distributions_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pymc_margin(make())
