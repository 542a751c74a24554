"""Each command from a cold process, beside the start-up that any pandas script pays."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from .harness import Result, once

COMMANDS = [
    "--help",
    "learn rows.csv -o model.json",
    "fit rows.csv --arc x0->x1 --arc x1->x2 -o chain.json",
    "validate model.json rows.csv",
    "sample model.json -n 1000000 -o draws.parquet",
    "sample model.json -n 1000000 -o draws.csv",
    "condition model.json x9>q0.99 x0=0",
    "probability chain.json x0>q0.9",
    "predict model.json rows.csv --drop x9 -o predicted.csv",
    "plot model.json --given x9>q0.99 -o network.png",
]


def jobs():
    with tempfile.TemporaryDirectory() as folder:
        printed = {}

        def seconds(*command):
            def run():
                done = subprocess.run(command, cwd=folder, capture_output=True, check=True)
                printed[command[1]] = done.stdout.decode()

            return once(run)

        walks = np.random.default_rng(0).normal(size=(2000, 10)).cumsum(axis=1)
        pd.DataFrame(walks).add_prefix("x").to_csv(Path(folder, "rows.csv"), index=False)
        program = Path(sys.executable).with_name("pymc-npbn")
        results = [
            Result("python -c 'import pandas'", seconds(sys.executable, "-c", "import pandas"))
        ]
        results += [Result(f"pymc-npbn {c}", seconds(program, *c.split())) for c in COMMANDS]
        assert "10 nodes and 9 arcs" in printed["learn"]
        assert abs(float(printed["probability"].split()[1]) - 0.1) < 0.004
    yield from results
