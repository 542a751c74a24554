"""The log-likelihood of each row with its latents integrated out.

Cross-validation needs this: leaving a row out must leave out its latents too.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor.compile.mode import optdb
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply, FunctionGraph, Op, node_rewriter
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.link.numba.dispatch.basic import (
    generate_fallback_impl,
    register_funcify_and_cache_key,
)
from pytensor.tensor import TensorVariable
from pytensor.tensor.math import Sum
from scipy import special

from pymc_npbn import tape
from pymc_npbn.bayes.likelihood import Group
from pymc_npbn.plan.quadrature import rule
from pymc_npbn.tape import Real

_POINTS = (32, 128, 512, 2048, 8192)
_AIM, _TOLERANCE = 0.02, 0.2
_BITS = 30
_AT_ONCE = 2**14


def _axes(hidden: np.ndarray) -> np.ndarray:
    """Number each row's latents from zero, so that they get the best axes of a set of points."""
    return np.maximum(hidden.cumsum(axis=0) - 1, 0)


def at_fixed_points(group: Group, parameters: Sequence[TensorVariable]) -> TensorVariable:
    """Integrate by a fixed rule, which keeps the result differentiable."""
    dimensions = int(group.hidden.sum(axis=0).max())
    points, weights = rule(dimensions, 3 if dimensions == 1 else 1 if dimensions == 2 else 3)
    size, latents = len(weights), points.T[_axes(group.hidden)]
    if isinstance(group.columns, np.ndarray):
        blocks = [group.columns.repeat(size, axis=1), latents.reshape(len(latents), -1)]
    else:
        repeated = [
            pt.repeat(group.columns, size, axis=1),
            pt.tile(latents[:, 0], (1, group.columns.shape[1])),
        ]
        heights = [group.columns.type.shape[0], len(latents)]
        blocks = [pt.specify_shape(x, (k, None)) for x, k in zip(repeated, heights, strict=True)]
    found = group.given([pt.repeat(p, size) if p.ndim else p for p in parameters], blocks)
    return pt.logsumexp(found.reshape((-1, size)) + np.log(weights), axis=1)


@cache
def _sobol(dimensions: int, size: int) -> np.ndarray:
    from scipy.stats import qmc

    return (qmc.Sobol(dimensions, bits=_BITS, rng=0).random(size).T * 2**_BITS).astype(np.int64)


