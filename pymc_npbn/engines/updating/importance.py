"""Importance sampling: proposals of growing effort, and the draws and integrals that they give."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from pymc_npbn.engines.updating.diagnostics import Tally, effective_size, normalised, tempered
from pymc_npbn.engines.updating.mixture import Cluster, Mixture, fit
from pymc_npbn.engines.updating.run import Escalate, Run
from pymc_npbn.engines.updating.target import Particles, Target
from pymc_npbn.engines.updating.tempering import Population

_SCOUTING = 0.04
FEW_DIMENSIONS = 12
_MOST_VALUES = 4e9
"""Innovations that one estimate may draw, which is a few minutes' work."""


def weighted(
    target: Target, proposal: Mixture, count: int, run: Run
) -> tuple[Particles, np.ndarray]:
    """Draws from a proposal, and their log-weights."""
    particles = target(proposal.draw(count, run.rng))
    return particles, particles.exact_log_weight - proposal.log_ratio(particles.z)


class Search:
    """Finds where a target's mass lies. Each step is taken once, and only if it is needed."""

    def __init__(self, target: Target, run: Run, islands: int = 4) -> None:
        self.target, self.run, self._islands = target, run, islands

    @cached_property
    def _scouts(self) -> tuple[Particles, np.ndarray]:
        return weighted(self.target, Mixture(self.target.size, scouting=1.0), 4096, self.run)

    @cached_property
    def population(self) -> Population:
        return Population(self.target, self._islands, self.run)

    @cached_property
    def arrived(self) -> bool:
        """Whether tempering took the population to the target."""
        return self.population.advance()

    @cached_property
    def prior_efficiency(self) -> float:
        """The effective share of draws from the prior, distant regions accounted for."""
        (scouts, log_weights), mean, square = self._scouts, Tally(), Tally()
        mean.add(log_weights)
        square.add(log_weights + scouts.log_weight)
        return float(np.exp(2 * mean.log_mean - square.log_mean)) if mean.total else 0.0

    def require_possible(self) -> None:
        if self._scouts[1].max() == -np.inf and not self.arrived:
            self.target.refuse_as_impossible(self.population.particles)

    def attempt[T](self, job: Callable[[Mixture, bool], T], efficiency: float) -> T:
        """Try ``job(proposal, is_last)`` with better and better proposals.

        The prior is tried only if about this share of its draws would be effective.
        """
        self.require_possible()
        for proposal in self._quick_proposals(efficiency):
            try:
                return job(proposal, False)
            except Escalate:
                continue
        return job(self._thorough_proposal(), True)

    def _quick_proposals(self, efficiency: float) -> Iterator[Mixture]:
        scouts, log_weights = self._scouts
        found = log_weights > -np.inf
        if self.prior_efficiency > efficiency:
            yield Mixture(self.target.size)
        on_every_route = ((scouts.distance == 0) & found).sum(1).min() >= 10
        if on_every_route and self.target.size <= FEW_DIMENSIONS:
            yield self._refined(scouts, log_weights)

    def _thorough_proposal(self) -> Mixture:
        """Fit the tempered particles, and any region that only the scouts have seen."""
        size, clusters, usual = self.target.size, [], -np.inf
        if self.arrived:
            # A fit in more dimensions needs more draws, which further moves supply.
            batches = [self.population.refreshed(2 * (k > 0)) for k in range(min(1 + size // 3, 8))]
            particles = Particles(*(np.concatenate(f, -1) for f in zip(*batches, strict=True)))
            clusters = fit(
                particles.z, np.ones(len(particles.met)), particles.route(), 15, len(batches)
            )
            usual = (particles.log_weight - Mixture(size, clusters).log_ratio(particles.z)).max()
        if (self.target.has_bounds or not self.arrived) and self._scouts[1].max() > -np.inf:
            scouts = self._relaxed_scouts()
            missed = scouts.log_weight - Mixture(size, clusters).log_ratio(scouts.z) > usual + 3
            if missed.any():
                extra = fit(scouts.z, missed * 1.0, scouts.route(), 15)
                clusters += _scaled(extra, 0.3)
        if size > FEW_DIMENSIONS and self.target.has_bounds:
            clusters = self._sharpened(clusters)
        return Mixture(size, clusters, _SCOUTING)

    def _sharpened(self, first: list[Cluster]) -> list[Cluster]:
        """Refit to weighted draws. Related particles misplace a bound in many dimensions.

        The first fit keeps a share, so that no region that it had found is lost.
        """
        size, best, clusters = self.target.size, (0.0, first), first
        count = max(4096, 100 * size)
        for _ in range(5):
            proposal = Mixture(size, clusters, _SCOUTING)
            particles, log_weights = weighted(self.target, proposal, count, self.run)
            worth, before = effective_size(log_weights), best[0]
            best = max(best, (worth, clusters), key=lambda pair: pair[0])
            if worth <= before or worth > 0.25 * count:
                break
            refit = self._fitted(particles, log_weights, 15 * size, 15)[0]
            clusters = _scaled(refit, 0.9) + _scaled(first, 0.1)
        return best[1]

    def _fitted(
        self, particles: Particles, log_weights: np.ndarray, goal: float, spare: int
    ) -> tuple[list[Cluster], float]:
        """Clusters, and the power that flattened the weights until ``goal`` draws counted."""
        found = np.flatnonzero(log_weights > -np.inf)
        particles, log_weights = particles.take(found), log_weights[found]
        power = tempered(log_weights, min(0.3 * len(found), goal * len(particles.distance)))
        return fit(particles.z, normalised(power * log_weights), particles.route(), spare), power

    def _relaxed_scouts(self) -> Particles:
        """Let each scout that met the bounds sink to the likeliest part of its own region.

        This finds regions that no route leads to, such as those of a callable's True and False.
        """
        (scouts, log_weights), rng = self._scouts, self.run.rng
        found = np.flatnonzero(log_weights > -np.inf)
        nearest = found[np.argsort(-log_weights[found])[:256]]
        particles = scouts.take(np.resize(nearest, 256 if self.arrived else 1024))
        for _ in range(40):
            before = np.mean(particles.z**2)
            for step in np.geomspace(0.6, 0.15, 20):
                noise = step * rng.standard_normal(particles.z.shape)
                proposed = self.target(np.sqrt(1 - step**2) * particles.z + noise)
                gain = proposed.exact_log_weight - particles.log_weight
                particles = particles.updated(gain > -rng.standard_exponential(len(gain)), proposed)
            if np.mean(particles.z**2) > 0.99 * before:
                break
        return particles

    def _refined(self, particles: Particles, log_weights: np.ndarray) -> Mixture:
        """Fit, draw and fit again, flattening the weights while too few of them count."""
        size, best = self.target.size, 0.0
        count = max(2048, 512 * len(particles.distance))
        for attempt in range(8):
            spare = 15 if attempt else 5
            clusters, power = self._fitted(particles, log_weights, 30 + 5 * size, spare)
            proposal = Mixture(size, clusters, _SCOUTING)
            if power == 1 and best > 0.1 * count:
                break
            particles, log_weights = weighted(self.target, proposal, count, self.run)
            worth = effective_size(log_weights)
            if worth == 0 or best < worth < 1.2 * best:
                break
            best = worth
        return proposal


def _scaled(clusters: list[Cluster], factor: float) -> list[Cluster]:
    return [replace(cluster, share=factor * cluster.share) for cluster in clusters]


def independent_draws(
    target: Target, proposal: Mixture, count: int, effort: float, run: Run
) -> np.ndarray:
    """Draw innovations by rejection, within ``effort`` proposals for each.

    The draws of highest weight / uniform are those that rejection would accept under the bound
    at which the next one lies. More are proposed until the weight above that bound, which is
    the only error, is a twentieth of the Monte Carlo error. No draw is used twice.
    """
    wanted = max(count, 500)
    tally, undefined, bound = Tally(), Undefined(target), -np.inf
    kept = [np.empty((target.size + 2, 0))]
    while True:
        for _ in range(-(-max(wanted + 1, tally.count // 3) // target.batch)):
            particles, log_weights = weighted(target, proposal, target.batch, run)
            tally.add(log_weights)
            undefined.add(particles, log_weights)
            keys = log_weights + run.rng.standard_exponential(target.batch)
            index = np.flatnonzero((keys > bound) & (particles.undefined == 0))
            kept.append(np.vstack([keys[index], log_weights[index], particles.z.take(index, 1)]))
        pool, excess = np.concatenate(kept, 1), 1.0
        if pool.shape[1] > wanted:
            order = np.argpartition(-pool[0], wanted)
            bound, pool = pool[0, order[wanted]], pool.take(order[:wanted], 1)
            over = np.exp(pool[1] - tally.log_sum) - np.exp(bound - tally.log_sum)
            excess = np.maximum(over, 0.0).sum()
        kept, fault = [pool], tally.fault()
        if tally.size > 100:
            undefined.check(tally, 1e-3)
        if excess < 0.05 / np.sqrt(wanted) and not fault:
            return pool[2:].take(run.rng.permutation(wanted)[:count], 1)
        # Rejection keeps a few times fewer draws than the weights are worth.
        if tally.count > effort * min(wanted, tally.size / 3):
            raise Escalate(fault or f"only {tally.size / tally.count:.2%} of the draws count")
        run.report("Importance sampling", min(1.0, tally.size / (4 * wanted)))


def integral(target: Target, proposal: Mixture, rtol: float, last: bool, run: Run) -> Tally:
    """The evidence's mean weight, from fresh draws of a fixed proposal, and so without bias."""
    tally, undefined = Tally(), Undefined(target)
    while True:
        particles, log_weights = weighted(target, proposal, target.batch, run)
        tally.add(log_weights)
        undefined.add(particles, log_weights)
        if is_enough(tally, tally.relative_error / rtol, target, 0.001 if last else 0.03, run):
            undefined.check(tally, 0.1 * rtol)
            return tally


def is_enough(tally: Tally, excess: float, target: Target, least: float, run: Run) -> bool:
    """Whether to stop, given the error as a multiple of its goal.

    Gives up on a proposal whose effective share of draws is under ``least``.
    """
    if tally.size < least * tally.count:
        raise Escalate(f"{tally.count:,} weighted draws are worth only {tally.size:.0f}")
    if excess > 1:
        require_affordable(tally.count * excess**2 * target.size)
        run.report("Integrating", excess**-2)
        return False
    fault = tally.fault()
    if fault and excess < 0.3 and tally.count > 200_000:
        raise Escalate(fault)
    return not fault


def require_affordable(values: float) -> None:
    if values > _MOST_VALUES:
        raise Escalate(f"rtol is too small, needing about {values:.0e} random numbers")


class Undefined:
    """Measures the weight of the draws in which a bounded function is NaN."""

    def __init__(self, target: Target) -> None:
        self._target, self._tally, self._example = target, Tally(), np.empty(0)

    def add(self, particles: Particles, log_weights: np.ndarray) -> None:
        if particles.undefined.any():
            own = np.where(particles.undefined, log_weights, -np.inf)
            if own.max() > self._tally.top:
                self._example = particles.z[:, own.argmax()]
            self._tally.add(own)

    def check(self, whole: Tally, tolerance: float) -> None:
        share = float(np.exp(self._tally.log_sum - whole.log_sum))
        if share > tolerance:
            self._target.refuse_as_undefined(self._example, share)
