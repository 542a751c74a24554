"""PyMC distributions as margins, with parameters that may be random variables.

A distribution is read into a `Recipe`. If all its parameters are numbers, that is made at once
into an ordinary margin, which no longer needs PyMC.
"""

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
from pymc_npbn.margins import Margin, Ordinal
from pymc_npbn.margins.base import is_fixed
from pymc_npbn.margins.compound import Censored, Inflated, Mixture, Truncated
from pymc_npbn.margins.counting import Categorical
from pymc_npbn.margins.equivalents import EQUIVALENTS, Equivalent
from pymc_npbn.margins.foreign import from_functions
from pymc_npbn.margins.named import traceable
from pymc_npbn.margins.unbound import Recipe, Slot, Unbound
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real, UntraceableError, trace

# Interpreting a few small graphs is far quicker than compiling them.
_INTERPRETED = Mode(linker="py", optimizer="fast_compile")

# Where the parameters of PyMC's Op differ from PreliZ's, or only PyMC has the distribution.
_EQUIVALENTS: dict[str, Equivalent] = {
    **EQUIVALENTS,
    "AsymmetricLaplace": lambda b, kappa, mu: EQUIVALENTS["AsymmetricLaplace"](1.0 / b, kappa, mu),
    "Gamma": lambda a, scale: ("gamma", {"a": a, "scale": scale}),
    "GenExtreme": lambda mu, sigma, xi: ("genextreme", {"c": -xi, "loc": mu, "scale": sigma}),
    "HalfNormal": lambda loc, scale: ("halfnorm", {"loc": loc, "scale": scale}),
    "InvGamma": EQUIVALENTS["InverseGamma"],
    "NegBinomial": EQUIVALENTS["NegativeBinomial"],
    "Wald": lambda mu, lam, loc: ("invgauss", {"mu": mu / lam, "loc": loc, "scale": lam}),
    "WeibullBeta": EQUIVALENTS["Weibull"],
}
del _EQUIVALENTS["Weibull"]  # PyTensor's own has no scale


def pymc_margin(distribution: TensorVariable) -> Margin:
    """The margin of a scalar PyMC distribution, as its ``.dist()`` returns it.

    Its parameters may be PyMC variables, with one value in all or one per row.
    """
    reader = _Reader()
    return reader.finish(reader.read(distribution), _kind(distribution))


def parametric(family: str, **arguments: Any) -> Margin:
    """A `scipy.stats` family whose arguments may be PyMC variables.

    Use it for families that PyMC lacks, such as ``"genextreme"`` and ``"genpareto"``.

    Parameters
    ----------
    family
        The name in `scipy.stats`.
    **arguments
        Its shapes, ``loc`` and ``scale``, with SciPy's meanings.

    Examples
    --------
    >>> with pm.Model():
    ...     xi = pm.Normal("xi", 0.1, 0.1)
    ...     parametric("genextreme", c=-xi, loc=10, scale=2)
    genextreme with random parameters
    """
    reader = _Reader()
    values = [reader.number(pt.as_tensor(value)) for value in arguments.values()]
    return reader.finish(Recipe(partial(_by_name, family, tuple(arguments)), values), family)


def _kind(distribution: Variable) -> str:
    op = distribution.owner.op if distribution.owner else None
    if not isinstance(op, RandomVariable | pm.distributions.SymbolicRandomVariable):
        raise TypeError("a PyMC margin must be a distribution, such as pm.Normal.dist(0, 1)")
    if op.ndim_supp:
        raise ValueError("a margin is the distribution of one number, but this is multivariate")
    return type(op).__name__.strip("_").removesuffix("RV")


def _constant(variable: Variable) -> np.ndarray | None:
    if isinstance(variable, Constant):
        return np.asarray(variable.data)
    (folded,) = constant_fold([variable], raise_not_constant=False)
    return None if isinstance(folded, Variable) else np.asarray(folded)


def _length(vector: TensorVariable) -> int:
    return vector.type.shape[-1] or int(vector.shape[-1].eval(mode=_INTERPRETED))