class Adaptive(Op):
    """Integrates by importance sampling at Sobol points, row by row to a measured error.

    A row whose error is too large gets more points, from a normal fitted to the last ones.
    """

    def __init__(self, group: Group, parameters: int) -> None:
        self.group, self.parameters = group, parameters
        self.axes, self.counts = _axes(group.hidden), group.hidden.sum(axis=0)
        # Each row has its own shift of the points, so that the rows' errors do not add up.
        shape = len(self.counts), self.counts.max(), 1
        self.shifts = np.random.default_rng(0).integers(2**_BITS, size=shape)

    @cached_property
    def kernels(self) -> list[tape.Kernel]:
        """The work that each row needs once, and the work for each of its points."""
        group, count = self.group, self.parameters
        known = count + len(group.columns)

        def formula(*inputs: Real) -> list[Real]:
            return group.formula(group.plan, inputs[:count], iter(inputs[count:]))

        arity = known + len(group.hidden)
        try:
            return list(map(tape.assemble, tape.hoist(tape.trace(formula, arity), range(known))))
        except tape.UntraceableError:
            return [tape.kernel(lambda *inputs: inputs, known), tape.kernel(formula, arity)]

    def make_node(self, *inputs: Any) -> Apply:
        return Apply(
            self,
            list(map(pt.as_tensor, inputs)),
            [pt.tensor(dtype="float64", shape=self.counts.shape)],
        )

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[Any]) -> None:
        known = self.kernels[0](np.vstack(np.broadcast_arrays(*inputs, *self.group.columns)))
        result, error = np.empty((2, len(self.counts)))
        with np.errstate(all="ignore"):
            for count in np.unique(self.counts):
                rows = np.flatnonzero(self.counts == count)
                result[rows], error[rows] = self._integrate(known, rows, max(count, 1))
        if (error > _TOLERANCE).any():
            warnings.warn(
                f"some incomplete rows have a log-likelihood with an error above {_TOLERANCE}",
                stacklevel=1,
            )
        output_storage[0][0] = result

    def _integrate(self, known: np.ndarray, rows: np.ndarray, count: int) -> np.ndarray:
        found, todo = np.empty((2, len(rows))), np.arange(len(rows))
        centre, spread = np.zeros((len(rows), count, 1)), np.tile(np.eye(count), (len(rows), 1, 1))
        for size in _POINTS:
            for start in range(0, len(todo), _AT_ONCE // size):
                at = todo[start : start + _AT_ONCE // size]
                points = (_sobol(count, size) ^ self.shifts[rows[at], :count]) + 0.5
                standard = special.ndtri(points / 2**_BITS)
                z = centre[at] + spread[at] @ standard
                log_weight = self._at(known, rows[at], z) + 0.5 * (standard**2 - z**2).sum(axis=1)
                log_weight += np.log(spread[at].diagonal(0, 1, 2)).sum(axis=1, keepdims=True)
                found[:, at], centre[at], spread[at] = _summary(z, log_weight, spread[at])
            todo = todo[found[1, todo] > _AIM]
        return found

    def _at(self, known: np.ndarray, rows: np.ndarray, z: np.ndarray) -> np.ndarray:
        inputs = np.empty((self.kernels[1].arity, len(rows), z.shape[2]))
        inputs[: len(known)] = known[:, rows, None]
        inputs[len(known) :] = z[np.arange(len(rows)), self.axes[:, rows]]
        return self.kernels[1](inputs.reshape(len(inputs), -1)).reshape(len(rows), -1)


def _summary(z: np.ndarray, log_weight: np.ndarray, spread: np.ndarray) -> tuple[Any, ...]:
    """Each row's estimate and error, then the centre and Cholesky factor of its next proposal."""
    top = log_weight.max(axis=1, keepdims=True)
    weight = np.where(top > -np.inf, np.exp(log_weight - top), 1.0)
    estimate = top[:, 0] + np.log(weight.mean(axis=1))
    weight /= weight.sum(axis=1, keepdims=True)
    effective = 1 / (weight**2).sum(axis=1)
    # Each quarter of a Sobol set is itself balanced, so their spread measures the error.
    error = 2 * weight.reshape(len(z), 4, -1).sum(axis=2).std(axis=1, ddof=1)
    error[(effective < 10) | (estimate == -np.inf)] = np.inf
    centre = z @ weight[:, :, None]
    scatter = ((z - centre) * weight[:, None]) @ (z - centre).mT
    trust = (effective / (effective + 2 * z.shape[1]))[:, None, None]
    covariance = 1.3 * trust * scatter + (1 - trust) * spread @ spread.mT
    return (estimate, error), centre, np.linalg.cholesky(covariance)


@register_funcify_and_cache_key(Adaptive)
def _to_numba(op: Adaptive, node: Apply, **_: Any) -> tuple[Callable[..., Any], None]:
    with warnings.catch_warnings(action="ignore"):  # no sampler calls it, so Python will do
        return generate_fallback_impl(op, node), None


class WithTotal(Op):
    """Log-likelihoods by row, with the ``total`` that a sampler is to use for their sum.

    Without latents the total is that sum, computed faster. With them it is the sum given the
    latents, which the model samples too; either leads to the same posterior of the parameters.
    """

    __props__ = ("latents",)

    def __init__(self, latents: bool) -> None:
        self.latents = latents

    def make_node(self, *inputs: Any) -> Apply:
        rows, total = inputs
        return Apply(self, [rows, total], [rows.type()])

    def perform(self, node: Apply, inputs: Sequence[Any], output_storage: list[Any]) -> None:
        output_storage[0][0] = inputs[0].copy()

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        return [shapes[0]]

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[not self.latents], [self.latents]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Sequence[Any]) -> list[Any]:
        (g,) = cotangents
        return [disconnected_type(), g.mean()] if self.latents else [g, disconnected_type()]


@node_rewriter([WithTotal])
def rows_or_total(fgraph: FunctionGraph, node: Apply) -> dict[Any, Any]:
    """Give each reader the one that it needs."""
    (output,), (rows, total) = node.outputs, node.inputs
    readers = [reader for reader, _ in fgraph.clients[output]]
    sums = [r for r in readers if isinstance(r.op, Sum) and r.outputs[0].type == total.type]
    return {reader.outputs[0]: total for reader in sums} | {output: rows}


# Before any other rewrite can move the sum, and before samplers take the gradient.
optdb.register("npbn_total", dfs_rewriter(rows_or_total), "fast_run", "fast_compile", position=0.1)
optdb["canonicalize"].register("npbn_total_first", dfs_rewriter(rows_or_total), "fast_run")
