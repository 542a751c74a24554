"""How time and memory grow with rows and nodes, for each family and kind of margin."""

from functools import partial

import numpy as np
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn.copulas import FAMILIES

from .harness import Result, best, once, peak_mb

DATA = np.random.default_rng(0).lognormal(size=5000)
MARGINS = {
    "normal": stats.norm(3, 2),
    "gamma": stats.gamma(2.5),
    "tabulated SciPy": stats.skewnorm(4),
    "empirical": npbn.Empirical(DATA),
    "empirical with tails": npbn.Empirical(DATA, tails="upper"),
    "expert": npbn.ExpertQuantiles([1, 3, 9], lower=0, upper=20),
    "labelled": npbn.Ordinal(["low", "mid", "high"], [0.5, 0.3, 0.2]),
    "Poisson": stats.poisson(4),
}


def network(size, copula="gaussian", margin=None):
    """Each node takes an earlier one and that one's first parent, which keeps every arc exact."""
    rng, net, first = np.random.default_rng(size), npbn.Network(copula), {}
    for k in range(size):
        net.add_node(f"x{k}", margin)
        if k:
            first[k] = rng.integers(k)
            for parent in (first[k], first.get(first[k])):
                if parent is not None:
                    net.add_arc(f"x{parent}", f"x{k}", rng.uniform(0.2, 0.7) * rng.choice([-1, 1]))
    return net


def timed(name, job):
    first = once(job)
    return Result(name, best(job, budget=0.03), first=first, peak_mb=peak_mb(job))


def on_rows(label, net, n, predictions=None):
    """Sample, weigh, and predict the last node from the others."""
    yield timed(f"sample {label}, {n:,} row(s)", partial(net.sample, n, 1, threads=1))
    rows = net.sample(n, 1)
    assert np.isfinite(net.logpdf(rows[:100])).all()
    yield timed(f"logpdf {label}, {n:,} row(s)", partial(net.logpdf, rows, threads=1))
    given = rows.iloc[:predictions, :-1]
    yield timed(f"predict {label}, {len(given):,} row(s)", partial(net.predict, given, threads=1))


def kinds():
    for family in FAMILIES:
        net = network(5, family)
        yield from on_rows(family, net, 1)
        yield from on_rows(family, net, 100)
        yield from on_rows(family, net, 1_000_000, 10_000)
    for kind, margin in MARGINS.items():
        net = network(5, margin=margin)
        yield from on_rows(f"{kind} margins", net, 100)
        yield from on_rows(f"{kind} margins", net, 1000 if net.margins["x0"].discrete else 10**6)


def sizes():
    """Five million values at every size, so equal times mean a flat cost per value."""
    for family in ("gaussian", "frank"):
        for size in (5, 50, 500, 2000):
            net, label = network(size, family), f"{size:,} {family} nodes"
            yield from on_rows(label, net, 1)
            yield from on_rows(label, net, 5_000_000 // size, 1000)
            if family == "gaussian" or size <= 500:
                first = once(net.copy().rank_correlation)  # a network keeps its matrix
                yield Result(f"rank_correlation {label}", first, first=first)


def cores():
    net, n = network(8, "frank"), 2_000_000
    rows, lazy = net.sample(n, 1), net.sample(n, 1, partitions=8)
    assert lazy.compute().equals(rows)
    given = ["x0", "x1"]
    yield timed(f"sample 8 frank nodes, {n:,} rows", partial(net.sample, n, 1, threads=1))
    yield timed("  on all cores", partial(net.sample, n, 1))
    yield timed("  on Dask's threads", lazy.compute)
    yield timed("logpdf of them on all cores", partial(net.logpdf, rows))
    yield timed("  on Dask's threads, sampling included", net.logpdf(lazy).compute)
    net = network(8)
    yield timed("predict one Gaussian node on all cores", partial(net.predict, rows[given], "x7"))
    yield timed("  on Dask's threads, sampling included", net.predict(lazy[given], "x7").compute)


def jobs():
    yield from kinds()
    yield from sizes()
    yield from cores()
