"""Formula text, parsed by formulaic into a response and a list of terms."""

from __future__ import annotations

import ast
import builtins
import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from cvxreg.data.expression import Expression
from cvxreg.data.frames import absent_error
from cvxreg.data.quoting import alias, hidden_names, hide_names, show_names
from cvxreg.data.transforms import namespace
from cvxreg.errors import Error, ModelError, suggestion

MAX_PRODUCTS = 50_000
MAX_ORDER = 10


@dataclass(frozen=True)
class Formula:
    """A response, and terms that are each a product of expressions."""

    response: Expression | None
    terms: tuple[tuple[Expression, ...], ...]
    intercept: bool = True

    @classmethod
    def of_columns(cls, names: Sequence[str]) -> Formula:
        """One term for each column."""
        return cls(None, tuple((Expression(name, (name,)),) for name in names))

    @property
    def sources(self) -> list[str]:
        """The columns that the terms read."""
        inputs = (name for term in self.terms for part in term for name in part.inputs)
        return list(dict.fromkeys(inputs))


def parse_formula(text: str, names: Sequence[str], reserved: Collection[str]) -> Formula:
    """Parse `text` for a frame with the columns `names`. A dot leaves out the `reserved` ones."""
    hidden = hide_names(text, names)
    left_out = {*reserved, *hidden_names(hidden.partition("~")[0], names)}
    available = [alias(j) for j, name in enumerate(names) if name not in left_out]
    try:
        sides = _parser().get_terms(
            hidden, context={"__formulaic_variables_available__": available}
        )
    except Error:
        raise
    except Exception as error:  # formulaic lets SyntaxError and others through beside its own
        cause = show_names(str(error).partition("\n")[0], names)
        raise ModelError(f"The formula {text!r} cannot be read: {cause}") from error
    _require_columns(hidden, names)
    left = list(getattr(sides, "lhs", ()))
    if len(left) != 1 or len(left[0].factors) != 1:
        raise ModelError(f"A formula has one response before a ~, as in 'y ~ a + b', not {text!r}.")
    terms = sorted((term for term in sides.rhs if term != "1"), key=lambda term: term.degree)
    factors = dict.fromkeys(factor for term in [*left, *terms] for factor in term.factors)
    expressions = {factor: _expression(factor, names) for factor in factors}
    return Formula(
        expressions[left[0].factors[0]],
        tuple(tuple(expressions[factor] for factor in term.factors) for term in terms),
        intercept=len(terms) < len(sides.rhs),
    )


def _require_columns(hidden: str, names: Sequence[str]) -> None:
    """Refuse any name that is no column: even after a minus, where it would silently do nothing."""
    from formulaic.parser.algos.tokenize import tokenize

    for token in tokenize(hidden):
        is_name = token.kind is token.Kind.NAME and token.token not in (".", "in")
        if is_name and not (token.token.isidentifier() and hidden_names(token.token, names)):
            raise absent_error([show_names(token.token, names)], names)


def _expression(factor: Any, names: Sequence[str]) -> Expression:
    code, inputs = factor.expr, hidden_names(factor.expr, names)
    method = factor.eval_method.value
    if method == "literal":
        raise ModelError(f"{code} is not a term. Put arithmetic inside I(), as in I(2 * x).")
    if method == "lookup":
        if not inputs or not code.isidentifier():
            raise absent_error([show_names(code, names)], names)
        return Expression(inputs[0], inputs)
    _require_known_names(ast.parse(code, mode="eval"), names)
    return Expression(show_names(code, names), inputs, computed=True)


def _require_known_names(tree: ast.AST, names: Sequence[str]) -> None:
    nodes = list(ast.walk(tree))
    mentions = [node for node in nodes if isinstance(node, ast.Name)]
    known = {*namespace(), "C", "contr", "Treatment", "Sum", "Poly", "Helmert", "Diff"}
    local = {node.arg for node in nodes if isinstance(node, ast.arg)}
    local |= {node.id for node in mentions if isinstance(node.ctx, ast.Store)}
    for node in mentions:
        if node.id in known | local or hasattr(builtins, node.id) or hidden_names(node.id, names):
            continue
        if not any(isinstance(call, ast.Call) and call.func is node for call in nodes):
            raise absent_error([node.id], names)
        hint = " Pass it as offset=." if node.id == "offset" else suggestion(node.id, known)
        raise ModelError(
            f"Formulas have no function {node.id!r}, and do not see the caller's variables.{hint}"
        )


def _parser() -> Any:
    """formulaic's parser, made to refuse a product of terms before it is too large to list."""
    from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver

    class Resolver(DefaultOperatorResolver):
        @property
        def operators(self) -> list[Any]:
            standard = super().operators
            cross = _bounded(next(op for op in standard if op.symbol == ":"))
            return [_guarded(op, cross) for op in standard]

    return DefaultFormulaParser(
        operator_resolver=Resolver(), feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED
    )


def _guarded(operator: Any, cross: Any) -> Any:
    if operator.symbol in ("**", "^"):
        return _power(operator, cross)
    return _bounded(operator) if operator.symbol in ("*", ":", "/", "in") else operator


def _bounded(operator: Any) -> Any:
    def to_terms(left: Any, right: Any, context: Any = None) -> Any:
        if len(left) * len(right) > MAX_PRODUCTS:
            raise ModelError(
                f"The formula crosses {len(left):,} terms with {len(right):,}, past the limit of "
                f"{MAX_PRODUCTS:,} products. Ask for fewer interactions."
            )
        terms = operator.to_terms(left, right, context=context)
        if any(len(term.factors) > MAX_ORDER for term in terms):
            raise ModelError(f"An interaction may join at most {MAX_ORDER} variables.")
        return terms

    bounded = copy.copy(operator)
    bounded.to_terms = to_terms
    return bounded


def _power(operator: Any, cross: Any) -> Any:
    """(a + b + ...) ** k by repeated crossing, which never lists all the k-tuples."""

    def to_terms(base: Any, exponent: Any, context: Any = None) -> Any:
        order = "+".join(map(str, exponent))
        if not order.isdecimal() or int(order) < 1:
            raise ModelError("In a formula, ** takes a whole number. For a power, write I(x**0.5).")
        terms = base
        for _ in range(min(int(order), len(base)) - 1):
            terms = cross.to_terms(terms, base)
        return terms

    power = copy.copy(operator)
    power.to_terms = to_terms
    return power
