"""Conditionals by quadrature: sum the other nodes out on a grid of normal scores, and tabulate.

The trapezoid rule converges geometrically for smooth densities and keeps its relative accuracy
in the tails. It is affordable while no sum involves more than three nodes at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice, product

import numpy as np
from scipy import ndimage

from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.plan.chain import Chain
from pymc_npbn.plan.separation import Separation
from pymc_npbn.plan.steps import Plan, Step
from pymc_npbn.tape import Real, take
from pymc_npbn.tape.parallel import on_threads

_SUMMED, _KEPT = 8.0, 7.0
"""Scores are summed out to the first bound, and tabulated out to the second."""

_POINTS = {2: 385, 3: 129}
"""Grid points per node, by the most nodes that one array spans."""

_MOST_FACTORS, _MOST_TRIPLES = 24, 3

type Factor = tuple[tuple[str, ...], np.ndarray]


@dataclass(frozen=True, eq=False)
class ScoreTable:
    """A conditional score: linear in the nodes' scores, plus a cubic spline that levels off."""

    slopes: np.ndarray
    coefficients: np.ndarray
    starts: tuple[float, ...]
    spacing: float

    def __call__(self, *scores: Real) -> Real:
        size, flat = len(self.coefficients), self.coefficients.ravel()
        corner, weights = 0.0, []
        for score, start in zip(scores, self.starts, strict=True):
            place = (np.clip(score, -_KEPT, _KEPT) - start) * (1 / self.spacing)
            cell = np.floor(place)
            corner = corner * size + (cell - 1.0)
            weights.append(_cubic_weights(place - cell))

        def blend(axis: int, offset: int) -> Real:
            if axis == len(scores):
                return take(flat, corner + offset)
            return sum(w * blend(axis + 1, offset * size + k) for k, w in enumerate(weights[axis]))

        return blend(0, 0) + sum(s * z for s, z in zip(self.slopes.tolist(), scores, strict=True))


def _cubic_weights(t: Real) -> list[Real]:
    """The four cubic B-splines that overlap a cell, a share ``t`` of the way through it."""
    s = 1.0 - t
    inner = [(0.5 * x - 1.0) * x * x + 2 / 3 for x in (t, s)]
    return [s * s * s * (1 / 6), *inner, t * t * t * (1 / 6)]


def _elimination(families: list[set[str]], kept: set[str]) -> tuple[list[str], int]:
    """An order in which to sum the other nodes out, and the most nodes that an array spans."""
    order, width = [], max(map(len, [kept, *families]))
    while hidden := sorted(set().union(*families) - kept):
        joined = {n: set().union(*(f for f in families if n in f)) - {n} for n in hidden}
        name = min(hidden, key=lambda n: len(joined[n]))
        families = [f for f in families if name not in f] + [joined[name]]
        order.append(name)
        width = max(width, len(joined[name]))
    return order, width


@np.errstate(all="ignore")
def _factor(plan: Plan, grid: np.ndarray, step: Step) -> Factor:
    """The probability of each of a node's cells, at each grid point of its parents."""
    chain, spacing = Chain(plan), grid[1] - grid[0]
    *parents, own = np.ix_(*[grid] * (len(step.parents) + 1))
    for name, scores in zip(step.parents, parents, strict=True):
        chain.fix(name, Prob.from_score(scores))
    if step.smooth:
        log_density = chain.observe(step.name, Prob.from_score(own)) - own * own / 2
        mass = np.exp(log_density) * spacing / np.sqrt(2 * np.pi)
    else:  # a density with jumps must be integrated over the cell, not read at its centre
        edges = np.append(grid - spacing / 2, grid[-1] + spacing / 2)
        a = chain.innovation(step.name, Prob.from_score(edges))
        mass = abs(np.where(a.lower[..., 1:] < 0.5, np.diff(a.lower), np.diff(a.upper)))
    names = (*step.parents, step.name)
    return names, np.broadcast_to(mass, [len(grid)] * len(names))


