"""The random variable behind `NPBN`: its draws, log-density and transform."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logprob
from pymc.logprob.transforms import Transform
from pymc.pytensorf import normalize_rng_param
from pytensor.gradient import disconnected_grad
from pytensor.graph import Constant
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from pymc_npbn.bayes.cells import Cells
from pymc_npbn.bayes.likelihood import Function, Group, by_rows, groups_of, if_valid
from pymc_npbn.bayes.marginal import Adaptive, WithTotal, at_fixed_points
from pymc_npbn.bayes.parameters import bound
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Plan
from pymc_npbn.tape import Real


def _values(plan: Plan, parameters: Sequence[Real], scores: Iterator[Real]) -> list[Real]:
    chain, margins = bound(plan, parameters)
    for name in plan.steps:
        chain.draw(name, Prob.from_score(next(scores)))
    return [if_valid(chain, margins[name].value(chain[name]), np.nan, 1.0) for name in plan.steps]


def _innovations(plan: Plan, parameters: Sequence[Real], values: Iterator[Real]) -> list[Real]:
    chain, margins = bound(plan, parameters)
    for name in plan.steps:
        chain.fix(name, margins[name].quantile(next(values)))
    return [chain.innovation(name, chain[name]).score for name in plan.steps]


@dataclass(frozen=True, eq=False)
class Joint:
    """A network on tensors whose last axis holds the nodes ``names``.

    ``cells`` are the observations, if any, for which the model has latents.
    """

    plan: Plan
    names: list[str]
    cells: Cells | None = None

    def _flat(self, x: TensorVariable, parameters: Sequence[TensorVariable]) -> tuple[Any, ...]:
        """Broadcast to one axis of rows: its former shape, the table, and the parameters."""
        x = pt.specify_shape(x, (*[None] * (x.ndim - 1), len(self.names)))
        batch = x.type.shape[:-1]
        if None in batch or not all(_fits(p.type.shape, batch) for p in parameters):
            batch = tuple(pt.broadcast_shape(x[..., 0], *parameters))
            x = pt.broadcast_to(x, (*batch, len(self.names)))
        ndim = max([x.ndim - 1, *(p.ndim for p in parameters)])
        flat = [
            p.squeeze()
            if all(p.type.broadcastable)
            else pt.broadcast_to(pt.atleast_Nd(p, n=ndim), batch).ravel()
            for p in parameters
        ]
        return batch, x.reshape((-1, len(self.names))), flat

    def _in_plan_order(self, table: TensorVariable) -> TensorVariable:
        order = [self.names.index(name) for name in self.plan.steps]
        return pt.specify_shape(table.T[order], (len(order), None))

    def map(
        self, function: Function, x: TensorVariable, parameters: Sequence[TensorVariable]
    ) -> TensorVariable:
        """Apply a formula that has one input and one result per node."""
        batch, table, flat = self._flat(x, parameters)
        found = by_rows(self.plan, function, function, flat, [self._in_plan_order(table)])
        order = list(map(list(self.plan.steps).index, self.names))
        return found[order].T.reshape((*batch, len(order)))

    def logp(self, x: TensorVariable, latents: Any, parameters: Sequence[TensorVariable]) -> Any:
        """One log-likelihood per row."""
        batch, table, flat = self._flat(x, parameters)
        cells, sampled = self.cells, False
        if (
            isinstance(x, Constant)
            and all(type(n) is int for n in batch)
            and x.type.shape[:-1] == batch
        ):
            values = x.data.reshape(-1, len(self.names)).astype(float)
            sampled = cells is not None and np.array_equal(values, cells.values, equal_nan=True)
            groups = groups_of(self.plan, self.names, cells if cells and sampled else Cells(values))
        else:
            (group,) = groups_of(self.plan, self.names, Cells(np.zeros((1, len(self.names)))))
            groups = [replace(group, columns=self._in_plan_order(table))]

        parts, start = [], 0
        for group in groups:
            stop = start + int(group.hidden.sum())
            parts.append(_logp(group, group.own(flat), latents[start:stop] if sampled else None))
            start = stop
        rows, totals = zip(*parts, strict=True)
        if len(groups) > 1:
            rows = (pt.concatenate(rows)[np.argsort(np.concatenate([g.rows for g in groups]))],)
        by_row = rows[0] + _dither(flat) if sampled and np.isnan(values).any() else rows[0]
        return WithTotal(sampled and start > 0)(by_row.reshape(batch), sum(totals[1:], totals[0]))


def _dither(parameters: Sequence[TensorVariable]) -> Any:
    """A term under 1e-10 that differs from draw to draw.

    A row with blanks may say nothing about the parameters, and ArviZ's ``loo`` raises an error
    on a log-likelihood that is the same in all draws.
    """
    return disconnected_grad(1e-10 * pt.sin(1e4 * pt.add(0.0, *(p.sum() for p in parameters))))


def _fits(shape: Sequence[int | None], batch: Sequence[int | None]) -> bool:
    """Whether ``shape`` can only broadcast to ``batch``, and not the other way round."""
    pairs = zip(shape[::-1], batch[::-1], strict=False)
    return len(shape) <= len(batch) and all(own == 1 or other != 1 for own, other in pairs)


def _logp(group: Group, parameters: Sequence[TensorVariable], latents: Any) -> tuple[Any, Any]:
    """A group's log-likelihood by row, and the total for samplers."""
    if not len(group.hidden):
        return group.given(parameters, [group.columns]), group.total(parameters, latents)
    if latents is None:
        rows = at_fixed_points(group, parameters)
        return rows, rows.sum()
    return Adaptive(group, len(parameters))(*parameters), group.total(parameters, latents)


