"""Record what a plain NumPy formula does, by calling it on symbols instead of arrays."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from math import copysign
from typing import Any

import numpy as np
from scipy import special

type Real = Any
"""A float, an array of floats or a `Var`: whatever NumPy's functions accept."""

type Node = tuple[str, tuple[int, ...], Any]
"""An operation, the earlier nodes that it reads, and its input number, constant or table."""


class UntraceableError(TypeError):
    """A formula did something with a symbol that cannot be recorded."""


class Tape:
    """A growing list of operations. One that is already there is not added again."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Any, Var] = {}

    def _add(self, key: Any, node: Node) -> "Var":
        var = self._known.get(key)
        if var is None:
            var = self._known[key] = Var(self, len(self.nodes))
            self.nodes.append(node)
        return var

    def input(self, number: int) -> "Var":
        node = ("input", (), number)
        return self._add(node, node)

    def symbol(self, value: Real) -> "Var":
        """Return ``value`` itself, or the symbol of a constant."""
        if type(value) is Var:
            return value
        if type(value) is not float and np.ndim(value):
            raise UntraceableError("a formula may combine its arguments with numbers, not arrays")
        number = float(value)
        return self._add((number, copysign(1, number)), ("constant", (), number))

    def record(self, op: str, *operands: Real, table: np.ndarray | None = None) -> "Var":
        reads = tuple([(x if type(x) is Var else self.symbol(x)).index for x in operands])
        return self._add((op, reads, id(table)), (op, reads, table))


def _tape_of(*operands: Real) -> Tape | None:
    for operand in operands:
        if type(operand) is Var:
            return operand.tape
    return None


def _is(x: Real, number: float) -> bool:
    return isinstance(x, float | int) and x == number


def _primitive(op: str, on_arrays: Callable[..., Real]) -> Callable[..., Real]:
    def apply(*operands: Real) -> Real:
        tape = _tape_of(*operands)
        return on_arrays(*operands) if tape is None else tape.record(op, *operands)

    return apply


_ON_ARRAYS: dict[str, Callable[..., Real]] = {
    **{
        op: getattr(np, op)
        for op in (  # noqa: SIM905
            "add subtract multiply divide negative absolute minimum maximum floor sqrt exp expm1 "
            "log log1p power sin cos arcsin arctan"
        ).split()
    },
    "less": lambda a, b: np.less(a, b) * 1.0,
    "less_equal": lambda a, b: np.less_equal(a, b) * 1.0,
    "equal": lambda a, b: np.equal(a, b) * 1.0,
    "ndtr": special.ndtr,
    "ndtri": special.ndtri,
    "where": lambda yes, no, test: np.asarray(np.where(test, yes, no))[()],
    "chain": lambda a, b: np.where((a == 0) | (b == 0), 0.0, a * b)[()],
    "frozen": lambda x: x,
}
PRIMITIVES = {op: _primitive(op, function) for op, function in _ON_ARRAYS.items()}


def frozen(x: Real) -> Real:
    """Return ``x``, with no derivative flowing through it."""
    return PRIMITIVES["frozen"](x)


def where(test: Real, yes: Real, no: Real) -> Real:
    """`numpy.where` that records nothing when the test is a known scalar."""
    if isinstance(test, bool | np.bool_ | float | int):
        return yes if test else no
    return PRIMITIVES["where"](yes, no, test)


def take(table: np.ndarray, index: Real) -> Real:
    """Read a flat table at an index held as a float, which is rounded down and clipped."""
    if type(index) is Var:
        return index.tape.record("take", index, table=table)
    return table[np.fmin(np.fmax(index, 0), len(table) - 1).astype(np.intp)]


def search(table: np.ndarray, x: Real) -> Real:
    """Count the entries of a sorted table that are at most ``x``, as a float."""
    if type(x) is Var:
        return x.tape.record("search", x, table=table)
    return np.searchsorted(table, x, side="right") * 1.0


def _add(a: Real, b: Real) -> Real:
    return b if _is(a, 0) else a if _is(b, 0) else PRIMITIVES["add"](a, b)


def _subtract(a: Real, b: Real) -> Real:
    return PRIMITIVES["subtract"](a, b) if type(b) is Var else _add(a, -1.0 * b)


def _multiply(a: Real, b: Real) -> Real:
    if _is(a, 0) or _is(b, 0):
        return 0.0
    return b if _is(a, 1) else a if _is(b, 1) else PRIMITIVES["multiply"](a, b)


def _divide(a: Real, b: Real) -> Real:
    return a if _is(b, 1) else PRIMITIVES["divide"](a, b)


def _power(a: Real, b: Real) -> Real:
    if any(_is(b, whole) for whole in range(1, 5)):
        return reduce(_multiply, [a] * int(b))
    return np.sqrt(a) if _is(b, 0.5) else PRIMITIVES["power"](a, b)


def _logaddexp(a: Real, b: Real) -> Real:
    gap = where(np.maximum(a, b) == -np.inf, np.inf, abs(a - b))
    return np.maximum(a, b) + np.log1p(np.exp(-gap))


def _odd(function: Callable[[Real], Real]) -> Callable[[Real], Real]:
    return lambda x: where(x < 0, -1.0, 1.0) * function(abs(x))


def _arcsinh(x: Real) -> Real:
    return where(x > 1e8, np.log(x) + np.log(2), np.log1p(x + x * x / (1 + np.sqrt(1 + x * x))))


def _clip(x: Real, a_min: Real = None, a_max: Real = None) -> Real:
    x = x if a_min is None else np.maximum(x, a_min)
    return x if a_max is None else np.minimum(x, a_max)


def _interp(x: Real, xp: Any, fp: Any) -> Real:
    xp, fp = np.asarray(xp, float), np.asarray(fp, float)
    x = _clip(x, xp[0], xp[-1])
    k = search(xp[1:-1], x)
    return take(fp, k) + take(np.diff(fp) / np.diff(xp), k) * (x - take(xp, k))


_FUNCTIONS: dict[str, Callable[..., Real]] = {
    **PRIMITIVES,
    "add": _add,
    "subtract": _subtract,
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "where": where,
    "clip": _clip,
    "interp": _interp,
    "logaddexp": _logaddexp,
    "greater": lambda a, b: PRIMITIVES["less"](b, a),
    "greater_equal": lambda a, b: PRIMITIVES["less_equal"](b, a),
    "not_equal": lambda a, b: 1.0 - PRIMITIVES["equal"](a, b),
    **dict.fromkeys(["logical_and", "bitwise_and"], lambda a, b: where(a, b != 0, 0.0)),
    **dict.fromkeys(["logical_or", "bitwise_or"], lambda a, b: where(a, 1.0, b != 0)),
    **dict.fromkeys(["logical_not", "invert"], lambda a: a == 0),
    "isnan": lambda x: x != x,
    "isfinite": lambda x: abs(x) < np.inf,
    "positive": lambda x: x,
    "fabs": abs,
    "sign": lambda x: (x > 0) - (x < 0),
    "ceil": lambda x: -np.floor(-x),
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1.0 / x,
    "hypot": lambda a, b: np.sqrt(a * a + b * b),
    "log2": lambda x: np.log(x) * (1 / np.log(2)),
    "log10": lambda x: np.log(x) * (1 / np.log(10)),
    "tan": lambda x: np.sin(x) / np.cos(x),
    "arccos": lambda x: np.pi / 2 - np.arcsin(x),
    "sinh": lambda x: 0.5 * (np.expm1(x) - np.expm1(-x)),
    "cosh": lambda x: 0.5 * (np.exp(x) + np.exp(-x)),
    "tanh": _odd(lambda x: -np.expm1(-2.0 * x) / (2.0 + np.expm1(-2.0 * x))),
    "arcsinh": _odd(_arcsinh),
    "arctanh": lambda x: 0.5 * (np.log1p(x) - np.log1p(-x)),
    "expit": lambda x: 1.0 / (1.0 + np.exp(np.minimum(-x, 700.0))),
    "logit": lambda p: np.log(p) - np.log1p(-p),
    "erf": lambda x: 2.0 * special.ndtr(x * np.sqrt(2)) - 1.0,
    "erfc": lambda x: 2.0 * special.ndtr(-x * np.sqrt(2)),
    "zeros_like": lambda _: 0.0,
    "ones_like": lambda _: 1.0,
    "full_like": lambda _, value: value,
    "ndim": lambda _: 0,
}


def _method(name: str) -> Callable[..., Real]:
    function = _FUNCTIONS[name]
    return lambda *operands: function(*operands)  # noqa: PLW0108 - a builtin would not bind


def _reflected(name: str) -> Callable[..., Real]:
    function = _FUNCTIONS[name]
    return lambda self, other: function(other, self)


class Var:
    """A symbol for one float per row. NumPy's elementwise functions accept it."""

    __slots__ = ("index", "tape")

    def __init__(self, tape: Tape, index: int) -> None:
        self.tape, self.index = tape, index

    __add__, __radd__ = _method("add"), _reflected("add")
    __sub__, __rsub__ = _method("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _method("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _method("divide"), _reflected("divide")
    __pow__, __rpow__ = _method("power"), _reflected("power")
    __and__, __rand__ = _method("logical_and"), _reflected("logical_and")
    __or__, __ror__ = _method("logical_or"), _reflected("logical_or")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __eq__, __ne__ = _method("equal"), _method("not_equal")
    __neg__, __pos__ = _method("negative"), _method("positive")
    __abs__, __invert__ = _method("absolute"), _method("invert")
    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Real, **options: Any) -> Real:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        return _call(name, operands, options)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> Real:
        return _call(function.__name__, operands, options)

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise UntraceableError(
            "a formula may use only NumPy's elementwise functions on its arguments: "
            "numpy.where instead of if, and no conversion to a number or an array"
        )

    __bool__ = __float__ = __array__ = _refuse


