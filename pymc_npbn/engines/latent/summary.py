"""Choose how to summarise each target given each row."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pymc_npbn.engines.latent import importance, line
from pymc_npbn.engines.latent.cells import Cells, distinct
from pymc_npbn.engines.latent.integrand import Integrand
from pymc_npbn.engines.latent.normal import NormalPredictor
from pymc_npbn.engines.latent.pieces import Pattern, Piece, drawn, sources
from pymc_npbn.spec.formula import evaluate_functions

_KNOT = 2.0**-7
"""The distance between the scores at which a summary is computed to be interpolated."""


@dataclass(frozen=True)
class Question:
    """What is asked of each row."""

    targets: list[str]
    levels: np.ndarray
    tolerance: float
    threads: int | None


def summarise(cells: Cells, question: Question, summary: np.ndarray) -> dict[int, list[str]]:
    """Fill ``summary`` (targets, mean and quantiles, rows). Returns the rows' undone targets."""
    plan, place = cells.plan, {name: k for k, name in enumerate(question.targets)}
    _fill_known(cells, question.targets, summary)
    normal: dict[Piece, list[np.ndarray]] = defaultdict(list)
    others: dict[Piece, list[np.ndarray]] = defaultdict(list)
    feeds = {name: sources(plan.graph, [name]) for name in question.targets}
    gaussian = plan.gaussian
    for pattern, rows in cells.patterns(np.arange(summary.shape[2])):
        unknown = [name for name in place if not pattern.observed.issuperset(feeds[name])]
        # One regression on everything beats searching the graph, except on very many columns.
        at_once = gaussian and len(pattern.points) < 64 + 4 * len(unknown)
        if at_once and (linear := tuple(name for name in unknown if name in plan.steps)):
            normal[Piece((), pattern.points, pattern.ranges, linear)].append(rows)
            unknown = [name for name in unknown if name not in plan.steps]
        for piece, is_linear in _pieces(pattern, unknown):
            (normal if is_linear else others)[piece].append(rows)

    impossible = _outside_a_band(cells)
    if normal:
        jobs = [(piece, np.concatenate(groups)) for piece, groups in normal.items()]
        predictor = NormalPredictor(cells, jobs, question.targets, question.levels, summary)
        for piece, rows in predictor.run(question.tolerance / 2, question.threads):
            pattern = Pattern(plan, piece.points + piece.ranges)
            for part, _ in _pieces(pattern, piece.targets):
                others[part].append(rows)
        impossible |= predictor.impossible

    # The engines of `condition` say which node makes a row impossible.
    undone = defaultdict(list, {row: list(place) for row in np.flatnonzero(impossible).tolist()})
    for piece, groups in others.items():
        rows, own = np.concatenate(groups), np.array([place[name] for name in piece.targets])
        integrand = Integrand(plan, piece, len(rows))
        found, failed = _sampled(integrand, cells.evidence(piece, rows), question)
        summary[own[:, None], :, rows] = found.swapaxes(1, 2)
        for row in rows[failed].tolist():
            undone[row] += piece.targets
    return undone


def _outside_a_band(cells: Cells) -> np.ndarray:
    """The rows in which a node has density zero given its parents, whatever the targets are."""
    plan, impossible = cells.plan, np.zeros(cells.values.shape[1], bool)
    for name, step in plan.steps.items():
        family = [name, *step.parents]
        continuous = all(n in cells.place and not plan.graph.margins[n].discrete for n in family)
        if continuous and not (step.smooth or step.perfect_arc):
            piece = Piece((name,), tuple(family), ())
            rows = np.flatnonzero(~cells.blank[[cells.place[n] for n in family]].any(axis=0))
            logs = Integrand(plan, piece, 1)(cells.evidence(piece, rows), np.empty((0, 1, 1)))
            impossible[rows] |= logs[0, :, 0] == -np.inf
    return impossible


