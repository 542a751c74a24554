"""Each family against a published figure, a peer or its own definition."""

import numpy as np
import pandas as pd
import pytest
import pyvinecopulib as pv
from scipy import stats

from pymc_npbn.copulas import GeneralizedBand, Student, get_family
from pymc_npbn.numerics.prob import Prob

A, V = np.random.default_rng(0).uniform(0.01, 0.99, (2, 200))


@pytest.mark.parametrize("r", ["0.2", "0.5", "0.8"])
def test_parameters(reference, r):
    known = reference["copula_parameters"]
    pair = {name: get_family(name).positive(float(r)) for name in known if name != "note"}
    for name in ("frank", "clayton", "gumbel"):
        assert pair[name].theta == pytest.approx(known[name][r], abs=1e-6)
    assert pair["min_information"].theta == pytest.approx(known["min_information"][r], abs=1e-4)
    assert pair["band"].edges[0] == pytest.approx(known["band"][r], abs=1e-6)
    mixture = [pair["band_mixture"].floor, *pair["band_mixture"].edges]
    assert mixture == pytest.approx(known["band_mixture"][r], abs=1e-5)


@pytest.mark.parametrize("name", ["frank", "clayton", "gumbel", "joe", "student"])
@pytest.mark.parametrize("r", [0.01, 0.5, 0.95])
def test_spearman_is_right_to_eight_digits(name, r):
    z = np.linspace(-7, 7, 281)
    weights = stats.norm.pdf(z) * (z[1] - z[0])
    w, v = Prob.from_score(z), Prob.from_score(z[:, None])
    a = get_family(name).at(r).child_from(w, v)
    assert 1 - 6 * (a.lower - v.lower) ** 2 @ weights @ weights == pytest.approx(r, abs=1e-8)


@pytest.mark.parametrize("name", ["frank", "clayton", "gumbel", "joe", "student"])
def test_formulas_equal_pyvinecopulibs(name):
    pair = get_family(name).positive(0.6)
    parameters = [[pair.rho], [4.0]] if name == "student" else [[pair.theta]]
    peer, u = pv.Bicop(pv.BicopFamily[name], 0, np.array(parameters)), np.column_stack([A, V])
    a, v = Prob.of(A), Prob.of(V)
    np.testing.assert_allclose(pair.child_given_parent(a, v).lower, peer.hfunc2(u), rtol=1e-9)
    np.testing.assert_allclose(pair.child_from(a, v).lower, peer.hinv2(u), atol=1e-8)
    np.testing.assert_allclose(pair.log_density(a, v), np.log(peer.pdf(u)), atol=1e-9)


def test_a_strong_rotated_gumbel_density(build):
    r = get_family("gumbel180").ranks.rank(63.3 - 1)
    rows = pd.DataFrame({"a": [0.002115107], "b": [0.002104631]})
    density = np.exp(build([("a", "b", r)], "gumbel180").logpdf(rows))
    assert density == pytest.approx([7290.769], abs=1e-3)


@pytest.mark.parametrize("df", [1, 4, 300])
def test_student_far_in_the_tails(df):
    pair, tails = Student(df).positive(0.5), np.array([1e-30, 1e-9, 0.3])
    x, y = stats.t.ppf(tails, df), stats.t.ppf(tails[::-1] / 3, df)
    joint = stats.multivariate_t(shape=[[1, pair.rho], [pair.rho, 1]], df=df)
    expected = joint.logpdf(np.column_stack([x, y])) - stats.t.logpdf([x, y], df).sum(axis=0)
    found = pair.log_density(Prob.of(tails), Prob.of(tails[::-1] / 3))
    np.testing.assert_allclose(found, expected, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "r", "corner"),
    [
        ("clayton", 0.5, (0, 0)),
        ("clayton", -0.5, (0, 1)),
        ("clayton180", -0.5, (1, 0)),
        ("gumbel", 0.5, (1, 1)),
        ("gumbel", -0.5, (1, 0)),
        ("joe180", 0.5, (0, 0)),
    ],
)
def test_the_childs_tail_does_not_depend_on_the_sign(name, r, corner):
    a, v = (Prob.of(1e-12).flipped_if(bool(side)) for side in corner)
    assert get_family(name).at(r).log_density(a, v) > np.log(1e10)


def test_min_information_equals_sinkhorns_scaling_on_a_grid():
    pair = get_family("min_information").positive(0.95)
    nodes, weights = np.polynomial.legendre.leggauss(80)
    u = (nodes + 1) / 2
    kernel, k = np.exp(pair.theta * np.outer(u - 0.5, u - 0.5)), np.ones(80)
    for _ in range(200):
        k = np.sqrt(k / (kernel @ (k * weights / 2)))
    found = pair.log_density(Prob.of(u[:, None]), Prob.of(u))
    np.testing.assert_allclose(found, np.log(kernel * np.outer(k, k)), atol=1e-6)


def test_a_mixture_of_bands_is_the_weighted_sum_of_their_densities():
    widths, weights, a, v = [0.2, 0.6, 1.0], [0.5, 0.3, 0.2], Prob.of(A), Prob.of(V)
    ranks = [1 - 2 * beta**2 + beta**3 for beta in widths]
    parts = [np.exp(get_family("band").at(r).log_density(a, v)) for r in ranks]
    family = GeneralizedBand.from_bands(widths, weights)
    assert family.natural_r == pytest.approx(np.dot(weights, ranks))
    found = np.exp(family.at(family.natural_r).log_density(a, v))
    np.testing.assert_allclose(found, np.dot(weights, parts))


def test_elliptical_draws_follow_their_definition():
    expected = 0.5 - 0.6 * (V - 0.5) + 0.8 * np.sqrt(V * (1 - V)) * np.sin(np.pi * (A - 0.5))
    pair = get_family("elliptical").at(-0.6)
    np.testing.assert_allclose(pair.child_from(Prob.of(A), Prob.of(V)).lower, expected, atol=1e-14)
    assert pair.log_density(Prob.of(0.95), Prob.of(0.95)) == -np.inf
