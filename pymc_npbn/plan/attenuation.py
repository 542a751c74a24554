"""Measure how much of an arc's correlation is lost to a rough parent conditional.

The arc's r is Spearman's correlation among draws that share their earlier parents. Near
neighbours stand in for those, so the measurement needs no true conditional.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from pymc_npbn.copulas import Pair
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan.chain import Chain
from pymc_npbn.plan.steps import Conditional, Plan
from pymc_npbn.tape import Real, kernel
from pymc_npbn.tape.parallel import in_blocks, on_threads

MOST_AXES = 4
"""With more earlier parents than this, neighbours are too far apart."""

_DRAWS, _BLOCK, _CELL = 2**21, 2**13, 8
_NOISE = 1e-3


def local_spearman(x: np.ndarray, y: np.ndarray, axes: np.ndarray, sets: int = 1) -> float:
    """Spearman's correlation given the rows of ``axes``, averaged over them.

    Each of ``sets`` equal parts of the draws is cut into cells of eight neighbours. The number of
    draws is a power of two. Within a cell, 3 sign(x1 - x2) sign(y1 - y3) is unbiased.
    """
    order = np.arange(len(x)).reshape(sets, -1)
    halvings = (order.shape[1] // _CELL).bit_length() - 1
    for k, axis in enumerate(axes):
        order = np.take_along_axis(order, np.argsort(axis[order]), axis=1)
        order = order.reshape(len(order) << (halvings + k) // len(axes), -1)
    x, y = np.take(x, order.T), np.take(y, order.T)
    total = 0.0
    for first in range(_CELL):
        across, up = ((z[first] > z).view(np.int8) - (z[first] < z) for z in (x, y))
        total += np.mean(across.sum(axis=0) * up.sum(axis=0) - (across * up).sum(axis=0))
    return float(3 * total / (_CELL * (_CELL - 1) * (_CELL - 2)))


def lost_correlation(
    plan: Plan,
    seeds: Mapping[str, int],
    pair: Pair,
    parent: Conditional,
    axes: Sequence[Conditional],
) -> tuple[float, float]:
    """The pair's r less the correlation that it realises, and the error of that figure.

    ``seeds`` has the nodes to draw, parents first. The loss is measured in cells of two widths,
    and extrapolated to cells of none.
    """

    def draw(innovation: Real, *uniforms: Real) -> list[Real]:
        chain = Chain(plan)
        for name, u in zip(seeds, uniforms, strict=True):
            chain.draw(name, Prob.of(u))
        child = pair.child_from(Prob.of(innovation), chain.get(parent))
        return [child.lower, *(chain.get(conditional).lower for conditional in (parent, *axes))]

    program = kernel(draw, 1 + len(seeds))
    rows = np.empty((program.results, _DRAWS), np.float32)

    def fill(block: slice) -> None:
        streams = [(0, block.start), *((1 + seed, block.start) for seed in seeds.values())]
        rows[:, block] = program(
            np.array([np.random.default_rng(s).random(_BLOCK) for s in streams])
        )

    in_blocks(fill, _DRAWS, _BLOCK)
    fine, coarse = on_threads(
        lambda sets: local_spearman(rows[0], rows[1], rows[2:], sets), (1, 2 ** len(axes))
    )
    # These draws' own overall correlation stands for r, which cancels most of their noise.
    overall = np.asarray(np.corrcoef(rows[:2]))[0, 1]
    return float(overall - (2 * fine - coarse)), float(np.hypot(fine - coarse, _NOISE))
