"""The posterior of the innovations: a standard normal density times the evidence's weight."""

from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from typing import NamedTuple, NoReturn

import numpy as np

from pymc_npbn.engines.updating.routes import routes
from pymc_npbn.engines.updating.weights import FLOOR, compiled, value, weigh
from pymc_npbn.errors import ImpossibleError
from pymc_npbn.plan import Plan
from pymc_npbn.spec.evidence import Evidence, Point, Range
from pymc_npbn.spec.formula import evaluate_functions
from pymc_npbn.tape import Kernel, Real, kernel, where


class Particles(NamedTuple):
    """Draws, one per place on the last axis.

    Attributes
    ----------
    z
        The innovations' normal scores.
    log_weight
        Of the evidence on random nodes, with `FLOOR` for each term that is zero.
    undefined
        Whether a bounded function is NaN. That counts as within bounds, so that the engines
        measure how much it matters instead of overlooking it.
    distance
        From the bounds: first 0 or 1 for within them or not, then along each of their routes.
    """

    z: np.ndarray
    log_weight: np.ndarray
    undefined: np.ndarray
    distance: np.ndarray

    def take(self, index: np.ndarray) -> "Particles":
        return Particles(*(field.take(index, axis=-1) for field in self))

    def updated(self, accept: np.ndarray, other: "Particles") -> "Particles":
        return Particles(*(np.where(accept, *pair) for pair in zip(other, self, strict=True)))

    @property
    def met(self) -> np.ndarray:
        return self.distance[0] == 0

    def route(self, levels: np.ndarray | None = None) -> np.ndarray:
        """A route on which each draw is within the level, by default zero."""
        within = self.distance <= (0.0 if levels is None else np.maximum(levels, 0.0)[:, None])
        return within[::-1].argmax(0)

    @property
    def possible_log_weight(self) -> np.ndarray:
        """The log-weight with -inf for zero, but regardless of the bounds."""
        return np.where(self.log_weight > FLOOR / 2, self.log_weight, -np.inf)

    @property
    def exact_log_weight(self) -> np.ndarray:
        return np.where(self.met, self.possible_log_weight, -np.inf)


