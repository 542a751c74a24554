import numpy as np
import pytest

import pymc_npbn as npbn
from pymc_npbn import plots


def test_scenario_curves_pass_through_the_known_quantiles(flight_crew, reference, evidence):
    queries = {k: q for k, q in reference["flight_crew"]["queries"].items() if "tired" in k}
    named = {name: evidence(query["given"]) for name, query in queries.items()}
    prior, *curves = plots.scenarios(flight_crew(), named, "alertness").lines
    np.testing.assert_allclose(*prior.get_data(), atol=0.02)
    for curve, query in zip(curves, queries.values(), strict=True):
        x, p = curve.get_data()
        known = query["gaussian"]["alertness 5% 50% 95%"]
        np.testing.assert_allclose(np.interp([0.05, 0.5, 0.95], p, x), known, atol=0.02)


def test_scenario_names_and_levels_stay_text(build):
    net = build([("a", "$b^$", 0.5)])
    net.set_margin("$b^$", npbn.Ordinal(["$^$", "high"], [0.5, 0.5]))
    ax = plots.scenarios(net, {"_base": {}, "$^$": {"a": 0.9}}, "$b^$")
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_base", "$^$"]
    assert [text.get_text() for text in ax.get_xticklabels()] == ["$^$", "high"]


def test_influence_bars_are_ranked(build):
    ax = plots.influence(build([("y", "weak", 0.2), ("y", "strong", -0.8)]), "y")
    assert [text.get_text() for text in ax.get_yticklabels()] == ["strong", "weak"]
    assert [bar.get_width() for bar in ax.containers[0]] == pytest.approx([-0.8, 0.2], abs=0.02)


def test_cobweb_keeps_all_its_lines_for_rare_evidence(build):
    net = build([("a", "b", 0.7)])
    net.set_margin("a", npbn.Ordinal(["no", "yes"], [0.9, 0.1]))
    net.add_function("f", "100 * b")
    ax = plots.cobweb(net, given={"b": npbn.Interval(upper=1e-6)}, lines=400)
    prior, posterior = (np.array(c.get_segments())[..., 1] for c in ax.collections[:2])
    np.testing.assert_allclose(np.quantile(prior, 0.25, axis=0), 0.25, atol=0.07)
    assert posterior.shape == (400, 3)
    assert posterior[:, 1:].max() < 1e-3
