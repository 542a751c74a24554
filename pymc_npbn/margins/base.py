"""What a margin provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real, where


def as_floats(values: Any) -> np.ndarray:
    """Numbers as an array of floats, with NaN for every kind of blank."""
    array = np.asarray(values)
    if array.dtype.kind in "mMc":
        raise TypeError(f"expected real numbers, got values of type {array.dtype}")
    if array.dtype.kind in "OU":
        array = np.where(pd.isna(array), np.nan, array.astype(object))
    return np.asarray(array, float)


def is_fixed(*numbers: Real) -> bool:
    """Whether all are single known numbers, not arrays or traced symbols."""
    return all(isinstance(number, float | int) for number in numbers)


def within(x: Real, lower: Real, upper: Real, log_density: Real) -> Real:
    """``log_density`` between the bounds, ends included, and -inf beyond them."""
    if not (is_fixed(lower) and lower == -np.inf):
        log_density = where(x < lower, -np.inf, log_density)
    if not (is_fixed(upper) and upper == np.inf):
        log_density = where(x > upper, -np.inf, log_density)
    return log_density


class Margin(ABC):
    """A node's distribution in its own units.

    `value`, `quantile` and `log_density` accept arrays and traced symbols alike, keep both tails,
    and are differentiable. They work on floats: `encode` and `decode` translate labels.
    """

    discrete: bool = False
    """Whether an observed value stands for an interval of quantiles (an ordinal node)."""

    has_atoms: bool = False
    """Whether some value has positive probability, so that it does not determine its quantile."""

    support: tuple[float, float] = (-np.inf, np.inf)

    labels: tuple[Any, ...] | None = None
    """The levels of an ordinal node that are not numbers. Each is encoded as its position."""

    parameters: tuple[Any, ...] = ()
    """The PyTensor variables that the margin depends on. It must be bound before use."""

    def bind(self, symbols: Sequence[Real]) -> "Margin":
        """This margin with its `parameters` replaced by floats, arrays or traced symbols."""
        return self

    @abstractmethod
    def value(self, u: Prob) -> Real:
        """The quantile function."""

    @abstractmethod
    def quantile(self, x: Real) -> Prob:
        """The distribution function; the midrank at an atom."""

    @abstractmethod
    def log_density(self, x: Real) -> Real:
        """The log-density, or the log-probability of an atom; -inf outside the support."""

    def below(self, x: Real) -> Prob:
        """P(X < x)."""
        return self.quantile(x)

    def up_to(self, x: Real) -> Prob:
        """P(X <= x)."""
        return self.quantile(x)

    def encode(self, values: Any) -> np.ndarray:
        """Users' values as floats, with NaN for blanks. Raises ValueError for other text."""
        return as_floats(values)

    def encode_bound(self, value: Any) -> float:
        """An interval's bound as a float. Unlike an observed number, it need not be a level."""
        return float(as_floats([value])[0])

    def decode(self, values: np.ndarray) -> Any:
        """Floats as users' values, in the same shape."""
        return values

    def column(self, values: np.ndarray) -> Any:
        """Like `decode`, for a column of a data frame, where labels are an ordered categorical."""
        return self.decode(values)


class QuantileScale(Margin):
    """No margin: the node is its own quantile, uniform on (0, 1)."""

    support = (0.0, 1.0)

    def value(self, u: Prob) -> Real:
        return u.lower

    def quantile(self, x: Real) -> Prob:
        return Prob.of(x)

    def log_density(self, x: Real) -> Real:
        return within(x, 0.0, 1.0, 0.0)

    def __repr__(self) -> str:
        return "quantile scale"
