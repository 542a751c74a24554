"""Compiles a specification into steps, and runs the chain of copulas on them."""

from pymc_npbn.plan.chain import Chain
from pymc_npbn.plan.planner import Planner, compile_plan
from pymc_npbn.plan.steps import Plan, Step

__all__ = ["Chain", "Plan", "Planner", "Step", "compile_plan"]
