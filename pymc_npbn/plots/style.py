"""What the pictures share: colours, new axes, and labels that are never read as markup."""

from collections.abc import Iterable
from functools import cache
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from pymc_npbn.spec.correlation import is_varying

INK, PRIOR, POSTERIOR, EVIDENCE = "#33404d", "#aab6c2", "#1f6fb2", "#d9730d"
MINUS = "\N{MINUS SIGN}"

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which a name such as ``cost in $`` stays as it is written."""

CENTRED: dict[str, Any] = {"ha": "center", "va": "center", **PLAIN}


def new_axes(width: float, height: float, **options: Any) -> Any:
    """Axes in a figure of their own, which pyplot shows."""
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained", **options)[1]


def canvas(ax: Axes, width: float, height: float) -> float:
    """Make ``ax`` a sheet of that many inches, y downwards. Returns the factor for its fonts."""
    room = np.multiply(ax.get_position(original=True).size, ax.figure.bbox.size) / ax.figure.dpi
    ax.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    ax.set_axis_off()
    return float(min(room[0] / width, room[1] / height))


def new_sheet(width: float, height: float) -> Axes:
    """Axes that fill a new figure."""
    import matplotlib.pyplot as plt

    return plt.figure(figsize=(width, height), layout="none").add_axes((0, 0, 1, 1))


def legend(ax: Axes, handles: Iterable[Any], labels: Iterable[Any], **options: Any) -> None:
    """A legend with every label as written, even one that starts with an underscore."""
    labels = list(labels)
    box = ax.legend(list(handles), ["label"] * len(labels), frameon=False, **options)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=str(label), **PLAIN)


def name_ticks(ax: Axes, names: list[str]) -> None:
    """Label the x axis with names, slanted if they would not fit side by side."""
    names = [clipped(name, 24) for name in names]
    room = ax.bbox.width / ax.figure.dpi / len(names)
    crowded = max(text_width(name, 9) for name in names) > room
    slant: dict[str, Any] = (
        {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    )
    ax.set_xticks(range(len(names)), names, size=9, **slant, **PLAIN)


@cache
def _advance(character: str) -> float:
    font = FontProperties(size=72, weight="bold")
    padded, pad = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        for text in (f"|{character}|", "||")
    )
    return (padded - pad) / 72


def text_width(text: str, size: float) -> float:
    """An upper bound, in inches, on the longest line of ``text`` at ``size`` points."""
    return max(sum(map(_advance, line)) for line in text.split("\n")) * size / 72


def clipped(text: str, length: int) -> str:
    """At most ``length`` characters of ``text``."""
    return text if len(text) <= length else text[: length - 1] + "…"


def number(x: float, spread: float = 0.0) -> str:
    """Three significant digits, or as many more as it takes to show a change of ``spread``."""
    x = 0.0 if abs(x) < 1e-6 * spread else x  # rounding error, as in a symmetric margin's mean
    digits = 3 + (int(np.clip(np.log10(abs(x) / spread) - 1, 0, 9)) if 0 < spread < abs(x) else 0)
    text = f"{x:,.0f}" if 10**digits - 0.5 <= abs(x) < 1e6 else f"{x:z,.{digits}g}"
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", MINUS)


def correlation(r: Any) -> str:
    """An arc's r in a few characters."""
    if isinstance(r, float):
        return f"{r:z.2f}".replace("-", MINUS)
    return "?" if r is None else "varies" if is_varying(r) else "random"
