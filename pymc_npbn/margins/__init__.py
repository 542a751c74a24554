"""Margins: the distributions of single nodes."""

from pymc_npbn.margins.base import Margin, QuantileScale
from pymc_npbn.margins.empirical import Empirical
from pymc_npbn.margins.expert import ExpertQuantiles
from pymc_npbn.margins.foreign import as_margin
from pymc_npbn.margins.ordinal import Ordinal

__all__ = ["Empirical", "ExpertQuantiles", "Margin", "Ordinal", "QuantileScale", "as_margin"]
