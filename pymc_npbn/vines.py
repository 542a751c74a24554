"""Regular vines as networks. Every parent conditional of a vine is exact.

A vine's edge is undirected, and becomes an arc towards whichever of its two nodes is sampled later.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_npbn.copulas import Family, Student, get_family
from pymc_npbn.copulas.gaussian import pearson_from_rank, rank_from_pearson
from pymc_npbn.errors import about
from pymc_npbn.network import Network
from pymc_npbn.spec.graph import Arc
from pymc_npbn.spec.vine import trees

type Nodes = Sequence[str] | Mapping[str, Any]
type Trees = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class _Edge:
    ends: tuple[str, str]
    given: frozenset[str]
    r: Any
    copula: str | Family | None = None

    def __str__(self) -> str:
        given = f" | {', '.join(sorted(self.given))}" if self.given else ""
        return f"edge ({', '.join(self.ends)}{given})"


def dvine(nodes: Nodes, correlations: Trees, copula: str | Family = "gaussian") -> Network:
    """A D-vine: the nodes lie on a path, and each pair is conditioned on the nodes between them.

    Parameters
    ----------
    nodes
        The names along the path, or a mapping from them to their margins.
    correlations
        One list per tree: ``[[r(1,2), r(2,3), r(3,4)], [r(1,3|2), r(2,4|3)], [r(1,4|2,3)]]``.
        Leaving out the last trees truncates the vine. An entry is anything that
        `Network.add_arc` takes as r, or a pair ``(r, copula)``.
    copula
        The family of the edges that name none.

    Examples
    --------
    >>> dvine(["a", "b", "c"], [[0.7, 0.4], [(-0.2, "frank")]]).required_correlations()
    ['r(b, a)', 'r(c, b)', 'r(c, a | b)']
    """
    return _from_trees(nodes, correlations, copula, lambda tree, k: range(k, k + tree + 1))


def cvine(nodes: Nodes, correlations: Trees, copula: str | Family = "gaussian") -> Network:
    """A canonical vine: tree k joins node k to each later node, given the nodes before it.

    Parameters
    ----------
    nodes
        The names, roots first, or a mapping from them to their margins.
    correlations
        One list per tree: ``[[r(1,2), r(1,3), r(1,4)], [r(2,3|1), r(2,4|1)], [r(3,4|1,2)]]``,
        with entries as for `dvine`.
    copula
        The family of the edges that name none.

    Examples
    --------
    >>> cvine(["a", "b", "c"], [[0.7, 0.4], [-0.2]]).required_correlations()
    ['r(b, a)', 'r(c, a)', 'r(c, b | a)']
    """
    return _from_trees(nodes, correlations, copula, lambda tree, k: range(tree, -1, -1))


def _from_trees(
    nodes: Nodes, correlations: Trees, copula: str | Family, others: Callable[[int, int], range]
) -> Network:
    """``others`` places an edge's earlier end, and then the nodes that it is conditioned on."""
    names, edges = list(nodes), []
    if len(correlations) >= max(len(names), 1):
        raise ValueError(f"a vine on {len(names)} nodes cannot have {len(correlations)} trees")
    for tree, entries in enumerate(correlations):
        size = len(names) - tree - 1
        if not hasattr(entries, "__len__") or len(entries) != size:
            raise ValueError(
                f"tree {tree + 1} needs a list of {size} correlations, got {entries!r}"
            )
        for k, entry in enumerate(entries):
            first, *given = (names[j] for j in others(tree, k))
            r_and_copula = entry if isinstance(entry, tuple | list) else [entry]
            edges.append((first, names[k + tree + 1], given, *r_and_copula))
    return regular_vine(edges, copula, nodes)


