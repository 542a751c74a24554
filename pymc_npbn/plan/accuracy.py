"""The report of how each arc's parent conditional was found, and how well."""

import pandas as pd

from pymc_npbn.plan.steps import Plan

_NO_EFFECT = ("no effect", True, 0.0, 0.0)


def accuracy_table(plan: Plan) -> pd.DataFrame:
    found = {
        (link.arc.parent, link.arc.child): (v.method, not v.error, v.error, link.error_in_r)
        for step in plan.steps.values()
        for link in step.links
        if link.arc and (v := link.parent)
    }
    ends = [(arc.parent, arc.child) for arc in plan.graph.arcs]
    rows = [(*pair, *found.get(pair, _NO_EFFECT)) for pair in ends]
    columns = ["parent", "child", "method", "exact", "error", "error_in_r"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:2])
