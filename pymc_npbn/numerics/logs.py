"""Logarithms of exponentials that neither overflow nor cancel."""

import numpy as np

from pymc_npbn.tape import Real


def softplus(x: Real) -> Real:
    """log(1 + exp(x))."""
    return np.maximum(x, 0.0) + np.log1p(np.exp(-abs(x)))


def log_expm1(x: Real) -> Real:
    """log(exp(x) - 1), the inverse of `softplus`."""
    return x + np.log(-np.expm1(-x))
