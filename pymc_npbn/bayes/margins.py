"""PyMC distributions as margins, with parameters that may be random variables.

A distribution is read into a `Recipe`. If all its parameters are numbers, that is made at once
into an ordinary margin, which no longer needs PyMC.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.op import RandomVariable

from pymc_npbn.bayes.unlisted import (
    INTERPRETED,
    constant_value,
    from_graph,
    parameter_places,
    unlisted,
)
from pymc_npbn.margins import Margin, Ordinal
from pymc_npbn.margins.base import is_fixed
from pymc_npbn.margins.compound import Censored, Inflated, Mixture, Truncated
from pymc_npbn.margins.counting import Categorical
from pymc_npbn.margins.equivalents import EQUIVALENTS, Equivalent
from pymc_npbn.margins.foreign import from_functions
from pymc_npbn.margins.named import traceable
from pymc_npbn.margins.unbound import Recipe, Slot, Unbound
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real

# Where the parameters of PyMC's Op differ from PreliZ's, or only PyMC has the distribution.
_EQUIVALENTS: dict[str, Equivalent] = {
    **EQUIVALENTS,
    "AsymmetricLaplace": lambda b, kappa, mu: EQUIVALENTS["AsymmetricLaplace"](1.0 / b, kappa, mu),
    "Exponential": lambda scale: ("expon", {"scale": scale}),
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
    recipe = reader.read(distribution)
    return reader.finish(recipe, _kind(distribution), all(distribution.broadcastable))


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


def _kind(distribution: TensorVariable) -> str:
    op = distribution.owner.op if distribution.owner else None
    if not isinstance(op, RandomVariable | pm.distributions.SymbolicRandomVariable):
        raise TypeError("a PyMC margin must be a distribution, such as pm.Normal.dist(0, 1)")
    if op.ndim_supp:
        raise ValueError("a margin is the distribution of one number, but this is multivariate")
    return type(op).__name__.strip("_").removesuffix("RV")


def _length(vector: TensorVariable) -> int:
    return vector.type.shape[-1] or int(vector.shape[-1].eval(mode=INTERPRETED))


class _Reader:
    """Collects the variables that a distribution depends on, each with its `Slot`."""

    def __init__(self) -> None:
        self.slots: dict[TensorVariable, Slot] = {}
        self.is_random = False

    def finish(self, recipe: Recipe, label: str, is_scalar: bool = True) -> Margin:
        if not self.is_random and (self.slots or not is_scalar):
            raise ValueError(f"a margin is one distribution, but {label} has arrays as parameters")
        if not self.slots:
            return recipe.make(())
        try:
            return Unbound(recipe, tuple(self.slots), label)
        except NotImplementedError as error:
            raise ValueError(str(error)) from error

    def number(self, variable: TensorVariable, part: Sequence[int] = ()) -> float | Slot:
        """A parameter, or its entry for the ``part`` of a mixture that is being read."""
        for k in part:
            if variable.ndim:
                variable = variable[..., 0 if variable.type.shape[-1] == 1 else k]
        constant = constant_value(variable)
        if constant is not None and len(np.unique(constant)) == 1:
            return float(constant.flat[0])
        self.is_random |= constant is None
        if variable.ndim and all(variable.broadcastable):
            variable = variable.squeeze()
        return self.slots.setdefault(variable, Slot(len(self.slots)))

    def entries(self, vector: TensorVariable, part: Sequence[int]) -> list[float | Slot]:
        return [self.number(vector[..., k], part) for k in range(_length(vector))]

    def read(self, distribution: TensorVariable, part: Sequence[int] = ()) -> Recipe:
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
            return Recipe(partial(from_graph, distribution, kind), [])
        values = [self.number(inputs[k], part) for k in parameter_places(distribution)]
        recipe = Recipe(partial(_known, kind), values)
        try:
            recipe.probe()
        except NotImplementedError:
            return unlisted(distribution, kind, values)
        return recipe

    def _mixture(
        self, weights: TensorVariable, components: Sequence[TensorVariable], part: Sequence[int]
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
