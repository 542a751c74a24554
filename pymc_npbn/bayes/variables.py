"""A law as a PyMC random variable, sampled on the normal score of its innovation.

There the prior is a standard normal whatever the copulas, and only evidence bends it.
"""

from collections.abc import Sequence
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import (
    MeasurableOp,
    ValuedRV,
    _icdf,
    _logccdf,
    _logcdf,
    _logprob,
    valued_rv,
)
from pymc.logprob.rewriting import cleanup_ir_rewrites_db, early_measurable_ir_rewrites_db
from pymc.logprob.transform_value import TransformedValue
from pymc.logprob.transforms import Transform
from pytensor.compile import SharedVariable, optdb
from pytensor.compile.ops import ViewOp
from pytensor.graph import Apply, Constant, FunctionGraph, node_rewriter
from pytensor.graph.rewriting.basic import in2out
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param
from pytensor.tensor.rewriting.basic import register_canonicalize

from pymc_npbn.bayes.laws import Law, Node, Part
from pymc_npbn.bayes.op import apply
from pymc_npbn.numerics.prob import Prob


class LawRV(SymbolicRandomVariable):
    """A random variable whose inputs are a generator, a size and what its law is given."""

    law: Law

    def rebuild_rv(self, *given: Any, **options: Any) -> TensorVariable:
        return random_variable(self.law, given, **options)


def random_variable(
    law: Law, given: Sequence[Any], size: Any = None, rng: Any = None
) -> TensorVariable:
    """A variable that belongs to no model yet, like the result of a ``.dist()``."""
    given, size = [pt.as_tensor(x) for x in given], normalize_size_param(size)
    rng = pt.random.shared_rng(seed=None) if rng is None else rng
    inner_rng, inner = rng.type(), [x.type() for x in given]
    inner_size = shape = size if isinstance(size, Constant) else size.type()
    if rv_size_is_none(size) and any(x.ndim for x in given):
        shape = implicit_size_from_params(*inner, ndims_params=[0] * len(given))
    next_rng, z = pt.random.normal(size=shape, rng=inner_rng, return_next_rng=True)
    op = LawRV(
        [inner_rng, inner_size, *inner],
        [next_rng, law.draw(z, *inner)[0]],
        extended_signature=f"[rng],[size]{',()' * len(given)}->[rng],()",
        name=law.kind,
    )
    op.law, op._print_name = law, (law.kind, rf"\operatorname{{{law.kind}}}")
    return op(rng, size, *given)


@_logprob.register(LawRV)
def _logp(op: LawRV, values: Sequence[Any], _: Any, size: Any, *given: Any, **__: Any) -> Any:
    (x,) = values
    return op.law.log_density(x, given)


def _cdf(law: Law, x: Any, given: Sequence[Any]) -> list[TensorVariable]:
    if not isinstance(law, Node):
        raise NotImplementedError(f"{law.kind} has no distribution function")
    return law.cdf(x, law.score_of(x, given), *given)


@_logcdf.register(LawRV)
def _log_lower(op: LawRV, x: Any, _: Any, size: Any, *given: Any) -> TensorVariable:
    return _cdf(op.law, x, given)[1]


@_logccdf.register(LawRV)
def _log_upper(op: LawRV, x: Any, _: Any, size: Any, *given: Any) -> TensorVariable:
    return _cdf(op.law, x, given)[2]


@_icdf.register(LawRV)
def _inverse_cdf(op: LawRV, q: Any, _: Any, size: Any, *given: Any) -> TensorVariable:
    return op.law.draw(*apply(lambda q: [Prob.of(q).score], q), *given)[0]


@_support_point.register(LawRV)
def _median(op: LawRV, rv: Any, _: Any, size: Any, *given: Any) -> TensorVariable:
    return op.law.draw(pt.zeros(() if rv_size_is_none(size) else size), *given)[0]


