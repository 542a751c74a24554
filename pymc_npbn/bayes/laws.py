"""The distribution of one variable of a PyMC model, as formulas of the tensors it is given."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from pymc_npbn.bayes.evidence import UNLIMITED, Limits
from pymc_npbn.bayes.op import Formula, Function
from pymc_npbn.bayes.parameters import bind
from pymc_npbn.margins import Empirical, Margin
from pymc_npbn.numerics.prob import TINY, Prob, between
from pymc_npbn.plan import Chain, Plan
from pymc_npbn.spec.graph import Arc
from pymc_npbn.tape import Real, where

type Bounds = tuple[Prob | None, Prob | None]


def log_normal(z: Real) -> Real:
    """The standard normal log-density."""
    return -0.5 * z * z - 0.5 * np.log(2 * np.pi)


class Part(Formula):
    """A formula that knows its law and its role there, so that graph rewrites can find it."""

    def __init__(
        self, law: Any, role: str, function: Function, arity: int, results: int, rough: Any = ()
    ) -> None:
        super().__init__(function, arity, results, f"{role}[{law.name}]", rough)
        self.law, self.role = law, role


class Law(ABC):
    """A scalar distribution given ``arity`` tensors.

    ``draw(z, *given)`` maps a standard normal z to the value and its normal score, and
    ``density(x, score, *given)`` is the log-density.
    """

    kind: ClassVar[str]

    def __init__(self, name: str, arity: int, steps: bool = False, smooth: bool = True) -> None:
        self.name, self.arity = name, arity
        self.draw = Part(self, "draw", self._draw, 1 + arity, 2, [0] * steps)
        self.density = Part(self, "density", self._density, 2 + arity, 1, [] if smooth else [0])

    @abstractmethod
    def _draw(self, z: Real, *given: Real) -> list[Real]: ...

    @abstractmethod
    def _density(self, x: Real, score: Real, *given: Real) -> list[Real]: ...

    def score_of(self, x: Any, given: Sequence[Any]) -> Any:
        """The normal score that `density` needs beside the tensor ``x``."""
        return x

    def log_density(self, x: Any, given: Sequence[Any]) -> Any:
        """The log-density of the tensor ``x``."""
        return self.density(x, self.score_of(x, given), *given)[0]


class NormalScores(Margin):
    """The margin of a node's normal score."""

    def value(self, u: Prob) -> Real:
        return u.score

    def quantile(self, x: Real) -> Prob:
        return Prob.from_score(x)

    def log_density(self, x: Real) -> Real:
        return log_normal(x)


