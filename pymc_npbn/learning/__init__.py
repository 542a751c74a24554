"""Networks from data, and checks of networks against data."""

from pymc_npbn.learning.fitting import fit

__all__ = ["fit"]
