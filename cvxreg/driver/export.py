"""The problem as plain CVXPY objects in the user's units."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cvxreg.arrays import cp
from cvxreg.data import Design
from cvxreg.driver.job import pilot_on
from cvxreg.driver.request import Request
from cvxreg.params import substitute
from cvxreg.program import Block, Relations, Statement, bind


@dataclass(frozen=True)
class Exported:
    """A CVXPY problem, to edit and solve. None of cvxreg's scaling or checks apply to it.

    Attributes
    ----------
    problem : cvxpy.Problem
        Its constraints are the user's, in order, and then those that define the residuals.
    coef : cvxpy.Variable
        The coefficients.
    intercept : cvxpy.Variable or None
        None if the problem has no intercept.
    params : dict
        A ``cvxpy.Parameter`` for each Param, by name, holding its value if one was given.
    names : tuple of str
        The name of each coefficient.
    """

    problem: Any
    coef: Any
    intercept: Any
    params: dict[str, Any]
    names: tuple[str, ...]


def export(statement: Statement, design: Design, given: Mapping[str, float]) -> Exported:
    """Keep each Param as a Parameter, or fix those given if CVXPY cannot then prove convexity."""
    params = {
        name: cp.Parameter(name=name, value=given.get(name), nonneg=given.get(name, 0) >= 0)
        for name in statement.parameters
    }
    fallbacks = [{}, *({name: given[name]} for name in given), given]
    for fixed in fallbacks:
        try:
            exported = _build(statement, design, given, fixed, params)
        except Exception:  # a user's function need not accept a Parameter
            if fixed is given:
                raise
            continue
        if exported.problem.is_dcp():
            break
    return exported


def _build(
    statement: Statement,
    design: Design,
    given: Mapping[str, float],
    fixed: Mapping[str, float],
    params: dict[str, Any],
) -> Exported:
    params = {name: parameter for name, parameter in params.items() if name not in fixed}
    sample = {name: given.get(name, 0.5) for name in params}
    pilot = pilot_on(statement, design, Request(given))
    program, _ = bind(statement, design, fixed, sample, pilot, user_units=True)
    width = design.X.shape[1]
    coef = cp.Variable(width, name="coef")
    intercept = cp.Variable(name="intercept") if design.intercept else None
    definitions = []

    def argument(block: Block) -> Any:
        z = block.operator.entries[:, :width] @ coef
        if not block.on_rows:
            return z
        # A variable of its own, without which CVXPY gives HiGHS false bounds.
        own = cp.Variable(z.size, name="r" if block.function.mirrored else "eta")
        z = z - block.target if intercept is None else z + intercept - block.target
        definitions.append(own == (-z if block.function.mirrored else z))
        return own

    totals: dict[int | None, Any] = {}
    relations: dict[int | None, list[Any]] = {}
    for block in program.blocks:
        function = block.function.at(params)
        if isinstance(function, Relations):
            relations.setdefault(block.constraint, []).extend(function.relations(argument(block)))
        else:
            term = substitute(block.weight, params) * function.expression(argument(block))
            totals[block.constraint] = totals.get(block.constraint, 0) + term
    for index, bound in program.bounds.items():
        relations[index] = [totals.get(index, cp.Constant(0)) <= substitute(bound, params)]
    order = [*range(len(program.labels)), None]
    constraints = [relation for index in order for relation in relations.get(index, ())]
    problem = cp.Problem(cp.Minimize(totals.get(None, 0)), constraints + definitions)
    return Exported(problem, coef, intercept, params, design.schema.names)
