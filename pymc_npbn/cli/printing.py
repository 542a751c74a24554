"""Results as plain text."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_npbn.network import Network
from pymc_npbn.spec.correlation import is_varying

LEVELS = {"5%": 0.05, "50%": 0.5, "95%": 0.95}


def print_table(table: pd.DataFrame, index: bool = True) -> None:
    """Print every row and column in full, with five significant digits."""
    print(table.map(_cell).to_string(index=index))


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:z.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:z.5g}"
    return str(value)


def print_arcs(net: Network) -> None:
    """Print each arc's correlation and family, child by child in conditioning order."""
    print(f"{len(net.nodes)} nodes and {len(net.arcs)} arcs")
    rows = [
        {
            "parent": arc.parent,
            "child": arc.child,
            "given": ", ".join(arc.given) if len(arc.given) < 4 else f"the {len(arc.given)} above",
            "r": "?" if arc.r is None else "varies" if is_varying(arc.r) else f"{arc.r:z.3f}",
            "std. error": None if arc.standard_error is None else f"{arc.standard_error:.3f}",
            "copula": repr(arc.family),
        }
        for name in net.graph.order()
        for arc in net.graph.arcs_into(name)
    ]
    if rows:
        print_table(pd.DataFrame(rows).dropna(axis=1, how="all"), index=False)


def print_draws(net: Network, draws: pd.DataFrame) -> None:
    """Print each node's mean, spread and quantiles, and the shares of labelled levels."""
    rows, shares, margins = {}, [], net.margins
    for name, column in draws.items():
        if labels := getattr(margins.get(name), "labels", None):
            codes = margins[name].encode(column).astype(int)
            share = np.bincount(codes, minlength=len(labels)) / len(codes)
            parts = (f"{label} {p:.1%}" for label, p in zip(labels, share, strict=True))
            shares.append(f"{name}: {', '.join(parts)}")
        else:
            x = column.astype(float)
            quantiles = {key: x.quantile(q, interpolation="nearest") for key, q in LEVELS.items()}
            rows[name] = {"mean": x.mean(), "sd": x.std() * (x.nunique() > 1), **quantiles}
    if rows:
        print_table(pd.DataFrame(rows).T)
    for line in shares:
        print(line)
