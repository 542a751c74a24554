"""The step method that `pymc.sample` picks where a network gives NUTS nothing to follow.

A band copula's density is constant in pieces, and an interval on a function is a wall. NUTS
fails on both without a divergence. PyMC's own fallback compiles the model once per variable,
moves along one axis at a time and cannot leave a start of density zero.
"""

from collections.abc import Iterable, Sequence
from math import ceil, cos, inf, log, pi, sin, sqrt
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from arviz_stats.base import array_stats
from pymc.blocking import RaveledVars
from pymc.exceptions import SamplingError
from pymc.pytensorf import compile as compile_function
from pymc.pytensorf import join_nonshared_inputs, make_shared_replacements
from pymc.step_methods import STEP_METHODS
from pymc.step_methods.arraystep import ArrayStepShared
from pymc.step_methods.compound import Competence, StepMethodState
from pymc.step_methods.state import dataclass_state
from pymc.util import get_value_vars_from_user_vars
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_npbn.bayes.laws import Event
from pymc_npbn.bayes.op import apply
from pymc_npbn.tape import Real, where

_FREEDOM = 8.0
"""Of the Student t that is fitted to the draws. Heavy tails keep a poor fit from trapping them."""
_MOST_MOVES = 200
_SEARCHES, _SEARCH_STEPS = 40, 5000


def claim(tensors: Iterable[TensorVariable]) -> None:
    """Have `BlockSlice` take those of the variables behind ``tensors`` that have no gradient."""
    for variable in ancestors(list(tensors)):
        if not hasattr(variable.tag, "block_slice"):
            variable.tag.block_slice = "without a gradient"


def insist(variables: Iterable[TensorVariable]) -> None:
    """Have `BlockSlice` take these random variables in any case."""
    for variable in variables:
        variable.tag.block_slice = "always"


@dataclass_state
class _State(StepMethodState):
    tune: bool
    moves: int
    centre: np.ndarray | None
    root: np.ndarray | None
    history: list[np.ndarray]
    tuned: int


