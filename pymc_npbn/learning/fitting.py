"""Quantify a given graph from data."""

from typing import Any

import numpy as np
from scipy import special

from pymc_npbn.copulas.gaussian import rank_from_pearson
from pymc_npbn.margins import Empirical
from pymc_npbn.network import Network


def fit(data: Any, arcs: Any, copula: Any = "gaussian", ordinal: Any = ()) -> Network:
    """Fit a Gaussian network with empirical margins, by UniNet's estimator."""
    net = Network(copula)
    for name in data:
        net.add_node(name, Empirical(data[name]))
    pearson = special.ndtri(data.rank() / (len(data) + 1)).corr()
    for parent, child in arcs:
        net.add_arc(parent, child)
        names = [parent, child, *net.graph.arc(parent, child).given]
        precision = np.linalg.inv(pearson.loc[names, names])
        rho = -precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])
        net.set_arc(parent, child, float(rank_from_pearson(rho)))
    return net
