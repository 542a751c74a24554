"""Checks on the counts and shares that users give as options."""

from numbers import Integral, Real
from typing import Any


def whole_number(name: str, value: Any, least: int) -> int:
    """Check a count that a user gave. ``1e6`` will do for a million."""
    if type(value) is int and value >= least:
        return value
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a whole number, got {value!r}")
    if not (isinstance(value, Integral) or float(value).is_integer()) or float(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, got {value!r}")
    return int(float(value))


def positive_share(name: str, value: Any) -> float:
    """Check a tolerance or a probability that a user gave."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1, got {value!r}")
    return float(value)
