"""Closed forms for Gaussian arcs, where every normal score is linear in the innovations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pymc_npbn.copulas.gaussian import Gaussian, GaussianPair
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan.steps import Conditional, Link, Own, Step, Values
from pymc_npbn.tape import Real

_DETERMINED = 1e-22
"""A score with less variance than this, given others, is a function of them up to rounding."""


class Loadings:
    """Each node's normal score as a vector of weights on the independent innovations.

    A node that is not linear counts as a root. That leaves F(x | given) right wherever only
    linear nodes join x to the given ones, which is the only case in which it is used.
    """

    def __init__(
        self, steps: Mapping[str, Step], parameters: Mapping[tuple[str, str], Real] | None = None
    ) -> None:
        self._steps, self._parameters = steps, parameters or {}
        self._dtype = object if parameters else float
        self._rows: dict[str, np.ndarray] = {}
        self._regressions: dict[str, tuple[np.ndarray, Real]] = {}

    def matrix(self, names: Sequence[str]) -> np.ndarray:
        """One row of weights per node. Times its transpose, it is their correlation matrix."""
        stack = list(names)
        while stack:
            step = self._steps[stack[-1]]
            missing = [p for p in step.parents if step.linear and p not in self._rows]
            stack.extend(missing)
            if not missing and stack.pop() not in self._rows:
                self._add(step)
        return self._stacked(names)

    def _stacked(self, names: Sequence[str]) -> np.ndarray:
        matrix = np.zeros((len(names), len(self._rows)), self._dtype)
        for target, name in zip(matrix, names, strict=True):
            target[: len(self._rows[name])] = self._rows[name]
        return matrix

    def _add(self, step: Step) -> None:
        parents = step.parents if step.linear else ()
        rows = self._stacked(parents)
        slopes, spread = np.zeros(len(parents), self._dtype), 1.0
        for arc, weights in zip(step.arcs, _orthonormal(rows), strict=False):
            if weights is not None:
                pair = Gaussian().at(self._parameters.get((arc.parent, arc.child), arc.r))
                slopes = slopes + weights * _boxed(spread * pair.rho, self._dtype)
                spread = spread * pair.spread
        self._regressions[step.name] = slopes, spread
        self._rows[step.name] = np.append(slopes @ rows, _boxed(spread, self._dtype))

    def regression(self, name: str) -> tuple[np.ndarray, Real]:
        """The slopes of a linear node's score on its parents' scores, and its residual spread."""
        self.matrix([name])
        return self._regressions[name]

    def conditional(self, target: str, given: Sequence[str]) -> np.ndarray | None:
        """Weights on the scores of ``given`` and ``target`` that give F(target | given).

        None if the given nodes determine the target.
        """
        return _orthonormal(self.matrix([*given, target]))[-1]


def _orthonormal(rows: np.ndarray) -> list[np.ndarray | None]:
    """Gram-Schmidt: the weights on ``rows`` of each one's standardised residual on those before."""
    count, size = rows.shape
    basis = np.hstack([rows, np.eye(count)])
    weights: list[np.ndarray | None] = []
    for k, row in enumerate(basis):
        variance = row[:size] @ row[:size]
        if isinstance(variance, float) and variance < _DETERMINED:
            weights.append(None)
            continue
        row[:] = row * _boxed(1 / np.sqrt(variance), rows.dtype)
        basis[k + 1 :] -= np.outer(basis[k + 1 :, :size] @ row[:size], row)
        weights.append(row[size:])
    return weights


def _boxed(number: Real, dtype: type | np.dtype) -> np.ndarray:
    """A number or symbol as an array, so that NumPy multiplies it into each entry of another."""
    box = np.empty(1, dtype)
    box[0] = number
    return box


@dataclass(frozen=True, eq=False)
class Linear(Conditional):
    """A conditional whose normal score is a weighted sum of nodes' scores.

    Without ``weights`` it is F(last | others), worked out in each run from its random r.
    """

    method = "gaussian"
    names: tuple[str, ...]
    weights: tuple[float, ...] | None = None

    @property
    def needs(self) -> tuple[Conditional, ...]:
        return tuple(map(Own, self.names))

    def evaluate(self, values: Values) -> Prob:
        weights = self.weights
        if weights is None:
            loadings = Loadings(values.plan.steps, values.parameters)
            loadings = values.notes.setdefault(Loadings, loadings)
            weights = loadings.conditional(self.names[-1], self.names[:-1])
        terms = zip(weights, self.needs, strict=True)
        return Prob.from_score(sum(weight * values.get(node).score for weight, node in terms))


def merged(step: Step, loadings: Loadings) -> Link:
    """All the arcs of a linear node as one: a Gaussian copula with its best linear predictor."""
    slopes, spread = loadings.regression(step.name)
    rho = float(np.linalg.norm(slopes @ loadings.matrix(step.parents)))
    predictor = Linear(step.parents, tuple((slopes / (rho or 1.0)).tolist()))
    return Link(Own(step.name), predictor, GaussianPair(rho, float(spread)))
