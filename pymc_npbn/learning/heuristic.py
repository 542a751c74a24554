"""The field's way to a graph, after Hanea and others (2010)."""

import numpy as np

from pymc_npbn.copulas.gaussian import rank_from_pearson
from pymc_npbn.learning.matrices import from_gaussian, log_determinant
from pymc_npbn.learning.search import Rules, members, toggles


def grow_and_prune(
    pearson: np.ndarray, rows: int, rules: Rules, rng: np.random.Generator
) -> list[list[int]]:
    """Join the most correlated pairs until the determinant test passes, then prune small arcs.

    Arcs follow the order ``rules.start``. A network's determinant is the product of its nodes'
    residual variances, so each arc's effect on it is known without building the network.
    """
    size, place = len(pearson), np.argsort(rules.start)
    parents = [members(bits) for bits in rules.required]
    logs = np.array([toggles(pearson, k, parents[k])[0] for k in range(size)])
    ceiling = np.linalg.slogdet(pearson)[1] + _allowance(pearson, rows, rng)

    for flat in np.argsort(-abs(pearson), axis=None).tolist():
        if logs.sum() <= ceiling:
            break
        parent, child = divmod(flat, size)
        barred = rules.forbidden[child] >> parent & 1 or len(parents[child]) >= rules.max_parents
        if place[parent] < place[child] and not barred and parent not in parents[child]:
            parents[child].append(parent)
            logs[child] = toggles(pearson, child, parents[child])[0]

    def losses(child: int) -> np.ndarray:
        loss = np.full(size, np.inf)
        free = [k for k in parents[child] if not rules.required[child] >> k & 1]
        loss[free] = toggles(pearson, child, parents[child])[1][free]
        return loss

    table, slack = np.array([losses(k) for k in range(size)]), ceiling - logs.sum()
    while (smallest := table.min()) <= max(slack, 0.0):
        child, parent = divmod(int(table.argmin()), size)
        parents[child].remove(parent)
        table[child], slack = losses(child), slack - smallest
    return parents


def _allowance(pearson: np.ndarray, rows: int, rng: np.random.Generator) -> float:
    """How far below a network's log-determinant the data's may lie, and safely pass.

    Networks near the data have bands of nearly one shape, so it is simulated once, from the
    data's own matrix. It ends one standard deviation under the mean; the 90% band ends at 1.64.
    """
    nrc = rank_from_pearson(pearson)
    draws = [log_determinant(table.nrc) for table in from_gaussian(nrc, rows, 64, rng)]
    # A band so high that it misses even the saturated network is no reason to fit noise.
    noise = len(pearson) * (len(pearson) - 1) / (4 * rows)
    return max(float(log_determinant(nrc) - np.mean(draws) + np.std(draws)), noise)
