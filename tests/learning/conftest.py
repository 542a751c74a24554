"""Tables that the tests of learning share."""

import json

import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def diabetes():
    """Scikit-learn's table, without sex."""
    from sklearn.datasets import load_diabetes

    return load_diabetes(as_frame=True, scaled=False).frame.drop(columns="sex")


@pytest.fixture(scope="session")
def uninet_arcs():
    """UniNet's own values for the diabetes data (github.com/SjoerdGn/copulabayesnet)."""
    parents = {
        "s1": {"bp": 0.23966774},
        "s2": {"bp": 0.18670818, "s1": 0.88122630, "s4": 0.50392598},
        "s3": {"s1": 0.04486367, "bp": -0.18083033, "bmi": -0.33889288, "s4": -0.94471884},
        "s4": {"age": 0.21062368, "s5": 0.56886303, "bmi": 0.22893284},
        "s6": {"s4": 0.39753348, "s5": 0.28324971, "s3": 0.03223029},
        "target": {
            **{"s6": 0.34570411, "s3": -0.31867340, "s2": 0.05880636},
            **{"s1": 0.28441161, "s5": 0.28542757, "bmi": 0.34683624},
        },
    }
    return {(parent, child): r for child, own in parents.items() for parent, r in own.items()}


@pytest.fixture(scope="session")
def bridge(cases):
    graph = json.loads((cases / "bridge" / "graph.json").read_text())
    arcs = [(parent, child) for child, own in graph["parents"].items() for parent in own]
    return pd.read_csv(cases / "bridge" / "data.csv"), arcs


@pytest.fixture(scope="session")
def kite(build):
    """A triangle with a tail, from one family or four."""

    def kite(*families):
        arcs = [("a", "b", 0.7), ("b", "c", 0.6), ("a", "c", -0.4), ("c", "d", 0.5)]
        return build([(*arc, family) for arc, family in zip(arcs, families * 4, strict=False)])

    return kite


@pytest.fixture(scope="session")
def blanked():
    def blanked(rows, seed=0):
        return rows.mask(np.random.default_rng([seed, 1]).random(rows.shape) < 0.2)

    return blanked
