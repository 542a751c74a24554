"""What a margin provides."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real, where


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
        return np.asarray(values, float)

    def decode(self, values: np.ndarray) -> Any:
        """Floats as users' values, in the same shape."""
        return values


class QuantileScale(Margin):
    """No margin: the node is its own quantile, uniform on (0, 1)."""

    support = (0.0, 1.0)

    def value(self, u: Prob) -> Real:
        return u.lower

    def quantile(self, x: Real) -> Prob:
        return Prob.of(x)

    def log_density(self, x: Real) -> Real:
        return where(np.maximum(-x, x - 1.0) > 0, -np.inf, 0.0)

    def __repr__(self) -> str:
        return "quantile scale"
