from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import pymc_npbn as npbn

GRADE = npbn.Ordinal(["low", "mid", "high"], [0.5, 0.3, 0.2])
CUTS = special.ndtri([0, 0.5, 0.8, 1])
CHAIN = [("a", "b", 0.7), ("b", "c", -0.6), ("a", "c", 0.4)]


def with_margins(net, **margins):
    for name, margin in margins.items():
        net.set_margin(name, margin)
    return net


def pearson(net):
    return 2 * np.sin(np.pi / 6 * net.rank_correlation().to_numpy())


def test_far_in_the_tail(build):
    net = build([("a", "b", 6 / np.pi * np.arcsin(0.3))])
    with_margins(net, a=stats.norm(), b=stats.norm())
    points = np.array([[9, 9], [-9, -9], [20, -15], [30, 30]])
    assert net.logpdf(points)[0] == pytest.approx(-52.2397, abs=1e-4)
    truth = stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]]).logpdf(points)
    np.testing.assert_allclose(net.logpdf(points), truth, rtol=1e-9)


def test_margins_with_poles():
    net = npbn.Network()
    for name, shape in zip("abc", [(0.5, 0.09), (0.56, 0.11), (6, 0.3)], strict=True):
        net.add_node(name, stats.beta(*shape))
    assert np.exp(net.logpdf([0.5] * 3)) == pytest.approx(0.00151019, rel=1e-5)


@pytest.mark.parametrize("copula", ["gaussian", "frank", "clayton", "gumbel"])
def test_a_vine_as_pyvinecopulib_has_it(build, copula):
    pv = pytest.importorskip("pyvinecopulib")
    from pymc_npbn.vines import to_pyvinecopulib

    net = build([*CHAIN, ("c", "d", 0.5), ("b", "d", 0.3), ("a", "d", -0.2)], copula)
    rows = net.sample(200, 1)
    vine = to_pyvinecopulib(net)
    assert isinstance(vine, pv.Vinecop)
    np.testing.assert_allclose(net.logpdf(rows), np.log(vine.pdf(rows.to_numpy())), atol=1e-6)


@pytest.mark.parametrize("copula", ["gaussian", "frank", "clayton", "gumbel", "band", "student"])
@pytest.mark.parametrize("first", [stats.beta(0.5, 2), GRADE])
def test_edges_are_never_nan(build, copula, first):
    net = with_margins(build(CHAIN, copula), a=first, b=stats.expon())
    edges = [-np.inf, -1, 0, 1e-300, 0.5, 1 - 1e-16, 1, 800, np.inf]
    levels = GRADE.levels if first is GRADE else edges
    rows = pd.DataFrame(product(levels, edges, edges), columns=list("abc"))
    outside = (rows.b < 0) | (rows.b == np.inf) | ~rows.c.between(0, 1)
    result = net.logpdf(rows)
    assert not np.isnan(result).any()
    assert (result[outside] == -np.inf).all()


def test_columns_are_matched_by_name(flight_crew):
    net = flight_crew("frank")
    net.add_function("gap", "load - rest")
    rows = net.sample(40_000, 1)
    result = net.logpdf(rows, threads=1)
    np.testing.assert_array_equal(net.logpdf(rows.iloc[:, ::-1].assign(id="x"), threads=2), result)
    np.testing.assert_array_equal(net.logpdf(rows.to_numpy()[:5]), result[:5])
    np.testing.assert_array_equal(net.logpdf(rows.to_numpy()[:5, :-1]), result[:5])
    assert net.logpdf(rows[:0]).shape == (0,)
    with pytest.raises(ValueError, match="column 'rest'"):
        net.logpdf(rows.drop(columns="rest"))


def test_no_density_at_perfect_correlation(build):
    with pytest.raises(ValueError, match="arc 'a' -> 'b': there is no density"):
        build([("a", "b", -1)]).logpdf([0.3, 0.7])


