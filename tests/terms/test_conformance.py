"""Every term, found by walking the package, against its own CVXPY expression."""

import inspect

import cvxpy as cp
import numpy as np
import pytest

import cvxreg as cr
from cvxreg.terms.audit import audit
from tests.support import optimum, regression

P = 6
ARGUMENTS = {
    "tau": 0.3,
    "delta": 0.8,
    "eps": 0.4,
    "groups": [0, 0, 1, 1, 1, 2],
    "D": np.random.default_rng(0).normal(size=(4, P)),
    "A": np.random.default_rng(1).normal(size=(2, P)),
    "lower": -0.05,
    "upper": 0.1,
}


def descendants(kind):
    for child in kind.__subclasses__():
        if child.__module__.startswith("cvxreg."):
            yield from [child] * (not child.__name__.startswith("_"))
            yield from descendants(child)


def build(kind):
    wanted = inspect.signature(kind).parameters
    arguments = {name: value for name, value in ARGUMENTS.items() if name in wanted}
    if "weights" in wanted:
        arguments["weights"] = np.linspace(2, 1, P)
    return kind(**arguments)


KINDS = list(
    dict.fromkeys(k for base in (cr.Loss, cr.Penalty, cr.Constraint) for k in descendants(base))
)
TERMS = pytest.mark.parametrize(
    "term", [build(kind) for kind in KINDS], ids=[kind.__name__ for kind in KINDS]
)


def posed(term):
    X, y = regression(1, 30, P, getattr(term, "response", "real"))
    if isinstance(term, cr.Loss):
        return cr.Problem(term + 0.05 * cr.L1()), X, y
    if isinstance(term, cr.Penalty):
        return cr.Problem(cr.Absolute() + 0.1 * term), X, y
    return cr.Problem(cr.Absolute(), [term]), X, y


def bound_function(term):
    """The term as engines see it, and the length of its operand."""
    problem, X, y = posed(term)
    program = (
        cr.Problem(problem.objective + cr.lam * cr.Ridge(), problem.constraints)
        .path(X, y, lam=[1.0])
        .job.program
    )
    block = next(block for block in program.blocks if block.label == repr(term))
    return block.function, block.operator.shape[0]


def test_every_term_is_public():
    assert len(KINDS) >= 24
    assert {kind.__name__ for kind in KINDS} <= set(cr.__all__)


@TERMS
def test_value_box_and_conjugate_agree_with_the_expression(term):
    function, size = bound_function(term)
    assert function.has_conjugate
    audit(function.term, size, function.data)
    z = np.random.default_rng(2).normal(size=size)
    argument = cp.Constant(-z if function.mirrored else z)
    if function.is_constraint:
        for point in (z, np.clip(z, *function.sides)):
            holds = all(relation.value() for relation in function.relations(cp.Constant(point)))
            assert holds == (function.violation(point[None], np.ones(size)) == 0)
    else:
        assert function.values(z[None]).sum() == pytest.approx(function.expression(argument).value)


@TERMS
def test_conjugate_is_the_supremum(term):
    """f*(u) = sup u·z − f(z), found by CVXPY, at a u inside the domain."""
    function, size = bound_function(term)
    rng = np.random.default_rng(3)
    u = np.clip(rng.normal(size=(1, size)) / size, *(0.9 * side for side in function.slopes))
    u /= max(1, 1.1 * function.gauge(u).item())
    z = cp.Variable(size)
    if function.is_constraint:
        problem = cp.Problem(cp.Maximize(u[0] @ z), function.relations(z))
    else:
        problem = cp.Problem(
            cp.Maximize(u[0] @ z - function.expression(-z if function.mirrored else z))
        )
    supremum = problem.solve(solver="CLARABEL")
    at = (
        np.clip(np.zeros((1, size)), *function.sides)
        if function.is_constraint
        else np.zeros((1, size))
    )
    values = function.values(at)
    conjugate = function.shortfalls(at, values, u).sum() - values.sum() + u[0] @ at[0]
    assert conjugate == pytest.approx(supremum, abs=1e-6)


@pytest.mark.parametrize("solver", ["auto", "clarabel", "scs", "osqp", "highs"])
@TERMS
def test_every_solver_that_applies_reaches_the_optimum(term, solver):
    problem, X, y = posed(term)
    if solver == "osqp":  # it is not made for linear programs
        problem = cr.Problem(cr.Squared() + problem.objective, problem.constraints)
    if solver in ("osqp", "highs") and not problem.to_cvxpy(X, y).problem.is_qp():
        with pytest.raises(cr.ModelError, match="cannot express"):
            problem.solve(X, y, solver=solver)
        return
    fit = problem.solve(X, y, solver=solver)
    assert fit.objective == pytest.approx(optimum(problem, X, y), rel=1e-6)
    assert fit.certificate.independent
