"""A node as a card: its name, its histogram before and after evidence, and a summary."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import FancyBboxPatch

from pymc_npbn.margins import Margin
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plots.style import (
    CENTRED,
    EVIDENCE,
    INK,
    POSTERIOR,
    PRIOR,
    clipped,
    number,
    text_width,
)

BINS, NAME_SIZE, NOTE_SIZE, LINE, PAD, BARS = 24, 9.0, 7.0, 0.145, 0.06, 0.42


def margin_values(margin: Margin) -> np.ndarray | None:
    """A margin at evenly spaced quantiles, which make a histogram without sampling noise."""
    if margin.parameters:
        return None
    return np.asarray(margin.value(Prob.of((np.arange(4800) + 0.5) / 4800)))


def show_value(margin: Margin | None, x: float, spread: float = 0.0) -> str:
    """A value as users know it: a short number, or an ordinal node's label."""
    value = x if margin is None else margin.decode(np.array([x]))[0]
    return number(value, spread) if isinstance(value, float) else clipped(str(value), 10)


@dataclass
class Card:
    """What is shown of one node. ``margin`` is None for a functional node."""

    name: str
    margin: Margin | None
    formula: str | None = None
    prior: np.ndarray | None = None
    posterior: np.ndarray | None = None
    role: str | None = None
    """``observed`` or ``set``, where the node has evidence."""

    def __post_init__(self) -> None:
        self.title = textwrap.fill(self.name, 20, max_lines=3, placeholder="…")
        self.series = [
            (values[np.isfinite(values)], colour)
            for values, colour in [
                (self.prior, PRIOR),
                (self.posterior, EVIDENCE if self.role else POSTERIOR),
            ]
            if values is not None and np.isfinite(values).any()
        ]
        self._spread = self.series[0][0].std() if self.series else 0.0
        self.notes = [(self._summary(x), INK if c == PRIOR else c) for x, c in self.series]
        if self.formula:
            self.notes.insert(0, (clipped("= " + " ".join(self.formula.split()), 28), INK))
        self._head = PAD + LINE * (self.title.count("\n") + 1)
        self._foot = PAD / 2 + 0.8 * LINE * (len(self.notes) + bool(self.series))
        self.height = self._head + self._foot + (BARS if self.series else PAD)
        widths = [text_width(self.title, NAME_SIZE), 1.05 if self.series else 0.4]
        self.width = 2 * PAD + max(widths + [text_width(n, NOTE_SIZE) for n, _ in self.notes])

    def _summary(self, x: np.ndarray) -> str:
        if x.min() == x.max():
            sign = "set to" if self.role == "set" else "="
            return f"{sign} {show_value(self.margin, x[0], self._spread)}"
        if self.margin is not None and self.margin.decode(x[:1]).dtype.kind in "Ob":
            levels, counts = np.unique(x, return_counts=True)
            mode = show_value(self.margin, levels[counts.argmax()])
            return f"{counts.max() / len(x):.0%} at {mode}"
        return f"{number(x.mean(), x.std())} ± {number(x.std())}"

    def bars(self) -> tuple[list[np.ndarray], float, float, float]:
        """Each series' share in each bar, the two ends of the axis, and how wide a bar is."""
        samples = [x for x, _ in self.series]
        levels = np.unique(np.concatenate(samples))
        if len(levels) <= BINS:
            counts = [np.bincount(levels.searchsorted(x), minlength=len(levels)) for x in samples]
            return [c / c.sum() for c in counts], levels[0], levels[-1], 0.7
        ends = np.array([np.quantile(x, [0.002, 0.998]) for x in samples])
        low, high = ends.min(), ends.max()
        if self.margin is not None and np.ptp(self.margin.support) < 1.05 * (high - low):
            low, high = self.margin.support
        bins: Any = BINS
        if high - low > BINS / 2 and np.mean(samples[0] % 1 == 0) > 0.5:
            step = np.ceil((high - low + 1) / BINS)  # as many whole numbers in every bar
            bins = np.arange(np.floor(low) - 0.5, high + step, step)
        return [np.histogram(x, bins, (low, high))[0] / len(x) for x in samples], low, high, 1.0

    def draw(self, ax: Axes, box: tuple[float, ...], edge: Any, zoom: float) -> None:
        """Draw the card in ``box`` (left, top, width, height), which may be larger than it."""
        left, top, width, height = box
        frame = FancyBboxPatch(
            (left, top),
            width,
            height,
            f"round,pad=0,rounding_size={0.01 if self.margin is None else 0.07}",
            facecolor="#fff4e5" if self.role else "#f1f4f0" if self.margin is None else "white",
            edgecolor=edge,
            linewidth=1.1 * zoom,
            zorder=3,
            gid=self.name,
        )
        ax.add_artist(frame)

        def write(x: float, y: float, text: str, size: float, **style: Any) -> None:
            style = {**CENTRED, "color": INK, "va": "top", "zorder": 5, **style}
            ax.text(x, y, text, size=size * zoom, **style)

        middle, base = left + width / 2, top + height - self._foot
        name_top = top + PAD if self.series else top + PAD + (height - self.height) / 2
        write(middle, name_top, self.title, NAME_SIZE, weight="bold", linespacing=1.1)
        for k, (note, colour) in enumerate(self.notes, bool(self.series)):
            write(middle, base + 0.8 * LINE * k + 0.01, note, NOTE_SIZE, color=colour)
        if not self.series:
            return
        shares, low, high, fill = self.bars()
        span, rise = min(width - 2 * PAD, 2.0), min(height - self._head - self._foot - 0.03, 0.8)
        start, bar = middle - span / 2, span / len(shares[0])
        for x, end, side in [(start, low, "left"), (start + span, high, "right")]:
            write(
                x,
                base + 0.02,
                show_value(self.margin, end, self._spread),
                NOTE_SIZE - 1,
                ha=side,
                color="#66727f",
            )
        # A spike may flatten the other series to a quarter of the height, and no further.
        peaks = [share.max() for share in shares]
        for share, (_, colour) in zip(shares, self.series, strict=True):
            tops = base - rise * share / (min(max(peaks), 4 * share.max()) or 1)
            centres = start + bar * (np.arange(len(share)) + 0.5)
            xs = centres[:, None] + bar * fill / 2 * np.array([-1, -1, 1, 1])
            ys = np.where([False, True, True, False], tops[:, None], base)
            outline = np.stack([xs, ys], axis=-1).reshape(-1, 2)
            fill_colour = to_rgba(colour, 1.0 if colour == PRIOR else 0.7)
            bars = PolyCollection([outline], facecolors=[fill_colour], lw=0, snap=False, zorder=4)
            ax.add_collection(bars, autolim=False)
            if colour == PRIOR and len(shares) > 1:  # keep the prior in sight behind the posterior
                ridge = np.stack([xs, ys], axis=-1)[:, 1:3]
                ridge = ridge.reshape(1, -1, 2) if fill == 1 else ridge
                line = LineCollection(list(ridge), colors=INK, lw=0.5 * zoom, zorder=4.5)
                ax.add_collection(line, autolim=False)
