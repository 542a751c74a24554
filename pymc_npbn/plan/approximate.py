"""Parent conditionals with no closed form, for fixed correlations."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any

from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan.attenuation import lost_correlation
from pymc_npbn.plan.draws import Draws
from pymc_npbn.plan.flow import Flow
from pymc_npbn.plan.grid import ScoreTable, tabulate
from pymc_npbn.plan.recentring import Recentring, recentring
from pymc_npbn.plan.regression import fit_flow
from pymc_npbn.plan.separation import Separation
from pymc_npbn.plan.steps import Conditional, Own, Plan, Step, Values
from pymc_npbn.spec.graph import Arc
from pymc_npbn.tape.parallel import serial_blas

type Memory = dict[Hashable, Any]
"""Approximations from earlier compilations, each under a key of all that it depends on."""


@dataclass(frozen=True, eq=False, repr=False)
class Tabulated(Conditional):
    """F(last | others) from a table that was made by quadrature."""

    method = "quadrature"
    names: tuple[str, ...]
    table: ScoreTable
    error: float = 0.0

    @property
    def needs(self) -> tuple[Conditional, ...]:
        return tuple(map(Own, self.names))

    def evaluate(self, values: Values) -> Prob:
        return Prob.from_score(self.table(*(values.get(node).score for node in self.needs)))


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Conditional):
    """F(target | given) by a flow. ``inputs`` are the target, the given nodes and their axes."""

    method = "fitted"
    inputs: tuple[Conditional, ...]
    flow: Flow
    error: float = 0.0

    @property
    def needs(self) -> tuple[Conditional, ...]:
        return self.inputs

    def evaluate(self, values: Values) -> Prob:
        score, *others = (values.get(conditional).score for conditional in self.inputs)
        count = len(others) // 2
        return Prob.from_score(self.flow(score, others[:count], others[count:]))


class Approximator:
    """Makes a planner's approximations, reusing those whose ancestors have not changed."""

    def __init__(self, plan: Plan, separation: Separation, memory: Memory) -> None:
        self._plan, self._separation, self._memory = plan, separation, memory
        self._draws = Draws(plan)
        self._fingerprints: dict[str, bytes] = {}
        self._used: set[Hashable] = set()

    def _remember[T](self, key: Hashable, make: Callable[[], T]) -> T:
        self._used.add(key)
        if key not in self._memory:
            with serial_blas():
                self._memory[key] = make()
        made: T = self._memory[key]
        return made

    def forget_unused(self) -> None:
        for key in self._memory.keys() - self._used:
            del self._memory[key]

    def _token(self, thing: Any) -> float:
        """A number for a family or an r. Memory holds the object, so its id is not used again."""
        if isinstance(thing, float):
            return thing
        key = thing if isinstance(thing, Hashable) else id(thing)
        return id(self._remember(key, lambda: thing))

    def _fingerprint(self, step: Step) -> bytes:
        """A digest of all that a node's draws depend on."""
        arcs = [
            (self._fingerprints[arc.parent], self._token(arc.r), self._token(arc.family))
            for arc in step.arcs
        ]
        polish = len(step.chain), [link.gain for link in step.links]
        described = repr((self._draws.coordinate[step.name], polish, arcs))
        return blake2b(described.encode(), digest_size=16).digest()

    def finish(self, step: Step, fixed: bool) -> None:
        """Note that a node is planned."""
        self._fingerprints[step.name] = self._fingerprint(step)
        self._draws.finish(step.name, fixed)

    def tabulated(self, target: str, given: Sequence[str]) -> Tabulated | None:
        """F(target | given) by quadrature, where that is affordable."""
        names = (*given, target)
        key = ("table", *(self._fingerprints[name] for name in names))
        made = self._remember(key, lambda: tabulate(self._plan, self._separation, target, given))
        return Tabulated(names, *made) if made else None

    def fitted(
        self, target: str, given: Sequence[str], axes: Sequence[Conditional]
    ) -> Fitted | None:
        """F(target | given), where ``axes`` are F(g_1), F(g_2 | g_1) and so on.

        None if the given nodes determine the target.
        """
        names = (target, *given)
        inputs = (*map(Own, names), *axes)
        key = ("flow", *(self._fingerprints[name] for name in names))
        made = self._remember(key, lambda: fit_flow(self._draws.scores(inputs, names)))
        return None if made is None else Fitted(inputs, *made)

    def lost_correlation(
        self, arc: Arc, parent: Conditional, axes: Sequence[Conditional]
    ) -> tuple[float, float]:
        """What a rough ``parent`` conditional takes from an arc's r, and the error of that."""
        names, pair = (*arc.given, arc.parent), arc.family.at(arc.r)
        key = ("loss", arc.r, self._token(arc.family), *(self._fingerprints[n] for n in names))
        seeds = self._draws.seeds(names)
        return self._remember(key, lambda: lost_correlation(self._plan, seeds, pair, parent, axes))

    def recentring(self, step: Step) -> Recentring | None:
        key = "margin", self._fingerprint(step)
        return self._remember(key, lambda: recentring(self._plan, step, self._draws))
