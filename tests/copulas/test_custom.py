import pickle

import numpy as np
import pytest
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn import elicitation, tape
from pymc_npbn.copulas import get_family
from pymc_npbn.numerics.prob import Prob

W, V = np.random.default_rng(0).uniform(0.01, 0.99, (2, 100))


class MyClayton(npbn.Copula):
    def h(self, a, v, theta):
        return v ** (-theta - 1) * (a**-theta + v**-theta - 1) ** (-1 - 1 / theta)

    def density(self, a, v, theta):
        base = a**-theta + v**-theta - 1
        return (1 + theta) * (a * v) ** (-theta - 1) * base ** (-2 - 1 / theta)


class MyFrank(npbn.Copula):
    bounds = (-np.inf, np.inf)

    def h(self, a, v, theta):
        x, y = np.expm1(-theta * a), np.expm1(-theta * v)
        return x * (1 + y) / (np.expm1(-theta) + x * y)

    def density(self, a, v, theta):
        x, y, z = np.expm1(-theta * a), np.expm1(-theta * v), np.expm1(-theta)
        return -theta * z * (1 + x) * (1 + y) / (z + x * y) ** 2


class MyGaussian(npbn.Copula):
    """It calls SciPy, so it cannot be traced."""

    bounds = (-1, 1)

    def h(self, a, v, rho):
        return stats.norm.cdf(stats.norm.ppf(a), rho * stats.norm.ppf(v), np.sqrt(1 - rho**2))

    def density(self, a, v, rho):
        x, y = stats.norm.ppf(a), stats.norm.ppf(v)
        return stats.norm.pdf(x, rho * y, np.sqrt(1 - rho**2)) / stats.norm.pdf(x)


class MyBand(npbn.Copula):
    """Its r falls with the parameter, and its h has corners."""

    bounds = (0, 1)
    smooth = False

    def h(self, a, v, beta):
        def cdf(z):
            return np.clip(z / beta, -1, 1)

        return (cdf(a - v) + cdf(a + v) + 1 - cdf(2 - a - v)) / 2

    def density(self, a, v, beta):
        return (1.0 * (abs(a - v) < beta) + (1 - abs(1 - a - v) < beta)) / (2 * beta)


class Lopsided(npbn.Copula):
    """C = a v + theta a^2 (1 - a) v (1 - v), with r = theta / 6."""

    bounds = (0, 1)

    def h(self, a, v, theta):
        return a + theta * a**2 * (1 - a) * (1 - 2 * v)

    def density(self, a, v, theta):
        return 1 + theta * a * (2 - 3 * a) * (1 - 2 * v)


@pytest.mark.parametrize(
    ("mine", "name", "tolerance"),
    [
        (MyClayton(), "clayton", 1e-5),
        (MyFrank(), "frank", 1e-5),
        (MyGaussian(), "gaussian", 1e-5),
        (MyBand(), "band", 2e-3),
    ],
)
def test_a_users_family_equals_the_built_in_one(mine, name, tolerance):
    for r in (-0.5, 0.0, 1e-12, 0.2, 0.9):
        ours, theirs = (npbn.dvine(list("abc"), [[r, 0.6], [0.3]], f) for f in (mine, name))
        rows = theirs.sample(50, 1)
        np.testing.assert_allclose(ours.sample(50, 1), rows, atol=tolerance)
        np.testing.assert_allclose(ours.logpdf(rows), theirs.logpdf(rows), atol=5 * tolerance)


def test_the_other_h_function_of_an_asymmetric_family():
    pair, a, v = Lopsided().at(0.1), Prob.of(W), Prob.of(V)
    expected = V + 0.6 * W * (2 - 3 * W) * V * (1 - V)
    np.testing.assert_allclose(pair.parent_given_child(a, v).lower, expected, atol=1e-9)
    np.testing.assert_allclose(pair.parent_from(Prob.of(expected), a).lower, V, atol=1e-9)


def test_plain_numpy_is_traced_and_differentiated():
    def slopes(family):
        def formula(w, v, r):
            a = family.at(r).child_from(Prob.of(w), Prob.of(v))
            return tape.gradient([a.lower], [w, v, r])

        return tape.assemble(tape.trace(formula, 3))(np.array([W, V, np.linspace(-0.8, 0.8, 100)]))

    np.testing.assert_allclose(slopes(MyClayton()), slopes(get_family("clayton")), atol=1e-4)


def test_an_r_out_of_reach_is_refused_at_once(build):
    net = build([("a", "b", 1 / 6)], Lopsided)
    with pytest.raises(ValueError, match=r"arc 'a' -> 'b'.*from 0 to 0.166667, not 0.5"):
        net.set_arc("a", "b", -0.5)
    assert pickle.loads(pickle.dumps(net)).sample(5, 1).equals(net.sample(5, 1))
    limits = elicitation.admissible_range(net, "a", "b", "concordance")
    assert limits == pytest.approx((0.5 - 1 / 18, 0.5 + 1 / 18), abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"density": lambda _, a, v, theta: 1 + 0 * a}, "not the derivative"),
        ({"h": lambda _, a, v, theta: a * np.nan}, "not finite"),
        ({"h": lambda _, a, v, theta: a}, "rise or fall"),
        ({"bounds": (-1, -0.1)}, "positive r"),
        (
            {
                "h": lambda _, a, v, theta: a - theta * a * (1 - a) * v**4,
                "density": lambda _, a, v, theta: 1 - theta * (1 - 2 * a) * v**4,
            },
            "not uniform",
        ),
    ],
)
def test_slips_in_the_formulas_are_named(changes, message):
    with pytest.raises(ValueError, match=f"the copula Slip: .*{message}"):
        type("Slip", (Lopsided,), changes)().at(0.1)
