"""The SciPy family and arguments of each distribution that PreliZ and PyMC share.

Parameters have PreliZ's names, and PyMC's order.
"""

from collections.abc import Callable

import numpy as np

from pymc_npbn.tape import Real

type Equivalent = Callable[..., tuple[str, dict[str, Real]]]


def _as(family: str, **arguments: Real) -> tuple[str, dict[str, Real]]:
    return family, arguments


EQUIVALENTS: dict[str, Equivalent] = {
    "AsymmetricLaplace": lambda b, kappa, mu: _as(
        "laplace_asymmetric", kappa=kappa, loc=mu, scale=b
    ),
    "Bernoulli": lambda p: _as("bernoulli", p=p),
    "Beta": lambda alpha, beta: _as("beta", a=alpha, b=beta),
    "BetaBinomial": lambda n, alpha, beta: _as("betabinom", n=n, a=alpha, b=beta),
    "BetaScaled": lambda alpha, beta, lower, upper: _as(
        "beta", a=alpha, b=beta, loc=lower, scale=upper - lower
    ),
    "Binomial": lambda n, p: _as("binom", n=n, p=p),
    "Cauchy": lambda alpha, beta: _as("cauchy", loc=alpha, scale=beta),
    "ChiSquared": lambda nu: _as("chi2", df=nu),
    "DiscreteUniform": lambda lower, upper: _as("randint", low=lower, high=upper + 1),
    "ExGaussian": lambda mu, sigma, nu: _as("exponnorm", K=nu / sigma, loc=mu, scale=sigma),
    "Exponential": lambda lam: _as("expon", scale=1.0 / lam),
    "Gamma": lambda alpha, beta: _as("gamma", a=alpha, scale=1.0 / beta),
    "Geometric": lambda p: _as("geom", p=p),
    "Gumbel": lambda mu, beta: _as("gumbel_r", loc=mu, scale=beta),
    "HalfCauchy": lambda beta: _as("halfcauchy", scale=beta),
    "HalfNormal": lambda sigma: _as("halfnorm", scale=sigma),
    "InverseGamma": lambda alpha, beta: _as("invgamma", a=alpha, scale=beta),
    "Laplace": lambda mu, b: _as("laplace", loc=mu, scale=b),
    "LogLogistic": lambda alpha, beta: _as("fisk", c=beta, scale=alpha),
    "LogNormal": lambda mu, sigma: _as("lognorm", s=sigma, scale=np.exp(mu)),
    "Logistic": lambda mu, s: _as("logistic", loc=mu, scale=s),
    "LogitNormal": lambda mu, sigma: _as("johnsonsb", a=-mu / sigma, b=1.0 / sigma),
    "Moyal": lambda mu, sigma: _as("moyal", loc=mu, scale=sigma),
    "NegativeBinomial": lambda n, p: _as("nbinom", n=n, p=p),
    "Normal": lambda mu, sigma: _as("norm", loc=mu, scale=sigma),
    "Pareto": lambda alpha, m: _as("pareto", b=alpha, scale=m),
    "Poisson": lambda mu: _as("poisson", mu=mu),
    "SkewNormal": lambda mu, sigma, alpha: _as("skewnorm", a=alpha, loc=mu, scale=sigma),
    "SkewStudentT": lambda a, b, mu, sigma: _as("jf_skew_t", a=a, b=b, loc=mu, scale=sigma),
    "StudentT": lambda nu, mu, sigma: _as("t", df=nu, loc=mu, scale=sigma),
    "Triangular": lambda lower, c, upper: _as(
        "triang", c=(c - lower) / (upper - lower), loc=lower, scale=upper - lower
    ),
    "TruncatedNormal": lambda mu, sigma, lower, upper: _as(
        "truncnorm", a=(lower - mu) / sigma, b=(upper - mu) / sigma, loc=mu, scale=sigma
    ),
    "Uniform": lambda lower, upper: _as("uniform", loc=lower, scale=upper - lower),
    "Wald": lambda mu, lam: _as("invgauss", mu=mu / lam, scale=lam),
    "Weibull": lambda alpha, beta: _as("weibull_min", c=alpha, scale=beta),
}
