"""Data on which a proof once passed a wrong fit, and the faults found beside it."""

import contextlib

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.optimize import minimize

import cvxreg as cr
from cvxreg import lam
from tests.support import regression

ONE_SIDED = {
    "logistic": (cr.Logistic(), lambda m: np.logaddexp(0, -m)),
    "hinge": (cr.Hinge(), lambda m: np.maximum(0, 1 - m)),
    "written": (
        cr.Loss(lambda eta, y: cp.square(cp.pos(1 - cp.multiply(y, eta)))),
        lambda m: np.maximum(0, 1 - m) ** 2,
    ),
}


def classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    return X, np.where(X @ [2, 1] + rng.logistic(size=200) > 0, 1.0, -1.0)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array], ids=["dense", "sparse"])
@pytest.mark.parametrize("size", [999999999, 1e15, 1e20])
@pytest.mark.parametrize("name", ONE_SIDED)
def test_huge_cells_hold_only_the_coefficients_that_they_disagree_with(name, size, form):
    loss, rows = ONE_SIDED[name]
    X, sign = classes()
    X[0, 0], X[1, 1] = size * sign[0], -size * sign[1]

    def rest(v):
        return rows(sign[2:] * (X[2:, 0] * v[0] + v[1])).sum() / 200 + 0.01 * abs(v[0])

    best = minimize(rest, [1, 0], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12})
    fit = cr.Problem(loss + 0.01 * cr.L1()).solve(form(X), sign)
    value = rows(sign * (X @ fit.coef + fit.intercept)).mean() + 0.01 * np.abs(fit.coef).sum()
    assert value <= best.fun * (1 + 2e-6) and abs(fit.coef[1]) < 1e-6


@pytest.mark.parametrize("size", [999999999, 1e15, 1e20])
def test_a_huge_cell_does_not_make_its_row_separable(size):
    X, sign = classes()
    rest = cr.Problem(cr.Logistic()).solve(X[1:], sign[1:])
    X[0, 0] = size * sign[0]
    assert cr.Problem(cr.Logistic()).solve(X, sign).coef == pytest.approx(rest.coef, rel=1e-3)


@pytest.mark.parametrize("n", [40, 4000])
def test_one_row_of_huge_cells_does_not_make_columns_dependent(n):
    X, y = regression(n=n)
    X[0, :2] = 1e20
    try:
        fit = cr.Problem(cr.Squared()).solve(X, y)
    except cr.NotConverged:
        return  # the two coefficients would have to cancel to 20 digits
    rest = np.c_[X[1:, 0] - X[1:, 1], X[1:, 2:], np.ones(n - 1)]
    assert fit.objective <= np.linalg.lstsq(rest, y[1:])[1] / (2 * n) * (1 + 2e-6)


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_cross_validation_with_a_missing_value_code():
    X, sign = classes()
    X[0, 0] = 999999999 * sign[0]
    chosen = cr.Problem(cr.Logistic() + lam * cr.L1()).cv(X, sign, lam=[0.1, 0.01], folds=3).best
    assert chosen.coef[0] > 1


@pytest.mark.parametrize("loss", [cr.Squared(), cr.Loss(lambda r: cp.square(r) / 2)], ids=repr)
@pytest.mark.parametrize("apart", [1e-7, 1e-9, 1e-11, 5e-13, 1e-14])
def test_the_signal_in_a_tiny_difference_is_found_or_refused(loss, apart):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 200))
    X, y = np.c_[x, x + apart * z], x + z + 0.1 * rng.normal(size=200)
    try:
        fit = cr.Problem(loss).solve(X, y)
    except cr.NotConverged as error:
        assert apart < 1e-9 and "'x0', 'x1' differ too little" in str(error)
    else:
        assert fit.objective < 0.01 and not fit.aliased


@pytest.mark.parametrize("seed", range(6))
def test_a_slight_breach_beside_a_timestamp_buys_nothing(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 5))
    y = 2 + X[:, :3].sum(axis=1) + rng.normal(size=60)
    X[:, 0] = 1.7e9 + np.round(10 ** rng.uniform(1, 5) * X[:, 0])
    centred = X - X.mean(axis=0)
    bound = np.abs(centred.T @ y).max() / 120

    def dantzig(m):
        products = m.X.T @ cp.multiply(m.w, m.r)
        return [products <= bound, products >= -bound, m.w @ m.r == 0]

    problem = cr.Problem(cr.L1(), [cr.Term(dantzig)])
    assert problem.solve(X, y).objective == pytest.approx(problem.solve(centred, y).objective)


def opposite(b):
    half = cp.Variable()
    return [b[0] == half, b[1] == -half]


@pytest.mark.parametrize("solver", ["auto", "multipliers", "cvxpy"])
def test_the_units_of_a_constraint_do_not_make_columns_dependent(solver):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 200))
    X, y = 1e-9 * np.c_[x, x + 2e-14 * z], z + 0.1 * rng.normal(size=200)
    with contextlib.suppress(cr.NotConverged):
        fit = cr.Problem(cr.Squared(), [cr.Constraint(opposite)]).solve(X, y, solver=solver)
        assert fit.objective < 0.01


def test_columns_that_move_with_an_own_variable_are_named():
    X, y = regression(p=3)
    X[:, 1] = X[:, 0]
    assert cr.Problem(cr.Squared(), [cr.Constraint(opposite)]).solve(X, y).aliased == ("x0", "x1")


