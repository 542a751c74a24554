"""The quantile function of a margin that has only a distribution function."""

import numpy as np

from pymc_npbn.margins.base import Margin, is_fixed
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.tape import Real, frozen, where


def invert(margin: Margin, u: Prob) -> Real:
    """Bisect a fixed number of times, so that it can be traced. Counts may reach 1e9."""
    reach, halvings = (22.0, 37) if margin.discrete else (700.0, 60)
    positive = is_fixed(margin.support[0]) and margin.support[0] == 0 and not margin.discrete
    spread = np.exp if positive else np.sinh
    y = 0.0
    for _ in range(halvings):
        reach /= 2
        found = margin.up_to(spread(y))
        y = y + where(found.lower * u.upper < u.lower * found.upper, reach, -reach)
    x = frozen(spread(y + reach))
    if margin.discrete:
        return np.floor(x)

    # The implicit function theorem: this term is zero, and has the quantile's derivatives.
    found = margin.up_to(x)
    miss = where(u.lower < 0.5, found.lower - u.lower, u.upper - found.upper)
    slope = frozen(np.exp(np.minimum(-margin.log_density(x), 700.0)))
    return x - (miss - frozen(miss)) * slope
