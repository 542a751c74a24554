"""Parent conditionals with no closed form, against quadrature and against exact vines."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pymc_npbn as npbn
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Chain, Planner, planner

NODES = [f"x{k}" for k in range(1, 6)]


def chain_at(plan, rows):
    chain = Chain(plan)
    for name in rows:
        chain.fix(name, Prob.of(rows[name].to_numpy()))
    return chain


def rms(x):
    return np.sqrt(np.mean(np.square(x)))


@pytest.mark.parametrize(
    ("copula", "tolerance"),
    [("gaussian", 1e-4), ("frank", 1e-4), ("clayton", 1e-4), ("band_mixture", 5e-3)],
)
def test_the_papers_example(reference, build, copula, tolerance):
    case = reference["example_3_1"]
    net, rows = build(case["arcs"], copula, NODES), pd.DataFrame(case["points"], columns=NODES)
    chain = chain_at(net.plan, rows)
    for key, child in [("F(2|3)", "x4"), ("F(2|4)", "x5")]:
        v = chain.get(net.plan.steps[child].links[1].parent).lower
        np.testing.assert_allclose(v, case[copula][key], atol=tolerance)
    np.testing.assert_allclose(net.logpdf(rows), case[copula]["logpdf"], atol=1e-4)
    assert net.accuracy()["exact"].sum() == (6 if copula == "gaussian" else 4)


@pytest.mark.parametrize("copula", ["frank", "clayton", "gumbel"])
def test_logpdf_of_random_rows_equals_direct_quadrature(reference, build, copula):
    net = build(reference["example_3_1"]["arcs"], copula, NODES)
    rows = net.sample(60, random_seed=1)
    c21, c31, c43, c42, c54, c52 = (arc.family.at(arc.r) for arc in net.arcs)
    z = np.linspace(-7.5, 7.5, 401)
    weights, grid, column = (
        stats.norm.pdf(z) * (z[1] - z[0]),
        *map(Prob.from_score, (z, z[:, None])),
    )

    def f2_given_3(u2, u3):
        h = c21.child_given_parent(u2, grid).lower
        return Prob.of((h * np.exp(c31.log_density(u3, grid))) @ weights)

    expected = []
    for row in rows.to_numpy():
        u1, u2, u3, u4, u5 = map(Prob.of, row)
        h = c42.parent_given_child(c43.child_given_parent(u4, grid), f2_given_3(u2, column))
        f2_given_4 = Prob.of((h.lower * np.exp(c43.log_density(u4, grid))) @ weights)
        terms = [(c21, u2, u1), (c31, u3, u1), (c43, u4, u3), (c54, u5, u4)]
        terms.append((c42, c43.child_given_parent(u4, u3), f2_given_3(u2, u3)))
        terms.append((c52, c54.child_given_parent(u5, u4), f2_given_4))
        expected.append(sum(pair.log_density(a, v) for pair, a, v in terms))
    assert rms(net.logpdf(rows) - expected) < 1e-3


@pytest.mark.parametrize("copula", ["clayton", "band_mixture"])
def test_a_fit_finds_a_vines_exact_conditional_and_knows_its_error(build, copula):
    rng, names = np.random.default_rng(5), NODES[:4]
    arcs = [(names[j], names[i], rng.uniform(0.2, 0.7)) for i in range(4) for j in range(i)[::-1]]
    net = build(arcs, copula, names)
    built = Planner(net.graph)
    for name in names:
        built.add(name, net.graph.arcs_into(name))
    target, *given = names
    axes = [built.conditional(name, given[:k]) for k, name in enumerate(given)]
    exact, fitted = built.conditional(target, given), built.approximator.fitted(target, given, axes)
    chain = chain_at(built.plan, net.sample(20_000, random_seed=1))
    error = rms(chain.get(exact).lower - chain.get(fitted).lower)
    assert exact.error == 0
    assert 6 * error**2 < 0.005  # the most that it could move a rank correlation
    assert error / 2 < fitted.error < 2 * error


@pytest.fixture(scope="module")
def tangled(random_network):
    return random_network(12, "clayton", seed=3)


def test_margins_and_correlations_of_a_tangled_network(tangled):
    n = 2**20
    rows = tangled.sample(n, random_seed=1)
    assert "fitted" in set(tangled.accuracy()["method"])
    for name in rows:
        counts = np.histogram(rows[name], 1000, (0, 1))[0] / n
        assert abs(np.cumsum(counts - 0.001)).max() < 0.001 + 1.8 / np.sqrt(n)
        np.testing.assert_allclose(counts[[0, -1]], 0.001, rtol=0.05 + 3 * np.sqrt(1000 / n))
    # The chain's own a and v must be uniform too, or this correlation would not be r.
    chain = chain_at(tangled.plan, rows[:400_000])
    for link in (link for step in tangled.plan.steps.values() for link in step.links):
        a, v = (chain.get(conditional).lower for conditional in link.needs)
        assert 12 * np.mean((a - 0.5) * (v - 0.5)) == pytest.approx(link.arc.r, abs=0.005 + 0.004)


def test_the_density_of_a_recentred_node_is_that_of_its_draws(tangled):
    plan, z = tangled.plan, np.linspace(-5, 5, 41)
    steps = [step for step in plan.steps.values() if len(step.chain) > len(step.links)]
    assert steps
    for step in steps:
        chain = chain_at(plan, tangled.sample(len(z), random_seed=2)[list(step.parents)])
        chain.draw(step.name, Prob.from_score(z))
        score = chain[step.name].score
        below, at, above = (
            chain.innovation(step.name, Prob.from_score(score + d)).score for d in (-1e-5, 0, 1e-5)
        )
        np.testing.assert_allclose(at, z, atol=1e-7)
        slope = (above - below) / 2e-5 * stats.norm.pdf(z) / stats.norm.pdf(score)
        density = np.exp(chain.observe(step.name, Prob.from_score(score)))
        np.testing.assert_allclose(density, slope, rtol=1e-4)


def test_an_edit_redoes_only_what_depends_on_it(tangled, build):
    def made(net):
        links = (link for step in net.plan.steps.values() for link in step.links)
        return {k.arc.subject: k.parent.flow for k in links if k.parent.method == "fitted"}

    before, edited = made(tangled), tangled.copy()
    arc = next(arc for arc in tangled.arcs if (arc.parent, arc.child) == edit_target(tangled))
    edited.set_arc(arc.parent, arc.child, r=0.1)
    after = made(edited)
    redone = {subject for subject in before if after[subject] is not before[subject]}
    affected = {
        other.subject
        for other in tangled.arcs
        if arc.child in tangled.plan.ancestors([other.parent, *other.given])
    }
    assert redone
    assert redone <= affected
    assert len(redone) < len(before)

    fresh = build([(a.parent, a.child, a.r) for a in edited.arcs], "clayton", edited.nodes)
    pd.testing.assert_frame_equal(fresh.sample(50, 1), edited.sample(50, 1), check_exact=True)


def edit_target(net):
    parents = {arc.parent for arc in net.arcs}
    return next((arc.parent, arc.child) for arc in net.arcs[::-1] if arc.child in parents)


def test_tables_keep_the_far_tails(build):
    arcs = [("a", "b", 0.7), ("a", "c", 0.6), ("c", "d", 0.5), ("b", "d", 0.5)]
    net = build(arcs, "frank")
    for parent, child, _ in arcs[:2]:
        net.set_arc(parent, child, copula="gaussian")
    net.set_arc("a", "b", r=lambda q: 0.7)  # constant, but not known to be
    rho = np.prod(2 * np.sin(np.pi / 6 * np.array([0.7, 0.6])))
    b, c = np.array([[-6.0, 6.0, 5.0, -3.0], [-6.0, 5.0, 0.0, 4.0]])
    chain = chain_at(net.plan, pd.DataFrame({"b": special.ndtr(b), "c": special.ndtr(c)}))
    conditional = net.plan.steps["d"].links[1].parent
    assert conditional.method == "quadrature"
    expected = (b - rho * c) / np.sqrt(1 - rho**2)
    np.testing.assert_allclose(chain.get(conditional).score, expected, atol=1e-3)


def test_an_inaccurate_arc_is_named_with_an_exact_order(build, monkeypatch):
    monkeypatch.setattr(planner, "TOLERANCE", 1e-20)
    arcs = [("a", "b", 0.7), ("a", "c", 0.6), ("b", "d", 0.5), ("c", "d", 0.5), ("a", "d", 0.3)]
    with pytest.raises(npbn.AccuracyError, match=r"arc 'c' -> 'd'.* order (a, ., .|., a, .) would"):
        build(arcs, "frank").sample(1)
