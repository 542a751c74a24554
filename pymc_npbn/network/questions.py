"""The questions that a network answers. Engines are imported on first use, to start quickly."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import pandas as pd

from pymc_npbn.engines import density, forward
from pymc_npbn.network.editing import Editable
from pymc_npbn.plan import Plan
from pymc_npbn.plan.accuracy import accuracy_table
from pymc_npbn.spec.evidence import Stated

if TYPE_CHECKING:
    from pymc import Model
    from xarray import DataTree

    from pymc_npbn.engines.probability import Probability

_QUANTILES = (0.05, 0.5, 0.95)


class Network(Editable):
    """A non-parametric Bayesian network.

    Parameters
    ----------
    copula
        The family of the arcs that name none.

    Examples
    --------
    >>> net = Network(copula="gaussian")
    >>> net.add_node("sleep")
    >>> net.add_node("fitness")
    >>> net.add_arc("sleep", "fitness", 0.9)
    >>> net.sample(1000, random_seed=1).shape
    (1000, 2)
    """

    def _fixed_plan(self) -> Plan:
        self.plan.require_fixed()
        return self.plan

    def accuracy(self) -> pd.DataFrame:
        """Say for each arc how its parent conditional is computed, and how well.

        Returns
        -------
        DataFrame
            By (parent, child): the ``method``, whether it is ``exact``, the measured
            root-mean-square ``error`` of the conditional quantile, and ``error_in_r``, by which
            the arc's realised correlation may differ from its r.
        """
        return accuracy_table(self.plan)

    def sample(
        self,
        n: int,
        random_seed: Any = None,
        *,
        threads: int | None = None,
        partitions: int | None = None,
    ) -> pd.DataFrame:
        """Draw rows from the network.

        Parameters
        ----------
        n
            The number of rows.
        random_seed
            An integer or a NumPy ``Generator``. The same seed gives the same rows, and a smaller
            sample is the start of a larger one.
        threads
            By default a large sample uses all cores.
        partitions
            Return a lazy Dask frame of the same rows, in this many partitions.

        Returns
        -------
        pandas.DataFrame
            One column per node, in the order added. Labels are ordered categoricals.
        """
        return forward.sample(
            self._fixed_plan(), n, random_seed, threads=threads, partitions=partitions
        )

    def sample_chunks(
        self,
        n: int,
        random_seed: Any = None,
        rows: int | None = None,
        *,
        threads: int | None = None,
    ) -> Iterator[pd.DataFrame]:
        """Draw the rows of `sample` a frame at a time, so that they need not fit in memory.

        Parameters
        ----------
        n, random_seed, threads
            As for `sample`.
        rows
            Rows per frame. The default keeps a frame near 16 MB.
        """
        return forward.sample_chunks(self._fixed_plan(), n, random_seed, rows, threads=threads)

    def logpdf(self, rows: Any, *, tolerance: float = 1e-3, threads: int | None = None) -> Any:
        """The joint log-density of each row, in the nodes' units.

        An ordinal level contributes its probability, so the result is the proper mixed density. A
        blank cell is integrated out. A value outside its margin's support gives -inf.

        Parameters
        ----------
        rows
            A DataFrame, dict or Series with every random node, matched by name; other columns are
            ignored. Or an array, with the nodes in the order added. Or a Dask frame.
        tolerance
            Where ordinal parents or blanks need an integral: the error allowed in the log-density,
            for each node that is integrated over.
        threads
            By default a large table uses all cores.

        Returns
        -------
        numpy.ndarray
            One number per row. For a Dask frame, a lazy Series.
        """
        return density.logpdf(self._fixed_plan(), rows, tolerance=tolerance, threads=threads)

    def rank_correlation(
        self, *, tolerance: float | None = None, threads: int | None = None
    ) -> pd.DataFrame:
        """Spearman's correlation of each pair of nodes, in the order added.

        Margins play no part: for an ordinal node it is that of the underlying uniform. A functional
        node is ranked by its values. Entries without a closed form come from fixed Sobol points.

        Parameters
        ----------
        tolerance
            The standard error allowed in those entries. By default it is 0.0001 for a small
            network, and grows with the number of nodes to at most 0.005.
        threads
            By default a large job uses all cores.

        Returns
        -------
        pandas.DataFrame
            Its ``attrs["standard_error"]`` is the largest measured, and 0 if all are exact.
        """
        from pymc_npbn.engines.correlation import rank_correlation

        return rank_correlation(self._fixed_plan(), tolerance=tolerance, threads=threads)

    def predict(
        self,
        rows: Any,
        targets: str | Sequence[str] | None = None,
        *,
        quantiles: Sequence[float] = _QUANTILES,
        tolerance: float = 0.01,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """The mean and quantiles of other nodes, with each row as its own evidence.

        The result is deterministic, and a row's does not depend on the other rows.

        Parameters
        ----------
        rows
            A DataFrame, dict or Series whose columns are nodes, or a Dask frame. Blanks are
            unobserved.
        targets
            The nodes to predict; by default all that some row does not give. Where a row gives a
            target, that value is the prediction: drop the column to predict it from the others.
        quantiles
            The probabilities to report.
        tolerance
            Where there is no closed form, the standard error allowed in a mean, as a share of the
            target's standard deviation. The default is as good as 10,000 independent draws.
        threads
            By default a large job uses all cores.

        Returns
        -------
        pandas.DataFrame
            With the rows' index. ``result[target]`` has the columns ``mean``, ``5%``, ``50%`` and
            ``95%``. If some column has an empirical margin, ``result["beyond_range"]`` is True in
            the rows where a value lay beyond that margin's range and took the extreme rank.
        """
        from pymc_npbn.engines.predict import predict

        return predict(
            self._fixed_plan(),
            rows,
            targets,
            quantiles=quantiles,
            tolerance=tolerance,
            threads=threads,
            mcmc=_mcmc,
        )

    def condition(
        self,
        given: Stated = None,
        *,
        do: Stated = None,
        draws: int = 1000,
        chains: int = 4,
        method: str | None = None,
        random_seed: Any = None,
        progressbar: bool = True,
    ) -> "DataTree":
        """Draw from the network given evidence.

        Parameters
        ----------
        given
            By node: a value, a level, a `Quantile` or an `Interval`. A functional node takes an
            `Interval`, True or False.
        do
            Interventions, stated in the same way. They change a node's descendants only.
        draws, chains
            The draws in each chain, and the number of chains, which are independent runs.
        method
            Force ``"exact"``, ``"gaussian"``, ``"importance"``, ``"smc"`` or ``"mcmc"``. By default
            they are tried in this order until one passes its diagnostics.
        random_seed
            An integer or a NumPy ``Generator``.
        progressbar
            Whether a run of more than a few seconds shows its progress.

        Returns
        -------
        xarray.DataTree
            Its ``posterior`` has one (chain, draw) variable per node, in the node's units.
            ``posterior.attrs["method"]`` is the engine that was used.

        Raises
        ------
        ValueError
            If the evidence has probability zero.
        ConvergenceError
            If no engine passes its diagnostics.
        """
        from pymc_npbn.engines.condition import condition

        return condition(
            self._fixed_plan(),
            given,
            do=do,
            draws=draws,
            chains=chains,
            method=method,
            random_seed=random_seed,
            progressbar=progressbar,
            mcmc=_mcmc,
        )

    def probability(
        self,
        event: Mapping[str, Any] | str,
        given: Stated = None,
        *,
        do: Stated = None,
        rtol: float = 0.01,
        random_seed: Any = None,
        progressbar: bool = True,
    ) -> "Probability":
        """The probability of an event given evidence.

        Parameters
        ----------
        event
            By node, an `Interval`, a level, or True or False for a functional node, all of which
            must hold. Or a condition as a formula, such as ``"load > strength"``.
        given, do
            Evidence and interventions, as for `condition`.
        rtol
            The largest standard error, as a share of the probability.
        random_seed
            An integer or a NumPy ``Generator``.
        progressbar
            Whether a run of more than a few seconds shows its progress.

        Raises
        ------
        ValueError
            If the evidence has probability zero.
        ConvergenceError
            If ``rtol`` cannot be met.
        """
        from pymc_npbn.engines.probability import probability

        return probability(
            self._fixed_plan(),
            event,
            given,
            do=do,
            rtol=rtol,
            random_seed=random_seed,
            progressbar=progressbar,
        )

    def scenarios(
        self,
        scenarios: Mapping[str, Stated],
        targets: str | Iterable[str] | None = None,
        *,
        scale: str = "units",
        quantiles: Sequence[float] = _QUANTILES,
        draws: int = 20_000,
        random_seed: Any = None,
    ) -> pd.DataFrame:
        """Compare named scenarios.

        Parameters
        ----------
        scenarios
            Evidence by scenario name; ``{}`` is the network as it stands. Wrap a value in `Do` to
            make it an intervention.
        targets
            The nodes to summarise, by default all.
        scale
            ``"units"``, or ``"quantile"`` for the place in the node's prior distribution.
        quantiles
            Those to report.
        draws
            Per scenario.

        Returns
        -------
        pandas.DataFrame
            A row per scenario. ``table[target]`` has the columns mean, sd, 5%, 50% and 95%. For a
            node with labels, the quantiles are labels and the mean is of their positions.
        """
        from pymc_npbn.engines.decision import scenario_table

        return scenario_table(
            self._fixed_plan(),
            scenarios,
            targets,
            scale=scale,
            quantiles=quantiles,
            draws=draws,
            random_seed=random_seed,
            mcmc=_mcmc,
        )

    def scenario_draws(
        self,
        scenarios: Mapping[str, Stated],
        targets: str | Iterable[str] | None = None,
        *,
        scale: str = "units",
        draws: int = 10_000,
        random_seed: Any = None,
    ) -> dict[str, pd.DataFrame]:
        """The draws behind `scenarios`: by scenario, a frame with a column per target."""
        from pymc_npbn.engines.decision import scenario_draws

        return scenario_draws(
            self._fixed_plan(),
            scenarios,
            targets,
            scale=scale,
            draws=draws,
            random_seed=random_seed,
            mcmc=_mcmc,
        )

    def influence(
        self,
        target: str,
        *,
        given: Stated = None,
        do: Stated = None,
        draws: int = 40_000,
        random_seed: Any = None,
    ) -> pd.DataFrame:
        """Rank the nodes by their influence on a target.

        Parameters
        ----------
        given, do
            Evidence and interventions, as for `condition`. Nodes that they fix are left out.
        draws
            The errors of both measures are about ``1 / sqrt(draws)``.

        Returns
        -------
        pandas.DataFrame
            A row per node, largest ``correlation_ratio`` first. That is Var(E[target | node]) /
            Var(target): the share of the variance that knowing the node would remove, whatever the
            shape of the dependence. ``rank_correlation`` is Spearman's, which gives the direction.
        """
        from pymc_npbn.engines.decision import influence

        return influence(
            self._fixed_plan(),
            target,
            given=given,
            do=do,
            draws=draws,
            random_seed=random_seed,
            mcmc=_mcmc,
        )

    def to_pymc(
        self,
        given: Stated = None,
        *,
        do: Stated = None,
        name: str = "",
        shape: int | Sequence[int] | None = None,
        dims: str | Sequence[str] | None = None,
    ) -> "Model":
        """Build a PyMC model with one named variable per node, or add them to the open model.

        Parameters
        ----------
        given
            Evidence by node: a value, a `Quantile` or an `Interval`.
        do
            Interventions, stated in the same way. They cut the arcs into their nodes.
        name
            A prefix for the variables, which are then called ``name::node``.
        shape, dims
            Make each node an array of independent cases. By default the nodes take the shape of the
            network's random parameters, so they are scalars unless those vary by row.

        Returns
        -------
        pymc.Model
            A new model, the open one, or with ``name`` a model nested in the open one.
        """
        from pymc_npbn.bayes.model import to_pymc

        return to_pymc(self.plan, given, do=do, name=name, shape=shape, dims=dims)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the network to a JSON file, atomically."""
        from pymc_npbn.storage import write_graph

        write_graph(self._graph, path)

    def _repr_png_(self) -> bytes | None:
        from pymc_npbn.plots import notebook_png

        return notebook_png(self)


def _mcmc(*arguments: Any, **options: Any) -> Any:
    from pymc_npbn.bayes.sampling import draw_posterior

    return draw_posterior(*arguments, **options)
