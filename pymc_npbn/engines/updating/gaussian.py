"""The closed form for Gaussian arcs, whose normal scores are linear in the innovations.

Observed values are conditioned on exactly, and nodes without evidence are integrated out. What
remains is a small Gaussian network of the restricted nodes, in which observed nodes are roots.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pymc_npbn.copulas.gaussian import Gaussian, GaussianPair
from pymc_npbn.engines.updating.target import impossible
from pymc_npbn.plan import Plan, Step
from pymc_npbn.plan.linear import Linear, Loadings
from pymc_npbn.plan.steps import Link, Own
from pymc_npbn.spec.evidence import Evidence, Point
from pymc_npbn.spec.graph import Arc

_ROUNDING = 1e-10


def as_root(step: Step) -> Step:
    """The node cut off from its parents."""
    return replace(step, arcs=(), links=(), chain=(), linear=True)


class Reduction:
    """A linear ``plan`` reduced to its ``observed`` and ``kept`` nodes.

    ``loadings`` are those of the whole network, since a node keeps its regression on its parents
    when an intervention cuts theirs.
    """

    def __init__(
        self, plan: Plan, loadings: Loadings, observed: Sequence[str], kept: Sequence[str]
    ) -> None:
        self.observed, self.names = list(observed), list(plan.steps)
        place = {name: k for k, name in enumerate(self.names)}
        self._all = np.eye(len(place))
        for row, step in zip(self._all, plan.steps.values(), strict=True):
            if step.parents:
                slopes, spread = loadings.regression(step.name)
                row[:] = spread * row + slopes @ self._all[[place[p] for p in step.parents]]

        order = [*observed, *kept]
        self._known = self._all[[place[name] for name in order]]
        self._inverse = np.linalg.pinv(self._known, rtol=_ROUNDING)
        rows = self._known[: len(observed)]
        self._reachable = rows @ np.linalg.pinv(rows, rtol=_ROUNDING)
        steps = {name: as_root(plan.steps[name]) for name in order}
        for k in range(len(observed), len(order)):
            steps[order[k]] = self._regressed(steps[order[k]], order[:k])
        self.plan = Plan(plan.graph, steps)

    def _regressed(self, root: Step, earlier: list[str]) -> Step:
        rows, own = self._known[: len(earlier)], self._known[len(earlier)]
        slopes = np.linalg.lstsq(rows.T, own, rcond=_ROUNDING)[0]
        used = np.flatnonzero(abs(slopes) > _ROUNDING)
        spread = max(float(np.linalg.norm(own - slopes @ rows)), _ROUNDING)
        if not len(used) and abs(spread - 1) < _ROUNDING:
            return root
        parents = tuple(earlier[k] for k in used)
        predictor = Linear(parents, tuple(slopes[used].tolist()))
        link = Link(Own(root.name), predictor, GaussianPair(1.0, spread))
        arcs = tuple(Arc(parent, root.name, None, Gaussian()) for parent in parents)
        return replace(root, arcs=arcs, links=(link,), chain=(link,))

    def scores(self, evidence: Evidence) -> np.ndarray:
        """Those of the observed nodes."""
        return np.array(
            [p.score for name in self.observed if isinstance(p := evidence[name], Point)]
        )

    def log_density(self, evidence: Evidence) -> float:
        """Of the observed quantiles. Observed roots are uniform, so they add nothing."""
        scores, rows = self.scores(evidence), self._known[: len(self.observed)]
        sizes = np.linalg.svdvals(rows)
        z = np.linalg.lstsq(rows, scores, rcond=_ROUNDING)[0]
        return float(0.5 * (scores @ scores - z @ z) - np.log(sizes[sizes > _ROUNDING]).sum())

    def check(self, evidence: Evidence) -> None:
        """Refuse observed scores that contradict an arc of r = 1 or -1."""
        scores = self.scores(evidence)
        wrong = np.flatnonzero(abs(self._reachable @ scores - scores) > 1e-6)
        if len(wrong):
            raise impossible([self.observed[k] for k in wrong])

    def complete(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw all nodes' scores given those of the reduced plan, by correcting free draws."""
        z = rng.standard_normal((len(self.names), scores.shape[1]))
        z += self._inverse @ (scores - self._known @ z)
        return self._all @ z
