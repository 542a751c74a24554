import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from pymc_npbn.margins import Empirical, Ordinal, as_margin
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import kernel, trace

GRID = (np.arange(20_000) + 0.5) / 20_000
columns = st.lists(st.integers(-9, 9), min_size=2, max_size=30).filter(lambda x: len(set(x)) > 1)


def draws(margin):
    return kernel(lambda u: [margin.value(Prob.of(u))], 1)([GRID])[0]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(columns)
def test_empirical_ranks_atoms_range_and_units(column):
    data = np.array(column) / 10
    margin, x = Empirical(data), np.linspace(-1, 1, 41).round(2)
    ranks = stats.rankdata(data) / (len(data) + 1)
    np.testing.assert_allclose(margin.quantile(data).lower, ranks)
    np.testing.assert_allclose(margin.value(Prob.of(ranks)), data, atol=1e-14)
    beyond = margin.quantile(np.array([-np.inf, -5, 5, np.inf])).lower
    np.testing.assert_allclose(beyond, np.repeat([ranks.min(), ranks.max()], 2))

    drawn = draws(margin)
    assert (drawn.min(), drawn.max()) == margin.support == (data.min(), data.max())
    np.testing.assert_allclose(margin.below(x).lower, np.searchsorted(drawn, x) / 2e4, atol=1e-4)
    at_most = np.searchsorted(drawn, x, side="right") / 2e4
    np.testing.assert_allclose(margin.up_to(x).lower, at_most, atol=1e-4)
    for value, count in pd.Series(data).value_counts().items():
        assert count == 1 or (drawn == value).mean() >= count / (len(data) + 1) - 1e-4
    np.testing.assert_allclose(draws(Empirical(1000 * data)), 1000 * drawn, atol=1e-9)


def test_empirical_atoms_and_density_add_up_to_one():
    margin = Empirical([0, 1, 3, 3, 4, 4, 4, 6, 9, None])
    atoms = np.exp(margin.log_density(np.array([0.0, 3, 4, 9])))
    np.testing.assert_allclose(atoms, [0.1, 0.2, 0.3, 0.1])
    between = np.exp(margin.log_density(np.arange(-1.5, 11))).sum()
    assert atoms.sum() + between == pytest.approx(1)
    assert np.isfinite(margin.log_density(3.5))


def test_empirical_draws_need_no_search():
    recorded = trace(lambda z: [Empirical([1, 2, 2, 4]).value(Prob.from_score(z))], 1)
    assert "search" not in {op for op, _, _ in recorded.nodes}


def test_fitted_tails_reach_beyond_the_data():
    truth = stats.genpareto(0.25)
    data = truth.ppf((np.arange(4000) + 1) / 4001)
    margin = pickle.loads(pickle.dumps(Empirical(np.r_[-data, data], tails="both")))
    assert [tail.shape for tail in margin.fitted_tails] == pytest.approx([0.25, 0.25], abs=0.03)
    far = margin.value(Prob.of(np.array([1e-5, 1 - 1e-5])))
    np.testing.assert_allclose(far, truth.isf(2e-5) * np.array([-1, 1]), rtol=0.1)
    z = np.linspace(-9, 9, 101)
    np.testing.assert_allclose(
        margin.quantile(margin.value(Prob.from_score(z))).score, z, atol=1e-9
    )
    beyond, _ = integrate.quad(lambda x: np.exp(margin.log_density(x)), 5, np.inf)
    assert margin.up_to(5.0).upper == pytest.approx(beyond)
    assert not margin.has_atoms


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([3, 3, np.nan],), "two different values"),
        (([1, np.inf],), "finite"),
        (([[1, 2], [3, 4]],), "one column"),
        ((["a", "b"],), "could not convert"),
        ((range(30), "upper"), "needs 10 values"),
    ],
)
def test_unusable_data_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Empirical(*arguments)


def test_ordinal_labels():
    margin = Ordinal(["none", "unseen", "light", "severe"], [0.7, 0, 0.2, 0.1])
    column = margin.column(draws(margin))
    assert column.ordered
    assert column.value_counts().tolist() == [14_000, 0, 4000, 2000]
    codes = margin.encode(["severe", None, "none"])
    np.testing.assert_array_equal(codes, [3, np.nan, 0])
    assert margin.decode(codes).tolist() == ["severe", None, "none"]
    np.testing.assert_allclose(margin.quantile(2.0).lower, 0.8)
    with pytest.raises(ValueError, match="'heavy' is not a level"):
        margin.encode(["heavy"])


def test_ordinal_numbers_and_booleans():
    margin = Ordinal([5, 1, 2], [0.5, 0.2, 0.3])
    np.testing.assert_allclose(margin.below(np.array([2.0, 3.0])).lower, [0.2, 0.5])
    np.testing.assert_allclose(margin.log_density(np.array([2.0, 3.0])), [np.log(0.3), -np.inf])
    assert margin.encode_bound(3) == 3
    with pytest.raises(ValueError, match=r"3\.0 is not a level"):
        margin.encode([3])
    wet = Ordinal([True, False], [0.25, 0.75])
    assert wet.decode(draws(wet)).dtype == bool
    assert draws(wet).mean() == 0.25


@pytest.mark.parametrize(
    ("levels", "probabilities", "message"),
    [
        (["a", "b"], [0.5, 0.6], "sum to 1"),
        (["a", "b"], [-0.5, 1.5], "must lie in"),
        (["a", "b"], [1], "as many probabilities"),
        (["a", "a"], [0.5, 0.5], "'a' is repeated"),
        ([1, np.nan], [0.5, 0.5], "NaN"),
        ({"a", "b"}, [0.5, 0.5], "in order"),
    ],
)
def test_unusable_levels_are_refused(levels, probabilities, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Ordinal(levels, probabilities)


@pytest.mark.parametrize(
    "source",
    [
        stats.poisson(3),
        stats.poisson(1e5),
        stats.binom(9, 0.3, loc=2),
        stats.geom(0.01),
        stats.skellam(2, 5),
        stats.bernoulli(0.3),
        stats.rv_discrete(values=([1.5, 4], [0.3, 0.7])),
    ],
)
def test_discrete_scipy_margins(source):
    margin, z = pickle.loads(pickle.dumps(as_margin(source))), np.linspace(-6, 6, 40)
    x = margin.value(Prob.from_score(z))
    np.testing.assert_array_equal(x, source.ppf(special.ndtr(z)))
    np.testing.assert_allclose(margin.log_density(x), source.logpmf(x), atol=1e-9)
    np.testing.assert_allclose(margin.up_to(x).lower, source.cdf(x), rtol=1e-8)


def test_counts_keep_their_far_tail():
    margin = as_margin(stats.poisson(3))
    assert margin.up_to(60.0).upper == pytest.approx(stats.poisson.sf(60, 3), rel=1e-10, abs=0)
    assert margin.value(Prob.from_score(15.0)) == np.argmax(
        stats.poisson.sf(np.arange(200), 3) <= special.ndtr(-15)
    )
    with pytest.raises(ValueError, match="use a continuous margin"):
        as_margin(stats.randint(0, 10**9))