def _places(distribution: Variable) -> list[int]:
    """Which inputs are parameters, as opposed to the generator and the size."""
    op, inputs = distribution.owner.op, distribution.owner.inputs
    if isinstance(op, RandomVariable):
        return list(range(2, len(inputs)))
    if op.extended_signature:
        return list(op.get_input_output_type_idxs(op.extended_signature)[0][2])
    return [k for k, x in enumerate(inputs) if isinstance(x, TensorVariable)][1:]


class _Reader:
    """Collects the variables that a distribution depends on, each with its `Slot`."""

    def __init__(self) -> None:
        self.slots: dict[TensorVariable, Slot] = {}
        self.is_random = False

    def finish(self, recipe: Recipe, label: str) -> Margin:
        if not self.slots:
            return recipe.make(())
        if not self.is_random:
            raise ValueError(f"a margin is one distribution, but {label} has arrays as parameters")
        try:
            return Unbound(recipe, tuple(self.slots), label)
        except NotImplementedError as error:
            raise ValueError(str(error)) from error

    def number(self, variable: TensorVariable, part: Sequence[int] = ()) -> float | Slot:
        """A parameter, or its entry for the ``part`` of a mixture that is being read."""
        for k in part:
            if variable.ndim:
                variable = variable[..., 0 if variable.type.shape[-1] == 1 else k]
        constant = _constant(variable)
        if constant is not None and len(np.unique(constant)) == 1:
            return float(constant.flat[0])
        self.is_random |= constant is None
        if variable.ndim and all(variable.broadcastable):
            variable = variable.squeeze()
        return self.slots.setdefault(variable, Slot(len(self.slots)))

    def entries(self, vector: TensorVariable, part: Sequence[int]) -> list[float | Slot]:
        return [self.number(vector[..., k], part) for k in range(_length(vector))]

    def read(self, distribution: Variable, part: Sequence[int] = ()) -> Recipe:
        kind = _kind(distribution)
        op, inputs = distribution.owner.op, distribution.owner.inputs
        if kind == "Truncated":
            base = op.base_rv_op.make_node(*inputs[:-2]).default_output()
            bounds = [self.number(bound, part) for bound in inputs[-2:]]
            return Recipe(Truncated, [self.read(base, part), *bounds], _tabulated)
        if kind == "Censored":
            bounds = [self.number(bound, part) for bound in inputs[1:]]
            return Recipe(Censored, [self.read(inputs[0], part), *bounds])
        if kind in ("Mixture", "Hurdle"):
            return self._mixture(inputs[1], inputs[2:], part)
        if kind == "Categorical":
            return Recipe(_categorical, self.entries(inputs[-1], part))
        if kind == "Interpolated":
            return Recipe(partial(_from_graph, distribution, kind), [])
        values = [self.number(inputs[k], part) for k in _places(distribution)]
        recipe = Recipe(partial(_known, kind), values)
        try:
            recipe.probe()
        except NotImplementedError:
            return _unknown(distribution, kind, values)
        return recipe

    def _mixture(
        self, weights: TensorVariable, components: Sequence[Variable], part: Sequence[int]
    ) -> Recipe:
        shares = self.entries(weights, part)
        if len(components) == 1:
            parts = [self.read(components[0], [k, *part]) for k in range(len(shares))]
        else:
            parts = [self.read(component, part) for component in components]
        if _kind(components[0]) == "DiracDelta" and len(parts) == 2 and "f" in components[1].dtype:
            return Recipe(Inflated, [parts[1], *parts[0].arguments, shares[0]])
        return Recipe(_mixture, [*shares, *parts], _tabulated)


def _by_name(family: str, names: Sequence[str], *values: Real) -> Margin:
    return traceable(family, dict(zip(names, values, strict=True)))


def _categorical(*p: Real) -> Margin:
    return Ordinal(range(len(p)), p) if is_fixed(*p) else Categorical(*p)


def _mixture(*arguments: Any) -> Margin:
    half = len(arguments) // 2
    return Mixture(arguments[:half], arguments[half:])


