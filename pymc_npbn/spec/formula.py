"""Functional nodes: made from a formula or a Python callable, and evaluated in order."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymc_npbn.errors import about
from pymc_npbn.margins import Margin
from pymc_npbn.spec.expression import Expression
from pymc_npbn.spec.graph import Function, Graph
from pymc_npbn.tape import Real, UntraceableError, Var


def make_function(
    name: str,
    formula: str | Callable[..., Real],
    inputs: Sequence[str] | None,
    known_names: Iterable[str],
    margins: Mapping[str, Margin] | None = None,
) -> Function:
    """Check a functional node.

    Parameters
    ----------
    formula
        Text such as ``"strength - load"``, or a callable.
    inputs
        The nodes to pass to a callable, in order. By default its parameters name them.
    known_names
        The nodes that exist.
    margins
        If given, the levels that a formula quotes are checked now instead of on first use.
    """
    known = list(known_names)
    if isinstance(formula, str):
        if inputs is not None:
            raise ValueError("a formula names its own inputs; inputs= is for a callable")
        expression = Expression(formula, known)
        if margins is not None:
            expression(dict.fromkeys(expression.inputs, 0.0), margins)
        return Function(name, expression.inputs, expression, formula)
    if not callable(formula):
        raise TypeError(f"a function is a formula or a callable, got {formula!r}")
    signature = inspect.signature(formula) if inputs is None else None
    if signature is None:
        call = _Call(formula, (inputs,) if isinstance(inputs, str) else tuple(inputs or ()), ())
    else:
        named = [p for p in signature.parameters.values() if p.name in known or _is_required(p)]
        by_position = tuple(p.name for p in named if p.kind is p.POSITIONAL_ONLY)
        call = _Call(formula, by_position, tuple(p.name for p in named[len(by_position) :]))
    if not call.inputs:
        raise ValueError("the callable's parameters name no nodes; list them in inputs=")
    return Function(name, call.inputs, call)


def _is_required(parameter: inspect.Parameter) -> bool:
    variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not variadic


@dataclass(frozen=True)
class _Call:
    """A user's callable. It gets symbols if it takes them, else arrays, else one row at a time."""

    function: Callable[..., Real]
    by_position: tuple[str, ...]
    by_keyword: tuple[str, ...]

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.by_position + self.by_keyword

    def __call__(
        self, values: Mapping[str, Real], margins: Mapping[str, Margin] | None = None
    ) -> Real:
        columns = [values[name] for name in self.inputs]
        own = enumerate(map((margins or {}).get, self.inputs))
        labelled = {k: margin for k, margin in own if margin and getattr(margin, "labels", None)}
        if any(isinstance(column, Var) for column in columns):
            return self._on_symbols(columns, bool(labelled))
        # Copies, because the callable may work in place.
        columns = [np.array(column, float) for column in np.broadcast_arrays(*columns)]
        shape, columns = columns[0].shape, [column.ravel() for column in columns]
        for k, margin in labelled.items():
            columns[k] = np.asarray(margin.decode(columns[k]))
        with np.errstate(all="ignore"):
            return self._on_arrays(columns).reshape(shape)

    def _apply(self, *columns: Any) -> Any:
        split = len(self.by_position)
        keywords = dict(zip(self.by_keyword, columns[split:], strict=True))
        return self.function(*columns[:split], **keywords)

    def _on_symbols(self, columns: list[Real], labelled: bool) -> Real:
        if labelled:
            raise UntraceableError("a callable that takes labels cannot be compiled; use a formula")
        try:
            result = self._apply(*columns)
            return result if isinstance(result, Var) else float(result)
        except Exception as error:  # a real fault shows again on arrays, with its own message
            raise UntraceableError(f"the callable cannot be compiled: {error}") from error

    def _on_arrays(self, columns: list[np.ndarray]) -> np.ndarray:
        try:
            result = np.asarray(self._apply(*[column.copy() for column in columns]), float)
            if result.shape == columns[0].shape:
                return result
        except (TypeError, ValueError):
            pass  # written for single numbers, with `if` or the math module
        return np.array([self._on_row(row) for row in zip(*columns, strict=True)], float)

    def _on_row(self, row: tuple[Any, ...]) -> float:
        try:
            result = self._apply(*row)
        except (ArithmeticError, ValueError) as error:
            if isinstance(error, ValueError) and "domain" not in str(error):
                raise
            return np.nan  # as NumPy answers where the math module raises
        if result is None or np.ndim(result):
            raise TypeError(f"the callable must return one number per row, got {result!r}")
        return float(result)


def evaluate_functions(
    graph: Graph, values: Mapping[str, Real], names: Iterable[str] | None = None
) -> dict[str, Real]:
    """Add functional nodes to the encoded ``values`` of the random ones, as arrays or symbols.

    Only the functions among ``names`` (by default all) and those that feed them are evaluated.
    One that ``values`` already holds is kept, as an intervention needs. On symbols, a callable
    that cannot be traced raises `UntraceableError`.
    """
    wanted = set(graph.functions if names is None else names)
    for function in reversed(graph.functions.values()):
        if function.name in wanted and function.name not in values:
            wanted.update(function.inputs)
    known = dict(values)
    for name, function in graph.functions.items():
        if name in wanted and name not in known:
            evaluate: Callable[..., Real] = function.evaluate
            try:
                with about(f"node {name!r}"):
                    known[name] = evaluate({n: known[n] for n in function.inputs}, graph.margins)
            except TypeError as error:
                if isinstance(error.__cause__, UntraceableError):
                    raise UntraceableError(str(error)) from error.__cause__
                raise
    return known
