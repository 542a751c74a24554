"""The contract of a PyMC distribution. Graphs run uncompiled, except where they are sampled."""

import pickle

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions.distribution import support_point
from pymc.pytensorf import rewrite_pregrad
from scipy import integrate, special, stats

import pymc_npbn as npbn
from pymc_npbn import NPBN, Interval, Quantile
from pymc_npbn.bayes.marginal import Adaptive
from pymc_npbn.bayes.margins import parametric
from pymc_npbn.bayes.rows import Sweep
from pymc_npbn.copulas import FAMILIES

R = np.array([0.6, -0.4, 0.5])
GRADES = npbn.Ordinal(["low", "mid", "high"], [0.3, 0.5, 0.2])


@pytest.fixture(autouse=True)
def _uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def triangle(r=R, copula="gaussian", **margins):
    """Nodes are added against the order of the arcs."""
    net = npbn.Network(copula=copula)
    for name, margin in ({"c": stats.norm(1, 2), "a": None, "b": stats.gamma(3)} | margins).items():
        net.add_node(name, margin)
    for k, arc in enumerate(["ab", "ac", "bc"]):
        net.add_arc(*arc, r[k])
    return net


def observing(rows, copula="gaussian", **margins):
    with pm.Model() as model:
        NPBN("rows", triangle(pm.Flat("r", shape=3), copula, **margins), observed=rows)
    return model


def by_row(model, **point):
    logp = model.compile_logp([model["rows"]], sum=False)
    return logp(model.initial_point() | point)[0]


def check_gradient(model, **point):
    """Both ways: as samplers take it, after rewrites, and from the graph as it is."""
    point = model.initial_point() | {name: np.asarray(x, float) for name, x in point.items()}
    total, rng = model.logp(), np.random.default_rng(0)
    slopes = [pt.grad(graph, model.value_vars) for graph in (rewrite_pregrad(total), total)]
    logp = model.compile_fn(total, inputs=model.value_vars)
    found = model.compile_fn([*slopes[0], *slopes[1]], inputs=model.value_vars)(point)
    for k, name in enumerate(value.name for value in model.value_vars):
        for _ in range(2):
            step = 1e-5 * rng.normal(size=point[name].shape)
            ahead, behind = (logp(point | {name: point[name] + s}) for s in (step, -step))
            for slope in found[k :: len(point)]:
                assert (slope * step).sum() == pytest.approx((ahead - behind) / 2, 1e-4, 2e-9)


@pytest.mark.parametrize("copula", ["gaussian", "frank", "band_mixture"])
def test_logp_is_logpdf_with_columns_matched_by_name(copula):
    net = triangle(copula=copula)
    rows = net.sample(700, random_seed=1)
    model = observing(rows[["b", "c", "a"]].assign(note="text"), copula)
    np.testing.assert_allclose(by_row(model, r=R), net.logpdf(rows), atol=1e-6)
    assert model.compile_logp()({"r": R}) == pytest.approx(net.logpdf(rows).sum(), rel=1e-8)
    assert model.compile_logp()({"r": [0.0, 1.2, 0.0]}) == -np.inf


def test_complete_gaussian_rows_cost_nothing_each():
    total = rewrite_pregrad(observing(triangle().sample(5000, random_seed=1)).logp())
    sweeps = [v.owner for v in pytensor.graph.ancestors([total]) if isinstance(v.owner_op, Sweep)]
    assert max(node.inputs[0].type.shape[1] for node in sweeps) == 3


@pytest.mark.parametrize("copula", [name for name, kind in FAMILIES.items() if kind.smooth])
def test_gradient_of_every_smooth_family(copula):
    model = observing(triangle(copula=copula).sample(20, random_seed=1), copula)
    check_gradient(model, r=R)
    # At zero the slope is that of r > 0: a reflected family has a corner there.
    logp, slope = model.compile_logp(), model.compile_dlogp()({"r": np.zeros(3)})
    for found, step in zip(slope, 1e-4 * np.eye(3), strict=True):
        near, middle, far = (logp({"r": k * step}) for k in (0, 1, 2))
        assert found == pytest.approx((4 * middle - 3 * near - far) / 2e-4, rel=2e-3, abs=2e-3)


