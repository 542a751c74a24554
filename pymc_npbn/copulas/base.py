"""What a copula family provides."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real


class Pair(ABC):
    """The copula of one arc: a family at one r. ``a`` is the child's side, ``v`` the parent's."""

    @abstractmethod
    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        """P(A <= a | V = v), the h-function."""

    @abstractmethod
    def parent_given_child(self, a: Prob, v: Prob) -> Prob:
        """P(V <= v | A = a)."""

    @abstractmethod
    def child_from(self, w: Prob, v: Prob) -> Prob:
        """The a at which `child_given_parent` is ``w``."""

    @abstractmethod
    def parent_from(self, w: Prob, a: Prob) -> Prob:
        """The v at which `parent_given_child` is ``w``."""

    @abstractmethod
    def log_density(self, a: Prob, v: Prob) -> Real:
        """The logarithm of the copula's density."""


class Exchangeable(Pair):
    """A copula that is symmetric in its arguments, so that its two h-functions are one."""

    def parent_given_child(self, a: Prob, v: Prob) -> Prob:
        return self.child_given_parent(v, a)

    def parent_from(self, w: Prob, a: Prob) -> Prob:
        return self.child_from(w, a)


class Family(ABC):
    """Copulas indexed by Spearman's r. Instances are immutable, and equal if they act alike."""

    name: str
    independent_at_zero: bool = True
    """Whether r = 0 is independence, as a missing arc is."""
    smooth: bool = True
    """Whether the density is continuous and positive, so that gradient samplers can use it."""

    @abstractmethod
    def at(self, r: Real) -> Pair:
        """The copula with correlation ``r``: a float in [-1, 1], an array or a traced symbol."""

    @property
    def reach(self) -> tuple[float, float]:
        """The least and the greatest |r| of the family's members."""
        return 0.0, 1.0

    def check(self, r: Real) -> None:
        """Raise ValueError if ``r`` is out of `reach`. Every family takes 1 and -1."""
        (least, most), size = self.reach, np.ravel(np.abs(r))
        missed = size[(size < least) | ((size > most) & (size < 1))]
        if missed.size:
            raise ValueError(
                f"the copula {self.name} reaches |r| from {least:.6g} to {most:.6g}, "
                f"not {missed[0]:.6g}"
            )

    def options(self) -> dict[str, Any]:
        """The keyword arguments that rebuild this family, as JSON data."""
        return {}

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and other.options() == self.options()

    def __hash__(self) -> int:
        return hash((type(self), repr(self)))

    def __repr__(self) -> str:
        options = ", ".join(f"{key}={value!r}" for key, value in self.options().items())
        return f"{self.name}({options})" if options else self.name
