"""Run the benchmark and print Markdown tables: ``python -m benchmarks [area ...]``."""

import sys
from importlib import import_module

AREAS = [
    "vines",
    "rows",
    "margins",
    "updating",
    "questions",
    "learning",
    "planning",
    "pymc_nodes",
    "priors",
    "cli",
    "scaling",
]


def duration(seconds):
    if seconds is None:
        return ""
    units = [(1, "s"), (1e-3, "ms"), (1e-6, "µs"), (1e-9, "ns")]
    size, unit = next((pair for pair in units if seconds >= pair[0]), units[-1])
    return f"{float(f'{seconds / size:.3g}'):g} {unit}"


def row(result):
    ratio = target = ""
    if result.theirs is not None:
        times = result.theirs / result.ours
        ratio = f"{times:,.0f}x" if times >= 10 else f"{times:.2g}x"
        if result.target:
            target = f"{result.target:g}x" + (", **missed**" if times < result.target else "")
    memory = "" if result.peak_mb is None else f"{result.peak_mb:.0f}"
    ours = [duration(result.ours), duration(result.first), memory]
    return [result.job, *ours, result.peer, duration(result.theirs), ratio, target]


def line(cells):
    print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    for area in sys.argv[1:] or AREAS:
        print(f"\n## {area}\n")
        line(["Job", "Time", "First call", "Peak MB", "Peer", "Its time", "Ratio", "Aim"])
        line(["---"] * 8)
        for result in import_module(f"benchmarks.{area}").jobs():
            line(row(result))
