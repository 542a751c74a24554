"""What the pictures share: colours, new axes, and labels that are never read as markup."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from pymc_npbn.spec.correlation import is_varying

INK, PRIOR, POSTERIOR, EVIDENCE = "#33404d", "#aab6c2", "#1f6fb2", "#d9730d"

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Text properties under which a name such as ``cost in $`` stays as it is written."""

CENTRED: dict[str, Any] = {"ha": "center", "va": "center", **PLAIN}


def new_axes(width: float, height: float, **options: Any) -> Any:
    """Axes in a figure of their own, which pyplot shows."""
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=(width, height), layout="constrained", **options)[1]


def canvas(ax: Axes, width: float, height: float) -> float:
    """Make ``ax`` a sheet of that many inches, y downwards. Returns the factor for its fonts."""
    room = ax.get_position(original=True).size * ax.figure.bbox.size / ax.figure.dpi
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
    slant = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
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


def number(x: float, form: str = ".3g") -> str:
    """A short number with a true minus sign."""
    text = f"{x:,.0f}" if form == ".3g" and 999.5 <= abs(x) < 1e6 else format(x, f"z{form}")
    return text.replace("e+0", "e").replace("e-0", "e-").replace("-", "\N{MINUS SIGN}")


def correlation(r: Any) -> str:
    """An arc's r in a few characters."""
    if isinstance(r, float):
        return number(r, ".2f")
    return "?" if r is None else "varies" if is_varying(r) else "random"
