"""A regular vine as nested trees, in which each edge joins two edges of the tree before."""

from itertools import groupby
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from pymc_npbn.plots import draws, style
from pymc_npbn.spec.graph import Arc
from pymc_npbn.spec.vine import trees as trees_of

if TYPE_CHECKING:
    from pymc_npbn.network import Network

MAX_NODES, SIZE, ROW, MARGIN = 60, 8.0, 0.72, 0.65

type Edge = frozenset[str]
"""An edge's constraint set: its two ends and the nodes that it is conditioned on."""


def vine(net: "Network", *, trees: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw a network that is a regular vine, such as `dvine` makes, or its first ``trees``.

    The top row holds the nodes. Each later row is a tree, whose edges show their pair, the nodes
    that it is conditioned on, and its rank correlation.
    """
    names = draws.chosen(net, list(net.margins), MAX_NODES)
    arcs = [arc for tree in trees_of(net.graph)[:trees] for arc in tree]
    edges = {frozenset([arc.parent, arc.child, *arc.given]): arc for arc in arcs}
    names = _along_first_tree(names, arcs)

    labels = {frozenset([name]): name for name in names}
    if any(len(", ".join([arc.child, arc.parent, *arc.given])) > 24 for arc in arcs):
        numbers = {name: k for k, name in enumerate(names, 1)}
        labels = {
            frozenset([name]): f"{k}\n{style.clipped(name, 20)}" for name, k in numbers.items()
        }
        labels |= {edge: _numbered(arc, numbers) for edge, arc in edges.items()}
    else:
        labels |= {edge: _named(arc) for edge, arc in edges.items()}

    pitch = max(style.text_width(label, SIZE) for label in labels.values()) + 0.2
    x = {frozenset([name]): pitch * (k + 0.5) for k, name in enumerate(names)}
    joins = {e: (e - {a.child}, e - {a.parent}) for e, a in edges.items()}
    for _, row in groupby(sorted(joins, key=len), len):
        wanted = {edge: sum(x[end] for end in joins[edge]) / 2 for edge in row}
        order = sorted(wanted, key=wanted.__getitem__)
        indent = (len(names) - len(order) + 1) / 2
        x |= {edge: pitch * (indent + k) for k, edge in enumerate(order)}

    depth = max(map(len, x))
    size = (MARGIN + pitch * len(names), ROW * depth)
    ax = style.new_sheet(*size) if ax is None else ax
    zoom = style.canvas(ax, *size)
    at = {edge: np.array([MARGIN + x[edge], ROW * (len(edge) - 0.5)]) for edge in x}
    lines = [
        [at[end] + (0, 0.13 if "\n" in labels[end] else 0.07), at[edge] - (0, 0.13)]
        for edge in joins
        for end in joins[edge]
    ]
    ax.add_collection(LineCollection(lines, colors="#7d8b99", linewidths=0.8 * zoom))
    for edge, label in labels.items():
        colour = style.POSTERIOR if len(edge) == 1 else style.PRIOR
        face = "#e8f1fa" if len(edge) == 1 else "white"
        box = {"boxstyle": "round,pad=0.3", "fc": face, "ec": colour, "lw": zoom}
        across, down = at[edge]
        ax.text(across, down, label, size=SIZE * zoom, c=style.INK, bbox=box, **style.CENTRED)
    for tree in range(1, depth):
        ax.text(0.3, ROW * (tree + 0.5), f"tree {tree}", size=SIZE * zoom, **style.CENTRED)
    return ax


def _along_first_tree(names: list[str], arcs: list[Arc]) -> list[str]:
    """The nodes in the order of a walk from a leaf, which puts a D-vine's path in a line."""
    tree = nx.Graph((arc.parent, arc.child) for arc in arcs if not arc.given)
    tree.add_nodes_from(names)
    leaves = [name for name in names if tree.degree[name] <= 1]
    hub = max(names, key=tree.degree)
    starts = [hub] if tree.degree[hub] > 2 else leaves
    walks = (nx.dfs_preorder_nodes(tree, start) for start in [*starts, *leaves])
    return list(dict.fromkeys(name for walk in walks for name in walk))


def _named(arc: Arc) -> str:
    given = f" | {', '.join(arc.given)}" if arc.given else ""
    return f"{arc.parent}, {arc.child}{given}\n{style.correlation(arc.r)}"


def _numbered(arc: Arc, numbers: dict[str, int]) -> str:
    pair = ",".join(map(str, sorted([numbers[arc.parent], numbers[arc.child]])))
    given = sorted(numbers[name] for name in arc.given)
    runs = [[n for _, n in run] for _, run in groupby(enumerate(given), lambda p: p[1] - p[0])]
    text = ",".join(f"{run[0]}\N{EN DASH}{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    condition = f" | {text if len(text) <= 9 else f'({len(given)})'}" if given else ""
    return f"{pair}{condition}\n{style.correlation(arc.r)}"
