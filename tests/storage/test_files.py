import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn.copulas import FAMILIES, BandMixture, Frank, GeneralizedBand, Student
from pymc_npbn.limits import MAX_FILE_BYTES
from pymc_npbn.numerics.prob import Prob

VERSION_1 = Path(__file__).with_name("version_1.json")
DATA = np.random.default_rng(0).standard_t(4, 150)
MARGINS = [
    None,
    stats.lognorm(0.3, scale=1 / 3),
    stats.gamma(2.5, loc=1),
    stats.truncnorm(-np.inf, 1),
    stats.poisson(4.5),
    stats.Binomial(n=7, p=0.3),
    stats.Normal(mu=1, sigma=3),
    stats.truncate(stats.Logistic(), 0, 5),
    npbn.Empirical(DATA.round(1)),
    npbn.Empirical(DATA, tails="both", tail_share=0.2),
    npbn.Ordinal([False, True], [1 / 3, 2 / 3]),
    npbn.Ordinal([0, 1, "=many"], [0.1, 0.2, 0.7]),
    npbn.Ordinal([0.5, 2.0], [0.5, 0.5]),
    npbn.ExpertQuantiles({0.1: 1, 0.9: 30}, upper=99, log=True),
]
COPULAS = [
    *(name for name in FAMILIES if name != "generalized_band"),
    Student(df=3.5),
    BandMixture(share=0.6),
    GeneralizedBand([3, 1, 0]),
]
quick = settings(deadline=None, derandomize=True, database=None)


def reloaded(net, path):
    net.save(path)
    return npbn.load(path)


@st.composite
def networks(draw):
    names = draw(st.lists(st.text(min_size=1).filter(str.strip), max_size=4, unique=True))
    net = npbn.Network(draw(st.sampled_from(COPULAS)))
    for name in ["first", "second", *(name + "." for name in names)]:
        net.add_node(name, draw(st.sampled_from(MARGINS)))
    table = npbn.CorrelationTable({"first": [0, 1 / 3, 1]}, [0.1, -0.3, 0.2])
    children = draw(st.permutations(net.nodes[2:]))
    for parent, extra in [("first", st.nothing()), ("second", st.just(table))]:
        for child in children:
            r = draw(extra | st.floats(0, 0.5))
            net.add_arc(parent, child, r, draw(st.none() | st.sampled_from(COPULAS)))
    net.add_function("total", "first + 2 * second")
    return net


@settings(quick, max_examples=25)
@given(networks())
def test_any_network_gives_the_same_draws_after_loading(tmp_path_factory, net):
    path = tmp_path_factory.getbasetemp() / "any.json"
    loaded = reloaded(net, path)
    assert (loaded.arcs, repr(loaded)) == (net.arcs, repr(net))
    pd.testing.assert_frame_equal(loaded.sample(40, 1), net.sample(40, 1), check_exact=True)


@pytest.mark.parametrize("margin", MARGINS, ids=range(len(MARGINS)))
def test_every_margin_survives(tmp_path, margin):
    net = npbn.Network()
    net.add_node("x", margin)
    loaded = reloaded(net, tmp_path / "net.json")
    rows = net.sample(500, 1)
    pd.testing.assert_frame_equal(loaded.sample(500, 1), rows, check_exact=True)
    np.testing.assert_array_equal(loaded.logpdf(rows), net.logpdf(rows))


