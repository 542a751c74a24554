"""The chain of copulas that joins a node to its parents: sampling, and the paper's formula 2.

With u the node's quantile and v_j = F(p_j | p_1..p_(j-1)) its parent conditionals::

    a_0 = u,   a_j = h_j(a_(j-1) | v_j)
    log f(u | parents) = sum_j log c_j(a_(j-1), v_j)

The last a is the node's innovation, a uniform that is independent of all earlier nodes.
"""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from pymc_npbn.copulas import Pair
from pymc_npbn.numerics.prob import Prob, between
from pymc_npbn.plan.steps import Conditional, Link, Own, Plan
from pymc_npbn.spec.correlation import is_varying
from pymc_npbn.tape import Real, where


class Chain:
    """One run through a plan, on arrays or traced symbols.

    Give each node its quantile after its parents have theirs, by `draw`, `draw_between`,
    `observe` or `fix`. Those that take evidence return its term of the log-weight. A node needs
    only its parents, not their ancestors.

    ``parameters`` supplies, by (parent, child), the r of arcs whose r is a PyMC variable.
    """

    def __init__(
        self, plan: Plan, parameters: Mapping[tuple[str, str], Real] | None = None
    ) -> None:
        self.plan = plan
        self.parameters = parameters or {}
        self.notes: dict[Hashable, Any] = {}
        self._known: dict[Conditional, Prob] = {}
        self._pairs: dict[Link, Pair] = {}

    def __getitem__(self, name: str) -> Prob:
        """The quantile that a node was given."""
        return self.get(Own(name))

    def fix(self, name: str, u: Prob) -> None:
        """Set a node without weighing it, as an intervention does."""
        self._known[Own(name)] = u

    def assume(self, conditional: Conditional, value: Prob) -> None:
        """Supply a conditional that was computed elsewhere."""
        self._known[conditional] = value

    def draw(self, name: str, innovation: Prob) -> None:
        """Invert the chain, from the innovation down to the node's quantile."""
        a = innovation
        for link in reversed(self.plan.steps[name].chain):
            self._known[link] = a
            a = self.pair(link).child_from(a, self.get(link.parent))
        self.fix(name, a)

    def innovation(self, name: str, u: Prob) -> Prob:
        """F(node | its parents) at the quantile ``u``. It does not set the node."""
        step = self.plan.steps[name]
        if step.perfect_arc:
            trial = Chain(self.plan, self.parameters)
            trial._known = dict(self._known)
            trial.draw(name, Prob.of(0.5))
            return Prob.of(where(u.score < trial[name].score, 0.0, 1.0))
        for link in step.chain:
            u = self.pair(link).child_given_parent(u, self.get(link.parent))
        return u

    def observe(self, name: str, u: Prob) -> Real:
        """Set a node, and return the log-density of its quantile given its parents."""
        step = self.plan.steps[name]
        if arc := step.perfect_arc:
            raise ValueError(f"{arc.subject}: there is no density at r = {arc.r:g}")
        self.fix(name, u)
        return sum(self.pair(link).log_density(*map(self.get, link.needs)) for link in step.chain)

    def draw_between(
        self, name: str, innovation: Prob, lower: Prob | None, upper: Prob | None
    ) -> Real:
        """Draw a node between two quantiles, and return the log-probability of lying there."""
        low, high = (None if u is None else self.innovation(name, u) for u in (lower, upper))
        inside, log_width = between(low, high, innovation)
        self.draw(name, inside)
        return log_width

    def get(self, conditional: Conditional) -> Prob:
        """Evaluate a conditional, once per run. A vine's are nested too deeply to recurse."""
        known, stack = self._known, [conditional]
        while conditional not in known:
            missing = [needed for needed in stack[-1].needs if needed not in known]
            stack.extend(missing)
            if not missing and (ready := stack.pop()) not in known:
                known[ready] = ready.evaluate(self)
        return known[conditional]

    def pair(self, link: Link) -> Pair:
        """A link's copula in this run."""
        if link.pair is not None:
            return link.pair
        if link not in self._pairs:
            arc = link.arc
            assert arc is not None
            if is_varying(arc.r):
                r = arc.r({name: self[name].lower for name in arc.given})
                r = np.clip(r, -_ALMOST_ONE, _ALMOST_ONE)
            else:
                r = self.parameters[arc.parent, arc.child]
            self._pairs[link] = arc.family.at(r)
        return self._pairs[link]


# A varying r may touch 1 or -1 at the edge of its parents' range, and must keep a density there.
_ALMOST_ONE = 1 - 1e-9
