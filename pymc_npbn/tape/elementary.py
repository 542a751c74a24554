"""Branch-free exp, log and normal functions that LLVM turns into SIMD loops.

The C library's versions handle one number per call, and NumPy's are vectorised only under
AVX-512. These are good to a few units in the last place on any processor.
"""

from collections.abc import Callable
from math import factorial, inf, nan, sqrt

import numpy as np
from numba import njit
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

inline = njit(fastmath={"contract"}, error_model="numpy", forceinline=True)

# ln 2 in two parts: the first has so few bits that its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52
_MILLS_CENTRE = 5.0
_LOG_ROOT_MID, _LOG_ROOT_HALF = 1.91, 1.75
_CENTRAL = 8.0  # the largest -log(4 p (1 - p)) of all but one uniform number in 6,000
_LEAST_PRODUCT = float(np.exp(-_CENTRAL)) / 4


def _polynomial(function: Callable[[np.ndarray], np.ndarray], degree: int) -> tuple[float, ...]:
    """Coefficients, highest power first, of a near-minimax fit on [-1, 1]."""
    t = np.cos(np.pi * (np.arange(8 * degree) + 0.5) / (8 * degree))
    y = function(t)
    fit = Chebyshev.fit(t, y, degree, domain=[-1, 1])
    fit += Chebyshev.fit(t, y - fit(t), degree, domain=[-1, 1])  # removes the solver's rounding
    return tuple(fit.convert(kind=Polynomial).coef[::-1].tolist())


def _scaled_mills_ratio(t: np.ndarray) -> np.ndarray:
    z = _MILLS_CENTRE * (1 + t) / (1 - t)
    return (z + _MILLS_CENTRE) * special.erfcx(z / sqrt(2)) / 2


def _score_over_root(t: np.ndarray) -> np.ndarray:
    root = np.exp(_LOG_ROOT_MID + _LOG_ROOT_HALF * t)
    return -special.ndtri_exp(-root * root / 2) / root


def _score_over_distance(t: np.ndarray) -> np.ndarray:
    product = -_CENTRAL / 2 * (1 + t)
    distance = np.sqrt(-np.expm1(product))
    outer = -special.ndtri(np.exp(product) / (2 + 2 * distance))
    return np.where(distance < 0.5, sqrt(2) * special.erfinv(distance), outer) / distance


_EXP = tuple(1 / factorial(k) for k in range(13, 1, -1))
_ATANH = tuple(2 / k for k in range(21, 1, -2))
_MILLS = _polynomial(_scaled_mills_ratio, 23)
_SCORE = _polynomial(_score_over_root, 27)
_CENTRAL_SCORE = _polynomial(_score_over_distance, 25)


@inline
def _horner(coefficients: tuple[float, ...], x: float) -> float:
    """Even and odd powers run as two chains, which halves the latency."""
    square, odd, even = x * x, coefficients[0], coefficients[1]
    for k in range(2, len(coefficients), 2):
        odd = odd * square + coefficients[k]
        even = even * square + coefficients[k + 1]
    return odd * x + even


@inline
def _power_of_two(k: np.int64) -> float:
    return np.int64((k + 1023) << 52).view(np.float64)


@inline
def _reduce(x: float) -> tuple[float, float, float]:
    """Return (f, a, b) with exp(x) = (1 + f) a b. Two factors reach subnormals and infinity."""
    x = -750.0 if x < -750.0 else x
    x = 710.0 if x > 710.0 else x
    shifted = x * 1.4426950408889634 + _ROUNDER
    whole = shifted - _ROUNDER
    k = np.float64(shifted).view(np.int64) - np.float64(_ROUNDER).view(np.int64)
    rest = x - whole * _LN2_HIGH - whole * _LN2_LOW
    fraction = rest + rest * rest * _horner(_EXP, rest)
    return fraction, _power_of_two(k >> 1), _power_of_two(k - (k >> 1))


@inline
def exp(x: float) -> float:
    fraction, a, b = _reduce(x)
    return (1.0 + fraction) * a * b


@inline
def expm1(x: float) -> float:
    fraction, a, b = _reduce(x)
    return (1.0 + fraction) * a * b if x > 40.0 else fraction * (a * b) + (a * b - 1.0)


@inline
def log(x: float) -> float:
    subnormal = x < 2.3e-308
    bits = np.float64(x * 2.0**54 if subnormal else x).view(np.int64)
    k = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a mantissa in [sqrt(1/2), sqrt(2))
    f = np.int64(bits - (k << 52)).view(np.float64) - 1.0
    whole = np.float64(np.int32(k)) - (54.0 if subnormal else 0.0)
    s = f / (2.0 + f)
    mantissa = f - s * (f - s * s * _horner(_ATANH, s * s))
    result = whole * _LN2_HIGH + (mantissa + whole * _LN2_LOW)
    edge = -inf if x == 0.0 else (x if x > 0.0 else nan)
    return result if (x > 0.0) & (x < inf) else edge


@inline
def log1p(x: float) -> float:
    rounded = 1.0 + x
    lost = (x - (rounded - 1.0)) / rounded
    return log(rounded) + (lost if abs(lost) < 1.0 else 0.0)


@inline
def ndtr(z: float) -> float:
    size = 40.0 if abs(z) > 40.0 else abs(z)
    scale = 1.0 / (size + _MILLS_CENTRE)
    tail = exp(-0.5 * size * size) * (scale * _horner(_MILLS, (size - _MILLS_CENTRE) * scale))
    return 0.5 if z == 0.0 else (tail if z < 0.0 else 1.0 - tail)


@inline
def is_central(p: float) -> bool:
    return p * (1.0 - p) > _LEAST_PRODUCT


@inline
def central_ndtri(p: float, log_product: float) -> float:
    """``ndtri`` at half the cost where `is_central`, given log(4 p (1 - p))."""
    return (2.0 * p - 1.0) * _horner(_CENTRAL_SCORE, log_product * (-2 / _CENTRAL) - 1.0)


@inline
def outer_ndtri(p: float) -> float:
    tail = p if p < 0.5 else 1.0 - p
    square = -2.0 * log(tail)
    t = (0.5 * log(square) - _LOG_ROOT_MID) * (1.0 / _LOG_ROOT_HALF)
    size = inf if tail == 0.0 else sqrt(square) * _horner(_SCORE, t)
    return -size if p < 0.5 else size
