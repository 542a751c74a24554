"""Measures of importance weights and of chains."""

import numpy as np

_TAIL = 600
"""The largest weights that are kept, for the Pareto fit."""


def normalised(log_weights: np.ndarray) -> np.ndarray:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def effective_size(log_weights: np.ndarray) -> float:
    """Kish's effective sample size."""
    weights = normalised(log_weights)
    return float(np.nan_to_num(1 / (weights @ weights)))


def tempered(log_weights: np.ndarray, size: float, most: float = 1.0) -> float:
    """The largest power of the weights, up to ``most``, that keeps an effective ``size``."""
    if effective_size(most * log_weights) >= size:
        return most
    low, high = -32.0, 0.0
    for _ in range(10):
        middle = 0.5 * (low + high)
        enough = effective_size(most * np.exp(middle) * log_weights) >= size
        low, high = (middle, high) if enough else (low, middle)
    return most * float(np.exp(low))


def pareto_k(largest: np.ndarray) -> float:
    """The shape of a generalized Pareto fit to the excesses over the least of these weights.

    This is Zhang and Stephens's estimate, with the weak prior of Pareto-smoothed importance
    sampling. Above 0.5 the weights have no variance, and above 0.7 their mean is unreliable.
    """
    x = np.sort(largest)
    x = x[x > x[0] * (1 + 1e-9)] - x[0]
    if len(x) < 5:
        return 0.0
    grid = np.arange(30 + int(np.sqrt(len(x)))) + 0.5
    theta = 1 / x[-1] + (1 - np.sqrt(len(grid) / grid)) / (3 * x[int(len(x) / 4 + 0.5) - 1])
    shape = np.log1p(-np.outer(theta, x)).mean(1)
    best = normalised(len(x) * (np.log(-theta / shape) - shape - 1)) @ theta
    return float((np.log1p(-best * x).sum() + 5) / (len(x) + 10))


def r_hat(draws: np.ndarray) -> float:
    """The largest split R-hat in an array of (variables, chains, draws)."""
    half = draws.shape[2] // 2
    halves = draws[:, :, : 2 * half].reshape(len(draws), -1, half)
    ratio = halves.mean(2).var(1, ddof=1) / halves.var(2, ddof=1).mean(1)
    return float(np.sqrt(1 - 1 / half + np.nan_to_num(ratio).max()))


class Tally:
    """Running sums of importance weights, in units of the largest so far."""

    def __init__(self) -> None:
        self.count, self.top, self.total, self.squares = 0, -np.inf, 0.0, 0.0
        self._largest = np.empty(0)

    def add(self, log_weights: np.ndarray) -> None:
        self.count += len(log_weights)
        log_weights = log_weights[log_weights > -np.inf]
        if len(log_weights):
            top = max(self.top, log_weights.max())
            weights, shrink = np.exp(log_weights - top), np.exp(self.top - top)
            self.top, self.total = top, self.total * shrink + weights.sum()
            self.squares = self.squares * shrink**2 + weights @ weights
            both = np.concatenate([self._largest * shrink, weights])
            self._largest = np.partition(both, max(len(both) - _TAIL, 0))[-_TAIL:]

    @property
    def log_sum(self) -> float:
        return float(np.log(self.total) + self.top)

    @property
    def log_mean(self) -> float:
        return self.log_sum - float(np.log(self.count))

    @property
    def size(self) -> float:
        """The effective sample size."""
        return self.total**2 / self.squares if self.total else 0.0

    @property
    def relative_error(self) -> float:
        """The standard error of the mean weight, as a share of it."""
        return float(np.sqrt(max(1 / self.size - 1 / self.count, 0.0))) if self.total else np.inf

    def fault(self) -> str | None:
        """Why these weights cannot be trusted yet, if so."""
        if self.size < 200:
            return f"{self.count:,} draws are worth only {self.size:.0f}"
        # A tail's shape is moot where even its end adds next to nothing to the variance.
        if self.squares > 100:
            return None
        tail = min(int(3 * np.sqrt(self.count)), len(self._largest))
        k = pareto_k(np.sort(self._largest)[-tail:])
        if k > 0.7:
            return f"the weights' Pareto k is {k:.2f}"
        return "a single weight dominates the variance" if self.squares < 4 else None
