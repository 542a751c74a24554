"""Properties that every family must have."""

import pickle
from itertools import product

import numpy as np
import pytest
from scipy.stats import qmc

from pymc_npbn import tape
from pymc_npbn.copulas import FAMILIES, BandMixture, GeneralizedBand, Student, get_family
from pymc_npbn.numerics.prob import Prob

pytestmark = pytest.mark.filterwarnings("error")

ALL = [
    *map(get_family, FAMILIES),
    Student(1.5),
    BandMixture(0.5),
    GeneralizedBand([0, 1, 3, 0.5]),
    GeneralizedBand.from_bands([0.2, 0.6, 1], [3, 2, 1]),
]
every_family = pytest.mark.parametrize("family", ALL, ids=repr)
smooth_family = pytest.mark.parametrize("family", [f for f in ALL if f.smooth], ids=repr)
W, V = qmc.Sobol(2, rng=0).random(2**14).T


def scores(*values):
    return [grid.ravel() for grid in np.meshgrid(values, values)]


@every_family
@pytest.mark.parametrize("r", [-0.9, -0.5, 0.0, 0.2, 0.6, 0.99])
def test_draws_have_uniform_margins_and_the_stated_correlation(family, r):
    a = family.at(r).child_from(Prob.of(W), Prob.of(V)).lower
    assert 12 * np.mean((a - 0.5) * (V - 0.5)) == pytest.approx(r, abs=3e-4)
    assert abs(np.sort(a) - np.sort(V)).max() < 2.5e-3


@every_family
@pytest.mark.parametrize("r", [-0.7, 1e-12, 0.4, 0.95])
def test_h_inverts_and_its_slope_is_the_density(family, r):
    # A difference must not straddle the elliptical density's pole, at w = 0 or 1.
    pair, w, v, step = family.at(r), Prob.of(0.005 + 0.99 * W[:256]), Prob.of(V[:256]), 1e-8
    a = pair.child_from(w, v)
    np.testing.assert_allclose(pair.child_given_parent(a, v).lower, w.lower, atol=1e-7)
    back = pair.parent_given_child(v, pair.parent_from(w, v))
    np.testing.assert_allclose(back.lower, w.lower, atol=1e-7)
    in_a = [pair.child_given_parent(Prob.of(a.lower + d), v).lower for d in (-step, step)]
    in_v = [pair.parent_given_child(a, Prob.of(v.lower + d)).lower for d in (-step, step)]
    for low, high in (in_a, in_v):
        density = np.exp(pair.log_density(a, v))
        np.testing.assert_allclose((high - low) / (2 * step), density, rtol=1e-4, atol=1e-7)


@smooth_family
@pytest.mark.parametrize("r", [-0.6, 1e-12, 0.9, 0.9999])
def test_both_tails_keep_their_digits(family, r):
    w, v = map(Prob.from_score, scores(-30, -12, -3, -0.4, 1, 8, 20, 36))
    pair = family.at(r)
    a = pair.child_from(w, v)
    held = abs(a.score) < 37
    assert held.mean() > 0.7
    np.testing.assert_allclose(pair.child_given_parent(a, v).score[held], w.score[held], atol=1e-6)


@every_family
@pytest.mark.parametrize("r", [0.0, 1e-12, -1e-12, 0.5, 0.9999, -0.9999, 1 - 1e-9])
def test_nothing_is_nan_at_the_edges(family, r):
    edges = [*map(Prob.of, (0.0, 1e-300, 0.5, 1 - 1e-16, 1.0)), Prob.of(1e-300).flipped()]
    tails = np.array([(x.lower, x.upper, y.lower, y.upper) for x, y in product(edges, edges)]).T
    a, v, pair = Prob.from_tails(*tails[:2]), Prob.from_tails(*tails[2:]), family.at(r)
    for method in (pair.child_given_parent, pair.parent_given_child, pair.child_from):
        u = method(a, v)
        assert ((u.lower >= 0) & (u.lower <= 1) & np.isfinite(u.score)).all()
        np.testing.assert_allclose(u.lower + u.upper, 1, atol=1e-9)
    log_density = pair.log_density(a, v)
    assert (np.isfinite(log_density) if family.smooth else log_density < np.inf).all()


