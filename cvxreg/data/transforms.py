"""The known transforms, and an interpreter that can run nothing else.

A saved formula is run only by this interpreter, never by `eval`. Its arithmetic is all in float64,
so no expression can grow an integer or a string without bound.
"""

from __future__ import annotations

import ast
import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any

import numpy as np

from cvxreg.errors import ModelError

MAX_BASIS = 200
MAX_DEGREE = 20

# Called with the columns by alias, and what each transform has learned, by its text.
Step = Callable[[Mapping[str, np.ndarray], dict[str, Any]], Any]

_UNARY = (
    *("log", "log2", "log10", "log1p", "exp", "exp2", "expm1", "sqrt", "cbrt", "square"),
    *("abs", "absolute", "sign", "floor", "ceil", "round", "reciprocal", "radians", "deg2rad"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh"),
    "arctanh",
)
_BINARY = ("power", "maximum", "minimum", "hypot", "arctan2", "mod")
# Each with its number of arguments: one more would be NumPy's `out`, and overwrite the data.
FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{prefix + name: (getattr(np, name), 1) for name in _UNARY for prefix in ("", "np.")},
    **{prefix + name: (getattr(np, name), 2) for name in _BINARY for prefix in ("", "np.")},
    "np.clip": (np.clip, 3),
    "exp10": (lambda x: 10.0**x, 1),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Invert: np.logical_not,
}
_COMPARISONS: dict[type, Callable[..., Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_SCALINGS = ("center", "scale", "standardize")
_BASES = ("bs", "cr", "cs", "cc", "poly")


class UnknownTransform(Exception):
    """The expression has a part, held as the argument, that the interpreter does not know."""


def interpret(node: ast.expr, *, outermost: bool = True) -> Step:
    """A function that computes `node`. Raises `UnknownTransform` without running anything."""
    match node:
        case ast.Constant(value=str() | int() | float() as value):
            return lambda columns, state: value
        case ast.Name(id=name) if name.startswith("_column"):
            return lambda columns, state: columns[name]
        case ast.Attribute(value=ast.Name(id="np"), attr="pi" | "e" | "inf" as name):
            return lambda columns, state: getattr(np, name)
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
            return _apply(_on_floats(_OPERATORS[type(sign)]), [operand])
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _apply(_on_floats(_OPERATORS[type(op)]), [left, right])
        case ast.Compare(left=left, ops=[test], comparators=[right]) if type(test) in _COMPARISONS:
            return _apply(_COMPARISONS[type(test)], [left, right])
        case ast.Call(func=function, args=arguments, keywords=keywords):
            name = ast.unparse(function)
            if arguments and (name in _SCALINGS or (name in _BASES and outermost)):
                return _learning(name, node)
            if name == "I" and len(arguments) == 1 and not keywords:
                return interpret(arguments[0], outermost=outermost)
            if name == "np.where" and len(arguments) == 3 and not keywords:
                return _apply(np.where, arguments)
            if name in FUNCTIONS and len(arguments) == FUNCTIONS[name][1] and not keywords:
                return _apply(_on_floats(FUNCTIONS[name][0]), arguments)
    raise UnknownTransform(ast.unparse(node))


def namespace() -> dict[str, Any]:
    """The functions that a formula can call when it is run as Python."""
    from formulaic.transforms import TRANSFORMS

    return {
        **{name: function for name, (function, _) in FUNCTIONS.items() if "." not in name},
        **{name: TRANSFORMS[name] for name in ("np", "I", *_SCALINGS)},
        **{name: _basis(name) for name in _BASES},
    }


def least_width(node: ast.expr) -> int:
    """How many columns an expression says that it gives, before it is computed."""
    if not isinstance(node, ast.Call) or (name := ast.unparse(node.func)) not in _BASES:
        return 1
    options = _options(name, node.args[1:], {str(k.arg): k.value for k in node.keywords})
    match options.get("degree" if name == "poly" else "df"):
        case ast.Constant(value=int() as width):
            return width
    return 1


@functools.cache
def _basis(name: str) -> Any:
    """formulaic's spline or polynomial, which first checks the sizes that it is given."""
    from formulaic.transforms import TRANSFORMS
    from formulaic.utils.stateful_transforms import stateful_transform

    # Held-out and new rows fall outside the fitted range as a matter of course.
    defaults = {"extrapolation": "extend"} if name == "bs" else {}

    def basis(x: Any, *positional: Any, _state: Any = None, **named: Any) -> Any:
        _require_small(name, _options(name, positional, named))
        return TRANSFORMS[name](x, *positional, _state=_state, **defaults | named)

    return stateful_transform(basis)


def _options(name: str, positional: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a transform after its first, all by name."""
    from formulaic.transforms import TRANSFORMS

    slots = list(inspect.signature(TRANSFORMS[name].__wrapped__).parameters)[1:]
    return dict(zip(slots, positional, strict=False), **named)


def _require_small(name: str, options: dict[str, Any]) -> None:
    for option, value in options.items():
        limit = {"df": MAX_BASIS, "degree": MAX_DEGREE}.get(option)
        is_whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
        if limit and value is not None and not (is_whole and 0 <= value <= limit):
            raise ModelError(f"{option} in {name}() must be a whole number from 0 to {limit}.")
        is_many = isinstance(value, Sized) and not isinstance(value, str)
        if is_many and (name in _SCALINGS or len(value) > MAX_BASIS):
            raise ModelError(f"{option} in {name}() has too many values.")


def _apply(function: Callable[..., Any], arguments: list[ast.expr]) -> Step:
    steps = [interpret(argument, outermost=False) for argument in arguments]
    return lambda columns, state: function(*(step(columns, state) for step in steps))


def _on_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*(np.asarray(value, dtype=np.float64) for value in values))


def _learning(name: str, call: ast.Call) -> Step:
    """One of formulaic's transforms that learn from the rows, with literal options."""
    try:
        positional = [ast.literal_eval(argument) for argument in call.args[1:]]
        named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (ValueError, TypeError) as error:
        raise UnknownTransform(ast.unparse(call)) from error
    options = _options(name, positional, named)
    if len(options) != len(positional) + len(named) or any(k.startswith("_") for k in options):
        raise UnknownTransform(ast.unparse(call))
    _require_small(name, options)
    transform = namespace()[name]
    argument, key = interpret(call.args[0], outermost=False), ast.unparse(call)

    def step(columns: Mapping[str, np.ndarray], state: dict[str, Any]) -> Any:
        values = np.asarray(argument(columns, state), dtype=np.float64)
        return transform(values, _state=state[key], **options)

    return step
