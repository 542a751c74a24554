import numpy as np
import pytest
from scipy import special

from pymc_npbn import tape

rng = np.random.default_rng(0)
SMALL = 10.0 ** rng.uniform(-300, 0, 3000)
WIDE = 10.0 ** rng.uniform(-320, 308, 3000)
EDGES = np.array([0.0, -0.0, 1.0, -1.0, 0.5, 2.0, -2.0, 800.0, -800.0, np.inf, -np.inf, np.nan])


def run(function, x):
    return tape.assemble(tape.trace(lambda a: [function(a)], 1))(x[None])[0]


@pytest.mark.parametrize(
    ("function", "x", "rtol", "atol"),
    [
        (np.exp, rng.uniform(-700, 709, 3000), 1e-15, 0),
        (np.expm1, np.r_[rng.uniform(-50, 700, 3000), SMALL, -SMALL], 1e-15, 0),
        (np.log, np.r_[WIDE, 1 + rng.normal(0, 1e-6, 3000)], 1e-15, 0),
        (np.log1p, np.r_[WIDE, -SMALL, rng.uniform(-1, 1, 3000)], 1e-15, 0),
        (special.ndtr, rng.uniform(-5, 9, 3000), 2e-14, 0),
        (special.ndtr, rng.uniform(-37, -5, 3000), 1e-12, 0),  # the square of z is rounded
        (special.ndtri, np.r_[SMALL, rng.random(3000), 1 - 2.0**-53], 1e-13, 1e-14),
        (special.ndtri, np.r_[np.geomspace(1e-5, 0.5, 3000), 0.5 + 1e-12], 5e-15, 0),
    ],
)
def test_agrees_with_scipy(function, x, rtol, atol):
    np.testing.assert_allclose(run(function, x), function(x), rtol=rtol, atol=atol)


@pytest.mark.parametrize(
    "function", [np.exp, np.expm1, np.log, np.log1p, np.sqrt, special.ndtr, special.ndtri]
)
def test_edges(function):
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(run(function, EDGES), function(EDGES), rtol=1e-14)
