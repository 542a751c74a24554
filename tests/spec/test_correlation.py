import numpy as np
import pytest
from scipy.interpolate import RegularGridInterpolator

from pymc_npbn import CorrelationTable


def test_a_table_interpolates_as_scipy_does():
    rng = np.random.default_rng(0)
    knots, r = {"a": [0, 0.3, 1], "b": [0, 0.2, 0.9, 1]}, rng.uniform(-1, 1, (4, 3)).T
    a, b = rng.random((2, 100))
    expected = RegularGridInterpolator(list(knots.values()), r)((a, b))
    np.testing.assert_allclose(CorrelationTable(knots, r)({"a": a, "b": b}), expected)


@pytest.mark.parametrize(
    ("knots", "r"), [([0, 1], [0, 1.2]), ([1, 0], [0, 0]), ([0, 2], [0, 0]), ([0, 1], [0, 0, 0])]
)
def test_a_bad_table_is_refused(knots, r):
    with pytest.raises(ValueError, match=r"r must lie|knot"):
        CorrelationTable({"a": knots}, r)
