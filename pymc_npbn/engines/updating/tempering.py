"""Sequential Monte Carlo: particles go from the prior to the target in steps that keep enough.

The weight is raised to a power that grows to 1. Then the bounds on functions close in, as in
subset simulation. Particles live on islands that share their tuning but never their members.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from pymc_npbn.engines.updating.diagnostics import normalised, r_hat, tempered
from pymc_npbn.engines.updating.mixture import Mixture, fit
from pymc_npbn.engines.updating.moves import Stage
from pymc_npbn.engines.updating.run import Escalate, Run
from pymc_npbn.engines.updating.target import Particles, Target
from pymc_npbn.engines.updating.weights import FLOOR

_SURVIVING = 0.2
_FORGOTTEN = 0.1
_RAREST = np.log(1e-100)
_MOST_STAGES = 1000
_MOST_ROUNDS = 300


def resample(
    log_weights: np.ndarray, islands: int, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Systematic resampling of ``size`` on each island. Relatives stay next to each other."""
    chosen = []
    for k, own in enumerate(np.split(log_weights, islands)):
        alive = own.max() > -np.inf  # an island that died out is settled from all the others
        edges = np.cumsum(normalised(own if alive else log_weights))
        places = (np.arange(size) + rng.random()) * (edges[-1] / size)
        chosen.append(np.searchsorted(edges[:-1], places, "right") + alive * k * len(own))
    return np.concatenate(chosen)


def _memory(start: np.ndarray, now: np.ndarray) -> np.ndarray:
    """The correlation of each variable with its earlier self."""
    start, now = start - start.mean(1, keepdims=True), now - now.mean(1, keepdims=True)
    products = [np.einsum("ij,ij->i", *pair) for pair in [(start, now), (start, start), (now, now)]]
    return np.nan_to_num(products[0] / np.sqrt(products[1] * products[2]), nan=1.0)


