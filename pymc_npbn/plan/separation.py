"""Which nodes matter to a conditional distribution, by d-separation."""

from collections.abc import Iterator, Sequence


class Separation:
    """A growing DAG that answers in time proportional to the part that matters.

    Testing nodes one by one with networkx would visit the whole graph for every arc.
    """

    def __init__(self) -> None:
        self._parents: dict[str, Sequence[str]] = {}
        self._children: dict[str, list[str]] = {}
        self._bit: dict[str, int] = {}
        self._ancestry: dict[str, int] = {}

    def add(self, name: str, parents: Sequence[str]) -> None:
        self._parents[name], self._children[name] = parents, []
        self._bit[name] = 1 << len(self._bit)
        self._ancestry[name] = self._bit[name] | self.ancestry(parents)
        for parent in parents:
            self._children[parent].append(name)

    def ancestry(self, names: Sequence[str]) -> int:
        """The nodes and their ancestors, as one bit each in the order added."""
        bits = 0
        for name in names:
            bits |= self._ancestry[name]
        return bits

    def factors(self, target: str, given: Sequence[str]) -> Iterator[str]:
        """The nodes whose densities, given their parents, make up F(target | given).

        They are those that the target reaches in the moral graph of the ancestors of all these
        nodes without passing through a given one (Lauritzen's form of d-separation).
        """
        ancestry = self.ancestry([target, *given])
        seen, queue, found = {target, *given}, [target], set()
        for name in queue:
            for factor in (name, *self._children[name]):
                if factor not in found and self._bit[factor] & ancestry:
                    found.add(factor)
                    yield factor
                    unseen = [n for n in (factor, *self._parents[factor]) if n not in seen]
                    seen.update(unseen)
                    queue.extend(unseen)

    def relevant(self, target: str, given: Sequence[str]) -> tuple[str, ...]:
        """The given nodes that the others do not d-separate from the target."""
        unreached = set(given)
        for factor in self.factors(target, given):
            unreached.difference_update((factor, *self._parents[factor]))
            if not unreached:
                break
        return tuple(name for name in given if name not in unreached)
