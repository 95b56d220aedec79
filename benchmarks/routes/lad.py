"""The Python peers for absolute loss. None has a warm start, so each fits once per λ."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from benchmarks.case import Case
from benchmarks.routes import Answer, Reader


def _median_regressions(case: Case, fit: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Reader:
    """The L1 penalty is one more row per coefficient: n·λ times a unit vector, with y = 0."""
    rows, columns = case.X.shape
    penalised = np.arange(columns if case.grid.any() else 0)
    design = np.zeros((rows + len(penalised), 1 + columns))
    design[:rows, 0], design[:rows, 1:] = 1, case.X
    y = np.r_[case.y, np.zeros(len(penalised))]
    solutions = np.empty((len(case.grid), 1 + columns))
    for point, value in enumerate(case.grid):
        design[rows + penalised, 1 + penalised] = rows * value
        solutions[point] = fit(design, y)
    return lambda: Answer(solutions[:, 0], solutions[:, 1:])


def _pinball(case: Case, method: str, **options: object) -> Reader:
    from pinball.linear.solvers import get_solver

    solver = get_solver(method, **options)
    return _median_regressions(case, lambda X, y: solver.solve(X, y, 0.5).coefficients)


def pinball_br(case: Case, tolerance: None) -> Reader:
    return _pinball(case, "br")


def pinball_fn(case: Case, tolerance: float) -> Reader:
    return _pinball(case, "fn", eps=tolerance)


def pinball_pfn(case: Case, tolerance: float) -> Reader:
    from pinball.linear.solvers import get_solver

    return _pinball(case, "pfn", inner_solver=get_solver("fn", eps=tolerance))


def statsmodels(case: Case, tolerance: float) -> Reader:
    from statsmodels.regression.quantile_regression import QuantReg

    return _median_regressions(case, lambda X, y: QuantReg(y, X).fit(p_tol=tolerance).params)


def sklearn(case: Case, tolerance: None) -> Reader:
    from sklearn.linear_model import QuantileRegressor

    # Its loss at the median is half of ours.
    fits = [QuantileRegressor(alpha=value / 2).fit(case.X, case.y) for value in case.grid]
    return lambda: Answer([fit.intercept_ for fit in fits], [fit.coef_ for fit in fits])
