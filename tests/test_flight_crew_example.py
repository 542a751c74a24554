import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLE = Path(__file__).parents[1] / "examples" / "flight_crew.py"


def test_the_example_prints_the_known_answers(reference, tmp_path, capsys):
    plt.switch_backend("agg")
    runpy.run_path(str(EXAMPLE))["main"](tmp_path)
    plt.close("all")
    lines = capsys.readouterr().out.splitlines()

    def mean(row):
        return float(next(x for x in lines if x.startswith(row)).removeprefix(row).split()[0])

    known = {k: q["frank"]["mean"] for k, q in reference["flight_crew"]["queries"].items()}
    for policy in ("few night hours", "long rest", "both policies"):
        assert mean(policy) == pytest.approx(known[f"tired, {policy}"]["alertness"], abs=0.01)
    for node in ("workload", "fitness", "load"):
        assert mean(node) == pytest.approx(known["alertness observed"][node], abs=0.02)
    assert plt.imread(tmp_path / "flight_crew.png").std() > 0
