"""Margins made of others: truncated, censored, inflated at a point, and mixed."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import reduce

import numpy as np

from pymc_npbn.margins.base import Margin, is_fixed, within
from pymc_npbn.margins.inversion import invert
from pymc_npbn.margins.ordinal import midrank
from pymc_npbn.numerics.prob import Prob, between
from pymc_npbn.tape import Real, where


def _gap(low: Prob, high: Prob) -> Real:
    return where(low.lower < 0.5, high.lower - low.lower, low.upper - high.upper)


class _Compound(Margin):
    """Gives both sides of an atom by one formula, in which ``kind`` names the method."""

    def quantile(self, x: Real) -> Prob:
        return midrank(self.below(x), self.up_to(x)) if self.has_atoms else self.up_to(x)

    def below(self, x: Real) -> Prob:
        return self._cdf(x, "below")

    def up_to(self, x: Real) -> Prob:
        return self._cdf(x, "up_to")

    @abstractmethod
    def _cdf(self, x: Real, kind: str) -> Prob: ...


class _Bounded(_Compound):
    def __init__(self, base: Margin, lower: Real, upper: Real) -> None:
        if is_fixed(lower, upper) and not lower < upper:
            raise ValueError(f"the lower bound {lower:g} must be below the upper bound {upper:g}")
        self.base, self.lower, self.upper = base, lower, upper
        self.discrete, self.has_atoms = base.discrete, base.has_atoms
        self.support = (np.maximum(base.support[0], lower), np.minimum(base.support[1], upper))

    def _ends(self, low: str, high: str) -> list[Prob]:
        """The base's distribution at the bounds. An infinite one has no derivative."""
        return [
            Prob.of(float(x > 0)) if is_fixed(x) and np.isinf(x) else getattr(self.base, kind)(x)
            for x, kind in [(self.lower, low), (self.upper, high)]
        ]


class Truncated(_Bounded):
    """``base``, given that it lies between the bounds."""

    def value(self, u: Prob) -> Real:
        low, high = self._ends("below", "up_to")
        inside, _ = between(low, high, u)
        return np.clip(self.base.value(inside), self.lower, self.upper)

    def _cdf(self, x: Real, kind: str) -> Prob:
        (low, high), here = self._ends("below", "up_to"), getattr(self.base, kind)(x)
        mass = _gap(low, high)
        return Prob.from_tails(_gap(low, here) / mass, _gap(here, high) / mass)

    def log_density(self, x: Real) -> Real:
        log_mass = np.log(_gap(*self._ends("below", "up_to")))
        return within(x, self.lower, self.upper, self.base.log_density(x) - log_mass)

    def __repr__(self) -> str:
        return f"{self.base} truncated to [{self.lower}, {self.upper}]"


class Censored(_Bounded):
    """``base``, with whatever lies beyond a bound moved onto it."""

    def __init__(self, base: Margin, lower: Real, upper: Real) -> None:
        super().__init__(base, lower, upper)
        self.has_atoms = True

    def value(self, u: Prob) -> Real:
        return np.clip(self.base.value(u), self.lower, self.upper)

    def _cdf(self, x: Real, kind: str) -> Prob:
        none = x <= self.lower if kind == "below" else x < self.lower
        every = x > self.upper if kind == "below" else x >= self.upper
        end = Prob.of(where(none, 0.0, 1.0))
        return Prob.choose(none | every, end, getattr(self.base, kind)(x))

    def log_density(self, x: Real) -> Real:
        low, high = self._ends("up_to", "below")
        inside = where(x == self.upper, high.log_upper, self.base.log_density(x))
        return within(x, self.lower, self.upper, where(x == self.lower, low.log_lower, inside))

    def __repr__(self) -> str:
        return f"{self.base} censored to [{self.lower}, {self.upper}]"


class Inflated(_Compound):
    """A continuous ``base``, with a ``share`` of the probability moved to the value ``at``."""

    has_atoms = True

    def __init__(self, base: Margin, at: Real, share: Real) -> None:
        if is_fixed(share) and not 0 < share < 1:
            raise ValueError(f"the probability of {at} must lie between 0 and 1, got {share:g}")
        self.base, self.at, self.share = base, at, share
        self.support = (np.minimum(base.support[0], at), np.maximum(base.support[1], at))

    def value(self, u: Prob) -> Real:
        rest, atom = 1.0 - self.share, self.base.quantile(self.at)
        under, over = u.lower < rest * atom.lower, u.upper < rest * atom.upper
        inside = Prob.of(where(under, u.lower, u.upper) / rest).flipped_if(over)
        return where(under | over, self.base.value(inside), self.at)

    def _cdf(self, x: Real, kind: str) -> Prob:
        rest, base = 1.0 - self.share, self.base.quantile(x)
        passed = x > self.at if kind == "below" else x >= self.at
        return Prob.from_tails(
            rest * base.lower + where(passed, self.share, 0.0),
            rest * base.upper + where(passed, 0.0, self.share),
        )

    def log_density(self, x: Real) -> Real:
        elsewhere = np.log1p(-self.share) + self.base.log_density(x)
        return where(x == self.at, np.log(self.share), elsewhere)

    def __repr__(self) -> str:
        return f"{self.base} with probability {self.share:g} at {self.at:g}"


class Mixture(_Compound):
    """Components that are all continuous or all discrete, and their weights."""

    def __init__(self, weights: Sequence[Real], components: Sequence[Margin]) -> None:
        if is_fixed(*weights) and not (min(weights) >= 0 and abs(sum(weights) - 1) < 1e-6):
            raise ValueError(f"the weights must be probabilities that sum to 1, got {weights}")
        self.discrete = self.has_atoms = components[0].discrete
        if any(part.has_atoms != self.discrete for part in components):
            raise ValueError("a mixture's components must be all continuous or all discrete")
        total = sum(weights)
        self.parts = [(w / total, part) for w, part in zip(weights, components, strict=True)]
        lowers, uppers = zip(*(part.support for part in components), strict=True)
        self.support = (reduce(np.minimum, lowers), reduce(np.maximum, uppers))

    def value(self, u: Prob) -> Real:
        return invert(self, u)

    def _cdf(self, x: Real, kind: str) -> Prob:
        parts = [(weight, getattr(part, kind)(x)) for weight, part in self.parts]
        return Prob.from_tails(
            sum(weight * u.lower for weight, u in parts),
            sum(weight * u.upper for weight, u in parts),
        )

    def log_density(self, x: Real) -> Real:
        logs = (np.log(weight) + part.log_density(x) for weight, part in self.parts)
        return reduce(np.logaddexp, logs)

    def __repr__(self) -> str:
        return " + ".join(f"{weight:.4g} {part}" for weight, part in self.parts)
