"""Parent conditionals with no closed form that follow random correlations.

The chain knows some conditionals exactly: each link is F(child | parents so far), and its other
h-function is F(parent | child, earlier parents). Any other one is an average over hidden nodes::

    F(x | given) = E[ F(x | given, hidden) | given ]

The hidden nodes are drawn at fixed points by inverting known conditionals, and weighed by the
copula densities that those draws leave unaccounted for, often none. Where no F(x | given, hidden)
is known, the target is drawn too, once below x and once above. The sum is unrolled on the tape,
so it is differentiable in every r.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from itertools import product

import numpy as np
from scipy import special

from pymc_npbn.copulas import Pair
from pymc_npbn.errors import AccuracyError
from pymc_npbn.numerics.prob import TINY, Prob, between
from pymc_npbn.plan.chain import Chain
from pymc_npbn.plan.separation import Separation
from pymc_npbn.plan.steps import Conditional, Link, Own, Plan, Reversed, Values
from pymc_npbn.spec.correlation import is_varying
from pymc_npbn.tape import Real, frozen, trace

MAX_HIDDEN = 6
"""The most nodes that one conditional may integrate out."""
MAX_OPERATIONS = 400_000
"""The most arithmetic operations per row that one conditional may unroll into."""

_AIM, _TOLERANCE = 1.5e-3, 1e-2
_AFFORDABLE = 100_000
"""Past this many operations, points are added only to meet the tolerance, not the aim."""
_PROBES, _STRONGEST = 256, 0.95
_PER_AXIS = (9, 13, 19, 29, 45, 71)

type Term = tuple[Real, Real, Real]
"""One point's log-weight, and the shares of that weight that lie below and above x."""