class Node(Law):
    """A node given its parents' normal scores and then `parameters`, perhaps truncated.

    Parameters
    ----------
    label
        The node's name in the model.
    limits
        The interval that evidence confines it to.

    Attributes
    ----------
    score : Part
        ``(x, *margin's parameters)`` to the normal score; of the midrank at an atom.
    inside_level : Part
        ``(x, z, *given)`` to a normal score drawn within the level x.
    cdf : Part
        ``(x, score, *given)`` to the innovation's normal score and the logs of its two tails.
    chance : Part
        ``(anything of the node's shape, *given)`` to the log-probability of the limits.
    jacobian, prior : Part
        ``(z, *given)`` to log dx/dz, and to its sum with `density`.
    """

    kind = "Node"

    def __init__(
        self,
        plan: Plan,
        name: str,
        label: str,
        margin: Margin,
        limits: Limits = UNLIMITED,
    ) -> None:
        self.plan, self.step, self.label = plan, plan.steps[name], label
        self.margin, self.limits = margin, limits
        self.arcs = self._arcs_read()
        self.parameters = [arc.r for arc in self.arcs] + list(margin.parameters)
        arity = len(self.step.parents) + len(self.parameters)
        # The slope of a quantile function that is made of data is all spikes and flats.
        steps = margin.has_atoms or isinstance(margin, Empirical)
        super().__init__(name, arity, steps, self.step.smooth)
        rough = self.density.rough
        self.score = Part(self, "score", self._score, 1 + len(margin.parameters), 1)
        self.inside_level = Part(self, "inside_level", self._inside_level, 2 + arity, 1)
        self.cdf = Part(self, "cdf", self._cdf, 2 + arity, 3)
        self.chance = Part(self, "chance", self._chance, 1 + arity, 1, rough)
        self.jacobian = Part(self, "jacobian", self._jacobian, 1 + arity, 1, rough)
        self.prior = Part(self, "prior", self._prior, 1 + arity, 1)

    def _arcs_read(self) -> list[Arc]:
        """The random arcs that bear on this node: its own, and some of its ancestors'."""
        if not self.plan.random:
            return []
        ancestors = set(self.plan.ancestors([self.step.name]))
        self.arcs = [arc for arc in self.plan.random if arc.child in ancestors]
        first = len(self.step.parents)

        def quantile(*given: Real) -> list[Real]:
            chain = self._chain(given)
            chain.draw(self.step.name, Prob.from_score(given[-1]))
            return [chain[self.step.name].score]

        (reads,) = Formula(quantile, first + len(self.arcs) + 1, 1).reads
        return [arc for k, arc in enumerate(self.arcs, first) if reads >> k & 1]

    def _chain(self, given: Sequence[Real]) -> Chain:
        parents = self.step.parents
        # Parent conditionals may look at any r, but those that are not read have no effect.
        r = {(arc.parent, arc.child): 0.1 for arc in self.plan.random}
        r.update(zip([(a.parent, a.child) for a in self.arcs], given[len(parents) :], strict=False))
        chain = Chain(self.plan, r)
        for parent, score in zip(parents, given, strict=False):
            chain.fix(parent, Prob.from_score(score))
        return chain

    def _own[T](self, given: Sequence[T]) -> Sequence[T]:
        """The margin's parameters."""
        return given[len(given) - len(self.margin.parameters) :]

    def _bind(self, given: Sequence[Real]) -> tuple[Chain, Margin, Bounds]:
        margin = bind(self.margin, self._own(given))
        lower, upper = (
            None if end is None else (cdf if end.in_units else Prob.from_score)(end.number)
            for end, cdf in zip(self.limits, (margin.below, margin.up_to), strict=True)
        )
        return self._chain(given), margin, (lower, upper)

    def score_of(self, x: Any, given: Sequence[Any]) -> Any:
        return self.score(x, *self._own(given))[0]

    def _score(self, x: Real, *parameters: Real) -> list[Real]:
        margin = bind(self.margin, parameters)
        if not (margin.has_atoms or parameters) and np.isfinite(top := margin.support[1]):
            # A stored draw that has rounded to the top came from just below, not from infinity.
            x = where(x == top, np.nextafter(top, -np.inf), x)
        return [margin.quantile(x).score]

    def _draw(self, z: Real, *given: Real) -> list[Real]:
        chain, margin, bounds = self._bind(given)
        if any(bounds) and not self.step.perfect_arc:
            chain.draw_between(self.name, Prob.from_score(z), *bounds)
        else:
            chain.draw(self.name, Prob.from_score(z))
        return [margin.value(chain[self.name]), chain[self.name].score]

    def _inside_level(self, x: Real, z: Real, *given: Real) -> list[Real]:
        chain, margin, _ = self._bind(given)
        chain.draw_between(self.name, Prob.from_score(z), margin.below(x), margin.up_to(x))
        return [chain[self.name].score]

    def anywhere_in_level(self, x: Real, z: Real, *given: Real) -> list[Real]:
        """As `inside_level`, but whatever the parents are."""
        margin = self._bind(given)[1]
        return [between(margin.below(x), margin.up_to(x), Prob.from_score(z))[0].score]

    def _chance(self, _: Real, *given: Real) -> list[Real]:
        chain, _, bounds = self._bind(given)
        return [chain.draw_between(self.name, Prob.of(0.5), *bounds)]

    def miss(self, score: Real, *given: Real) -> list[Real]:
        """How far a normal score lies outside the limits; at most zero inside them."""
        lower, upper = self._bind(given)[2]
        below = -np.inf if lower is None else lower.score - score
        return [np.maximum(below, -np.inf if upper is None else score - upper.score)]

    def _density(self, x: Real, score: Real, *given: Real) -> list[Real]:
        chain, margin, bounds = self._bind(given)
        own = margin.log_density(x)
        if margin.discrete:
            total = chain.draw_between(self.name, Prob.of(0.5), margin.below(x), margin.up_to(x))
        else:
            total = own + chain.observe(self.name, Prob.from_score(score))
        impossible = own == -np.inf
        if any(bounds):
            (chance,) = self._chance(x, *given)
            impossible = impossible | (self.miss(score, *given)[0] > 1e-9) | (chance == -np.inf)
            total = total - chance
        return [where(impossible, -np.inf, self._if_valid(total, given))]

    def _cdf(self, x: Real, score: Real, *given: Real) -> list[Real]:
        chain, margin, bounds = self._bind(given)
        u = margin.up_to(x) if margin.has_atoms else Prob.from_score(score)
        a = chain.innovation(self.name, u)
        if any(bounds):
            low, high = (bound and chain.innovation(self.name, bound) for bound in bounds)
            whole = between(low, high, a)[1]
            a = Prob.from_tails(*(np.exp(between(*e, a)[1] - whole) for e in [(low, a), (a, high)]))
        return [
            a.score,
            where(np.minimum(u.lower, a.lower) > 2 * TINY, a.log_lower, -np.inf),
            where(np.minimum(u.upper, a.upper) > 2 * TINY, a.log_upper, -np.inf),
        ]

    def _jacobian(self, z: Real, *given: Real) -> list[Real]:
        x, score = self._draw(z, *given)
        return [log_normal(z) - self._density(x, score, *given)[0]]

    def _prior(self, z: Real, *given: Real) -> list[Real]:
        return [self._if_valid(log_normal(z), given)]

    def _if_valid(self, log_density: Real, given: Sequence[Real]) -> Real:
        """Rule out an r beyond [-1, 1], as PyMC does with any parameter out of range."""
        for arc, r in zip(self.arcs, given[len(self.step.parents) :], strict=False):
            if arc.child == self.name:
                log_density = where(abs(r) <= 1, log_density, -np.inf)
        return log_density


class Innovation(Law):
    """The standard normal behind a node whose value does not determine it.

    It is given what the node is given, so that PyMC redraws it when they change.
    """

    kind = "Innovation"

    def __init__(self, node: Node) -> None:
        super().__init__(node.name, node.arity)
        self._node = node

    def _draw(self, z: Real, *given: Real) -> list[Real]:
        return [z, z]

    def _density(self, x: Real, score: Real, *given: Real) -> list[Real]:
        return self._node._prior(x, *given)


class Event(Law):
    """Whether an interval holds, given the log-probability that it does.

    It is also given how far the interval is missed, which guides the search for a first draw.
    """

    kind = "Event"

    def __init__(self, name: str) -> None:
        super().__init__(name, 2, steps=True)

    def _draw(self, z: Real, *given: Real) -> list[Real]:
        return [(Prob.from_score(z).log_lower < given[0]) * 1.0, z]

    def _density(self, x: Real, score: Real, *given: Real) -> list[Real]:
        return [where(x, given[0], np.log(-np.expm1(given[0])))]
