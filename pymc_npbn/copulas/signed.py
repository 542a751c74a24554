"""What all families share: independence, r = 1, negative r and the 180-degree twin."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from pymc_npbn.copulas.base import Exchangeable, Family, Pair
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real, frozen, where

# Formulas divide by their parameter, so at r = 0 a derivative is 0 / 0. Taking it this far from
# zero balances the error of the shift against that of the cancellation.
_NEAR_ZERO = 1e-8
_NEAR_ONE = 1 - 1e-14


class Independence(Exchangeable):
    """The copula of r = 0."""

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        return a

    def child_from(self, w: Prob, v: Prob) -> Prob:
        return w

    def log_density(self, a: Prob, v: Prob) -> Real:
        return 0.0 * a.lower


class Comonotone(Exchangeable):
    """The copula of r = 1: the child copies its parent."""

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        return Prob.of(where(a.score < v.score, 0.0, 1.0))

    def child_from(self, w: Prob, v: Prob) -> Prob:
        return v

    def log_density(self, a: Prob, v: Prob) -> Real:
        raise ValueError("there is no density at r = 1 or r = -1")


@dataclass(frozen=True)
class Reflected(Pair):
    """``pair`` with 1 - a for a where ``child`` holds, and 1 - v for v where ``parent`` does."""

    pair: Pair
    child: Real
    parent: Real

    def _inner(self, a: Prob, v: Prob) -> tuple[Prob, Prob]:
        return a.flipped_if(self.child), v.flipped_if(self.parent)

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        return self.pair.child_given_parent(*self._inner(a, v)).flipped_if(self.child)

    def parent_given_child(self, a: Prob, v: Prob) -> Prob:
        return self.pair.parent_given_child(*self._inner(a, v)).flipped_if(self.parent)

    def child_from(self, w: Prob, v: Prob) -> Prob:
        return self.pair.child_from(*self._inner(w, v)).flipped_if(self.child)

    def parent_from(self, w: Prob, a: Prob) -> Prob:
        a, w = self._inner(a, w)
        return self.pair.parent_from(w, a).flipped_if(self.parent)

    def log_density(self, a: Prob, v: Prob) -> Real:
        return self.pair.log_density(*self._inner(a, v))


class SignedFamily(Family):
    """A family that is written for 0 < r < 1. Negative r reflects the parent's side."""

    twin: bool = False
    """Whether the copula is turned by 180 degrees, which swaps its tails."""

    @abstractmethod
    def positive(self, r: Real) -> Pair:
        """The copula with correlation ``r``, strictly between 0 and 1, before any turn."""

    def at(self, r: Real) -> Pair:
        if isinstance(r, float | int):
            r = float(r)
            if abs(r) < 1e-16 and self.independent_at_zero:
                return Independence()
            pair = Comonotone() if abs(r) == 1 else self.positive(max(abs(r), 1e-16))
        else:
            size = np.minimum(abs(r), _NEAR_ONE)
            pair = self.positive(size + frozen(np.maximum(_NEAR_ZERO - size, 0.0)))
        return Reflected(pair, self.twin, r >= 0 if self.twin else r < 0)
