"""`to_pymc` with a bare `pm.sample`: the wait for a first draw, and effective draws per second."""

import json
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import brentq

import pymc_npbn as npbn

from .harness import Result, once

ROOT = Path(__file__).parents[1]
CREW = json.loads((ROOT / "tests/data/known_answers.json").read_text())["flight_crew"]
QUERY = CREW["queries"]["alertness observed"]


def trivial_model():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x"), observed=1.0)
    return model


def unseen_model(size, graph):
    """Frank arcs with fresh numbers: from the three nodes before, or from two to four at random."""
    rng, net = np.random.default_rng(), npbn.Network("frank")
    for child in range(size):
        net.add_node(f"x{child}", stats.norm(rng.random()))
        parents = range(child - 1, max(child - 4, -1), -1)
        if graph == "random":
            parents = rng.choice(child, min(child, rng.integers(2, 5)), replace=False)
        for parent in parents:
            net.add_arc(f"x{parent}", f"x{child}", rng.uniform(-0.6, 0.6))
    return net.to_pymc({f"x{k}": 0.3 for k in range(size - 1, 0, -10)})


def print_wait(build):
    options = {"tune": 1, "chains": 1, "quiet": True, "compute_convergence_checks": False}
    print(once(lambda: pm.sample(1, model=build(), **options)))


def first_draw(model):
    """Seconds from building a model to its first draw, in a new process with PyMC imported."""
    code = f"from {__name__} import *; print_wait(lambda: {model})"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True, cwd=ROOT)
    return float(run.stdout)


def crew_model():
    net = npbn.Network("frank")
    for name in CREW["nodes"]:
        net.add_node(name)
    for arc in CREW["arcs"]:
        net.add_arc(*arc)
    return net.to_pymc(QUERY["given"])


def frank_theta(r):
    def spearman(theta):
        debye, _ = quad(lambda t: t * (1 - 2 * t / theta) / np.expm1(t), 0, theta)
        return 1 - 12 * debye / theta**2

    return np.sign(r) * brentq(lambda theta: spearman(theta) - abs(r), 0.1, 30)


def crew_by_hand(thetas):
    """Formula 2 as a potential on uniform quantiles."""

    def frank(a, v, theta):
        ea, ev, e1 = pt.expm1(-theta * a), pt.expm1(-theta * v), np.expm1(-theta)
        log_density = np.log(-theta * e1) - theta * (a + v) - 2 * pt.log(abs(e1 + ea * ev))
        return ea * (ev + 1) / (e1 + ea * ev), log_density

    with pm.Model() as model:
        u = {name: QUERY["given"].get(name) or pm.Uniform(name) for name in CREW["nodes"]}
        a, terms = dict(u), []
        for (parent, child, _), theta in zip(CREW["arcs"], thetas, strict=True):
            v = a["rest"] if parent == "rest" else u[parent]  # the one parent that is conditioned
            a[child], log_density = frank(a[child], v, theta)
            terms.append(log_density)
        pm.Potential("copulas", sum(terms))
    return model


def per_effective_draw(model):
    """Seconds of sampling, without compiling."""
    idata = pm.sample(4000, model=model, chains=2, cores=1, random_seed=1, quiet=True)
    table = az.summary(idata, round_to="none")
    for name, mean in table["mean"].items():
        assert abs(mean - QUERY["frank"]["mean"][name]) < 0.002 + 5 * table.mcse_mean[name], name
    return idata.posterior.attrs["sampling_time"] / table.ess_bulk.min()


def jobs():
    by_hand = crew_by_hand([frank_theta(r) for _, _, r in CREW["arcs"]])
    yield Result(
        "to_pymc, flight crew, per effective draw",
        per_effective_draw(crew_model()),
        "hand-written PyMC",
        per_effective_draw(by_hand),
        target=2,
    )
    trivial = min(first_draw("trivial_model()") for _ in range(2))  # the first warms the caches
    for graph in ("vine", "random"):
        ours = first_draw(f"unseen_model(100, {graph!r})")
        job = f"to_pymc, first draw of an unseen 100-node {graph} graph"
        yield Result(job, ours, "trivial PyMC model", trivial, target=1 / 5)
