"""A margin whose parameters are supplied later."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_npbn.margins.base import Margin, is_fixed
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real, where
from pymc_npbn.tape.trace import Tape


@dataclass(frozen=True)
class Slot:
    """Stands for the parameter at ``index``."""

    index: int


@dataclass(frozen=True)
class Recipe:
    """Calls ``build`` on numbers, parameters and other recipes' margins.

    Where none of those is a parameter, ``settle`` turns the result into a quicker form.
    """

    build: Callable[..., Margin]
    arguments: Sequence["float | Slot | Recipe"]
    settle: Callable[[Margin], Margin] | None = None

    @property
    def slots(self) -> set[int]:
        """The parameters that it uses."""
        nested = (x.slots for x in self.arguments if isinstance(x, Recipe))
        return {x.index for x in self.arguments if isinstance(x, Slot)}.union(*nested)

    def make(self, symbols: Sequence[Real]) -> Margin:
        def filled(x: Any) -> Any:
            if isinstance(x, Recipe):
                return x.make(symbols)
            return symbols[x.index] if isinstance(x, Slot) else x

        margin = self.build(*map(filled, self.arguments))
        settled = is_fixed(*(symbols[k] for k in self.slots))
        return self.settle(margin) if self.settle and settled else margin

    def probe(self) -> Margin:
        """The margin on symbols, which shows what holds whatever the parameters are."""
        tape = Tape()
        with np.errstate(all="ignore"):
            return self.make([tape.input(k) for k in range(max(self.slots, default=0) + 1)])


class Unbound(Margin):
    """Has no distribution until `bind` gives it its parameters."""

    def __init__(self, recipe: Recipe, parameters: tuple[Any, ...], label: str) -> None:
        self.recipe, self.parameters, self.label = recipe, parameters, label
        probe = recipe.probe()
        self.discrete, self.has_atoms = probe.discrete, probe.has_atoms
        lower, upper = probe.support
        self.support = (lower if is_fixed(lower) else -np.inf, upper if is_fixed(upper) else np.inf)

    def bind(self, symbols: Sequence[Real]) -> Margin:
        if all(
            np.ndim(x) == 0 and isinstance(x, float | int | np.ndarray | np.number) for x in symbols
        ):
            return self.recipe.make([float(x) for x in symbols])
        return _Checked(self.recipe.make(symbols))

    def _refuse(self, _: Any) -> Any:
        raise ValueError(f"the margin {self} can be used only in PyMC")

    value = quantile = log_density = _refuse  # type: ignore[assignment]

    def decode(self, values: np.ndarray) -> Any:
        return values.astype(np.int64) if self.discrete and np.isfinite(values).all() else values

    def __repr__(self) -> str:
        return f"{self.label} with random parameters"


class _Checked(Margin):
    """Invalid parameters make a formula NaN. A sampler needs a density of zero instead."""

    def __init__(self, margin: Margin) -> None:
        self.margin, self.support = margin, margin.support
        self.discrete, self.has_atoms = margin.discrete, margin.has_atoms

    def value(self, u: Prob) -> Real:
        return self.margin.value(u)

    def quantile(self, x: Real) -> Prob:
        return self.margin.quantile(x)

    def below(self, x: Real) -> Prob:
        return self.margin.below(x)

    def up_to(self, x: Real) -> Prob:
        return self.margin.up_to(x)

    def log_density(self, x: Real) -> Real:
        result = self.margin.log_density(x)
        return where(np.isnan(result) & (x == x), -np.inf, result)
