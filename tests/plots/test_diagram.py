import io
from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import LineCollection
from matplotlib.patches import FancyBboxPatch
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn import plots
from pymc_npbn.plots.cards import Card, margin_values
from pymc_npbn.plots.layers import arrange


def texts(ax):
    return [text.get_text().replace("\N{MINUS SIGN}", "-") for text in ax.texts]


def boxes(ax):
    return {p.get_gid(): p.get_bbox() for p in ax.patches if isinstance(p, FancyBboxPatch)}


def test_each_arc_shows_its_correlation_and_what_it_is_conditioned_on(flight_crew):
    shown = texts(plots.network(flight_crew(), direction="right"))
    assert {"0.90", "-0.90 | sleep", "-0.95 | duty", "-0.40 | load, fitness"} <= set(shown)
    assert shown.count("0.5 ± 0.289") == 8


@pytest.mark.parametrize("direction", ["down", "right"])
@pytest.mark.parametrize(("size", "parents"), [(8, (1, 3)), (18, (3, 10))])
def test_nothing_overlaps(random_network, assert_legible, size, parents, direction):
    net = random_network(size, seed=size, parents=parents)
    ax = plots.network(net, direction=direction)
    assert_legible(ax)
    cards = boxes(ax)
    assert list(cards) == net.nodes
    assert not any(a.overlaps(b) for a, b in combinations(cards.values(), 2))
    (arcs,) = [c for c in ax.collections if isinstance(c, LineCollection)]
    for path in arcs.get_paths():
        assert not any(path.intersects_bbox(b.padded(-0.01), filled=False) for b in cards.values())
    axis = direction == "down"
    assert all(cards[a.parent].max[int(axis)] < cards[a.child].min[int(axis)] for a in net.arcs)


def test_a_shuffled_tree_is_untangled():
    rng = np.random.default_rng(0)
    arcs = [(str((k - 1) // 2), str(k)) for k in range(1, 31)]
    assert arrange({str(k): 1.0 for k in rng.permutation(31)}, arcs).crossings == 0


def test_posterior_against_prior():
    net = npbn.Network()
    net.add_node("x", stats.norm(10, 1))
    net.add_node("y", stats.norm(10, 1))
    net.add_arc("x", "y", 0.6)
    shown = texts(plots.network(net, given={"x": 19}))
    assert "= 19" in shown
    assert any(text.startswith("15.6 ± 0.7") for text in shown)
    assert "= 19" in texts(plots.network(net, net.sample(9)[["y"]], given={"x": 19}))
    assert "set to 19" in texts(plots.network(net, do={"x": 19}))


def test_bars_are_the_probabilities_of_levels():
    margin = npbn.Ordinal(["low", "mid", "high"], [0.2, 0.7, 0.1])
    card = Card("grade", margin, prior=margin_values(margin))
    np.testing.assert_allclose(card.bars()[0], [[0.2, 0.7, 0.1]])
    assert card.notes[0][0] == "70% at mid"


def test_labels_may_come_as_positions():
    net = npbn.Network()
    net.add_node("grade", npbn.Ordinal(["low", "high"], [0.9, 0.1]))
    for drawn in ([0, 1, 1, 1], ["low", "high", "high", "high"]):
        assert "75% at high" in texts(plots.network(net, pd.DataFrame({"grade": drawn})))


def test_a_narrow_margin_keeps_its_digits():
    net = npbn.Network()
    net.add_node("kelvin", stats.norm(293.15, 0.02))
    net.add_node("error", stats.norm())
    assert {"293.15 ± 0.02", "0 ± 1"} <= set(texts(plots.network(net)))


def test_names_stay_text_and_every_kind_of_node_is_drawn(assert_legible):
    net = npbn.Network()
    net.add_node(r"$\oops$", stats.cauchy())
    net.add_node("_count", stats.poisson(300))
    net.add_node("a very long name that has to be wrapped", npbn.Ordinal(["$^$", "b"], [0.5, 0.5]))
    net.add_arc(r"$\oops$", "_count", 0.3)
    net.add_function("twice", "2 * _count")
    ax = plots.network(net)
    assert_legible(ax)
    assert {r"$\oops$", "$^$", "= 2 * _count", "300 ± 17.3"} <= set(texts(ax))
    assert any(text.startswith("600 ± ") for text in texts(ax))


def test_unfinished_networks_show_in_a_notebook_without_pyplot(build):
    import pytensor.tensor as pt

    net = build([("a", "b", None), ("a", "c", pt.scalar()), ("b", "c", lambda q: q["a"])])
    net.add_function("f", "a + b")
    assert plt.imread(io.BytesIO(net._repr_png_())).std() > 0
    assert not plt.get_fignums()
    assert {"?", "random", "varies | a"} <= set(texts(plots.network(net, direction="right")))


def test_sizes(random_network):
    assert plots.notebook_png(npbn.Network()) is None
    large = random_network(201, parents=(1, 1))
    assert plots.notebook_png(large) is None
    with pytest.raises(ValueError, match="at most 200 nodes"):
        plots.network(large)
    assert list(boxes(plots.network(large, nodes=["x0", "x1"]))) == ["x0", "x1"]


def test_text_shrinks_to_fit_given_axes(flight_crew, assert_legible):
    _, (ax, _) = plt.subplots(1, 2, dpi=250)
    assert plots.network(flight_crew(), ax=ax) is ax
    assert_legible(ax)


def test_mistakes_leave_no_figure(flight_crew):
    with pytest.raises(TypeError, match="given="):
        plots.network(flight_crew(), {"sleep": 0.2})
    with pytest.raises(ValueError, match="did you mean 'sleep'"):
        plots.network(flight_crew(), nodes=["slep"])
    assert not plt.get_fignums()
