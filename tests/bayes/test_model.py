"""The model's graphs against independent answers. Nothing here runs a sampler."""

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import integrate, special, stats

import pymc_npbn as npbn
from pymc_npbn.copulas import FAMILIES, get_family

QUICK = "FAST_COMPILE"
RHO = 2 * np.sin(np.pi * 0.6 / 6)
SPREAD = np.sqrt(1 - RHO**2)


def line(*margins, r=0.6, copula="gaussian"):
    net = npbn.Network(copula)
    for k, margin in enumerate(margins):
        net.add_node("abc"[k], margin)
        if k:
            net.add_arc("abc"[k - 1], "abc"[k], r)
    return net


def at(model, output, **point):
    inputs = model.value_vars
    function = model.compile_fn(output, inputs=inputs, mode=QUICK, on_unused_input="ignore")
    return function(point)


def logp_in_units(model, **point):
    model = remove_value_transforms(model)
    return at(model, model.logp(), **point)


def values(model, names, **innovations):
    point = {f"{name}_innovation__": z for name, z in innovations.items()}
    return at(model, model.replace_rvs_by_values([model[name] for name in names]), **point)


def prior(model, draws=4000):
    names = [variable.name for variable in model.basic_RVs + model.deterministics]
    drawn = pm.draw([model[name] for name in names], draws, random_seed=1, mode=QUICK)
    return pd.DataFrame(dict(zip(names, drawn, strict=True)))


@pytest.mark.parametrize("copula", FAMILIES)
def test_joint_logp_is_logpdf_and_gradients_match_differences(flight_crew, copula):
    net = flight_crew(copula)
    net.set_margin("sleep", stats.norm(7, 1.2))
    net.set_margin("load", stats.gamma(3))
    row = net.sample(1, random_seed=2)
    model = net.to_pymc()
    assert {rv.name for rv in model.free_RVs} == set(net.nodes)
    assert logp_in_units(model, **row.iloc[0]) == pytest.approx(net.logpdf(row)[0], abs=1e-8)
    if get_family(copula).smooth:
        model = net.to_pymc({"alertness": 0.3, "load": npbn.Interval(2, 4)})
        assert_gradient(model)


def assert_gradient(model):
    function = model.logp_dlogp_function(ravel_inputs=True, mode=QUICK)
    function.set_extra_values({})
    size = sum(x.size for x in model.initial_point().values())
    z = np.random.default_rng(0).normal(0, 0.4, size)
    steps = 1e-5 * np.eye(size)
    differences = [(function(z + h)[0] - function(z - h)[0]) / 2e-5 for h in steps]
    np.testing.assert_allclose(function(z)[1], differences, rtol=1e-4, atol=1e-6)


def test_varying_and_inexact_arcs_share_logpdf(build, reference):
    net = build(reference["example_3_1"]["arcs"], "frank")
    net.set_arc("x2", "x5", lambda q: q["x4"] - 0.3)
    row = net.sample(1, random_seed=0)
    assert logp_in_units(net.to_pymc(), **row.iloc[0]) == pytest.approx(net.logpdf(row)[0])


def test_density_far_in_the_tails():
    net = line(stats.norm(), stats.norm(), r=6 / np.pi * np.arcsin(0.3))
    assert logp_in_units(net.to_pymc(), a=9.0, b=9.0) == pytest.approx(-52.2397, abs=1e-4)
    net = line(stats.norm(10), stats.norm(10))
    assert values(net.to_pymc({"a": 19}), "b", b=0.0) == pytest.approx([15.5623], abs=1e-4)


@pytest.mark.parametrize("margin", [None, stats.beta(0.5, 0.09)])
def test_a_parent_that_rounds_to_one_keeps_its_tail(margin):
    a, b = values(line(margin, stats.norm()).to_pymc(), "ab", a=12.0, b=0.0)
    assert (a, b) == pytest.approx((1, 12 * RHO))


def test_a_quantile_that_its_value_cannot_tell_is_observed_as_a_score():
    net = line(stats.beta(0.5, 0.09), stats.norm())
    model = net.to_pymc({"a": npbn.Quantile(0.9999)})
    assert values(model, "b", b=0.0) == pytest.approx([RHO * special.ndtri(0.9999)])


def test_the_transform_inverts_and_has_its_jacobian():
    model = line(stats.norm(), stats.gamma(2), copula="gumbel").to_pymc({"b": npbn.Interval(1, 3)})
    point = {"a_innovation__": 0.3, "b_innovation__": -0.8}
    a, b = values(model, "ab", a=0.3, b=-0.8)
    start = pm.initial_point.make_initial_point_fn(model=model, overrides={"a": a, "b": b})(0)
    assert start == pytest.approx(point)
    slope = (values(model, "b", a=0.3, b=-0.8 + 1e-6)[0] - b) / 1e-6
    plain = at(model, model.logp(jacobian=False), **point)
    assert at(model, model.logp(), **point) == pytest.approx(plain + np.log(slope), abs=1e-4)