@pytest.mark.parametrize("ordinal", ["a", "b", "c", "ab", "ac", "abc"])
def test_levels_match_normal_rectangles(build, ordinal):
    net = with_margins(build(CHAIN), **{n: GRADE if n in ordinal else stats.norm() for n in "abc"})
    rows, cov = net.sample(6, 2), pearson(net)
    hidden = np.array([name in ordinal for name in "abc"])
    slopes = np.linalg.solve(cov[~hidden][:, ~hidden], cov[~hidden][:, hidden])
    rest = cov[hidden][:, hidden] - cov[hidden][:, ~hidden] @ slopes
    for (_, row), result in zip(rows.iterrows(), net.logpdf(rows), strict=True):
        x, level = row[~hidden].to_numpy(float), GRADE.encode(row[hidden]).astype(int)
        normal = stats.multivariate_normal(x @ slopes, rest, abseps=1e-7, seed=1)
        truth = np.log(normal.cdf(CUTS[level + 1], lower_limit=CUTS[level]))
        if len(x):
            truth += stats.multivariate_normal(cov=cov[~hidden][:, ~hidden]).logpdf(x)
        assert result == pytest.approx(truth, abs=1e-7 if len(ordinal) == 1 else 1e-3)


@pytest.mark.parametrize("copula", ["frank", "gumbel", "band", "band_mixture"])
def test_levels_have_the_frequencies_of_draws(build, copula):
    net = with_margins(build(CHAIN, copula), a=GRADE, b=GRADE, c=GRADE)
    counts = net.sample(400_000, 1).value_counts(sort=False)
    chances = np.exp(net.logpdf(counts.index.to_frame()))
    assert chances.sum() == pytest.approx(1, abs=5e-4)
    assert (abs(counts - 400_000 * chances) <= 4.5 * np.sqrt(400_000 * chances)).all()


@pytest.mark.parametrize("copula", ["gaussian", "clayton", "band_mixture"])
def test_blanks_are_integrated_out(build, copula):
    net = build(CHAIN, copula)
    grid = (np.arange(200_000) + 0.5) / 200_000
    row = {"a": 0.3, "b": 0.6, "c": 0.2}
    for name in "abc":
        truth = np.log(np.exp(net.logpdf({**row, name: grid})).mean())
        assert net.logpdf({**row, name: np.nan}) == pytest.approx(truth, abs=4e-4)
    with_margins(net, c=stats.norm())
    result = net.logpdf([[np.nan, np.nan, 1.5], [np.nan] * 3])
    np.testing.assert_allclose(result, [stats.norm.logpdf(1.5), 0], atol=2e-3)


def test_an_ordinal_parent_of_a_child_at_nine_sigma(build):
    net = with_margins(build([("a", "b", 0.8)]), a=GRADE, b=stats.norm())
    rho = pearson(net)[0, 1]
    truth = stats.norm.logpdf(9) + special.log_ndtr(-9 * rho / np.sqrt(1 - rho**2))
    assert net.logpdf(["low", 9]) == pytest.approx(truth, abs=1e-4)


def test_a_count_sums_to_the_density_of_the_rest(build):
    net = with_margins(build([("n", "x", 0.6)], "gumbel"), n=stats.poisson(4), x=stats.norm())
    density = np.exp(net.logpdf({"n": np.arange(-1, 40), "x": 0.7}))
    assert density[0] == 0
    assert density.sum() == pytest.approx(stats.norm.pdf(0.7), rel=1e-5)
    mass = integrate.trapezoid(np.exp(net.logpdf({"n": 3, "x": np.linspace(-7, 7, 141)})), dx=0.1)
    assert mass == pytest.approx(stats.poisson(4).pmf(3), rel=1e-5)


@pytest.mark.parametrize("copula", ["gaussian", "frank", "band_mixture"])
def test_the_density_approach_agrees_with_the_cumulative_one(reference, build, copula):
    """The paper's second way to sample: uniform draws, resampled by formula 2."""
    net, rng = build(reference["example_3_1"]["arcs"], copula), np.random.default_rng(1)
    uniform = rng.random((1_000_000, 5))
    weights = np.exp(net.logpdf(uniform))
    assert weights.mean() == pytest.approx(1, abs=0.03)
    resampled = uniform[rng.choice(len(uniform), 200_000, p=weights / weights.sum())]
    drawn = net.sample(200_000, 1).to_numpy()
    np.testing.assert_allclose(resampled.mean(axis=0), drawn.mean(axis=0), atol=0.01)
    np.testing.assert_allclose(np.corrcoef(resampled.T), np.corrcoef(drawn.T), atol=0.02)
