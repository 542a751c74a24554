"""The engine of last resort: sample the PyMC model, for as long as its diagnostics need."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from arviz_stats.base import array_stats
from pymc.exceptions import SamplingError

from pymc_npbn.bayes.model import to_pymc
from pymc_npbn.engines.results import posterior_group
from pymc_npbn.errors import ConvergenceError
from pymc_npbn.plan import Plan
from pymc_npbn.spec.graph import variable_name

_LEAST_DRAWS, _LEAST_CHAINS = 1000, 2
"""Fewer would not tell an R-hat of 1.01 from noise."""
_THINNING = 8
"""How much longer the second attempt runs."""


def draw_posterior(
    plan: Plan,
    given: Mapping[str, Any] | None,
    *,
    do: Mapping[str, Any] | None = None,
    draws: int = 1000,
    chains: int = 4,
    random_seed: Any = None,
    progressbar: bool = True,
) -> xr.DataTree:
    """Draw each node given evidence, in its own units, by `pymc.sample`.

    Raises
    ------
    ConvergenceError
        If chains disagree or diverge, also on a longer and more careful run.
    """
    with pm.Model(model=None) as model:  # apart from any model that the caller has open
        to_pymc(plan, given, do=do)
    length, runs = max(draws, _LEAST_DRAWS), max(chains, _LEAST_CHAINS)
    if model.free_RVs:
        tree = _sample(model, length, runs, np.random.default_rng(random_seed), progressbar)
        tree = tree.isel(chain=slice(chains), draw=slice(draws), missing_dims="ignore")
        drawn = tree["posterior"].to_dataset()
    else:
        tree, drawn = xr.DataTree(), xr.Dataset()

    columns = {}
    for name in plan.graph.names:
        if (key := variable_name(name)) in drawn:
            columns[name] = drawn[key].to_numpy()
        else:
            (constant,) = model.replace_rvs_by_values([model[key]])
            columns[name] = np.full((chains, draws), constant.eval(mode="FAST_COMPILE"))
    groups = {"posterior": posterior_group(plan.graph, columns, chains, drawn.attrs)}
    if "sample_stats" in tree:
        stats = tree["sample_stats"].to_dataset()
        groups["sample_stats"] = stats.assign_coords(chain=range(chains), draw=range(draws))
    return xr.DataTree.from_dict(groups)


def _sample(
    model: pm.Model, draws: int, chains: int, rng: np.random.Generator, progressbar: bool
) -> xr.DataTree:
    options: dict[str, Any] = {}
    for thin in (1, _THINNING):
        try:
            tree = pm.sample(
                draws * thin,
                chains=chains,
                cores=1,  # worker processes would rerun a script that has no main guard
                model=model,
                random_seed=rng,
                progressbar=progressbar,
                quiet=not progressbar,
                compute_convergence_checks=False,
                **options,
            )
        except SamplingError as error:
            raise ConvergenceError(str(error)) from error
        stats = tree["sample_stats"]
        divergences = int(stats["diverging"].sum()) if "diverging" in stats else 0
        tree = tree.isel(draw=slice(None, None, thin), missing_dims="ignore")
        r_hats = {rv.name: _r_hat(tree["posterior"][rv.name].to_numpy()) for rv in model.free_RVs}
        worst = max(r_hats, key=r_hats.__getitem__)
        if r_hats[worst] < 1.01 and not divergences:
            return tree
        options = {"tune": 2000} | ({"target_accept": 0.99} if divergences else {})
    raise ConvergenceError(
        f"R-hat of {worst!r} is {r_hats[worst]:.3f}, with {divergences} divergences"
    )


def _r_hat(draws: np.ndarray) -> float:
    """Infinite for chains that never moved."""
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(array_stats.rhat(draws), nan=np.inf))
