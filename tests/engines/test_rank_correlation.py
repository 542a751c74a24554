import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_npbn as npbn


def test_uninets_diabetes_matrix_from_its_arcs(cases, build):
    truth = pd.read_csv(cases / "diabetes" / "uninet_rank_corr.csv", index_col=0)
    parents = json.loads((cases / "diabetes" / "uninet_cond_rank_corr.json").read_text())
    arcs = [(parent, child, r) for child in parents for parent, r in parents[child].items()]
    matrix = build(arcs, nodes=list(truth)).rank_correlation()
    np.testing.assert_allclose(matrix, truth, atol=1e-5)


def test_gaussian_is_the_partial_correlation_formula(build):
    matrix = build([("a", "b", 0.7), ("a", "c", -0.4), ("b", "c", 0.5)]).rank_correlation()
    ab, ac, partial = 2 * np.sin(np.pi / 6 * np.array([0.7, -0.4, 0.5]))
    bc = partial * np.sqrt((1 - ab**2) * (1 - ac**2)) + ab * ac
    assert matrix.loc["b", "c"] == pytest.approx(6 / np.pi * np.arcsin(bc / 2), abs=1e-14)
    assert matrix.attrs["standard_error"] == 0


def test_elliptical_correlations_multiply_along_a_chain(build):
    """Its regression is linear."""
    net = build([("a", "b", 0.8), ("b", "c", -0.6), ("c", "d", 0.7)], "elliptical")
    matrix = net.rank_correlation()
    assert 0 < matrix.attrs["standard_error"] <= 1e-4
    np.testing.assert_allclose(matrix["a"], [1, 0.8, -0.48, -0.336], atol=3e-4)
    assert net.rank_correlation(tolerance=2e-5).attrs["standard_error"] <= 2e-5


def test_matches_draws_and_is_exact_where_it_can_be(flight_crew):
    net = flight_crew("clayton")
    matrix = net.rank_correlation(threads=1)
    np.testing.assert_allclose(matrix, net.sample(400_000, 1).corr(), atol=0.006)
    assert (matrix.loc["sleep", "fitness"], matrix.loc["sleep", "load"]) == (0.9, 0)
    assert matrix.equals(matrix.T)
    net.set_margin("load", npbn.Ordinal([0, 1], [0.9, 0.1]))
    assert net.rank_correlation(threads=2).equals(matrix)


def test_functions_are_ranked_by_value():
    net = npbn.Network()
    net.add_node("a", stats.norm())
    net.add_node("b", stats.norm())
    net.add_function("total", "exp(a + b)")
    net.add_function("positive", "a > 0")
    net.add_function("constant", "0 * a")
    matrix = net.rank_correlation()
    assert list(matrix) == list(matrix.index) == net.nodes
    assert matrix.loc["a", "total"] == pytest.approx(6 / np.pi * np.arcsin(8**-0.5), abs=3e-4)
    assert matrix.loc["a", "positive"] == pytest.approx(0.75**0.5, abs=3e-4)
    assert matrix.loc["b", "positive"] == 0
    assert np.isnan(matrix.loc["a", "constant"])


def test_the_result_is_the_callers_own(build):
    net = build([("a", "b", 1), ("b", "c", -1)])
    matrix = net.rank_correlation()
    matrix.iloc[0, 2] = 5
    assert net.rank_correlation().iloc[0, 2] == -1


def test_more_nodes_than_sobol_points_serve_well(build):
    net = build([(f"x{k}", f"x{k + 1}", 0.9) for k in range(99)], "elliptical")
    matrix = net.rank_correlation(tolerance=0.01)
    distance = abs(np.subtract.outer(np.arange(100), np.arange(100)))
    np.testing.assert_allclose(matrix, 0.9**distance, atol=3 * matrix.attrs["standard_error"])
