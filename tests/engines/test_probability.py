import numpy as np
import pytest
from scipy import special, stats

import pymc_npbn as npbn
from benchmarks.coverage import errors
from pymc_npbn import Interval
from pymc_npbn.engines.probability import log_evidence
from pymc_npbn.engines.updating.importance import Search
from pymc_npbn.engines.updating.run import Escalate
from pymc_npbn.errors import ConvergenceError

tail = stats.norm.sf


def independent(count, margin=None):
    net = npbn.Network()
    for k in range(count):
        net.add_node(f"x{k}", margin or stats.norm())
    return net


def joined(template, separator, count):
    return separator.join(template.format(f"x{k}") for k in range(count))


def assert_finds(result, truth, rtol=0.01):
    assert 0 < result.standard_error <= rtol * result.value * (1 + 1e-9)
    assert abs(result.value - truth) < 4 * result.standard_error


@pytest.mark.parametrize("copula", ["gaussian", "frank", "clayton", "gumbel"])
def test_common_cause(reference, build, copula):
    net = build([("root", f"c{k}", 0.6) for k in range(5)], copula)
    result = net.probability({f"c{k}": Interval(0.999) for k in range(5)}, random_seed=1)
    assert_finds(result, reference["common_cause"][copula]["probability"])


@pytest.mark.parametrize("copula", ["gaussian", "frank", "band_mixture"])
def test_flight_crew(reference, flight_crew, evidence, copula):
    case = reference["flight_crew"]["queries"]["intervals"]
    result = flight_crew(copula).probability(evidence(case["given"]), random_seed=1)
    assert_finds(result, case[copula]["probability"])


@pytest.mark.parametrize(
    ("count", "event", "truth"),
    [
        (2, "x0 + x1 > 6 * sqrt(2)", tail(6)),
        (2, "x0 - x1 > 1.645 * sqrt(2)", tail(1.645)),
        (2, "x0 < x1 + 1", tail(-(0.5**0.5))),
        (2, "min(6 - x0, 1000 * (6.2 + x1)) < 0", tail(6) + tail(6.2)),
        (2, "x0 > 5 or x1 < -5.7", tail(5) + tail(5.7)),
        (2, "x0**2 + x1**2 > 40", np.exp(-20)),
        (2, "max(x0 - x1 - 8, 0) > 0", tail(8 / 2**0.5)),
        (2, "1 < x0 + x1 < 1.0001", tail(1 / 2**0.5) - tail(1.0001 / 2**0.5)),
        (3, "x0**2 + x1**2 + x2**2 < 1e-5", stats.chi2(3).cdf(1e-5)),
        (5, joined("({} > 3.3)", " + ", 5) + " >= 3", stats.binom(5, tail(3.3)).sf(2)),
        (10, joined("{}**2", " + ", 10) + " > 60", stats.chi2(10).sf(60)),
        (11, "x10 > 6 or " + joined("{} > 1.15", " and ", 10), tail(6) + tail(1.15) ** 10),
        (20, joined("{} > 5.5", " or ", 20), 20 * tail(5.5)),
        (30, f"({joined('{}', ' + ', 30)})**2 > 36 * 30", 2 * tail(6)),
        (100, joined("{}", " + ", 100) + " > 60", tail(6)),
    ],
    ids=lambda value: str(value)[:24],
)
def test_limit_states(count, event, truth):
    assert_finds(independent(count).probability(event, random_seed=1, rtol=0.02), truth, 0.02)


def test_a_callable_that_says_only_true_or_false():
    net = independent(3)
    net.add_function("fails", lambda x0, x1, x2: x0 > 6 or x1 + x2 < -8.5)
    assert_finds(net.probability({"fails": True}, random_seed=1), tail(6) + tail(8.5 / 2**0.5))


def test_two_standard_errors_cover_the_truth():
    scores = np.array(list(errors(60)))
    assert (abs(scores) < 2).mean() > 0.86
    assert 0.6 < scores.std() < 1.35


