import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

from pymc_npbn.engines.updating.diagnostics import Tally, pareto_k, r_hat


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.9])
def test_pareto_k_recovers_the_shape(shape):
    weights = 3 + stats.genpareto(shape).rvs(5000, random_state=1)
    assert pareto_k(weights) == pytest.approx(shape, abs=0.07)


def test_r_hat_matches_arviz():
    draws = np.random.default_rng(1).normal(size=(3, 4, 200)) + 0.2 * np.arange(4)[:, None]
    assert r_hat(draws) == pytest.approx(array_stats.rhat(draws, method="split").max())


def test_a_tally_in_batches_equals_the_whole():
    logs = np.append(np.random.default_rng(1).normal(-900, 1, 4999), -np.inf)
    tally = Tally()
    for batch in np.split(np.sort(logs), 5):
        tally.add(batch)
    assert tally.log_mean == pytest.approx(special.logsumexp(logs) - np.log(5000))
    weights = np.exp(logs + 900)
    assert tally.relative_error == pytest.approx(stats.sem(weights, ddof=0) / weights.mean())


def test_heavy_tailed_weights_are_a_fault():
    light, heavy = Tally(), Tally()
    logs = np.log(stats.pareto(1).ppf((np.arange(100_000) + 0.5) / 100_000))
    light.add(0.2 * logs)
    heavy.add(0.75 * logs)
    assert light.fault() is None
    assert "Pareto k" in heavy.fault()