class Population:
    """Particles on ``islands``, drawn from the prior. `advance` takes them to the target.

    Attributes
    ----------
    history
        Each stage of the closing bounds, with its rounds of moves.
    log_reach
        Roughly, the log-probability of the bounds as far as they have closed.
    """

    def __init__(self, target: Target, islands: int, run: Run) -> None:
        self.islands, self._run = islands, run
        routes = len(target(np.zeros((target.size, 1))).distance)
        self.size = -(-max(1024, 4 * target.size, 96 * routes) // islands)
        self.particles = target(run.rng.standard_normal((target.size, islands * self.size)))
        self.stage = Stage(target, 0.0, np.full(routes, np.inf), Mixture(target.size))
        self.history: list[tuple[Stage, int]] = []
        self.log_reach = 0.0

    def towards(self, target: Target) -> "Population":
        """A copy that will go on to a target with the same weight and further bounds."""
        other = copy(self)
        other.particles, other.history, other.log_reach = target(self.particles.z), [], 0.0
        levels = np.full(len(other.particles.distance), np.inf)
        other.stage = replace(self.stage, target=target, levels=levels)
        return other

    def advance(self) -> bool:
        """Reach the target, or return False if no draw of positive weight can be found."""
        stalled = 0
        for _ in range(_MOST_STAGES):
            stage, log_weight = self.stage, self.particles.log_weight
            self._run.report("Tempering", stage.beta if stage.beta < 1 else None)
            if stage.beta < 1:
                most = 1 - stage.beta
                if log_weight.max() < FLOOR / 2:  # all are impossible yet: keep them moving
                    most = max(0.0, min(most, 12 / -FLOOR - stage.beta))
                    stalled += most == 0
                power = tempered(log_weight, 0.5 * len(log_weight), most)
                beta = 1.0 if power == 1 - stage.beta else stage.beta + power
                self._step(replace(stage, beta=beta), power * log_weight)
            elif self.particles.met.all() and (stage.levels[1:] < 0).all():
                self.stage = replace(stage, levels=np.append(0.0, stage.levels[1:]))
                return True
            else:
                stalled += not self._close_in()
            if stalled > 12 or self.log_reach < _RAREST:
                return False
        raise Escalate(f"tempering did not arrive in {_MOST_STAGES:,} stages")

    def _close_in(self) -> bool:
        """Lower each route's level, keeping as many particles on one as on another."""
        met, levels = self.particles.met, np.full_like(self.stage.levels, -1.0)
        levels[0] = 0.0
        if met.mean() < _SURVIVING / 3:
            quota = int(_SURVIVING * len(met) / max(1, int((self.stage.levels[1:] >= 0).sum())))
            for k, distance in enumerate(self.particles.distance[1:], 1):
                nearer = distance[(distance < self.stage.levels[k]) & ~met]
                if len(nearer):
                    place = min(quota, len(nearer) - 1)
                    levels[k] = np.partition(nearer, place)[place]
        stage = replace(self.stage, levels=levels)
        admitted = stage.admits(self.particles)
        if not admitted.any():
            self._step(self.stage, np.zeros(len(met)))
            return False
        self.log_reach += np.log(admitted.mean())
        rounds = self._step(stage, np.log(admitted * 1.0))
        self.history.append((self.stage, rounds))
        return True

    def _step(self, stage: Stage, log_weights: np.ndarray) -> int:
        """Resample for a stage, and move until the particles have half forgotten their past."""
        rng, routes = self._run.rng, self.particles.route(stage.levels)
        clusters = fit(self.particles.z, normalised(log_weights), routes, 3)
        self.stage = replace(stage, mixture=Mixture(stage.target.size, clusters))
        self.particles = self.particles.take(resample(log_weights, self.islands, self.size, rng))
        start = self.particles.z
        for rounds in range(1, 13):
            self.particles, self.stage = self.stage.move(self.particles, rng)
            memory = _memory(start, self.particles.z)
            if memory.mean() < 0.4 and memory.max() < 0.7:
                break
            if rounds == 4:
                self.stage = self.stage.with_sweeps(self.particles)
        return rounds

    def settle(self, size: int) -> int:
        """Grow each island to ``size``, and move until relatives are as good as strangers.

        Returns the rounds that it took to forget, which is how far apart later draws must be.
        """
        rng, target = self._run.rng, self.stage.target
        flat = np.zeros(self.islands * self.size)
        self.particles = self.particles.take(resample(flat, self.islands, size, rng))
        self.size, start, forgot = size, target.scores(self.particles.z), 0
        for rounds in range(1, _MOST_ROUNDS + 1):
            self.particles, tuned = self.stage.move(self.particles, rng)
            if rounds < 12:
                self.stage = tuned.with_sweeps(self.particles) if rounds == 4 else tuned
            scores = target.scores(self.particles.z)
            memory = _memory(start, scores).max()
            agreement = r_hat(scores.reshape(target.size, self.islands, size))
            self._run.report("Mixing", float(np.clip((1 - memory) / (1 - _FORGOTTEN), 0, 1)))
            forgot = forgot or rounds * (memory < _FORGOTTEN + 2 / np.sqrt(self.islands * size))
            if forgot and agreement < 1 + 2.5 / size:
                return forgot
            if rounds >= 40 and memory > _FORGOTTEN ** (rounds / _MOST_ROUNDS) + 0.03:
                break
        raise Escalate(
            f"after {rounds} rounds of moves, R-hat is {agreement:.3f} and the particles' "
            f"correlation with their start is {memory:.2f}"
        )

    def refreshed(self, rounds: int) -> Particles:
        for _ in range(rounds):
            self.particles, _ = self.stage.move(self.particles, self._run.rng)
        return self.particles

    def draws(self, chains: int, draws: int) -> np.ndarray:
        """Innovations for ``chains`` islands, in an order that shows any dependence to ArviZ."""
        repeats = -(-draws // 2000)
        rounds = self.settle(max(500, -(-draws // repeats)))
        batches = [self.refreshed(rounds * (k > 0)) for k in range(repeats)]
        for batch in batches:
            self.stage.target.require_defined(batch)
        z = np.stack([batch.z for batch in batches], -1).reshape(
            -1, self.islands, repeats * self.size
        )
        spaced = np.arange(draws) * z.shape[2] // draws
        return z[:, :chains, spaced].reshape(len(z), -1)