def test_an_interval_leaves_formula_2_inside_and_nothing_outside():
    net = line(stats.norm(), stats.norm())
    model = net.to_pymc({"b": npbn.Interval(npbn.Quantile(0.5), 2.0)})
    expected = stats.norm.logpdf(0.2) + stats.norm(0.2 * RHO, SPREAD).logpdf(1.0)
    assert logp_in_units(model, a=0.2, b=1.0) == pytest.approx(expected)
    assert logp_in_units(model, a=0.2, b=2.1) == -np.inf


def test_cdf_and_its_inverse_given_the_parents():
    model = pm.do(line(stats.norm(), stats.norm(1, 2)).to_pymc(), {"a": 0.5})
    b, truth = model["b"], stats.norm(1 + RHO, 2 * SPREAD)
    x = np.array([-20.0, 0.0, 25.0])
    np.testing.assert_allclose(pm.logcdf(b, x).eval(mode=QUICK), truth.logcdf(x), rtol=1e-9)
    np.testing.assert_allclose(pm.logccdf(b, x).eval(mode=QUICK), truth.logsf(x), rtol=1e-9)
    assert pm.icdf(b, 0.9).eval(mode=QUICK) == pytest.approx(truth.ppf(0.9))


@pytest.fixture
def graded():
    grade = npbn.Ordinal(["low", "high"], [0.7, 0.3])
    return line(stats.norm(), grade, stats.norm())


def test_children_of_an_ordinal_node_follow_its_underlying_uniform(graded):
    draws = prior(graded.to_pymc())
    assert draws.b.mean() == pytest.approx(0.3, abs=0.025)
    assert draws.a.corr(draws.c) == pytest.approx(RHO**2, abs=0.04)
    assert stats.kstest(draws.c, "norm").pvalue > 0.01


@pytest.mark.parametrize("later", [False, True])
def test_an_observed_level_gives_the_mixed_density(graded, later):
    if later:
        model = pm.observe(graded.to_pymc(), {"b": 1.0, "c": 0.4})
    else:
        model = graded.to_pymc({"b": "high", "c": 0.4})
    model = remove_value_transforms(model)
    logp = model.compile_logp(mode=QUICK)
    got, _ = integrate.quad(lambda z: np.exp(logp({"a": -0.2, "b_innovation": z})), -8, 8)
    expected, _ = integrate.quad(
        lambda s: stats.norm.pdf(s, -0.2 * RHO, SPREAD) * stats.norm.pdf(0.4, RHO * s, SPREAD),
        special.ndtri(0.7),
        9,
    )
    assert got == pytest.approx(expected * stats.norm.pdf(-0.2), rel=1e-6)


@pytest.mark.parametrize("later", [False, True])
def test_intervening_on_a_level_cuts_its_parents(graded, later):
    model = pm.do(graded.to_pymc(), {"b": 1.0}) if later else graded.to_pymc(do={"b": "high"})
    draws = prior(model)
    assert abs(draws.a.corr(draws.c)) < 0.04
    mean_score = stats.norm.pdf(special.ndtri(0.7)) / 0.3
    assert draws.c.mean() == pytest.approx(RHO * mean_score, abs=0.04)


@pytest.mark.parametrize("later", [False, True])
def test_a_tied_value_stands_for_its_midrank(later):
    net = line(stats.norm(), npbn.Empirical([1, 2, 2, 2, 2, 3, 4, 7]), stats.norm())
    model = pm.observe(net.to_pymc(), {"b": 2.0}) if later else net.to_pymc({"b": 2.0})
    latent = {"b_innovation": 0.0} if later else {}
    got = logp_in_units(model, a=0.3, c=-1.0, **latent) - len(latent) * stats.norm.logpdf(0)
    assert got == pytest.approx(net.logpdf(pd.DataFrame({"a": [0.3], "b": 2, "c": -1}))[0])


def test_a_perfect_arc_makes_a_deterministic():
    net = line(stats.norm(), stats.expon(), stats.norm(), r=-1, copula="frank")
    b, c = values(net.to_pymc(), "bc", a=0.5)
    assert (b, c) == pytest.approx((stats.expon.ppf(stats.norm.sf(0.5)), 0.5))
    model = net.to_pymc({"c": npbn.Interval(0, 1)})
    assert logp_in_units(model, a=0.5) == pytest.approx(stats.norm.logpdf(0.5))
    assert logp_in_units(model, a=1.5) == -np.inf
    with pytest.raises(ValueError, match="arc 'a' -> 'b': there is no density"):
        net.to_pymc({"b": 1.0})
    with pytest.raises(ValueError, match="arc 'a' -> 'b': there is no density"):
        pm.observe(net.to_pymc(), {"b": 1.0}).logp()


def test_functions_are_deterministics_that_can_be_set():
    net = line(stats.norm(), stats.norm())
    net.add_function("gap", "a - b")
    net.add_function("wave", lambda gap: special.j0(gap))  # noqa: PLW0108 - it names the node
    gap = 1 - RHO
    assert values(net.to_pymc(), ["gap", "wave"], a=1, b=0) == pytest.approx([gap, special.j0(gap)])
    model = pm.do(net.to_pymc(), {"gap": 2.0})
    assert values(model, ["wave"], a=1, b=0) == pytest.approx([special.j0(2)])
    with pytest.raises(ValueError, match="node 'gap': a functional node cannot be set"):
        net.to_pymc(do={"gap": 2.0})


