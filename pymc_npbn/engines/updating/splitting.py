"""A probability from the particles themselves, where no proposal fits the posterior well enough.

Particles given the evidence pass through the closing bounds of the event, and the product of the
shares that survive estimates its probability. Tuning on the same particles would bias it, so a
first pass only fixes the stages. Islands then repeat them independently, and their spread is the
standard error.
"""

import numpy as np

from pymc_npbn.engines.updating.importance import Search, require_affordable
from pymc_npbn.engines.updating.run import Escalate
from pymc_npbn.engines.updating.target import Target
from pymc_npbn.engines.updating.tempering import resample

ISLANDS = 48
_ISLAND_SIZE = 128


def estimate(search: Search, aimed: Target, rtol: float) -> tuple[float, float]:
    """The probability and standard error of the bounds of ``aimed``, given the search's target."""
    if not search.arrived:
        raise Escalate("the particles found no way to the evidence")
    population, run = search.population, search.run
    spacing = max(1, population.settle(max(_ISLAND_SIZE, population.size)) // 2)
    size, pilot = population.size, population.towards(aimed)
    if not pilot.advance():
        return 0.0, float(np.exp(pilot.log_reach)) / (ISLANDS * size)
    work = ISLANDS * size * aimed.size * (spacing + sum(rounds for _, rounds in pilot.history))

    totals, passes = np.zeros(ISLANDS), 0
    while True:
        particles, shares = aimed(population.refreshed(spacing).z), np.ones(ISLANDS)
        for stage, rounds in pilot.history[:-1]:
            admitted = stage.admits(particles)
            shares *= admitted.reshape(ISLANDS, size).mean(1)
            if not admitted.any():
                raise Escalate("all particles were lost on the way to the event")
            particles = particles.take(resample(np.log(admitted * 1.0), ISLANDS, size, run.rng))
            for _ in range(rounds):
                particles, _ = stage.move(particles, run.rng)
        aimed.require_defined(particles)
        totals += shares * particles.met.reshape(ISLANDS, size).mean(1)
        passes += 1
        error = max(totals.std(ddof=1) / np.sqrt(ISLANDS), shares.mean() / (ISLANDS * size))
        excess = error / totals.mean() / rtol
        if excess <= 1:
            return float(totals.mean() / passes), float(error / passes)
        if passes >= 3:
            require_affordable(2 * work * passes * excess**2)
        run.report("Splitting", excess**-2)
