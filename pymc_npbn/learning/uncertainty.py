"""By how much hidden cells widen the standard errors.

Let W be the covariance of the estimates' influence functions in a complete table, and O that of
their means given what was observed. The estimates' covariance is then W O^-1 W (Louis, 1982).
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from pymc_npbn.learning.completion import Completion
from pymc_npbn.spec.graph import Arc

_MOST_TOGETHER = 300
_LEAST_SHARE = 0.005


def widened(
    arcs: Sequence[Arc],
    influences: Mapping[str, np.ndarray],
    completion: Completion,
    draws: np.ndarray,
) -> list[Arc]:
    """The arcs, with a complete table's standard errors turned into this table's.

    ``draws`` are several completions of the table, and ``influences`` holds, by child and in the
    order of ``arcs``, each of their rows' influence on each arc.
    """
    if not (arcs and completion.hidden):
        return list(arcs)
    errors = np.array([arc.standard_error for arc in arcs])
    errors *= _factors(arcs, influences, completion, draws)
    return [
        replace(arc, standard_error=min(error, 1.0))
        for arc, error in zip(arcs, errors.tolist(), strict=True)
    ]


def _factors(
    arcs: Sequence[Arc],
    influences: Mapping[str, np.ndarray],
    completion: Completion,
    draws: np.ndarray,
) -> np.ndarray:
    names, rows = completion.observations.names, completion.observations.rows
    place = {name: k for k, name in enumerate(names)}
    touched = [{place[name] for name in (arc.child, arc.parent, *arc.given)} for arc in arcs]
    features = list(influences.values())
    # The margins are unknown too. Their scores' location and scale stand in for them.
    for k in sorted(set().union(*touched)):
        powers = (1,) if len(completion.cuts.get(k, ())) == 3 else (1, 2)
        features += [draws[k] ** power for power in powers]
        touched += [{k}] * len(powers)
    whole, observed = _moments(np.vstack(features), rows)

    room = min(rows // 8, _MOST_TOGETHER)
    if len(touched) <= room:
        return _louis(whole, observed)[: len(arcs)]
    # So many estimates cannot be told apart in these rows: take each child's with those closest.
    factors, start = [], 0
    for block in influences.values():
        own = list(range(start, start + len(block)))
        start += len(block)
        hidden = touched[own[-1]] & completion.hidden.keys()
        near = [k for k in range(len(touched)) if touched[k] & hidden and k not in own][::-1]
        chosen = np.ix_(*[own + near[: max(room - len(own), 2 * len(hidden))]] * 2)
        factors.append(_louis(whole[chosen], observed[chosen])[: len(own)])
    return np.concatenate(factors)


def _moments(features: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """W and O, standardised. Products across two completions of a row estimate O."""
    features -= features.mean(axis=1, keepdims=True)
    copies = features.shape[1] // rows
    whole = features @ features.T / features.shape[1]
    means = features.reshape(len(features), copies, rows).mean(axis=1)
    observed = (copies * (means @ means.T) / rows - whole) / (copies - 1)
    spread = np.sqrt(np.maximum(whole.diagonal(), 1e-100))
    return whole / np.outer(spread, spread), observed / np.outer(spread, spread)


def _louis(whole: np.ndarray, observed: np.ndarray) -> np.ndarray:
    sizes, axes = np.linalg.eigh(whole)
    keep = sizes > 1e-10
    whiten = axes[:, keep] / np.sqrt(sizes[keep])
    shares, turn = np.linalg.eigh(whiten.T @ observed @ whiten)
    weights = (whole @ whiten @ turn) ** 2 + 1e-300
    return np.sqrt(weights @ (1 / np.clip(abs(shares), _LEAST_SHARE, 1)) / weights.sum(axis=1))
