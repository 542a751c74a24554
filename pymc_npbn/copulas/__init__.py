"""Copula families, indexed by Spearman's correlation."""

from typing import Any

from pymc_npbn.copulas.band import Band, BandMixture, GeneralizedBand
from pymc_npbn.copulas.base import Family, Pair
from pymc_npbn.copulas.frank import Frank
from pymc_npbn.copulas.gaussian import Gaussian

FAMILIES: dict[str, type[Family]] = {
    family.name: family for family in [Gaussian, Frank, Band, BandMixture, GeneralizedBand]
}


def get_family(copula: str | Family, **options: Any) -> Family:
    """Look a family up by name; ``options`` are those of `Family.options`."""
    if isinstance(copula, Family):
        return copula
    if not isinstance(copula, str) or copula not in FAMILIES:
        raise ValueError(f"unknown copula {copula!r}; choose from {', '.join(FAMILIES)}")
    return FAMILIES[copula](**options)


__all__ = [
    "FAMILIES",
    "Band",
    "BandMixture",
    "Frank",
    "GeneralizedBand",
    "Family",
    "Gaussian",
    "Pair",
    "get_family",
]
