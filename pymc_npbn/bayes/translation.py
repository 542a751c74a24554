"""A PyMC distribution's own log-density and distribution function, as traceable formulas."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Constant, Variable
from pytensor.tensor.elemwise import Elemwise
from scipy import special

from pymc_npbn.margins.base import Margin, within
from pymc_npbn.margins.counting import Counting
from pymc_npbn.margins.families import log_positive
from pymc_npbn.margins.inversion import invert
from pymc_npbn.margins.shaped import LogGamma, LogitBeta, log_gamma, log_ndtr
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real, Trace, where

_ROOT_TWO = float(np.sqrt(2))


def _all(*tests: Real) -> Real:
    return reduce(np.logical_and, tests)


# By the class of the scalar Op. Any other with a NumPy twin is called through that.
_ELEMENTWISE: dict[str, Callable[..., Real]] = {
    "Add": lambda *terms: sum(terms),
    "Mul": lambda *factors: reduce(np.multiply, factors),
    "AND": _all,
    "OR": np.logical_or,
    "Invert": np.logical_not,
    "Switch": where,
    "Second": lambda _, x: x,
    "Identity": lambda x: x,
    "Cast": lambda x: x,
    "Clip": np.clip,
    "IsInf": lambda x: abs(x) == np.inf,
    "Sigmoid": special.expit,
    "Softplus": lambda x: np.logaddexp(x, 0.0),
    "Log1mexp": lambda x: where(x < -0.7, np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "Erf": special.erf,
    "Erfc": special.erfc,
    "Erfcx": lambda x: 2.0 * np.exp(x * x + log_ndtr(-_ROOT_TWO * x)),
    "GammaLn": log_gamma,
    "Gamma": lambda a: np.exp(log_gamma(a)),
    "GammaInc": lambda a, x: LogGamma(a).quantile(log_positive(x)).lower,
    "GammaIncC": lambda a, x: LogGamma(a).quantile(log_positive(x)).upper,
    "BetaInc": lambda a, b, x: (
        LogitBeta(a, b).quantile(log_positive(x) - log_positive(1.0 - x)).lower
    ),
}
_SHAPE_ONLY = {"DimShuffle", "Alloc", "SpecifyShape", "All", "ScalarFromTensor", "ViewOp"}


def translate(output: Variable, inputs: Mapping[Variable, Real]) -> Real:
    """Evaluate an elementwise graph for one row, on floats, arrays or traced symbols."""
    known = dict(inputs)

    def visit(variable: Variable) -> Real:
        if variable not in known:
            known[variable] = _apply(variable, visit)
        return known[variable]

    return visit(output)


def _apply(variable: Any, visit: Callable[[Variable], Real]) -> Real:
    if isinstance(variable, Constant) and np.size(variable.data) == 1:
        return np.float64(np.ravel(variable.data)[0])
    if variable.owner is None:
        raise NotImplementedError(f"its formula uses the array {variable}")
    op, operands = variable.owner.op, variable.owner.inputs
    kind = type(op).__name__
    if kind in _SHAPE_ONLY:
        return visit(operands[0])
    if kind == "MakeVector" and variable.dtype == "bool":
        return _all(*map(visit, operands))
    if kind in ("CheckParameterValue", "CheckAndRaise", "Assert"):
        return where(_all(*map(visit, operands[1:])), visit(operands[0]), np.nan)
    if isinstance(op, OpFromGraph):
        inner = dict(zip(op.inner_inputs, map(visit, operands), strict=True))
        return translate(op.inner_outputs[variable.index], inner)
    if isinstance(op, Elemwise):
        twin = getattr(op.scalar_op, "nfunc_spec", None) or [""]
        if function := _ELEMENTWISE.get(type(op.scalar_op).__name__) or vars(np).get(twin[0]):
            return function(*map(visit, operands))
    raise NotImplementedError(f"its formula uses {op}, which cannot be compiled")


@dataclass(frozen=True, eq=False)
class Translated(Margin):
    """``formulas`` maps a value and ``arguments`` to the log-density and the two log-tails."""

    formulas: Sequence[Trace]
    arguments: Sequence[Real]
    support: tuple[Real, Real]

    def _call(self, k: int, x: Real) -> Real:
        with np.errstate(all="ignore"):
            return self.formulas[k](x, *self.arguments)[0]

    def value(self, u: Prob) -> Real:
        return invert(self, u)

    def quantile(self, x: Real) -> Prob:
        u = Prob.from_tails(np.exp(self._call(1, x)), np.exp(self._call(2, x)))
        # Far out, PyMC's formulas may give inf - inf.
        lost = np.isnan(u.lower + u.upper) & (x == x)
        return Prob.choose(
            lost, Prob.of(where(x > np.maximum(self.support[0], 0) + 1, 1.0, 0.0)), u
        )

    def log_density(self, x: Real) -> Real:
        return within(x, *self.support, self._call(0, x))


@dataclass(frozen=True, eq=False)
class TranslatedCounts(Counting):
    whole: Translated

    @property
    def support(self) -> tuple[Real, Real]:  # type: ignore[override]
        return self.whole.support

    def _up_to(self, k: Real) -> Prob:
        return self.whole.quantile(k)

    def _log_mass(self, k: Real) -> Real:
        return self.whole.log_density(k)