class NetworkRV(SymbolicRandomVariable):
    """Its inputs are the generator, the size, the latents of its data, then the parameters."""

    name = "npbn"
    _ndim_supp = 1
    _print_name = ("NPBN", "\\operatorname{NPBN}")
    joint: Joint

    @classmethod
    def rv_op(
        cls, joint: Joint, latents: Any, *parameters: Any, size: Any = None, rng: Any = None
    ) -> TensorVariable:
        outer = [pt.as_tensor(x) for x in (latents, *parameters)]
        inner = [x.type() for x in outer]  # one variable may serve several arcs
        rng, size = normalize_rng_param(rng), normalize_size_param(size)
        batch = pt.broadcast_shape(pt.zeros(()), *inner[1:]) if rv_size_is_none(size) else size
        next_rng, scores = pt.random.normal(
            size=(*batch, len(joint.names)), rng=rng, return_next_rng=True
        )
        draws = pt.specify_shape(joint.map(_values, scores, inner[1:]), scores.type.shape)
        signature = f"[rng],[size],(k){',()' * len(parameters)}->[rng],(n)"
        op = cls([rng, size, *inner], [next_rng, draws], extended_signature=signature)
        op.joint = joint
        return op(rng, size, *outer)

    def rebuild_rv(self, *inputs: Any, **options: Any) -> TensorVariable:
        return self.rv_op(self.joint, *inputs, **options)

    def __eq__(self, other: object) -> bool:
        return bool(super().__eq__(other)) and self.joint is getattr(other, "joint", None)

    __hash__ = SymbolicRandomVariable.__hash__


@_logprob.register(NetworkRV)
def _network_logp(op: NetworkRV, values: Any, *inputs: Any, **_: Any) -> TensorVariable:
    _rng, size, latents, *parameters = inputs
    logp = op.joint.logp(values[0], latents, parameters)
    if rv_size_is_none(size) or logp.ndim >= size.type.shape[0]:
        return logp
    return logp + pt.zeros(size)


@_support_point.register(NetworkRV)
def _medians(op: NetworkRV, rv: TensorVariable, *inputs: Any) -> TensorVariable:
    return op.joint.map(_values, pt.zeros_like(rv), inputs[3:])


class Innovations(Transform):
    """To the innovations' normal scores, which are independent standard normals a priori."""

    name = "innovations"
    ndim_supp = 1

    def __init__(self, joint: Joint) -> None:
        self.joint = joint

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self._like(value, _innovations, inputs)

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        return self._like(value, _values, inputs)

    def _like(self, value: Any, function: Function, inputs: Sequence[Any]) -> TensorVariable:
        value = pt.as_tensor(value)
        return pt.specify_shape(self.joint.map(function, value, inputs[3:]), value.type.shape)

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        # PyTensor cancels the log-density against PyMC's own term.
        normal = (-0.5 * value**2 - 0.5 * np.log(2 * np.pi)).sum(axis=-1)
        return normal - self.joint.logp(self.backward(value, *inputs), inputs[2], inputs[3:])


@_default_transform.register(NetworkRV)
def _transform(op: NetworkRV, rv: TensorVariable) -> Innovations:
    return Innovations(op.joint)