class ToInnovation(Transform):
    """From a node's value to the normal score of F(node | its parents)."""

    name = "innovation"
    ndim_supp = 0

    def __init__(self, law: Node) -> None:
        self.law = law

    def forward(self, value: Any, *inputs: Any) -> TensorVariable:
        if value.owner and value.owner.op is self.law.draw:
            z, *given = value.owner.inputs
            if tuple(given) == inputs[2:] and z.type == value.type:
                return z  # as for the initial point, which then costs nothing to compute
        return _cdf(self.law, value, inputs[2:])[0]

    def backward(self, value: Any, *inputs: Any) -> TensorVariable:
        # PyMC copies all of a node's ancestry for each term of a logp, so shorten it right away.
        given = [_drawn_score(x) if _role(x) == "score" else x for x in inputs[2:]]
        return self.law.draw(value, *given)[0]

    def log_jac_det(self, value: Any, *inputs: Any) -> TensorVariable:
        return self.law.jacobian(value, *inputs[2:])[0]


@_default_transform.register(LawRV)
def _transform(op: LawRV, rv: Any) -> Transform | None:
    return ToInnovation(op.law) if isinstance(op.law, Node) else None


def _role(x: Any) -> str | None:
    return x.owner.op.role if x.owner and isinstance(x.owner.op, Part) else None


def _source(x: Any) -> Any:
    """Look through the wrappers that PyMC puts around a value."""
    while x.owner and isinstance(x.owner.op, ViewOp | TransformedValue | ValuedRV):
        x = x.owner.inputs[isinstance(x.owner.op, ValuedRV)]
    return x


def _drawn_score(score: Any) -> Any:
    """For the score of a value that is being drawn, the one that it came from; else ``score``."""
    x = _source(score.owner.inputs[0])
    if _role(x) == "draw" and x.owner.op.law.score is score.owner.op.law.score:
        return score.type.filter_variable(x.owner.outputs[1])
    return score


@node_rewriter([pt.add])
def cancel_jacobian(fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """A free node's log-density plus its log-Jacobian is a standard normal's, exactly.

    Computing the two would cost time, and give NaN where a density is zero or infinite.
    """
    if len(node.inputs) != 2 or _role(density := node.inputs[0]) != "density":
        return None
    copy = node.inputs[1].owner
    if copy is None or copy.op != pt.identity or _role(copy.inputs[0]) != "jacobian":
        return None
    return density.owner.op.law.prior(*copy.inputs[0].owner.inputs)


@node_rewriter([Part])
def keep_score(fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """Children read a node's value, so that `pymc.observe` and `pymc.do` reach them.

    Where that value is being drawn, hand them the score that it came from instead. The value has
    lost it at an atom, and wherever it rounds to an end of its margin.
    """
    if node.op.role not in ("score", "inside_level"):
        return None
    if (score := _drawn_score(node.outputs[0])) is not node.outputs[0]:
        return [score]
    law, x = node.op.law, _source(node.inputs[0])
    # `pymc.do` gives the node's name to its new value. The parents then have no say in the level.
    is_set = isinstance(x, SharedVariable | Constant) and x.name == law.label
    if is_set and node.op.role == "inside_level":
        return apply(law.anywhere_in_level, *node.inputs)
    return None


class _Observed(MeasurableOp, Part):
    """A draw that was given a value, while PyMC derives the log-density."""


@_logprob.register(_Observed)
def _logp_observed(op: _Observed, values: Sequence[Any], _: Any, *given: Any, **__: Any) -> Any:
    if arc := op.law.step.perfect_arc:
        raise ValueError(f"{arc.subject}: there is no density at r = {arc.r:g}")
    return op.law.log_density(*values, given)


@node_rewriter([ValuedRV])
def observe_atom(fgraph: FunctionGraph, node: Apply) -> list[Any] | None:
    """Let `pymc.observe` take a node that is a deterministic of its innovation.

    The innovation is then free to place the node within its level.
    """
    x, value = node.inputs
    if _role(x) != "draw":
        return None
    draw = x.owner.op
    observed = _Observed(draw.law, "observed", draw.function, draw.arity, draw.results)
    return [valued_rv(observed(*x.owner.inputs)[0], value)]


early_measurable_ir_rewrites_db.register("npbn_observe_atom", observe_atom, "basic")
cleanup_ir_rewrites_db.register("npbn_cancel_jacobian", cancel_jacobian, "cleanup")
cleanup_ir_rewrites_db.register("npbn_keep_score", keep_score, "cleanup")
register_canonicalize(keep_score, name="npbn_keep_score")
# The result depends on this one, so it runs in every mode, once random variables are inlined.
_EVERY_MODE = ("fast_run", "fast_compile", "minimum_compile")
optdb.register("npbn_keep_score_first", in2out(keep_score), *_EVERY_MODE, position=-0.005)
