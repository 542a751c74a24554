"""Mixtures of normals that share one spread, a mixture to a row."""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special


def compressed(
    means: np.ndarray, weights: np.ndarray, spreads: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield some rows, with the means and signed weights of a few components that act as all do.

    Any average over a component is smooth in its mean, on the scale of the spread. So it can be
    interpolated from Chebyshev points. Rows whose spread is too small for that are left out.
    """
    low, high = means.min(axis=1), means.max(axis=1)
    middle, half = (low + high) / 2, np.maximum((high - low) / 2, 1e-300)
    needed = 4 + 4 * half / spreads
    for fewer, count in [(0, 6), (6, 10), (10, 16), (16, 32), (32, 64), (64, 128), (128, 256)]:
        rows = np.flatnonzero((needed > fewer) & (needed <= count))
        if len(rows):
            x = (means[rows] - middle[rows, None]) / half[rows, None]
            moments = np.empty((len(rows), count))
            term, following = weights[rows], weights[rows] * x
            x *= 2
            for degree in range(count):
                moments[:, degree] = term.sum(axis=1)
                term, following = following, x * following - term
            moments[:, 0] /= 2
            nodes = chebyshev.chebpts1(count)
            shares = moments @ chebyshev.chebvander(nodes, count - 1).T * (2 / count)
            yield rows, middle[rows, None] + half[rows, None] * nodes, shares


def mixture_quantiles(
    means: np.ndarray, weights: np.ndarray, spreads: np.ndarray, levels: np.ndarray
) -> np.ndarray:
    """Newton's method on the normal scale, where the distribution function is nearly straight."""
    means, wanted = means / spreads[:, None], special.ndtri(levels)
    mean = np.vecdot(weights, means)[:, None]
    variance = 1 + np.vecdot(weights, (means - mean) ** 2)[:, None]
    low, high = (means[:, :1] + wanted).ravel(), (means[:, -1:] + wanted).ravel()
    found = np.clip((mean + np.sqrt(variance) * wanted).ravel(), low, high)
    pending = np.arange(len(found))
    for _ in range(60):
        row, level = np.divmod(pending, len(levels))
        x, shares = found[pending], weights[row]
        offsets = x[:, None] - means[row]
        score = special.ndtri(np.clip(np.vecdot(shares, special.ndtr(offsets)), 1e-15, 1 - 1e-15))
        slope = np.vecdot(shares, np.exp(-0.5 * offsets * offsets)) * np.exp(0.5 * score * score)
        miss = score - wanted[level]
        low[pending[miss < 0]], high[pending[miss > 0]] = x[miss < 0], x[miss > 0]
        step, left, right = x - miss / slope, low[pending], high[pending]
        found[pending] = np.where((step >= left) & (step <= right), step, (left + right) / 2)
        pending = pending[(abs(miss) > 1e-4) & (right - left > 1e-9)]
        if not len(pending):
            break
    return found.reshape(len(means), len(levels)) * spreads[:, None]
