"""A probability that is accurate near 0 and near 1."""

from functools import cached_property

import numpy as np
from scipy import special

from pymc_npbn.tape import Real, where

TINY = 1e-300
"""Tails are never smaller than this (37 standard deviations), so their logarithms are finite."""

_MIRROR = {"lower": "upper", "upper": "lower", "log_lower": "log_upper", "log_upper": "log_lower"}


class Prob:
    """A number u in (0, 1), held in the form in which it was computed.

    A float cannot tell 1 - 1e-17 from 1, so formulas ask for the form that suits them: `lower`
    (u), `upper` (1 - u), their logarithms, or the normal `score`. Each is derived on first use,
    without losing either tail. A chain of arcs of one family thus never converts at all.
    """

    def __init__(self, **forms: Real) -> None:
        self.__dict__.update(forms)
        self._origin = tuple(forms)

    @classmethod
    def of(cls, u: Real) -> "Prob":
        """From a plain probability."""
        return cls.from_tails(u, 1.0 - u)

    @classmethod
    def from_tails(cls, lower: Real, upper: Real) -> "Prob":
        """From u and 1 - u, each computed without cancellation."""
        return cls(lower=np.clip(lower, TINY, 1.0), upper=np.clip(upper, TINY, 1.0))

    @classmethod
    def from_log(cls, log_lower: Real) -> "Prob":
        """From log u."""
        return cls(log_lower=np.minimum(log_lower, -TINY))

    @classmethod
    def from_score(cls, score: Real) -> "Prob":
        """From the normal score of u."""
        return cls(score=score)

    def flipped(self) -> "Prob":
        """Return 1 - u."""
        if "_flipped" not in self.__dict__:
            known = self.__dict__
            forms = {
                _MIRROR.get(form, form): -known[form] if form == "score" else known[form]
                for form in self._origin
            }
            self._flipped = Prob(**forms)
        return self._flipped

    def flipped_if(self, test: Real) -> "Prob":
        """Return 1 - u in the rows where ``test`` holds."""
        return Prob.choose(test, self.flipped(), self)

    @staticmethod
    def choose(test: Real, yes: "Prob", no: "Prob") -> "Prob":
        """Return ``yes`` in the rows where ``test`` holds, else ``no``."""
        if isinstance(test, bool | np.bool_):
            return yes if test else no
        forms = yes._origin if yes._origin == no._origin else ("lower", "upper")
        return Prob(**{f: where(test, getattr(yes, f), getattr(no, f)) for f in forms})

    @cached_property
    def _tail(self) -> Real:
        return np.maximum(special.ndtr(-abs(self.score)), TINY)

    def _side(self, own: str, other: str, is_tail: Real) -> Real:
        if self._origin == (own,):
            return np.maximum(np.exp(getattr(self, own)), TINY)
        if self._origin == (other,):
            return -np.expm1(getattr(self, other))
        return where(is_tail(self.score), self._tail, 1.0 - self._tail)

    @cached_property
    def lower(self) -> Real:
        """The probability u."""
        return self._side("log_lower", "log_upper", lambda score: score < 0)

    @cached_property
    def upper(self) -> Real:
        """The complement 1 - u."""
        return self._side("log_upper", "log_lower", lambda score: score >= 0)

    @cached_property
    def log_lower(self) -> Real:
        """The logarithm of u."""
        return _log(self.lower, self.upper)

    @cached_property
    def log_upper(self) -> Real:
        """The logarithm of 1 - u."""
        return _log(self.upper, self.lower)

    @cached_property
    def score(self) -> Real:
        """The standard normal quantile of u."""
        below = self.lower < 0.5
        tail = special.ndtri(where(below, self.lower, self.upper))
        return where(below, tail, -tail)


def _log(p: Real, q: Real) -> Real:
    """The logarithm of p = 1 - q. Above 1/2, q supplies the digits that p has lost."""
    p = where(q < 0.5, 1.0 - q, p)
    return np.log(p) + where(q < 0.5, ((1.0 - p) - q) / p, 0.0)


def between(lower: Prob | None, upper: Prob | None, share: Prob) -> tuple[Prob, Real]:
    """Go ``share`` of the way from ``lower`` to ``upper``; None stands for 0 or 1.

    Returns that point and the logarithm of the interval's width.
    """
    below, above = 0.0 if lower is None else lower.lower, 0.0 if upper is None else upper.upper
    if upper is None:
        width, log_width = (1.0, 0.0) if lower is None else (lower.upper, lower.log_upper)
    elif lower is None:
        width, log_width = upper.lower, upper.log_lower
    else:
        width = np.maximum(where(below < 0.5, upper.lower - below, lower.upper - above), TINY)
        log_width = np.log(width)
    point = Prob.from_tails(below + width * share.lower, above + width * share.upper)
    # A width at the floor is a rounded zero, as outside a band copula's support.
    return point, where(width > 2 * TINY, log_width, -np.inf)
