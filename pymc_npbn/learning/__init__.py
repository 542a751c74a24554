"""Networks from data, and checks of networks against data."""

from pymc_npbn.learning.correlations import conditional_correlation, partial_correlation
from pymc_npbn.learning.fitting import fit
from pymc_npbn.learning.report import Report
from pymc_npbn.learning.structure import learn
from pymc_npbn.learning.validation import validate

__all__ = ["Report", "conditional_correlation", "fit", "learn", "partial_correlation", "validate"]
