"""Distribution objects of SciPy and PreliZ as margins."""

from inspect import signature
from typing import Any

import numpy as np

from pymc_npbn.margins.base import Margin, QuantileScale
from pymc_npbn.margins.compound import Censored, Inflated
from pymc_npbn.margins.equivalents import EQUIVALENTS
from pymc_npbn.margins.named import named, shape_names
from pymc_npbn.margins.ordinal import Counts, Ordinal, list_counts
from pymc_npbn.margins.tabulated import tabulate


def as_margin(distribution: Any) -> Margin:
    """Wrap whatever a user gave as a margin."""
    if distribution is None:
        return QuantileScale()
    if isinstance(distribution, Margin):
        return distribution
    if isinstance(distribution, type):
        raise TypeError(f"give {distribution.__name__} its parameters to use it as a margin")
    if hasattr(distribution, "freeze"):
        if distribution.shapes:
            raise TypeError(f"give {distribution.name} its parameters: {distribution.shapes}")
        distribution = distribution.freeze()
    if hasattr(distribution, "kwds"):
        return _from_frozen(distribution)
    if hasattr(distribution, "icdf"):
        return _from_random_variable(distribution)
    if hasattr(distribution, "is_frozen"):
        return _from_preliz(distribution)
    raise TypeError(
        f"cannot use {type(distribution).__name__} as a margin; give a SciPy, PreliZ or PyMC "
        "distribution, Empirical(values) or Ordinal(levels, probabilities)"
    )


def from_functions(
    log_density: Any, quantiles: Any, support: Any, label: str, discrete: bool
) -> Margin:
    """A margin from a log-density or log-probability, and quantiles that may be rough."""
    with np.errstate(all="ignore"):
        middle = np.asarray(quantiles(np.array(0.5)), float)
    if middle.size != 1:
        raise ValueError(f"a margin is one distribution, but {label} has arrays as parameters")
    support = tuple(float(np.ravel(end)[0]) for end in support)
    if np.isnan([*support, middle.item()]).any():
        raise ValueError(f"{label} has invalid parameters")
    if discrete:
        return Counts(*list_counts(log_density, middle.item(), support), label)
    return tabulate(log_density, quantiles, support, label)


def _from_frozen(frozen: Any) -> Margin:
    from scipy import stats

    family = frozen.dist
    names = [*shape_names(family), "loc", "scale"]
    arguments = {**dict(zip(names, frozen.args, strict=False)), **frozen.kwds}
    if hasattr(family, "xk"):
        return Ordinal(family.xk + arguments.get("loc", 0), family.pk)
    if type(vars(stats).get(family.name)) is type(family) and family.name != "poisson_binom":
        return named(family.name, arguments)
    discrete = hasattr(family, "pmf")
    log_density = frozen.logpmf if discrete else frozen.logpdf
    return from_functions(
        log_density, frozen.ppf, frozen.support(), type(family).__name__, discrete
    )


def _from_random_variable(variable: Any) -> Margin:
    """SciPy's newer kind of distribution."""
    from scipy import stats

    if isinstance(variable, stats.Normal):
        return named("norm", {"loc": variable.mu, "scale": variable.sigma})
    if isinstance(variable, stats.Uniform):
        return named("uniform", {"loc": variable.a, "scale": variable.b - variable.a})
    discrete = any(kind.__name__ == "DiscreteDistribution" for kind in type(variable).__mro__)
    log_density = variable.logpmf if discrete else variable.logpdf
    label = " ".join(str(variable).split())
    return from_functions(log_density, variable.icdf, variable.support(), label, discrete)


def _from_preliz(distribution: Any) -> Margin:
    kind = type(distribution).__name__
    if not distribution.is_frozen:
        raise ValueError(f"give {kind} its parameters to use it as a margin")
    if kind in EQUIVALENTS:  # PreliZ compiles each of its own functions on first use
        convert = EQUIVALENTS[kind]
        values = [getattr(distribution, key) for key in signature(convert).parameters]
        return named(*convert(*map(np.asarray, values)))
    if kind == "Censored":
        bounds = float(distribution.lower), float(distribution.upper)
        return Censored(_from_preliz(distribution.dist), *bounds)
    if kind == "Hurdle" and distribution.dist.kind == "continuous":
        return Inflated(_from_preliz(distribution.dist), 0.0, 1 - float(distribution.psi))
    discrete = distribution.kind == "discrete"
    return from_functions(
        distribution.logpdf, distribution.ppf, distribution.support, kind, discrete
    )
