import numpy as np

from pymc_npbn import tape
from pymc_npbn.numerics.roots import bisect, halley, newton_within

Y = np.array([0.5, 2.0, 7.0])


def by_halley(y):
    return halley(lambda x: (x**3 - y, 3 * x * x, 6 * x), y, steps=4)


def by_bisection(y):
    x = bisect(lambda x: x**3 - y, 0.0, 2.0, steps=30)
    return newton_within(x, x**3 - y, 3 * x * x, reach=1e-8)


def test_roots_and_their_derivatives():
    def formula(y):
        roots = [by_halley(y), by_bisection(y)]
        return [*roots, *(tape.gradient([x], [y])[0] for x in roots)]

    found = tape.kernel(formula, 1)(Y[None])
    np.testing.assert_allclose(found[:2], 2 * [np.cbrt(Y)], rtol=1e-14)
    np.testing.assert_allclose(found[2:], 2 * [np.cbrt(Y) / (3 * Y)], rtol=1e-8)