def _known(kind: str, *values: Real) -> Margin:
    fixed = is_fixed(*values)
    if kind in ("Flat", "HalfFlat"):
        raise ValueError(f"{kind} is improper, so it has no quantiles")
    if kind == "DiracDelta" and fixed:
        return Ordinal([int(x) if x % 1 == 0 else x for x in values], [1.0])
    if kind == "Bernoulli" and not fixed:
        return Categorical(1.0 - values[0], values[0])
    if kind == "TruncatedNormal" and not fixed:
        return Truncated(_known("Normal", *values[:2]), *values[2:])
    if kind == "HalfStudentT" and not fixed:
        return Truncated(_known("StudentT", values[0], 0.0, values[1]), 0.0, np.inf)
    if kind not in _EQUIVALENTS:
        raise NotImplementedError(kind)
    with np.errstate(all="ignore"):
        return traceable(
            *_EQUIVALENTS[kind](*[np.float64(x) if is_fixed(x) else x for x in values])
        )


def _tabulated(margin: Margin) -> Margin:
    """A compound margin with fixed parameters, in the form that is quickest to run."""
    if margin.has_atoms and not margin.discrete:
        raise ValueError("a distribution with atoms cannot be truncated or mixed")
    label = repr(margin)
    return from_functions(
        margin.log_density,
        lambda p: margin.value(Prob.of(p)),
        margin.support,
        label,
        margin.discrete,
    )


def _rebuilt(distribution: Variable, values: Sequence[Any]) -> tuple[Variable, list[Variable]]:
    """The distribution with a constant, or a new input, in place of each parameter."""
    inputs, new = list(distribution.owner.inputs), []
    for k, value in zip(_places(distribution), values, strict=True):
        if isinstance(value, Slot):
            inputs[k] = inputs[k].type()
            new.append(inputs[k])
        else:
            shape = [size or 1 for size in inputs[k].type.shape]
            inputs[k] = pt.constant(np.full(shape, value, inputs[k].dtype))
    return distribution.owner.op.make_node(*inputs).outputs[distribution.index], new


def _support(distribution: Variable, evaluate: Callable[[Variable], Real]) -> tuple[Real, Real]:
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


def _unknown(distribution: Variable, kind: str, values: Sequence[Any]) -> Recipe:
    """A distribution with no equivalent here, through PyMC's own formulas."""
    distribution, inputs = _rebuilt(distribution, values)
    if not inputs:
        return Recipe(partial(_from_graph, distribution, kind), [])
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
    ends = _support(distribution, _constant)
    support = tuple(
        far if end is None else float(np.ravel(end)[0])
        for end, far in zip(ends, (-np.inf, np.inf), strict=True)
    )
    make = partial(_translated, formulas, support, "int" in distribution.dtype)
    return Recipe(make, [value for value in values if isinstance(value, Slot)])


def _translated(formulas: Any, support: Any, discrete: bool, *arguments: Real) -> Margin:
    margin = Translated(formulas, arguments, support)
    return TranslatedCounts(margin) if discrete else margin


def _from_graph(distribution: Variable, kind: str) -> Margin:
    """Tabulate PyMC's log-density. Its draws show where the probability lies."""
    discrete = "int" in distribution.dtype
    x = pt.vector(dtype=distribution.dtype)
    log_density = pytensor.function([x], pm.logp(distribution, x).ravel(), mode=_INTERPRETED)
    try:
        log_density(np.zeros(1, x.dtype))
    except pm.logprob.utils.ParameterValueError as error:
        raise ValueError(f"{kind} has invalid parameters: {error}") from error
    try:
        many = pm.distributions.shape_utils.change_dist_size(distribution, 4096)
        draws = pm.draw(many, random_seed=0, mode=_INTERPRETED)
    except NotImplementedError:
        point = pm.distributions.distribution.support_point(distribution).eval(mode=_INTERPRETED)
        draws = point + np.linspace(-1, 1, 4097) * max(abs(point), 1)
    lower, upper = _support(distribution, _constant)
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
