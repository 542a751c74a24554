"""MCMC moves that leave a tempered target unchanged, and tune themselves when asked."""

from dataclasses import dataclass, replace

import numpy as np

from pymc_npbn.engines.updating.mixture import Mixture
from pymc_npbn.engines.updating.sweep import Sweep
from pymc_npbn.engines.updating.target import Particles, Target


@dataclass(frozen=True)
class Stage:
    """A distribution on the way to a target, and how to move within it.

    Attributes
    ----------
    beta
        The power of the weight.
    levels
        A draw must lie within the level of at least one route.
    mixture, step
        The moves of all innovations together.
    widths
        The jumps of single nodes, or None while the joint moves suffice.
    """

    target: Target
    beta: float
    levels: np.ndarray
    mixture: Mixture
    step: float = 0.7
    widths: np.ndarray | None = None

    def admits(self, particles: Particles) -> np.ndarray:
        return (particles.distance <= self.levels[:, None]).any(0)

    def move(self, particles: Particles, rng: np.random.Generator) -> tuple[Particles, "Stage"]:
        """One round of moves, and this stage as tuned by it."""
        particles, rate = self.together(particles, rng)
        step = float(np.clip(self.step * np.exp(2 * (rate - 0.3)), 1e-7, 0.98))
        widths = self.widths
        if widths is not None:
            particles, rates = self._one_by_one(particles, widths, rng)
            widths = widths * np.exp(2 * (rates - 0.3))
        return particles, replace(self, step=step, widths=widths)

    def with_sweeps(self, particles: Particles) -> "Stage":
        """Add moves of single nodes, if the target has nodes that they would help."""
        target, steps = self.target, self.target.plan.steps.values()
        useful = target.size > 2 and any(s.parents and s.name in target.evidence for s in steps)
        if self.widths is not None or not useful or any(step.perfect_arc for step in steps):
            return self
        return replace(self, widths=2 * target.scores(particles.z).std(1) + 1e-9)

    def together(self, particles: Particles, rng: np.random.Generator) -> tuple[Particles, float]:
        count = len(particles.log_weight)
        local = rng.random(count) > 0.15  # the others may jump between regions
        z, before = self.mixture.move(particles.z, np.where(local, self.step, 1.0), rng)
        proposed = self.target(z)
        gain = self.beta * (proposed.log_weight - particles.log_weight)
        gain += before - self.mixture.log_ratio(z)
        accept = (gain > -rng.standard_exponential(count)) & self.admits(proposed)
        return particles.updated(accept, proposed), float(accept[local].mean())

    def _one_by_one(
        self, particles: Particles, widths: np.ndarray, rng: np.random.Generator
    ) -> tuple[Particles, np.ndarray]:
        target, sweep = self.target, Sweep(self.target)
        count, rates = len(particles.log_weight), np.full(target.size, 0.3)
        bounded = np.array([name in target.bounded for name in target.latent])
        # A sweep does not see the bounds, so of the nodes under them only one may move at a time.
        turns = [np.repeat(~bounded[:, None], count, 1)] * (not bounded.all())
        if bounded.any():
            turns.append(
                np.arange(target.size)[:, None] == rng.choice(np.flatnonzero(bounded), count)
            )
        for moving in turns:
            scores = target.scores(particles.z)
            for _ in range(1 if moving[bounded].any() else 3):
                before, scores = scores, sweep(scores, widths[:, None] * moving, self.beta, rng)
            proposed = target(sweep.innovations(scores))
            accept = (abs(proposed.z) < 37).all(0) & self.admits(proposed)
            particles = particles.updated(accept, proposed)
            tried = moving.sum(1)
            rates = np.where(tried, ((scores != before) & accept).sum(1) / tried, rates)
        return particles, rates
