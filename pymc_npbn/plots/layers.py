"""Place a DAG in layers, after Sugiyama, Tagawa and Toda (1981).

All the arcs of one parent share a single lane through the layers that they pass, and branch off
just before each child. A dense graph thus needs one lane per node, and not one per arc.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import networkx as nx
import numpy as np
from scipy.optimize import isotonic_regression

type Slot = tuple[str, int]
"""A node and a layer: the node's box in its own layer, and its lane in later ones."""

type Neighbours = Mapping[Slot, list[Slot]]

LANE, BOX_GAP, SWEEPS = 0.085, 0.16, 12


@dataclass(frozen=True)
class Layers:
    """Each node's layer, and the centre of each slot across the direction of the arcs."""

    depth: dict[str, int]
    across: dict[Slot, float]
    breadth: float
    crossings: int


def arrange(breadths: Mapping[str, float], arcs: Sequence[tuple[str, str]]) -> Layers:
    """Lay out boxes of the given ``breadths`` so that few arcs cross and none meets a box."""
    depth = _depths(list(breadths), arcs)
    rows: list[list[Slot]] = [[] for _ in range(max(depth.values()) + 1)]
    above: dict[Slot, list[Slot]] = defaultdict(list)
    below: dict[Slot, list[Slot]] = defaultdict(list)
    for name in breadths:
        rows[depth[name]].append((name, depth[name]))
    for parent, child in arcs:
        for layer in range(depth[parent] + 1, depth[child] + 1):
            start, end = (parent, layer - 1), (child if layer == depth[child] else parent, layer)
            if end[0] == parent and not above[end]:
                rows[layer].append(end)
            if start not in above[end]:
                above[end].append(start)
                below[start].append(end)

    rows, crossings = _untangled(rows, above, below)
    size = {
        slot: breadths[slot[0]] + BOX_GAP if depth[slot[0]] == slot[1] else LANE
        for row in rows
        for slot in row
    }
    across = _straightened(rows, size, above, below)
    low = min(across[slot] - size[slot] / 2 for slot in size)
    high = max(across[slot] + size[slot] / 2 for slot in size)
    return Layers(depth, {slot: x - low for slot, x in across.items()}, high - low, crossings)


def _spread(wanted: Sequence[float], sizes: Sequence[float]) -> np.ndarray:
    """The centres nearest to ``wanted`` at which items keep their order and do not overlap."""
    packed = np.cumsum(sizes) - np.divide(sizes, 2)
    return isotonic_regression(wanted - packed).x + packed


def _depths(names: list[str], arcs: Sequence[tuple[str, str]]) -> dict[str, int]:
    graph = nx.DiGraph()
    graph.add_nodes_from(names)
    graph.add_edges_from(arcs)
    depth = {n: k for k, layer in enumerate(nx.topological_generations(graph)) for n in layer}
    for name in reversed(depth):
        if graph.out_degree[name] > graph.in_degree[name]:  # moving it down shortens more arcs
            depth[name] = min(depth[child] for child in graph[name]) - 1
    return depth


def _untangled(
    rows: list[list[Slot]], above: Neighbours, below: Neighbours
) -> tuple[list[list[Slot]], int]:
    """Sweep down and up, sorting each row by its neighbours' mean place; keep the best order."""
    place = {slot: k for row in rows for k, slot in enumerate(row)}
    best = [list(row) for row in rows], _crossings(rows, place, below)
    for sweep in range(SWEEPS):
        side = below if sweep % 2 else above
        for row in reversed(rows) if sweep % 2 else rows:
            # Ties swap on every other pass, which gets out of symmetric tangles.
            tied = row[::-1] if sweep % 4 > 1 else list(row)
            row[:] = sorted(tied, key=lambda s: _mean(place, side[s] or [s]))
            place.update({slot: k for k, slot in enumerate(row)})
        if (count := _crossings(rows, place, below)) < best[1]:
            best = [list(row) for row in rows], count
    return best


def _mean(place: Mapping[Slot, float], slots: list[Slot]) -> float:
    return sum(place[slot] for slot in slots) / len(slots)


def _crossings(rows: list[list[Slot]], place: Mapping[Slot, int], below: Neighbours) -> int:
    total = 0
    for row, _ in pairwise(rows):
        starts, ends = np.array([(place[a], place[b]) for a in row for b in below[a]]).T
        total += int(((starts[:, None] < starts) & (ends[:, None] > ends)).sum())
    return total


def _straightened(
    rows: list[list[Slot]], size: Mapping[Slot, float], above: Neighbours, below: Neighbours
) -> dict[Slot, float]:
    across = dict.fromkeys(size, 0.0)
    for row in (rows + rows[::-1]) * SWEEPS:
        wanted = [_mean(across, above[slot] + below[slot] or [slot]) for slot in row]
        across.update(zip(row, _spread(wanted, [size[slot] for slot in row]), strict=True))
    return across
