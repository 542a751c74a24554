import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_npbn as npbn
from pymc_npbn.copulas import get_family
from pymc_npbn.learning.goodness import copula_cdf, dominated
from pymc_npbn.learning.matrices import Summary, d_calibration


def test_diabetes_determinants_are_uninets(diabetes, uninet_arcs):
    report = npbn.validate(npbn.fit(diabetes, uninet_arcs), diabetes)
    assert report.determinants["BNRC"] == pytest.approx(0.00279585, rel=1e-5)
    assert report.determinants["NRC"] == pytest.approx(0.000290608, rel=1e-5)
    np.testing.assert_allclose(report.erc, diabetes.corr("spearman"), atol=1e-12)
    assert not report.tests.loc["network determinant", "passed"]
    assert report.tests.loc["arc correlations", "p"] == 1


def test_bridge_matrices_and_scores_are_pybanshees(bridge):
    d_cal = pytest.importorskip("py_banshee.d_cal")
    data, arcs = bridge
    scores, quantiles = d_cal.NormalTransform(data)
    erc, nrc = np.corrcoef(quantiles.T), d_cal.pearsontorank(np.corrcoef(scores.T))
    report = npbn.validate(npbn.fit(data, arcs, ordinal=()), data, level=0.5)
    np.testing.assert_allclose([report.erc, report.nrc], [erc, nrc], atol=1e-12)
    for test, matrix in [("Gaussian", erc), ("network", report.bnrc.to_numpy())]:
        theirs = 1 - d_cal.test_distance(matrix, nrc, "H", len(nrc)).item()
        assert report.tests.loc[f"{test} d-calibration", "value"] == pytest.approx(theirs)


def test_d_calibration_of_a_pair():
    correlated = np.array([[1, 0.6], [0.6, 1]])
    assert d_calibration(correlated, correlated) == 1
    expected = 1 - np.sqrt(1 - 0.64**0.25 / 0.91**0.5)
    assert d_calibration(correlated, np.eye(2)) == pytest.approx(expected)


def test_gaussian_semi_correlations():
    points = special.ndtri(stats.qmc.Sobol(2, rng=0).random(2**17).T)
    table = Summary.of(np.linalg.cholesky([[1, 0.5], [0.5, 1]]) @ points)
    np.testing.assert_allclose(table.semi_correlations[:, 0, 1], 0.2687, atol=5e-4)


def test_dominated_counts_ties():
    x, y = np.random.default_rng(0).integers(0, 30, (2, 257))
    expected = ((x <= x[:, None]) & (y <= y[:, None])).sum(axis=1)
    np.testing.assert_array_equal(dominated(x, y), expected)


@pytest.mark.parametrize("r", [-0.9, 0.3, 0.98])
def test_copula_cdf(r):
    a, v = np.random.default_rng(0).random((2, 50))
    rho = 2 * np.sin(np.pi * r / 6)
    expected = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(special.ndtri([a, v]).T)
    np.testing.assert_allclose(copula_cdf(get_family("gaussian"), r, a, v), expected, atol=3e-5)


def test_cramer_von_mises_agrees_with_pyvinecopulib(build):
    pv = pytest.importorskip("pyvinecopulib")
    net = build([("a", "b", 0.6)], "gumbel")
    rows = net.sample(400, random_seed=1)
    table = npbn.validate(net, rows).cramer_von_mises
    u = np.asfortranarray(rows.rank() / 401)
    empirical = (u <= u[:, None]).all(axis=2).sum(axis=1) / 401
    for name in ["gaussian", "frank", "clayton", "gumbel"]:
        copula = pv.Bicop(family=getattr(pv.BicopFamily, name))
        copula.fit(u)
        assert table[name][0] == pytest.approx(np.sum((empirical - copula.cdf(u)) ** 2), rel=0.01)
    assert table.iloc[0, 3:].astype(float).idxmin() == "gumbel"


@pytest.mark.parametrize("hidden", [False, True])
def test_true_networks_pass_at_the_stated_rate(kite, blanked, hidden):
    net, runs = kite("clayton", "gumbel", "frank", "gaussian"), []
    if hidden:
        net.set_margin("b", npbn.Ordinal([0, 1, 2], [0.5, 0.3, 0.2]))
    for seed in range(40):
        rows = net.sample(300, random_seed=seed + 100)
        report = npbn.validate(net, blanked(rows, seed) if hidden else rows, level=0.2)
        runs.append(report.tests.query("counts")["passed"].to_dict() | {"all": report.passed})
    failures = 1 - pd.DataFrame(runs).mean()
    assert failures.max() <= stats.binom.ppf(0.999, 40, 0.2) / 40
    assert 0.08 < failures.drop(["all", "arc families"]).mean() < 0.28


def test_a_gaussian_fit_to_clayton_data_is_rejected(build, blanked):
    rows = build([("a", "b", 0.6)], "clayton").sample(800, random_seed=1)
    for table in (rows, blanked(rows)):
        report = npbn.validate(npbn.fit(table, [("a", "b")]), table)
        assert not report.passed and "FAILS" in str(report)
        assert report.arcs["best"][0] in ("clayton", "joe180")
        assert "copula instead of gaussian" in report.advice[0]
        tails = report.semi_correlations.iloc[0]
        assert tails["lower"] > tails["network_lower"] + 0.1 > tails["upper"]
    assert npbn.validate(npbn.fit(rows, [("a", "b")], "clayton"), rows).passed


def test_advice_names_a_missing_arc_and_a_wrong_r(kite):
    net = kite("frank")
    rows = net.sample(1000, random_seed=1)
    sparse, wrong = net.copy(), net.copy()
    sparse.remove_arc("a", "c")
    wrong.set_arc("c", "d", 0.2)
    assert npbn.validate(sparse, rows).advice[0].startswith("Join 'a' -> 'c', with r near -0.")
    assert npbn.validate(wrong, rows).advice[0].startswith("Change r of 'c' -> 'd' from 0.20")


def test_functions_varying_and_perfect_arcs(build):
    net = build([("a", "b", 0.5), ("c", "b", lambda q: q["a"] - 0.5), ("b", "d", 1.0)])
    net.add_function("total", "a + b")
    report = npbn.validate(net, net.sample(300, random_seed=1).drop(columns="total"))
    assert report.passed
    assert list(report.arcs["child"]) == ["b", "d"]


def test_bad_input(kite):
    net = kite("gaussian")
    rows = net.sample(50, random_seed=1)
    with pytest.raises(ValueError, match="no column 'd'"):
        npbn.validate(net, rows.drop(columns="d"))
    with pytest.raises(ValueError, match="4 nodes and 4 rows"):
        npbn.validate(net, rows[:4])
    with pytest.raises(ValueError, match="simulations"):
        npbn.validate(net, rows, simulations=5)
    with pytest.raises(TypeError, match="Network and then the data"):
        npbn.validate(rows, net)
