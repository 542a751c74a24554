import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn.copulas import FAMILIES

MIXED = ("clayton", "gumbel", "frank", "joe")
AB = [("a", "b")]


def column(net, field):
    return np.array([getattr(arc, field) for arc in net.arcs])


def families(net):
    return {(arc.parent, arc.child): arc.family for arc in net.arcs}


def assert_recovered(fitted, net, largest_error=0.04):
    assert column(fitted, "standard_error").max() < largest_error
    gaps = abs(column(fitted, "r") - column(net, "r"))
    assert (gaps < 3 * column(fitted, "standard_error")).all(), gaps


@pytest.fixture
def pair():
    rng = np.random.default_rng(0)
    a = rng.normal(size=200)
    return pd.DataFrame({"a": a, "b": a + rng.normal(size=200)})


def test_diabetes_arcs_are_uninets(diabetes, uninet_arcs):
    net = npbn.fit(diabetes, uninet_arcs, ordinal=())
    assert list(families(net)) == list(uninet_arcs)
    np.testing.assert_allclose(column(net, "r"), list(uninet_arcs.values()), atol=1e-6, rtol=0)


def test_matrices_are_uninets(cases, diabetes, uninet_arcs, bridge):
    theirs = pd.read_csv(cases / "diabetes" / "uninet_rank_corr.csv", index_col=0)
    ours = npbn.fit(diabetes, uninet_arcs, ordinal=()).rank_correlation()
    np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=0)
    theirs = pd.read_csv(cases / "bridge" / "uninet_rank_corr.csv", index_col=0)
    ours = npbn.fit(*bridge, ordinal=()).rank_correlation()
    np.testing.assert_allclose(ours.loc[theirs.index, theirs.columns], theirs, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_recovered(kite, family):
    net = kite(family)
    assert_recovered(npbn.fit(net.sample(2000, random_seed=2), net.arcs, family), net)


def test_families_are_chosen_where_parent_conditionals_are_inexact(build):
    arcs = [("a", "b", 0.6, "clayton"), ("a", "c", 0.5, "frank"), ("b", "d", 0.5, "gumbel")]
    net = build([*arcs, ("c", "d", -0.5, "gaussian")])
    fitted = npbn.fit(net.sample(4000, random_seed=1), net.arcs, "auto")
    assert families(fitted) == families(net)
    assert_recovered(fitted, net)


def test_independent_columns_get_no_tail_dependence():
    rows = np.random.default_rng(0).random((500, 6))
    net = npbn.fit(rows, [(k, k + 1) for k in range(5)], "auto")
    assert set(column(net, "copula")) == {"gaussian"}


def test_families_are_chosen_despite_levels_and_blanks(kite, blanked):
    net = kite(*MIXED)
    rows = net.sample(4000, random_seed=0)
    rows["a"] = np.digitize(rows["a"], [0.3, 0.6, 0.85])
    fitted = npbn.fit(blanked(rows), net.arcs, "auto")
    assert families(fitted) == families(net)
    assert_recovered(fitted, net)


@pytest.mark.parametrize("family", ["gaussian", "gumbel"])
def test_blanks_that_depend_on_another_column_bias_nothing(build, family):
    net = build([("a", "b", 0.7)], family)
    rows = net.sample(4000, random_seed=1)
    chance = np.where(rows["a"] > 0.5, 0.85, 0.05)
    rows["b"] = rows["b"].mask(np.random.default_rng(0).random(4000) < chance)
    assert rows.corr("spearman").iloc[0, 1] < 0.62 and rows["b"].mean() < 0.4
    fitted = npbn.fit(rows, AB, family)
    assert_recovered(fitted, net)
    assert fitted.sample(50_000, random_seed=1)["b"].mean() == pytest.approx(0.5, abs=0.02)


def test_no_row_needs_to_be_complete(kite):
    net = kite("gaussian")
    rows = net.sample(3000, random_seed=1)
    rows = rows.mask(np.arange(3000)[:, None] % 4 == np.arange(4))
    assert_recovered(npbn.fit(rows, net.arcs), net)


@pytest.mark.parametrize(("r", "cut"), [(0.9, 0.5), (-0.6, 0.3), (0.5, 0.95)])
def test_samples_reproduce_a_table_of_two_booleans(build, r, cut):
    net = build([("a", "b", r)])
    rows = net.sample(10_000, random_seed=1) > cut
    fitted = npbn.fit(rows, AB)
    assert_recovered(fitted, net)
    draws = fitted.sample(200_000, random_seed=1)
    assert draws["a"].dtype == bool
    assert draws.corr().iloc[0, 1] == pytest.approx(rows.corr().iloc[0, 1], abs=0.015)


@pytest.mark.parametrize("kind", ["plain", "mixed", "hidden"])
def test_standard_errors_cover(kite, blanked, kind):
    net, scores = kite(*MIXED) if kind == "mixed" else kite("gaussian"), []
    for seed in range(30 if kind == "hidden" else 100):
        rows = net.sample(500, random_seed=seed)
        if kind == "hidden":
            rows = blanked(rows.assign(b=np.digitize(rows["b"], [0.4, 0.8])), seed)
        fitted = npbn.fit(rows, net.arcs, families(net))
        scores.append((column(fitted, "r") - column(net, "r")) / column(fitted, "standard_error"))
    assert 0.8 < np.sqrt(np.mean(np.square(scores))) < 1.2


def test_kinds_of_column(pair):
    rows = pair.assign(
        flag=pd.array([None, *(pair["a"][1:] > 0)], "boolean"),
        grade=pd.cut(pair["b"], 3, labels=["low", "mid", "high"]),
        band=pd.cut(pair["a"], [-9, 0, 9]),
        count=np.rint(pair["b"]).clip(-1, 1).astype(int),
        word=np.where(pair["b"] > 0, "fast", "slow"),
    )
    margins = npbn.fit(rows.drop(columns="word"), AB).margins
    assert margins["flag"].levels == [False, True]
    assert margins["grade"].levels == ["low", "mid", "high"]
    assert margins["band"].levels == ["(-9, 0]", "(0, 9]"]
    assert margins["count"].levels == [-1, 0, 1]
    assert isinstance(margins["a"], npbn.Empirical)
    net = npbn.fit(rows, [("a", "word")], ordinal={"word": ["slow", "fast"]})
    assert net.arcs[0].r > 0.5
    assert [name for name, margin in net.margins.items() if margin.discrete] == ["word"]


def test_units_change_nothing_else(pair):
    for margins in ("empirical", "genextreme"):
        metres, millimetres = (
            npbn.fit(pair * scale, AB, margins=margins).sample(1000, random_seed=1)
            for scale in (1, 1000)
        )
        np.testing.assert_allclose(millimetres, metres * 1000, rtol=1e-6)


def test_margins(pair):
    rows = pair.assign(c=np.exp(pair["b"]), d=pair["b"] ** 3)
    choices = {"a": stats.norm(5, 2), "b": "pareto_upper", "c": "lognorm", "d": lambda _: None}
    net = npbn.fit(rows, AB, margins=choices)
    assert net.arcs[0].r == npbn.fit(pair, AB).arcs[0].r
    draws = net.sample(100_000, random_seed=1)
    assert draws["a"].mean() == pytest.approx(5, abs=0.03)
    assert draws["b"].max() > rows["b"].max() and draws["b"].min() >= rows["b"].min()
    assert np.log(draws["c"]).std() == pytest.approx(rows["b"].std(ddof=0), rel=0.01)
    assert draws["d"].between(0, 1).all()


@pytest.mark.parametrize("copula", ["gaussian", "auto"])
def test_awkward_tables_give_bounded_fits(pair, copula):
    signs, gappy = pair["a"] > 0, pair["a"].mask(pair["b"] > 1)
    for rows in (pair[:4], pair.assign(a=signs, b=signs), pair.assign(b=gappy)):
        net = npbn.fit(rows, AB, copula)
        assert abs(net.arcs[0].r) < 1 and 0 < net.arcs[0].standard_error <= 1
        assert np.isfinite(net.logpdf(net.sample(10, random_seed=1))).all()


@pytest.mark.parametrize(
    ("b", "message"),
    [
        (lambda rows: 2 * rows["a"], "columns 'a', 'b': they are perfectly dependent"),
        (1.0, "column 'b': it is constant"),
        (np.nan, "column 'b': it is wholly blank"),
        (lambda rows: rows["b"].mask(rows["b"] > 2, np.inf), "column 'b': .* infinite"),
        (["x", "y"] * 100, "column 'b': it holds text with no order"),
        (pd.Categorical(["x", "y"] * 100), "column 'b': it holds text with no order"),
        (pd.Categorical([1, 2] * 100, [2, 1], ordered=True), "column 'b': .* must increase"),
        (pd.date_range("2020", periods=200), "column 'b': .* not real numbers"),
        ([1, 2] + [np.nan] * 198, "arc 'a' -> 'b': it needs at least 3 rows"),
    ],
)
def test_bad_columns_are_named(pair, b, message):
    with pytest.raises((ValueError, TypeError), match=message):
        npbn.fit(pair.assign(b=b), AB)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arcs": [("a", "z")]}, "'z'"),
        ({"arcs": [*AB, ("b", "a")]}, "cycle"),
        ({"arcs": ("a", "b")}, "must be a pair"),
        ({"copula": "normal"}, "unknown copula"),
        ({"copula": {("b", "a"): "frank"}}, "no such arc"),
        ({"ordinal": ["z"]}, "ordinal: the data have no column 'z'"),
        ({"margins": {"a": "nromal"}}, "column 'a': cannot fit 'nromal'"),
        ({"criterion": "dic"}, "criterion"),
    ],
)
def test_bad_options_are_named(pair, options, message):
    with pytest.raises(ValueError, match=message):
        npbn.fit(pair, **{"arcs": AB} | options)


def test_standard_errors_of_many_arcs_from_few_rows(random_network, blanked):
    net, scores = random_network(20, parents=(1, 3), strongest=0.5), []
    for seed in range(3):
        fitted = npbn.fit(blanked(net.sample(400, random_seed=seed), seed), net.arcs)
        scores.append((column(fitted, "r") - column(net, "r")) / column(fitted, "standard_error"))
    assert 0.8 < np.sqrt(np.mean(np.square(scores))) < 1.2
