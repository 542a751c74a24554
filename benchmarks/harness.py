"""Times a job beside its peer, in one process.

Each module of this folder has ``jobs()``, which checks that the answers agree and yields a
`Result` for each job.
"""

import os
import time
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

CASES = Path(os.environ["NPBN_CASES"]) if "NPBN_CASES" in os.environ else None
"""The folder of outside data sets. Without it, jobs use simulated data of the same shape."""


@dataclass
class Result:
    """Seconds for one job, or for one effective draw. ``target`` is the ratio that we aim for."""

    job: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    first: float | None = None
    peak_mb: float | None = None


def once(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def best(job, budget=0.4):
    """The shortest of as many runs as fit in ``budget`` seconds, and at least one."""
    times = [once(job)]
    while sum(times) < budget and len(times) < 200:
        times.append(once(job))
    return min(times)


def peak_mb(job):
    tracemalloc.start()
    job()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def measure(name, ours, peer="", theirs=None, target=None, scale=1.0):
    """Time our first call, our best, our peak memory and the peer's best.

    ``scale`` multiplies the time of a slow peer that was given only part of the job.
    """
    first = once(ours)
    time_of_peer = None if theirs is None else best(theirs) * scale
    target = target or (2 if theirs else None)
    return Result(name, best(ours), peer, time_of_peer, target, first, peak_mb(ours))
