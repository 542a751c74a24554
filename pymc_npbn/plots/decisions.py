"""Pictures for decisions: scenarios side by side, influences, and the paths to an outcome."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from pymc_npbn.plots import draws, style
from pymc_npbn.plots.cards import show_value

if TYPE_CHECKING:
    from pymc_npbn.network import Network

MAX_COBWEB_NODES = 100


def scenarios(
    net: "Network",
    scenarios: Mapping[str, Mapping[str, Any]],
    target: str,
    *,
    scale: Literal["units", "quantile"] = "units",
    prior: bool = True,
    random_seed: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw the distribution function of ``target`` under each scenario.

    Parameters
    ----------
    scenarios
        Evidence by name, as for `Network.scenarios`.
    scale
        The target's own units, or the quantiles of its prior.
    prior
        Whether to add the curve without evidence, unless a scenario already has none.
    """
    samples = net.scenario_draws(scenarios, [target], scale=scale, random_seed=random_seed)
    dashes = cycle(["-", "--", "-.", ":"])  # so that the curves can be told apart in print
    curves: list[Any] = [
        (name, frame, {"ls": next(dashes), "lw": 1.8}) for name, frame in samples.items()
    ]
    if prior and all(scenarios.values()):
        base = net.scenario_draws({"prior": {}}, [target], scale=scale, random_seed=random_seed)
        curves.insert(0, ("no evidence", base["prior"], {"color": style.PRIOR, "lw": 1.4}))

    ax = style.new_axes(6.4, 4) if ax is None else ax
    margin = net.margins.get(target) if scale == "units" else None
    levels, lines, seen = np.linspace(0.001, 0.999, 999), [], []
    for _, frame, look in curves:
        x = np.asarray(frame[target], float) if margin is None else margin.encode(frame[target])
        seen.append(np.nanquantile(x, levels, method="inverted_cdf"))
        lines.append(ax.step(seen[-1], levels, where="post", **look)[0])
    if margin is not None and margin.discrete and len(ticks := np.unique(seen)) <= 15:
        ax.set_xticks(ticks, [show_value(margin, x) for x in ticks], **style.PLAIN)
    ax.set_xlabel(target if scale == "units" else f"{target} (prior quantile)", **style.PLAIN)
    ax.set(ylabel="cumulative probability", ylim=(0, 1))
    if scale == "quantile":
        ax.set_xlim(0, 1)
    ax.grid(alpha=0.25)
    style.legend(ax, lines, [name for name, _, _ in curves], fontsize="small")
    return ax


def influence(
    net: "Network", target: str, *, top: int = 20, ax: Axes | None = None, **options: Any
) -> Axes:
    """Draw the ``top`` influences on ``target``. ``options`` are those of `Network.influence`."""
    table = net.influence(target, **{"random_seed": 0, **options}).head(top)
    if table.empty:
        raise ValueError(f"node {target!r}: there is no other node to rank")
    ax = style.new_axes(6.4, 1.3 + 0.36 * len(table)) if ax is None else ax
    rows = np.arange(len(table))
    measures = {
        "rank correlation": (table["rank_correlation"], -0.2, style.POSTERIOR),
        "correlation ratio (share of variance)": (table["correlation_ratio"], 0.2, style.EVIDENCE),
    }
    bars = [ax.barh(rows + shift, x, 0.38, color=colour) for x, shift, colour in measures.values()]
    for bar in bars:
        ax.bar_label(bar, fmt=style.correlation, padding=2, fontsize="x-small")
    ax.set_yticks(rows, [style.clipped(name, 30) for name in table.index], **style.PLAIN)
    ax.set_ylim(len(table) - 0.4, -0.6)
    ax.use_sticky_edges = False
    ax.margins(x=0.12)
    ax.axvline(0, color=style.INK, lw=0.8)
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_xlabel(f"influence on {target}", **style.PLAIN)
    style.legend(ax, bars, measures, **_ABOVE)
    return ax


_ABOVE = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 2, "fontsize": "small"}


def cobweb(
    net: "Network",
    posterior: Any = None,
    *,
    given: Mapping[str, Any] | None = None,
    do: Mapping[str, Any] | None = None,
    nodes: Sequence[str] | None = None,
    lines: int = 250,
    random_seed: Any = 0,
    ax: Axes | None = None,
) -> Axes:
    """Draw each of ``lines`` draws as a line through its nodes' prior quantiles.

    With ``posterior``, ``given`` or ``do``, as for `network`, the updated draws lie over the
    prior's, however rare the evidence. Otherwise the last node's quantile colours the lines.
    """
    names = draws.chosen(net, nodes, MAX_COBWEB_NODES)
    after = draws.updated(net, names, posterior, given, do, random_seed)
    names = list(after) or names
    if len(names) < 2 or lines < 1:
        raise ValueError("a cobweb needs at least two nodes and one line")
    before = draws.prior(net, names, random_seed, max(lines, draws.PRIOR_DRAWS))
    rng, places = np.random.default_rng(random_seed), np.arange(len(names))

    def web(sample: draws.Draws) -> np.ndarray:
        size = len(sample[names[0]])
        rows = rng.choice(size, min(lines, size), replace=False)
        u = [draws.quantiles(net.margins.get(n), before[n], sample[n][rows], rng) for n in names]
        return np.stack(np.broadcast_arrays(places, np.transpose(u)), axis=-1)

    ax = style.new_axes(max(6.4, 0.55 * len(names)), 4) if ax is None else ax
    if after:
        colours = {"prior": style.PRIOR, "posterior": style.POSTERIOR}
        for sample, colour in zip([before, after], colours.values(), strict=True):
            ax.add_collection(LineCollection(list(web(sample)), colors=colour, lw=0.6, alpha=0.35))
        style.legend(ax, [Line2D([], [], color=c) for c in colours.values()], colours, **_ABOVE)
    else:
        paths = web(before)
        ax.add_collection(LineCollection(list(paths), array=paths[:, -1, 1], lw=0.6, alpha=0.6))
    ax.vlines(places, 0, 1, color=style.INK, lw=0.8)
    style.name_ticks(ax, names)
    ax.set(xlim=(-0.1, len(names) - 0.9), ylim=(0, 1), ylabel="prior quantile")
    ax.spines[:].set_visible(False)
    return ax
