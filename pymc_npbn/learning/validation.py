"""Check a network's dependence against a table."""

from typing import Any

import numpy as np
import pandas as pd

from pymc_npbn.arguments import whole_number
from pymc_npbn.copulas import get_family
from pymc_npbn.engines.table import rows_of
from pymc_npbn.learning import matrices
from pymc_npbn.learning.hidden import observed_chain, redraw
from pymc_npbn.learning.matrices import Summary, d_calibration, log_determinant
from pymc_npbn.learning.observations import Observations, read, require_columns, table_of
from pymc_npbn.learning.report import Report
from pymc_npbn.learning.residuals import check_arcs, check_independences
from pymc_npbn.learning.saturated import saturate
from pymc_npbn.network import Network
from pymc_npbn.plan import Plan

_SWEEPS = 30
"""Of the sampler that carries hidden cells from the Gaussian copula's draws to the network's."""


def validate(
    net: Network,
    data: Any,
    *,
    level: float = 0.1,
    simulations: int | None = None,
    random_seed: Any = 0,
) -> Report:
    """Test a network's graph, correlations and families against data. Print the result.

    Only ranks are used, so the margins are not tested. Blanks, and the quantiles behind ordinal
    levels, are drawn once from the network given the rest of their row: if the network is true,
    the completed table is a sample from it.

    Parameters
    ----------
    net
        The network, from data or from experts.
    data
        A table with a column for each node that is not a function. Other columns are ignored.
    level
        How often a test may fail a true network. The default gives the field's 90% bands.
    simulations
        Tables drawn for each band: by default 20 / ``level``, which is also the least.
    random_seed
        For those draws.
    """
    if not isinstance(net, Network):
        raise TypeError(f"validate takes a Network and then the data, got {type(net).__name__}")
    if not 0.001 <= level <= 0.5:
        raise ValueError(f"level must lie between 0.001 and 0.5, got {level!r}")
    least = round(20 / level)
    count = least if simulations is None else whole_number("simulations", simulations, least)
    names = list(net.margins)
    frame = table_of(rows_of(net.graph, data))
    require_columns(frame.columns, names, "validate")
    observations = read(frame[names], (), net.margins)
    rows = observations.rows
    if len(names) < 2 or rows < len(names) + 3:
        raise ValueError(
            f"validate needs two or more nodes, and three more rows than nodes; got {len(names)} "
            f"nodes and {rows} rows"
        )
    bnrc = net.rank_correlation().loc[names, names].to_numpy()
    plan, rng = net.plan, np.random.default_rng(random_seed)
    seen, whole = Summary.of(observations.values), Summary.of(_completed(plan, observations, rng))

    tests = _gaussian_tests(whole, count, level, rng)
    simulated, semi_correlations = _network_tests(plan, names, whole, bnrc, count, level, rng)
    chain = observed_chain(plan, names, whole.scores)
    arcs = check_arcs(chain, observations, rng)
    independences = check_independences(chain, names)
    tests |= simulated
    tests["independences"] = _least(independences["p"], level)
    tests["arc correlations"] = _least(arcs["p_r"], level)
    tests["arc families"] = _least(arcs["p_family"], level)
    table = pd.DataFrame.from_dict(tests, "index", columns=["value", "lower", "upper", "p"])
    table = table.dropna(subset="p").assign(passed=lambda t: t["p"] > level)
    table["counts"] = plan.gaussian | ~table.index.str.startswith("Gaussian")

    ranks = {"erc": seen.erc, "nrc": seen.nrc, "bnrc": bnrc}
    usual = map(get_family, ["gaussian", "frank", "clayton", "gumbel"])
    return Report(
        **{key: pd.DataFrame(matrix, names, names) for key, matrix in ranks.items()},
        determinants=pd.Series({k.upper(): np.exp(log_determinant(m)) for k, m in ranks.items()}),
        tests=table,
        arcs=arcs,
        independences=independences,
        semi_correlations=semi_correlations,
        level=level,
        families=list(dict.fromkeys([*usual, *(arc.family for arc in net.arcs)])),
        scores=whole.scores,
        completed=bool(observations.levels) or bool(np.isnan(observations.values).any()),
    )


