"""Networks from and to the forms in which other tools hold them."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from pymc_npbn.copulas import Family
from pymc_npbn.errors import about
from pymc_npbn.io.reading import read_table
from pymc_npbn.margins import Empirical
from pymc_npbn.margins.named import scipy_family
from pymc_npbn.network import Network
from pymc_npbn.spec.graph import Function

if TYPE_CHECKING:
    import networkx as nx


def _with_nodes(names: Sequence[str], margins: Any, copula: str | Family) -> Network:
    """A network without arcs. ``margins`` maps names to margins, or is a table of data."""
    net = Network(copula)
    for name in names:
        with about(f"node {name!r}"):
            if isinstance(margins, pd.DataFrame):
                if name not in margins:
                    raise ValueError("the data have no such column")
                margin: Any = Empirical(margins[name])
            else:
                margin = (margins or {}).get(name)
        net.add_node(name, margin)
    return net


def from_arc_table(
    arcs: pd.DataFrame | str | PathLike[str],
    margins: Mapping[str, Any] | pd.DataFrame | None = None,
    copula: str | Family = "gaussian",
) -> Network:
    """Build a network from a table with one row per arc.

    Parameters
    ----------
    arcs
        A frame or a file with the columns ``parent``, ``child`` and ``r``. Each child's rows are
        in conditioning order, unless a column ``order`` numbers them. A column ``copula`` may name
        an arc's family. A blank r is left to be set later. Other columns are ignored.
    margins
        Margins by node, or data from which to make empirical ones.
    copula
        The family of the arcs that name none.

    Examples
    --------
    >>> arcs = pd.DataFrame({"parent": ["a", "b"], "child": ["c", "c"], "r": [0.7, -0.2]})
    >>> from_arc_table(arcs).required_correlations()
    ['r(c, a)', 'r(c, b | a)']
    """
    table = read_table(arcs) if isinstance(arcs, str | PathLike) else pd.DataFrame(arcs)
    table = table.rename(columns=lambda name: str(name).strip().lower())
    for column in ("parent", "child", "r"):
        if list(table.columns).count(column) != 1:
            found = ", ".join(table.columns)
            raise ValueError(f"a table of arcs needs one column {column!r}; it has {found}")
    for name in ("parent", "child", "order"):
        if name in table and (blank := table[name].isna().to_numpy()).any():
            raise ValueError(f"row {blank.argmax() + 1} of the arcs has no {name}")
    table = table.astype({"parent": str, "child": str})
    names = list(dict.fromkeys(table[["parent", "child"]].to_numpy().ravel()))
    if isinstance(margins, Mapping):
        names = list(dict.fromkeys([*margins, *names]))
    if "order" in table:
        with about("column 'order'"):
            table["order"] = pd.to_numeric(table["order"])
            for child in table["child"][table.duplicated(["child", "order"])]:
                raise ValueError(f"two arcs into {child!r} have the same number")
        table = table.sort_values("order", kind="stable")
    with about("column 'r'"):
        table["r"] = pd.to_numeric(table["r"])

    net = _with_nodes(names, margins, copula)
    for row in table.reindex(columns=["parent", "child", "r", "copula"]).itertuples(index=False):
        parent, child, r, family = (None if pd.isna(cell) else cell for cell in row)
        family = family.strip().lower() if isinstance(family, str) else family
        net.add_arc(str(parent), str(child), r, family)
    return net


def from_banshee(
    parent_cell: Sequence[Sequence[int]],
    correlations: Sequence[Sequence[float]],
    names: Sequence[str] | None = None,
    *,
    data: pd.DataFrame | None = None,
    distributions: Sequence[str] | None = None,
    parameters: Sequence[Sequence[float]] | None = None,
) -> Network:
    """Build a Gaussian network from PyBanshee's lists.

    Parameters
    ----------
    parent_cell
        For each node, the positions of its parents, counted from 0, in conditioning order.
    correlations
        The conditional rank correlations, in the same shape.
    names
        The nodes' names. By default the columns of ``data``, or else x0, x1 and so on.
    data
        One column per node, in the nodes' order, for empirical margins.
    distributions, parameters
        Instead of ``data``: each node's family in `scipy.stats`, and its arguments in order.

    Examples
    --------
    >>> from_banshee([[], [0], [1, 0]], [[], [0.5], [0.3, 0.1]]).required_correlations()
    ['r(x1, x0)', 'r(x2, x1)', 'r(x2, x0 | x1)']
    """
    size = len(parent_cell)
    if isinstance(correlations, pd.DataFrame):
        raise TypeError("correlations must be lists; to estimate them from data, use fit")
    if (distributions is None) != (parameters is None) or (distributions and data is not None):
        raise ValueError("give either data, or both distributions and parameters")
    columns = None if data is None else [str(name) for name in data.columns]
    names = list(names) if names is not None else columns or [f"x{k}" for k in range(size)]
    lists = {"correlations": correlations, "names": names, "data": columns}
    for key, items in (lists | {"distributions": distributions, "parameters": parameters}).items():
        if items is not None and len(items) != size:
            raise ValueError(f"parent_cell has {size} nodes, but {key} has {len(items)}")

    net = _with_nodes(names, None if data is None else data.set_axis(names, axis=1), "gaussian")
    for name, family, arguments in zip(names, distributions or (), parameters or (), strict=False):
        with about(f"node {name!r}"):
            frozen = scipy_family(family)(*arguments)
        net.set_margin(name, frozen)
    for child, parents, values in zip(names, parent_cell, correlations, strict=True):
        if len(parents) != len(values):
            raise ValueError(f"node {child!r}: {len(parents)} parents, {len(values)} correlations")
        for parent, r in zip(parents, values, strict=True):
            if parent not in range(size):
                raise ValueError(f"node {child!r}: parent {parent!r} is not from 0 to {size - 1}")
            net.add_arc(names[int(parent)], child, r)
    return net


def to_networkx(net: Network) -> "nx.DiGraph":
    """The network as a directed graph, which `from_networkx` turns back.

    A node has a ``margin`` or a ``formula``. An arc has ``r``, ``copula`` and ``order``, its place
    among the child's parents from 0. An edge into a functional node has no attributes.
    """
    import networkx as nx

    spec = net.graph
    graph = nx.DiGraph(copula=spec.default_family)
    for name in spec.names:
        if name in spec.margins:
            graph.add_node(name, margin=spec.margins[name])
        else:
            function = spec.functions[name]
            graph.add_node(name, formula=function.formula or function)
            graph.add_edges_from((source, name) for source in function.inputs)
    for arc in spec.arcs:
        graph.add_edge(arc.parent, arc.child, r=arc.r, copula=arc.copula, order=len(arc.given))
        if arc.standard_error is not None:
            graph.edges[arc.parent, arc.child]["standard_error"] = arc.standard_error
    return graph


def from_networkx(graph: "nx.DiGraph", copula: str | Family | None = None) -> Network:
    """Build a network from a directed graph with the attributes that `to_networkx` writes.

    All are optional. Without ``order``, a child's parents are in the order of its edges.
    ``copula`` is the family of the arcs that name none.
    """
    if not graph.is_directed() or graph.is_multigraph():
        raise TypeError(f"a network needs a networkx.DiGraph, got a {type(graph).__name__}")
    net = Network(copula or graph.graph.get("copula", "gaussian"))
    formulas = dict(graph.nodes(data="formula"))
    for node, formula in formulas.items():
        if formula is None:
            net.add_node(str(node), graph.nodes[node].get("margin"))
        elif isinstance(formula, Function):
            net.graph.add_function(formula)
        else:
            net.add_function(str(node), formula)
    for child in (node for node, formula in formulas.items() if formula is None):
        edges = list(graph.pred[child].items())
        if orders := {edge["order"] for _, edge in edges if "order" in edge}:
            if len(orders) < len(edges):
                raise ValueError(f"node {child!r}: each of its arcs needs an order of its own")
            edges.sort(key=lambda item: item[1]["order"])
        for parent, edge in edges:
            details = map(edge.get, ("r", "copula", "standard_error"))
            net.graph.add_arc(str(parent), str(child), *details)
    return net
