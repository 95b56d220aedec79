"""Budgets at their extremes. One of zero is checked against the linear constraints it means."""

import cvxpy as cp
import numpy as np
import pytest

import cvxreg as cr

MASK = np.array([1, 0, -1, 2.0])
#: name: (a penalty, where it is zero)
CASES = {
    "tube": (lambda b: cp.pos(cp.abs(b - 0.2) - 0.3), lambda b: [cp.abs(b - 0.2) <= 0.3]),
    "squared tube": (
        lambda b: cp.pos(cp.abs(b - 0.7) - 1.3) ** 2,
        lambda b: [cp.abs(b - 0.7) <= 1.3],
    ),
    "curved tube": (
        lambda b: cp.pos(cp.abs(b) ** 1.5 - 0.3),
        lambda b: [cp.abs(b) <= 0.3 ** (2 / 3)],
    ),
    "one side": (lambda b: cp.neg(b) ** 3, lambda b: [b >= 0]),
    "falls": (lambda b: cp.neg(cp.diff(b)) ** 2, lambda b: [cp.diff(b) >= 0]),
    "some entries": (lambda b: cp.multiply(MASK, b) ** 2, lambda b: [b[MASK != 0] == 0]),
    "fourth power": (lambda b: cp.multiply(MASK, b - 1) ** 4, lambda b: [b[MASK != 0] == 1]),
    "differences": (lambda b: cp.diff(b) ** 4, lambda b: [cp.diff(b) == 0]),
}


@pytest.mark.parametrize("unit", [1.0, 3.7e-8])
@pytest.mark.parametrize("name", CASES)
def test_it_holds_each_entry_where_the_penalty_is_zero(name, unit):
    (entries, relations), rng = CASES[name], np.random.default_rng(0)
    X = rng.normal(size=(40, 4))
    y = X @ [2.5, -1, 0.1, 0.4] + rng.normal(size=40)
    b, level = cp.Variable(4), cp.Variable()
    cp.Problem(cp.Minimize(cp.sum_squares(y - X @ b - level)), relations(b)).solve("CLARABEL")

    penalty = cr.Penalty(lambda b: cp.sum(entries(b / unit)))
    fit = cr.Problem(cr.Squared(), [penalty <= 0]).solve(X / unit, y)
    assert fit.coef / unit == pytest.approx(b.value, abs=1e-6)
    assert entries(cp.Constant(fit.coef / unit)).value.max() <= 1e-25


def test_a_penalty_that_only_tends_to_zero_is_not_held_at_its_centre():
    X = np.random.default_rng(0).normal(size=(20, 2))
    penalty = cr.Penalty(lambda b: cp.sum(cp.logistic(b) + cp.pos(b)))
    with pytest.raises((cr.Infeasible, cr.NotConverged)):
        cr.Problem(cr.Squared(), [penalty <= 0]).solve(X, X[:, 0])


def test_no_hinge_loss_is_the_hard_margin():
    X = np.random.default_rng(0).normal(size=(30, 3))
    signs = np.sign(X @ [1, -1, 0.5])
    b, level = cp.Variable(3), cp.Variable()
    margins = cp.multiply(signs, X @ b + level)
    cp.Problem(cp.Minimize(cp.sum_squares(b)), [margins >= 1]).solve("CLARABEL")
    fit = cr.Problem(cr.Ridge(), [cr.Hinge() <= 0]).solve(X, signs)
    assert fit.coef == pytest.approx(b.value, rel=1e-6)


def test_a_ridge_under_an_idle_budget_in_cone_form_is_exactly_zero():
    rng = np.random.default_rng(0)
    worst = cr.Term(lambda m: cp.max(cp.logistic(m.r)))
    fit = cr.Problem(cr.Ridge(), [worst <= 9]).solve(rng.normal(size=(6, 12)), rng.normal(size=6))
    assert not fit.coef.any()
