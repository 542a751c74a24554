"""Partial and conditional correlations, of data and of a network."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pymc_npbn.copulas.gaussian import pearson_from_rank, rank_from_pearson
from pymc_npbn.errors import about
from pymc_npbn.learning.observations import Observations, read, require_columns, table_of
from pymc_npbn.learning.partial import factor, partial_correlations
from pymc_npbn.learning.ranks import midranks
from pymc_npbn.learning.saturated import saturate
from pymc_npbn.network import Network
from pymc_npbn.spec.evidence import Interval, Point, Quantile, resolve

_DRAWS = 200_000
"""For a network's correlation that has no closed form: a standard error of about 0.002."""


def partial_correlation(
    source: Any,
    first: str,
    second: str,
    given: Sequence[str] | str = (),
    *,
    method: str = "rank",
    ordinal: Any = "auto",
    random_seed: Any = 0,
) -> float:
    """The correlation of two variables with the linear effect of others taken out.

    Parameters
    ----------
    source
        A table or a `Network`.
    first, second, given
        Columns or nodes.
    method
        ``"rank"`` works on normal scores and converts the result to a rank correlation. Of data,
        it is the r that `fit` gives a Gaussian arc; of a Gaussian network, it is the conditional
        rank correlation. ``"pearson"`` works on the values, in the rows that hold them all.
    ordinal, random_seed
        As for `fit`.
    """
    names = _checked(
        source, [*([given] if isinstance(given, str) else given), first, second], method
    )
    if method == "rank" and isinstance(source, Network):
        pearson = pearson_from_rank(source.rank_correlation().loc[names, names].to_numpy())
    elif method == "rank":
        observations = read(table_of(source)[names], _among(ordinal, names, source), {})
        pearson = saturate(observations, np.random.default_rng(random_seed)).pearson
    else:
        if isinstance(source, Network):
            source = source.sample(_DRAWS, random_seed=random_seed)
        pearson = np.corrcoef(_complete_rows(read(table_of(source)[names], (), {})))
    rho = partial_correlations(factor(pearson, names))[-1] if names[2:] else pearson[0, 1]
    return float(rank_from_pearson(rho) if method == "rank" else rho)


def conditional_correlation(
    source: Any,
    first: str,
    second: str,
    given: Mapping[str, Any] | None = None,
    *,
    method: str = "rank",
    random_seed: Any = 0,
) -> float:
    """The correlation of two variables where others have stated values.

    Parameters
    ----------
    source
        A table, whose matching rows are used, or a `Network`, which is conditioned. A Gaussian
        network's rank correlation given values is exact; others come from 200,000 draws.
    first, second
        Columns or nodes.
    given
        Evidence by name, as for `Network.condition`: values, `Quantile` or `Interval`.
    method
        ``"rank"`` (Spearman's) or ``"pearson"``.
    random_seed
        For a network's draws.

    Examples
    --------
    >>> lake = {
    ...     "temperature": [6.1, 6.8, 6.3, 6.1, 7.0, 6.1, 6.2],
    ...     "chlorophyll": [7.1, 8.3, 7.7, 7.6, 11.3, 10.1, 8.2],
    ...     "oxygen": [10.4, 8.5, 8.3, 11.1, 12.0, 11.9, 10.6],
    ... }
    >>> given = {"temperature": 6.1}
    >>> round(conditional_correlation(lake, "chlorophyll", "oxygen", given, method="pearson"), 4)
    0.9464
    """
    given = {} if given is None else given
    if not isinstance(given, Mapping):
        raise TypeError("given must map names to values; for names alone use partial_correlation")
    _checked(source, [first, second], method)
    if isinstance(source, Network):
        evidence, margins = resolve(source.graph, given), source.margins
        smooth = all(name in margins and not margins[name].discrete for name in (first, second))
        points = all(isinstance(item, Point) for item in evidence.values())
        if method == "rank" and source.plan.gaussian and smooth and points:
            return partial_correlation(source, first, second, list(evidence))
        options: dict[str, Any] = {"draws": _DRAWS, "random_seed": random_seed}
        frame = source.scenario_draws({"given": given}, [first, second], **options)["given"]
        stated = {name: margins[name] for name in frame if name in margins}
    else:
        frame, stated = table_of(source), {}
        require_columns(frame.columns, given, "given")
        matching = np.ones(len(frame), bool)
        for name, item in given.items():
            with about(f"column {name!r}"):
                matching &= _matches(frame[name], item).to_numpy(bool, na_value=False)
        if matching.sum() < 3:
            raise ValueError(
                f"given: {matching.sum()} rows match {dict(given)}, and a correlation needs 3; "
                "widen the values to an Interval"
            )
        frame = frame.loc[matching, [first, second]]
    values = _complete_rows(read(frame, (), stated if method == "rank" else {}))
    return float(np.corrcoef([midranks(x) if method == "rank" else x for x in values])[0, 1])


def _checked(source: Any, names: list[str], method: str) -> list[str]:
    if method not in ("rank", "pearson"):
        raise ValueError(f"method must be 'rank' or 'pearson', got {method!r}")
    if isinstance(source, Network):
        source.graph.require(names)
    else:
        require_columns(table_of(source).columns, names, "correlation")
    if len(set(names)) < len(names):
        raise ValueError(f"{max(names, key=names.count)!r} is named more than once")
    return names


def _among(ordinal: Any, names: list[str], source: Any) -> Any:
    """The ``ordinal`` option without the table's columns that take no part."""
    unused = set(table_of(source).columns) - set(names)
    if isinstance(ordinal, Mapping):
        return {name: levels for name, levels in ordinal.items() if name not in unused}
    return ordinal if isinstance(ordinal, str) else [k for k in ordinal if k not in unused]


def _complete_rows(observations: Observations) -> np.ndarray:
    values = observations.values[:, ~np.isnan(observations.values).any(axis=0)]
    if values.shape[1] < 3 or not np.ptp(values, axis=1).all():
        raise ValueError(f"columns {observations.names}: too few differing rows hold them all")
    return values


def _matches(column: pd.Series, item: Any) -> pd.Series:
    def value(bound: Any) -> Any:
        if not isinstance(bound, Quantile):
            return bound
        present = column.dropna().sort_values()
        return present.iloc[round(bound.q * (len(present) - 1))]

    if not isinstance(item, Interval):
        return column == value(item)
    inside = column.notna()
    if item.lower is not None:
        inside &= column >= value(item.lower)
    if item.upper is not None:
        inside &= column <= value(item.upper)
    return inside
