"""The Python peers for squared loss with an L1 or group penalty."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.case import Case
from benchmarks.routes import Answer, Reader

NO_LIMIT = 1_000_000


class Centred:
    """Takes the intercept out of a case, and puts it back into the answer."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.means = case.X.T @ np.full(len(case.y), 1 / len(case.y))
        self.y = case.y - case.y.mean()

    def design(self) -> tuple[Any, dict[str, np.ndarray]]:
        """X centred or, if sparse, X with the arguments that centre it implicitly."""
        if sparse.issparse(self.case.X):
            return self.case.X, {"X_offset": self.means, "X_scale": np.ones_like(self.means)}
        return self.case.X - self.means, {}

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The centred X'X and X'y, without a copy of X."""
        X = self.case.X
        return X.T @ X - len(self.y) * np.outer(self.means, self.means), X.T @ self.y

    def answer(self, coefs: np.ndarray) -> Answer:
        return Answer(self.case.y.mean() - coefs @ self.means, coefs)


def lars(case: Case, tolerance: None) -> Reader:
    from sklearn.linear_model import lars_path

    centred = Centred(case)
    X, _ = centred.design()
    knots, _, coefs = lars_path(X, centred.y, Gram="auto", copy_X=False, **_lars_options(case))
    return _between_knots(centred, knots, coefs)


def lars_gram(case: Case, tolerance: None) -> Reader:
    from sklearn.linear_model import lars_path_gram

    centred = Centred(case)
    gram, Xy = centred.moments()
    knots, _, coefs = lars_path_gram(Xy, gram, n_samples=len(case.y), **_lars_options(case))
    return _between_knots(centred, knots, coefs)


def _lars_options(case: Case) -> dict[str, Any]:
    # lars_path allocates by max_iter, so the limit is ample but no larger.
    steps = 10 * min(case.X.shape)
    return {"method": "lasso", "alpha_min": case.grid[-1], "max_iter": steps, "copy_Gram": False}


def _between_knots(centred: Centred, knots: np.ndarray, coefs: np.ndarray) -> Reader:
    grid = centred.case.grid
    return lambda: centred.answer(np.array([np.interp(-grid, -knots, row) for row in coefs]).T)


def sklearn(case: Case, tolerance: float) -> Reader:
    centred = Centred(case)
    X, centring = centred.design()
    return _lasso_path(centred, X, tolerance, precompute=False, **centring)


def sklearn_gram(case: Case, tolerance: float) -> Reader:
    centred = Centred(case)
    gram, Xy = centred.moments()
    return _lasso_path(centred, case.X, tolerance, precompute=gram, Xy=Xy)


def _lasso_path(centred: Centred, X: Any, tolerance: float, **options: Any) -> Reader:
    from sklearn.linear_model import lasso_path

    options |= {"tol": tolerance, "max_iter": NO_LIMIT, "check_input": False, "copy_X": False}
    coefs = lasso_path(X, centred.y, alphas=centred.case.grid, **options)[1]
    return lambda: centred.answer(coefs.T)


def sklearn_cv(case: Case, tolerance: float) -> Reader:
    from sklearn.linear_model import LassoCV
    from sklearn.model_selection import PredefinedSplit

    folds = PredefinedSplit(case.folds)
    model = LassoCV(alphas=case.grid, cv=folds, precompute=True, tol=tolerance, max_iter=NO_LIMIT)
    model.fit(case.X, case.y)
    # LassoCV keeps no path, so its accuracy is read from the same solver at the same tolerance.
    return lambda: sklearn_gram(case.column_major(), tolerance)()


def celer(case: Case, tolerance: float) -> Reader:
    from celer import celer_path

    centred = Centred(case)
    X, centring = centred.design()
    options = {"alphas": case.grid, "tol": tolerance, "max_iter": 100, "prune": True}
    coefs = celer_path(X, centred.y, "lasso", **options, **centring)[1]
    return lambda: centred.answer(coefs.T)


def skglm(case: Case, tolerance: float) -> Reader:
    from skglm import Lasso

    if sparse.issparse(case.X):
        solutions = Lasso(tol=tolerance).path(case.X, case.y, case.grid)[1]
        return lambda: Answer(solutions[-1], solutions[:-1].T)
    centred = Centred(case)
    X, _ = centred.design()
    coefs = Lasso(tol=tolerance, fit_intercept=False).path(X, centred.y, case.grid)[1]
    return lambda: centred.answer(coefs.T)


def skglm_groups(case: Case, tolerance: float) -> Reader:
    from skglm import GroupLasso

    centred = Centred(case)
    X, _ = centred.design()
    model = GroupLasso(case.group_size, tol=tolerance, fit_intercept=False, warm_start=True)
    coefs = []
    for value in case.grid:
        model.alpha = value * np.sqrt(case.group_size)
        coefs.append(model.fit(X, centred.y).coef_.copy())
    return lambda: centred.answer(np.array(coefs))


def adelie(case: Case, tolerance: float) -> Reader:
    from adelie import glm, grpnet, matrix

    X = matrix.sparse(case.X) if sparse.issparse(case.X) else case.X
    state = grpnet(X, glm.gaussian(case.y), **_adelie_options(case, tolerance))
    return lambda: Answer(state.intercepts, state.betas.toarray())


def adelie_gram(case: Case, tolerance: float) -> Reader:
    from adelie import gaussian_cov

    centred = Centred(case)
    gram, Xy = (moment / len(case.y) for moment in centred.moments())
    state = gaussian_cov(gram.T, Xy, **_adelie_options(case, tolerance))
    return lambda: centred.answer(state.betas.toarray())


def _adelie_options(case: Case, tolerance: float) -> dict[str, Any]:
    return {
        "groups": np.arange(0, case.X.shape[1], case.group_size),
        "lmda_path": case.grid,
        "tol": tolerance,
        "max_iters": 100 * NO_LIMIT,
        "early_exit": False,
        "progress_bar": False,
    }
