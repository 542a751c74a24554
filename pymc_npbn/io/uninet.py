"""UniNet's networks, which are SQLite databases."""

import re
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from pymc_npbn.errors import about
from pymc_npbn.margins import Empirical, Margin, QuantileScale
from pymc_npbn.spec.graph import Graph

_PROBABILISTIC = 1  # in Nodes.NodeType
_FROM_SAMPLE = re.compile(r"<type>\s*8\s*</type>")  # in RandomVariable.distribution
_OTHER_PARTS = {
    "Udf": "user-defined function",
    "FuncNodeUdf": "formula",
    "TreeNode": "dependence tree node",
    "VineNode": "vine node",
    "SuperNodes": "super node",
}


def read_uninet(path: Path, partial: bool) -> Graph:
    """The belief net in a UniNet file. Whatever else is there is named, never dropped."""
    from pymc_npbn.storage.files import check_size

    with about(str(path)):
        check_size(path.stat().st_size)
        try:
            address = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
            with closing(sqlite3.connect(address, uri=True)) as database:
                graph, unsupported = _read(_Tables(database))
        except sqlite3.Error as error:
            raise ValueError(f"not a readable UniNet file: {error}") from error
        if unsupported and not partial:
            raise ValueError(
                f"not supported: {'; '.join(unsupported)}. load(path, partial=True) opens the rest"
            )
    if unsupported:
        warnings.warn(f"{path}: left out {'; '.join(unsupported)}", stacklevel=3)
    return graph


class _Tables:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        # Only stored tables are read: a view is a query, which could run for ever.
        stored = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        self.names = {name for (name,) in database.execute(stored)}

    def rows(self, table: str, columns: str, order: str = "1") -> list[Any]:
        if table not in self.names:
            raise ValueError(f"not a UniNet file: it has no table {table}")
        return self._database.execute(f"SELECT {columns} FROM {table} ORDER BY {order}").fetchall()


def _read(tables: _Tables) -> tuple[Graph, list[str]]:
    graph, unsupported = Graph(), []
    described = tables.rows("RandomVariable", "name, distribution, sample, sample_size")
    variables = {name: rest for name, *rest in described}
    nodes = tables.rows("Nodes", "NodeID, NodeType, NodeName, NodeRandVarName")
    names: dict[int, str | None] = {}
    for number, kind, name, variable in nodes:
        names[number] = name if kind == _PROBABILISTIC else None
        if kind != _PROBABILISTIC:
            unsupported.append(f"functional node {name!r}")
            continue
        with about(f"node {name!r}"):
            if variable not in variables:
                raise ValueError(f"its random variable {variable!r} is missing")
            margin = _margin(*variables[variable])
        if margin is None:
            unsupported.append(f"the distribution of node {name!r}, which is not a sample")
        graph.add_node(name, margin or QuantileScale())
    unused = variables.keys() - {variable for *_, variable in nodes}
    unsupported += [
        f"random variable {name!r}, which is no node" for name in sorted(unused, key=str)
    ]
    for table, part in _OTHER_PARTS.items():
        if table in tables.names:
            column = "DISTINCT SuperNodeName" if table == "SuperNodes" else "DISTINCT Name"
            unsupported += [f"{part} {name!r}" for (name,) in tables.rows(table, column)]
    return graph, unsupported + _add_arcs(graph, tables, names)


def _margin(description: Any, sample: Any, size: Any) -> Margin | None:
    if not _FROM_SAMPLE.search(str(description)):
        return None
    if not isinstance(sample, bytes) or len(sample) / 4 != size:
        raise ValueError(f"its sample does not hold the {size} values that it should")
    # Going through text restores the data's decimals, which single precision had rounded.
    return Empirical(np.frombuffer(sample, "<f4").astype(str).astype(float))


def _add_arcs(graph: Graph, tables: _Tables, names: dict[int, str | None]) -> list[str]:
    """Add the arcs in conditioning order, and name those that cannot be added."""
    columns = "DIPParentNodeID, DIPNodeID, DIPCorrCoeff"
    arcs = tables.rows("DependenceInfoProbNodes", columns, "DIPNodeID, DIPParentIndex")
    valued = {(parent, child) for parent, child, _ in arcs}
    drawn = tables.rows("Arcs", "ArcParentNodeID, ArcChildNodeID") if "Arcs" in tables.names else []
    unsupported = []
    for parent, child, r in arcs + [(*ends, None) for ends in drawn if ends not in valued]:
        if parent not in names or child not in names:
            raise ValueError(f"the arc from node {parent} to node {child} lacks one of them")
        source, target = names[parent], names[child]
        if source and target:
            graph.add_arc(source, target, r)
        elif target:
            unsupported.append(f"the arc from a functional node to {target!r}")
    return unsupported
