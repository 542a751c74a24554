"""Fitting, family selection, structure search and validation."""

import json
import warnings

import numpy as np
import pandas as pd

import pymc_npbn as npbn
from pymc_npbn.copulas import get_family
from pymc_npbn.learning.goodness import cramer_von_mises

from .harness import CASES, Result, measure, once

SHARED = ["gaussian", "frank", "clayton", "gumbel", "joe"]


def random_network(size, fewest, most):
    rng, net = np.random.default_rng(0), npbn.Network()
    for k in rng.permutation(size):
        net.add_node(f"x{k}")
    for child in range(1, size):
        for parent in rng.choice(child, min(child, rng.integers(fewest, most + 1)), replace=False):
            net.add_arc(f"x{parent}", f"x{child}", rng.uniform(0.2, 0.5) * rng.choice([-1, 1]))
    return net


def bridge():
    """The bridge data and graph, or a simulated table of the same shape."""
    if CASES is None:
        net = random_network(18, 5, 9)
        data = net.sample(3574, random_seed=1)
        data[["x0", "x1", "x2"]] = np.floor(data[["x0", "x1", "x2"]] * 9)
        return "18 columns", data, [(arc.parent, arc.child) for arc in net.arcs]
    parents = json.loads((CASES / "bridge" / "graph.json").read_text())["parents"]
    arcs = [(parent, child) for child in parents for parent in parents[child]]
    return "bridge", pd.read_csv(CASES / "bridge" / "data.csv"), arcs


def gaussian_fit(label, data, arcs):
    from py_banshee.rankcorr import bn_rankcorr

    names = list(data)
    cells = [[names.index(parent) for parent, child in arcs if child == name] for name in names]

    def theirs():
        return bn_rankcorr(cells, data, names)

    def ours(ordinal):
        return npbn.fit(data, arcs, ordinal=ordinal).rank_correlation()

    np.testing.assert_allclose(ours(()), theirs(), atol=1e-6)
    yield measure(f"fit, {label}", lambda: ours(()), "PyBanshee", theirs, 10)
    yield measure(f"fit, {label}, 3 ordinal", lambda: ours("auto"), "PyBanshee", theirs, 10)


def distances(label, data):
    """The peer is timed on one pair, and its time multiplied by the number of pairs."""
    from py_banshee.copula_test import CVM

    names, families = list(data), SHARED[:4]

    def ours():
        return cramer_von_mises(names, data.to_numpy().T, [*map(get_family, families)])

    result = measure(f"Cramer-von Mises, {label}, all pairs", ours)
    table = ours().set_index(["first", "second"])
    smooth = [pair for pair in table.index if data[list(pair)].nunique().min() > 1000]
    pair, found = min(smooth, key=lambda pair: abs(table["r"][pair] - 0.3)), []
    with warnings.catch_warnings(action="ignore"):
        seconds = once(lambda: found.extend(CVM(data[list(pair)], f.title()) for f in families))
    # Each side's search for a family's parameter stops at its own tolerance.
    np.testing.assert_allclose(table.loc[pair, families], found, rtol=0.05)
    return Result(
        result.job,
        result.ours,
        "PyBanshee",
        seconds * len(table),
        100,
        result.first,
        result.peak_mb,
    )


def selection(size, rows):
    import pyvinecopulib as pv

    rng, truth, names = np.random.default_rng(1), npbn.Network(), [f"x{k}" for k in range(size)]
    for k, name in enumerate(names):
        truth.add_node(name)
        for depth, parent in enumerate(reversed(names[:k])):
            truth.add_arc(parent, name, rng.uniform(0.4, 0.7) * 0.7**depth, str(rng.choice(SHARED)))
    data = truth.sample(rows, random_seed=1)
    candidates = SHARED + [f"{name}180" for name in SHARED[2:]]
    controls = pv.FitControlsVinecop(
        family_set=[getattr(pv.BicopFamily, name) for name in SHARED],
        selection_criterion="bic",
        num_threads=1,
    )
    structure = pv.DVineStructure(list(range(1, size + 1)))

    def ours():
        return npbn.fit(data, truth.arcs, candidates)

    def theirs():
        return pv.Vinecop.from_data(
            pv.to_pseudo_obs(data.to_numpy()), controls, structure=structure
        )

    vine = theirs()
    for arc in ours().arcs:
        if not arc.given:
            peer = vine.get_pair_copula(0, names.index(arc.parent))
            assert abs(peer.simulate(20_000, qrng=True).prod(axis=1).mean() * 12 - 3 - arc.r) < 0.02
    return measure(
        f"choose families, {size}-node vine, {rows:,} rows", ours, "pyvinecopulib", theirs
    )


def structure():
    truth = random_network(100, 1, 3)
    data = truth.sample(10_000, random_seed=1)
    true, found = (
        {frozenset([a.parent, a.child]) for a in n.arcs} for n in (truth, npbn.learn(data))
    )
    assert len(true ^ found) <= 0.05 * len(true)
    return measure("learn, 100 columns, 10,000 rows", lambda: npbn.learn(data))


def jobs():
    label, data, arcs = bridge()
    yield from gaussian_fit(label, data, arcs)
    yield distances(label, data)
    yield selection(5, 200)
    yield selection(8, 3000)
    yield structure()
    net = npbn.fit(data, arcs)
    yield measure(f"validate, {label}", lambda: npbn.validate(net, data))
