import shlex

import pytest
from scipy import stats

import pymc_npbn as npbn
from pymc_npbn.cli import main


@pytest.fixture
def beam():
    net = npbn.Network()
    net.add_node("load", stats.norm(300, 50))
    net.add_node("strength", stats.norm(500, 40))
    net.add_node("grade", npbn.Ordinal(["poor", "fair", "good"], [0.2, 0.3, 0.5]))
    net.add_node("cracks", npbn.Ordinal([0, 1, 2, 5], [0.4, 0.3, 0.2, 0.1]))
    net.add_arc("grade", "strength", 0.5)
    net.add_arc("load", "cracks", 0.6)
    net.add_function("margin", "strength - load")
    net.add_function("failed", "margin < 0")
    return net


@pytest.fixture
def run(beam, tmp_path, monkeypatch, capsys):
    """Run a command beside beam.json. Returns its output, or its one line of error."""
    monkeypatch.chdir(tmp_path)
    beam.save("beam.json")

    def run(command, status=0):
        code = main(shlex.split(command))
        out, err = capsys.readouterr()
        assert code == status, err
        if status in (1, 2):
            assert err.startswith("error: ") and err.count("\n") == 1
            return err
        return out

    return run
