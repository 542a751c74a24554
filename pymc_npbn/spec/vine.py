"""Reads a network as a regular vine."""

from pymc_npbn.spec.graph import Arc, Graph


def trees(graph: Graph) -> list[list[Arc]]:
    """The arcs of each tree. An arc joins {child, *given} to {parent, *given} of the tree before.

    Raises ValueError unless the network is a regular vine, which may lack its last trees.
    """
    levels: list[list[Arc]] = [
        [] for _ in range(max((len(a.given) + 1 for a in graph.arcs), default=0))
    ]
    for arc in graph.arcs:
        levels[len(arc.given)].append(arc)
    joinable = {frozenset([name]) for name in graph.margins}
    for number, level in enumerate(levels, 1):
        for arc in level:
            if frozenset([arc.parent, *arc.given]) not in joinable:
                raise ValueError(
                    f"{arc.subject}: this is not a regular vine, since no edge of tree "
                    f"{number - 1} holds just {', '.join([arc.parent, *arc.given])}"
                )
        if len(level) != len(joinable) - 1:
            raise ValueError(
                f"this is not a regular vine: tree {number} has {len(level)} edges, "
                f"not {len(joinable) - 1}"
            )
        joinable = {frozenset([arc.child, arc.parent, *arc.given]) for arc in level}
    return levels
