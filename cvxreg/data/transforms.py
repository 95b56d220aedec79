"""The known transforms, and an interpreter that can run nothing else.

A saved formula is run only by this interpreter, never by `eval`. Its arithmetic is all in float64,
so no expression can grow an integer or a string without bound.
"""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Callable, Mapping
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
    from formulaic.utils.stateful_transforms import stateful_transform

    def bs(x: Any, *args: Any, _state: Any = None, **options: Any) -> Any:
        # Held-out and new rows fall outside the fitted range as a matter of course.
        return TRANSFORMS["bs"](x, *args, _state=_state, **{"extrapolation": "extend", **options})

    return {
        **{name: function for name, (function, _) in FUNCTIONS.items() if "." not in name},
        **{name: TRANSFORMS[name] for name in ("np", "I", *_SCALINGS, *_BASES)},
        "bs": stateful_transform(bs),
    }


def _apply(function: Callable[..., Any], arguments: list[ast.expr]) -> Step:
    steps = [interpret(argument, outermost=False) for argument in arguments]
    return lambda columns, state: function(*(step(columns, state) for step in steps))


def _on_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*(np.asarray(value, dtype=np.float64) for value in values))


def _learning(name: str, call: ast.Call) -> Step:
    """One of formulaic's transforms that learn from the rows, with literal options."""
    from formulaic.transforms import TRANSFORMS

    try:
        positional = [ast.literal_eval(argument) for argument in call.args[1:]]
        named = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (ValueError, TypeError) as error:
        raise UnknownTransform(ast.unparse(call)) from error
    slots = list(inspect.signature(TRANSFORMS[name].__wrapped__).parameters)[1:]
    options = dict(zip(slots, positional, strict=False), **named)
    if len(options) != len(positional) + len(named) or any(k.startswith("_") for k in options):
        raise UnknownTransform(ast.unparse(call))
    for option, value in options.items():
        limit = {"df": MAX_BASIS, "degree": MAX_DEGREE}.get(option)
        if limit and value is not None and not (type(value) is int and 0 <= value <= limit):
            raise ModelError(f"{option} in {name}() must be a whole number from 0 to {limit}.")
        if isinstance(value, list | tuple) and (name in _SCALINGS or len(value) > MAX_BASIS):
            raise ModelError(f"{option} in {name}() has too many values.")
    transform = namespace()[name]
    argument, key = interpret(call.args[0], outermost=False), ast.unparse(call)

    def step(columns: Mapping[str, np.ndarray], state: dict[str, Any]) -> Any:
        values = np.asarray(argument(columns, state), dtype=np.float64)
        return transform(values, _state=state[key], **options)

    return step
