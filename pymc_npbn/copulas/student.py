"""Student's t copula.

A variate X = t / sqrt(df) is held as its radius, sign(X) sqrt(log(1 + X^2)). That cannot
overflow, and it is so nearly proportional to the normal score that a table joins the two.
"""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from pymc_npbn.copulas.base import Exchangeable
from pymc_npbn.copulas.signed import SignedFamily
from pymc_npbn.copulas.spearman import RankMap, unit_rule
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.numerics.tables import Table
from pymc_npbn.tape import Real

_LAST_SCORE = 37.1


@lru_cache(32)
def _tables(df: float) -> tuple[Table, Table]:
    """From radius to normal score, and back."""
    radius = np.linspace(0, (_LAST_SCORE + 0.2) / np.sqrt(df), 4097)
    square = radius * radius
    log_tail = -df / 2 * square - np.log(df) - special.betaln(df / 2, 0.5)
    near = square < 40  # further out the power law is exact
    log_tail[near] = np.log(special.stdtr(df, -np.sqrt(df * np.expm1(square[near]))))
    score = -special.ndtri_exp(log_tail)
    radius, score = (np.concatenate([-x[:0:-1], x]) for x in (radius, score))
    even = np.linspace(-_LAST_SCORE, _LAST_SCORE, len(score))
    inverse = CubicSpline(even, CubicSpline(score, radius)(even))
    return Table(CubicSpline(radius, score)), Table(inverse)


def _variate(u: Prob, df: float) -> tuple[Real, Real]:
    """Return X / sqrt(1 + X^2) and log sqrt(1 + X^2) at the quantile ``u``."""
    radius = _tables(df)[1](np.clip(u.score, -_LAST_SCORE, _LAST_SCORE))
    square = np.maximum(radius * radius, 1e-30)
    return radius * np.sqrt(-np.expm1(-square) / square), 0.5 * square


def _log_norm(x: Real) -> Real:
    """log sqrt(1 + x^2)."""
    size = np.maximum(abs(x), 1e-15)
    large = np.maximum(size, 1.0)
    return np.log(large) + 0.5 * np.log1p((np.minimum(size, 1.0) / large) ** 2)


def _quantile(x: Real, df: float) -> Prob:
    radius = x / np.maximum(abs(x), 1e-15) * np.sqrt(2.0 * _log_norm(x))
    return Prob.from_score(_tables(df)[0](radius))


@dataclass(frozen=True)
class StudentPair(Exchangeable):
    """Given the parent's Y, (X - rho Y) / (spread sqrt(1 + Y^2)) is a variate with df + 1."""

    rho: Real
    spread: Real
    df: float

    @classmethod
    def from_strength(cls, strength: Real, df: float) -> "StudentPair":
        spread = 1.0 / np.sqrt(1.0 + strength * strength)
        return cls(strength * spread, spread, df)

    def _residual(self, a: Prob, v: Prob) -> tuple[Real, Real, Real]:
        (x, log_x), (y, log_y) = _variate(a, self.df), _variate(v, self.df)
        return (x * np.exp(log_x - log_y) - self.rho * y) * (1.0 / self.spread), log_x, log_y

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        return _quantile(self._residual(a, v)[0], self.df + 1)

    def child_from(self, w: Prob, v: Prob) -> Prob:
        (z, log_z), (y, log_y) = _variate(w, self.df + 1), _variate(v, self.df)
        scale = np.exp(np.minimum(log_y, 700.0 - log_z))
        return _quantile((self.rho * y + self.spread * z * np.exp(log_z)) * scale, self.df)

    def log_density(self, a: Prob, v: Prob) -> Real:
        df, (z, log_x, log_y) = self.df, self._residual(a, v)
        scale = special.betaln(df / 2, 0.5) - special.betaln((df + 1) / 2, 0.5)
        return (df + 1) * log_x - (df + 2) * _log_norm(z) - log_y + (scale - np.log(self.spread))


def _gap(df: float, strength: np.ndarray) -> np.ndarray:
    """1 - r, from r = 6 / pi E[arcsin(rho s)] for a scale mixture of normals.

    Here s^2 = x y / ((1 + x) (1 + y)), where x and y are two chi-squares over a third. The odds
    x + y and the share x / (x + y) are independent, and come from beta distributions.
    """
    (t, t_weights), (u, u_weights), k = unit_rule(81), unit_rule(33), df / 2
    odds = (special.betaincinv(2 * k, k, t.lower) / special.betaincinv(k, 2 * k, t.upper))[:, None]
    share = special.betaincinv(k, k, u.lower / 2)
    x, y = odds * share, odds * (1 - share)
    sine, cosine = (np.sqrt(top / ((1 + x) * (1 + y))) for top in (x * y, 1 + odds))
    pair = StudentPair.from_strength(strength[:, None, None], df)
    # arcsin(s) - arcsin(rho s), in a form that does not cancel near rho = 1.
    apart = sine * pair.spread**2 / (np.hypot(cosine, sine * pair.spread) + pair.rho * cosine)
    return 6 / np.pi * np.arcsin(np.minimum(apart, 1)) @ u_weights @ t_weights


@lru_cache(32)
def _ranks(df: float) -> RankMap:
    return RankMap(partial(_gap, df), scale=0.9)


class Student(SignedFamily):
    """Student's t copula, with dependence in both tails. At r = 0 it is not independence.

    Parameters
    ----------
    df
        The degrees of freedom, from 1 to a million. Fewer give heavier joint tails.
    """

    name = "student"
    independent_at_zero = False

    def __init__(self, df: float = 4.0) -> None:
        if not 1 <= df <= 1e6:
            raise ValueError(f"df must lie between 1 and 1,000,000, got {df!r}")
        self.df = float(df)

    @property
    def ranks(self) -> RankMap:
        """The map between r and rho / sqrt(1 - rho^2)."""
        return _ranks(self.df)

    def options(self) -> dict[str, Any]:
        return {"df": self.df}

    def positive(self, r: Real) -> StudentPair:
        return StudentPair.from_strength(self.ranks.strength(r), self.df)
