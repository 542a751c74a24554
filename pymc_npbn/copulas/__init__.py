"""Copula families, indexed by Spearman's correlation."""

from typing import Any

from pymc_npbn.copulas.band import Band, BandMixture, GeneralizedBand
from pymc_npbn.copulas.base import Family, Pair
from pymc_npbn.copulas.clayton import Clayton, Clayton180
from pymc_npbn.copulas.custom import Copula
from pymc_npbn.copulas.elliptical import Elliptical
from pymc_npbn.copulas.frank import Frank
from pymc_npbn.copulas.gaussian import Gaussian
from pymc_npbn.copulas.gumbel import Gumbel, Gumbel180
from pymc_npbn.copulas.joe import Joe, Joe180
from pymc_npbn.copulas.min_information import MinInformation
from pymc_npbn.copulas.student import Student

_BUILT_IN: list[type[Family]] = [
    Gaussian, Frank, Clayton, Clayton180, Gumbel, Gumbel180, Joe, Joe180, Student,
    Band, BandMixture, GeneralizedBand, MinInformation, Elliptical,
]  # fmt: skip
FAMILIES = {family.name: family for family in _BUILT_IN}


def get_family(copula: str | Family | type[Family], **options: Any) -> Family:
    """Look a family up by name; ``options`` are those of `Family.options`."""
    if isinstance(copula, Family):
        return copula
    if isinstance(copula, type) and issubclass(copula, Family):
        return copula(**options)
    if not isinstance(copula, str) or copula not in FAMILIES:
        raise ValueError(f"unknown copula {copula!r}; choose from {', '.join(FAMILIES)}")
    return FAMILIES[copula](**options)


__all__ = [
    "FAMILIES",
    "BandMixture",
    "Copula",
    "Family",
    "Gaussian",
    "GeneralizedBand",
    "Pair",
    "Student",
    "get_family",
]
