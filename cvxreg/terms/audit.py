"""Checks of a user's own term: that it is convex, and that its shortcuts tell the truth."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from cvxreg.arrays import Array, cp
from cvxreg.errors import Error, ModelError
from cvxreg.terms.base import SHORTCUTS, Term
from cvxreg.terms.kinds import Constraint, Loss

_PROBE_SIZES = (1e-3, 0.3, 3.0, 1e3)


def is_built_in(term: Term) -> bool:
    """Whether all of its mathematics is cvxreg's own, and so already tested."""
    kind = type(term)
    return kind.__module__.startswith("cvxreg.") and not getattr(term, "wraps_function", False)


def audit(term: Term, size: int, data: tuple[Array, ...]) -> None:
    """Raise ModelError unless ``term`` is a sound convex function of a vector of this size."""
    name = "b" if not isinstance(term, Loss) else "eta" if term.takes_eta else "r"
    z = cp.Variable(size, name=name)
    try:
        parts = term.relations(z) if isinstance(term, Constraint) else [term.expression(z, *data)]
    except Error:
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0][:200]
        if isinstance(term, Loss) and f"({size},)" in reason:
            reason += " A loss sees only the rows being fitted: give row factors as weights=."
        raise ModelError(f"{term} failed to build its CVXPY expression: {reason}") from error
    for part in parts:
        _check_form(term, part, z)
        _check_convex(term, part)
    if not isinstance(term, Constraint) and any(getattr(term, name) for name in SHORTCUTS):
        _check_shortcuts(term, size, data)


def _check_form(term: Term, part: Any, z: Any) -> None:
    if isinstance(term, Constraint):
        relations = (cp.constraints.Inequality, cp.constraints.Equality)
        if not isinstance(part, relations):
            raise ModelError(
                f"{term} must return constraints made with <=, >= or ==, not {type(part).__name__}."
            )
    elif not isinstance(part, cp.Expression):
        raise ModelError(f"{term} must return a CVXPY expression, not {type(part).__name__}.")
    elif isinstance(term, Loss) and not term.whole_sample:
        if part.shape != z.shape:
            raise ModelError(
                f"{term} must return one entry per row, shape {z.shape}, not {part.shape}. "
                "Leave out the sum: cvxreg takes the weighted mean."
            )
    elif part.size != 1:
        raise ModelError(f"{term} must return a scalar, not shape {part.shape}. Add cp.sum(...).")
    if any(variable is not z for variable in part.variables()) or part.parameters():
        raise ModelError(
            f"{term} makes a CVXPY Variable or Parameter of its own. It may use only its "
            "argument, numbers and cvxreg Params."
        )


def _check_convex(term: Term, part: Any) -> None:
    if part.is_dcp() and (isinstance(term, Constraint) or part.is_convex()):
        return
    culprit = part
    while broken := [arg for arg in culprit.args if not arg.is_dcp()]:
        culprit = broken[0]
    verdict = "is concave" if culprit.is_dcp() else "breaks the rules of convex composition (DCP)"
    raise ModelError(f"CVXPY cannot prove {term} convex: {_outline(culprit)} {verdict}.")


def _outline(node: Any) -> str:
    """An expression as text, with the data left out."""
    if isinstance(node, cp.Variable):
        return node.name()
    if isinstance(node, cp.Expression) and node.is_constant():
        literal = node.args[0] if type(node).__name__ == "Promote" else node
        return f"{float(literal.value):g}" if literal.shape == () else "<data>"
    inner = [_outline(arg) for arg in node.args]
    kind = type(node).__name__.removesuffix("Approx")
    infix = {"AddExpression": "+", "multiply": "*", "MulExpression": "@", "DivExpression": "/"}
    if sign := (infix | {"Inequality": "<=", "Equality": "=="}).get(kind):
        return f"({f' {sign} '.join(inner[:6])})"
    if kind == "Power":
        return f"power({inner[0]}, {float(node.p.value):g})"
    return f"-{inner[0]}" if kind == "NegExpression" else f"{kind}({', '.join(inner[:6])})"


def _check_shortcuts(term: Term, size: int, data: tuple[Array, ...]) -> None:
    """Compare each shortcut with the expression at random points: a false one is a wrong fit."""
    boxes = term.boxes(*data)
    if any(np.any(box.lower > 0) or np.any(box.upper < 0) or box.c < 0 for box in boxes):
        raise ModelError(f"The dual box of {term} needs lower <= 0 <= upper and c >= 0.")
    direction = np.random.default_rng(0).normal(size=size)
    for z in np.outer(_PROBE_SIZES, direction):
        truth = np.asarray(term.evaluate(z, *data))
        if not np.all(np.abs(truth) < 1e100):
            continue
        claims = {"value": term.value(z, *data)} if term.value else {}
        if boxes:
            claims["dual_box"] = sum(box.value(z) for box in boxes)
        for method, claim in claims.items():
            claim = np.sum(claim) if truth.size == 1 else claim
            _agree(term, method, claim, truth, 1e-9 * (np.abs(truth) + np.abs(z).max()))
        if term.conjugate or term.derivatives or term.dual_norm:
            _check_slopes(term, z, truth, data)


def _check_slopes(term: Term, z: Array, truth: Array, data: tuple[Array, ...]) -> None:
    """At u = f′(z), Fenchel's inequality is an equality: f(z) + f*(u) = u·z."""
    variable = cp.Variable(len(z), value=z)
    gradient = None
    with contextlib.suppress(NotImplementedError):  # CVXPY lacks the gradient of a few atoms
        gradient = cp.sum(term.expression(variable, *data)).grad[variable]
    if gradient is None:
        return
    u = np.ravel(gradient.toarray() if hasattr(gradient, "toarray") else gradient)
    if term.derivatives:
        _agree(term, "derivatives", term.derivatives(z, *data)[0], u, 1e-7 * np.abs(u).max())
    if term.dual_norm:
        _agree(term, "dual_norm", term.dual_norm(u, *data), 1.0, 1e-7)
    if term.conjugate:
        with np.errstate(all="ignore"):
            claim = np.sum(term.conjugate(u * (1 - 1e-12), *data))
        size = np.abs(u) @ np.abs(z) + np.abs(truth).sum()
        _agree(term, "conjugate", claim, u @ z - truth.sum(), 1e-7 * size)


def _agree(term: Term, method: str, claim: Any, truth: Any, slack: Any) -> None:
    if not np.all(np.abs(claim - truth) <= slack):
        raise ModelError(f"The {method} of {term} does not agree with its expression.")
