"""The quantities that an expert can assess, each as a monotone function of one arc's r."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from pymc_npbn.copulas import Family, Pair, get_family
from pymc_npbn.copulas.spearman import unit_rule
from pymc_npbn.errors import AccuracyError
from pymc_npbn.network import Network
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain, Plan
from pymc_npbn.plan.steps import Link
from pymc_npbn.spec.correlation import checked_correlation, is_random
from pymc_npbn.spec.graph import Arc
from pymc_npbn.tape import Real, kernel

_REPLICATES = 8
_AIM, _TOLERANCE = 2e-4, 2e-3
"""The standard error at which an average stops being refined, and the most that is accepted."""


class UnansweredError(ValueError):
    """A question depends on correlations that have no value yet."""


@dataclass(frozen=True)
class Measure:
    """The answer that each r of one arc implies."""

    name: str
    at: Callable[[float], float]
    family: Family

    @cached_property
    def _ends(self) -> list[tuple[float, float]]:
        """The least and the greatest answer, each with its r."""
        most = self.family.reach[1]
        return sorted((self.at(r), r) for r in (-most, most))

    @property
    def range(self) -> tuple[float, float]:
        return self._ends[0][0], self._ends[1][0]

    def solve(self, value: float) -> float:
        """The r that implies the answer ``value``."""
        from scipy.optimize import brentq

        (low, r_low), (high, r_high) = self._ends
        # A bound as it is printed, to four decimals, is itself an admissible answer.
        if not low - 5e-5 <= value <= high + 5e-5:
            raise ValueError(f"the {self.name} must lie in {interval(low, high)}, got {value}")
        if not low < value < high:
            return r_low if value <= low else r_high
        return round(brentq(lambda r: self.at(r) - value, r_low, r_high, xtol=1e-9), 8) + 0.0


def interval(low: float, high: float) -> str:
    """A range as experts are shown it."""
    return f"[{round(low, 4) + 0.0:g}, {round(high, 4) + 0.0:g}]"


def concordance(r: float, copula: str | Family = "gaussian") -> float:
    """The probability that two independent cases rank alike on both variables, (1 + tau) / 2.

    Examples
    --------
    >>> round(concordance(0.5, "clayton"), 4)
    0.6749
    """
    family = get_family(copula)
    r = checked_correlation(r, (), family)
    if abs(r) in (0, 1):
        return (1 + r) / 2
    # Kendall's tau is 1 - 4 times the integral of the product of the two h-functions. That peaks
    # on the diagonal, so each side is integrated alone. Reflection changes only tau's sign.
    pair, (t, weights) = family.at(abs(r)), unit_rule(97 if family.smooth else 257)
    x, y = (grid.ravel() for grid in np.meshgrid(t.lower, t.lower))
    weights = np.outer(weights, weights).ravel() * x
    a, v = Prob.of(np.append(x, x * y)), Prob.of(np.append(x * y, x))
    with np.errstate(all="ignore"):
        product = pair.child_given_parent(a, v).lower * pair.parent_given_child(a, v).lower
    # A user's formula may overflow in the outermost corners, which carry no weight.
    tau = 1 - 4 * np.nansum(product * np.tile(weights, 2))
    return float(1 + np.sign(r) * tau) / 2


def concordance_measure(family: Family) -> Measure:
    return Measure("probability of concordance", partial(concordance, copula=family), family)


def r_from_concordance(probability: float, copula: str | Family = "gaussian") -> float:
    """Spearman's r for a probability of concordance.

    Examples
    --------
    >>> round(r_from_concordance(0.75), 5)
    0.69016
    """
    return concordance_measure(get_family(copula)).solve(probability)


def exceedance_measure(net: Network, arc: Arc) -> Measure:
    """P(the child is above its median | its parents up to this one are above theirs)."""
    plan = _part(net, arc).plan
    *earlier, last = plan.steps[arc.child].links

    def replicates(size: int) -> Callable[[float], np.ndarray]:
        chain, _, weights = _draw_parents(plan, arc, size, above_median=True)
        a, v = Prob.of(0.5), chain.get(last.parent)
        for link in earlier:
            a = chain.pair(link).child_given_parent(a, chain.get(link.parent))
        return lambda r: _means(_realised(arc, last, r).child_given_parent(a, v).upper, weights)

    return Measure("exceedance probability", _refined(replicates, arc.family), arc.family)


def correlation_measure(net: Network, arc: Arc) -> Measure:
    """Spearman's correlation of the child and this parent, conditioned on nothing."""
    name = "unconditional rank correlation"
    if not arc.given:
        return Measure(name, float, arc.family)
    part = _part(net, arc)
    plan = part.plan

    def exact(r: float) -> float:
        part.set_arc(arc.parent, arc.child, r)
        return float(part.rank_correlation().loc[arc.parent, arc.child])

    def replicates(size: int) -> Callable[[float], np.ndarray]:
        chain, innovation, weights = _draw_parents(plan, arc, size, above_median=False)
        *earlier, last = plan.steps[arc.child].links

        def at(r: float) -> np.ndarray:
            a = _realised(arc, last, r).child_from(innovation, chain.get(last.parent))
            for link in reversed(earlier):
                a = chain.pair(link).child_from(a, chain.get(link.parent))
            return _means(12 * (a.lower - 0.5) * (chain[arc.parent].lower - 0.5), weights)

        return at

    return Measure(name, exact if plan.gaussian else _refined(replicates, arc.family), arc.family)