def test_gradient_through_integrated_conditionals_and_shapes_of_margins(build, reference):
    arcs = reference["example_3_1"]["arcs"]
    rows = build(arcs).sample(10, random_seed=1)
    rows.loc[:2, ["x2", "x3"]] = np.nan
    with pm.Model() as model:
        r, shape = pm.Flat("r", shape=6), pm.Flat("shape")
        net = build([(*arc[:2], r[k]) for k, arc in enumerate(arcs)], "frank")
        net.set_margin("x2", pm.Gamma.dist(shape, 3))
        net.set_margin("x4", pm.Beta.dist(shape, 1.5))
        NPBN("rows", net, observed=rows)
    check_gradient(model, r=[0.7, 0.6, -0.3, 0.5, 0.0, 0.4], shape=1.7)


@pytest.mark.parametrize("shape", [-0.1, 0.0, 0.1])
def test_gradient_in_the_shape_of_an_extreme_value_margin(shape):
    with pm.Model() as model:
        margin = parametric("genextreme", c=pm.Flat("shape"), loc=0.5, scale=2.0)
        rows = triangle().sample(20, random_seed=1)
        NPBN("rows", triangle(copula="gumbel", c=margin), observed=rows)
    check_gradient(model, shape=shape)


def test_a_function_that_cannot_be_traced_runs_on_numpy():
    def r(q):
        return 0.5 * stats.beta(2, 2).cdf(q["a"])

    net = triangle([0.6, -0.4, r])
    rows = net.sample(5, random_seed=1)
    with pm.Model() as model:
        NPBN("rows", triangle([pm.Flat("r"), -0.4, r]), observed=rows)
    np.testing.assert_allclose(by_row(model, r=0.6), net.logpdf(rows), atol=1e-6)


def test_parameters_that_vary_by_row():
    rows, x = triangle().sample(6, random_seed=1), np.linspace(-1, 1, 6)
    rows.loc[4, "c"] = np.nan
    with pm.Model() as model:
        slope = pm.Flat("slope")
        net = triangle([pt.tanh(slope * x), 0.3, slope], "gumbel", c=pm.Normal.dist(slope * x, 2))
        NPBN("rows", net, observed=rows)
        with pytest.raises(ValueError, match=r"arc 'a' -> 'b'.* each of the 5 rows"):
            NPBN("fewer", net, observed=rows[:5])
    found = by_row(model, slope=0.8)
    for k in (0, 3, 5):
        fixed = triangle([np.tanh(0.8 * x[k]), 0.3, 0.8], "gumbel", c=stats.norm(0.8 * x[k], 2))
        assert found[k] == pytest.approx(fixed.logpdf(rows[k : k + 1])[0], abs=1e-6)
    check_gradient(model, slope=0.8)


def test_draws_shapes_and_support_point():
    net = triangle(copula="clayton")
    draws = pd.DataFrame(pm.draw(NPBN.dist(net, size=200_000), random_seed=1), columns=net.nodes)
    np.testing.assert_allclose(draws.corr("spearman"), net.rank_correlation(), atol=0.02)
    np.testing.assert_allclose(draws.mean(), [1, 0.5, 3], atol=0.015)
    assert pm.draw(NPBN.dist(net)).shape == (3,)
    assert NPBN.dist(net, shape=(4, 2, 3)).type.shape == (4, 2, 3)
    assert pm.draw(NPBN.dist(triangle([pt.as_tensor([0.1, 0.2]), 0, 0]))).shape == (2, 3)
    assert pm.logp(NPBN.dist(net, size=4), [1, 0.5, 3]).eval().shape == (4,)
    medians = support_point(NPBN.dist(triangle(), size=2)).eval()
    np.testing.assert_allclose(medians, [[1, 0.5, stats.gamma(3).median()]] * 2, atol=1e-7)
    with pytest.raises(ValueError, match="number of nodes, 3"):
        NPBN.dist(net, shape=(10, 4))


