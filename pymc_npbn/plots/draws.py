"""Draws of a network's nodes, as the floats that pictures are made from."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pymc_npbn.errors import about
from pymc_npbn.margins import Margin
from pymc_npbn.spec.evidence import Point, resolve
from pymc_npbn.spec.graph import variable_name

if TYPE_CHECKING:
    from pymc_npbn.network import Network

type Draws = dict[str, np.ndarray]

PRIOR_DRAWS = 20_000


def chosen(net: "Network", nodes: Sequence[str] | str | None, limit: int) -> list[str]:
    """The nodes to draw: all of them by default, and no more than a picture can show."""
    names = net.nodes if nodes is None else [nodes] if isinstance(nodes, str) else list(nodes)
    net.graph.require(names)
    if not names:
        raise ValueError("there are no nodes to draw")
    if len(names) > limit:
        raise ValueError(f"this picture shows at most {limit} nodes, not {len(names)}: choose some")
    return list(dict.fromkeys(names))


def encoded(net: "Network", result: Any, names: Sequence[str]) -> Draws:
    """The draws of those of ``names`` that a DataTree, a Dataset or a DataFrame holds."""
    if hasattr(result, "children") and "posterior" in result.children:
        result = result["posterior"]
    if not isinstance(result, pd.DataFrame) and not hasattr(result, "data_vars"):
        raise TypeError(
            "posterior must be the result of condition or pm.sample, or a DataFrame of draws, "
            f"not a {type(result).__name__}; pass evidence as given="
        )
    draws = {}
    for name in names:
        if (key := name if name in result else variable_name(name)) not in result:
            continue
        values, margin = np.ravel(result[key]), net.graph.margins.get(name)
        with about(f"node {name!r}"):
            # In PyMC's results a label appears as its position, which is its code already.
            if margin is None or (margin.labels and values.dtype.kind in "iuf"):
                draws[name] = values.astype(float)
            else:
                draws[name] = margin.encode(values)
    if not draws:
        raise ValueError("the posterior holds none of these nodes")
    return draws


def prior(net: "Network", names: Sequence[str], random_seed: Any, n: int = PRIOR_DRAWS) -> Draws:
    """Draws without evidence."""
    return encoded(net, net.sample(n, random_seed=random_seed), names)


def updated(
    net: "Network",
    names: Sequence[str],
    posterior: Any,
    given: Mapping[str, Any] | None,
    do: Mapping[str, Any] | None,
    random_seed: Any,
) -> Draws:
    """The draws of ``posterior``, else draws given the evidence, else none."""
    if posterior is None and (given or do):
        posterior = net.condition(given, do=do, draws=2500, random_seed=random_seed)
    if posterior is None:
        return {}
    found = encoded(net, posterior, names)
    size = len(next(iter(found.values())))
    # PyMC leaves observed nodes out of its posterior.
    absent = {n: x for n, x in {**(given or {}), **(do or {})}.items() if n not in found}
    for name, item in resolve(net.graph, absent).items():
        if isinstance(item, Point):
            found[name] = np.full(size, item.value)
    return {name: found[name] for name in names if name in found}


def quantiles(
    margin: Margin | None, prior: np.ndarray, x: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Values on the scale of the margin, or else of draws. Ties spread over their share of it."""
    if margin is None:
        ordered = np.sort(prior)
        low, high = (ordered.searchsorted(x, side) / len(prior) for side in ("left", "right"))
    else:
        low, high = margin.below(x).lower, margin.up_to(x).lower
    return low + (high - low) * rng.random(len(x))
