import io
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import pymc_npbn as npbn

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_manuals_commands(run):
    exec(blocks("tutorial.md", "python")[0], {})
    Path("arcs.csv").write_text(blocks("cli.md", "csv")[0])
    for line in "".join(blocks("cli.md", "sh")).replace("\\\n", "").splitlines():
        printed = run(line.removeprefix("pymc-npbn "))
        written = re.search(r"-o (\S+)", line)
        assert Path(written[1]).stat().st_size if written else printed
    predicted = pd.read_csv("predicted.csv")
    assert predicted["progression"].corr(predicted["progression mean"]) > 0.6


def test_help_loads_nothing_heavy():
    code = (
        "import sys; from pymc_npbn.cli import main; main(['--help']); main(['plot', '--help']);"
        "assert not {'numpy', 'pandas', 'numba', 'matplotlib'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "probability" in done.stdout


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("x.csv", pd.read_csv),
        ("x.parquet", pd.read_parquet),
        ("x.nc", lambda name: xr.load_dataset(name).to_dataframe()),
        ("", pd.read_csv),
    ],
)
def test_sample_writes_the_librarys_draws(run, beam, name, read):
    printed = run(f"sample beam.json -n 50 --seed 3 {name and '-o'} {name}")
    written, expected = read(name or io.StringIO(printed)), beam.sample(50, random_seed=3)
    assert list(written["grade"]) == list(expected["grade"])
    np.testing.assert_allclose(written["margin"], expected["margin"], rtol=1e-12)


def test_a_large_sample_is_streamed(run, beam, monkeypatch):
    monkeypatch.setattr("pymc_npbn.cli.options.load", lambda *_: beam)
    peaks = []
    for rows in 2_000_000, 6_000_000:
        tracemalloc.start()
        run(f"sample beam.json -n {rows} -o x.parquet")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(pd.read_parquet("x.parquet", columns=["load"])) == 6_000_000
    assert peaks[1] < 1.1 * peaks[0]


def test_probability_of_a_limit_state(run):
    printed = run("probability beam.json -1e9<margin<0 --do strength=550 --seed 1")
    assert float(printed.split()[1]) == pytest.approx(stats.norm.sf(5), rel=0.04)


def test_a_defined_node(run):
    printed = run("probability beam.json --define excess=load-400 excess>0 --seed 1")
    assert float(printed.split()[1]) == pytest.approx(stats.norm.sf(2), rel=0.04)


def test_condition_prints_and_writes_draws(run):
    printed = run("condition beam.json grade>poor load=400 --seed 1 -o x.nc")
    assert re.search(r"load +400 +0 +400", printed)
    assert "grade: poor 0.0%" in printed
    posterior = xr.load_datatree("x.nc").posterior
    assert dict(posterior.sizes) == {"chain": 4, "draw": 2500}
    assert float((posterior["grade"] == "good").mean()) == pytest.approx(0.625, abs=0.02)


def test_fit_with_labels_gives_the_librarys_network(run, beam):
    rows = beam.sample(500, random_seed=1).drop(columns=["margin", "failed"])
    rows.assign(site="[red]north").to_csv("rows.csv", index=False)
    command = "fit rows.csv --arc grade->strength --arc 'load -> cracks' -o fit.json"
    assert "--ordinal 'grade=" in run(command, 1)
    command += " --ordinal grade=poor,fair,good"
    assert "[red]north" in run(command, 1)
    run(f"{command} --drop site")
    expected = npbn.fit(rows, [("grade", "strength"), ("load", "cracks")])
    fitted = npbn.load("fit.json")
    assert [arc.r for arc in fitted.arcs] == pytest.approx([arc.r for arc in expected.arcs])
    assert fitted.margins["cracks"].discrete
    run(f"{command} --drop site --continuous")
    assert not npbn.load("fit.json").margins["cracks"].discrete


def test_names_with_units(run, build):
    build([("rain", "flow (m3/s)", 0.7)]).sample(99, 1).to_csv("rows.csv", index=False)
    run("fit rows.csv --arc 'Rain->flow (m3/s)' -o river.json")
    assert "flow (m3/s)" in run("condition river.json 'flow (m3/s)>0.5' -o draws.nc")
    run("sample river.json -o rows.nc")
    run("plot river.json --given Rain=0.5 -o river.svg")


def test_strict_validation_fails_a_missing_arc(run, build):
    build([("a", "b", 0.8)]).sample(200, random_seed=1).to_csv("rows.csv", index=False)
    run("learn rows.csv --max-parents 0 -o empty.json")
    assert run("validate empty.json rows.csv --strict", 3) == run("validate empty.json rows.csv")


def test_predict_keeps_rows_and_ids(run):
    Path("rows.csv").write_text("id,load,grade\n=A1,400,\n[b]x,,good\n")
    assert "--keep" in run("predict beam.json rows.csv", 1)
    _, first, second = run("predict beam.json rows.csv --keep id --target load").splitlines()
    assert first.split()[:2] == ["=A1", "400"]
    assert second.split()[:2] == ["[b]x", "300"]


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("sampel beam.json", 2, "sample"),
        ("sample beam.json -n 0", 2, "-n"),
        ("sample missing.json", 1, "missing.json"),
        ("sample beam.json -o ./beam.json", 1, "overwrite"),
        ("sample beam.json -o nowhere/x.csv", 1, "no folder"),
        ("sample beam.json -o x.doc", 1, ".parquet"),
        ("condition beam.json --drwas 5", 1, "no such option"),
        ("condition beam.json load>5 load<4", 1, "node 'load'"),
        ("fit beam.json -o x.json", 1, "--arc"),
        ("plot beam.json influence -o x.png", 1, "needs --target"),
        ("plot beam.json --target load -o x.png", 1, "takes no --target"),
    ],
)
def test_mistakes_take_one_line_and_write_nothing(run, command, status, message):
    before = Path("beam.json").read_bytes()
    assert message in run(command, status)
    assert [path.read_bytes() for path in Path().iterdir()] == [before]


def test_a_damaged_model_is_never_a_traceback(run):
    whole, rng = Path("beam.json").read_bytes().rstrip(), np.random.default_rng(0)
    for cut in rng.integers(len(whole), size=20):
        Path("cut.json").write_bytes(whole[:cut])
        assert "cut.json" in run("sample cut.json", 1)
