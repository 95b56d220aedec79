"""Slope and LInf at sizes that CVXPY cannot reach in a test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import cvxreg as cr
from cvxreg import lam
from tests.support import regression


@pytest.mark.parametrize("loss", [cr.Squared(), cr.Logistic()], ids=repr)
def test_equal_weights_give_the_lasso_on_many_columns(loss):
    X, y = regression(n=80, p=1500, response=loss.response)
    lasso = cr.Problem(loss + lam * cr.L1()).path(X, y, points=12)
    slope = cr.Problem(loss + lam * cr.Slope(np.ones(1500))).path(X, y, points=12)
    assert set(slope.solvers) == {"proximal"}
    assert_allclose(slope.values, lasso.values, rtol=1e-6)
    assert_allclose(slope.coefs, lasso.coefs, atol=1e-5)


def test_clusters_are_exactly_equal():
    """On orthonormal columns, the sizes are the isotonic fit to the sorted |y| less the weights."""
    y, weights = np.array([5.0, -4.5, 4.4, 1.0, 0.2]), np.array([3.0, 2.0, 1.0, 0.5, 0.4])
    problem = cr.Problem(cr.Squared() + cr.Slope(weights) / 5, intercept=False)
    fit = problem.solve(np.eye(5), y)
    assert_allclose(fit.coef, [7.9 / 3, -7.9 / 3, 7.9 / 3, 0.5, 0.0], atol=1e-12)
    assert fit.coef[0] == -fit.coef[1] == fit.coef[2] and fit.coef[4] == 0
