"""Networks and known answers that many tests share."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import pymc_npbn as npbn


@pytest.fixture(scope="session")
def reference():
    """Answers on the quantile scale, by quadrature or 2^20 Sobol points, good to the last digit.

    Arcs are [parent, child, r] in conditioning order. Evidence is a quantile or a range of them.
    """
    return json.loads((Path(__file__).parent / "data" / "known_answers.json").read_text())


@pytest.fixture(scope="session")
def cases():
    """The folder of outside data sets that CONTRIBUTING.md describes."""
    if "NPBN_CASES" not in os.environ:
        pytest.skip("NPBN_CASES is not set")
    return Path(os.environ["NPBN_CASES"])


@pytest.fixture(scope="session")
def build():
    def build(arcs, copula="gaussian", nodes=None):
        net = npbn.Network(copula=copula)
        for name in nodes or dict.fromkeys(name for arc in arcs for name in arc[:2]):
            net.add_node(name)
        for arc in arcs:
            net.add_arc(*arc)
        return net

    return build


@pytest.fixture(scope="session")
def flight_crew(reference, build):
    case = reference["flight_crew"]
    return lambda copula="gaussian": build(case["arcs"], copula, case["nodes"])


@pytest.fixture(scope="session")
def evidence():
    def stated(q):
        return npbn.Interval(*map(npbn.Quantile, q)) if isinstance(q, list) else npbn.Quantile(q)

    return lambda given: {name: stated(q) for name, q in given.items()}


@pytest.fixture(scope="session")
def random_network(build):
    def random_network(size, copula="gaussian", seed=0, parents=(2, 4), strongest=0.7):
        rng = np.random.default_rng(seed)
        arcs = []
        for child in range(1, size):
            count = min(child, rng.integers(parents[0], parents[1] + 1))
            for parent in rng.choice(child, count, replace=False):
                arcs.append((f"x{parent}", f"x{child}", rng.uniform(-strongest, strongest)))
        return build(arcs, copula, [f"x{k}" for k in range(size)])

    return random_network
