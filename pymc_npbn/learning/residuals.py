"""Checks along the chain of copulas: each arc's r and family, and each implied independence."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy import special

from pymc_npbn.copulas import Family, Gaussian
from pymc_npbn.copulas.gaussian import rank_from_pearson
from pymc_npbn.learning.observations import Observations
from pymc_npbn.learning.pairs import Estimate, Sample, automatic_families
from pymc_npbn.learning.partial import fit_gaussian
from pymc_npbn.learning.ranks import normal_scores
from pymc_npbn.learning.saturated import saturate
from pymc_npbn.learning.sequential import Ends
from pymc_npbn.plan import Chain
from pymc_npbn.plan.steps import Link
from pymc_npbn.spec.graph import Arc


def check_arcs(chain: Chain, observations: Observations, rng: np.random.Generator) -> pd.DataFrame:
    """Refit each arc that has a fixed r, in its own family and in the usual others."""
    links = [link for step in chain.plan.steps.values() for link in step.links]
    columns = "parent child given copula r r_data standard_error p_r best best_r gain p_family"
    blank = dict(zip(observations.names, np.isnan(observations.values), strict=True))
    refitted = {}
    graph = chain.plan.graph
    if all(
        isinstance(a.family, Gaussian) and isinstance(a.r, float) and abs(a.r) < 1
        for a in graph.arcs
    ):
        # As `fit` estimates them, so that a fault elsewhere is not blamed on a fitted r.
        refitted = {
            (a.parent, a.child): a for a in fit_gaussian(graph, saturate(observations, rng))
        }
    rows = [_check_arc(chain, link, blank, refitted) for link in links if link.pair is not None]
    return pd.DataFrame(rows, columns=columns.split())


def _check_arc(
    chain: Chain, link: Link, blank: Mapping[str, np.ndarray], refitted: Mapping[Ends, Arc]
) -> list:
    arc = link.arc
    assert arc is not None
    sample = Sample(chain.get(link.before).lower, chain.get(link.parent).lower)
    own, rows = sample.estimate(arc.family), len(sample.a)
    if known := refitted.get((arc.parent, arc.child)):
        r, error = known.r, known.standard_error
    else:
        r, error = own.r, sample.influence(arc.family, own.r).std() / np.sqrt(rows)
    if link.perfect:
        p_r = float(np.array_equal(np.argsort(sample.a), np.argsort(arc.r * sample.v)))
    else:
        distance = abs(np.arctanh(r) - np.arctanh(arc.r)) * (1 - r * r) / (error or 1e-12)
        p_r = 2 * special.stdtr(rows - 2, -distance)
    row = [arc.parent, arc.child, arc.given, repr(arc.family), arc.r, r, error, p_r]
    if link.perfect or not arc.family.smooth:  # rank noise puts a few rows outside a true band
        return [*row, None, np.nan, np.nan, np.nan]
    rivals = [family for family in automatic_families() if family != arc.family]
    best = _best(sample, own, rivals)
    # Under the true family, a rival's likelihood ratio has mean 1, so it exceeds t at most 1 / t
    # of the time.
    gain = best.log_likelihood - own.log_likelihood
    p_family = min(1.0, len(rivals) * np.exp(-gain))
    drawn = np.any([blank[name] for name in (arc.child, arc.parent, *arc.given)], axis=0)
    if p_family < 1 and drawn.any() and (~drawn).sum() > 50:
        # Drawn cells pull the choice towards the family that drew them.
        present = sample.only(~drawn)
        best = _best(present, present.estimate(best.family), rivals)
    return [*row, repr(best.family), best.r, gain, p_family]


def _best(sample: Sample, best: Estimate, rivals: Sequence[Family]) -> Estimate:
    for family in rivals:
        found = sample.estimate(family, best.log_likelihood)
        best = found if found.log_likelihood > best.log_likelihood else best
    return best


def check_independences(chain: Chain, names: Sequence[str]) -> pd.DataFrame:
    """Test each node against each other that is neither its parent nor its descendant.

    The graph says that the node's innovation is independent of them all. Each is cleared of its
    linear dependence on the parents, and the mean product is studentised (Shah and Peters, 2020).
    """
    plan, place = chain.plan, {name: k for k, name in enumerate(names)}
    scores = np.array([chain[name].score for name in names])
    scores -= scores.mean(axis=1, keepdims=True)
    rows = scores.shape[1]
    ancestry = np.eye(len(names), dtype=bool)
    for name, step in plan.steps.items():
        ancestry[place[name]] |= ancestry[[place[p] for p in step.parents]].any(axis=0)
    table = []
    for name, step in plan.steps.items():
        parents = [link.arc.parent for link in step.links if link.arc is not None]
        given = [place[parent] for parent in parents]
        others = np.setdiff1d(np.flatnonzero(~ancestry[:, place[name]]), given)
        if step.perfect_arc or not len(others):
            continue
        innovation = normal_scores(chain.innovation(name, chain[name]).score)
        cleared = np.vstack([innovation - innovation.mean(), scores[others]])
        basis = np.linalg.qr(scores[given].T)[0]
        cleared -= (cleared @ basis) @ basis.T
        own, rest = cleared[0], cleared[1:]
        total, squares = rest @ own, rest * rest
        with np.errstate(invalid="ignore", divide="ignore"):
            r = rank_from_pearson(total / np.sqrt(squares.sum(axis=1) * (own @ own)))
            z = total / np.sqrt(squares @ own**2 * rows / max(rows - len(given) - 1, 1))
        for k, found in zip(others, np.nan_to_num([r, z]).T, strict=True):
            table.append([name, names[k], tuple(parents), *found, 2 * special.ndtr(-abs(found[1]))])
    frame = pd.DataFrame(table, columns=["node", "other", "given", "r", "z", "p"])
    return frame.sort_values("r", key=abs, ascending=False, ignore_index=True)
