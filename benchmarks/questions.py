"""The other public functions at 5, 50 and 500 nodes, on networks that nothing was tuned to.

At 500 nodes `validate` and a non-Gaussian `learn` take minutes, and a picture is refused.
"""

import io
from functools import partial

from matplotlib.figure import Figure
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn import elicitation, plots

from .scaling import network, timed

SEED = {"random_seed": 1}


def queries(net):
    *_, second, last = net.nodes
    given = {name: npbn.Quantile(0.8) for name in net.nodes[-3::-10]}
    tails = dict.fromkeys([second, last], npbn.Interval(npbn.Quantile(0.999)))
    quiet = SEED | {"progressbar": False}
    yield "condition on a tenth of", partial(net.condition, given, **quiet)
    yield "condition on two tails of", partial(net.condition, tails, **quiet)
    yield "probability of two tails of", partial(net.probability, tails, **quiet)
    scenarios = {"seen": {"x1": 2.0}, "set": {"x1": npbn.Do(2.0)}}
    yield "scenarios of", partial(net.scenarios, scenarios, last, **SEED)
    yield "influence in", partial(net.influence, last, **SEED)
    yield "to_pymc of", partial(net.to_pymc, given)


def quantification(net, family):
    data, arc, small = net.sample(2000, 1), net.arcs[-1], len(net.nodes) <= 50
    yield "fit 2,000 rows of", partial(npbn.fit, data, net.arcs, family)
    if small or family == "gaussian":
        yield "learn from 2,000 rows of", partial(npbn.learn, data, copula=family)
    if small:
        yield "validate on 2,000 rows of", partial(npbn.validate, net, data)
    pair = net.nodes[-2:]
    yield "partial_correlation in", partial(npbn.partial_correlation, net, *pair, ["x0"])
    yield "conditional_correlation in", partial(npbn.conditional_correlation, net, *pair, {"x0": 1})
    yield "admissible_range in", partial(elicitation.admissible_range, net, arc.parent, arc.child)


def conversions(net):
    def picture():
        plots.network(net, ax=(figure := Figure()).subplots())
        figure.savefig(io.BytesIO())

    yield "to and from networkx,", lambda: npbn.from_networkx(npbn.to_networkx(net))
    if len(net.nodes) <= 50:
        yield "plot", picture


def jobs():
    for family in ("gaussian", "frank"):
        for size in (5, 50, 500):
            net = network(size, family, stats.gamma(2.5))
            for label, job in [*queries(net), *quantification(net, family), *conversions(net)]:
                yield timed(f"{label} {size} {family} nodes", job)