def regular_vine(
    edges: Iterable[Sequence[Any]], copula: str | Family = "gaussian", nodes: Nodes | None = None
) -> Network:
    """Any regular vine, from its rank correlation specification.

    Parameters
    ----------
    edges
        In any order, ``(a, b, given, r)`` or ``(a, b, given, r, copula)``. The last trees may be
        left out. The others must be whole, so write an independent edge with r = 0.
    copula
        The family of the edges that name none.
    nodes
        The names, or a mapping from them to their margins. Arcs follow this order as far as the
        vine allows. By default it is the order in which the edges mention them.

    Examples
    --------
    >>> edges = [("a", "b", [], 0.7), ("b", "c", [], 0.4), ("a", "c", ["b"], -0.2)]
    >>> regular_vine(edges, "frank").required_correlations()
    ['r(b, a)', 'r(c, b)', 'r(c, a | b)']
    """
    checked = [_edge(edge) for edge in edges]
    if nodes is None:
        nodes = list(dict.fromkeys(name for edge in checked for name in edge.ends))
    net = _network(nodes, copula)
    for edge in checked:
        with about(str(edge)):
            net.graph.require([*edge.ends, *edge.given])
    for child, column in reversed(_peel(net.nodes, checked)):
        for parent, edge in column:
            net.add_arc(parent, child, edge.r, edge.copula)
    trees(net.graph)
    return net


def _edge(edge: Sequence[Any]) -> _Edge:
    if len(edge) not in (4, 5) or not isinstance(edge[2], Iterable):
        raise ValueError(f"an edge is (a, b, given, r) or (a, b, given, r, copula), got {edge!r}")
    a, b, given, *rest = edge
    given = frozenset(map(str, [given] if isinstance(given, str) else given))
    made = _Edge((str(a), str(b)), given, *rest)
    if len({*made.ends, *given}) != len(given) + 2:
        raise ValueError(f"{made}: it names a node twice")
    return made


def _network(nodes: Nodes, copula: str | Family = "gaussian") -> Network:
    net = Network(copula)
    for name in nodes:
        net.add_node(name, nodes[name] if isinstance(nodes, Mapping) else None)
    return net


def _peel(names: list[str], edges: list[_Edge]) -> list[tuple[str, list[tuple[str, _Edge]]]]:
    """Take off, one at a time, a node that could be sampled last, with its parents in order."""
    touching: dict[str, dict[str, _Edge]] = {name: {} for name in names}
    for edge in sorted(edges, key=lambda edge: len(edge.given)):
        a, b = edge.ends
        if b in touching[a]:
            raise ValueError(f"{edge}: a vine joins each pair once, and has {touching[a][b]}")
        touching[a][b] = touching[b][a] = edge
    conditioning = Counter(name for edge in edges for name in edge.given)

    def can_be_last(name: str) -> bool:
        parents = list(touching[name])
        chained = (e.given == set(parents[:k]) for k, e in enumerate(touching[name].values()))
        return not conditioning[name] and all(chained)

    peeled = []
    while touching:
        last = next(filter(can_be_last, reversed(touching)), None)
        if last is None:
            raise ValueError(
                f"the edges among {', '.join(touching)} are not a regular vine: each tree must "
                "be free of cycles, and join edges of the tree before that share a node"
            )
        column = touching.pop(last)
        for parent, edge in column.items():
            del touching[parent][last]
            conditioning.subtract(edge.given)
        peeled.append((last, list(column.items())))
    return peeled


# pyvinecopulib's theta at independence, for the families that it shares with us.
_THETA_AT_ZERO = {"frank": 0.0, "clayton": 0.0, "gumbel": 1.0, "joe": 1.0}
_SHARED = ("gaussian", "student", *_THETA_AT_ZERO)
# Its rotations, by our twin's suffix and the sign of r. An edge's first node is the child.
_ROTATIONS = {0: ("", 1), 90: ("180", -1), 180: ("180", 1), 270: ("", -1)}


