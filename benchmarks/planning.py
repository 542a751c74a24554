"""Compiling networks whose parent conditionals have no closed form.

``python -m benchmarks.planning`` prints the accuracy table of the manual.
"""

import numpy as np

import pymc_npbn as npbn
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain
from pymc_npbn.plan.attenuation import local_spearman
from pymc_npbn.tape import kernel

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


def sides(net, parent, child):
    """A program from a row to an arc's two sides, and then the sides of the earlier parents."""
    step = net.plan.steps[child]
    *earlier, link = step.links[: step.parents.index(parent) + 1]

    def formula(*row):
        chain = Chain(net.plan)
        for name, u in zip(net.nodes, row, strict=True):
            chain.fix(name, Prob.of(u))
        return [chain.get(x).lower for x in [*link.needs, *(other.parent for other in earlier)]]

    return kernel(formula, len(net.nodes))


def sampled_errors(net):
    """The largest error in r of the five roughest arcs, and any margin's KS and tail errors."""
    roughest = net.accuracy()["error"].nlargest(5).index
    programs = {ends: sides(net, *ends) for ends in roughest}
    counts, kept = 0, {ends: [] for ends in roughest}
    for rows in net.sample_chunks(DRAWS, random_seed=1):
        cells = np.minimum(rows.to_numpy() * 1000, 999).astype(int)
        counts += np.array([np.bincount(column, minlength=1000) for column in cells.T])
        for ends, program in programs.items():
            kept[ends].append(program(rows.to_numpy().T).astype(np.float32))
    gaps = []
    for ends in roughest:
        a, v, *axes = np.hstack(kept.pop(ends))
        gaps.append(abs(local_spearman(a, v, axes) - net.graph.arc(*ends).r))
    excess = counts / DRAWS - 0.001
    return max(gaps), abs(np.cumsum(excess, axis=1)).max(), abs(excess[:, [0, -1]]).max() * 1000


if __name__ == "__main__":
    print("| Family | Compile | Median `error` | `error_in_r` | Sampled r | KS | 0.1% tails |")
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for copula in npbn.copulas.FAMILIES:
        if copula == "gaussian":
            continue
        net = tangled(30, copula, seed=7)
        seconds, report = once(net.accuracy), net.accuracy().query("not exact")
        gap, distance, tails = sampled_errors(net)
        print(
            f"| `{copula}` | {seconds:.0f} s | {report['error'].median():.3f} | "
            f"{report['error_in_r'].max():.4f} | {gap:.4f} | {distance:.4f} | {tails:.1%} |",
            flush=True,
        )