class Target:
    """Evidence on a plan that holds only its nodes' ancestors.

    The nodes of an ``event`` are drawn as well. With ``aim_at_event``, distances are to the event,
    and the evidence's own bounds on functions join the weight.
    """

    def __init__(
        self,
        plan: Plan,
        evidence: Evidence,
        event: dict[str, Range] | None = None,
        aim_at_event: bool = False,
    ) -> None:
        self.plan, self.evidence, self.event = plan, evidence, event or {}
        on_functions = {
            n: r for n, r in evidence.items() if isinstance(r, Range) and n not in plan.steps
        }
        self._aim, self._held = (self.event, on_functions) if aim_at_event else (on_functions, {})
        self._inputs = random_inputs(
            plan, [n for n in (*on_functions, *self.event) if n not in plan.steps]
        )
        self._scored = [name for name in self.event if name in plan.steps]
        self.bounded = {*self._inputs, *self._scored}
        needed = self.bounded.union(*(step.parents for step in plan.steps.values()))
        self.free = [name for name in plan.steps if not isinstance(evidence.get(name), Point)]
        self.latent = [name for name in self.free if name in needed]
        self.size = len(self.latent)
        self.batch = int(np.clip(2**20 // max(1, len(plan.steps)), 1024, 8192))

        def formula(evidence: Evidence, z: Sequence[Real]) -> list[Real]:
            chain, terms = weigh(plan, evidence, dict(zip(self.latent, z, strict=True)))
            values = [value(chain, evidence, name) for name in self._inputs]
            scores = [chain[name].score for name in (*self._scored, *self.latent)]
            return [sum(terms.values()), *values, *scores]

        self.key = tuple(self._inputs), tuple(self._scored)
        self._weigh = compiled(plan, ("weigh", self.key), formula, self.size, evidence)

    @property
    def has_bounds(self) -> bool:
        return bool(self._aim)

    def __call__(self, z: np.ndarray) -> Particles:
        out = self._weigh(z)
        if not (self._aim or self._held):
            nothing = np.zeros((1, z.shape[1]))
            return Particles(z, out[0], nothing[0], nothing)
        judged = self._judge(out[: 1 + len(self._inputs) + len(self._scored)])
        return Particles(z, judged[0], judged[1], judged[2:])

    def _bounded_values(self, columns: Sequence[Real], names: Iterable[str]) -> dict[str, Real]:
        values = dict(zip(self._inputs, columns, strict=False))
        scores = zip(self._scored, columns[len(self._inputs) :], strict=False)
        return evaluate_functions(self.plan.graph, values, names) | dict(scores)

    @cached_property
    def _judge(self) -> Kernel:
        """Apart from the chain, which so keeps its speed beside a callable that needs arrays."""

        def judge(log_weight: Real, *columns: Real) -> list[Real]:
            values = self._bounded_values(columns, [*self._aim, *self._held])
            aim, held = (
                [(values[name], item.lower, item.upper) for name, item in ranges.items()]
                for ranges in (self._aim, self._held)
            )
            undefined = reduce(np.logical_or, [np.isnan(x) for x, _, _ in aim + held], False)
            missed = _violated(aim)
            distances = [where(d == d, np.maximum(d, missed * 1e-300), np.inf) for d in routes(aim)]
            return [log_weight + _violated(held) * FLOOR, undefined * 1.0, missed, *distances]

        key = "judge", self.key, tuple(self._aim.items()), tuple(self._held.items())
        width = 1 + len(self._inputs) + len(self._scored)
        return self.plan.cached(key, lambda: kernel(judge, width))

    def scores(self, z: np.ndarray) -> np.ndarray:
        """The normal scores of the latent nodes, from their innovations."""
        return self._weigh(z)[-self.size :]

    def constant_log_weight(self) -> float:
        """The log-weight where it depends on no innovation. It must be finite."""
        particles = self(np.empty((0, 1)))
        self.require_defined(particles)
        if particles.exact_log_weight[0] == -np.inf:
            self.refuse_as_impossible(particles)
        return float(particles.log_weight[0])

    def refuse_as_impossible(self, particles: Particles) -> NoReturn:
        """Name the nodes that the best of these draws cannot satisfy."""
        z = particles.z[:, [np.argmax(particles.log_weight)]]
        _, terms = weigh(self.plan, self.evidence, dict(zip(self.latent, z, strict=True)))
        names = [name for name, term in terms.items() if np.any(term <= FLOOR)]
        raise impossible(names or [*self._aim, *self._held])

    def require_defined(self, particles: Particles) -> None:
        """Refuse unweighted draws among which a bounded function is NaN."""
        if particles.undefined.any():
            example = particles.z[:, particles.undefined.argmax()]
            self.refuse_as_undefined(example, particles.undefined.mean())

    def refuse_as_undefined(self, z: np.ndarray, share: float) -> NoReturn:
        """Name a function that is NaN at the innovations ``z``, and its inputs there."""
        values = self._bounded_values(list(self._weigh(z[:, None])[1:]), [*self._aim, *self._held])
        functions = self.plan.graph.functions
        name = next(n for n in functions if n in values and np.isnan(values[n]).any())
        at = ", ".join(f"{n} = {np.ravel(values[n])[0]:.4g}" for n in functions[name].inputs[:8])
        raise ValueError(
            f"node {name!r}: the function is undefined (NaN) at {at}, and such draws make up "
            f"{100 * share:.3g}% of those that may count; define it there, as with max(x, 0)"
        )


def _violated(bounded: list[tuple[Real, float, float]]) -> Real:
    beyond = [np.logical_or(x < lower, x > upper) for x, lower, upper in bounded]
    return reduce(np.logical_or, beyond, False) * 1.0


def impossible(names: Sequence[str]) -> ImpossibleError:
    return ImpossibleError(
        f"node {', '.join(map(repr, names[:5]))}: with the rest of the evidence this has "
        "probability zero, or so nearly zero that no search reached it"
    )


def random_inputs(plan: Plan, names: Iterable[str]) -> list[str]:
    """The random nodes that ``names`` are or are computed from."""
    return plan.ancestors(names, cut=plan.steps)
