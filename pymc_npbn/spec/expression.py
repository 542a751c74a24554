"""The language of formulas: a subset of Python's expressions, evaluated by simpleeval.

Every number is a float, so no power can grow without bound. Truth is 1 or 0, and a test of NaN
is NaN, so that an undefined formula never passes for a false one.
"""

import ast
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import special
from simpleeval import SimpleEval

from pymc_npbn.limits import MAX_FORMULA_DEPTH, MAX_FORMULA_LENGTH
from pymc_npbn.margins import Margin
from pymc_npbn.tape import Real, where


def _choose(test: Real, yes: Real, no: Real) -> Real:
    return where(test == test, where(test != 0, yes, no), np.nan)


def _comparison(test: Callable[[Real, Real], Real]) -> Callable[[Real, Real], Real]:
    return lambda a, b: where((a == a) & (b == b), test(a, b) * 1.0, np.nan)


def _both(a: Real, b: Real) -> Real:
    return _choose(a, _choose(b, 1.0, 0.0), 0.0)


def _either(a: Real, b: Real) -> Real:
    return _choose(a, 1.0, _choose(b, 1.0, 0.0))


def _folded(op: Callable[[Real, Real], Real], terms: Sequence[Real]) -> Real:
    """An associative operation on many terms, by halves, which keeps its trace shallow."""
    half = len(terms) // 2
    return op(_folded(op, terms[:half]), _folded(op, terms[half:])) if half else terms[0]


_OPERATORS: dict[type, Callable[..., Real]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.FloorDiv: lambda a, b: np.floor(np.divide(a, b)),
    ast.Mod: lambda a, b: a - b * np.floor(np.divide(a, b)),
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: _comparison(np.less),
    ast.LtE: _comparison(np.less_equal),
    ast.Gt: _comparison(np.greater),
    ast.GtE: _comparison(np.greater_equal),
    ast.Eq: _comparison(np.equal),
    ast.NotEq: _comparison(np.not_equal),
    ast.Not: lambda a: _choose(a, 0.0, 1.0),
    ast.And: _both,
    ast.Or: _either,
}
_UNARY = (  # noqa: SIM905
    "sqrt exp expm1 log log1p log2 log10 floor ceil sin cos tan arcsin arccos arctan "
    "sinh cosh tanh arcsinh arctanh"
).split()
_FUNCTIONS: dict[str, tuple[Callable[..., Real], int | None]] = {  # None: any number of arguments
    **{name: (getattr(np, name), 1) for name in _UNARY},
    **{name.replace("arc", "a"): (getattr(np, name), 1) for name in _UNARY if "arc" in name},
    **{name: (getattr(special, name), 1) for name in ("erf", "erfc", "ndtr", "expit", "logit")},
    "ndtri": (special.ndtri, 1),
    "abs": (np.absolute, 1),
    "sign": (lambda x: _choose(x, np.sign(x), 0.0), 1),
    "round": (lambda x: np.floor(x + 0.5), 1),
    "pow": (np.power, 2),
    "hypot": (np.hypot, 2),
    "clip": (lambda x, low, high: np.minimum(np.maximum(x, low), high), 3),
    "where": (_choose, 3),
    "min": (lambda *terms: _folded(np.minimum, terms), None),
    "max": (lambda *terms: _folded(np.maximum, terms), None),
    "sum": (lambda *terms: reduce(np.add, terms), None),
    "mean": (lambda *terms: reduce(np.add, terms) / len(terms), None),
}
_CONSTANTS = {"pi": np.pi, "e": np.e, "inf": np.inf}
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Load, *_OPERATORS)
_HINTS: dict[type, str] = {
    ast.BitXor: "^; write ** for a power",
    ast.BitAnd: "&; write and",
    ast.BitOr: "|; write or",
    ast.Invert: "~; write not",
}
_TOO_DEEP = f"a formula may be nested at most {MAX_FORMULA_DEPTH} deep"


class Expression:
    """A checked formula. ``inputs`` are the nodes that it names, in order of appearance."""

    def __init__(self, text: str, known_names: Iterable[str]) -> None:
        if len(text) > MAX_FORMULA_LENGTH:
            raise ValueError(f"a formula has at most {MAX_FORMULA_LENGTH:,} characters")
        self.text = text
        self._tree, quoted = _parse(text)
        self.inputs = _checked_inputs(self._tree, quoted, list(known_names))

    @property
    def is_condition(self) -> bool:
        """Whether the result is true or false, rather than a quantity."""
        tree = self._tree
        negation = isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.Not)
        return negation or isinstance(tree, ast.Compare | ast.BoolOp)

    def __call__(
        self, values: Mapping[str, Real], margins: Mapping[str, Margin] | None = None
    ) -> Real:
        """Evaluate on arrays or symbols. ``margins`` give meaning to quoted levels."""
        evaluator = _Evaluator(values, margins or {})
        try:
            with np.errstate(all="ignore"):
                return evaluator.eval(self.text, self._tree)
        finally:
            evaluator.names.clear()  # it refers to itself, and would keep the arrays alive

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (self.text, self.inputs)


