"""Rows as evidence: the normal scores of their cells, grouped by which cells are blank."""

from collections.abc import Iterator, Sequence

import numpy as np

from pymc_npbn.engines.latent.pieces import Pattern, Piece
from pymc_npbn.plan import Plan
from pymc_npbn.tape import Real, kernel


class Cells:
    """Some rows of the columns ``names``. Each array has the shape (columns, rows).

    Attributes
    ----------
    values
        Encoded values, NaN where blank.
    lower, upper
        The scores between which an ordinal level lies. For another value both are its score.
    log_density
        Of each value under its margin.
    """

    def __init__(self, plan: Plan, names: Sequence[str], values: np.ndarray) -> None:
        margins = [plan.graph.margins[name] for name in names]

        def scores(*columns: Real) -> list[Real]:
            results = []
            for margin, x in zip(margins, columns, strict=True):
                ends = (
                    [margin.below(x), margin.up_to(x)]
                    if margin.discrete
                    else [margin.quantile(x)] * 2
                )
                results += [ends[0].score, ends[1].score, margin.log_density(x)]
            return results

        self.plan, self.names, self.values = plan, list(names), values
        self.blank = np.isnan(values)
        self.place = {name: place for place, name in enumerate(names)}
        program = plan.cached((Cells, *names), lambda: kernel(scores, len(names)))
        # A margin need not cope with blanks, so they borrow any value of its support.
        stand_in = np.array([min(max(0.5, m.support[0]), m.support[1]) for m in margins])
        results = program(np.where(self.blank, stand_in[:, None], values))
        self.lower, self.upper, self.log_density = results[0::3], results[1::3], results[2::3]

    def patterns(self, rows: np.ndarray) -> Iterator[tuple[Pattern, np.ndarray]]:
        """Each pattern of blanks among ``rows``, with the rows that have it."""
        blank = self.blank[:, rows]
        groups = [rows] if len(rows) else []
        if blank.any():
            _, kind = distinct(np.packbits(blank, axis=0))
            groups = np.split(
                rows[np.argsort(kind, kind="stable")], np.bincount(kind).cumsum()[:-1]
            )
        for group in groups:
            seen = np.flatnonzero(~self.blank[:, group[0]]).tolist()
            yield Pattern(self.plan, [self.names[k] for k in seen]), group

    def take(self, array: np.ndarray, names: Sequence[str], rows: np.ndarray) -> np.ndarray:
        return array[np.array([self.place[name] for name in names], int)[:, None], rows]

    def evidence(self, piece: Piece, rows: np.ndarray) -> np.ndarray:
        """What a piece's program needs to know of each row."""
        return np.concatenate(
            [
                self.take(self.lower, piece.points + piece.ranges, rows),
                self.take(self.upper, piece.ranges, rows),
                self.take(self.values, piece.inputs, rows),
            ]
        )


def distinct(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One row of each kind in an array of (columns, rows), and each row's kind."""
    if not len(columns):
        return np.zeros(1, int), np.zeros(columns.shape[1], int)
    rows = np.ascontiguousarray(columns.T).view((np.void, columns.itemsize * len(columns)))
    _, first, kind = np.unique(rows[:, 0], return_index=True, return_inverse=True)
    return first, kind