@pytest.mark.parametrize("size", [1e9, 1e12])
@pytest.mark.parametrize(
    ("spelled", "built_in"),
    [
        (lambda eta, y: cp.abs(y - eta), cr.Absolute()),
        (lambda eta, y: cp.maximum(eta, y) - 0.3 * eta - 0.7 * y, cr.Quantile(0.3)),
        (lambda eta, y: cp.pos(y - eta) + 0.7 * eta, cr.Quantile(0.3)),
        (lambda eta, y: cp.huber(2 * eta - 2 * y, 2) / 8, cr.Huber(1.0)),
    ],
)
def test_outlier_protection_does_not_depend_on_spelling(spelled, built_in, size):
    X, y = regression(n=101)
    y[0] = size
    ours, theirs = (cr.Problem(loss).solve(X, y) for loss in (cr.Loss(spelled), built_in))
    assert ours.coef == pytest.approx(theirs.coef, abs=1e-4)


def test_a_loss_that_couples_rows_is_refused():
    coupled = cr.Loss(lambda r: cp.cvar(cp.abs(r), 0.9) * np.ones(r.shape[0]))
    with pytest.raises(cr.ModelError, match=r"depends on other rows.*Term"):
        cr.Problem(coupled).solve(*regression())


@pytest.mark.parametrize("loss", [cr.Squared(), cr.Absolute(), cr.Huber(1.0)], ids=repr)
def test_dependent_columns_are_named(loss, tmp_path):
    X, y = regression(p=3)
    frame = pd.DataFrame({"y": y, "a": X[:, 0], "year": X[:, 1] + 2000, "other": X[:, 2]})
    frame["total"] = frame.a + frame.year
    cr.Problem(loss).solve("y ~ .", frame).save(tmp_path / "fit.json")
    fit = cr.load(tmp_path / "fit.json")
    assert (
        fit.aliased == ("a", "year", "total") and "a, year, total are not unique" in fit.summary()
    )
    assert not cr.Problem(loss).solve("y ~ . - total", frame).aliased
    path = cr.Problem(loss + lam * cr.L1()).path("y ~ .", frame, lam=[0.1, 0])
    assert (path[0].aliased, path[1].aliased) == ((), fit.aliased)
    assert not cr.Problem(loss, [cr.SumTo(0)]).solve("y ~ .", frame).aliased


def test_a_sweep_through_a_loss_of_zero():
    linex = cr.Loss(lambda r, *, a: cp.exp(a * r) - a * r - 1)
    path = cr.Problem(linex + 0.02 * cr.L1()).path(*regression(), a=[-0.5, 0, 0.5])
    assert [bool(coef.any()) for coef in path.coefs] == [True, False, True]


def test_a_sparse_constant_in_a_term():
    mask = sparse.csr_array(np.array([[1.0, 0, 2]]))
    term = cr.Penalty(lambda b: cp.sum(cp.abs(cp.multiply(mask, cp.reshape(b, (1, 3), order="C")))))
    ours, twin = (
        cr.Problem(cr.Squared() + 0.1 * penalty).solve(*regression(p=3))
        for penalty in (term, cr.L1(weights=[1, 0, 2]))
    )
    assert ours.objective == pytest.approx(twin.objective)


def test_messages_name_the_cause():
    X, y = regression(response="binary")
    with pytest.raises(cr.Unbounded, match="every response is zero"):
        cr.Problem(cr.Poisson() + 0.1 * cr.L1()).solve(X, 0 * y)
    for sign, way in ((1, "rises"), (-1, "falls")):
        one_sided = cr.Loss(lambda r, sign=sign: cp.logistic(sign * r))
        with pytest.raises(cr.Unbounded, match=f"every fitted value {way}"):
            cr.Problem(one_sided + 0.1 * cr.L1()).solve(X, X[:, 0])
    with pytest.raises(cr.Unbounded, match="separate 60 of the 60 rows"):
        cr.Problem(cr.Logistic()).solve(X, X[:, 0] > np.median(X[:, 0]))
    rare = np.arange(60) < 7
    with pytest.raises(cr.Unbounded, match="separate 7 of the 60 rows"):
        cr.Problem(cr.Logistic()).solve(np.c_[X[:, :2], rare], np.where(rare, 1, y))


def test_a_zero_budget_in_cone_form_is_never_overspent():
    X, y = regression(n=30, p=4)
    problem = cr.Problem(cr.Squared(), [cr.Penalty(lambda b: cp.norm1(b) ** 2) <= 0])
    assert not problem.solve(X, y).coef.any()
    # Here a coefficient of 2e-7 spends next to nothing, and changes the fit.
    with contextlib.suppress(cr.NotConverged):
        assert not problem.solve(X * [1e6, 1, 1, 1], y).coef.any()


@pytest.mark.parametrize("rows", [1, 20])
def test_a_constant_response_in_small_units_sets_the_scale_of_a_perfect_fit(rows):
    X, y = regression(n=20, p=3)[0][:rows], np.full(rows, 3e-9)
    problem = cr.Problem(cr.Loss(lambda eta, y: cp.abs(y - eta)) + 0.1 * cr.L1())
    assert problem.solve(X, y, solver="multipliers").intercept == pytest.approx(3e-9, 1e-13, 0)