def _fill_known(cells: Cells, targets: Sequence[str], summary: np.ndarray) -> None:
    """An observed node, or a function of observed nodes, is certain."""
    graph = cells.plan.graph
    for name, target in zip(targets, summary, strict=True):
        inputs = sources(graph, [name])
        if all(source in cells.place for source in inputs):
            places = [cells.place[source] for source in inputs]
            rows = np.flatnonzero(~cells.blank[places].any(axis=0))
            if len(rows):
                values = dict(zip(inputs, cells.take(cells.values, inputs, rows), strict=True))
                target[:, rows] = evaluate_functions(graph, values, [name])[name]


def _pieces(pattern: Pattern, targets: Sequence[str]) -> Iterator[tuple[Piece, bool]]:
    """Each piece that the targets need, and whether it is Gaussian.

    A target with a closed form or a one-dimensional integral keeps it. Others that share latent
    nodes share their draws.
    """
    plan = pattern.plan
    linear: dict[frozenset[str], list[str]] = defaultdict(list)
    shared: list[tuple[set[str], list[str]]] = []
    for name in targets:
        factors = pattern.factors(set(sources(plan.graph, [name])) - pattern.observed)
        if name in plan.steps and all(plan.steps[factor].linear for factor in factors):
            linear[frozenset(factors)].append(name)
        elif name in plan.steps and _is_alone(pattern, factors):
            yield pattern.piece(factors, [name]), False
        else:
            latent, names = factors.difference(pattern.points), [name]
            for other in [other for other in shared if not latent.isdisjoint(other[0])]:
                shared.remove(other)
                factors, names = factors | other[0], other[1] + names
            shared.append((factors, names))
    yield from ((pattern.piece(set(factors), names), True) for factors, names in linear.items())
    yield from ((pattern.piece(factors, names), False) for factors, names in shared)


def _is_alone(pattern: Pattern, factors: set[str]) -> bool:
    """Whether one node is latent. The first test spares most large pieces the second."""
    hidden = factors - pattern.observed
    return len(hidden) == 1 and len(drawn(pattern.plan, pattern.piece(factors))) == 1


def _sampled(
    integrand: Integrand, evidence: np.ndarray, question: Question
) -> tuple[np.ndarray, np.ndarray]:
    """The summary of a piece in each row, and whether the row failed."""
    piece = integrand.piece
    if len(piece.points) != 1 or piece.inputs or len(integrand.drawn) == 1:
        return _direct(integrand, evidence, question)

    # With one continuous value as evidence, a million rows need only a thousand fixed knots.
    knot, share = np.divmod(evidence[0], _KNOT)
    knots = np.tile(evidence, 2)
    knots[0] = np.append(knot, knot + 1) * _KNOT
    found, failed = _direct(integrand, knots, question)
    left, right = np.split(found, 2, axis=2)
    summary, failed = left + (right - left) * (share / _KNOT), failed.reshape(2, -1).any(axis=0)
    scale = np.ptp(left, axis=1, keepdims=True)
    steep = ~(abs(right - left) <= 4 * question.tolerance * scale)
    for k, name in enumerate(piece.targets):
        margin = integrand.plan.graph.margins.get(name)
        if margin is not None and margin.discrete:
            steep[k, 1:] = right[k, 1:] != left[k, 1:]
    rows = np.flatnonzero(steep.any(axis=(0, 1)) & ~failed)
    if len(rows):
        summary[..., rows], failed[rows] = _direct(integrand, evidence[:, rows], question)
    return summary, failed


def _direct(
    integrand: Integrand, evidence: np.ndarray, question: Question
) -> tuple[np.ndarray, np.ndarray]:
    first, kind = distinct(evidence)
    alone = len(integrand.drawn) == 1 and integrand.piece.targets == (*integrand.drawn,)
    method, tolerance = (
        (line, question.tolerance / 10) if alone else (importance, question.tolerance)
    )
    found, failed = method.summarise(
        integrand, evidence[:, first], question.levels, tolerance, question.threads
    )
    return found[..., kind], np.isin(kind, failed)
