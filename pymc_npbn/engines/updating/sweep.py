"""Metropolis steps on one node at a time, with the other nodes' values held.

A step in an innovation moves all the node's descendants, and many observations resist that. A
step in a node's own value involves only its children, so a sweep mixes at any size of network.
The whole sweep is one program.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from pymc_npbn.engines.updating.target import Target
from pymc_npbn.engines.updating.weights import bounds, compiled, floored
from pymc_npbn.numerics.prob import Prob, between
from pymc_npbn.plan import Chain
from pymc_npbn.spec.evidence import Evidence, Point, Range
from pymc_npbn.tape import Real, where


class Sweep:
    """Moves the normal scores of a target's latent nodes."""

    def __init__(self, target: Target) -> None:
        self._target, self._latent = target, set(target.latent)
        plan, size, evidence = target.plan, target.size, target.evidence
        self._step = compiled(plan, ("sweep", target.key), self._sweep, 3 * size + 1, evidence)
        self.innovations = compiled(plan, ("back", target.key), self._innovations, size, evidence)

    def __call__(
        self, scores: np.ndarray, widths: np.ndarray, beta: float, rng: np.random.Generator
    ) -> np.ndarray:
        """Try one jump per node. Jumps are never short, which about doubles the efficiency."""
        jumps = rng.random(scores.shape) - 0.5
        jumps += np.copysign(0.5, jumps)
        jumps *= widths
        return self._step(scores, jumps, rng.random(scores.shape), np.full_like(scores[:1], beta))

    def _state(self, evidence: Evidence, scores: Sequence[Real]) -> dict[str, Prob]:
        known = {name: item.score for name, item in evidence.items() if isinstance(item, Point)}
        known |= zip(self._target.latent, scores, strict=True)
        return {name: Prob.from_score(score) for name, score in known.items()}

    def _family(self, name: str, state: Mapping[str, Prob]) -> Chain:
        chain = Chain(self._target.plan)
        for parent in chain.plan.steps[name].parents:
            chain.fix(parent, state[parent])
        return chain

    def _log_factor(
        self, name: str, state: Mapping[str, Prob], item: Point | Range | None, beta: Real
    ) -> Real:
        """The node's part of the tempered density, in which only weights carry ``beta``."""
        chain = self._family(name, state)
        if isinstance(item, Point):
            return beta * floored(chain.observe(name, state[name]))
        if item is None:
            return chain.observe(name, state[name])
        width = floored(between(*_innovation_bounds(chain, name, item), Prob.of(0.5))[1])
        if name not in self._latent:
            return beta * width
        outside = (state[name].score < item.lower) | (state[name].score > item.upper)
        density = where(width > -1e3, chain.observe(name, state[name]) - width, 0.0)
        return where(outside, -np.inf, density + beta * width)

    def _sweep(self, evidence: Evidence, columns: Sequence[Real]) -> list[Real]:
        steps, size, beta = self._target.plan.steps, self._target.size, columns[-1]
        state, children = self._state(evidence, columns[:size]), defaultdict(list)
        for name, step in steps.items():
            for parent in step.parents:
                children[parent].append(name)
        factors: dict[str, Real] = {}
        for k, name in enumerate(self._target.latent):
            touched = [name, *children[name]]
            for n in touched:
                if n not in factors:
                    factors[n] = self._log_factor(n, state, evidence.get(n), beta)
            old, new = columns[k], columns[k] + columns[size + k]
            state[name] = Prob.from_score(new)
            trial = {n: self._log_factor(n, state, evidence.get(n), beta) for n in touched}
            gain = sum(trial[n] - factors[n] for n in touched) + 0.5 * (old * old - new * new)
            accept = np.log(columns[2 * size + k]) < gain
            state[name] = Prob.from_score(where(accept, new, old))
            factors |= {n: where(accept, trial[n], factors[n]) for n in touched}
        return [state[name].score for name in self._target.latent]

    def _innovations(self, evidence: Evidence, scores: Sequence[Real]) -> list[Real]:
        state, found = self._state(evidence, scores), []
        for name in self._target.latent:
            chain = self._family(name, state)
            a = chain.innovation(name, state[name])
            if isinstance(item := evidence.get(name), Range):
                low, high = _innovation_bounds(chain, name, item)
                parts = [between(*ends, a)[1] for ends in [(low, a), (a, high), (low, high)]]
                a = Prob.from_tails(np.exp(parts[0] - parts[2]), np.exp(parts[1] - parts[2]))
            found.append(a.score)
        return found


def _innovation_bounds(chain: Chain, name: str, item: Range) -> tuple[Prob | None, Prob | None]:
    low, high = (None if u is None else chain.innovation(name, u) for u in bounds(item))
    return low, high
