import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn.copulas import FAMILIES


@pytest.fixture
def mixed():
    net = npbn.Network("frank")
    net.add_node("damage", npbn.Ordinal(["none", "light", "severe"], [0.7, 0.2, 0.1]))
    net.add_node("load", stats.gumbel_r(10, 2))
    net.add_function("twice", "2 * load")
    net.add_node("cracks", stats.poisson(3))
    net.add_node("open", npbn.Ordinal([False, True], [0.25, 0.75]))
    net.add_function("cost", lambda twice, cracks: np.cumprod([twice, cracks], axis=0)[-1])
    net.add_arc("load", "damage", 0.7)
    net.add_arc("damage", "cracks", 0.5)
    return net


def test_columns_follow_the_nodes_and_their_margins(mixed):
    rows = mixed.sample(40_000, 1)
    assert list(rows) == mixed.nodes
    assert rows.damage.dtype == pd.CategoricalDtype(["none", "light", "severe"], ordered=True)
    assert [rows[name].dtype.kind for name in ("load", "cracks", "open")] == ["f", "i", "b"]
    assert (rows.damage > "none").mean() == pytest.approx(0.3, abs=0.01)
    assert stats.kstest(rows.load, stats.gumbel_r(10, 2).cdf).pvalue > 0.01
    np.testing.assert_allclose(rows.cost, 2 * rows.load * rows.cracks)


@pytest.mark.parametrize("copula", FAMILIES)
@pytest.mark.parametrize("r", [0.6, -0.5])
def test_spearman_is_r(build, copula, r):
    rows = build([("a", "b", r)], copula).sample(200_000, 1)
    assert np.corrcoef(rows.a, rows.b)[0, 1] == pytest.approx(r, abs=0.006)


def test_a_seed_gives_the_same_rows_however_the_work_is_split(mixed, flight_crew):
    for net in (mixed, flight_crew()):
        whole = net.sample(70_001, 5, threads=1)
        pd.testing.assert_frame_equal(net.sample(70_001, 5, threads=3), whole, check_exact=True)
        for rows in (9_999, None):
            chunks = pd.concat(net.sample_chunks(70_001, 5, rows))
            pd.testing.assert_frame_equal(chunks, whole, check_exact=True)
        pd.testing.assert_frame_equal(net.sample(3, 5), whole[:3], check_exact=True)


@pytest.mark.parametrize("n", [10, 20_000])
def test_a_generator_goes_on_where_it_stopped(flight_crew, n):
    net, rng = flight_crew(), np.random.default_rng(3)
    parts = np.concatenate([net.sample(n, rng), net.sample(n, rng)])
    np.testing.assert_array_equal(parts, net.sample(2 * n, 3))


def test_other_seeds(flight_crew):
    net = flight_crew()
    first, second = (np.random.Generator(np.random.MT19937(1)) for _ in range(2))
    assert net.sample(9, first).equals(net.sample(9, second))
    assert not net.sample(9, first).equals(net.sample(9, first))
    assert not net.sample(9).equals(net.sample(9))


def test_no_rows(mixed):
    for empty in (mixed.sample(0), *mixed.sample_chunks(0)):
        pd.testing.assert_frame_equal(empty, mixed.sample(1)[:0])


@pytest.mark.parametrize("n", [-1, 2.5, np.nan, np.inf, "3", None, True])
def test_bad_n(flight_crew, n):
    with pytest.raises((ValueError, TypeError), match="n must be a whole number"):
        flight_crew().sample(n)


def test_bad_options(flight_crew):
    assert len(flight_crew().sample(1e3)) == 1000
    with pytest.raises(ValueError, match="threads"):
        flight_crew().sample(5, threads=0)
    with pytest.raises(ValueError, match="random_seed"):
        flight_crew().sample(5, -1)
    with pytest.raises(ValueError, match="rows"):
        flight_crew().sample_chunks(5, rows=0)


def test_frames_share_nothing(flight_crew):
    net = flight_crew()
    net.sample(2).columns.name = "changed"
    assert net.sample(2).columns.name is None


def test_memory_is_the_result_and_little_more(mixed):
    mixed.sample(1)
    tracemalloc.start()
    rows = mixed.sample(2_000_000, 1, threads=2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.memory_usage().sum() + 8e6


def test_a_margin_with_parameters_is_refused():
    class Uncertain(npbn.Ordinal):
        parameters = (object(),)

    net = npbn.Network()
    net.add_node("load", Uncertain([0, 1], [0.5, 0.5]))
    for job in (lambda: net.sample(1), lambda: net.logpdf([0]), lambda: net.predict({})):
        with pytest.raises(ValueError, match=r"node 'load'.*PyMC variable"):
            job()


def test_sampling_loads_nothing_heavy():
    code = (
        "import sys, pymc_npbn; net = pymc_npbn.Network(); net.add_node('a'); net.sample(5);"
        "assert not {'pymc', 'pytensor', 'arviz', 'matplotlib', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
