import json
import sqlite3
from contextlib import closing

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_npbn as npbn

SAMPLED = "<distr_archive><type>8</type></distr_archive>"


def arcs(net):
    return [(arc.parent, arc.child, arc.r, arc.given) for arc in net.arcs]


@pytest.fixture
def uninet(tmp_path):
    """A UniNet file of three nodes, after any further statements."""

    def uninet(statements=""):
        path = tmp_path / "my model#1.uninet"
        with closing(sqlite3.connect(path)) as database:
            database.executescript("""
                CREATE TABLE Nodes (NodeID, NodeType, NodeName, NodeRandVarName);
                CREATE TABLE RandomVariable (name, distribution, sample, sample_size);
                CREATE TABLE DependenceInfoProbNodes
                    (DIPNodeID, DIPParentNodeID, DIPCorrCoeff, DIPParentIndex);
                CREATE TABLE Arcs (ArcParentNodeID, ArcChildNodeID);
                CREATE TABLE Udf (Name);
                CREATE TABLE VineNode (Name);
                INSERT INTO Nodes VALUES (1, 1, 'a', 'a'), (2, 1, 'b', 'b'), (3, 1, 'c', 'c');
                INSERT INTO DependenceInfoProbNodes VALUES (3, 1, 0.2, 1), (3, 2, 0.7, 0);
                INSERT INTO Arcs VALUES (1, 3), (2, 3);
            """)
            sample = np.array([0.3, 0.1, 0.2], "<f4").tobytes()
            rows = [(name, SAMPLED, sample, 3) for name in "abc"]
            database.executemany("INSERT INTO RandomVariable VALUES (?, ?, ?, ?)", rows)
            database.commit()
            database.executescript(statements)
        return path

    return uninet


def test_uninet_parent_order_and_samples(uninet):
    path = uninet()
    before = path.read_bytes()
    net = npbn.load(path)
    assert arcs(net) == [("b", "c", 0.7, ()), ("a", "c", 0.2, ("b",))]
    assert net.margins["a"].values.tolist() == [0.1, 0.2, 0.3]
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


@pytest.mark.parametrize(
    ("statement", "part"),
    [
        ("INSERT INTO Nodes VALUES (4, 2, 'f', ''); INSERT INTO Arcs VALUES (1, 4)", "node 'f'"),
        ("UPDATE RandomVariable SET distribution = '<type>1</type>' WHERE name = 'b'", "node 'b'"),
        ("INSERT INTO RandomVariable VALUES ('d', '', NULL, 0)", "random variable 'd'"),
        ("INSERT INTO Udf VALUES ('cost')", "user-defined function 'cost'"),
        ("INSERT INTO VineNode VALUES ('a')", "vine node 'a'"),
    ],
)
def test_uninet_names_what_it_does_not_support(uninet, statement, part):
    path = uninet(statement)
    with pytest.raises(ValueError, match=f"not supported: .*{part}"):
        npbn.load(path)
    with pytest.warns(UserWarning, match=part):
        assert npbn.load(path, partial=True).nodes == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("DROP TABLE Nodes; CREATE VIEW Nodes AS SELECT 1", "no table Nodes"),
        ("UPDATE RandomVariable SET sample = x'00'", "node 'a': its sample does not hold"),
        ("UPDATE DependenceInfoProbNodes SET DIPCorrCoeff = 3", "arc 'b' -> 'c': r must lie"),
        ("DELETE FROM Nodes WHERE NodeID = 1", "lacks one of them"),
        ("ALTER TABLE Nodes DROP COLUMN NodeType", "no such column"),
    ],
)
def test_damaged_uninet_files(uninet, statement, message):
    with pytest.raises(ValueError, match=message):
        npbn.load(uninet(statement))