@cache
def rule(dimensions: int, level: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal scores (points by dimensions) and weights for an average over innovations.

    Up to two dimensions it is the trapezoid rule, which resolves the step of a strong copula
    with fewer points than Gauss-Hermite does. Beyond that it is Sobol's sequence.
    """
    if dimensions > 2:
        from scipy.stats import qmc

        size = 64 << level
        points = special.ndtri(qmc.Sobol(dimensions, rng=0).random(size))
        return points, np.full(size, 1 / size)
    t = np.linspace(-1, 1, _PER_AXIS[level])
    scores = (3.0 + 0.5 * level) * np.sinh(t) / np.sinh(1)
    weights = np.exp(-0.5 * scores**2) * np.cosh(t)
    grid = np.array(list(product(range(len(t)), repeat=dimensions)), int)
    return scores[grid], (weights / weights.sum())[grid].prod(axis=1)


@dataclass(frozen=True)
class _Known:
    """F(``name`` | ``given``), which the chain computes as ``conditional``."""

    name: str
    given: frozenset[str]
    conditional: Conditional

    def path(self) -> Iterator[Link | Reversed]:
        """The h-functions that make it up, outermost first."""
        at = self.conditional
        while isinstance(at, Link | Reversed):
            yield at
            at = at.before if isinstance(at, Link) else at.link.parent

    @property
    def links(self) -> list[Link]:
        """The copulas whose densities multiply to its derivative."""
        return [h if isinstance(h, Link) else h.link for h in self.path()]

    @property
    def invertible(self) -> bool:
        inner = [h.before if isinstance(h, Link) else h.link.parent for h in self.path()]
        return not inner or isinstance(inner[-1], Own)

    def draw(self, chain: Chain, w: Prob) -> None:
        for h in self.path():
            if isinstance(h, Link):
                w = chain.pair(h).child_from(w, chain.get(h.parent))
            else:
                w = chain.pair(h.link).parent_from(w, chain.get(h.link.before))
        chain.fix(self.name, w)


class Branch(Chain):
    """A trial run that starts from some of another's nodes, and shares its copulas."""

    def __init__(self, trunk: Values, names: Sequence[str]) -> None:
        super().__init__(trunk.plan, trunk.parameters)
        self._trunk = trunk
        for name in names:
            self.fix(name, trunk.get(Own(name)))

    def pair(self, link: Link) -> Pair:
        varying = link.arc is not None and is_varying(link.arc.r)
        return super().pair(link) if varying else self._trunk.pair(link)


@dataclass(frozen=True, eq=False)
class Integrated(Conditional):
    """F(target | given) as a weighted sum over draws of hidden nodes.

    Attributes
    ----------
    draws
        How each hidden node is drawn, in order.
    weights
        The copula densities of a draw's weight, each with its power.
    inner
        The conditional that is averaged, or None where the target is among the draws instead.
    """

    method = "quadrature"
    target: str
    given: tuple[str, ...]
    draws: tuple[_Known, ...]
    weights: tuple[tuple[Link, int], ...]
    inner: _Known | None
    level: int = 0
    error: float = 0.0

    @property
    def needs(self) -> tuple[Conditional, ...]:
        return tuple(map(Own, (*self.given, self.target)))

    def evaluate(self, values: Values) -> Prob:
        points, weights = rule(len(self.draws), self.level)
        return _average([self.terms(values, point) for point in points.tolist()], weights)

    def terms(self, values: Values, point: Sequence[Real]) -> list[Term]:
        if self.inner is None:
            sides = [(True, 1.0, 0.0), (False, 0.0, 1.0)]
            return [(self._run(values, point, side)[1], *shares) for side, *shares in sides]
        chain, log_weight = self._run(values, point, None)
        u = self._at_target(values, chain, self.inner)
        return [(log_weight, u.lower, u.upper)]

    def _run(self, values: Values, point: Sequence[Real], below: bool | None) -> tuple[Chain, Real]:
        chain, log_weight = Branch(values, self.given), 0.0
        for known, score in zip(self.draws, point, strict=True):
            w = Prob.from_score(score)
            if known.name == self.target and below is not None:
                cut = self._at_target(values, chain, known)
                w, log_weight = between(None, cut, w) if below else between(cut, None, w)
            known.draw(chain, w)
        for link, power in self.weights:
            log_density = chain.pair(link).log_density(*map(chain.get, link.needs))
            log_weight = log_weight + power * np.maximum(log_density, np.log(TINY))
        return chain, log_weight

    def _at_target(self, values: Values, chain: Chain, known: _Known) -> Prob:
        trial = Branch(chain, sorted(known.given))
        trial.fix(self.target, values.get(Own(self.target)))
        return trial.get(known.conditional)


def _average(terms: Sequence[Sequence[Term]], weights: np.ndarray) -> Prob:
    top = frozen(reduce(np.maximum, [term[0] for point in terms for term in point]))
    below = above = 0.0
    for point, weight in zip(terms, weights.tolist(), strict=True):
        for log_weight, lower, upper in point:
            mass = weight * np.exp(log_weight - top)
            below, above = below + mass * lower, above + mass * upper
    return Prob.from_tails(below / (below + above), above / (below + above))


class _Search:
    """Finds the integral of fewest dimensions for one conditional."""

    def __init__(
        self, plan: Plan, separation: Separation, target: str, given: Sequence[str]
    ) -> None:
        self.steps, self.separation = plan.steps, separation
        self.target, self.given = target, tuple(given)
        factors = set(separation.factors(target, given))
        self.order = [name for name in plan.steps if name in factors or name in given]
        self.factors = [name for name in self.order if name in factors]
        self.known = {name: self._prefixes(name) for name in self.factors}
        for name in self.factors:
            if arc := self.steps[name].perfect_arc:
                raise ValueError(f"it would integrate over {arc.subject}, which has no density")
            for link in self.steps[name].links:
                assert link.arc is not None
                others = frozenset([name, *link.arc.given])
                reverse = _Known(link.arc.parent, others, Reversed(link))
                self.known.get(link.arc.parent, []).append(reverse)

    def _prefixes(self, name: str) -> list[_Known]:
        """F(node | its first parents), from none of them to all."""
        step = self.steps[name]
        links = {link.arc.parent: link for link in step.links if link.arc}
        found = [_Known(name, frozenset(), Own(name))]
        for parent in step.parents:
            last = found[-1]
            found.append(_Known(name, last.given | {parent}, links.get(parent, last.conditional)))
        return found

    def _suffices(self, known: _Known, others: Sequence[str]) -> bool:
        """Whether conditioning on ``others`` as well would change nothing."""
        return known.given >= set(self.separation.relevant(known.name, [*{*known.given, *others}]))

    def _density(self, needed: set[str]) -> list[_Known]:
        """Factor the density of ``needed``, adding to it only the parents that must be there."""
        while True:
            factors, size = [], len(needed)
            for name in reversed(self.factors):
                if name in needed:
                    earlier = [n for n in self.order[: self.order.index(name)] if n in needed]
                    factors.append(next(k for k in self.known[name] if self._suffices(k, earlier)))
                    needed |= factors[-1].given
            if len(needed) == size:
                return factors

    def integral(self, inner: _Known | None) -> Integrated:
        needed = {*self.given, *(inner.given if inner else [self.target])}
        factors = self._density(needed)
        hidden = [name for name in self.order if name in needed and name not in self.given]
        powers = Counter(link for factor in factors for link in factor.links)
        draws, placed = [], set(self.given)
        for _ in hidden:
            ready = [
                known
                for name in hidden
                for known in self.known[name]
                if name not in placed and known.given <= placed and known.invertible
            ]
            best = max(ready, key=lambda k: sum(1 if powers[h] > 0 else -1 for h in k.links))
            powers.subtract(best.links)
            placed.add(best.name)
            draws.append(best)
        weights = tuple(
            (link, power)
            for link, power in powers.items()
            if power and (arc := link.arc) and {arc.child, arc.parent, *arc.given} & {*hidden}
        )
        return Integrated(self.target, self.given, tuple(draws), weights, inner)

    def best(self) -> Integrated:
        inners = [k for k in self.known[self.target] if self._suffices(k, self.given)]
        options = map(self.integral, [*inners, None])
        return min(options, key=lambda i: (len(i.draws), len(i.weights), i.inner is None))


def _operations(plan: Plan, integral: Integrated, arcs: Sequence[tuple[str, str]]) -> int:
    """The length of one point's part of the tape."""

    def one_point(*symbols: Real) -> list[Real]:
        stream = iter(symbols)
        chain = Chain(plan, {arc: next(stream) for arc in arcs})
        for name in (*integral.given, integral.target):
            chain.fix(name, Prob.from_score(next(stream)))
        return [part for term in integral.terms(chain, list(stream)) for part in term]

    return len(trace(one_point, len(arcs) + len(integral.needs) + len(integral.draws)).nodes)


def _probes(plan: Plan, names: Sequence[str]) -> Chain:
    """Rows of the network, each with its own correlations."""
    rng, ancestors = np.random.default_rng(0), plan.ancestors(names)
    arcs = [(arc.parent, arc.child) for arc in plan.random if arc.child in ancestors]
    chain = Chain(plan, {arc: rng.uniform(-_STRONGEST, _STRONGEST, _PROBES) for arc in arcs})
    for name in ancestors:
        chain.draw(name, Prob.from_score(rng.standard_normal(_PROBES)))
    return chain


def _on_probes(integral: Integrated, probes: Chain, level: int) -> np.ndarray:
    """`Integrated.evaluate` with the points along an axis, which arrays allow."""
    points, weights = rule(len(integral.draws), level)
    shape = len(weights), _PROBES
    terms = integral.terms(probes, list(points.T[:, :, None]))
    parts = np.array([[np.broadcast_to(part, shape) for part in term] for term in terms])
    return _average(list(np.moveaxis(parts, 2, 0)), weights).lower


def integrated(
    plan: Plan, separation: Separation, target: str, given: Sequence[str]
) -> Conditional:
    """F(target | given) as a differentiable function of the random correlations.

    It takes the fewest points whose error is small, measured against a finer rule on rows of the
    network, with every random r drawn from (-0.95, 0.95).
    """
    subject = f"with random correlations, F({target} | {', '.join(given)})"
    remedy = "; fix the correlations above it, make those arcs Gaussian, or reorder the parents"
    integral = _Search(plan, separation, target, given).best()
    dimensions = len(integral.draws)
    if dimensions > MAX_HIDDEN:
        raise ValueError(
            f"{subject} is an integral over {dimensions} nodes, and the limit is {MAX_HIDDEN}"
            + remedy
        )
    with np.errstate(all="ignore"):
        probes = _probes(plan, [*given, target])
        each = _operations(plan, integral, list(probes.parameters))
        sizes = [each * len(rule(dimensions, level)[1]) for level in range(len(_PER_AXIS) - 1)]
        if sizes[0] > MAX_OPERATIONS:
            raise ValueError(f"{subject} takes over {MAX_OPERATIONS:,} operations per row" + remedy)
        at_level = cache(lambda level: _on_probes(integral, probes, level))
        for level, next_size in enumerate(sizes[1:]):
            error = float(np.sqrt(np.mean((at_level(level) - at_level(level + 2)) ** 2)))
            aim = _AIM if next_size < _AFFORDABLE else _TOLERANCE
            if error <= aim or next_size > MAX_OPERATIONS:
                break
    if not error <= _TOLERANCE:
        raise AccuracyError(
            f"{subject} keeps an error of {error:.2g} at the limit of size" + remedy
        )
    return replace(integral, level=level, error=error)
