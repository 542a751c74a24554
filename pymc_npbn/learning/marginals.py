"""Each column's margin: empirical, given, or fitted from a SciPy family."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from pymc_npbn.errors import about
from pymc_npbn.learning.completion import filled
from pymc_npbn.learning.observations import Observations, require_columns
from pymc_npbn.margins import Empirical, Margin, Ordinal
from pymc_npbn.network import Network

type Recipe = Callable[[np.ndarray], Any]

_EMPIRICAL: dict[str, Recipe] = {
    "empirical": Empirical,
    "pareto_both": partial(Empirical, tails="both"),
    "pareto_lower": partial(Empirical, tails="lower"),
    "pareto_upper": partial(Empirical, tails="upper"),
}


class MarginChoices:
    """The ``margins`` option of `fit`, checked before any work is done.

    Attributes
    ----------
    stated
        For the columns that the option names: the margin, or None if it is to be fitted.
    """

    def __init__(self, margins: Any, names: Sequence[str]) -> None:
        by_column = margins if isinstance(margins, Mapping) else {}
        require_columns(names, by_column, "margins")
        with about("margins"):
            default = Empirical if isinstance(margins, Mapping) else _recipe(margins)
            if default is None:
                raise ValueError("give a fixed margin by column, as {'name': margin}")
        self._recipes = dict.fromkeys(names, default)
        self.stated: dict[str, Margin | None] = {}
        for name, choice in by_column.items():
            with about(f"column {name!r}"):
                recipe = _recipe(choice)
            self.stated[name] = None if recipe else _wrap(name, choice)
            self._recipes[name] = recipe or default

    def margin(self, observations: Observations, k: int, draws: np.ndarray) -> Margin:
        """The margin of column ``k``, where ``draws`` are completions of its scores."""
        name = observations.names[k]
        if (given := self.stated.get(name)) is not None:
            return given
        values = filled(observations.values[k], draws)
        with about(f"column {name!r}"):
            if name in observations.levels:
                shares = np.bincount(np.rint(values).astype(int)) / len(values)
                return Ordinal(observations.levels[name], shares)
            distribution = self._recipes[name](values)
        return _wrap(name, distribution)


def _wrap(name: str, distribution: Any) -> Margin:
    """A margin from anything that `Network.add_node` takes."""
    net = Network()
    net.add_node(name, distribution)
    return net.margins[name]


def _recipe(choice: Any) -> Recipe | None:
    """How to make a margin from values; None if ``choice`` is a margin already."""
    if isinstance(choice, str) and choice in _EMPIRICAL:
        return _EMPIRICAL[choice]
    from scipy import stats

    family = getattr(stats, choice, None) if isinstance(choice, str) else choice
    if isinstance(family, stats.rv_continuous):
        return partial(_fit_family, family)
    if isinstance(choice, str | stats.rv_discrete):
        raise ValueError(
            f"cannot fit {getattr(choice, 'name', choice)!r}; name a continuous family of "
            f"scipy.stats, or one of {', '.join(_EMPIRICAL)}"
        )
    return choice if isinstance(choice, FunctionType | partial) or choice is Empirical else None


def _fit_family(family: Any, values: np.ndarray) -> Any:
    """Maximum likelihood, on standardised values because SciPy's search depends on the units.

    A family on the positive numbers starts at 0 if the data allow: with a free start its
    likelihood is often unbounded.
    """
    anchored = family.a == 0 and family.b > 1 and values.min() > 0
    centre, spread = 0.0 if anchored else values.mean(), values.std()
    standard = (values - centre) / spread
    with np.errstate(all="ignore"):
        try:
            *shapes, loc, scale = family.fit(standard, **({"floc": 0} if anchored else {}))
        except RuntimeError as error:
            raise ValueError(f"SciPy could not fit {family.name}: {error}") from error
        fitted = family(*shapes, loc=centre + spread * loc, scale=spread * scale)
        if np.mean(np.isfinite(fitted.logpdf(values))) < 1 - 2.5 / len(values):
            raise ValueError(f"the fitted {family.name} distribution does not cover the data")
    return fitted
