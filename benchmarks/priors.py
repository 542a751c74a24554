"""Posteriors of correlations, against a Gaussian copula model written by hand in PyMC."""

import time
from itertools import combinations

import arviz as az
import numpy as np
import nutpie
import pymc as pm
from scipy import special

import pymc_npbn as npbn

from .harness import Result

NAMES = [f"x{k}" for k in range(10)]
PAIRS = list(combinations(NAMES, 2))


def saturated(r):
    net = npbn.Network()
    for name in NAMES:
        net.add_node(name)
    for k, pair in enumerate(PAIRS):
        net.add_arc(*pair, r[k])
    return net


def run(model, name):
    """The draws, and CPU seconds per effective draw: sampling alone, then with compilation."""
    start = time.process_time()
    compiled = nutpie.compile_pymc_model(model)
    ready = time.process_time()
    idata = nutpie.sample(compiled, chains=2, cores=1, seed=1, progress_bar=False)
    done = time.process_time()
    effective = float(az.ess(idata, var_names=[name])[name].min())
    return idata, (done - ready) / effective, (done - start) / effective


def jobs():
    rows = saturated(np.random.default_rng(0).uniform(-0.5, 0.5, len(PAIRS))).sample(2000, 1)
    upper = np.triu_indices(len(NAMES), 1)

    with pm.Model() as by_hand:
        root = pm.LKJCorr("root", n=len(NAMES), eta=1)
        pm.Deterministic("rho", (root @ root.T)[upper])
        pm.MvNormal("scores", chol=root, observed=special.ndtri(rows.to_numpy()))
    with pm.Model() as model:
        net = saturated(pm.Uniform("r", -1, 1, shape=len(PAIRS)))
        npbn.NPBN("rows", net, observed=rows)

    idata, *ours = run(model, "r")
    peer, *theirs = run(by_hand, "rho")
    rank = npbn.PosteriorNetwork(net, idata).mean().rank_correlation().to_numpy()[upper]
    expected = peer.posterior["rho"].mean(("chain", "draw"))
    np.testing.assert_allclose(2 * np.sin(np.pi / 6 * rank), expected, atol=0.005)

    job = "NPBN, 10 columns by 2,000 rows, per effective draw"
    yield Result(job, ours[0], "PyMC, LKJ and MvNormal", theirs[0], 2)
    yield Result(f"{job}, with compilation", ours[1], "PyMC, LKJ and MvNormal", theirs[1], 2)
