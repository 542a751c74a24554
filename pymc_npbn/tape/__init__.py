"""How one formula, written in plain NumPy, serves arrays, fast sampling and PyMC.

A formula is called once on symbols, which records it as a `Trace`. A trace can be
differentiated, and assembled into a `Program` for one precompiled Numba kernel.
"""

from pymc_npbn.tape.gradient import gradient
from pymc_npbn.tape.hoist import hoist
from pymc_npbn.tape.program import Kernel, Program, assemble, kernel
from pymc_npbn.tape.trace import (
    Real,
    Trace,
    UntraceableError,
    Var,
    frozen,
    search,
    take,
    trace,
    where,
)

__all__ = [
    "Kernel",
    "Program",
    "Real",
    "Trace",
    "UntraceableError",
    "Var",
    "assemble",
    "frozen",
    "gradient",
    "hoist",
    "kernel",
    "search",
    "take",
    "trace",
    "where",
]
