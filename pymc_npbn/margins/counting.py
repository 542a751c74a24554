"""Distributions on whole numbers whose parameters are arrays or traced symbols."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from pymc_npbn.margins.base import Margin, within
from pymc_npbn.margins.inversion import invert
from pymc_npbn.margins.ordinal import midrank
from pymc_npbn.margins.shaped import LogGamma, LogitBeta, log_gamma
from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.tape import Real, where


class Counting(Margin):
    """Subclasses give the distribution at whole numbers inside the support."""

    discrete = has_atoms = True
    support = (0.0, np.inf)

    @abstractmethod
    def _up_to(self, k: Real) -> Prob: ...

    @abstractmethod
    def _log_mass(self, k: Real) -> Real: ...

    def up_to(self, x: Real) -> Prob:
        lower, upper = self.support
        inside = self._up_to(np.clip(np.floor(x), lower, upper - 1.0))
        return Prob.choose((x < lower) | (x >= upper), Prob.of(where(x < lower, 0.0, 1.0)), inside)

    def below(self, x: Real) -> Prob:
        return self.up_to(np.ceil(x) - 1.0)

    def quantile(self, x: Real) -> Prob:
        return midrank(self.below(x), self.up_to(x))

    def value(self, u: Prob) -> Real:
        return invert(self, u)

    def log_density(self, x: Real) -> Real:
        inside = within(x, *self.support, self._log_mass(np.clip(x, *self.support)))
        return where(x == np.floor(x), inside, -np.inf)


def _logs(p: Real) -> tuple[Real, Real]:
    """The logarithms of p and 1 - p: finite at 0 and 1, and NaN beyond them."""
    return np.log(p + TINY), np.log(1.0 - p + TINY)


@dataclass(frozen=True, eq=False)
class Poisson(Counting):
    mean: Real

    def _up_to(self, k: Real) -> Prob:
        return LogGamma(k + 1.0).quantile(np.log(self.mean + TINY)).flipped()

    def _log_mass(self, k: Real) -> Real:
        return k * np.log(self.mean + TINY) - self.mean - log_gamma(k + 1.0)


@dataclass(frozen=True, eq=False)
class Binomial(Counting):
    n: Real
    p: Real

    @property
    def support(self) -> tuple[Real, Real]:  # type: ignore[override]
        return 0.0, self.n

    def _up_to(self, k: Real) -> Prob:
        hit, miss = _logs(self.p)
        return LogitBeta(k + 1.0, self.n - k).quantile(hit - miss).flipped()

    def _log_mass(self, k: Real) -> Real:
        (hit, miss), rest = _logs(self.p), self.n - k
        ways = log_gamma(self.n + 1.0) - log_gamma(k + 1.0) - log_gamma(rest + 1.0)
        return ways + k * hit + rest * miss


@dataclass(frozen=True, eq=False)
class NegativeBinomial(Counting):
    n: Real
    p: Real

    def _up_to(self, k: Real) -> Prob:
        hit, miss = _logs(self.p)
        return LogitBeta(self.n, k + 1.0).quantile(hit - miss)

    def _log_mass(self, k: Real) -> Real:
        hit, miss = _logs(self.p)
        ways = log_gamma(self.n + k) - log_gamma(k + 1.0) - log_gamma(self.n)
        return ways + self.n * hit + k * miss


class Categorical(Counting):
    """The levels 0, 1, 2... with the given probabilities."""

    def __init__(self, *probabilities: Real) -> None:
        total = sum(probabilities)
        self.probabilities = [p / total for p in probabilities]
        self.support = (0.0, len(probabilities) - 1.0)

    def _up_to(self, k: Real) -> Prob:
        shares = list(enumerate(self.probabilities))
        return Prob.from_tails(
            sum(where(k >= level, p, 0.0) for level, p in shares),
            sum(where(k < level, p, 0.0) for level, p in shares),
        )

    def _log_mass(self, k: Real) -> Real:
        return np.log(sum(where(k == level, p, 0.0) for level, p in enumerate(self.probabilities)))

    def value(self, u: Prob) -> Real:
        steps = (self._up_to(level) for level in range(len(self.probabilities) - 1))
        return sum(1.0 * (step.lower * u.upper < u.lower * step.upper) for step in steps)
