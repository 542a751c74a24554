"""A user's own family, from its h-function and density."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special
from scipy.interpolate import CubicSpline

from pymc_npbn.copulas.base import Pair
from pymc_npbn.copulas.signed import SignedFamily
from pymc_npbn.copulas.spearman import look_up, unit_rule
from pymc_npbn.errors import AccuracyError, about
from pymc_npbn.numerics.prob import TINY, Prob
from pymc_npbn.numerics.roots import bisect, newton_within
from pymc_npbn.numerics.tables import Table
from pymc_npbn.tape import Real, Var, where

_EDGE = 1e-15
"""Users' formulas see plain probabilities, kept this far from 0 and 1."""
_TOLERANCE = 1e-3
_PROBES = np.array([[0.13, 0.31, 0.47, 0.71, 0.9, 0.23], [0.19, 0.26, 0.58, 0.62, 0.83, 0.77]])


@dataclass(frozen=True)
class _Survey:
    """What quadrature found out about a family. ``place`` maps sqrt(1 - r) into (0, 1)."""

    place: Table
    reach: tuple[float, float]
    exchangeable: bool
    independent_at_zero: bool


class Copula(SignedFamily):
    """The base class for your own one-parameter family.

    Set `bounds` and write `h` and `density`. The inverse of h, the other h-function and the map
    from r are derived. Negative r reflects the parent's side, as in the built-in families.
    Formulas in plain NumPy are compiled and differentiated; others run on arrays.

    Examples
    --------
    >>> class Morgenstern(Copula):
    ...     bounds = (0, 1)
    ...
    ...     def h(self, a, v, theta):
    ...         return a + theta * a * (1 - a) * (1 - 2 * v)
    ...
    ...     def density(self, a, v, theta):
    ...         return 1 + theta * (1 - 2 * a) * (1 - 2 * v)
    >>> print(round(Morgenstern().parameter(0.2), 6))
    0.6
    """

    bounds: tuple[float, float] = (0.0, np.inf)
    """The ends of the parameter's range, over which r must be monotone. Either may be infinite."""

    def __init_subclass__(cls) -> None:
        cls.name = cls.__dict__.get("name", cls.__name__)

    @abstractmethod
    def h(self, a: Real, v: Real, theta: Real, /) -> Real:
        """P(A <= a | V = v), where A is the child's side and V the parent's."""

    @abstractmethod
    def density(self, a: Real, v: Real, theta: Real, /) -> Real:
        """The copula's density, the derivative of `h` in ``a``."""

    def parameter(self, r: Real) -> Real:
        """The theta at which Spearman's correlation is ``r``, for r of 0 or more."""
        least, most = self.reach
        place = look_up(self._survey.place, np.sqrt(1.0 - r))
        theta = self._theta(np.clip(place, 1e-8, 1 - 1e-8))
        # A symbol cannot be checked in advance, and must not pass for a different r.
        return where((r >= least) & (r <= most), theta, np.nan)

    @property
    def reach(self) -> tuple[float, float]:
        return self._survey.reach

    def positive(self, r: Real) -> Pair:
        if not isinstance(r, Var):
            self.check(r)
        return _CustomPair(self, self.parameter(r))

    @property
    def independent_at_zero(self) -> bool:  # type: ignore[override]
        return self._survey.independent_at_zero

    def options(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if not key.startswith("_")}

    def _theta(self, place: Real) -> Real:
        low, high = sorted(map(float, self.bounds))
        if np.isfinite(high - low):
            return low + (high - low) * place
        if np.isfinite(low):
            return low + place / (1.0 - place)
        return high - (1.0 - place) / place if np.isfinite(high) else 1 / (1 - place) - 1 / place

    def _gap(self, theta: float) -> float:
        """1 - r = 6 E[(A - V)^2], integrated by parts on each side of the diagonal.

        NaN if the formula fails on more than a speck of the square, or half the nodes disagree.
        """
        rule, weights = unit_rule(65)
        v, t = (grid.ravel() for grid in np.meshgrid(rule.lower, rule.lower))
        below = v * v * self.h(_inside(v - v * t), v, theta)
        above = (1 - v) ** 2 * (1 - self.h(_inside(v + (1 - v) * t), v, theta))
        weights = np.outer(weights, weights)
        terms = 12 * weights * (t * (below + above)).reshape(weights.shape)
        failed = ~np.isfinite(terms)
        terms[failed] = 0.0
        error = weights[failed].sum() * 1e3 + abs(terms.sum() - 4 * terms[::2, ::2].sum()) / 10
        return terms.sum() if error < _TOLERANCE else np.nan

    @cached_property
    def _survey(self) -> _Survey:
        with about(f"the copula {self.name}"), np.errstate(all="ignore"):
            place = (1 - np.cos(np.pi * (np.arange(96) + 0.5) / 96)) / 2
            root = np.sqrt([self._gap(theta) for theta in self._theta(place).tolist()])
            place, root = _monotone(place, root)
            theta = self._theta(place[len(place) // 2])
            self._verify(theta)
            curve = CubicSpline(root, place)
            weakest, strongest = (1 - root[[-1, 0]] ** 2).tolist()
            a, v = _PROBES
            at_zero = self.h(a, v, self._theta(np.clip(curve(1.0), 1e-6, 1 - 1e-6)))
            return _Survey(
                Table(curve),
                (max(weakest - 1e-6, 0.0), strongest + 1e-7 * (1 - strongest)),
                np.allclose(self.density(a, v, theta), self.density(v, a, theta), rtol=1e-9),
                weakest < 1e-6 and np.allclose(at_zero, a, atol=_TOLERANCE),
            )

    def _verify(self, theta: float) -> None:
        """Catch the slips that are easy to make in deriving h."""
        a, v = _PROBES
        slope = (self.h(a + 1e-6, v, theta) - self.h(a - 1e-6, v, theta)) / 2e-6
        if not np.allclose(slope, self.density(a, v, theta), rtol=_TOLERANCE, atol=1e-6):
            raise ValueError("density(a, v, theta) is not the derivative of h(a, v, theta) in a")
        grid = (np.arange(2000) + 0.5) / 2000
        margin = [np.mean(self.h(np.full_like(grid, point), grid, theta)) for point in a]
        if not np.allclose(margin, a, atol=_TOLERANCE):
            raise ValueError("its margins are not uniform: h(a, v, theta) must average a over v")


def _monotone(place: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values of sqrt(1 - r) that could be computed, increasing, and carried to the bounds."""
    known = np.isfinite(root)
    if known.sum() < 8:
        raise ValueError("h(a, v, theta) is not finite for most theta within its bounds")
    ends = np.array([0.0, 1.0])[known[[0, -1]]]
    place, root = place[known], root[known]
    gap = CubicSpline(place, root * root)(ends)
    place, root = np.append(place, ends), np.append(root, np.sqrt(np.maximum(gap, 0)))
    order = np.argsort(place if root[0] < root[known.sum() - 1] else -place)
    place, root = place[order], root[order]
    highest = np.maximum.accumulate(root)
    if (highest**2 - root**2).max() > _TOLERANCE or highest[-1] - root[0] < _TOLERANCE:
        raise ValueError("r must rise or fall steadily with theta within its bounds")
    if root[0] >= 1:
        raise ValueError("its bounds must include a positive r; negative r is derived from it")
    rising = np.diff(highest, prepend=-1) > 0
    return place[rising], root[rising]


def _inside(u: Real) -> Real:
    return np.clip(u, _EDGE, 1 - _EDGE)


@dataclass(frozen=True)
class _CustomPair(Pair):
    family: Copula
    theta: Real

    def _h(self, a: Real, v: Prob) -> Real:
        return self.family.h(a, _inside(v.lower), self.theta)

    def _density(self, a: Real, v: Real) -> Real:
        return self.family.density(_inside(a), _inside(v), self.theta)

    def child_given_parent(self, a: Prob, v: Prob) -> Prob:
        return Prob.of(self._h(_inside(a.lower), v))

    def parent_given_child(self, a: Prob, v: Prob) -> Prob:
        if self.family._survey.exchangeable:
            return self.child_given_parent(v, a)
        if isinstance(self.theta, float):
            error = abs(np.add(*self._masses(*_PROBES)) - 1).max()
            if not error < _TOLERANCE:
                raise AccuracyError(
                    f"the density of {self.family.name} integrates only to {error:.1g}"
                )
        below, above = self._masses(a.lower, v.lower)
        return Prob.from_tails(below / (below + above), above / (below + above))

    def _masses(self, a: Real, v: Real) -> tuple[Real, Real]:
        """The density's integrals below and above ``v``, cut at the diagonal where it may peak."""
        rule, weights = unit_rule(41)
        nodes = list(zip(rule.lower.tolist(), weights.tolist(), strict=True))
        first, middle, last = (
            (stop - start) * sum(w * self._density(a, start + (stop - start) * x) for x, w in nodes)
            for start, stop in pairwise([0.0, np.minimum(a, v), np.maximum(a, v), 1.0])
        )
        return first + where(a < v, middle, 0.0), last + where(a < v, 0.0, middle)

    def child_from(self, w: Prob, v: Prob) -> Prob:
        return _invert(lambda a: self._h(a, v), lambda a: self._density(a, v.lower), w)

    def parent_from(self, w: Prob, a: Prob) -> Prob:
        return _invert(
            lambda v: self.parent_given_child(a, Prob.of(v)).lower,
            lambda v: self._density(a.lower, v),
            w,
        )

    def log_density(self, a: Prob, v: Prob) -> Real:
        with np.errstate(divide="ignore"):
            return np.log(self._density(a.lower, v.lower))


def _invert(cdf: Callable[[Real], Real], density: Callable[[Real], Real], w: Prob) -> Prob:
    # Adding zero gives the first guess the shape of the rows, which users' formulas may need.
    end = 0.0 * w.lower - special.logit(_EDGE)
    u = special.expit(bisect(lambda x: cdf(special.expit(x)) - w.lower, -end, end, steps=28))
    slope = np.maximum(density(u), TINY)
    return Prob.of(newton_within(u, cdf(u) - w.lower, slope, reach=2e-7 * u * (1.0 - u)))