def test_unobserved_rows_are_standard_normals_to_the_sampler():
    with pm.Model() as model:
        NPBN("rows", triangle(pm.Flat("r", shape=3), "frank", a=GRADES), shape=(2, 3))
    z = np.array([[0.3, -7, 2], [9, 0.1, -1]])
    point = {"r": R, "rows_innovations__": z}
    assert model.compile_logp()(point) == pytest.approx(stats.norm.logpdf(z).sum())
    assert model.named_vars_to_dims["rows"] == ("rows_row", "rows_node")

    rv = NPBN.dist(triangle(copula="joe"), size=2)
    transform = pm.distributions.transforms._default_transform(rv.owner.op, rv)
    there = transform.backward(z / 3, *rv.owner.inputs)
    np.testing.assert_allclose(transform.forward(there, *rv.owner.inputs).eval(), z / 3, atol=1e-6)


def test_mixture():
    nets = [triangle(), triangle(-R, "clayton")]
    rows = nets[0].sample(5, random_seed=1)
    with pm.Model() as model:
        parts = [NPBN.dist(triangle(pm.Flat("r", shape=3))), NPBN.dist(nets[1])]
        pm.Mixture("rows", [0.3, 0.7], parts, observed=rows)
    densities = [np.exp(net.logpdf(rows)) for net in nets]
    np.testing.assert_allclose(by_row(model, r=R), np.log(np.dot([0.3, 0.7], densities)), 1e-6)
    check_gradient(model, r=R)

    both = NPBN.dist(triangle([pt.as_tensor([0.6, -0.2]), *R[1:]]))
    mixture = pm.Mixture.dist([0.3, 0.7], both, size=5)
    densities[1] = np.exp(triangle([-0.2, *R[1:]]).logpdf(rows))
    found = pm.logp(mixture, rows.to_numpy()).eval()
    np.testing.assert_allclose(found, np.log(np.dot([0.3, 0.7], densities)), 1e-6)
    assert pm.draw(mixture).shape == (5, 3)


def test_labels():
    rows = triangle().sample(3, random_seed=1).set_axis(["p", "q", "s"])
    with pm.Model(coords={"node": ["a", "b", "c"]}) as model:
        NPBN("rows", triangle(pm.Flat("r", shape=3)), observed=rows, dims=("site", "node"))
    assert model.coords["site"] == ("p", "q", "s")
    assert model.coords["rows_arc"] == ("r(b, a)", "r(c, a)", "r(c, b | a)")
    np.testing.assert_array_equal(model.rvs_to_values[model["rows"]].data, rows[["a", "b", "c"]])
    np.testing.assert_allclose(by_row(model, r=R), triangle().logpdf(rows), atol=1e-6)


def test_new_data_and_pickling():
    first, second = (triangle().sample(n, random_seed=n) for n in (4, 7))
    with pm.Model() as model:
        NPBN("rows", triangle(pm.Flat("r", shape=3)), observed=pm.Data("data", first))
    model = pickle.loads(cloudpickle.dumps(model))
    pm.set_data({"data": second}, model=model)
    np.testing.assert_allclose(by_row(model, r=R), triangle().logpdf(second), atol=1e-6)


