"""The geometry of a network's picture, and its drawing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Patch

from pymc_npbn.plots import style
from pymc_npbn.plots.cards import Card
from pymc_npbn.plots.layers import arrange

LABEL_SIZE, LABEL_LINE, HEAD, BORDER, KEY = 7.5, 0.125, 0.075, 0.08, 0.3
_TAB20 = colormaps["tab20"](np.arange(20))
_PARENT_COLOURS = [*_TAB20[::2, :3], *(0.55 * _TAB20[::2, :3])]


@dataclass(frozen=True)
class Arrow:
    """An arc, or an input of a function. Its ``width`` in points grows with |r|."""

    parent: str
    child: str
    r: str = ""
    condition: str = ""
    width: float = 0.9


class Sheet:
    """Where everything goes, in inches: ``along`` the arcs' direction and ``across`` it.

    Each arc ends in a straight stub of its own, which carries its label. No line but that stub
    passes there, so labels cannot collide.
    """

    def __init__(self, cards: dict[str, Card], arrows: list[Arrow], down: bool) -> None:
        self.cards, self.arrows, self.down = cards, arrows, down
        self.into: dict[str, list[Arrow]] = {name: [] for name in cards}
        for arrow in arrows:
            self.into[arrow.child].append(arrow)
        self.labels = {
            a: ("\n" if down else " ").join(filter(None, [a.r, a.condition])) for a in arrows
        }
        self.room = {
            arrow: self._turn(
                style.text_width(label, LABEL_SIZE) * 0.92 + 0.06,
                LABEL_LINE * (label.count("\n") + 1) + 0.02,
            )
            for arrow, label in self.labels.items()
        }
        self.box = {}
        for name, card in cards.items():
            across, along = self._turn(card.width, card.height)
            self.box[name] = max(across, sum(self.room[a][0] for a in self.into[name])), along
        self.layers = arrange(
            {name: box[0] for name, box in self.box.items()}, [(a.parent, a.child) for a in arrows]
        )
        self._stack()

    def _turn(self, first: Any, second: Any) -> tuple[Any, Any]:
        """Convert (x, y) to (across, along), or back."""
        return (first, second) if self.down else (second, first)

    def _stack(self) -> None:
        """Find where each layer's stubs start, its cards start and its cards end."""
        depth, end = self.layers.depth, BORDER
        self.bands: list[tuple[float, float, float]] = []
        for layer in range(max(depth.values()) + 1):
            names = [name for name in self.cards if depth[name] == layer]
            arrows = [arrow for name in names for arrow in self.into[name]]
            shift = max((abs(self._source(a) - self._centre(a.child)) for a in arrows), default=0)
            stubs = end + (min(0.18 + 0.12 * shift, 1.0) if arrows else 0)
            start = stubs + max((self.room[a][1] + HEAD + 0.04 for a in arrows), default=0)
            end = start + max(self.box[name][1] for name in names)
            self.bands.append((stubs, start, end))
        self.key = _key(list(self.cards.values()), self.arrows)
        width, height = self._turn(self.layers.breadth, end + BORDER)
        key_width = sum(style.text_width(label, 8) + 0.25 for label in self.key)
        self.size = max(width, key_width), height + KEY * bool(self.key)
        self.indent = (self.size[0] - width) / 2

    def _centre(self, name: str) -> float:
        return self.layers.across[name, self.layers.depth[name]]

    def _source(self, arrow: Arrow) -> float:
        return self.layers.across[arrow.parent, self.layers.depth[arrow.child] - 1]

    def _route(self, name: str, layer: int, target: float, until: float) -> np.ndarray:
        """From the slot of ``name`` in the layer before, to ``target`` in this one and on."""
        origin, (_, top, leave) = self.layers.across[name, layer - 1], self.bands[layer - 1]
        own = self.layers.depth[name] == layer - 1
        t = np.linspace(0, 1, 21)
        across = origin + (target - origin) * t * t * (3 - 2 * t)
        along = leave + (self.bands[layer][0] - leave) * t * (1.5 - t * (1.5 - t))
        first = top + self.box[name][1] if own else leave
        return np.column_stack(self._turn([origin, *across, target], [first, *along, until]))

    def _ports(self, name: str) -> list[tuple[Arrow, float]]:
        """Where the arcs meet a card, in the order in which they arrive."""
        arrows = sorted(self.into[name], key=self._source)
        rooms = np.array([self.room[arrow][0] for arrow in arrows])
        rooms += (self.box[name][0] - rooms.sum()) / max(len(arrows), 1)
        ports = self._centre(name) - self.box[name][0] / 2 + rooms.cumsum() - rooms / 2
        return list(zip(arrows, ports, strict=True))

    def draw(self, ax: Axes) -> Axes:
        """Draw on ``ax``, scaled to fit it."""
        zoom, depth = style.canvas(ax, *self.size), self.layers.depth
        ax.set_xlim(-self.indent, self.size[0] - self.indent)
        colours: dict[str, Any] = dict.fromkeys(self.cards, style.INK)
        if self.layers.crossings > 3:  # a colour for each parent lets the eye follow its lane
            for k, name in enumerate(dict.fromkeys(arrow.parent for arrow in self.arrows)):
                colours[name] = _PARENT_COLOURS[k % len(_PARENT_COLOURS)]

        lines, heads = [], []
        for (name, layer), across in self.layers.across.items():
            if layer > depth[name]:
                carried = [a for a in self.arrows if a.parent == name and depth[a.child] > layer]
                route = self._route(name, layer, across, self.bands[layer][2])
                dash = "-" if any(arrow.r for arrow in carried) else "--"
                lines.append((route, colours[name], max(a.width for a in carried), dash))
        for name, card in self.cards.items():
            stubs, start, _ = self.bands[depth[name]]
            corner = self._turn(self._centre(name) - self.box[name][0] / 2, start)
            card.draw(ax, (*corner, *self._turn(*self.box[name])), colours[name], zoom)
            for arrow, port in self._ports(name):
                colour, neck = colours[arrow.parent], start - HEAD
                dash = ":" if card.role == "set" else "-" if arrow.r else "--"
                route = self._route(arrow.parent, depth[name], port, neck)
                lines.append((route, colour, arrow.width, dash))
                head = self._turn(port + np.array([-0.035, 0, 0.035]), [neck, start, neck])
                heads.append((np.column_stack(head), colour))
                self._label(ax, arrow, self._turn(port, (stubs + neck) / 2), zoom)
        if lines:
            routes, inks, widths, dashes = zip(*lines, strict=True)
            scaled = np.multiply(widths, zoom)
            ax.add_collection(
                LineCollection(routes, colors=inks, linewidths=scaled, linestyles=list(dashes))
            )
            triangles, inks = zip(*heads, strict=True)
            ax.add_collection(PolyCollection(triangles, facecolors=inks, linewidths=0, zorder=4))
        if self.key:
            patches = [Patch(color=colour) for colour in self.key.values()]
            options = {"handlelength": 1, "columnspacing": 1.2, "borderaxespad": 0.2, "ncols": 4}
            style.legend(ax, patches, self.key, loc="lower center", fontsize=8 * zoom, **options)
        return ax

    def _label(self, ax: Axes, arrow: Arrow, at: tuple[float, float], zoom: float) -> None:
        if arrow.r:
            ax.text(
                *at,
                self.labels[arrow],
                size=LABEL_SIZE * zoom,
                color="#b3261e" if arrow.r.startswith(style.MINUS) else style.INK,
                bbox={"boxstyle": "square,pad=0.08", "facecolor": "white", "linewidth": 0},
                **style.CENTRED,
            )


def _key(cards: list[Card], arrows: list[Arrow]) -> dict[str, Any]:
    key: dict[str, Any] = {}
    if any(card.posterior is not None for card in cards):
        key = {"prior": style.PRIOR, "posterior": (style.POSTERIOR, 0.7)}
        if any(card.role for card in cards):
            key["evidence"] = (style.EVIDENCE, 0.7)
    if any(arrow.condition.startswith("(") for arrow in arrows):
        key["(k): the child's k-th parent"] = "none"
    return key
