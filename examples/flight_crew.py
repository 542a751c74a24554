"""Which policy best restores the alertness of a tired flight crew?

The graph and the four scenarios are those of Kurowicka and Cooke's "Distribution-free continuous
Bayesian belief nets". The eight correlations, the margins and the names workload, fitness and
load are illustrative: they are not the paper's.

Prints its results, and saves its pictures in ``examples/output`` or in a folder that you name.
"""

import sys
from pathlib import Path

import arviz as az
import matplotlib.pyplot as plt
import pymc as pm
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn import Quantile, plots

TIRED = {"sleep": Quantile(0.25), "duty": Quantile(0.8)}
POLICIES = {
    "tired crew": TIRED,
    "few night hours": TIRED | {"night": Quantile(0.1)},
    "long rest": TIRED | {"rest": Quantile(0.9)},
    "both policies": TIRED | {"night": Quantile(0.1), "rest": Quantile(0.9)},
}


def flight_crew():
    net = npbn.Network(copula="frank")
    net.add_node("workload")  # no margin: the quantile scale
    net.add_node("sleep", stats.norm(7, 1.2))  # hours
    net.add_node("fitness")
    net.add_node("duty", stats.gamma(9))  # hours
    net.add_node("rest", stats.lognorm(0.45, scale=2))  # hours
    net.add_node("load")
    net.add_node("night", stats.weibull_min(1.6, scale=3))  # hours
    net.add_node("alertness", stats.beta(5, 3, scale=100))  # a test score

    # Each rank correlation is conditional on the parents that the child already has.
    net.add_arc("sleep", "fitness", 0.9)
    net.add_arc("workload", "fitness", -0.9)
    net.add_arc("duty", "rest", 0.8)
    net.add_arc("duty", "load", 0.5)
    net.add_arc("rest", "load", -0.95)
    net.add_arc("load", "alertness", -0.8)
    net.add_arc("fitness", "alertness", 0.85)
    net.add_arc("night", "alertness", -0.4)
    return net


def main(output):
    output.mkdir(parents=True, exist_ok=True)
    net = flight_crew()
    print(net)

    print("\nAlertness after little sleep and before a long duty, as a quantile of its prior:\n")
    print(net.scenarios(POLICIES, ["alertness"], scale="quantile", random_seed=1).round(3))

    print("\nAgainst the arcs: what lies behind alertness at its 5th percentile?\n")
    given = {"alertness": Quantile(0.05)}
    with net.to_pymc(given):
        idata = pm.sample(chains=4, random_seed=1, progressbar=False)
    causes = [name for name in net.nodes if name not in given]
    print(az.summary(idata, var_names=causes))

    figure, (left, right) = plt.subplots(1, 2, figsize=(12.5, 4), width_ratios=[7, 4])
    figure.subplots_adjust(left=0.01, right=0.98, bottom=0.13, top=0.92, wspace=0.13)
    plots.network(net, idata, given=given, direction="right", ax=left)
    left.set_anchor("N")
    left.set_title("What lies behind low alertness?")
    plots.scenarios(net, POLICIES, "alertness", scale="quantile", ax=right)
    right.set_title("Which policy helps a tired crew?")
    figure.savefig(output / "flight_crew.png", dpi=130)
    traces = az.plot_trace(idata, var_names=causes, figure_kwargs={"layout": "constrained"})
    traces.savefig(output / "flight_crew_trace.png")
    print(f"\nSaved flight_crew.png and flight_crew_trace.png in {output}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "output")
