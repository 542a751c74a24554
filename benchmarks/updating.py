"""Updating and rare events, beside hand-written PyMC, PyBanshee and OpenTURNS."""

import json
from itertools import count

import arviz as az
import numpy as np
import openturns as ot
import pymc as pm
from py_banshee.sample_bn import generate_samples
from scipy import stats

import pymc_npbn as npbn

from .harness import CASES, Result, best, measure, once
from .pymc_nodes import CREW, crew_by_hand, frank_theta
from .rows import bridge

ARCS = CREW["arcs"]


def network(arcs, copula):
    net = npbn.Network(copula=copula)
    for name in dict.fromkeys(name for arc in arcs for name in arc[:2]):
        net.add_node(name)
    for arc in arcs:
        net.add_arc(*arc)
    return net


def per_effective_draw(job, names):
    """Seconds for the worst of these nodes, and the draws."""
    results = []
    seconds = once(lambda: results.append(job()))
    sizes = az.ess(results[0], var_names=names)
    return seconds / min(float(sizes[name]) for name in names), results[0].posterior


def flight_crew():
    """Both start from the arcs, so compilation is included."""
    names = ["workload", "sleep", "duty", "night"]
    thetas = [frank_theta(r) for _, _, r in ARCS]
    network(ARCS[:1], "frank").condition()  # loads the libraries, as importing PyMC has for it
    ours, draws = per_effective_draw(
        lambda: network(ARCS, "frank").condition({"alertness": 0.05}, random_seed=1), names
    )
    options = {"chains": 4, "cores": 1, "random_seed": 1, "progressbar": False}
    theirs, other = per_effective_draw(
        lambda: pm.sample(model=crew_by_hand(thetas), **options), names
    )
    assert all(abs(draws[name].mean() - other[name].mean()) < 0.04 for name in names)
    return Result("flight crew given alertness, per effective draw", ours, "PyMC", theirs, 100)


def bridge_intervals():
    data, arcs = bridge()
    ranges = {name: tuple(data[name].quantile([0.7, 1])) for name in data.columns[[3, 5, 7, 8, 9]]}
    if CASES:
        ranges = json.loads((CASES / "bridge" / "intervals.json").read_text())
    net, last = npbn.fit(data, arcs, ordinal=()), data.columns[-1]
    given = {name: npbn.Interval(*ends) for name, ends in ranges.items()}
    ours, draws = per_effective_draw(lambda: net.copy().condition(given, random_seed=1), [last])
    matrix, kept = net.rank_correlation().loc[data.columns, data.columns].to_numpy(), []

    def rejection():
        rows = generate_samples(matrix, 200_000, list(data), data)
        inside = np.all([rows[name].between(*ends) for name, ends in ranges.items()], axis=0)
        kept.extend(rows[last][inside])

    theirs = once(rejection) / len(kept)
    assert abs(np.mean(kept) - draws[last].mean()) < 5 * draws[last].std() / np.sqrt(len(kept))
    return Result("bridge given intervals, per effective draw", ours, "PyBanshee", theirs, 100)


def limit_state(loads, index):
    """A strength against the product of dependent loads, to a standard error of 1%.

    The peer finds the design point by FORM, and samples around it.
    """
    names, rho = [f"x{k}" for k in range(loads + 1)], 0.5
    matrix = np.eye(loads + 1)
    matrix[1:, 1:] = rho ** abs(np.subtract.outer(range(loads), range(loads)))
    factor = np.exp(index * 0.2 * np.sqrt(matrix.sum()))
    formula, seeds = f"{factor} * x0 - {' * '.join(names[1:])}", count()

    def ours():
        net = npbn.Network()
        for name in names:
            net.add_node(name, stats.lognorm(0.2))
        for k in range(1, loads):
            net.add_arc(names[k], names[k + 1], 6 / np.pi * np.arcsin(rho / 2))
        return lambda: net.probability(f"{formula} < 0", random_seed=next(seeds)).value

    copula = ot.NormalCopula(ot.CorrelationMatrix(matrix))
    joint = ot.JointDistribution([ot.LogNormal(0, 0.2)] * len(names), copula)
    margin = ot.CompositeRandomVector(ot.SymbolicFunction(names, [formula]), ot.RandomVector(joint))
    event = ot.ThresholdEvent(margin, ot.Less(), 0.0)

    def theirs():
        solver = ot.AbdoRackwitz()
        solver.setMaximumIterationNumber(1000)
        solver.setStartingPoint(joint.getMean())
        form = ot.FORM(solver, event)
        form.run()
        sampler = ot.PostAnalyticalImportanceSampling(form.getResult())
        sampler.setBlockSize(2000)
        sampler.setMaximumOuterSampling(10_000)
        sampler.setMaximumCoefficientOfVariation(0.01)
        sampler.run()
        return sampler.getResult().getProbabilityEstimate()

    truth = stats.norm.sf(index)
    np.testing.assert_allclose([ours()(), theirs()], truth, rtol=0.05)
    job = f"limit state of {len(names)} nodes, probability {truth:.0e}"
    return measure(job, ours(), "OpenTURNS", theirs)


def hidden_chain(length):
    arcs = [(f"h{k}", f"h{k + 1}", 0.8) for k in range(length - 1)]
    net = network(arcs + [(f"h{k}", f"y{k}", 0.9) for k in range(length)], "frank")
    given = net.sample(1, 1).iloc[0].filter(like="y").to_dict()

    def job():
        net.condition(given, random_seed=1, progressbar=False)

    return Result(f"4,000 draws given {length} observed leaves", first=once(job), ours=best(job))


def jobs():
    yield flight_crew()
    yield bridge_intervals()
    for loads, index in [(2, 1.645), (2, 6), (9, 4.75), (29, 4.75)]:
        yield limit_state(loads, index)
    yield hidden_chain(20)
    yield hidden_chain(60)
    causes = network([("root", f"c{k}", 0.6) for k in range(5)], "frank")
    event = {f"c{k}": npbn.Interval(0.999) for k in range(5)}
    yield measure("common cause, probability 8e-14", lambda: causes.probability(event))