def test_version_1_stays_readable(tmp_path):
    net = npbn.load(VERSION_1)
    medians = {name: float(margin.value(Prob.of(0.5))) for name, margin in net.margins.items()}
    assert medians == pytest.approx(
        {
            "load": 300 - 40 * np.log(np.log(2)),
            "strength": stats.truncnorm.median(-2, np.inf, 500, 50),
            "rain": np.log(1.5),
            **{
                "care": 0.5,
                "depth": 2,
                "damage": 0,
                "cost": 5,
                "cracks": 1,
                "gauge": 1,
                "share": 2,
            },
        }
    )
    assert [arc.copula for arc in net.arcs] == ["frank", Student(df=5), "gaussian", "gumbel"]
    assert net.arcs[0].standard_error == 0.05
    assert net.arcs[2].r({"load": 0.5}) == pytest.approx(-0.5)
    rows = net.sample(50, 1)
    np.testing.assert_allclose(rows["reserve"], rows["strength"] - rows["load"])
    again = reloaded(net, tmp_path / "again.json")
    assert again.arcs == net.arcs
    pd.testing.assert_frame_equal(again.sample(50, 1), rows, check_exact=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "version 2; upgrade"),
        ('"format": "pymc-npbn",', "", "not a model file"),
        ('"care"},', '"care"}', "line 9, column 5: not valid JSON"),
        ('"r": 0.6', '"r": 1.5', r"arcs\[0\]: arc 'care' -> 'strength': r must lie in"),
        ('"r": 0.6', '"r": "0.6"', r"arcs\[0\].r \('care' -> 'strength'\): .*number, got '0.6'"),
        ('"r": 0.6', '"r": NaN', r"arcs\[0\].r .*finite"),
        ('"r": 0.6', '"r": 0.6, "r": 0.1', "the key 'r' is repeated"),
        ('"r": 0.6', '"rho": 0.6', r"arcs\[0\].rho .*: unknown key"),
        ('"scale": 40', '"scale": true', r"nodes\[0\].margin.parameters.scale \('load'\)"),
        ('"scale": 40', '"scale": -40', r"nodes\[0\]: node 'load': .* invalid parameters"),
        ('"gumbel_r"', '"test"', "'test' is not a distribution of scipy.stats"),
        ('"upper": 4', '"upper": 5', "integrates to 1 only within 0.25"),
        ("strength - load", "__import__('os').getcwd()", r"nodes\[10\]: node 'reserve'"),
        ("[-0.2, -0.8]", "[" * 50_000 + "]" * 50_000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_reported_with_its_place(tmp_path, old, new, message):
    path = tmp_path / "net.json"
    path.write_text(VERSION_1.read_text().replace(old, new))
    with pytest.raises(ValueError, match=f"net.json: .*{message}"):
        npbn.load(path)


def places(data):
    for key in data if isinstance(data, dict) else range(len(data)):
        yield data, key
        if isinstance(data[key], dict | list):
            yield from places(data[key])


JUNK = [None, True, -1, 0, 1e308, 10**400, "", "inf", "load", [], {}, [[1], 2], {"kind": "table"}]


@settings(quick, max_examples=300)
@given(st.randoms(use_true_random=False))
def test_a_damaged_file_loads_or_gives_a_clear_error(tmp_path_factory, random):
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    data = json.loads(VERSION_1.read_text())
    holder, key = random.choice(list(places(data)))
    if random.random() < 0.2:
        del holder[key]
    else:
        holder[key] = random.choice(JUNK)
    text = json.dumps(data)
    path.write_text(text[: random.randrange(len(text))] if random.random() < 0.1 else text)
    try:
        assert npbn.load(path).nodes or not data["nodes"]
    except ValueError as error:
        assert str(error).startswith(str(path))
        assert "\n" not in str(error)


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.json").open("wb") as stream:
        stream.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(ValueError, match="at most 256 MiB"):
        npbn.load(tmp_path / "huge.json")


class Mine(Frank):
    pass


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda net: net.add_function("f", lambda a: a), "node 'f': a Python callable"),
        (lambda net: net.add_arc("c", "b", lambda q: q["a"] / 2), "arc 'c' -> 'b': its r is a Py"),
        (lambda net: net.add_arc("c", "b", 0.5, Mine()), "arc 'c' -> 'b': the copula .* Python"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_old_file_stays(tmp_path, build, edit, message):
    net, path = build([("a", "b", 0.5)], nodes="abc"), tmp_path / "net.json"
    path.write_text("old")
    edit(net)
    with pytest.raises(ValueError, match=message):
        net.save(path)
    assert path.read_text() == "old"


def test_a_failed_save_leaves_the_old_file(tmp_path, build, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    (tmp_path / "net.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        build([("a", "b", 0.5)]).save(tmp_path / "net.json")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_saving_keeps_a_link_and_permissions(tmp_path, build):
    target, link = tmp_path / "net.json", tmp_path / "link.json"
    target.touch(0o600)
    link.symlink_to(target)
    build([("a", "b", None)]).save(link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o600
    assert npbn.load(target).arcs[0].r is None
