"""Simulation-based calibration (Talts and others, 2018) on Example 3.1 of Kurowicka and Cooke.

Run ``python -m benchmarks.calibration``. Parameters are drawn from the prior, rows from the
network that they fix, and the posterior is sampled. If all is right, each true value's rank among
its posterior draws is uniform. All six correlations are random, and so is the Gamma margin of the
node whose two parent conditionals have no closed form.
"""

import sys

import numpy as np
import nutpie
import pandas as pd
import pymc as pm
from scipy import stats

import pymc_npbn as npbn

ARCS = [("x1", "x2"), ("x1", "x3"), ("x3", "x4"), ("x2", "x4"), ("x4", "x5"), ("x2", "x5")]
WEAKEST, STRONGEST = -0.5, 0.9


def network(copula, r, margin):
    net = npbn.Network(copula=copula)
    for name in ("x1", "x2", "x3", "x4", "x5"):
        net.add_node(name, margin if name == "x2" else None)
    for k, arc in enumerate(ARCS):
        net.add_arc(*arc, r[k])
    return net


def calibrate(fits=120, rows=30, draws=200, copula="frank", seed=0):
    """For each fit and parameter, the share of draws below the truth; and the divergences."""
    with pm.Model() as model:
        r = pm.Uniform("r", WEAKEST, STRONGEST, shape=len(ARCS))
        shape, mean = pm.LogNormal("shape", 1, 0.4), pm.LogNormal("mean", 0, 0.4)
        net = network(copula, r, pm.Gamma.dist(shape, shape / mean))
        npbn.NPBN("rows", net, observed=pm.Data("data", np.full((rows, 5), 0.5)))
    compiled = nutpie.compile_pymc_model(model)

    rng, shares, divergences = np.random.default_rng(seed), [], 0
    for fit in range(fits):
        r, (shape, mean) = rng.uniform(WEAKEST, STRONGEST, len(ARCS)), rng.lognormal([1, 0], 0.4)
        data = network(copula, r, stats.gamma(shape, scale=mean / shape)).sample(rows, rng)
        idata = nutpie.sample(
            compiled.with_data(data=np.ascontiguousarray(data)),
            draws=draws,
            tune=150,
            chains=1,
            seed=seed + fit,
            progress_bar=False,
        )
        found = np.column_stack([idata.posterior[name][0] for name in ("r", "shape", "mean")])
        shares.append(((found < [*r, shape, mean]).sum(axis=0) + rng.random(8)) / (draws + 1))
        divergences += int(idata.sample_stats["diverging"].sum())
    labels = [*(arc.label for arc in net.arcs), "shape", "mean"]
    return pd.DataFrame(shares, columns=labels), divergences


def summary(shares):
    """Tests of uniformity: against any departure, and against too narrow or wide a posterior."""
    squares = (stats.norm.ppf(shares) ** 2).sum(axis=0)
    tail = stats.chi2(len(shares)).cdf(squares)
    return pd.DataFrame(
        {
            "p, Kolmogorov": stats.kstest(shares, "uniform").pvalue,
            "p, spread": 2 * np.minimum(tail, 1 - tail),
            "90% coverage": ((shares > 0.05) & (shares < 0.95)).mean(),
        }
    )


def passes(table):
    """Whether no test rejects, at 1% for all of them together."""
    p = table.filter(like="p, ").to_numpy()
    return bool(p.min() > 0.01 / p.size)


if __name__ == "__main__":
    shares, divergences = calibrate()
    table = summary(shares)
    print(table.round(3), f"{len(shares)} fits, {divergences} divergences", sep="\n")
    sys.exit(0 if passes(table) else "calibration failed")
