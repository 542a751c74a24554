import numpy as np
import pytest
from scipy import special
from scipy.interpolate import CubicSpline

from pymc_npbn.numerics.prob import Prob, between
from pymc_npbn.numerics.tables import Table
from pymc_npbn.tape import kernel

Z = np.array([-36.0, -9.0, -1.0, 1e-3, 2.0, 9.0, 36.0])
FORMS = {
    "score": Z,
    "lower": special.ndtr(Z),
    "upper": special.ndtr(-Z),
    "log_lower": special.log_ndtr(Z),
    "log_upper": special.log_ndtr(-Z),
}


@pytest.mark.parametrize("origin", [["score"], ["lower", "upper"], ["log_lower"], ["log_upper"]])
def test_every_form_follows_from_any_other_in_both_tails(origin):
    def forms(*columns):
        u = Prob(**dict(zip(origin, columns, strict=True)))
        return [getattr(p, form) for p in (u, u.flipped().flipped()) for form in FORMS]

    inputs, expected = np.array([FORMS[form] for form in origin]), [*FORMS.values()] * 2
    np.testing.assert_allclose(forms(*inputs), expected, rtol=1e-10)
    np.testing.assert_allclose(kernel(forms, len(origin))(inputs), expected, rtol=1e-10)


def test_an_interval_far_in_the_upper_tail():
    point, log_width = between(Prob.from_score(9.0), Prob.from_score(9.1), Prob.of(0.5))
    tails = special.ndtr([-9.0, -9.1])
    assert log_width == pytest.approx(np.log(tails[0] - tails[1]))
    assert point.score == pytest.approx(-special.ndtri(tails.mean()))


@pytest.mark.parametrize("knots", [np.linspace(0, 2, 9), np.array([0, 0.1, 0.5, 1.7, 2])])
def test_a_table_is_its_spline_and_then_a_line(knots):
    curve, x = CubicSpline(knots, np.sin(knots)), np.linspace(-1, 3, 41)
    inside = np.clip(x, 0, 2)
    expected = curve(inside) + curve(inside, 1) * (x - inside)
    np.testing.assert_allclose(kernel(lambda x: [Table(curve)(x)], 1)(x[None])[0], expected)
