"""Pictures of dependence: one copula's density, and the rank correlation matrices."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pymc_npbn.copulas import Family, get_family
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plots import style
from pymc_npbn.spec.graph import Arc

MAX_NAMED, MAX_NUMBERED = 60, 12
TITLES = {"ERC": "data (ERC)", "NRC": "normal scores of the data (NRC)", "BNRC": "network (BNRC)"}


def copula(
    copula: str | Family | Arc,
    r: float | None = None,
    *,
    scale: Literal["quantile", "normal"] = "quantile",
    surface: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw a copula's density.

    Parameters
    ----------
    copula, r
        A family and its rank correlation, or one of a network's arcs.
    scale
        The unit square, or standard normal margins, on which the tails are easier to compare.
    surface
        Whether to draw in three dimensions; ``ax`` must then be 3D axes.
    """
    if scale not in ("quantile", "normal"):
        raise ValueError(f"scale must be 'quantile' or 'normal', got {scale!r}")
    if isinstance(copula, Arc):
        family, ends, r = copula.family, [copula.parent, copula.child], copula.r if r is None else r
    else:
        family, ends = get_family(copula), ["parent", "child"]
    if not isinstance(r, int | float | np.number) or not -1 < r < 1:
        raise ValueError(f"a density needs r as a number strictly between -1 and 1, got {r!r}")

    cells = 100 if surface else 400
    grid = (np.arange(cells) + 0.5) / cells
    grid = grid if scale == "quantile" else 7 * grid - 3.5
    x, y = np.meshgrid(grid, grid)
    form = Prob.of if scale == "quantile" else Prob.from_score
    with np.errstate(all="ignore"):
        log_density = family.at(float(r)).log_density(form(y.ravel()), form(x.ravel()))
    density = np.exp(log_density + np.zeros(x.size)).reshape(x.shape)
    if scale == "normal":
        density *= np.exp(-(x * x + y * y) / 2) / (2 * np.pi)
    # Many densities are unbounded in a corner, which would leave the rest in one colour.
    top = np.quantile(density[density > 0], 0.995)

    if ax is None:
        ax = style.new_axes(5, 4.2, subplot_kw={"projection": "3d" if surface else None})
    if surface:
        _surface(ax, x, y, np.minimum(density, 2 * top))
    else:
        image = ax.pcolormesh(x, y, density, cmap="Blues", vmin=0, vmax=top, rasterized=True)
        ax.set_aspect("equal")
        extend = "max" if density.max() > 1.01 * top else "neither"
        ax.figure.colorbar(image, ax=ax, label="density", extend=extend, shrink=0.9)
        if family.smooth and np.ptp(density) > 1e-6:
            levels = top * np.array([0.01, 0.03, 0.1, 0.2, 0.4, 0.7])
            ax.contour(x, y, density, levels, colors=style.INK, linewidths=0.5)
    unit = "quantile" if scale == "quantile" else "normal score"
    ax.set_xlabel(f"{ends[0]} ({unit})", **style.PLAIN)
    ax.set_ylabel(f"{ends[1]} ({unit})", **style.PLAIN)
    ax.set_title(f"{style.clipped(repr(family), 40)}, r = {style.number(r)}", **style.PLAIN)
    return ax


def _surface(ax: Any, x: np.ndarray, y: np.ndarray, density: np.ndarray) -> None:
    if ax.name != "3d":
        raise ValueError("a surface needs axes made with projection='3d'")
    ax.plot_surface(x, y, density, rstride=1, cstride=1, color="#7db4e0", antialiased=False)
    ax.view_init(35, -70)
    ax.set_zlabel("density")
    ax.set_box_aspect(None, zoom=0.88)


def rank_matrices(source: Any, *, ax: Axes | Sequence[Axes] | None = None) -> Figure:
    """Draw rank correlation matrices side by side, on one colour scale.

    Parameters
    ----------
    source
        A network; a report from `validate`, in which ERC against NRC shows what a Gaussian copula
        misses and NRC against BNRC what the graph misses; or any matrices by title.
    ax
        One axes per matrix.
    """
    if isinstance(source, Mapping):
        matrices = dict(source)
    elif hasattr(source, "erc"):
        matrices = {"ERC": source.erc, "NRC": source.nrc, "BNRC": source.bnrc}
    else:
        matrices = {"BNRC": source.rank_correlation()}
    names = [str(name) for matrix in matrices.values() for name in matrix.index]
    size = max(map(len, matrices.values()))
    if ax is None:
        side = np.clip(0.4 * size if size <= MAX_NUMBERED else 0.22 * size, 2.6, 8)
        margin = 0.5 + min(max(style.text_width(name, 8) for name in names), 1.5)
        shape = (side * len(matrices) + margin + 0.9, side + margin)
        ax = style.new_axes(*shape, ncols=len(matrices))
    axes = list(np.ravel(np.array(ax, object)))
    if len(axes) != len(matrices):
        raise ValueError(f"ax must hold {len(matrices)} axes, one per matrix, not {len(axes)}")
    first = next(iter(matrices.values()))
    for axis, (title, matrix) in zip(axes, matrices.items(), strict=True):
        _heatmap(axis, matrix)
        axis.tick_params(labelleft=axis is axes[0] or not matrix.index.equals(first.index))
        axis.set_title(TITLES.get(title, title), fontsize="medium", **style.PLAIN)
    figure = axes[0].figure
    figure.colorbar(axes[0].images[-1], ax=axes, label="rank correlation", shrink=0.8, pad=0.02)
    return figure


def _heatmap(ax: Axes, matrix: pd.DataFrame) -> None:
    ax.imshow(matrix, cmap="RdBu", vmin=-1, vmax=1, interpolation="nearest")
    if len(matrix) <= MAX_NAMED:
        names = [style.clipped(str(name), 24) for name in matrix.index]
        ax.set_xticks(range(len(names)), names, rotation=90, size=8, **style.PLAIN)
        ax.set_yticks(range(len(names)), names, size=8, **style.PLAIN)
        ax.tick_params(length=0)
    if len(matrix) <= MAX_NUMBERED:
        for (row, column), r in np.ndenumerate(matrix.to_numpy()):
            colour = "white" if abs(r) > 0.6 else style.INK
            if row != column:
                ax.text(column, row, style.correlation(r), size=7, c=colour, **style.CENTRED)
