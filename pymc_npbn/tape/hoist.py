"""Move the part of a formula that depends on few inputs out of the loop over rows."""

from collections.abc import Collection

from pymc_npbn.tape.trace import Node, Trace, pruned


def hoist(recorded: Trace, early: Collection[int]) -> tuple[Trace, Trace]:
    """Split a trace into the work that needs only the inputs ``early``, and the rest.

    The first trace takes those inputs. The second takes its results, then the other inputs.
    """
    nodes = recorded.nodes
    late: set[int] = set()
    for k, (op, reads, data) in enumerate(nodes):
        if data not in early if op == "input" else not late.isdisjoint(reads):
            late.add(k)
    handed = {j for k in late for j in nodes[k][1]}.union(recorded.outputs) - late
    handed_over = sorted(k for k in handed if nodes[k][0] != "constant")
    others = [number for number in range(recorded.arity) if number not in early]

    def renumbered(numbers: list[int], start: int) -> list[Node]:
        place = {number: start + k for k, number in enumerate(numbers)}
        return [
            (op, r, place.get(data)) if op == "input" else (op, r, data) for op, r, data in nodes
        ]

    rest = renumbered(others, len(handed_over))
    for number, k in enumerate(handed_over):
        rest[k] = ("input", (), number)
    return (
        pruned(renumbered(sorted(early), 0), len(early), handed_over),
        pruned(rest, len(handed_over) + len(others), recorded.outputs),
    )