def test_incomplete_rows_have_their_marginal_likelihood():
    net = triangle(copula="clayton")
    rows = pd.DataFrame(
        [
            [2.0, 0.4, 2.5],
            [np.nan, 0.4, 2.5],
            [2.0, None, 2.5],
            [2.0, 0.4, Interval(lower=4)],
            [pd.Interval(0, 1.5), 0.4, 2.5],
            [2.0, Interval(upper=Quantile(0.2)), 2.5],
            [2.0, np.nan, np.nan],
            [np.nan, np.nan, np.nan],
        ],
        columns=net.nodes,
    )

    def over(name, lower, upper):
        x = np.linspace(lower, upper, 4001)
        grid = pd.DataFrame({"c": 2.0, "a": 0.4, "b": 2.5} | {name: x})
        return np.log(integrate.simpson(np.exp(net.logpdf(grid)), x=x))

    ranges = [("c", -15, 17), ("a", 1e-9, 1 - 1e-9), ("b", 4, 40), ("c", 0, 1.5), ("a", 1e-9, 0.2)]
    exact = [net.logpdf(rows[:1].astype(float))[0], *(over(*item) for item in ranges)]
    exact += [stats.norm(1, 2).logpdf(2), 0]
    for margins in [{}, {"b": pm.Gamma.dist(pytensor.shared(3.0), 1)}]:
        model = observing(rows, "clayton", **margins)
        assert model.initial_point()["rows_innovations"].shape == (5,)
        error = abs(by_row(model, r=R) - exact)
        assert error[[0, 1, 4, 7]].max() < 1e-6
        assert error.max() < 0.05
        check_gradient(model, r=R, rows_innovations=[0.3, -1, 2, 0.5, -0.2])


def test_strongly_tied_blanks_are_integrated_accurately(random_network):
    net = random_network(8, seed=2, strongest=0.9)
    rows = net.sample(150, random_seed=1)
    rows = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.4).dropna(how="all")
    with pm.Model() as model:
        NPBN("rows", net, observed=rows)
    rho, exact = 2 * np.sin(np.pi / 6 * net.rank_correlation().to_numpy()), []
    for z in special.ndtri(rows.to_numpy()):
        seen = ~np.isnan(z)
        normal = stats.multivariate_normal(cov=rho[seen][:, seen])
        exact.append(normal.logpdf(z[seen]) - stats.norm.logpdf(z[seen]).sum())
    error = by_row(model) - exact
    assert np.sqrt(np.mean(error**2)) < 0.04
    assert abs(error.mean()) < 0.01
    total = rewrite_pregrad(model.logp())
    assert not any(isinstance(v.owner_op, Adaptive) for v in pytensor.graph.ancestors([total]))


def test_ordinal_columns():
    net = triangle(copula="frank", a=GRADES, c=stats.poisson(2))
    rows = net.sample(30, random_seed=1)
    model = observing(rows, "frank", a=GRADES, c=stats.poisson(2))
    assert model.initial_point()["rows_innovations"].shape == (30,)  # the leaf needs none
    np.testing.assert_allclose(by_row(model, r=R), net.logpdf(rows), atol=0.05)
    check_gradient(model, r=R, rows_innovations=np.linspace(-2, 2, 30))
    coded = rows.assign(a=rows["a"].cat.codes).to_numpy(float)
    for value in (coded, pytensor.shared(coded)):
        found = pm.logp(NPBN.dist(net), value).eval()
        np.testing.assert_allclose(found, net.logpdf(rows), atol=2e-3)


def test_a_density_with_jumps_withholds_its_gradient():
    model = observing(triangle(copula="band").sample(20, random_seed=1), "band")
    _, chosen = pm.sampling.mcmc.assign_step_methods(model)
    assert [step.name for step in chosen] == ["block_slice"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.drop(columns="b"), "column 'b': it is missing"),
        (lambda rows: rows.assign(b=-1.0), "column 'b', row 0: -1 is outside"),
        (lambda rows: rows.assign(c=np.inf), "column 'c', row 0"),
        (lambda rows: rows.assign(a="text"), "column 'a'"),
        (lambda rows: rows.assign(b=[1, Interval(3, 2)]), "column 'b', row 1.*empty"),
        (lambda rows: rows[:0], "no rows"),
    ],
)
def test_bad_rows_change_nothing(change, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        NPBN("rows", triangle(), observed=change(triangle().sample(2, random_seed=1)))
    assert not model.named_vars
