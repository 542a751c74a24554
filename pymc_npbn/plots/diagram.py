"""The network itself: cards in layers, joined by arcs that carry their correlations."""

from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import TYPE_CHECKING, Any, Literal

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pymc_npbn.plots import draws, style
from pymc_npbn.plots.cards import Card, margin_values
from pymc_npbn.plots.sheet import Arrow, Sheet
from pymc_npbn.spec.correlation import is_random

if TYPE_CHECKING:
    from pymc_npbn.network import Network

MAX_NODES, MAX_ARCS, NOTEBOOK_NODES, NOTEBOOK_ARCS = 200, 2000, 40, 150


def network(
    net: "Network",
    posterior: Any = None,
    *,
    given: Mapping[str, Any] | None = None,
    do: Mapping[str, Any] | None = None,
    nodes: Sequence[str] | None = None,
    histograms: bool = True,
    direction: Literal["down", "right"] | None = None,
    random_seed: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the network in layers, with each arc's correlation and each node's histogram.

    Parameters
    ----------
    net
        The network. Its correlations need no values yet.
    posterior
        The result of `Network.condition` or ``pm.sample``, or a DataFrame of draws, to draw over
        the priors.
    given, do
        Observations and interventions. Their nodes are marked, and without ``posterior`` the
        network is conditioned on them.
    nodes
        Draw only these, with the arcs between them.
    histograms
        If False, nodes show only their names.
    direction
        Which way the arcs run. By default, the way that gives the more compact picture.
    random_seed
        For the draws behind the histograms.
    ax
        Where to draw. By default, a new figure that is as large as the network needs.
    """
    if direction not in (None, "down", "right"):
        raise ValueError(f"direction must be 'down' or 'right', got {direction!r}")
    names = draws.chosen(net, nodes, MAX_NODES)
    arrows = _arrows(net, names)
    if len(arrows) > MAX_ARCS:
        raise ValueError(f"this picture shows at most {MAX_ARCS:,} arcs: choose some nodes")
    roles = dict.fromkeys(given or (), "observed") | dict.fromkeys(do or (), "set")
    net.graph.require(roles)
    before: dict[str, Any] = {}
    after: draws.Draws = {}
    if histograms:
        after = draws.updated(net, names, posterior, given, do, random_seed)
        before = _priors(net, names)
        functions = [name for name in names if name in net.graph.functions]
        if functions and _can_sample(net):
            before |= draws.prior(net, functions, random_seed)
    sheet = _best_sheet(_cards(net, names, before, after, roles), arrows, direction)
    return sheet.draw(style.new_sheet(*sheet.size) if ax is None else ax)


def notebook_png(net: "Network") -> bytes | None:
    """The picture that a notebook shows, or None for a network that is empty or too large.

    It neither compiles nor samples the network, and leaves pyplot alone.
    """
    names = net.nodes
    if not 0 < len(names) <= NOTEBOOK_NODES or len(arrows := _arrows(net, names)) > NOTEBOOK_ARCS:
        return None
    sheet = _best_sheet(_cards(net, names, _priors(net, names), {}, {}), arrows, None)
    figure, buffer = Figure(sheet.size), BytesIO()
    figure.set_layout_engine("none")
    sheet.draw(figure.add_axes((0, 0, 1, 1)))
    figure.savefig(buffer, format="png", dpi=100, facecolor="white")
    return buffer.getvalue()


def _can_sample(net: "Network") -> bool:
    fixed = not any(arc.r is None or is_random(arc.r) for arc in net.arcs)
    return fixed and not any(margin.parameters for margin in net.margins.values())


def _priors(net: "Network", names: list[str]) -> dict[str, Any]:
    return {name: margin_values(m) for name, m in net.margins.items() if name in names}


def _cards(
    net: "Network", names: list[str], before: dict, after: dict, roles: dict[str, str]
) -> dict[str, Card]:
    margins, formulas = net.margins, {f.name: f.formula for f in net.graph.functions.values()}
    return {
        n: Card(n, margins.get(n), formulas.get(n), before.get(n), after.get(n), roles.get(n))
        for n in names
    }


def _arrows(net: "Network", names: list[str]) -> list[Arrow]:
    shown = set(names)
    arcs = [arc for arc in net.arcs if {arc.parent, arc.child} <= shown]
    spelled = all(len(", ".join(arc.given)) <= 20 for arc in arcs)
    arrows = []
    for arc in arcs:
        if spelled:
            condition = f"| {', '.join(arc.given)}" if arc.given else ""
        else:
            condition = f"({len(arc.given) + 1})" * (len(net.graph.arcs_into(arc.child)) > 1)
        width = 0.5 + 1.5 * abs(arc.r) if isinstance(arc.r, float) else Arrow.width
        arrows.append(Arrow(arc.parent, arc.child, style.correlation(arc.r), condition, width))
    for function in net.graph.functions.values():
        inputs = function.inputs if function.name in shown else ()
        arrows += [Arrow(name, function.name) for name in inputs if name in shown]
    return arrows


def _best_sheet(cards: dict[str, Card], arrows: list[Arrow], direction: str | None) -> Sheet:
    ways = [direction] if direction else ["down", "right"]
    sheets = [Sheet(cards, arrows, way == "down") for way in ways]
    # Pages and notebooks have more room downwards than sideways.
    return min(sheets, key=lambda sheet: max(sheet.size[0], 0.8 * sheet.size[1]))