def _completed(plan: Plan, observations: Observations, rng: np.random.Generator) -> np.ndarray:
    completion = saturate(observations, rng, copies=1).completion
    redraw(plan, completion, rng, _SWEEPS)
    return completion.scores


def _against(value: float, draws: np.ndarray, level: float, fails: str) -> list[float]:
    """A statistic, the band in which it passes, and its Monte Carlo p-value."""
    below, above = (
        (1 + np.sum(side)) / (1 + len(draws)) for side in (draws <= value, draws >= value)
    )
    if fails == "low":
        return [value, np.quantile(draws, level), 1.0, below]
    if fails == "high":
        return [value, 0.0, np.quantile(draws, 1 - level), above]
    return [value, *np.quantile(draws, [level / 2, 1 - level / 2]), min(1.0, 2 * min(below, above))]


def _determinant(value: float, draws: np.ndarray, level: float) -> list[float]:
    """Compared as logarithms, since the determinant of a large matrix underflows."""
    *logs, p = _against(max(value, -1e9), np.maximum(draws, -1e9), level, "either")
    return [*np.exp(logs), p]


def _least(p: pd.Series, level: float) -> list[float]:
    """The least of many p-values, and Bonferroni's allowance for their number."""
    count = p.count()
    return [p.min(), level / count, 1.0, min(1.0, p.min() * count)] if count else [np.nan] * 4


def _gaussian_tests(
    whole: Summary, count: int, level: float, rng: np.random.Generator
) -> dict[str, list[float]]:
    def measure(table: Summary) -> tuple[float, float]:
        return log_determinant(table.erc), d_calibration(table.erc, table.nrc)

    tables = matrices.from_gaussian(whole.nrc, whole.scores.shape[1], count, rng)
    values, draws = measure(whole), np.array([measure(table) for table in tables]).T
    return {
        "Gaussian determinant": _determinant(values[0], draws[0], level),
        "Gaussian d-calibration": _against(values[1], draws[1], level, "low"),
    }


def _network_tests(
    plan: Plan,
    names: list[str],
    whole: Summary,
    bnrc: np.ndarray,
    count: int,
    level: float,
    rng: np.random.Generator,
) -> tuple[dict[str, list[float]], pd.DataFrame]:
    """The tests whose bands are simulated from the network, and the table of semi-correlations."""
    place = {name: k for k, name in enumerate(names)}
    ends = [[place[getattr(arc, end)] for arc in plan.graph.arcs] for end in ("parent", "child")]

    def measure(table: Summary) -> list[float]:
        tails = table.semi_correlations[:, ends[0], ends[1]].ravel()
        return [log_determinant(table.nrc), d_calibration(bnrc, table.nrc), *tails]

    measured, sums = [measure(whole)], np.zeros((2, *whole.semi_correlations.shape))
    for table in matrices.from_network(plan, names, whole.scores.shape[1], count, rng):
        measured.append(measure(table))
        sums += [np.nan_to_num(table.semi_correlations), np.isfinite(table.semi_correlations)]
    values = np.array(measured)
    tests = {
        "network determinant": _determinant(values[0, 0], values[1:, 0], level),
        "network d-calibration": _against(values[0, 1], values[1:, 1], level, "low"),
    }
    # The data are standardised along with the draws, so that all are exchangeable.
    tails = pd.DataFrame(values[:, 2:])
    gaps = ((tails - tails.mean()).abs() / tails.std()).max(axis=1).fillna(0.0).to_numpy()
    if gaps.any():
        tests["semi-correlations"] = _against(gaps[0], gaps[1:], level, "high")

    first, second = np.triu_indices(len(names), 1)
    expected = sums[0] / np.where(sums[1], sums[1], np.nan)
    labels = {"first": np.take(names, first), "second": np.take(names, second)}
    numbers = np.vstack([whole.semi_correlations, expected])[:, first, second]
    columns = dict(zip(["lower", "upper", "network_lower", "network_upper"], numbers, strict=True))
    return tests, pd.DataFrame(labels | columns)
