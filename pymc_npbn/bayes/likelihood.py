"""The log-likelihood of rows, in which a cell may fix its node's quantile or only confine it.

A confined quantile (a blank, an interval or a level) adds the log-probability of its range. Where
a descendant in the same row was seen, its place in that range matters too, and is a latent
innovation: a standard normal whatever the parameters, so that it forms no funnel with them.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from pymc_npbn import tape
from pymc_npbn.bayes.cells import Cells
from pymc_npbn.bayes.op import apply
from pymc_npbn.bayes.parameters import bound
from pymc_npbn.bayes.rows import RowFormula
from pymc_npbn.margins import Margin
from pymc_npbn.numerics.prob import TINY, Prob, between
from pymc_npbn.plan import Chain, Plan
from pymc_npbn.plan.quadrature import Branch
from pymc_npbn.tape import Real, where

type Function = Callable[[Plan, Sequence[Real], Iterator[Real]], list[Real]]
"""A formula of a plan, its parameters and one row's columns."""


def by_rows(
    plan: Plan,
    key: Hashable,
    function: Function,
    parameters: Sequence[TensorVariable],
    blocks: Sequence[Any],
    *,
    summed: bool = False,
    smooth: bool = True,
) -> TensorVariable:
    """Apply a formula to ``blocks`` of columns by rows, which are arrays or tensors.

    A parameter is a scalar or has one value per row. ``key`` names the formula in the plan's cache.
    """
    blocks = [*(p[None] if p.ndim else p for p in parameters), *blocks]
    kinds = [0 if isinstance(x, np.ndarray) else 2 if x.ndim else 1 for x in blocks]
    heights = [pt.as_tensor(x).type.shape[0] if x.ndim else 1 for x in blocks]
    roles = np.repeat(kinds, heights)
    places = np.argsort(np.argsort(roles, kind="stable"))

    def formula(*inputs: Real) -> list[Real]:
        symbols = [inputs[k] for k in places]
        return function(plan, symbols[: len(parameters)], iter(symbols[len(parameters) :]))

    def make() -> RowFormula:
        counts = np.bincount(roles, minlength=2).tolist()
        return RowFormula(tape.trace(formula, len(roles)), counts[0], counts[1], smooth)

    fixed, shared, moving = (
        [x for x, k in zip(blocks, kinds, strict=True) if k == j] for j in range(3)
    )
    try:
        compiled = plan.cached((key, roles.tobytes()), make)
    except tape.UntraceableError:  # a user's function: it runs on NumPy, and has no gradient
        rows = [
            [x[k] for x in part for k in range(pt.as_tensor(x).type.shape[0])]
            for part in (fixed, moving)
        ]
        results = pt.stack(apply(formula, *rows[0], *shared, *rows[1]))
        return results.sum() if summed else results
    return compiled(np.vstack(fixed) if fixed else np.empty((0, 1)), shared, moving, summed)


def if_valid(chain: Chain, result: Real, otherwise: float, largest: float) -> Real:
    """``result``, unless it is NaN or some r is larger in size than ``largest``."""
    valid: Real = True
    for r in chain.parameters.values():
        valid = where(valid, abs(r) <= largest, 0.0)
    return where(valid, where(result == result, result, otherwise), otherwise)


_BELOW_ONE = float(np.nextafter(1, 0))


class Column(NamedTuple):
    """What a node's cells call for, in any row of a group."""

    gaps: bool
    censored: bool
    latent: bool


def log_likelihood(
    layout: Sequence[Column], plan: Plan, parameters: Sequence[Real], row: Iterator[Real]
) -> list[Real]:
    """Formula 2 with the margins. A row holds the values, then the bounds, then the latents."""
    chain, margins = bound(plan, parameters)
    values = [next(row) for _ in layout]
    bounds = [[next(row) for _ in range(4 * column.censored)] for column in layout]
    total = 0.0
    for name, column, x, limits in zip(plan.steps, layout, values, bounds, strict=True):
        margin = margins[name]
        # Under a fixed margin, every bound is a score already.
        stated = limits[:2] if plan.graph.margins[name].parameters else []
        share = Prob.from_score(next(row) if column.latent else 0.0)
        if margin.discrete:
            term = _confine(chain, name, share, *_range(margin, limits[2:], stated, [x, x]))
        elif column.gaps:
            trial, seen = Branch(chain, plan.steps[name].parents), np.isfinite(x)
            term = _confine(trial, name, share, *_range(margin, limits[2:], stated))
            copula = chain.observe(name, Prob.choose(seen, margin.quantile(x), trial[name]))
            term = where(seen, margin.log_density(x) + copula, term)
        else:
            term = margin.log_density(x) + chain.observe(name, margin.quantile(x))
        total = total + term
    return [if_valid(chain, total, -np.inf, _BELOW_ONE)]


def _range(margin: Margin, scores: Sequence[Real], *values: Sequence[Real]) -> list[Prob | None]:
    """The quantiles that confine a cell, from pairs of bounds. The last that is not NaN holds."""
    ends: list[Prob | None] = []
    for side, cdf in enumerate([margin.below, margin.up_to]):
        end = Prob.from_score(scores[side]) if scores else None
        for x in (pair[side] for pair in values if pair):
            end = Prob.choose(np.isfinite(x), cdf(x), end or Prob.of(float(side)))
        ends.append(end)
    return ends


