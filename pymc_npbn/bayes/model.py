"""A network as a PyMC model with one named variable per node."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import convert_dims, convert_shape, shape_from_dims
from pymc.pytensorf import constant_fold, rvs_in_graph
from pytensor.compile.ops import view_op
from pytensor.graph import ancestors
from pytensor.tensor import TensorVariable

from pymc_npbn.bayes import fusion  # noqa: F401 - registers its rewrite
from pymc_npbn.bayes.evidence import UNLIMITED, Limits, Place, places
from pymc_npbn.bayes.laws import Event, Innovation, Law, Node, NormalScores
from pymc_npbn.bayes.op import Formula, apply
from pymc_npbn.bayes.parameters import bind, parameters_of
from pymc_npbn.bayes.stepper import claim, insist
from pymc_npbn.bayes.variables import random_variable
from pymc_npbn.errors import about
from pymc_npbn.margins import Margin
from pymc_npbn.numerics.prob import Prob
from pymc_npbn.plan import Plan, Step
from pymc_npbn.spec.evidence import Range
from pymc_npbn.spec.formula import evaluate_functions
from pymc_npbn.spec.graph import variable_name
from pymc_npbn.tape import Real, where


def to_pymc(
    plan: Plan,
    given: Mapping[str, Any] | None = None,
    *,
    do: Mapping[str, Any] | None = None,
    name: str = "",
    shape: int | Sequence[int] | None = None,
    dims: str | Sequence[str] | None = None,
) -> pm.Model:
    """`Network.to_pymc`."""
    for node in plan.graph.functions.keys() & set(do or ()):
        raise ValueError(f"node {node!r}: a functional node cannot be set; intervene on its inputs")
    evidence, forced = places(plan.graph, given), places(plan.graph, do)
    for node in evidence.keys() & forced.keys():
        raise ValueError(f"node {node!r}: it cannot be both observed and intervened on")
    roots = {node: Step(node, (), (), (), linear=True) for node in forced}
    outer = pm.Model.get_context(error_if_none=False)
    model = pm.Model(name) if name or outer is None else outer
    _check_parameters(plan, model)

    builder = _Builder(model, Plan(plan.graph, {**plan.steps, **roots}), shape, dims)
    for node in plan.steps:
        if node in forced:
            builder.intervene(node, forced[node])
        else:
            builder.add_node(node, evidence.get(node, UNLIMITED))
    for node in plan.graph.functions:
        builder.add_function(node, evidence.get(node))
    builder.register()
    return model


def _check_parameters(plan: Plan, model: pm.Model) -> None:
    sources = [(arc.subject, (arc.r,)) for arc in plan.random]
    sources += [(f"node {name!r}", m.parameters) for name, m in plan.graph.margins.items()]
    known = set(model.root.basic_RVs)
    for subject, tensors in sources:
        if tensors and rvs_in_graph(list(tensors)).intersection(ancestors(tensors, known)) - known:
            raise ValueError(
                f"{subject}: its parameter is a random variable of another model, or of none; "
                "call to_pymc inside the model that holds it"
            )


class _Builder:
    """Makes all the variables before it registers any, so that an error leaves the model alone."""

    def __init__(self, model: pm.Model, plan: Plan, shape: Any, dims: Any) -> None:
        self.model, self.plan, self.dims = model, plan, convert_dims(dims)
        self.size = self._size(convert_shape(shape))
        self.shape = () if self.size is None else _lengths(self.size)
        self.values: dict[str, Any] = {}
        self.scores: dict[str, TensorVariable] = {}
        self.known: dict[str, float] = {}  # the scores that are the same in every draw
        self.pending: dict[str, Callable[[], Any]] = {}
        self.free: list[TensorVariable] = []
        self.walled = not all(step.smooth for step in plan.steps.values())

    def _size(self, shape: Any) -> Any:
        rows = [p for p in parameters_of(self.plan) if p.ndim]
        if shape is None and self.dims is not None:
            shape = shape_from_dims(self.dims, self.model)
        if shape is None and rows:
            (zeros,) = apply(lambda *_: [0.0], *rows)
            return constant_fold(list(zeros.shape), raise_not_constant=False)
        if rows:
            with about("the network's parameters do not fit the shape of its nodes"):
                for p in rows:
                    np.broadcast_to(np.empty(_lengths(p.shape)), _lengths(shape))
        return shape or None

    def _label(self, name: str) -> str:
        """A variable's full name in the model."""
        if name.endswith(":"):
            raise ValueError(f"PyMC allows no ':' at the end of the name {name!r}")
        return self.model.name_for(variable_name(name))

    def _claim_name(self, node: str, suffix: str, register: Callable[..., Any]) -> None:
        with about(f"node {node!r}"):
            name = variable_name(node + suffix)
            label = self._label(name)
            if name in self.pending or label in self.model.coords:
                raise ValueError(f"the name {name!r} is needed twice")
            if self.model.named_vars.tree_contains(label):
                raise ValueError(f"the model already has {label!r}; give to_pymc a name= prefix")
        self.pending[name] = partial(register, name=name, dims=self.dims)

    def _random(
        self, law: Law, given: Sequence[Any], suffix: str = "", observed: float | None = None
    ) -> TensorVariable:
        rv = random_variable(law, given, self.size)
        data = None if observed is None else np.full(self.shape, observed)
        self._claim_name(law.name, suffix, partial(self.model.register_rv, rv, observed=data))
        self.free += [rv] * (observed is None)
        return rv

    def _deterministic(self, name: str, x: TensorVariable) -> None:
        # As pymc.Deterministic does, but now: later nodes must read the variable that has the name.
        self.values[name] = view = view_op(x, name=self._label(name))

        def register(name: str, dims: Any) -> None:
            self.model.deterministics.append(view)
            self.model.add_named_variable(view, dims)

        self._claim_name(name, "", register)

    def _full(self, number: float) -> TensorVariable:
        return pt.as_tensor(np.float64(number)) if self.size is None else pt.full(self.size, number)

    def _law(self, name: str, margin: Margin, limits: Limits = UNLIMITED) -> tuple[Node, list[Any]]:
        law = Node(self.plan, name, self._label(name), margin, limits)
        return law, [*(self.scores[parent] for parent in law.step.parents), *law.parameters]

    def add_node(self, name: str, item: Any, weighed: bool = True) -> None:
        if isinstance(item, Place):
            self._observe(name, item)
            return
        law, given = self._law(name, self.plan.graph.margins[name], item)
        if law.step.perfect_arc:
            self._deterministic(name, law.draw(self._full(0.0), *given)[0])
        elif law.margin.has_atoms:
            z = self._random(Innovation(law), given, "_innovation")
            self._deterministic(name, law.draw(z, *given)[0])
        else:
            self.values[name] = self._random(law, given)
        x = self.values[name]
        if law.margin.discrete and not law.step.perfect_arc:
            (self.scores[name],) = law.inside_level(x, z, *given)
        else:
            self.scores[name] = law.score_of(x, given)
        if item == UNLIMITED or not weighed:
            return
        if law.step.perfect_arc:
            self._constrain(name, law.miss, self.scores[name], *given)
        else:
            self._refuse_impossible(law, law.chance, 0.0)
            (log_chance,) = law.chance(self._full(0.0), *given)
            self._random(Event(name), [log_chance, 0.0], "_inside", observed=1.0)

    def _observe(self, name: str, place: Place) -> None:
        margin = self.plan.graph.margins[name]
        law, given = self._law(name, margin if place.in_units else NormalScores())
        if arc := law.step.perfect_arc:
            raise ValueError(
                f"{arc.subject}: there is no density at r = {arc.r:g}, so {name!r} cannot be "
                "observed at a value; observe its parent, or give an Interval"
            )
        self._note_known(name, place)
        if name in self.known:
            self._refuse_impossible(law, law.density, place.number, self.known[name])
        rv = self._random(law, given, "" if place.in_units else "_score", place.number)
        if place.in_units:
            self.values[name], self.scores[name] = rv, law.score_of(rv, given)
        else:
            self._from_score(name, rv)

    def _from_score(self, name: str, score: TensorVariable) -> None:
        margin, self.scores[name] = self.plan.graph.margins[name], score

        def value(score: Real, *parameters: Real) -> list[Real]:
            return [bind(margin, parameters).value(Prob.from_score(score))]

        self._deterministic(name, *apply(value, score, *margin.parameters, name=f"value[{name}]"))

    def _note_known(self, name: str, place: Place) -> None:
        margin = self.plan.graph.margins[name]
        if not place.in_units:
            self.known[name] = place.number
        elif not margin.parameters:
            self.known[name] = float(margin.quantile(place.number).score)

    def _refuse_impossible(self, law: Node, log_weight: Formula, *first: float) -> None:
        """Where a node's parents are all known, so is whether its evidence can happen."""
        if not law.parameters and all(parent in self.known for parent in law.step.parents):
            with np.errstate(all="ignore"):
                arguments = np.array([*first, *(self.known[p] for p in law.step.parents)])
                if log_weight.function(*arguments)[0] == -np.inf:
                    raise ValueError(f"node {law.name!r}: its evidence has probability zero")

    def intervene(self, name: str, item: Any) -> None:
        if not isinstance(item, Place):
            self.add_node(name, item, weighed=False)
            return
        self._note_known(name, item)
        if item.in_units:
            law, given = self._law(name, self.plan.graph.margins[name])
            self._deterministic(name, self._full(item.number))
            self.scores[name] = law.score_of(self.values[name], given)
        else:
            self._from_score(name, self._full(item.number))

    def add_function(self, name: str, interval: Any) -> None:
        graph, inputs = self.plan.graph, self.plan.graph.functions[name].inputs

        def evaluate(*values: Real) -> list[Real]:
            known = dict(zip(inputs, values, strict=False))
            return [evaluate_functions(graph, known, [name])[name]]

        tensors = [self.values[node] for node in inputs] or [self._full(0.0)]
        (x,) = Formula(evaluate, len(tensors), 1, name)(*tensors)
        self._deterministic(name, x)
        if isinstance(interval, Range):
            self._constrain(name, partial(_miss, interval), self.values[name])

    def _constrain(self, name: str, miss: Callable[..., list[Real]], *tensors: Any) -> None:
        """Observe an event that either holds or does not, by whether it is missed."""

        def event(*arguments: Real) -> list[Real]:
            (distance,) = miss(*arguments)
            return [where(distance <= 0, 0.0, -np.inf), distance]

        given = apply(event, *tensors, name=f"inside[{name}]", smooth=False)
        self._random(Event(name), given, "_inside", observed=1.0)
        self.walled = True

    def register(self) -> None:
        claim([*self.free, *parameters_of(self.plan)])
        if self.walled:
            # Steps run in the order of their variables. The one that can find its way into the
            # support must come first, since NUTS stops at a start outside it.
            earlier = [rv for rv in self.model.root.free_RVs if rv.dtype.startswith("float")]
            insist([*earlier[:1], *self.free])
        for register in self.pending.values():
            register()


def _miss(interval: Range, x: Real) -> list[Real]:
    below, above = where(x < interval.lower, interval.lower - x, 0.0), x - interval.upper
    return [where(x <= interval.upper, below, above)]


def _lengths(shape: Sequence[Any]) -> tuple[int, ...]:
    return tuple(int(pt.as_tensor(length).eval(mode="FAST_COMPILE")) for length in shape)
