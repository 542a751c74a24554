"""Programs, replays, derivatives and hoisting, against NumPy on random expressions."""

import pickle

import numpy as np
import pytest
from scipy import special

from pymc_npbn import tape

KNOTS = np.array([-2.0, -0.7, 0.1, 0.4, 1.9])

# Each keeps numbers of order one at order one, so that long expressions stay well conditioned.
OPERATIONS = [
    lambda a, b: 0.6 * a + b * 0.5,
    lambda a, b: 0.3 - (a - b) / 2,
    lambda a, b: np.tanh(a * b),
    lambda a, b: a / (1 + b**2),
    lambda a, b: np.exp(-abs(a)) - np.expm1(-b * b),
    lambda a, b: np.log(1.5 + np.sin(a)) + np.log1p(np.cos(b) ** 2),
    lambda a, b: special.ndtri(0.1 + 0.8 * special.ndtr(a)) - 0.1,
    lambda a, b: np.maximum(a, 0.5 * b + 0.11) - np.minimum(0.37, b),
    lambda a, b: np.where((a > 0.123) & ~(b >= 0.321), a, -b),
    lambda a, b: np.sqrt(1 + a * a) ** special.expit(b),
    lambda a, b: np.arctan(a) + np.arcsin(0.9 * np.tanh(b)),
    lambda a, b: np.logaddexp(a, -b) - 1,
    lambda a, b: np.interp(a, KNOTS, KNOTS**2) - np.arcsinh(b),
    lambda a, b: tape.take(KNOTS, tape.search(KNOTS, a)) * np.clip(b, -0.83, 0.83),
]


def expression(seed):
    rng = np.random.default_rng(seed)
    steps = [(rng.choice(OPERATIONS), *rng.integers(4 + k, size=2)) for k in range(25)]

    def function(*inputs):
        values = list(inputs)
        for operation, a, b in steps:
            values.append(operation(values[a], values[b]))
        return [*values[-4:], values[-1], values[5], inputs[0], 2.5]

    return function, rng.normal(size=(4, rng.choice([1, 7, 256, 600])))


def on_numpy(function, x):
    with np.errstate(all="ignore"):
        return np.array(np.broadcast_arrays(*function(*x)))


@pytest.mark.parametrize("seed", range(25))
def test_program_and_replay_agree_with_numpy(seed):
    function, x = expression(seed)
    recorded, expected = tape.trace(function, 4), on_numpy(function, x)
    program = pickle.loads(pickle.dumps(tape.assemble(recorded)))
    np.testing.assert_allclose(program(x), expected, atol=1e-11)
    np.testing.assert_allclose(program(np.asfortranarray(x)), expected, atol=1e-11)
    np.testing.assert_allclose(on_numpy(recorded, x), expected, atol=1e-11)


@pytest.mark.parametrize("seed", range(25))
def test_gradient_agrees_with_finite_differences(seed):
    function, x = expression(seed)
    weights = np.linspace(-1, 2, 8)
    slopes = tape.kernel(lambda *v: tape.gradient(function(*v), v, weights.tolist()), 4)(x)
    for slope, step in zip(slopes, 1e-7 * np.eye(4)[:, :, None], strict=True):
        change = on_numpy(function, x + step) - on_numpy(function, x - step)
        np.testing.assert_allclose(slope, weights @ change / 2e-7, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_hoisted_work_can_be_shared_by_all_rows(seed):
    function, x = expression(seed)
    x[[1, 3]] = x[[1, 3], :1]
    before, rest = tape.hoist(tape.trace(function, 4), [1, 3])
    shared = tape.assemble(before)(x[[1, 3], :1]).repeat(x.shape[1], axis=1)
    found = tape.assemble(rest)(np.vstack([shared, x[[0, 2]]]))
    np.testing.assert_allclose(found, on_numpy(function, x), atol=1e-11)


def test_hoisting_leaves_only_the_mixed_work():
    _, rest = tape.hoist(tape.trace(lambda r, x: [x * np.exp(np.sin(r) + 1)], 2), [0])
    assert sorted(op for op, _, _ in rest.nodes) == ["input", "input", "multiply"]


def slope(function, x):
    return tape.kernel(lambda a: tape.gradient([function(a)], [a]), 1)([x])[0]


def test_the_branch_not_taken_cannot_spoil_a_derivative():
    found = slope(lambda a: np.where(a > 0, 3 * np.log(a) * np.sqrt(a), -a), [-1.0, 0.0, 1.0])
    np.testing.assert_allclose(found, [-1, -1, 3])


def test_a_newton_step_from_a_frozen_root_gives_the_implicit_derivative():
    def cube_root(a):
        x = tape.frozen(a ** (1 / 3))
        return x - (x**3 - a) / (3 * x * x)

    np.testing.assert_allclose(slope(cube_root, [8.0]), 1 / 12)


def test_a_formula_that_needs_real_arrays_runs_on_numpy():
    with pytest.raises(tape.UntraceableError, match="gammaln"):
        tape.trace(lambda a: [special.gammaln(a)], 1)
    with pytest.raises(tape.UntraceableError, match="instead of if"):
        tape.trace(lambda a: [a if a > 0 else -a], 1)
    found = tape.kernel(lambda a: [special.gammaln(a)], 1)([[3.0, 5.0]])
    np.testing.assert_allclose(found, np.log([[2, 24]]))


def test_tables_are_never_read_out_of_bounds():
    program = tape.kernel(lambda a: [tape.take(KNOTS, a)], 1)
    found = program([[np.nan, -np.inf, -3, 1.9, 1e300, np.inf]])[0]
    np.testing.assert_array_equal(found, KNOTS[[0, 0, 0, 1, 4, 4]])


def test_wrong_number_of_columns():
    with pytest.raises(ValueError, match="maps 2 columns to 1"):
        tape.kernel(lambda a, b: [a + b], 2)(np.zeros((3, 5)))