def test_closed_forms_are_exact(build):
    net = build([("a", "b", 0.6), ("b", "c", 0.7)])
    rho = 4 * np.sin(np.pi / 10) * np.sin(0.7 * np.pi / 6)
    truth = special.ndtr((special.ndtri(1e-6) - rho * special.ndtri(0.9)) / np.sqrt(1 - rho**2))
    result = net.probability({"a": Interval(upper=1e-6)}, {"c": 0.9})
    assert (result.value, result.method) == (pytest.approx(truth, rel=1e-9), "exact")
    assert net.probability({"a": Interval(0.9)}, do={"c": 0.9}).value == pytest.approx(0.1)
    net = build([("a", "b", 0.6)], "frank")
    assert net.probability({"b": Interval(upper=1e-9)}).value == pytest.approx(1e-9)
    overlap = net.probability({"b": Interval(0.7)}, {"b": Interval(0.4, 0.8)})
    assert overlap.value == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("event", "given", "value"),
    [
        ({"a": Interval(2)}, None, 0),
        ({"a": 0.5}, None, 0),
        ({"a": Interval(0.6)}, {"a": 0.5}, 0),
        ({"a": Interval(0.6)}, {"a": Interval(upper=0.6)}, 0),
        ({"b": Interval(0.9)}, {"a": 0.1}, 0),
        ({"a": Interval(0.9)}, {"b": 0.1}, 0),
        ("a + b > 3", None, 0),
        ({"a": Interval(-1)}, None, 1),
        ({"a": Interval(0.4)}, {"a": 0.5}, 1),
        ({"a": Interval(0.4)}, {"a": Interval(0.5)}, 1),
        ("a + b < 3", {"b": 0.3}, 1),
        ("a < 0.5", {"a": 0.3}, 1),
        ({}, None, 1),
    ],
)
def test_impossible_and_certain_events(build, event, given, value):
    assert build([("a", "b", 0.9)], "band").probability(event, given, random_seed=1).value == value


@pytest.mark.parametrize("bound", [0.2, 0.97])
def test_splitting_takes_over_from_importance_sampling(build, monkeypatch, bound):
    net = build([("a", "b", 0.6), ("a", "c", 0.6)], "frank")
    question = {"c": Interval(bound)}, {"b": 0.1}
    truth = net.probability(*question, rtol=0.002, random_seed=1).value

    def fail(*arguments):
        raise Escalate("no proposal")

    monkeypatch.setattr(Search, "attempt", fail)
    result = net.probability(*question, rtol=0.02, random_seed=1)
    assert result.method == "smc"
    assert_finds(result, truth, 0.02)


def test_refusals(build):
    net = build([("a", "b", 0.9)], "band", ["a", "b", "c"])
    with pytest.raises(ValueError, match="undefined"):
        net.probability("log(a - 0.1) > -1")
    with pytest.raises(ValueError, match="not a condition"):
        net.probability("a + b")
    with pytest.raises(ValueError, match=r"'b'.*probability zero"):
        net.probability({"c": Interval(0.5)}, {"a": 0.1, "b": 0.9})
    with pytest.raises(ValueError, match="rtol"):
        net.probability({"a": Interval(0.5)}, rtol=0)
    with pytest.raises(ConvergenceError, match="rtol is too small"):
        net.probability("a > b", rtol=1e-9)


@pytest.mark.parametrize("copula", ["gaussian", "frank"])
def test_the_weight_of_evidence(build, copula):
    net = build([("a", "b", 0.6), ("b", "c", 0.7)], copula)
    grid = (np.arange(2000) + 0.5) / 2000
    rows = {"a": 0.2 + 0 * grid, "b": grid, "c": 0.9 + 0 * grid}
    truth = np.log(np.exp(net.logpdf(rows)).mean())
    found = log_evidence(net.plan, {"a": 0.2, "c": 0.9}, rtol=0.005, random_seed=1)
    assert found == pytest.approx(truth, abs=0.02)
    assert log_evidence(net.plan, {"a": 2.0}) == -np.inf
