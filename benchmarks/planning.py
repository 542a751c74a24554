"""Compiling networks whose parent conditionals have no closed form.

``python -m benchmarks.planning`` prints the accuracy table of the manual.
"""

import numpy as np

import pymc_npbn as npbn

from .harness import Result, once

DRAWS = 2**23


def tangled(size, copula, seed=0):
    """Each node has 2 to 4 parents among the earlier ones, with r uniform on [-0.7, 0.7]."""
    rng, net = np.random.default_rng(seed), npbn.Network(copula)
    for child in range(size):
        net.add_node(f"x{child}")
        for parent in rng.choice(child, min(child, rng.integers(2, 5)), replace=False):
            net.add_arc(f"x{parent}", f"x{child}", rng.uniform(-0.7, 0.7))
    return net


def jobs():
    tangled(8, "frank").accuracy()  # loads SciPy and the kernel
    for size in (30, 100, 300):
        net = tangled(size, "frank")
        yield Result(f"compile {size} nodes, {len(net.arcs)} Frank arcs", once(net.accuracy))
    last = net.arcs[-1]
    net.set_arc(last.parent, last.child, r=0.5)
    yield Result("the same after editing its last arc", once(net.accuracy))


def margins(net):
    """The largest Kolmogorov-Smirnov distance, and relative error of a 0.1% tail, of any node."""
    counts = 0
    for rows in net.sample_chunks(DRAWS, random_seed=1):
        cells = np.minimum(rows.to_numpy() * 1000, 999).astype(int)
        counts += np.array([np.bincount(column, minlength=1000) for column in cells.T])
    excess = counts / DRAWS - 0.001
    return abs(np.cumsum(excess, axis=1)).max(), abs(excess[:, [0, -1]]).max() * 1000


if __name__ == "__main__":
    print("| Family | Compile | Median error in v | Largest error in r | KS | 0.1% tails |")
    print("| --- | --- | --- | --- | --- | --- |")
    for copula in npbn.copulas.FAMILIES:
        net = tangled(30, copula, seed=7)
        try:
            seconds, report = once(net.accuracy), net.accuracy().query("not exact")
        except npbn.AccuracyError:
            print(f"| `{copula}` | refused | | | | |")
            continue
        distance, tails = margins(net)
        print(
            f"| `{copula}` | {seconds:.1f} s | {np.nan_to_num(report['error'].median()):.4f} | "
            f"{np.nan_to_num(report['error_in_r'].max()):.4f} | {distance:.4f} | {tails:.1%} |",
            flush=True,
        )
