"""What a CVXPY user writes by hand: one Problem with a Parameter, re-solved along the grid."""

from __future__ import annotations

import cvxpy as cp

from benchmarks.case import Case
from benchmarks.routes import Answer, Reader

SUMMED_LOSSES = {
    "squared": lambda r: cp.sum_squares(r) / 2,
    "absolute": cp.norm1,
    "hybrid": lambda r: 0.7 * cp.norm1(r) + 0.3 * cp.sum_squares(r) / 2,
    "huber": lambda r: cp.sum(cp.huber(r, 1.0)) / 2,
}


def clarabel(case: Case, tolerance: None) -> Reader:
    rows, columns = case.X.shape
    coef, intercept, lam = cp.Variable(columns), cp.Variable(), cp.Parameter(nonneg=True)
    loss = SUMMED_LOSSES[case.loss](case.y - intercept - case.X @ coef) / rows
    problem = cp.Problem(cp.Minimize(loss + lam * cp.norm1(coef)))
    intercepts, coefs = [], []
    for value in case.grid:
        lam.value = value
        problem.solve(solver=cp.CLARABEL, warm_start=True)
        intercepts.append(intercept.value)
        coefs.append(coef.value)
    return lambda: Answer(intercepts, coefs)
