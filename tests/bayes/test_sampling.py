import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn.bayes.sampling import draw_posterior


@pytest.fixture
def net():
    net = npbn.Network("band_mixture")
    net.add_node("soil", npbn.Ordinal(["sand", "clay"], [0.6, 0.4]))
    net.add_node("load", stats.norm(10, 2))
    net.add_node("wind")
    net.add_arc("soil", "load", 0.6)
    net.add_arc("load", "wind", 0.5)
    net.add_function("twice (kN/m)", "2 * load")
    return net


def test_every_node_comes_back_in_its_units(net):
    options = {"draws": 700, "chains": 1, "random_seed": 0, "progressbar": False}
    with pm.Model() as outer:
        tree = net.condition({"load": 12.0}, do={"wind": 0.3}, method="mcmc", **options)
    posterior = tree.posterior
    assert not outer.named_vars
    assert [x.shape for x in posterior.values()] == [(1, 700)] * 3
    assert posterior["soil"].shape == (1, 700)
    for name, value in {"load": 12, "twice (kN\u2215m)": 24, "wind": 0.3}.items():
        np.testing.assert_allclose(posterior[name], value)
    rows = net.sample(400_000, random_seed=0)
    expected = (rows.soil[abs(rows.load - 12) < 0.05] == "clay").mean()
    assert (posterior["soil"] == "clay").mean() == pytest.approx(expected, abs=0.06)


def test_nothing_left_to_draw(net):
    given = {"soil": npbn.Quantile(0.9), "load": 11.0, "wind": 0.6}
    posterior = draw_posterior(net.plan, given, draws=3, chains=2).posterior
    assert posterior["soil"].to_numpy().tolist() == [["clay"] * 3] * 2


def test_chains_that_disagree_are_an_error(net, monkeypatch):
    monkeypatch.setattr("pymc_npbn.bayes.stepper.BlockSlice._ellipse", lambda _, *state: state)
    for move in ("_line", "_turn"):
        monkeypatch.setattr(f"pymc_npbn.bayes.stepper.BlockSlice.{move}", lambda _, *state: state)
    monkeypatch.setattr("pymc_npbn.bayes.sampling._THINNING", 1)
    with pytest.raises(npbn.ConvergenceError, match="R-hat of 'soil_innovation'"):
        draw_posterior(net.plan, {"load": 12.0}, do={"wind": 0.3}, chains=2, progressbar=False)
