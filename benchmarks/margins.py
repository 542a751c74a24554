"""Margins beside SciPy, and tables and model files beside pandas."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn.io import write_table

from .harness import measure

ROWS = 200_000
MARGINS = {
    "lognormal": stats.lognorm(0.4, scale=3),
    "Weibull": stats.weibull_min(1.7),
    "GEV": stats.genextreme(-0.2),
    "gamma": stats.gamma(2.5),
    "beta": stats.beta(2, 5),
    "Student": stats.t(4),
    "Poisson": stats.poisson(12),
}


def by_inversion(source):
    """A copula needs draws as quantiles of uniforms, so SciPy's own generators are no use."""
    return source.ppf(np.random.default_rng(1).random(ROWS))


def margin_jobs():
    for name, source in MARGINS.items():
        net = npbn.Network()
        net.add_node("x", source)
        rows = net.sample(ROWS, 1)
        x = rows["x"].to_numpy()
        log_density = source.logpmf if hasattr(source, "pmf") else source.logpdf
        np.testing.assert_allclose(net.logpdf(rows), log_density(x), atol=1e-8)
        assert stats.ks_2samp(x, by_inversion(source)).statistic < 0.01
        ours, theirs = partial(net.sample, ROWS, 1, threads=1), partial(by_inversion, source)
        yield measure(f"sample a {name} margin, {ROWS:,} rows", ours, "SciPy", theirs)


def file_jobs(folder):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(50_000, 10))).add_prefix("x")
    path = folder / "table.csv"
    ours, theirs = partial(write_table, table, path), partial(table.to_csv, path, index=False)
    yield measure("write a CSV file, 500,000 cells", ours, "pandas", theirs)
    ours = partial(npbn.read_table, path)
    theirs = partial(pd.read_csv, path)
    np.testing.assert_allclose(ours(), theirs(), rtol=1e-12)
    yield measure("read a CSV file, 500,000 cells", ours, "pandas", theirs)

    net, path = npbn.Network("frank"), folder / "net.json"
    for k in range(500):
        net.add_node(f"x{k}", stats.norm(k, 1))
        for parent in range(max(k - 3, 0), k):
            net.add_arc(f"x{parent}", f"x{k}", 0.3)
    yield measure("save 500 nodes", partial(net.save, path))
    assert npbn.load(path).arcs == net.arcs
    yield measure("load 500 nodes", partial(npbn.load, path))


def jobs():
    yield from margin_jobs()
    with tempfile.TemporaryDirectory() as folder:
        yield from file_jobs(Path(folder))