def from_pyvinecopulib(vine: Any, nodes: Nodes | None = None) -> Network:
    """The network with the same density as a ``pyvinecopulib.Vinecop``.

    Parameters
    ----------
    vine
        A vine of continuous variables, which may be truncated. Its families may be independence,
        Gaussian, Student, Frank, Clayton, Gumbel and Joe, in any rotation.
    nodes
        Names for its variables, or a mapping from them to their margins. By default x1, x2, ...
    """
    nodes = [f"x{k + 1}" for k in range(vine.dim)] if nodes is None else nodes
    if len(nodes) != vine.dim:
        raise ValueError(f"the vine has {vine.dim} variables, but {len(nodes)} nodes are named")
    net, names, matrix = _network(nodes), list(nodes), vine.matrix.astype(int) - 1
    for name, kind in zip(names, vine.var_types, strict=True):
        if kind != "c":
            raise ValueError(f"node {name!r}: a vine with discrete variables has no equal network")
    for column in reversed(range(vine.dim - 1)):
        row = vine.dim - 1 - column
        for tree in range(min(row, vine.trunc_lvl)):
            parent, child = names[matrix[tree, column]], names[matrix[row, column]]
            with about(f"arc {parent!r} -> {child!r}"):
                r, family = _from_bicop(vine.get_pair_copula(tree, column))
            net.add_arc(parent, child, r, family)
    return net


def _from_bicop(bicop: Any) -> tuple[float, str | Family]:
    name = bicop.family.name
    if name == "indep":
        return 0.0, "gaussian"
    if name not in _SHARED:
        raise ValueError(f"its family {name!r} is none of indep, {', '.join(_SHARED)}")
    parameter, *rest = bicop.parameters.ravel().tolist()
    if name == "gaussian":
        return float(rank_from_pearson(parameter)), name
    suffix, sign = _ROTATIONS[bicop.rotation]
    family: Any = Student(*rest) if name == "student" else get_family(name + suffix)
    if name != "student":
        size = family.ranks.rank(abs(parameter) - _THETA_AT_ZERO[name])
    elif abs(parameter) < 1:
        size = family.ranks.rank(abs(parameter) / np.sqrt(1 - parameter**2))
    else:
        size = 1.0
    return float(np.copysign(size, sign * parameter)), family


def to_pyvinecopulib(net: Network) -> Any:
    """The copula of a network that is a regular vine, as a ``pyvinecopulib.Vinecop``.

    Its variables are the network's random nodes, in the order added, on the quantile scale.
    """
    import pyvinecopulib as pv

    graph = net.graph
    depth, size = len(trees(graph)), len(graph.margins)
    number = {name: k + 1 for k, name in enumerate(graph.margins)}
    order = sorted(graph.order(), key=lambda name: len(graph.arcs_into(name)))
    matrix = np.zeros((size, size), np.uint64, order="F")
    pairs: list[list[Any]] = [[] for _ in range(depth)]
    for column, name in enumerate(reversed(order)):
        matrix[size - 1 - column, column] = number[name]
        for tree, arc in enumerate(graph.arcs_into(name)):
            matrix[tree, column] = number[arc.parent]
            with about(arc.subject):
                pairs[tree].append(_to_bicop(arc))
    return pv.Vinecop.from_structure(matrix=matrix, pair_copulas=pairs)


def _to_bicop(arc: Arc) -> Any:
    import pyvinecopulib as pv

    r, family = arc.r, arc.family
    if not isinstance(r, float) or abs(r) == 1:
        raise ValueError("pyvinecopulib needs r to be a fixed number strictly between -1 and 1")
    if r == 0 and family.independent_at_zero:
        return pv.Bicop()
    name = family.name.removesuffix("180")
    if name not in _SHARED:
        raise ValueError(f"pyvinecopulib has no copula {family.name!r}")
    rotation, parameters = 0, [pearson_from_rank(r)]
    if name != "gaussian":
        pair = family.positive(abs(r))  # type: ignore[attr-defined]
        parameters = [pair.rho, pair.df] if name == "student" else [pair.theta]
        if name in ("student", "frank"):
            parameters[0] *= np.sign(r)
        else:
            turn = (family.name.removeprefix(name), np.sign(r))
            rotation = next(angle for angle, known in _ROTATIONS.items() if known == turn)
    try:
        return pv.Bicop(getattr(pv.BicopFamily, name), rotation, np.array(parameters)[:, None])
    except RuntimeError as error:
        raise ValueError(f"{family} at r = {r:g} is beyond pyvinecopulib's bounds") from error
