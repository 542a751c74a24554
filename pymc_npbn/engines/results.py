"""Draws in the form that ArviZ reads."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from pymc_npbn.spec.graph import Graph, variable_name

if TYPE_CHECKING:
    from xarray import Dataset


def posterior_group(
    graph: Graph, columns: Mapping[str, np.ndarray], chains: int, attributes: Mapping[str, Any]
) -> "Dataset":
    """One (chain, draw) variable per node, from its encoded draws, chain after chain.

    ArviZ fails on a variable of text but passes over a coordinate, which is read in the same way.
    So a node with labels is a coordinate.
    """
    import xarray as xr

    variables: dict[str, Any] = {}
    coordinates: dict[str, Any] = {"chain": np.arange(chains)}
    for name in graph.names:
        margin, x = graph.margins.get(name), columns[name].reshape(chains, -1)
        coordinates["draw"] = np.arange(x.shape[1])
        kind = coordinates if getattr(margin, "labels", None) else variables
        kind[variable_name(name)] = ("chain", "draw"), x if margin is None else margin.decode(x)
    common = {"inference_library": "pymc_npbn", "sample_dims": ["chain", "draw"]}
    return xr.Dataset(variables, coordinates, {**common, **attributes})


def encoded_columns(graph: Graph, group: Any) -> dict[str, np.ndarray]:
    """The inverse of `posterior_group`."""
    columns = {name: group[variable_name(name)].to_numpy().ravel() for name in graph.names}
    return columns | {name: margin.encode(columns[name]) for name, margin in graph.margins.items()}
