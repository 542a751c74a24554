"""Margins: the distributions of single nodes."""

from typing import Any

from pymc_npbn.margins.base import Margin, QuantileScale


def as_margin(distribution: Any) -> Margin:
    """Wrap whatever a user gave as a margin."""
    if distribution is None:
        return QuantileScale()
    if isinstance(distribution, Margin):
        return distribution
    raise TypeError(f"cannot use {distribution!r} as a margin")


__all__ = ["Margin", "QuantileScale", "as_margin"]
