"""Quantify a given graph from data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pymc_npbn.copulas import Family, Gaussian, get_family
from pymc_npbn.errors import about
from pymc_npbn.learning.marginals import MarginChoices
from pymc_npbn.learning.observations import Observations, read, table_of
from pymc_npbn.learning.pairs import automatic_families
from pymc_npbn.learning.partial import fit_gaussian
from pymc_npbn.learning.saturated import Saturated, saturate
from pymc_npbn.learning.sequential import Ends, SequentialFit, copies_for
from pymc_npbn.margins import QuantileScale
from pymc_npbn.network import Network
from pymc_npbn.spec.graph import Arc, Graph


def fit(
    data: Any,
    arcs: Iterable[Any],
    copula: Any = "gaussian",
    ordinal: Any = "auto",
    margins: Any = "empirical",
    *,
    criterion: str = "bic",
    random_seed: Any = 0,
) -> Network:
    """Estimate the margins and the correlations of a graph from a table.

    Correlations come from ranks, so they do not depend on the margins chosen. Each arc has a
    ``standard_error``. Blanks may depend on the other columns, and no row is dropped for them.

    Parameters
    ----------
    data
        A table with one column per node. Columns that no arc names become unconnected nodes.
    arcs
        Pairs ``(parent, child)``. A child's parents are conditioned in the order listed.
    copula
        A family; a list of families from which to choose for each arc; ``"auto"`` to choose among
        the Gaussian, Frank and those with tail dependence; or a dict of any of these by
        ``(parent, child)``, where arcs left out are Gaussian.
    ordinal
        The columns that are levels of an underlying uniform, to which r then refers: a list, or a
        dict of each one's levels from low to high. ``"auto"`` takes booleans, ordered categoricals
        and numbers with at most 20 values that repeat. ``()`` takes none, as UniNet does.
    margins
        For all continuous columns, or in a dict by column: ``"empirical"``; ``"pareto_both"``,
        ``"pareto_lower"`` or ``"pareto_upper"`` to add generalized Pareto tails; a SciPy family
        or its name; or a function from the values to a margin. A dict may also hold finished
        margins, which are kept as they are.
    criterion
        ``"bic"`` or ``"aic"``, for choosing families.
    random_seed
        For the draws that stand in for blanks and for the quantiles behind ordinal levels.

    Examples
    --------
    >>> data = {"rain": [3, 1, 4, 9, 5, 2], "flow": [20, 14, 33, 51, 30, 11]}
    >>> round(fit(data, [("rain", "flow")]).arcs[0].r, 2)
    0.86
    """
    quantifier = Quantifier(data, copula, ordinal, margins, criterion, random_seed)
    return quantifier.network(pairs_of(arcs, "arcs"))


def pairs_of(arcs: Iterable[Any], option: str) -> list[Ends]:
    """Users' arcs as pairs of names."""
    pairs = []
    for arc in arcs:
        ends = (arc.parent, arc.child) if isinstance(arc, Arc) else arc
        if isinstance(ends, str) or not hasattr(ends, "__len__") or len(ends) != 2:
            raise ValueError(f"{option}: each must be a pair (parent, child), got {arc!r}")
        parent, child = map(str, ends)
        pairs.append((parent, child))
    return pairs


def skeleton(names: Sequence[str], pairs: Iterable[Ends], family: Any = "gaussian") -> Graph:
    """A graph without numbers. Building it finds cycles, repeats and unknown names."""
    graph = Graph(family)
    for name in names:
        graph.add_node(name, QuantileScale())
    for parent, child in pairs:
        graph.add_arc(parent, child, None)
    return graph


class Quantifier:
    """A table with the options of `fit`, all checked, ready to quantify a graph."""

    def __init__(
        self, data: Any, copula: Any, ordinal: Any, margins: Any, criterion: str, random_seed: Any
    ) -> None:
        if criterion not in ("aic", "bic"):
            raise ValueError(f"criterion must be 'aic' or 'bic', got {criterion!r}")
        by_arc = copula if isinstance(copula, Mapping) else {}
        self._default = [Gaussian()] if isinstance(copula, Mapping) else families_of(copula)
        self._by_arc: dict[Ends, list[Family]] = {}
        for ends, choice in zip(pairs_of(by_arc, "copula"), by_arc.values(), strict=True):
            with about(f"arc {ends[0]!r} -> {ends[1]!r}"):
                self._by_arc[ends] = families_of(choice)
        frame = table_of(data)
        self._margins = MarginChoices(margins, list(frame.columns))
        self.observations = read(frame, ordinal, self._margins.stated)
        self._price = 1.0 if criterion == "aic" else np.log(self.observations.rows) / 2
        self.rng = np.random.default_rng(random_seed)

    def network(self, pairs: Sequence[Ends], saturated: Saturated | None = None) -> Network:
        """Fit these arcs. ``saturated`` is the table's Gaussian fit, if it is already made."""
        observations = self.observations
        blank = skeleton(observations.names, pairs, self._default[0])
        for ends in self._by_arc:
            blank.arc(*ends)
        hiding = _checked(observations, blank)
        candidates = {ends: self._by_arc.get(ends, self._default) for ends in pairs}
        if all(families == [Gaussian()] for families in candidates.values()):
            saturated = saturated or saturate(hiding, self.rng)
            arcs, draws, memory = fit_gaussian(blank, saturated), saturated.draws, None
        else:
            saturated = saturate(hiding, self.rng, copies_for(observations.rows))
            sequential = SequentialFit(blank, candidates, self._price)
            arcs = sequential.run(saturated, self.rng)
            draws, memory = saturated.completion.scores, sequential.memory

        graph = Graph(blank.default_family)
        for k, name in enumerate(observations.names):
            graph.add_node(name, self._margins.margin(observations, k, draws[k]))
        fitted = {(arc.parent, arc.child): arc for arc in arcs}
        for arc in map(fitted.__getitem__, pairs):
            graph.add_arc(arc.parent, arc.child, arc.r, arc.family, arc.standard_error)
        return Network.from_graph(graph, memory)


def families_of(copula: Any) -> list[Family]:
    """The families that one ``copula`` option offers."""
    if isinstance(copula, str) and copula == "auto":
        return automatic_families()
    choices = copula if isinstance(copula, list | tuple) and copula else [copula]
    return [get_family(choice) for choice in choices]


def _checked(observations: Observations, graph: Graph) -> Observations:
    """Refuse arcs with too few rows. Leave a column no levels if no estimate depends on them."""
    present = dict(zip(observations.names, ~np.isnan(observations.values), strict=True))
    for arc in graph.arcs:
        rows = np.count_nonzero(present[arc.parent] & present[arc.child])
        if rows < (needed := 3 + len(arc.given)):
            raise ValueError(
                f"{arc.subject}: it needs at least {needed} rows that hold both columns, got {rows}"
            )
    if not all(map(np.all, present.values())):
        return observations
    joined = {name for arc in graph.arcs for name in (arc.parent, arc.child)}
    return replace(
        observations, levels={k: v for k, v in observations.levels.items() if k in joined}
    )
