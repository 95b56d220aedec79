"""cvxreg, through its public calls: input checks and certificates are inside the time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

import cvxreg as cr
from benchmarks.case import Case
from benchmarks.routes import Answer, Reader

LOSSES = {
    "squared": lambda: cr.Squared(),
    "absolute": lambda: cr.Absolute(),
    "hybrid": lambda: 0.7 * cr.Absolute() + 0.3 * cr.Squared(),
    "huber": lambda: cr.Huber(1.0),
    "logistic": lambda: cr.Logistic(),
}


def auto(case: Case, tolerance: None = None) -> Reader:
    return _run(case, "auto")


def through_cvxpy(case: Case, tolerance: None) -> Reader:
    return _run(case, "cvxpy")


def single_path(case: Case, tolerance: None) -> Reader:
    return _run(replace(case, folds=None), "auto")


def _run(case: Case, solver: str) -> Reader:
    loss = LOSSES[case.loss]()
    if not case.grid.any():
        fit = cr.Problem(loss).solve(case.X, case.y, solver=solver)
        return lambda: Answer([fit.intercept], [fit.coef], [fit.solver], [fit.certificate.gap])
    size = case.group_size
    penalty = cr.L1() if size == 1 else cr.GroupL2(np.arange(case.X.shape[1]) // size)
    problem = cr.Problem(loss + cr.lam * penalty)
    if case.folds is None:
        path = problem.path(case.X, case.y, lam=case.grid, solver=solver)
    else:
        path = problem.cv(case.X, case.y, lam=case.grid, folds=case.folds, solver=solver).path
    return lambda: Answer(path.intercepts, path.coefs, path.solvers, path.gaps)
