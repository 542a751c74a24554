"""Sampling and log-density on a ten-node D-vine, for each family that pyvinecopulib shares."""

from functools import partial

import numpy as np

import pymc_npbn as npbn

from .harness import measure

SIZE, ROWS = 10, 100_000
SAMPLE_TARGETS = {"gaussian": 10, "frank": 100, "clayton": 4, "gumbel": 4, "joe": 4, "student": 4}
# The peer's time is linear in the rows, so it is given fewer where it is slow.
PEER_ROWS = {"frank": 2_000, "student": 4_000}


def vine(copula):
    rng = np.random.default_rng(0)
    trees = [rng.uniform(-0.7, 0.7, SIZE - k) / np.sqrt(k) for k in range(1, SIZE)]
    return npbn.dvine([f"x{k}" for k in range(SIZE)], trees, copula)


def check(net, peer):
    """The densities are equal, and the peer turns our draws back into independent uniforms."""
    rows = net.sample(2000, random_seed=1)
    np.testing.assert_allclose(net.logpdf(rows), peer.logpdf(rows.to_numpy()), atol=1e-6)
    covariance = 12 * np.cov(peer.rosenblatt(rows.to_numpy()).T)
    np.testing.assert_allclose(covariance, np.eye(SIZE), atol=0.1)


def jobs():
    for copula, target in SAMPLE_TARGETS.items():
        net = vine(copula)
        peer = npbn.to_pyvinecopulib(net)
        check(net.copy(), peer)
        rows = vine(copula).sample(ROWS, random_seed=2)
        for n, threads in [(ROWS, 1), (ROWS, 2), (100, 1), (1, 1)]:
            part = min(n, PEER_ROWS.get(copula, 10_000))
            where = f"{copula} D-vine, {n:,} rows, {threads} thread{'s' * (threads > 1)}"
            yield measure(
                f"sample, {where}",
                partial(net.sample, n, random_seed=1, threads=threads),
                "pyvinecopulib",
                partial(peer.sample, part, num_threads=threads, seeds=[1]),
                target if n == ROWS else 1,
                scale=n / part,
            )
            yield measure(
                f"logpdf, {where}",
                partial(net.logpdf, rows[:n], threads=threads),
                "pyvinecopulib",
                partial(peer.logpdf, np.asfortranarray(rows[:part]), num_threads=threads),
                4 if n == ROWS else 1,
                scale=n / part,
            )
