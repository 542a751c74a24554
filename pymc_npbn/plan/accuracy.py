"""How much an approximate parent conditional matters to its arc."""

import pandas as pd

from pymc_npbn.plan.steps import Conditional, Plan
from pymc_npbn.spec.graph import Arc


def error_in_r(arc: Arc, parent: Conditional) -> float:
    """An error e in a uniform lowers its correlation with anything by the share 6 e^2."""
    return 6 * parent.error**2 * (abs(arc.r) if isinstance(arc.r, float) else 1.0)


def accuracy_table(plan: Plan) -> pd.DataFrame:
    links = (link for step in plan.steps.values() for link in step.links)
    parents = {(link.arc.parent, link.arc.child): link.parent for link in links if link.arc}
    rows = []
    for arc in plan.graph.arcs:
        v = parents.get((arc.parent, arc.child))
        found = (v.method, not v.error, v.error, error_in_r(arc, v)) if v else _NO_EFFECT
        rows.append((arc.parent, arc.child, *found))
    columns = ["parent", "child", "method", "exact", "error", "error_in_r"]
    return pd.DataFrame(rows, columns=columns).set_index(columns[:2])


_NO_EFFECT = ("no effect", True, 0.0, 0.0)