@every_family
def test_perfect_correlation_copies_or_flips_the_parent(family):
    w, v = Prob.of(W[:9]), Prob.of(V[:9])
    np.testing.assert_allclose(family.at(1.0).child_from(w, v).lower, v.lower)
    np.testing.assert_allclose(family.at(-1.0).child_from(w, v).lower, v.upper)


@every_family
def test_zero_is_independence_only_where_the_family_says_so(family):
    a = family.at(0.0).child_from(Prob.of(W[:99]), Prob.of(V[:99]))
    assert np.allclose(a.lower, W[:99]) == family.independent_at_zero


def outputs(family, x, y, r):
    pair, a, v = family.at(r), Prob.from_score(x), Prob.from_score(y)
    h = [pair.child_given_parent(a, v), pair.parent_given_child(a, v), pair.child_from(a, v)]
    return [*(u.score for u in h), pair.log_density(a, v)]


@every_family
def test_floats_arrays_and_symbols_agree(family):
    x, y = np.random.default_rng(0).normal(size=(2, 12))
    r = np.repeat([-0.8, -0.1, 0.3, 0.7], 3)
    one_by_one = np.transpose([outputs(family, *row) for row in zip(x, y, r, strict=True)])
    program = tape.assemble(tape.trace(lambda *row: outputs(family, *row), 3))
    np.testing.assert_allclose(outputs(family, x, y, r), one_by_one, atol=1e-8)
    np.testing.assert_allclose(program(np.array([x, y, r])), one_by_one, atol=1e-8)


@smooth_family
def test_gradients_agree_with_differences_and_stay_finite(family):
    def with_gradients(*row):
        values = outputs(family, *row)
        return [*values, *(g for value in values for g in tape.gradient([value], row))]

    program = tape.assemble(tape.trace(with_gradients, 3))
    for r in (-0.6, 0.0, 0.3, 0.9):
        rows = np.vstack([scores(-2.5, -0.7, 0.2, 1.6), np.full(16, r)])
        at = program(rows)
        for k, step in enumerate(1e-6 * np.eye(3)[:, :, None]):
            # From the right, since a rotated family has a kink at r = 0.
            one, two, three = (program(rows + j * step)[:4] for j in (1, 2, 3))
            slope = (-2.5 * one + 4 * two - 1.5 * three) / 1e-6
            np.testing.assert_allclose(at[4 + k :: 3], slope, rtol=2e-5, atol=2e-5)
    for r in (0.0, -0.5, 0.9999, 1 - 1e-9):
        assert np.isfinite(program(np.vstack([scores(-37, -9, 0, 9, 37), np.full(25, r)]))).all()


@every_family
def test_a_family_is_rebuilt_from_its_options_and_pickles(family):
    assert get_family(family.name, **family.options()) == family
    pair = pickle.loads(pickle.dumps(family.at(-0.4)))
    a, v = Prob.of(0.4), Prob.of(0.55)
    assert pair.log_density(a, v) == family.at(-0.4).log_density(a, v)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: get_family("frankk"), "unknown copula 'frankk'; choose from gaussian"),
        (lambda: Student(0), "df must lie"),
        (lambda: Student(np.nan), "df must lie"),
        (lambda: BandMixture(1), "share of independence"),
        (lambda: GeneralizedBand([]), "1 to 32 heights"),
        (lambda: GeneralizedBand([1, -1]), "not negative"),
        (lambda: GeneralizedBand([1, 2], [0.5, 0.4]), "increasing"),
        (lambda: GeneralizedBand.from_bands([0.5, 2], [1, 1]), "half-width"),
    ],
)
def test_bad_options_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
