from inspect import signature

import numpy as np
import pytest
from scipy import special, stats

from pymc_npbn.margins import as_margin
from pymc_npbn.margins.equivalents import EQUIVALENTS
from pymc_npbn.numerics.prob import Prob

pz = pytest.importorskip("preliz")
Z = np.linspace(-3, 3, 8)


@pytest.mark.parametrize(
    ("source", "truth"),
    [
        (pz.Normal(mu=1, tau=4), stats.norm(1, 0.5)),
        (pz.Gamma(mu=6, sigma=3), stats.gamma(4, scale=1.5)),
        (pz.Exponential(lam=4), stats.expon(scale=0.25)),
        (pz.BetaScaled(2, 3, 1, 5), stats.beta(2, 3, 1, 4)),
        (pz.NegativeBinomial(mu=6, alpha=2), stats.nbinom(2, 0.25)),
        (pz.Truncated(pz.Normal(0, 1), -1, 2), stats.truncnorm(-1, 2)),
        (pz.Kumaraswamy(2, 1), stats.beta(2, 1)),
    ],
    ids=lambda source: type(source).__name__,
)
def test_preliz_margins(source, truth):
    found = as_margin(source).value(Prob.from_score(Z))
    np.testing.assert_allclose(found, truth.ppf(special.ndtr(Z)), rtol=1e-8)


@pytest.mark.parametrize("name", EQUIVALENTS)
def test_each_equivalent_reads_parameters_that_preliz_has(name):
    values = {"lower": -1, "upper": 4, "n": 9, "p": 0.3, "nu": 5}
    source = getattr(pz, name)(
        **{key: values.get(key, 2.0) for key in signature(EQUIVALENTS[name]).parameters}
    )
    assert as_margin(source).discrete == (source.kind == "discrete")


def test_censoring_makes_an_atom():
    margin = as_margin(pz.Censored(pz.Normal(0, 1), lower=0))
    np.testing.assert_allclose(margin.value(Prob.from_score(Z)), np.maximum(Z, 0))
    assert (margin.below(0.0).lower, margin.up_to(0.0).lower) == pytest.approx((0, 0.5))


def test_a_distribution_needs_its_parameters():
    with pytest.raises(ValueError, match="give Gamma its parameters"):
        as_margin(pz.Gamma())
