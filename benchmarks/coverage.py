"""How often two standard errors cover the truth: ``python -m benchmarks.coverage [problems]``.

The problems are random, and their answers come from closed forms or one-dimensional quadrature.
"""

import sys

import numpy as np
from scipy import special, stats

import pymc_npbn as npbn
from pymc_npbn.copulas import get_family
from pymc_npbn.numerics.prob import Prob

FAMILIES = ["gaussian", "frank", "clayton", "gumbel", "joe", "band_mixture"]


def limit_state(rng):
    """A product of lognormal factors, or two in series, with probability from 1e-9 to 5%."""
    net, conditions, safe = npbn.Network(), [], 0.0
    index = rng.uniform(1.7, 6)
    for system in range(rng.integers(1, 3)):
        spreads = rng.uniform(0.1, 0.5, rng.integers(2, 5))
        names = [f"x{system}{k}" for k in range(len(spreads))]
        for name, spread in zip(names, spreads, strict=True):
            net.add_node(name, stats.lognorm(spread))
        index += rng.uniform(0, 0.3)
        conditions.append(f"{' * '.join(names)} > {np.exp(index * np.linalg.norm(spreads))}")
        safe += special.log_ndtr(index)
    return net, " or ".join(conditions), None, -np.expm1(safe)


def common_cause(rng):
    """Children of one root. Some are in their tails, given values or ranges of the others."""
    net = npbn.Network(copula=FAMILIES[rng.integers(len(FAMILIES))])
    net.add_node("root")
    z = np.linspace(-9, 9, 40_001)
    root, weights, chances = Prob.from_score(z), np.exp(-z * z / 2), 1.0
    event, given, asked = {}, {}, rng.integers(1, 4)
    for k in range(asked + rng.integers(asked == 1, 4)):
        name, r = f"c{k}", rng.uniform(0.2, 0.8)
        net.add_node(name)
        net.add_arc("root", name, r)
        pair = get_family(net.arcs[0].family).at(r)
        q = 1 - 10 ** rng.uniform(-3, -0.1) if k < asked else rng.uniform(0.05, 0.95)
        child = Prob.of(np.full_like(z, q))
        above = pair.child_given_parent(child, root).upper
        if k < asked:
            event[name], chances = npbn.Interval(q), chances * above
        elif rng.random() < 0.5:
            given[name], weights = npbn.Interval(q), weights * above
        else:
            given[name], weights = q, weights * np.exp(pair.log_density(child, root))
    return net, event, given, weights @ chances / weights.sum()


def errors(count):
    """Each problem's error, in its own standard errors."""
    for seed in range(count):
        net, event, given, truth = (common_cause, limit_state)[seed % 2](
            np.random.default_rng(seed)
        )
        result = net.probability(event, given, random_seed=seed)
        yield (result.value - truth) / result.standard_error


if __name__ == "__main__":
    scores = np.array(list(errors(int(sys.argv[1]) if len(sys.argv) > 1 else 200)))
    print(f"Two standard errors cover {(abs(scores) < 2).mean():.1%} of {len(scores)} answers.")
    print(f"In standard errors: mean {scores.mean():.2f}, sd {scores.std():.2f}, ", end="")
    print(f"largest {abs(scores).max():.2f}.")
