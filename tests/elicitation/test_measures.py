import numpy as np
import pytest
from scipy import stats

from pymc_npbn import elicitation
from pymc_npbn.copulas import FAMILIES, get_family


@pytest.mark.parametrize("r", [0.1, 0.6, 0.99])
def test_concordance_follows_the_closed_forms_of_kendalls_tau(r):
    clayton, gumbel, student = (get_family(n).positive(r) for n in ("clayton", "gumbel", "student"))
    taus = {
        "gaussian": 2 / np.pi * np.arcsin(2 * np.sin(np.pi * r / 6)),
        "clayton": clayton.theta / (clayton.theta + 2),
        "gumbel180": 1 - 1 / gumbel.theta,
        "student": 2 / np.pi * np.arcsin(student.rho),
    }
    for name, tau in taus.items():
        assert elicitation.concordance(r, name) == pytest.approx((1 + tau) / 2, abs=1e-7)
        assert elicitation.concordance(-r, name) == pytest.approx((1 - tau) / 2, abs=1e-7)
    elliptical = 0.5 + np.arcsin(r) / np.pi
    assert elicitation.concordance(r, "elliptical") == pytest.approx(elliptical, abs=1e-4)


@pytest.mark.parametrize("copula", FAMILIES)
def test_draws_are_as_concordant_as_the_expert_said(build, copula):
    r = elicitation.r_from_concordance(0.3, copula)
    rows = build([("a", "b", r)], copula).sample(40_000, 1)
    assert stats.kendalltau(rows["a"], rows["b"]).statistic == pytest.approx(-0.4, abs=0.01)


def test_the_ends_of_concordance():
    assert [elicitation.r_from_concordance(p, "joe") for p in (0, 0.5, 1)] == [-1, 0, 1]
    for bad in (1.2, np.nan):
        with pytest.raises(ValueError, match=r"must lie in \[0, 1\]"):
            elicitation.r_from_concordance(bad)
