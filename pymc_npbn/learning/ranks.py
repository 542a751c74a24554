"""Ranks and normal scores of columns."""

import numpy as np
from scipy import special


def midranks(x: np.ndarray) -> np.ndarray:
    """Ranks from 1, with ties at their mean and NaN for blanks.

    SciPy's `rankdata` sorts stably, which is several times slower and not needed here.
    """
    order = np.argsort(x)[: np.count_nonzero(x == x)]
    ordered = x[order]
    edges = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1], [True]]))
    ranks = np.full(len(x), np.nan)
    ranks[order] = np.repeat((edges[:-1] + edges[1:] + 1) / 2, np.diff(edges))
    return ranks


def normal_scores(x: np.ndarray) -> np.ndarray:
    """The field's scores: the normal quantile of midrank / (n + 1)."""
    return special.ndtri(midranks(x) / (np.count_nonzero(x == x) + 1))


def pairwise_correlation(columns: np.ndarray) -> np.ndarray:
    """Pearson's matrix, each entry from the rows that hold both columns; 0 if they show nothing."""
    present = ~np.isnan(columns)
    if present.all():
        return np.atleast_2d(np.corrcoef(columns))
    return np.nan_to_num(masked_correlation(columns, present))


def masked_correlation(columns: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Pearson's matrix over the rows where ``mask`` holds for both; NaN if one is constant."""
    weights, x = mask.astype(float), np.where(mask, columns, 0.0)
    count, total, square = weights @ weights.T, x @ weights.T, (x * x) @ weights.T
    spread = count * square - total * total
    spread = np.where(spread > 1e-10 * count * square, spread, np.nan)
    return np.clip((count * (x @ x.T) - total * total.T) / np.sqrt(spread * spread.T), -1, 1)
