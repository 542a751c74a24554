import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_the_flight_crew_example_prints_the_known_answers(reference, tmp_path, capsys):
    plt.switch_backend("agg")
    runpy.run_path(str(EXAMPLES / "flight_crew.py"))["main"](tmp_path)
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


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("diabetes", r"anyone +15\d "),  # the data's mean is 152
        ("expert_prior", r"with the inspections: +0\.0\d+ \(90% credible interval"),
        ("latent_count", r"bare pipe: (9|10)\.\d% before the data, (1[5-9]|2[0-2])\.\d% after"),
        ("compare_families", r"gumbel +0 "),
    ],
)
def test_example(name, pattern, capsys):
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert re.search(pattern, capsys.readouterr().out)
