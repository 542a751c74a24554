"""Sampling and prediction on the bridge network, beside PyBanshee and beside the floor."""

import contextlib
import io
import json

import numpy as np
import pandas as pd
from py_banshee.prediction import inference
from py_banshee.sample_bn import generate_samples

import pymc_npbn as npbn

from .harness import CASES, measure


def bridge():
    """18 columns of 3,574 rows, three of them with few values, and 103 arcs."""
    if CASES:
        parents = json.loads((CASES / "bridge" / "graph.json").read_text())["parents"]
        arcs = [(parent, child) for child in parents for parent in parents[child]]
        return pd.read_csv(CASES / "bridge" / "data.csv"), arcs
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(3574, 18)) @ (np.eye(18) + np.triu(rng.normal(0, 0.3, (18, 18)), 1))
    data = pd.DataFrame(np.exp(scores / 2)).add_prefix("x")
    data.iloc[:, :3] = np.clip(np.round(2 * scores[:, :3]), -4, 4)
    arcs = [(f"x{parent}", f"x{child}") for child in range(18) for parent in range(child)]
    return data, arcs[-103:]


def sampling(net, data, matrix):
    for n, target in [(1000, None), (100_000, 8)]:

        def ours(n=n):
            return net.sample(n, 1, threads=1)

        def theirs(n=n):
            return generate_samples(matrix, n, list(data), data)

        # Ties lower the correlations of the first three columns. The peer's are all up to 0.02 off.
        for rows, bias in [(ours(), 0), (theirs(), 0.02)]:
            gap = rows.iloc[:, 3:].corr("spearman") - matrix[3:, 3:]
            assert gap.abs().max(axis=None) < bias + 5 / np.sqrt(n)
        yield measure(f"sample the bridge, {n:,} rows", ours, "PyBanshee", theirs, target)


def prediction(net, data, matrix, arcs):
    rows = data.iloc[:1000, :9]

    def ours():
        return net.predict(rows, threads=1)

    def theirs():
        with contextlib.redirect_stdout(io.StringIO()):
            return inference(list(range(9)), rows.to_numpy(), matrix, data, Output="mean")

    means = ours().xs("mean", axis=1, level=1)
    gap = (means - theirs()) / data[means.columns].std()
    assert (gap.abs().median() < 0.1).all()
    yield measure("predict 1,000 bridge rows", ours, "PyBanshee", theirs, 50)

    blanks = data[:1000].mask(np.random.default_rng(0).random((1000, 18)) < 0.5)
    yield measure("  each with its own blanks", lambda: net.predict(blanks, threads=1))
    ordinal = npbn.fit(data, arcs)
    yield measure("  with three ordinal columns", lambda: ordinal.predict(rows, threads=1))
    many = net.sample(1_000_000, 1).iloc[:, :9]
    yield measure(
        "predict one node in a million bridge rows",
        lambda: net.predict(many, data.columns[-1], threads=1),
    )


def floor():
    """Ten million Gaussian draws, beside drawing as many normal numbers into a new array."""
    n, net = 10_000_000, npbn.Network()
    for k in range(8):
        net.add_node(f"x{k}")
        for parent in reversed(range(k)):
            net.add_arc(f"x{parent}", f"x{k}", 0.3)
    result = measure(
        "sample ten million rows of 8 nodes (640 MB)",
        lambda: net.sample(n, 1, threads=1),
        "the floor",
        lambda: np.random.default_rng(1).standard_normal((8, n)),
        target=0.5,
    )
    assert result.peak_mb < 640 + 100
    return result


def jobs():
    data, arcs = bridge()
    net = npbn.fit(data, arcs, ordinal=())
    matrix = net.rank_correlation().loc[data.columns, data.columns].to_numpy()
    yield from sampling(net, data, matrix)
    yield from prediction(net, data, matrix, arcs)
    yield floor()