def _parse(text: str) -> tuple[ast.expr, dict[str, str]]:
    """The syntax tree, and the names that stood between backticks."""
    quoted: dict[str, str] = {}

    def identifier(match: re.Match[str]) -> str:
        quoted[key := f"_quoted_{len(quoted)}_"] = match[1]
        return f" {key} "

    source = re.sub(r"`([^`]*)`", identifier, text).replace("\n", " ").strip()
    try:
        return ast.parse(source, mode="eval").body, quoted
    except (RecursionError, MemoryError):
        raise ValueError(_TOO_DEEP) from None
    except SyntaxError as error:
        raise ValueError(
            f"cannot read the formula {text[:80]!r}: {error.msg} "
            "(write names that are not plain words between backticks)"
        ) from None


def _checked_inputs(tree: ast.expr, quoted: dict[str, str], known: list[str]) -> tuple[str, ...]:
    """Refuse all but the language, and put each node's own name in the tree."""
    # Python's parser folds look-alike letters, such as the micro sign and the Greek mu.
    spelling = {unicodedata.normalize("NFKC", name): name for name in known}
    spelling |= {name: name for name in known}
    found: list[ast.Name] = []
    stack: list[tuple[ast.AST, int]] = [(tree, 1)]
    while stack:
        node, depth = stack.pop()
        if depth > MAX_FORMULA_DEPTH:
            raise ValueError(_TOO_DEEP)
        if isinstance(node, ast.Name):
            name = quoted.get(node.id, node.id)
            if name not in spelling and node.id not in _CONSTANTS:
                hints = [
                    f"; did you mean {close!r}?" for close in get_close_matches(name, known, 1)
                ]
                raise ValueError(f"unknown node {name!r}{''.join(hints)}")
            node.id = spelling.get(name, name)
            found += [node] * (name in spelling)
        else:
            # A long sum leans left, and is evaluated in a loop rather than by recursion.
            left = node.left if isinstance(node, ast.BinOp) else None
            stack += [(part, depth + (part is not left)) for part in _parts(node)]
    return tuple(dict.fromkeys(node.id for node in sorted(found, key=lambda n: n.col_offset)))


def _parts(node: ast.AST) -> list[ast.AST]:
    """What is left to check of a piece of syntax, if it is allowed."""
    match node:
        case ast.Constant(value=int() | float() as number):
            node.value = float(number) if number < 1e308 else np.inf
            return []
        case ast.Compare(left=ast.Name(), ops=[op], comparators=[ast.Constant(value=str())]):
            return [node.left, op]
        case ast.Constant():
            raise ValueError(f"{node.value!r} is not a number; compare a level as node == 'level'")
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
            if name not in _FUNCTIONS:
                raise ValueError(f"unknown function {name!r}; there are {', '.join(_FUNCTIONS)}")
            count = _FUNCTIONS[name][1]
            if len(arguments) != (count or len(arguments) or 1):
                raise ValueError(f"{name} takes {count or 'one or more'} argument(s)")
            return list(arguments)
    if not isinstance(node, _SYNTAX):
        raise ValueError(f"a formula cannot use {_HINTS.get(type(node), type(node).__name__)}")
    return list(ast.iter_child_nodes(node))


class _Evaluator(SimpleEval):
    """Evaluates conditions row by row, where Python would ask for one truth value."""

    def __init__(self, values: Mapping[str, Real], margins: Mapping[str, Margin]) -> None:
        functions = {name: function for name, (function, _) in _FUNCTIONS.items()}
        super().__init__(_OPERATORS, functions, {**_CONSTANTS, **values})
        self._margins = margins

    def _eval_binop(self, node: ast.expr) -> Real:
        pending = []
        while isinstance(node, ast.BinOp):
            pending.append(node)
            node = node.left
        result = self._eval(node)
        for step in reversed(pending):
            result = _OPERATORS[type(step.op)](result, self._eval(step.right))
        return result

    def _eval_boolop(self, node: ast.BoolOp) -> Real:
        return _folded(_OPERATORS[type(node.op)], list(map(self._eval, node.values)))

    def _eval_compare(self, node: ast.Compare) -> Real:
        terms = [self._eval(term) for term in (node.left, *node.comparators)]
        if isinstance(terms[-1], str):
            assert isinstance(node.left, ast.Name)
            if node.left.id not in self._margins:
                raise ValueError(f"{node.left.id!r} has no level {terms[-1]!r}")
            terms[-1] = float(self._margins[node.left.id].encode(terms[-1:])[0])
        tests = zip(node.ops, pairwise(terms), strict=True)
        return reduce(_both, [_OPERATORS[type(op)](*pair) for op, pair in tests])

    def _eval_ifexp(self, node: ast.IfExp) -> Real:
        return _choose(*map(self._eval, (node.test, node.body, node.orelse)))
