import math
import pickle

import numpy as np
import pytest

import pymc_npbn as npbn
from pymc_npbn.spec.formula import evaluate_functions, make_function
from pymc_npbn.tape import Program, UntraceableError, kernel, trace

A, B = np.array([-1.5, 0.25, 2.0, 3.0]), np.array([2.0, 0.25, 0.5, 4.0])
NAN = np.nan


def network(*names, **functions):
    net = npbn.Network()
    for name in names:
        net.add_node(name)
    for name, formula in functions.items():
        net.add_function(name, formula)
    return net


def compiled(net):
    return kernel(lambda a, b: [evaluate_functions(net.graph, {"a": a, "b": b})["f"]], 2)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a - 2 * b / 4 + -a**2", A - B / 2 - A**2),
        ("a // b + a % b", A // B + A % B),
        ("max(a, b, 1) - min(a, b) + abs(a)", [5, 1, 3.5, 4]),
        ("sqrt(b) * exp(a) + log10(b)", B**0.5 * np.exp(A) + np.log10(B)),
        ("sin(pi * a)", np.sin(np.pi * A)),
        ("0 < a <= b", [0, 1, 0, 1]),
        ("a > b or not b < 4", [0, 0, 1, 1]),
        ("(a > 0) + (b > 1) + True", [2, 2, 2, 3]),
        ("a if a != b else 7", [-1.5, 7, 2, 3]),
        ("log(a) > 0", [NAN, 0, 1, 1]),
        ("not sqrt(a)", [NAN, 0, 0, 0]),
        ("a > 0 and log(a) > 0", [0, 0, 1, 1]),
        ("a + 9 ** 9 ** 9 ** 9", [np.inf] * 4),
        ("+".join(["a"] * 900), 900 * A),
        (lambda b, a, k=3: k * np.hypot(a, b), 3 * np.hypot(A, B)),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else None,
)
def test_arrays_and_programs_give_the_formula(formula, expected):
    net = network("a", "b", f=formula)
    assert isinstance(compiled(net), Program)
    np.testing.assert_allclose(compiled(net)(np.array([A, B]))[0], expected, atol=1e-12)
    on_arrays = evaluate_functions(net.graph, {"a": A, "b": B})["f"]
    np.testing.assert_allclose(on_arrays, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (lambda a, b: a if a > b else b, np.maximum(A, B)),
        (lambda a, b: np.max([a, b]), np.maximum(A, B)),
        (lambda a, b: math.sqrt(a), [NAN, 0.5, 2**0.5, 3**0.5]),
        (lambda a, b: (a > b).astype(int), A > B),
    ],
)
def test_callables_that_cannot_be_traced_still_run(formula, expected):
    net = network("a", "b", f=formula)
    np.testing.assert_allclose(compiled(net)(np.array([A, B]))[0], expected)
    with pytest.raises(UntraceableError, match="node 'f'"):
        trace(lambda a, b: [evaluate_functions(net.graph, {"a": a, "b": b})["f"]], 2)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a.real", "cannot use Attribute"),
        ("open('file')", "unknown function 'open'"),
        ("[a for a in b]", "cannot use ListComp"),
        ("a ^ 2", r"write \*\*"),
        ("'text' * 3", "not a number"),
        ("aa + 1", "unknown node 'aa'; did you mean 'a'"),
        ("sqrt(a, b)", "takes 1"),
        ("a = 1", "cannot read"),
        ("", "cannot read"),
        ("-" * 300 + "a", "nested at most"),
        ("-" * 15000 + "a", "nested at most"),
        ("a + " * 6000 + "a", "characters"),
        (lambda a, c: a, "unknown node 'c'"),
        (lambda *columns: 1, "inputs="),
        (3, "a formula or a callable"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else None,
)
def test_a_bad_formula_is_refused_at_once(formula, message):
    net = network("a", "b")
    with pytest.raises((ValueError, TypeError), match=f"node 'f'.*{message}"):
        net.add_function("f", formula)
    assert net.nodes == ["a", "b"]


def test_any_name_can_be_used_and_functions_feed_functions():
    micro = "\N{MICRO SIGN}"
    net = network("wind speed", "e", micro, f=f"`wind speed` * e + {micro}", g="f + 1", h="e")
    net.add_function("i", np.subtract, inputs=["g", "wind speed"])
    graph = pickle.loads(pickle.dumps(net)).graph
    values = evaluate_functions(graph, {"wind speed": A, "e": B, micro: 2.0}, ["i"])
    np.testing.assert_allclose(values["i"], A * B + 3 - A)
    assert "h" not in values
    assert make_function("f", "b * a + b", None, ["a", "b", "c"]).inputs == ("b", "a")


def test_labels_reach_formulas_and_callables():
    net = npbn.Network()
    net.add_node("soil", npbn.Ordinal(["rock", "sand", "clay"], [0.2, 0.5, 0.3]))
    net.add_function("soft", "soil >= 'sand'")
    net.add_function("clay", lambda soil: soil == "clay")
    rows = net.sample(200, random_seed=1)
    np.testing.assert_array_equal(rows["soft"], rows["soil"] != "rock")
    np.testing.assert_array_equal(rows["clay"], rows["soil"] == "clay")
    with pytest.raises(ValueError, match="'peat' is not a level"):
        net.add_function("wet", "soil == 'peat'")
