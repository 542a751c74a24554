import numpy as np
import pandas as pd
import pytest

import pymc_npbn as npbn

dd = pytest.importorskip("dask.dataframe")


@pytest.fixture
def net(build):
    net = build([("a", "b", 0.6), ("b", "grade", 0.5)], "frank")
    net.set_margin("a", npbn.Empirical(np.arange(20.0)))
    net.set_margin("grade", npbn.Ordinal(["low", "high"], [0.6, 0.4]))
    net.add_function("both", lambda a, b: a * b)
    return net


@pytest.mark.parametrize(("n", "partitions"), [(1000, 1), (1000, 7), (3, 10), (0, 2)])
def test_the_same_draws(net, n, partitions):
    lazy = net.sample(n, 1, partitions=partitions)
    assert lazy.npartitions == min(partitions, n or 1)
    pd.testing.assert_frame_equal(lazy.compute(), net.sample(n, 1), check_exact=True)


def test_a_frame_without_a_seed_is_still_one_frame(net):
    lazy = net.sample(100, partitions=3)
    assert lazy.compute().equals(lazy.compute())
    assert not lazy.compute().equals(net.sample(100, partitions=3).compute())


def test_nothing_is_drawn_until_it_is_asked_for(net):
    lazy = net.sample(10**12, 1, partitions=10**4)
    assert lazy.npartitions == 10**4
    with pytest.raises(ValueError, match="unknown node"):
        net.predict(lazy[["a"]], ["z"])
    with pytest.raises(ValueError, match="column 'b'"):
        net.logpdf(lazy[["a"]])


def test_on_a_cluster(net):
    from distributed import Client, LocalCluster

    rows, lazy = net.sample(300, 1), net.sample(300, 1, partitions=4)
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    local["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with LocalCluster(n_workers=2, threads_per_worker=2, **local) as cluster, Client(cluster):
        pd.testing.assert_frame_equal(lazy.compute(), rows, check_exact=True)
        np.testing.assert_array_equal(net.logpdf(lazy).compute(), net.logpdf(rows))
        predicted, truth = net.predict(lazy[["a"]]), net.predict(rows[["a"]])
        pd.testing.assert_frame_equal(predicted.compute(), truth)
        pd.testing.assert_frame_equal(predicted["b"].compute(), truth["b"])
        vine = npbn.dvine(
            [f"x{k}" for k in range(30)], [[0.1] * k for k in range(29, 0, -1)], "frank"
        )
        densities = vine.logpdf(vine.sample(10, 1, partitions=2)).compute()
        np.testing.assert_array_equal(densities, vine.logpdf(vine.sample(10, 1)))
        assert predicted["b"]["mean"].sum().compute() == pytest.approx(truth["b"]["mean"].sum())


def test_a_frame_from_elsewhere(net):
    rows = net.sample(50, 1)[["a", "b", "grade"]].astype({"grade": str})
    lazy = dd.from_pandas(rows, npartitions=3)
    np.testing.assert_array_equal(net.logpdf(lazy).compute(), net.logpdf(rows))
    pd.testing.assert_frame_equal(net.predict(lazy["b"], "a").compute(), net.predict(rows.b, "a"))
