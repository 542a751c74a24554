import numpy as np
import pytest

from pymc_npbn import elicitation

TRIANGLE = [("a", "b", 0.5), ("a", "c", 0.7), ("b", "c")]


def test_earlier_answers_limit_an_unconditional_correlation(build):
    net = build(TRIANGLE)
    limits = elicitation.admissible_range(net, "b", "c", "correlation")
    assert limits == pytest.approx((-0.2159, 0.9645), abs=5e-5)
    assert "[-0.2159, 0.9645]" in str(elicitation.next_question(net, "correlation"))
    with pytest.raises(ValueError, match=r"arc 'b' -> 'c'.*\[-0.2159, 0.9645\], got -0.5"):
        elicitation.answer(net, "b", "c", -0.5, "correlation")
    assert net.arcs[-1].r is None
    assert elicitation.answer(net, "b", "c", 0.9645, "correlation") == pytest.approx(1, abs=1e-3)


def test_a_ratio_to_a_negative_correlation(build):
    net = build([("a", "b", 0.5), ("a", "c", -0.7), ("b", "c")])
    limits = elicitation.admissible_range(net, "b", "c", "ratio")
    assert limits == pytest.approx((-0.2159 / 0.7, 0.9645 / 0.7), abs=1e-4)
    elicitation.answer(net, "b", "c", 0.8, "ratio")
    assert net.rank_correlation().loc["b", "c"] == pytest.approx(-0.56, abs=1e-7)


def test_gaussian_exceedance_is_an_orthant_probability(build):
    net = build(TRIANGLE)
    elicitation.answer(net, "b", "c", 0.85)
    angles = np.arcsin(2 * np.sin(np.pi / 6 * net.rank_correlation().to_numpy()))
    all_three = 1 / 8 + angles[np.triu_indices(3, 1)].sum() / (4 * np.pi)
    assert all_three / (1 / 4 + angles[0, 1] / (2 * np.pi)) == pytest.approx(0.85, abs=2e-4)
    assert elicitation.implied_answer(net, "b", "c") == pytest.approx(0.85, abs=1e-7)
    first = 0.5 + angles[0, 2] / np.pi
    assert elicitation.implied_answer(net, "a", "c") == pytest.approx(first, abs=1e-5)


@pytest.mark.parametrize(
    ("copula", "kind"),
    [
        ("clayton", "exceedance"),
        ("band_mixture", "exceedance"),
        ("frank", "correlation"),
        ("gumbel180", "correlation"),
    ],
)
def test_draws_reproduce_every_answer_of_an_interview(build, copula, kind):
    net = build([("a", "b"), ("a", "c"), ("b", "c"), ("a", "d"), ("b", "d"), ("c", "d")], copula)
    answers = []
    for share in (0.7, 0.3, 0.65, 0.8, 0.35, 0.6):
        question = elicitation.next_question(net, kind)
        answers.append(np.interp(share, [0, 1], question.range))
        elicitation.answer(net, question.parent, question.child, answers[-1], kind)
    assert elicitation.next_question(net, kind) is None
    rows = net.sample(400_000, 1)
    for arc, value in zip(net.arcs, answers, strict=True):
        high = rows[(rows[[*arc.given, arc.parent]] > 0.5).all(axis=1)]
        seen = {
            "exceedance": (high[arc.child] > 0.5).mean(),
            "correlation": rows[arc.child].corr(rows[arc.parent]),
        }
        assert seen[kind] == pytest.approx(value, abs=0.006)


def test_questions_come_in_protocol_order_and_in_words(build):
    net = build([("c", "d"), ("b", "c"), ("a", "c"), ("a", "b")], nodes=list("dcba"))
    net.add_function("total", "a + d")
    asked = elicitation.questions(net)
    assert [q.parent + q.child for q in asked] == ["ab", "bc", "ac", "cd"]
    assert [q.range is None for q in asked] == [False, False, True, False]
    assert asked[0].range == pytest.approx((0, 1))
    assert asked[2].text.startswith("Suppose that b and a are each above their medians.")
    assert "have the same b" in elicitation.questions(net, "concordance")[2].text
    kinds = [q.kind for q in elicitation.questions(net, "ratio")]
    assert kinds == ["correlation", "correlation", "ratio", "correlation"]


def test_an_answer_can_be_revised_without_touching_later_arcs(build):
    net = build([("a", "b", 0.5), ("a", "c", 0.1), ("b", "c", 0.3), ("c", "d")], "frank")
    assert elicitation.answer(net, "a", "c", 0.4, "correlation") == 0.4
    assert [arc.r for arc in net.arcs] == [0.5, 0.4, 0.3, None]


@pytest.mark.parametrize(
    ("arcs", "kind", "message"),
    [
        ([("a", "b"), ("a", "c", 0.7), ("b", "c")], "exceedance", r"r\(b, a\), which must be"),
        ([("a", "b", 0.5), ("a", "c", 1.0), ("b", "c")], "correlation", "has no effect"),
        ([("a", "b", 0.5), ("a", "c", 0.0), ("b", "c")], "ratio", "other than 0"),
        ([("b", "c")], "ratio", "this is the first"),
        (TRIANGLE, "guess", "unknown kind"),
    ],
)
def test_questions_without_an_answer_say_why(build, arcs, kind, message):
    with pytest.raises(ValueError, match=f"arc 'b' -> 'c': .*{message}"):
        elicitation.answer(build(arcs), "b", "c", 0.5, kind)
