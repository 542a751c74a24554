import pytest

from pymc_npbn import plots


def d_vine(size):
    return [(f"x{j}", f"x{i}", 0.1 * ((i + j) % 9)) for i in range(size) for j in range(i)[::-1]]


def c_vine(size):
    return [(f"x{j}", f"x{i}", -0.3) for i in range(size) for j in range(i)]


def test_the_papers_second_figure(build):
    shown = {text.get_text() for text in plots.vine(build(d_vine(4))).texts}
    assert {"x0, x1\n0.10", "x1, x3 | x2\n0.40", "x0, x3 | x2, x1\n0.30", "tree 3"} <= shown


@pytest.mark.parametrize("arcs", [d_vine(18), c_vine(8)])
def test_every_edge_is_legible(build, assert_legible, arcs):
    net = build(arcs)
    ax = plots.vine(net)
    assert_legible(ax)
    assert len(ax.texts) == len(arcs) + 2 * len(net.nodes) - 1


def test_first_trees_only(build):
    assert len(plots.vine(build(d_vine(5)), trees=1).texts) == 5 + 4 + 1


def test_other_graphs_are_refused(flight_crew):
    with pytest.raises(ValueError, match="not a regular vine"):
        plots.vine(flight_crew())
