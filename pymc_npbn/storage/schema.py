"""Version 1 of the model file, to and from a specification."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, JsonValue, Tag

from pymc_npbn.copulas import FAMILIES, Family, get_family
from pymc_npbn.errors import about
from pymc_npbn.limits import MAX_NODES
from pymc_npbn.margins import QuantileScale
from pymc_npbn.spec.correlation import CorrelationTable, is_random
from pymc_npbn.spec.formula import make_function
from pymc_npbn.spec.graph import Arc, Graph
from pymc_npbn.storage.margins import MarginRecord, Record, describe

FORMAT, VERSION = "pymc-npbn", 1


class FamilyRecord(Record):
    family: str
    options: dict[str, JsonValue] = Field(default_factory=dict)


class CorrelationTableRecord(Record):
    knots: dict[str, list[float]]
    values: list[JsonValue]


def _form(value: Any) -> str:
    return "object" if isinstance(value, dict) else "plain"


type Copula = Annotated[
    Annotated[str, Tag("plain")] | Annotated[FamilyRecord, Tag("object")], Discriminator(_form)
]
type Correlation = Annotated[
    Annotated[float | None, Tag("plain")] | Annotated[CorrelationTableRecord, Tag("object")],
    Discriminator(_form),
]


class NodeRecord(Record):
    name: str
    margin: MarginRecord | None = None
    formula: str | None = None

    def add_to(self, graph: Graph) -> None:
        with about(f"node {self.name!r}"):
            if self.formula is None:
                margin = self.margin.margin() if self.margin else QuantileScale()
            elif self.margin:
                raise ValueError("a node has a margin or a formula, not both")
            else:
                function = make_function(self.name, self.formula, None, graph.names, graph.margins)
        if self.formula is None:
            graph.add_node(self.name, margin)
        else:
            graph.add_function(function)


class ArcRecord(Record):
    parent: str
    child: str
    r: Correlation
    copula: Copula | None = None
    standard_error: Annotated[float, Field(ge=0)] | None = None

    def add_to(self, graph: Graph) -> None:
        with about(f"arc {self.parent!r} -> {self.child!r}"):
            r = self.r
            table = isinstance(r, CorrelationTableRecord) and CorrelationTable(r.knots, r.values)
            family = None if self.copula is None else _family(self.copula)
        graph.add_arc(self.parent, self.child, table or r, family, self.standard_error)


class NetworkRecord(Record):
    """A pymc-npbn model file."""

    format: Literal["pymc-npbn"]
    version: Literal[1]
    copula: Copula = "gaussian"
    nodes: list[NodeRecord] = Field(max_length=MAX_NODES)
    arcs: list[ArcRecord] = Field(default_factory=list)

    def graph(self) -> Graph:
        with about("copula"):
            graph = Graph(_family(self.copula))
        for key, records in [("nodes", self.nodes), ("arcs", self.arcs)]:
            for k, record in enumerate(records):  # type: ignore[var-annotated, arg-type]
                with about(f"{key}[{k}]"):
                    record.add_to(graph)
        return graph


def _family(copula: str | FamilyRecord) -> Family:
    if isinstance(copula, str):
        return get_family(copula)
    return get_family(copula.family, **copula.options)


def describe_graph(graph: Graph) -> dict[str, Any]:
    """A specification as JSON data. What cannot be saved is an error that names its place."""
    nodes = [_describe_node(graph, name) for name in graph.names]
    arcs = [_describe_arc(arc, graph.default_family) for arc in graph.arcs]
    copula = _describe_family(graph.default_family)
    return {"format": FORMAT, "version": VERSION, "copula": copula, "nodes": nodes, "arcs": arcs}


def _describe_node(graph: Graph, name: str) -> dict[str, Any]:
    with about(f"node {name!r}"):
        if name in graph.margins:
            margin = describe(graph.margins[name])
            return {"name": name, "margin": margin} if margin else {"name": name}
        if (formula := graph.functions[name].formula) is None:
            raise ValueError("a Python callable cannot be saved; write it as a formula")
        return {"name": name, "formula": formula}


def _describe_arc(arc: Arc, default: Family) -> dict[str, Any]:
    entry = {"parent": arc.parent, "child": arc.child, "r": arc.r}
    with about(arc.subject):
        if isinstance(arc.r, CorrelationTable):
            knots = {name: axis.tolist() for name, axis in arc.r.knots.items()}
            entry["r"] = {"knots": knots, "values": arc.r.r.tolist()}
        elif is_random(arc.r):
            raise ValueError("its r is a PyMC variable, which cannot be saved")
        elif callable(arc.r):
            raise ValueError("its r is a Python callable; a CorrelationTable can be saved")
        if (copula := _describe_family(arc.family)) != _describe_family(default):
            entry["copula"] = copula
    if arc.standard_error is not None and 0 <= arc.standard_error < float("inf"):
        entry["standard_error"] = float(arc.standard_error)
    return entry


def _describe_family(family: Family) -> str | dict[str, Any]:
    if FAMILIES.get(family.name) is not type(family):
        raise ValueError(f"the copula {family} is Python code, which cannot be saved")
    options = family.options()
    return {"family": family.name, "options": options} if options else family.name
