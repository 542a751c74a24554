"""The cells whose quantile is hidden: blanks, and levels of ordinal columns."""

import numpy as np
from scipy import special

from pymc_npbn.learning.observations import Observations
from pymc_npbn.learning.ranks import normal_scores

EDGE = 1e-15
"""Hidden quantiles stay this far inside (0, 1)."""


class Completion:
    """Copies of a table side by side, as normal scores, with a current draw of each hidden cell.

    Stochastic EM alternates between redrawing these cells and refitting the model to them.

    Attributes
    ----------
    scores
        One row per column of the table. Blanks start at 0, and levels at their midrank.
    hidden
        For each column that has hidden cells, their places.
    cuts
        For each ordinal column, the quantiles that divide its levels, from 0 to 1.
    """

    def __init__(self, observations: Observations, copies: int = 1) -> None:
        self.observations, self.copies = observations, copies
        self._values = np.tile(observations.values, copies)
        self.blank = np.isnan(self._values)
        self.scores = np.array([normal_scores(x) for x in self._values])
        self.scores[self.blank] = 0.0
        self.gapped: list[int] = np.flatnonzero(self.blank.any(axis=1)).tolist()
        self.hidden = {k: np.flatnonzero(self.blank[k]) for k in self.gapped}
        self.cuts: dict[int, np.ndarray] = {}
        for k, (name, x) in enumerate(zip(observations.names, observations.values, strict=True)):
            if name in observations.levels:
                counts = np.bincount(x[x == x].astype(int))
                self.cuts[k] = np.append(0.0, np.cumsum(counts) / counts.sum())
                self.hidden[k] = np.arange(self.scores.shape[1])

    def bounds(self, k: int, *, as_scores: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The quantiles between which each hidden cell of a column lies."""
        cuts = np.clip(self.cuts.get(k, np.array([0.0, 1.0])), EDGE, 1 - EDGE)
        cuts = special.ndtri(cuts) if as_scores else cuts
        level = self._values[k, self.hidden[k]]
        known = level == level
        return tuple(cuts[np.where(known, level + up, -up).astype(int)] for up in (0, 1))

    def rerank(self) -> None:
        """Refit the margins of the columns with blanks, counting the cells as now drawn.

        Where blanks depend on other columns, the cells that are present are not a fair sample,
        and their own ranks would bias every correlation.
        """
        for k in self.gapped:
            if k in self.cuts:
                u, old = special.ndtr(self.scores[k]), self.cuts[k]
                self.cuts[k] = np.append(np.searchsorted(np.sort(u), old[:-1]) / len(u), 1.0)
                u = np.clip(np.interp(u, old, self.cuts[k]), EDGE, 1 - EDGE)
                self.scores[k] = special.ndtri(u)
            else:
                self.scores[k] = normal_scores(self.scores[k])


def filled(values: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """A column's values, and for its blanks values spread as the ``draws`` of its scores are."""
    blank = np.isnan(values)
    if not blank.any():
        return values
    draws, present = draws.reshape(-1, len(values)), np.sort(values[~blank])
    count = np.count_nonzero(blank)
    targets = np.quantile(draws[:, blank], (np.arange(count) + 0.5) / count)
    return np.append(present, np.interp(targets, np.sort(draws[:, ~blank]).mean(axis=0), present))
