"""Decision support: scenarios side by side, and the nodes that matter most to a target."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pymc_npbn.arguments import whole_number
from pymc_npbn.engines.condition import Sampler, posterior
from pymc_npbn.engines.results import encoded_columns
from pymc_npbn.engines.updating.run import Run
from pymc_npbn.errors import about
from pymc_npbn.plan import Plan
from pymc_npbn.spec.evidence import Stated

type Columns = dict[str, np.ndarray]

_CHAINS = 4


@dataclass(frozen=True)
class Do:
    """In a scenario, a value that is imposed rather than observed: ``{"rest": Do(12)}``."""

    value: Any


def scenario_table(
    plan: Plan,
    scenarios: Mapping[str, Stated],
    targets: str | Iterable[str] | None,
    *,
    scale: str,
    quantiles: Sequence[float],
    draws: int,
    random_seed: Any,
    mcmc: Sampler | None,
) -> pd.DataFrame:
    """`Network.scenarios`."""
    levels = np.atleast_1d(np.asarray(quantiles, float))
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError(f"quantiles must lie in [0, 1], got {quantiles!r}")
    headings = ["mean", "sd", *(f"{100 * q:g}%" for q in levels)]
    rows: dict[str, dict[tuple[str, str], Any]] = {}
    for scenario, columns in _scenarios(plan, scenarios, targets, scale, draws, random_seed, mcmc):
        row = rows[scenario] = {}
        for name, x in columns.items():
            with about(f"scenario {scenario!r}"):
                _require_defined(name, x)
            # No interpolation, so that an ordinal node's quantiles are among its levels.
            points = np.quantile(x, levels, method="inverted_cdf")
            if scale == "units" and name in plan.graph.margins:
                points = plan.graph.margins[name].decode(points)
            moments = (x[0], 0.0) if (x == x[0]).all() else (x.mean(), x.std())
            row |= zip([(name, h) for h in headings], [*moments, *points], strict=True)
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("scenario")


def scenario_draws(
    plan: Plan,
    scenarios: Mapping[str, Stated],
    targets: str | Iterable[str] | None,
    *,
    scale: str,
    draws: int,
    random_seed: Any,
    mcmc: Sampler | None,
) -> dict[str, pd.DataFrame]:
    """`Network.scenario_draws`."""
    margins = plan.graph.margins if scale == "units" else {}
    return {
        scenario: pd.DataFrame(
            {name: margins[name].column(x) if name in margins else x for name, x in columns.items()}
        )
        for scenario, columns in _scenarios(
            plan, scenarios, targets, scale, draws, random_seed, mcmc
        )
    }


def _scenarios(
    plan: Plan,
    scenarios: Mapping[str, Stated],
    targets: str | Iterable[str] | None,
    scale: str,
    draws: int,
    random_seed: Any,
    mcmc: Sampler | None,
) -> Iterable[tuple[str, Columns]]:
    graph = plan.graph
    names = (
        graph.names if targets is None else [targets] if isinstance(targets, str) else [*targets]
    )
    graph.require(names)
    if scale not in ("units", "quantile"):
        raise ValueError(f"scale must be 'units' or 'quantile', got {scale!r}")
    if not isinstance(scenarios, Mapping) or not scenarios or not names:
        raise ValueError("give at least one target, and scenarios as {name: {node: value}}")
    rng, draws = np.random.default_rng(random_seed), whole_number("draws", draws, 2)
    prior = {}
    if scale == "quantile" and any(name in graph.functions for name in names):
        sample = _draws(plan.above(names), None, None, 5 * draws, rng, mcmc)
        prior = {name: np.sort(sample[name]) for name in names if name in graph.functions}

    def on_scale(name: str, x: np.ndarray) -> np.ndarray:
        if scale == "units":
            return x
        if name in graph.margins:
            return graph.margins[name].quantile(x).lower
        _require_defined(name, np.append(x, prior[name][-1]))
        below, up_to = prior[name].searchsorted(x, "left"), prior[name].searchsorted(x, "right")
        return (below + up_to) / (2 * len(prior[name]))

    for scenario, stated in scenarios.items():
        with about(f"scenario {scenario!r}"):
            given, do = split_scenario(stated)
            columns = _draws(plan.above([*names, *given, *do]), given, do, draws, rng, mcmc)
            scaled = {name: on_scale(name, columns[name]) for name in names}
        yield scenario, scaled


def split_scenario(stated: Stated) -> tuple[dict[str, Any], dict[str, Any]]:
    """A scenario's observations and its interventions."""
    if stated is None:
        return {}, {}
    if not hasattr(stated, "items"):
        raise TypeError(f"a scenario maps node names to values, got {stated!r}")
    do = {name: item.value for name, item in stated.items() if isinstance(item, Do)}
    return {name: item for name, item in stated.items() if name not in do}, do


def _draws(
    plan: Plan,
    given: Stated,
    do: Stated,
    count: int,
    rng: np.random.Generator,
    mcmc: Sampler | None,
) -> Columns:
    """Each node's encoded draws."""
    result, _ = posterior(
        plan, given, do, -(-count // _CHAINS), _CHAINS, None, Run(rng, True), mcmc
    )
    if not isinstance(result, dict):
        result = encoded_columns(plan.graph, result["posterior"])
    return {name: x[:count] for name, x in result.items()}


def _require_defined(name: str, x: np.ndarray) -> None:
    if share := np.isnan(x).mean():
        raise ValueError(f"node {name!r}: it is undefined (NaN) in {100 * share:.3g}% of the draws")


def influence(
    plan: Plan,
    target: str,
    *,
    given: Stated,
    do: Stated,
    draws: int,
    random_seed: Any,
    mcmc: Sampler | None,
) -> pd.DataFrame:
    """`Network.influence`."""
    plan.graph.require([target])
    draws = whole_number("draws", draws, 100)
    columns = _draws(plan, given, do, draws, np.random.default_rng(random_seed), mcmc)
    y = columns.pop(target)
    _require_defined(target, y)
    if not y.std() < np.inf or (y == y[0]).all():
        raise ValueError(f"node {target!r}: it has no finite variance to explain")
    centred, own_ranks, rows = y - y.mean(), _ranks(y), {}
    for name, x in columns.items():
        if np.isnan(x).any():
            rows[name] = np.nan, np.nan
        elif (x != x[0]).any():
            ranks = _ranks(x)
            rows[name] = np.corrcoef(ranks, own_ranks)[0, 1], _correlation_ratio(ranks, centred)
    table = pd.DataFrame(rows.values(), list(rows), ["rank_correlation", "correlation_ratio"])
    return table.rename_axis("node").sort_values("correlation_ratio", ascending=False)


def _ranks(x: np.ndarray) -> np.ndarray:
    """Midranks, as probabilities."""
    _, level, counts = np.unique(x, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - 0.5 * counts) / len(x))[level]


def _correlation_ratio(ranks: np.ndarray, centred: np.ndarray) -> float:
    """Analysis of variance on bins of equal width in normal scores, which resolve the tails."""
    scores = special.ndtri(ranks)
    bins = ((scores - scores.min()) * 0.5 * len(ranks) ** (1 / 3)).astype(int)
    counts, sums = np.bincount(bins), np.bincount(bins, centred)
    used, total = counts > 0, centred @ centred
    within = (total - (sums[used] ** 2 / counts[used]).sum()) / (len(ranks) - used.sum())
    return float(np.clip(1 - within * (len(ranks) - 1) / total, 0, 1))
