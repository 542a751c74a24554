"""Pictures of networks and their results, in Matplotlib.

Each function draws on ``ax``, or else in a new pyplot figure, and returns what it drew on.
"""

from pymc_npbn.plots.decisions import cobweb, influence, scenarios
from pymc_npbn.plots.dependence import copula, rank_matrices
from pymc_npbn.plots.diagram import network, notebook_png
from pymc_npbn.plots.trees import vine

__all__ = [
    "cobweb",
    "copula",
    "influence",
    "network",
    "notebook_png",
    "rank_matrices",
    "scenarios",
    "vine",
]