def test_uninets_diabetes_model_gives_its_matrix(cases):
    net = npbn.load(cases / "diabetes" / "model.uninet")
    theirs = pd.read_csv(cases / "diabetes" / "uninet_rank_corr.csv", index_col=0)
    pd.testing.assert_frame_equal(net.rank_correlation(), theirs, atol=1e-5, rtol=0)
    order = json.loads((cases / "diabetes" / "uninet_cond_rank_corr.json").read_text())
    for child, parents in order.items():
        assert [arc.parent for arc in net.arcs if arc.child == child] == list(parents)


PARENTS, CORRELATIONS = [[], [0, 2], [0], [2, 0, 1]], [[], [0.6, -0.3], [0.5], [0.4, 0.2, -0.7]]


def test_banshee_lists_give_its_matrix():
    peer = pytest.importorskip("py_banshee.rankcorr")
    theirs = peer.bn_rankcorr(PARENTS, CORRELATIONS, list("abcd"), is_data=False)
    ours = npbn.from_banshee(PARENTS, CORRELATIONS).rank_correlation()
    np.testing.assert_allclose(ours, theirs, atol=1e-10)


def test_banshee_margins():
    lists = [[], [0]], [[], [0.5]]
    net = npbn.from_banshee(*lists, distributions=["norm", "gamma"], parameters=[[1, 2], [3, 0, 4]])
    assert str(net.margins["x1"]) == "gamma(a=3, loc=0, scale=4)"
    net = npbn.from_banshee(*lists, data=pd.DataFrame({"a": [1, 2], "b": [5, 3]}))
    assert net.margins["b"].support == (3, 5)


@pytest.mark.parametrize(
    ("parents", "values", "message"),
    [
        ([[], [-1]], [[], [0.5]], "node 'x1': parent -1 is not from 0 to 1"),
        ([[], [0]], [[], []], "node 'x1': 1 parents, 0 correlations"),
        ([[], [0]], [[]], "correlations has 1"),
    ],
)
def test_banshee_mistakes(parents, values, message):
    with pytest.raises(ValueError, match=message):
        npbn.from_banshee(parents, values)


def test_arc_table_from_a_file(tmp_path):
    path = tmp_path / "arcs.csv"
    path.write_text("Parent;Child;R;Order;Copula\na;c;0,2;2;Frank\nb;c;0,7;1;\nc;d;;1;\n")
    net = npbn.from_arc_table(path, {"e": None, "a": stats.norm()}, copula="gumbel")
    assert net.nodes == ["e", "a", "c", "b", "d"]
    assert arcs(net) == [("b", "c", 0.7, ()), ("c", "d", None, ()), ("a", "c", 0.2, ("b",))]
    assert [arc.copula for arc in net.arcs] == ["gumbel", "gumbel", "frank"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"r": ["high", 0.2]}, "column 'r'"),
        ({"parent": ["a", None]}, "row 2 of the arcs has no parent"),
        ({"order": [1, 1]}, "two arcs into 'c' have the same number"),
    ],
)
def test_arc_table_mistakes(changes, message):
    with pytest.raises(ValueError, match=message):
        npbn.from_arc_table(pd.DataFrame({"parent": ["a", "b"], "child": "c", "r": 0.1} | changes))


def test_networkx_round_trip(flight_crew):
    net = flight_crew("frank")
    net.set_margin("sleep", stats.gamma(3))
    net.add_function("twice", "2 * sleep")
    net.add_function("more", lambda twice: twice + 1)
    graph = npbn.to_networkx(net)
    assert ("sleep", "twice") in graph.edges
    back = npbn.from_networkx(graph.copy())
    assert set(back.arcs) == set(net.arcs)
    pd.testing.assert_frame_equal(back.sample(20, 1), net.sample(20, 1))


def test_a_plain_networkx_graph():
    graph = nx.DiGraph([(2, 3, {"r": 0.5}), (1, 3)])
    assert arcs(npbn.from_networkx(graph)) == [("2", "3", 0.5, ()), ("1", "3", None, ("2",))]
    with pytest.raises(TypeError, match="DiGraph"):
        npbn.from_networkx(graph.to_undirected())