def _call(name: str, operands: Sequence[Real], options: dict[str, Any]) -> Real:
    if name not in _FUNCTIONS:
        raise UntraceableError(f"the function {name!r} cannot be compiled or differentiated")
    return _FUNCTIONS[name](*operands, **options)


@dataclass(frozen=True, eq=False)
class Trace:
    """A recorded function of ``arity`` floats. Calling it replays it, on arrays or symbols."""

    nodes: tuple[Node, ...]
    arity: int
    outputs: tuple[int, ...]

    def __call__(self, *inputs: Real) -> list[Real]:
        values: list[Real] = []
        for op, reads, data in self.nodes:
            operands = [values[k] for k in reads]
            if op in PRIMITIVES:
                values.append(PRIMITIVES[op](*operands))
            elif op in ("take", "search"):
                values.append((take if op == "take" else search)(data, *operands))
            else:
                values.append(inputs[data] if op == "input" else data)
        return [values[k] for k in self.outputs]


@contextmanager
def collector_paused() -> Iterator[None]:
    """Tracing makes millions of small objects, and Python would keep searching them for cycles."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@collector_paused()
def trace(function: Callable[..., Sequence[Real]], arity: int) -> Trace:
    """Record ``function``, keeping only the operations that its results need."""
    tape = Tape()
    with np.errstate(all="ignore"):
        results = function(*[tape.input(k) for k in range(arity)])
    outputs = [tape.symbol(result).index for result in results]
    return pruned(tape.nodes, arity, outputs)


def pruned(nodes: Sequence[Node], arity: int, outputs: Sequence[int]) -> Trace:
    """The trace of the nodes that ``outputs`` need."""
    needed = set(outputs)
    for index in range(len(nodes) - 1, -1, -1):
        if index in needed:
            needed.update(nodes[index][1])
    place = {index: k for k, index in enumerate(sorted(needed))}
    kept = (nodes[index] for index in place)
    renumbered = tuple((op, tuple([place[k] for k in reads]), data) for op, reads, data in kept)
    return Trace(renumbered, arity, tuple(place[index] for index in outputs))
