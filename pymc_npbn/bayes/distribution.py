"""A whole network as one multivariate PyMC distribution."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import Distribution
from pymc.distributions.shape_utils import convert_dims
from pytensor.graph import Variable
from pytensor.tensor import TensorVariable

from pymc_npbn.bayes.cells import read_cells
from pymc_npbn.bayes.joint import Joint, NetworkRV
from pymc_npbn.bayes.likelihood import groups_of
from pymc_npbn.bayes.parameters import parameters_of
from pymc_npbn.bayes.stepper import claim
from pymc_npbn.engines.table import rows_of
from pymc_npbn.plan import Plan

if TYPE_CHECKING:
    from pymc_npbn.network import Network


class NPBN(Distribution):
    """A network as one distribution, whose last axis holds its nodes in the order added.

    Any r, and any parameter of a PyMC margin, may be a PyMC variable: a scalar, or one value per
    row. Functional nodes are left out, and labels are coded by their position.

    Parameters
    ----------
    name
        Of the variable. The model also gains ``<name>_correlation``, the random scalar r labelled
        by arc, and ``<name>_innovations`` if the observed rows need latents.
    net
        The network. Later edits of it do not change the variable.
    observed
        A DataFrame, matched to nodes by column name, whose cells may be blank or an `Interval`.
        Arrays and ``pm.Data`` are matched by position.
    dims
        By default ``<name>_row`` and ``<name>_node``. If the last one lists the nodes in another
        order, the variable takes that order.
    **kwargs
        ``shape``, ``initval`` and the rest, as for any PyMC distribution.

    Examples
    --------
    >>> from pymc_npbn import Network
    >>> net = Network(copula="frank")
    >>> net.add_node("load")
    >>> net.add_node("wear")
    >>> rows = pd.DataFrame({"wear": [0.2, 0.9], "load": [0.3, 0.7]})
    >>> with pm.Model() as model:
    ...     net.add_arc("load", "wear", pm.Uniform("r", -1, 1))
    ...     variable = NPBN("rows", net, observed=rows)
    >>> model.coords["rows_node"], model.coords["rows_arc"]
    (('load', 'wear'), ('r(wear, load)',))
    """

    rv_type = NetworkRV
    rv_op = NetworkRV.rv_op

    def __new__(
        cls, name: str, net: "Network", *, observed: Any = None, dims: Any = None, **kwargs: Any
    ) -> Any:
        model, plan, dims = pm.modelcontext(None), _plan_of(net), convert_dims(dims)
        joint, index, latents = Joint(plan, _node_order(model, plan, dims)), None, np.empty(0)
        if observed is not None and not isinstance(observed, Variable):
            joint, observed, index = _read(joint, observed)
        if joint.cells is not None:
            groups = groups_of(plan, joint.names, joint.cells)
            if count := sum(int(group.hidden.sum()) for group in groups):
                latents = pm.Normal(f"{name}_innovations", shape=count)
                claim([latents])

        if kwargs.get("shape") is None and kwargs.get("size") is None:
            if observed is not None:
                kwargs["shape"] = tuple(_length(observed, k) for k in range(observed.ndim))
            elif dims is None:
                kwargs["size"] = tuple(pt.broadcast_shape(pt.zeros(()), *parameters_of(plan)))
        dims = _label(model, model.name_for(name), joint.names, index, dims, kwargs)
        variable = super().__new__(
            cls, name, net, _joint=(joint, latents), observed=observed, dims=dims, **kwargs
        )
        if arcs := [arc for arc in plan.random if arc.r.ndim == 0]:
            model.add_coord(f"{variable.name}_arc", [arc.label for arc in arcs])
            stacked = pt.stack([arc.r for arc in arcs])
            pm.Deterministic(f"{name}_correlation", stacked, dims=f"{variable.name}_arc")
        return variable

    @classmethod
    def dist(cls, net: "Network", *, _joint: Any = None, **kwargs: Any) -> TensorVariable:
        """The distribution outside any model, as for `pymc.Mixture` or `pymc.logp`."""
        plan = _plan_of(net)
        joint, latents = _joint or (Joint(plan, list(plan.graph.margins)), np.empty(0))
        if (shape := kwargs.get("shape")) is not None:
            last = shape[-1] if isinstance(shape, tuple | list) and shape else shape
            if isinstance(last, int | np.integer) and last != len(joint.names):
                raise ValueError(f"the shape must end in the number of nodes, {len(joint.names)}")
        claim(parameters := parameters_of(plan))
        return super().dist([joint, latents, *parameters], **kwargs)


def _plan_of(net: "Network") -> Plan:
    plan = getattr(net, "plan", None) if hasattr(type(net), "plan") else None
    if plan is None:
        raise TypeError(f"NPBN takes a Network, got {net!r}")
    if not plan.steps:
        raise ValueError("the network has no nodes")
    return plan


def _length(x: TensorVariable, axis: int) -> Any:
    return x.shape[axis] if x.type.shape[axis] is None else x.type.shape[axis]


def _node_order(model: pm.Model, plan: Plan, dims: Any) -> list[str]:
    names = list(plan.graph.margins)
    labels = model.coords.get(dims[-1]) if dims else None
    if labels is None or set(labels).isdisjoint(names):
        return names
    if len(labels) != len(names) or set(labels) != set(names):
        raise ValueError(f"dimension {dims[-1]!r} must list each of the nodes {names}")
    return list(labels)


def _read(joint: Joint, observed: Any) -> tuple[Any, ...]:
    """The network with its cells, their values as a constant, and the rows' labels."""
    graph, names, shape = joint.plan.graph, joint.names, None
    if isinstance(observed, np.ndarray) and observed.shape[-1:] == (len(names),):
        shape = observed.shape
        frame = rows_of(graph, observed.reshape(-1, len(names)))
        frame = frame.set_axis(names, axis=1)
    else:
        frame = rows_of(graph, observed)
    cells = read_cells(graph, names, frame)
    shape = shape or cells.values.shape
    for subject, parameter in labelled_parameters(joint.plan):
        lengths = zip(parameter.type.shape[::-1], shape[-2::-1], strict=False)
        if parameter.ndim >= len(shape) or any(own not in (1, None, n) for own, n in lengths):
            raise ValueError(
                f"{subject}: a parameter must be a scalar or have one value for each of the "
                f"{len(frame)} rows, but its shape is {parameter.type.shape}"
            )
    # As a constant, the blanks escape PyMC's imputation, which would drop their transform.
    constant = pt.constant(cells.values.reshape(shape))
    return Joint(joint.plan, names, cells), constant, frame.index if len(shape) == 2 else None


def labelled_parameters(plan: Plan) -> list[tuple[str, TensorVariable]]:
    """`parameters_of`, each with the arc or node that errors are to name."""
    nodes = [f"node {name!r}" for name, m in plan.graph.margins.items() for _ in m.parameters]
    subjects = [*(arc.subject for arc in plan.random), *nodes]
    return list(zip(subjects, parameters_of(plan), strict=True))


def _label(
    model: pm.Model, name: str, nodes: list[str], index: Any, dims: Any, kwargs: dict[str, Any]
) -> Any:
    """Add the coordinates that the model lacks, and return the variable's dimensions."""
    if dims is None:
        shape, size = kwargs.get("shape"), kwargs.get("size")
        stated = size if shape is None else shape
        ndim = (len(stated) if isinstance(stated, tuple | list) else 1) + (shape is None)
        if ndim > 2 or isinstance(stated, Variable):
            return None
        dims = (f"{name}_row", f"{name}_node")[-ndim:]
    if dims[-1] not in model.coords:
        model.add_coord(dims[-1], nodes)
    if index is not None and dims[0] not in model.coords:
        usable = index.is_unique and not isinstance(index, pd.MultiIndex)
        model.add_coord(dims[0], index if usable else range(len(index)))
    return dims