def test_random_correlations_and_margins(build, reference):
    arcs = reference["example_3_1"]["arcs"]
    net, fixed = build(arcs, "frank"), build(arcs, "frank")
    with pm.Model() as model:
        net.set_arc("x1", "x2", pm.Uniform("r", -1, 1))
        net.set_margin("x4", pm.Gamma.dist(pm.HalfNormal("shape", 5), 1))
        net.set_margin("x5", pm.Normal.dist(pm.Normal("mu"), 2))
        net.to_pymc({"x5": 1.0, "x4": npbn.Interval(1, npbn.Quantile(0.9))})
    fixed.set_arc("x1", "x2", 0.3)
    fixed.set_margin("x4", stats.gamma(2.5))
    fixed.set_margin("x5", stats.norm(0.2, 2))
    row = {"x1": 0.3, "x2": 0.6, "x3": 0.4, "x4": 2.0}
    priors = np.log(0.5) + stats.halfnorm.logpdf(2.5, scale=5) + stats.norm.logpdf(0.2)
    expected = fixed.logpdf(pd.DataFrame([{**row, "x5": 1.0}]))[0] + priors
    assert logp_in_units(model, r=0.3, shape=2.5, mu=0.2, **row) == pytest.approx(
        expected, abs=0.01
    )
    assert_gradient(model)


def test_an_r_out_of_range_has_no_density():
    with pm.Model() as model:
        line(None, None, r=pm.Normal("r"), copula="frank").to_pymc()
    assert at(model, model.logp(), r=1.2, a_innovation__=0, b_innovation__=0) == -np.inf


def test_parameters_that_vary_by_row_make_each_node_a_row_of_cases():
    r = np.array([-0.5, 0.1, 0.8])
    with pm.Model(coords={"site": list("xyz")}) as model:
        net = line(stats.norm(), stats.norm(), r=pm.Data("r", r))
        net.to_pymc({"b": 0.5})
        net.to_pymc(name="named", dims="site")
        with pytest.raises(ValueError, match="do not fit the shape"):
            net.to_pymc(name="other", shape=4)
    assert model.named_vars_to_dims["named::b"] == ("site",)
    assert [x.shape for x in model.initial_point().values()] == [(3,)] * 3
    a, rho = np.array([0.1, -1.0, 2.0]), 2 * np.sin(np.pi * r / 6)
    point = model.initial_point() | {"a_innovation__": a}
    (got,) = at(model, model.logp(model["b"], sum=False), **point)
    np.testing.assert_allclose(got, stats.norm(rho * a, np.sqrt(1 - rho**2)).logpdf(0.5))


def test_two_networks_share_a_model_and_a_refusal_changes_nothing():
    net = line(None, None)
    with pm.Model() as model:
        assert net.to_pymc() is model
        assert net.to_pymc({"a": 0.5}, name="second")["b"] is model["second::b"]
        other = npbn.Network()
        other.add_node("new")
        other.add_node("b")
        with pytest.raises(ValueError, match="node 'b': the model already has 'b'"):
            other.to_pymc()
    assert list(model.named_vars) == ["a", "b", "second::a", "second::b"]
    assert "second::b ~ Node(" in model.str_repr()


def test_a_parameter_of_another_model_is_refused():
    with pm.Model():
        net = line(None, None, r=pm.Uniform("r"))
    with pytest.raises(ValueError, match=r"arc 'a' -> 'b': .* call to_pymc inside"):
        net.to_pymc()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"given": {"a": 0.02, "b": 0.98}}, "node 'b': its evidence has probability zero"),
        ({"given": {"a": 0.02, "b": npbn.Interval(0.9)}}, "node 'b': its evidence has prob"),
        ({"given": {"b": 1.5}}, "node 'b': 1.5 is outside"),
        ({"given": {"z": 0.5}}, "unknown node 'z'"),
        ({"given": {"a": 0.5}, "do": {"a": 0.5}}, "node 'a': it cannot be both"),
    ],
)
def test_bad_evidence_names_its_node(options, message):
    with pytest.raises(ValueError, match=message):
        line(None, None, copula="band").to_pymc(**options)


def test_a_model_survives_pickling(graded):
    model = graded.to_pymc({"c": 1.0})
    point = {"a_innovation__": 0.1, "b_innovation": 0.7}
    copy = cloudpickle.loads(cloudpickle.dumps(model))
    assert at(copy, copy.logp(), **point) == at(model, model.logp(), **point)


def test_a_stored_draw_that_rounded_to_the_top_is_not_infinitely_far():
    margin = stats.beta(0.5, 0.09)  # one draw in thirty is 1.0
    model = pm.do(line(margin, stats.norm()).to_pymc(), {"a": 1.0})
    score = -special.ndtri(margin.sf(np.nextafter(1, 0)))
    assert values(model, "b", b=0.0) == pytest.approx([RHO * score], abs=1e-3)