def _confine(chain: Chain, name: str, share: Prob, lower: Prob | None, upper: Prob | None) -> Real:
    """`Chain.draw_between` for bounds that are 0 or 1 in some rows, where h has no derivative."""
    if lower is None or upper is None:
        chain.draw(name, share)
        return 0.0
    low = Prob.choose(lower.lower > 2 * TINY, chain.innovation(name, lower), Prob.of(0.0))
    high = Prob.choose(upper.upper > 2 * TINY, chain.innovation(name, upper), Prob.of(1.0))
    inside, log_width = between(low, high, share)
    chain.draw(name, inside)
    return log_width


def _copula_of_scores(plan: Plan, parameters: Sequence[Real], row: Iterator[Real]) -> list[Real]:
    chain, _ = bound(plan, parameters)
    total = sum(chain.observe(name, Prob.from_score(next(row))) for name in plan.steps)
    return [if_valid(chain, total, -np.inf, _BELOW_ONE)]


@dataclass(frozen=True, eq=False)
class Group:
    """Rows that share one program.

    Attributes
    ----------
    rows
        Their places in the table.
    columns
        Their values and bounds, as `log_likelihood` reads them.
    hidden
        For each node that has latents, the rows in which it has one.
    """

    plan: Plan
    rows: np.ndarray | slice
    layout: tuple[Column, ...]
    columns: Any
    hidden: np.ndarray

    @property
    def formula(self) -> Function:
        return partial(log_likelihood, self.layout)

    def own(self, parameters: Sequence[TensorVariable]) -> list[TensorVariable]:
        """The parameters of these rows."""
        return [p[self.rows] if p.ndim else p for p in parameters]

    def given(
        self, parameters: Sequence[TensorVariable], blocks: Sequence[Any], summed: bool = False
    ) -> TensorVariable:
        """The log-likelihood of ``blocks``: these rows' columns, and values for their latents."""
        plan, smooth = self.plan, all(step.smooth for step in self.plan.steps.values())
        found = by_rows(
            plan, self.layout, self.formula, parameters, blocks, summed=summed, smooth=smooth
        )
        return found if summed else found[0]

    def total(self, parameters: Sequence[TensorVariable], latents: Any) -> TensorVariable:
        """The sum over rows, given the vector of their latents."""
        plan, blocks = self.plan, [self.columns]
        margins = [plan.graph.margins[name] for name in plan.steps]
        if len(self.hidden):
            spread = pt.zeros(self.hidden.size)[np.flatnonzero(self.hidden)].set(latents)
            blocks.append(spread.reshape(self.hidden.shape))
        elif (
            plan.gaussian
            and isinstance(self.columns, np.ndarray)
            and not any(column.gaps for column in self.layout)
            and not any(margin.discrete or margin.parameters for margin in margins)
            and not any(p.ndim for p in parameters)
        ):
            return self._gaussian_total(margins, parameters)
        return self.given(parameters, blocks, summed=True)

    def _gaussian_total(
        self, margins: Sequence[Margin], parameters: Sequence[TensorVariable]
    ) -> TensorVariable:
        """It is quadratic in the scores, so a few rows with the same moments stand for all."""
        pairs = list(zip(margins, self.columns, strict=True))
        with np.errstate(all="ignore"):
            scores = np.array([margin.quantile(x).score for margin, x in pairs])
            constant = sum(float(np.sum(margin.log_density(x))) for margin, x in pairs)
        root = np.linalg.qr(scores.T, mode="r")
        each = scores.shape[1] / len(root)
        few = [root.T / np.sqrt(each)]
        function = _copula_of_scores
        return constant + each * by_rows(
            self.plan, function, function, parameters, few, summed=True
        )


def groups_of(plan: Plan, names: Sequence[str], cells: Cells) -> list[Group]:
    """Split a table into complete rows, whose program is shorter, and the others."""
    values = cells.values[:, [names.index(name) for name in plan.steps]].T
    gaps = np.isnan(values)
    seen = dict(zip(plan.steps, ~gaps, strict=True))
    for name, limits in cells.bounds.items():
        seen[name] |= np.isfinite(limits).any(axis=0)
    above = {name: np.zeros(gaps.shape[1], bool) for name in plan.steps}
    for name, step in reversed(list(plan.steps.items())):
        for parent in step.parents:
            above[parent] |= seen[name] | above[name]
    discrete = np.array([[plan.graph.margins[name].discrete] for name in plan.steps])
    hidden = (gaps | discrete) & np.array(list(above.values()))

    groups = []
    complete = ~gaps.any(axis=0)
    for chosen, bounds in [(complete, {}), (~complete, cells.bounds)]:
        if chosen.any():
            rows = slice(None) if chosen.all() else np.flatnonzero(chosen)
            latent = hidden[:, rows].any(axis=1)
            censored = [name in bounds for name in plan.steps]
            layout = tuple(map(Column, gaps[:, rows].any(axis=1), censored, latent))
            columns = np.vstack([values, *(bounds[name] for name in plan.steps if name in bounds)])
            groups.append(Group(plan, rows, layout, columns[:, rows], hidden[latent][:, rows]))
    return groups
