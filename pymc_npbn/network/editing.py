"""Building and editing a network."""

from collections.abc import Callable, Sequence
from typing import Any, Self

from pymc_npbn.copulas import Family
from pymc_npbn.errors import about
from pymc_npbn.margins import Margin, as_margin
from pymc_npbn.plan import Plan, compile_plan
from pymc_npbn.plan.approximate import Memory
from pymc_npbn.spec.correlation import is_random, is_varying
from pymc_npbn.spec.formula import make_function
from pymc_npbn.spec.graph import Arc, Graph


class Editable:
    """A specification, and its plan, which is compiled on demand and dropped on each edit."""

    def __init__(self, copula: str | Family = "gaussian") -> None:
        self._graph = Graph(copula)
        self._plan: Plan | None = None
        self._memory: Memory = {}

    @classmethod
    def from_graph(cls, graph: Graph, memory: Memory | None = None) -> Self:
        """Wrap a specification, with any approximations that were already made for it."""
        net = cls()
        net._graph, net._memory = graph, dict(memory or {})
        return net

    @property
    def graph(self) -> Graph:
        """The specification. Read it only: edit through the network's methods."""
        return self._graph

    @property
    def plan(self) -> Plan:
        """The compiled network, which is kept until the next edit."""
        if self._plan is None:
            self._plan = compile_plan(self._graph, self._memory)
        return self._plan

    @property
    def nodes(self) -> list[str]:
        """The nodes' names, in the order added."""
        return self._graph.names

    @property
    def arcs(self) -> list[Arc]:
        """The arcs, in the order added: records with parent, child, r, copula and given."""
        return self._graph.arcs

    @property
    def margins(self) -> dict[str, Margin]:
        """The margin of each node that is not a function."""
        return dict(self._graph.margins)

    def add_node(self, name: str, margin: Any = None) -> None:
        """Add a node.

        Parameters
        ----------
        name
            Any text that is not yet a node.
        margin
            A SciPy or PreliZ distribution, a PyMC ``.dist()``, an `Empirical` or an `Ordinal`.
            Without one the node is on the quantile scale.
        """
        self._graph.add_node(name, _margin(name, margin))
        self._plan = None

    def add_function(
        self, name: str, formula: str | Callable[..., Any], inputs: Sequence[str] | None = None
    ) -> None:
        """Add a node that is computed from others.

        Parameters
        ----------
        formula
            Text such as ``"strength - load"``, or a callable.
        inputs
            The nodes to pass to a callable, in order. By default its parameters name them.
        """
        with about(f"node {name!r}"):
            function = make_function(name, formula, inputs, self.nodes, self.margins)
        self._graph.add_function(function)
        self._plan = None

    def set_margin(self, name: str, margin: Any) -> None:
        """Replace a node's margin. The correlations keep their meaning."""
        self._graph.set_margin(name, _margin(name, margin))
        self._plan = None

    def add_arc(
        self, parent: str, child: str, r: Any = None, copula: str | Family | None = None
    ) -> None:
        """Add an arc, conditioned on the parents that the child already has.

        Parameters
        ----------
        parent, child
            Existing nodes.
        r
            Their rank correlation given those earlier parents: a number in [-1, 1], a PyMC
            variable, a `CorrelationTable`, or a NumPy function of ``q``, where ``q[name]`` is an
            earlier parent's quantile. Leave it out to supply it later with `set_arc`.
        copula
            The family, if not the network's.
        """
        self._graph.add_arc(parent, child, r, copula)
        self._plan = None

    def set_arc(
        self, parent: str, child: str, r: Any = None, copula: str | Family | None = None
    ) -> None:
        """Change an arc's r or family. It keeps its place in the conditioning order."""
        self._graph.set_arc(parent, child, r, copula)
        self._plan = None

    def remove_arc(self, parent: str, child: str) -> None:
        """Remove an arc. The other correlations keep their values."""
        self._graph.remove_arc(parent, child)
        self._plan = None

    def remove_node(self, name: str) -> None:
        """Remove a node and its arcs. The other correlations keep their values."""
        self._graph.remove_node(name)
        self._plan = None

    def copy(self) -> Self:
        """A network that can be edited without changing this one."""
        return self.from_graph(self._graph.copy(), self._memory)

    __copy__ = copy

    def required_correlations(self) -> list[str]:
        """The correlations that the graph needs, such as ``r(load, rest | duty)``."""
        graph = self._graph
        return [arc.label for name in graph.order() for arc in graph.arcs_into(name)]

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_plan": None, "_memory": {}}

    def __repr__(self) -> str:
        graph = self._graph
        lines = [f"Network of {len(self.nodes)} nodes and {len(self.arcs)} arcs"]
        lines += [f"  {name} ~ {margin}" for name, margin in graph.margins.items()]
        lines += [f"  {f.name} = {f.formula or 'callable'}" for f in graph.functions.values()]
        lines += [f"  {arc.label} = {_show(arc.r)}, {arc.family}" for arc in self.arcs]
        return "\n".join(lines)


def _show(r: Any) -> str:
    if isinstance(r, float):
        return f"{r:.4g}"
    return "?" if r is None else "varying" if is_varying(r) else f"random ({r})"


def _margin(name: str, distribution: Any) -> Margin:
    with about(f"node {name!r}"):
        if is_random(distribution):
            from pymc_npbn.bayes.margins import pymc_margin

            return pymc_margin(distribution)
        return as_margin(distribution)