def ratio_measure(net: Network, arc: Arc) -> Measure:
    """The unconditional rank correlation, over that of the child's first parent."""
    if not arc.given:
        raise ValueError("a ratio compares a later parent with the first, and this is the first")
    correlation, first = correlation_measure(net, arc), net.graph.arc(arc.given[0], arc.child)
    if not isinstance(first.r, float) or first.r == 0:
        raise ValueError(f"a ratio needs {first.label} to be a number other than 0")
    return Measure("ratio of rank correlations", lambda r: correlation.at(r) / first.r, arc.family)


def _realised(arc: Arc, link: Link, r: float) -> Pair:
    """The copula that the network would put in this link, were the arc's correlation ``r``."""
    most = arc.family.reach[1]
    return arc.family.at(min(max(link.gain * r, -most), most))


def _part(net: Network, arc: Arc) -> Network:
    """The child with its arcs up to ``arc``, which takes a stand-in r, and the nodes above them."""
    graph, part = net.graph, net.copy()
    for name in reversed(graph.functions):
        part.remove_node(name)
    for later in reversed(graph.arcs_into(arc.child)[len(arc.given) + 1 :]):
        part.remove_arc(later.parent, later.child)
    needed = {arc.child, arc.parent, *arc.given}
    order = [name for name in graph.order() if name != arc.child]
    for name in reversed(order):
        # A first parent is uniform whatever lies above it.
        if name in needed and arc.given:
            needed.update(above.parent for above in graph.arcs_into(name))
    for name in reversed(order):
        if name not in needed or not arc.given:
            for above in reversed(graph.arcs_into(name)):
                part.remove_arc(above.parent, name)
    for name in set(order) - needed:
        part.remove_node(name)
    part.set_arc(arc.parent, arc.child, float(np.mean(arc.family.reach)))
    if missing := [other.label for other in part.arcs if other.r is None]:
        raise UnansweredError(f"it depends on {'; '.join(missing)}, which must be answered first")
    if random := [other.label for other in part.arcs if is_random(other.r)]:
        raise ValueError(f"it depends on {'; '.join(random)}, which must not be a PyMC variable")
    links = part.plan.steps[arc.child].links
    if not (links and links[-1].arc and links[-1].arc.parent == arc.parent):
        raise ValueError("its r has no effect, because an earlier correlation is 1 or -1")
    return part


def _draw_parents(
    plan: Plan, arc: Arc, size: int, above_median: bool
) -> tuple[Chain, Prob, np.ndarray]:
    """A chain that holds Sobol draws of the parents, the child's innovation, and the weights."""
    from scipy.stats import qmc

    parents, above = (*arc.given, arc.parent), [name for name in plan.steps if name != arc.child]

    def draw(own: Real, *uniforms: Real) -> list[Real]:
        chain, log_weight = Chain(plan), 0.0
        for name, u in zip(above, uniforms, strict=True):
            if above_median and name in parents:
                log_weight += chain.draw_between(name, Prob.of(u), Prob.of(0.5), None)
            else:
                chain.draw(name, Prob.of(u))
        return [own, log_weight, *(chain[name].score for name in parents)]

    program = plan.cached("parents", lambda: kernel(draw, len(plan.steps)))
    engines = (qmc.Sobol(len(plan.steps), rng=seed) for seed in range(_REPLICATES))
    own, log_weights, *scores = np.hstack([program(e.random(size).T + 2.0**-31) for e in engines])
    if log_weights.max() < -100:
        raise ValueError("these parents are never all above their medians")
    chain = Chain(plan)
    for name, score in zip(parents, scores, strict=True):
        chain.fix(name, Prob.from_score(score))
    return chain, Prob.of(own), np.exp(log_weights)


def _means(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean in each replicate."""
    weights = weights.reshape(_REPLICATES, -1)
    return np.average(values.reshape(weights.shape), axis=1, weights=weights)


def _refined(
    replicates: Callable[[int], Callable[[float], np.ndarray]], family: Family
) -> Callable[[float], float]:
    """Add points until independent replicates agree."""
    for size in (2**11, 2**13, 2**15):
        at, most = replicates(size), family.reach[1]
        error = max(at(r).std(ddof=1) for r in (-most, 0.9 * most, most)) / np.sqrt(_REPLICATES)
        if error < _AIM:
            break
    if not error < _TOLERANCE:
        raise AccuracyError(
            f"this answer can be computed only to {error:.1g}; ask for a probability of concordance"
        )
    return lambda r: float(at(r).mean())
