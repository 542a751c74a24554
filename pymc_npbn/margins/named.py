"""SciPy's families by name: closed forms where they exist, tables otherwise."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from pymc_npbn.margins.base import Margin, QuantileScale, is_fixed
from pymc_npbn.margins.counting import Binomial, NegativeBinomial, Poisson
from pymc_npbn.margins.families import (
    ExtremeValue,
    GeneralizedPareto,
    Laplace,
    Logistic,
    Normal,
    Triangular,
)
from pymc_npbn.margins.ordinal import Counts, list_counts
from pymc_npbn.margins.shaped import LogGamma, LogitBeta, SkewNormal, SkewStudent
from pymc_npbn.margins.tabulated import tabulate
from pymc_npbn.margins.transformed import Exponentiated, Mirrored, Scaled, Squashed
from pymc_npbn.tape import Real

_CLOSED_FORMS: dict[str, Callable[..., Margin]] = {
    "expon": GeneralizedPareto,
    "fisk": lambda c: Exponentiated(Logistic(), 1.0 / c),
    "genextreme": lambda c: ExtremeValue(-c),
    "genpareto": GeneralizedPareto,
    "gumbel_l": lambda: Mirrored(ExtremeValue()),
    "gumbel_r": ExtremeValue,
    "invweibull": lambda c: Exponentiated(ExtremeValue(), 1.0 / c),
    "johnsonsb": lambda a, b: Squashed(Scaled(Normal(), -a / b, 1.0 / b)),
    "laplace": Laplace,
    "laplace_asymmetric": Laplace,
    "logistic": Logistic,
    "lognorm": lambda s: Exponentiated(Normal(), s),
    "lomax": lambda c: Scaled(GeneralizedPareto(1.0 / c), 0.0, 1.0 / c),
    "norm": Normal,
    "pareto": lambda b: Scaled(GeneralizedPareto(1.0 / b), 1.0, 1.0 / b),
    "rayleigh": lambda: Scaled(_CLOSED_FORMS["weibull_min"](2.0), 0.0, 2**0.5),
    "triang": Triangular,
    "uniform": QuantileScale,
    "weibull_max": lambda c: Mirrored(_CLOSED_FORMS["weibull_min"](c)),
    "weibull_min": lambda c: Exponentiated(Mirrored(ExtremeValue()), 1.0 / c),
}

# These are slower than a table, so they serve only where the shapes are not fixed numbers.
_SHAPED_FORMS: dict[str, Callable[..., Margin]] = {
    "beta": lambda a, b: Squashed(LogitBeta(a, b)),
    "betaprime": lambda a, b: Exponentiated(LogitBeta(a, b)),
    "binom": Binomial,
    "chi2": lambda df: Scaled(Exponentiated(LogGamma(0.5 * df)), 0.0, 2.0),
    "gamma": lambda a: Exponentiated(LogGamma(a)),
    "invgamma": lambda a: Exponentiated(Mirrored(LogGamma(a))),
    "jf_skew_t": SkewStudent,
    "loggamma": LogGamma,
    "nbinom": NegativeBinomial,
    "poisson": Poisson,
    "skewnorm": SkewNormal,
    "t": lambda df: SkewStudent(0.5 * df, 0.5 * df),
}


class Named:
    """A margin that is a `scipy.stats` family with fixed arguments, and is saved as such."""

    family: str
    arguments: dict[str, float]

    def __reduce__(self) -> tuple[Any, ...]:
        return named, (self.family, self.arguments)

    def __repr__(self) -> str:
        return _label(self.family, self.arguments)


class NamedContinuous(Named, Scaled):
    pass


class NamedCounts(Named, Counts):
    pass


def _label(family: str, arguments: Mapping[str, float]) -> str:
    return f"{family}({', '.join(f'{key}={value:.6g}' for key, value in arguments.items())})"


def scipy_family(name: str) -> Any:
    """The distribution of that name in `scipy.stats`. Nothing else there can be reached."""
    from scipy import stats

    family = vars(stats).get(name)
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise ValueError(f"{name!r} is not a distribution of scipy.stats")
    return family


def shape_names(family: Any) -> list[str]:
    return (family.shapes or "").replace(",", " ").split()


def _check_names(family: Any, arguments: Mapping[str, Any]) -> list[str]:
    shapes = shape_names(family)
    allowed = [*shapes, "loc", *([] if hasattr(family, "pmf") else ["scale"])]
    if not set(shapes) <= set(arguments) <= set(allowed):
        given = ", ".join(arguments) or "none"
        raise ValueError(f"{family.name} takes {', '.join(allowed)}; got {given}")
    return allowed


def traceable(name: str, arguments: Mapping[str, Real]) -> Margin:
    """Like `named`, with arguments that may be arrays or traced symbols."""
    if is_fixed(*arguments.values()):
        return named(name, arguments)
    family = scipy_family(name)
    _check_names(family, arguments)
    shapes = tuple(arguments[key] for key in shape_names(family))
    form, discrete = _CLOSED_FORMS.get(name) or _SHAPED_FORMS.get(name), hasattr(family, "pmf")
    if is_fixed(*shapes) and not discrete:
        standard = named(name, dict(zip(shape_names(family), shapes, strict=True)))
    elif form is None or (discrete and "loc" in arguments):
        raise NotImplementedError(f"the shape of {name} cannot be a random variable")
    else:
        standard = form(*shapes)
    if discrete:
        return standard
    return Scaled(standard, arguments.get("loc", 0.0), arguments.get("scale", 1.0))


def named(name: str, arguments: Mapping[str, Any]) -> Margin:
    """The margin ``scipy.stats.<name>(**arguments)``."""
    family = scipy_family(name)
    discrete, shapes = hasattr(family, "pmf"), shape_names(family)
    allowed = _check_names(family, arguments)
    if any(np.size(value) != 1 for value in arguments.values()):
        raise ValueError(f"a margin is one distribution, but this {name} has arrays as parameters")
    given = {key: float(np.ravel(arguments[key])[0]) for key in allowed if key in arguments}
    values = tuple(given[key] for key in shapes)
    loc, scale = given.get("loc", 0.0), given.get("scale", 1.0)
    with np.errstate(all="ignore"):
        support = family.support(*values)
    if np.isnan(support).any() or not (np.isfinite(loc) and 0 < scale < np.inf):
        raise ValueError(f"{_label(name, given)} has invalid parameters")

    margin: NamedCounts | NamedContinuous
    if discrete:
        middle = float(family.ppf(0.5, *values))
        levels, p = list_counts(lambda k: family.logpmf(k, *values), middle, support)
        margin = NamedCounts(levels + (loc if loc % 1 else int(loc)), p, name)
    else:
        margin = NamedContinuous(_standard_form(name, values), loc, scale)
    margin.family, margin.arguments = name, given
    return margin


@lru_cache(maxsize=256)
def _standard_form(name: str, shapes: tuple[float, ...]) -> Margin:
    if name in _CLOSED_FORMS and np.isfinite(shapes).all():
        return _CLOSED_FORMS[name](*shapes)
    # SciPy's vonmises repeats its density along the whole line.
    family = scipy_family("vonmises_line" if name == "vonmises" else name)
    own = name in _SHAPED_FORMS and np.isfinite(shapes).all()
    return tabulate(
        _SHAPED_FORMS[name](*shapes).log_density if own else lambda x: family.logpdf(x, *shapes),
        lambda p: family.ppf(p, *shapes),
        family.support(*shapes),
        _label(name, dict(zip(shape_names(family), shapes, strict=True))),
    )
