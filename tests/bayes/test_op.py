import pickle

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.gradient import NullTypeGradError
from pytensor.graph import vectorize_graph
from scipy import special

from pymc_npbn.bayes.op import apply


def formula(a, b, c):
    return [a * np.exp(b) + special.ndtr(c), np.log1p(a * a) * c]


def native(a, b, c):
    return [a * pt.exp(b) + 0.5 * pt.erfc(-c / np.sqrt(2)), pt.log1p(a * a) * c + 0 * b]


@pytest.mark.parametrize("mode", ["NUMBA", "FAST_COMPILE"])
def test_values_and_gradients_broadcast_like_pytensor(mode):
    inputs = [pt.tensor(shape=(None, 1)), pt.vector(), pt.scalar()]
    point = [np.array([[0.3], [-1.2]]), np.linspace(-1, 1, 600)[::2], 0.7]

    def evaluate(outputs, mode):
        gradients = pt.grad((outputs[0] * outputs[1]).sum(), inputs)
        return pytensor.function(inputs, [*outputs, *gradients], mode=mode)(*point)

    ours = evaluate(apply(formula, *inputs), mode)
    for got, expected in zip(ours, evaluate(native(*inputs), "FAST_COMPILE"), strict=True):
        assert got.shape == expected.shape
        np.testing.assert_allclose(got, expected, rtol=1e-12)


def test_a_pickled_function_runs_and_refuses_unequal_lengths():
    a, b = pt.vectors("ab")
    (y,) = apply(lambda a, b: [a - b], a, b)
    function = pickle.loads(pickle.dumps(pytensor.function([a, b], y)))
    assert function([3.0, 2.0], [1.0, 4.0]).tolist() == [2, -2]
    with pytest.raises(ValueError, match="differ in length"):
        function([3.0, 2.0], [1.0, 4.0, 5.0])


def test_batch_axes_go_before_broadcast_ones():
    a, b, batch = pt.scalar(), pt.vector(), pt.vector()
    (y,) = apply(lambda a, b: [a - b], a, b)
    got = vectorize_graph(y, {a: batch}).eval({batch: [1, 2], b: [1, 2, 3]}, mode="FAST_COMPILE")
    assert got.tolist() == [[0, -1, -2], [1, 0, -1]]


def test_untraceable_and_rough_formulas_run_but_have_no_gradient():
    x = pt.scalar()
    (untraceable,) = apply(lambda x: [special.j0(np.asarray(x))], x)
    assert untraceable.eval({x: 1.0}) == special.j0(1.0)
    for y in (untraceable, *apply(lambda x: [x + np.floor(x)], x, smooth=False)):
        with pytest.raises(NullTypeGradError):
            pt.grad(y, x)
