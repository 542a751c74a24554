"""Margins from PyMC distributions that have no equivalent in SciPy, by their own graphs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pymc.logprob import transforms
from pymc.pytensorf import constant_fold
from pytensor.compile.mode import Mode
from pytensor.graph import Constant, Variable
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pymc_npbn.bayes.translation import Translated, TranslatedCounts, translate
from pymc_npbn.margins import Margin
from pymc_npbn.margins.foreign import from_functions
from pymc_npbn.margins.unbound import Recipe, Slot
from pymc_npbn.tape import Real, UntraceableError, trace

# Interpreting a few small graphs is far quicker than compiling them.
INTERPRETED = Mode(linker="py", optimizer="fast_compile")


def constant_value(variable: Variable) -> np.ndarray | None:
    if isinstance(variable, Constant):
        return np.asarray(variable.data)
    (folded,) = constant_fold([variable], raise_not_constant=False)
    return None if isinstance(folded, Variable) else np.asarray(folded)


def parameter_places(distribution: TensorVariable) -> list[int]:
    """Which inputs are parameters, as opposed to the generator and the size."""
    op, inputs = distribution.owner.op, distribution.owner.inputs
    if isinstance(op, RandomVariable):
        return list(range(2, len(inputs)))
    if op.extended_signature:
        return list(op.get_input_output_type_idxs(op.extended_signature)[0][2])
    return [k for k, x in enumerate(inputs) if isinstance(x, TensorVariable)][1:]


def _rebuilt(
    distribution: TensorVariable, values: Sequence[Any]
) -> tuple[TensorVariable, list[Variable]]:
    """The distribution with a constant, or a new input, in place of each parameter."""
    inputs, new = list(distribution.owner.inputs), []
    for k, value in zip(parameter_places(distribution), values, strict=True):
        if isinstance(value, Slot):
            inputs[k] = inputs[k].type()
            new.append(inputs[k])
        else:
            shape = [size or 1 for size in inputs[k].type.shape]
            inputs[k] = pt.constant(np.full(shape, value, inputs[k].dtype))
    return distribution.owner.op.make_node(*inputs).outputs[distribution.index], new


def _support(
    distribution: TensorVariable, evaluate: Callable[[Variable], Real]
) -> tuple[Real, Real]:
    """The support, as the distribution's default transform shows it."""
    transform = _default_transform(distribution.owner.op, distribution)
    if isinstance(transform, transforms.IntervalTransform):
        lower, upper = transform.args_fn(*distribution.owner.inputs)
        return (
            -np.inf if lower is None else evaluate(pt.as_tensor(lower)),
            np.inf if upper is None else evaluate(pt.as_tensor(upper)),
        )
    return {
        transforms.LogTransform: (0.0, np.inf),
        transforms.LogOddsTransform: (0.0, 1.0),
        transforms.CircularTransform: (-np.pi, np.pi),
    }.get(type(transform), (-np.inf, np.inf))


def unlisted(distribution: TensorVariable, kind: str, values: Sequence[Any]) -> Recipe:
    """A distribution with no equivalent here, through PyMC's own formulas."""
    distribution, inputs = _rebuilt(distribution, values)
    if not inputs:
        return Recipe(partial(from_graph, distribution, kind), [])
    x = pt.scalar(dtype=distribution.dtype)

    def recorded(output: Variable) -> Any:
        variables = [x, *inputs]
        return trace(
            lambda *symbols: [translate(output, dict(zip(variables, symbols, strict=True)))],
            len(variables),
        )

    try:
        formulas = [recorded(f(distribution, x)) for f in (pm.logp, pm.logcdf, pm.logccdf)]
    except (NotImplementedError, UntraceableError) as error:
        raise ValueError(
            f"{kind} cannot have these random parameters, which need an elementwise logp and "
            f"logcdf: {error}"
        ) from error
    ends = _support(distribution, constant_value)
    support = tuple(
        far if end is None else float(np.ravel(end)[0])
        for end, far in zip(ends, (-np.inf, np.inf), strict=True)
    )
    make = partial(_translated, formulas, support, "int" in distribution.dtype)
    return Recipe(make, [value for value in values if isinstance(value, Slot)])


def _translated(formulas: Any, support: Any, discrete: bool, *arguments: Real) -> Margin:
    margin = Translated(formulas, arguments, support)
    return TranslatedCounts(margin) if discrete else margin


def from_graph(distribution: TensorVariable, kind: str) -> Margin:
    """Tabulate PyMC's log-density. Its draws show where the probability lies."""
    discrete = "int" in distribution.dtype
    x = pt.vector(dtype=distribution.dtype)
    log_density = pytensor.function([x], pm.logp(distribution, x).ravel(), mode=INTERPRETED)
    try:
        log_density(np.zeros(1, x.dtype))
    except pm.logprob.utils.ParameterValueError as error:
        raise ValueError(f"{kind} has invalid parameters: {error}") from error
    try:
        many = pm.distributions.shape_utils.change_dist_size(distribution, 4096)
        draws = pm.draw(many, random_seed=0, mode=INTERPRETED)
    except NotImplementedError:
        point = pm.distributions.distribution.support_point(distribution).eval(mode=INTERPRETED)
        draws = point + np.linspace(-1, 1, 4097) * max(abs(point), 1)
    lower, upper = _support(distribution, constant_value)
    if not discrete:  # a user's own distribution declares no support, but most end at 0 or 1
        outside = ~np.isfinite(log_density([-1e-9, 1 + 1e-9]))
        lower = np.maximum(lower, 0.0) if outside[0] and draws.min() >= 0 else lower
        upper = np.minimum(upper, 1.0) if outside[1] and draws.max() <= 1 else upper
    return from_functions(
        lambda values: log_density(np.asarray(values, x.dtype)),
        partial(np.quantile, draws, method="nearest"),
        (lower, upper),
        kind,
        discrete,
    )