class BlockSlice(ArrayStepShared):
    """Slice sampling of all its variables at once, with no gradient.

    Each move is an elliptical slice around a Student t (Nishihara, Murray and Adams, 2014). Each
    draw also slices along a line, which finds any scale. Tuning fits the t, and sets the number
    of moves per draw to their autocorrelation time, so that draws are nearly independent.
    """

    name = "block_slice"
    stats_dtypes_shapes: dict[str, Any] = {"moves": (int, [])}  # noqa: RUF012 - as in PyMC
    _state_class = _State

    def __init__(
        self,
        vars: Sequence[TensorVariable] | None = None,
        *,
        model: pm.Model | None = None,
        initial_point: dict[str, np.ndarray] | None = None,
        compile_kwargs: dict[str, Any] | None = None,
        blocked: bool = True,
        rng: Any = None,
    ) -> None:
        model = pm.modelcontext(model)
        values = get_value_vars_from_user_vars(vars or model.continuous_value_vars, model)
        point = model.initial_point() if initial_point is None else initial_point
        shared = make_shared_replacements(point, values, model)
        terms = model.logp(sum=False)
        variables = [*model.basic_RVs, *model.potentials]
        self._names = [variable.name for variable in variables]
        totals = [pt.as_tensor(term, allow_xtensor_conversion=True).sum() for term in terms]
        outputs = pt.stack([pt.add(0.0, *totals), *_faults(model, variables, terms, totals)])
        (outputs,), joined = join_nonshared_inputs(point, [outputs], values, shared)
        self._function = compile_function([joined], outputs, **(compile_kwargs or {}))
        self._function.trust_input = True
        self.tune = True
        self.reset_tuning()
        super().__init__(values, shared, blocked=blocked, rng=rng)

    @staticmethod
    def competence(var: TensorVariable, has_grad: bool) -> Competence:
        claimed = getattr(var.tag, "block_slice", None)
        wanted = claimed == "always" or (claimed and not has_grad)
        continuous = var.dtype.startswith("float")
        return Competence.IDEAL if wanted and continuous else Competence.INCOMPATIBLE

    def reset_tuning(self) -> None:
        self.moves, self.tuned = 4, 0
        self.centre: Any = None
        self.root: Any = None
        self.history: list[np.ndarray] = []

    def astep(self, start: RaveledVars) -> tuple[RaveledVars, list[dict[str, Any]]]:
        x = start.data
        if self.centre is None:
            self.centre, self.root = x.copy(), np.eye(len(x))
        if not self._logp(x) > -inf:
            x = self._enter(x)
        x, logp = self._line(*self._turn(x, self._logp(x)))
        white = np.linalg.solve(self.root, x - self.centre)
        for _ in range(self.moves):
            x, white, logp = self._ellipse(x, white, logp)
            if self.tune:
                self.history.append(x)
        if self.tune:
            self.tuned += 1
            if self.tuned in (10, 20, 40, 70, 110, 170, 260, 400, 600) or self.tuned % 950 == 0:
                self._adapt()
        return RaveledVars(x, start.point_map_info), [{"moves": self.moves}]

    def _logp(self, x: np.ndarray) -> float:
        logp = self._function(x)[0]
        return logp if logp < inf else -inf

    def _ellipse(self, x: np.ndarray, white: np.ndarray, logp: float) -> tuple[Any, Any, float]:
        rng, power = self.rng, (_FREEDOM + len(x)) / 2
        radius = _FREEDOM + white @ white
        other = rng.standard_normal(len(x)) * sqrt(radius / 2 / rng.standard_gamma(power))
        level = logp + power * log(radius) - rng.standard_exponential()
        angle = 2 * pi * rng.random()
        low, high = angle - 2 * pi, angle
        while high - low > 1e-12:
            moved = cos(angle) * white + sin(angle) * other
            new = self.centre + self.root @ moved
            if (found := self._logp(new)) + power * log(_FREEDOM + moved @ moved) > level:
                return new, moved, found
            low, high = (angle, high) if angle < 0 else (low, angle)
            angle = low + (high - low) * rng.random()
        return x, white, logp

    def _line(self, x: np.ndarray, logp: float) -> tuple[np.ndarray, float]:
        """Shrink a bracket, of random width, along one axis of the fitted t."""
        rng = self.rng
        axis = self.root[:, rng.integers(len(x))] * 10 ** rng.uniform(0.5, 2)
        level, low = logp - rng.standard_exponential(), -rng.random()
        high = low + 1
        while high - low > 1e-14:
            t = low + (high - low) * rng.random()
            if (found := self._logp(x + t * axis)) > level:
                return x + t * axis, found
            low, high = (t, high) if t < 0 else (low, t)
        return x, logp

    def _turn(self, x: np.ndarray, logp: float) -> tuple[np.ndarray, float]:
        """Try random reflections. They keep the innovations' prior, and so jump between modes."""
        for normal in self.rng.standard_normal((self.moves, len(x))):
            new = x - normal * (2 * (normal @ x) / (normal @ normal))
            if (found := self._logp(new)) > logp - self.rng.standard_exponential():
                x, logp = new, found
        return x, logp

    def _adapt(self) -> None:
        draws, self.history = np.array(self.history), []
        spread = draws.std(axis=0)
        if not spread.all():
            return
        effective = np.nanmin(array_stats.ess(draws.T[:, None, :], method="mean"))
        self.moves = min(ceil(1.5 * len(draws) / effective), 2 * self.moves, _MOST_MOVES)
        self.moves = max(self.moves, 2)
        # Few draws in many dimensions say little about correlations.
        trust = effective / (effective + 0.5 * len(spread))
        correlation = trust * np.corrcoef(draws.T) + (1 - trust) * np.eye(len(spread))
        self.centre = draws.mean(axis=0)
        self.root = spread[:, None] * np.linalg.cholesky(correlation)

    def _enter(self, start: np.ndarray) -> np.ndarray:
        """Find a point of positive density, by a random walk that never adds to the faults."""
        rng, best = self.rng, self._function(start)[1:]
        for search in range(_SEARCHES):
            x, fault, spread = start, inf, 2.0 ** (search % 4)
            for _ in range(_SEARCH_STEPS):
                angle = (rng.random(len(x)) < rng.random()) * 10 ** rng.uniform(-2, 0.2)
                noise = spread * rng.standard_normal(len(x))
                new = start + np.cos(angle) * (x - start) + np.sin(angle) * noise
                if (faults := self._function(new)[1:]).sum() <= fault:
                    x, fault = new, faults.sum()
                    best = min(best, faults, key=np.sum)
                if fault == 0:
                    return x
        names = ", ".join(repr(name) for name, bad in zip(self._names, best, strict=True) if bad)
        raise SamplingError(f"found no point that fits {names}: the evidence seems impossible")


def _fault(logp: Real, miss: Real) -> list[Real]:
    distance = np.log1p(where(miss < 1e300, np.maximum(miss, 0.0), 1e300))
    return [where(np.isfinite(logp), 0.0, 1.0 + distance)]


def _faults(
    model: pm.Model, variables: list[Any], terms: list[Any], totals: list[Any]
) -> list[Any]:
    """For each term, zero if it is finite, else more the further an interval is missed."""
    events = [v for v in variables if isinstance(getattr(v.owner.op, "law", None), Event)]
    distances = model.replace_rvs_by_values([event.owner.inputs[-1] for event in events])
    misses = dict(zip(events, distances, strict=True))
    return [
        apply(_fault, term if v in misses else total, misses.get(v, 0.0))[0].sum()
        for v, term, total in zip(variables, terms, totals, strict=True)
    ]


STEP_METHODS.append(BlockSlice)
