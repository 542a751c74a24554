"""A piece of formula 2 as a function of a row's evidence and of its latent innovations."""

from typing import NamedTuple

import numpy as np

from pymc_npbn.engines.latent.means import FARTHEST, Curve
from pymc_npbn.engines.latent.pieces import Piece, drawn, sources
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain, Plan
from pymc_npbn.tape import Real, kernel


class _Factor(NamedTuple):
    """A node that is observed at a point if it is neither ``bounded`` nor ``drawn``."""

    name: str
    bounded: bool
    drawn: bool


class _Stage:
    """The program of some factors. It gives their log-weight and the scores of those drawn."""

    def __init__(self, plan: Plan, factors: tuple[_Factor, ...]) -> None:
        self.drawn = [factor.name for factor in factors if factor.drawn]
        bounded = [factor.name for factor in factors if factor.bounded]
        read = [n for factor in factors for n in (factor.name, *plan.steps[factor.name].parents)]
        fixed = [name for name in dict.fromkeys(read) if name not in {*self.drawn, *bounded}]
        roles = {"score": fixed, "lower": bounded, "upper": bounded, "innovation": self.drawn}
        self.inputs = [(role, name) for role, names in roles.items() for name in names]

        def formula(*scores: Real) -> list[Real]:
            known = dict(zip(self.inputs, map(Prob.from_score, scores), strict=True))
            chain, total = Chain(plan), 0.0
            for name in fixed:
                chain.fix(name, known["score", name])
            for name, is_bounded, is_drawn in factors:
                if is_bounded:  # nothing reads the quantile of a leaf, so any share will do
                    share = known["innovation", name] if is_drawn else Prob.of(0.5)
                    bounds = known["lower", name], known["upper", name]
                    total = total + chain.draw_between(name, share, *bounds)
                elif is_drawn:
                    chain.draw(name, known["innovation", name])
                else:
                    total = total + chain.observe(name, known["score", name])
            return [total, *(chain[name].score for name in self.drawn)]

        self.program = kernel(formula, len(self.inputs))


class Integrand:
    """Gives the log-weight, the score of a lone target, and the values of ``hidden``.

    One program for the whole piece runs fastest, but takes a while to record. A piece that has
    few ``rows``, as in a table of many patterns, reuses a program for each of its nodes.
    """

    def __init__(self, plan: Plan, piece: Piece, rows: int) -> None:
        self.plan, self.piece = plan, piece
        self.drawn = drawn(plan, piece)
        self.hidden = [n for n in sources(plan.graph, piece.targets) if n not in piece.inputs]
        self.weighted = bool({*piece.points, *piece.ranges}.intersection(piece.factors))
        self.smooth = all(plan.steps[name].smooth for name in piece.factors)
        roles = {"score": piece.points, "lower": piece.ranges, "upper": piece.ranges}
        self._given = [(role, name) for role, names in roles.items() for name in names]
        self.width = len(self._given) + 2 * len(self.drawn) + len(piece.targets) + 2

        factors = tuple(_Factor(n, n in piece.ranges, n in self.drawn) for n in piece.factors)
        if rows * (1, 2**8, 2**13)[min(len(self.drawn), 2)] > 2**17:
            self._stages = [plan.cached((_Stage, factors), lambda: _Stage(plan, factors))]
        else:
            kept: dict[_Factor, _Stage] = plan.cached(_Stage, dict)
            kept.update({own: _Stage(plan, (own,)) for own in factors if own not in kept})
            self._stages = [kept[own] for own in factors]
        self._curves = [Curve.of(plan, name) for name in self.hidden]

    def __call__(self, evidence: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Map (evidence, rows) and (dimensions, rows, points) to (results, rows, points)."""
        shape = evidence.shape[1], scores.shape[2]
        known = dict(zip(self._given, evidence[:, :, None], strict=False))
        innovations = np.clip(scores, -FARTHEST, FARTHEST)
        known.update(zip([("innovation", name) for name in self.drawn], innovations, strict=True))
        results = np.zeros((2 + len(self.hidden), *shape))
        for stage in self._stages:
            inputs = np.empty((len(stage.inputs), *shape))
            for column, key in zip(inputs, stage.inputs, strict=True):
                column[:] = known[key]
            found = stage.program(inputs.reshape(len(inputs), shape[0] * shape[1]))
            log_weight, *own = found.reshape(len(found), *shape)
            results[0] += log_weight
            known.update(zip([("score", name) for name in stage.drawn], own, strict=True))
        for k, (name, curve) in enumerate(zip(self.hidden, self._curves, strict=True)):
            results[2 + k] = curve(known["score", name])
        if len(self.hidden) == 1:
            results[1] = known["score", self.hidden[0]]
        return results