def _contract(factors: Sequence[Factor], kept: Sequence[str]) -> Factor:
    label = {name: k for k, name in enumerate(dict.fromkeys(n for f in factors for n in f[0]))}
    operands = [x for names, array in factors for x in (array, [label[n] for n in names])]
    return tuple(kept), np.einsum(*operands, [label[n] for n in kept], optimize="greedy")


def _joint(factors: list[Factor], order: Sequence[str], kept: Sequence[str]) -> np.ndarray:
    for name in order:
        used = [factor for factor in factors if name in factor[0]]
        left = sorted({other for names, _ in used for other in names} - {name})
        factors = [factor for factor in factors if name not in factor[0]] + [_contract(used, left)]
    return _contract(factors, kept)[1]


def _table(joint: np.ndarray, grid: np.ndarray, smooth: bool) -> ScoreTable:
    """Accumulate along the last axis, which gives the target's scores at its cells' upper edges."""
    mass = ndimage.convolve1d(joint, [1.0, 22.0, 1.0]) if smooth else joint
    mass = mass / (mass.sum(axis=-1, keepdims=True) + TINY)
    above = np.roll(np.cumsum(mass[..., ::-1], axis=-1)[..., ::-1], -1, axis=-1)
    above[..., -1] = above[..., -2]
    floor = TINY if smooth else 1e-9  # where a band ends, the score must not jump too far
    scores = Prob.from_tails(np.cumsum(mass, axis=-1) + floor, above + floor).score

    spacing, centre = float(grid[1] - grid[0]), (len(grid) // 2,) * joint.ndim
    axes = np.ix_(*[grid] * (joint.ndim - 1), grid + spacing / 2)
    step = round(1 / spacing) * np.eye(joint.ndim, dtype=int)
    slopes = np.array([scores[*centre + k] - scores[*centre - k] for k in step]) / 2
    rest = scores - sum(slope * axis for slope, axis in zip(slopes, axes, strict=True))
    starts = tuple(float(axis.flat[0]) for axis in axes)
    return ScoreTable(slopes, ndimage.spline_filter(rest), starts, spacing)


def tabulate(
    plan: Plan, separation: Separation, target: str, given: Sequence[str]
) -> tuple[ScoreTable, float] | None:
    """Tabulate F(target | given) on the scores of the given nodes and then the target.

    Also returns its root-mean-square distance from a table of half the resolution, which bounds
    its error. None where quadrature would be too costly.
    """
    steps = [plan.steps[n] for n in islice(separation.factors(target, given), _MOST_FACTORS + 1)]
    kept = [*given, target]
    families = [{step.name, *step.parents} for step in steps]
    if len(steps) > _MOST_FACTORS or sum(len(family) > 2 for family in families) > _MOST_TRIPLES:
        return None
    order, width = _elimination(families, set(kept))
    if width not in _POINTS or any(step.perfect_arc for step in steps):
        return None

    tables, fine = [], np.linspace(-_SUMMED, _SUMMED, _POINTS[width])
    with np.errstate(all="ignore"):
        for grid in (fine, fine[::2]):
            joint = _joint(on_threads(partial(_factor, plan, grid), steps), order, kept)
            tables.append(_table(joint, grid, plan.steps[target].smooth))
    # Compare between the grid points, weighting by the target's density given normal others.
    points = np.array(
        list(product(np.linspace(-3.47, 3.51, 2 ** (8 - len(kept))), repeat=len(kept)))
    )
    cells = tuple(np.rint((points.T + _SUMMED) / (grid[1] - grid[0])).astype(int))
    weights = joint[cells] / (joint.sum(axis=-1)[cells[:-1]] + TINY)
    weights *= np.exp(-0.5 * (points[:, :-1] ** 2).sum(axis=1))
    first, second = (Prob.from_score(table(*points.T)).lower for table in tables)
    return tables[0], float(np.sqrt(np.average((first - second) ** 2, weights=weights)))
