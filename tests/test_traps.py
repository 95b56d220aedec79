"""What users of other regression tools run into. None of it may happen here."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cvxreg as cr
from cvxreg import lam, t

LASSO = cr.Problem(cr.Squared() + lam * cr.L1())
rng = np.random.default_rng(0)
X = rng.normal(size=(120, 12))
y = X[:, :3] @ [3.0, -2.0, 1.5] + 0.3 * rng.normal(size=120)
FRAME = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "zone": rng.choice(list("pqr"), 120)})
FRAME["y"] = y + 2 * (FRAME.zone == "q")


@pytest.mark.parametrize("solver", ["auto", "clarabel", "scs"])
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_the_support_needs_no_cut_off(solver, unit):
    how = {"solver": solver, "lam": 0.5 * unit}
    assert LASSO.solve(X, unit * y, **how).support.tolist() == [0, 1, 2]
    grouped = cr.Problem(cr.Squared() + lam * cr.GroupL2(np.arange(12) // 3))
    assert grouped.solve(X, unit * y, **how).support.tolist() == [0, 1, 2]
    fused = cr.Problem(cr.Squared() + lam * cr.Fused())
    step = fused.solve(X, unit * X @ np.repeat([5.0, -5.0], 6), **how)
    assert np.flatnonzero(np.diff(step.coef)).tolist() == [5]


@pytest.mark.parametrize("loss", [cr.Squared(), cr.Absolute()], ids=repr)
def test_units_never_change_the_answer(loss):
    budget = cr.Problem(loss, [cr.L1() <= t])
    dollars = budget.solve(X, 1e6 * y + 2e5, t=4e6)
    np.testing.assert_allclose(dollars.coef / 1e6, budget.solve(X, y, t=4).coef, atol=1e-5)


@pytest.mark.parametrize(
    ("problem", "response"),
    [
        (cr.Problem(cr.Absolute() + lam * cr.L1()), np.round(y / 6)),
        (cr.Problem(cr.Squared() + lam * cr.L1(), [cr.NonNegative()]), -y),
    ],
    ids=["tied y", "constrained"],
)
def test_lambda_max_is_the_true_one(problem, response):
    null = problem.path(X, response, points=2)[0]
    assert not null.coef.any()
    below = problem.solve(X, response, lam=0.99 * null.params["lam"])
    assert below.objective < null.objective * (1 - 1e-7)


def test_lambda_max_may_be_zero():
    problem = cr.Problem(cr.Squared() + lam * cr.L1(), [cr.NonNegative()])
    assert problem.path(X[:, :1], -y).values.tolist() == [0]


def test_constraints_hold_in_the_users_units():
    problem = cr.Problem(cr.Squared() + lam * cr.L1(), [cr.SumTo(0)], standardize=True)
    coef = problem.solve(X * np.geomspace(0.01, 100, 12), y, lam=0.1).coef
    assert abs(coef.sum()) <= 1e-9 * np.abs(coef).max() > 0


def test_a_group_lasso_ignores_the_reference_level():
    problem = cr.Problem(cr.Squared() + lam * cr.GroupL2())
    frames = [FRAME.astype({"zone": pd.CategoricalDtype(list(order))}) for order in ("pqr", "qrp")]
    first, second = (problem.solve("y ~ .", frame, lam=0.1) for frame in frames)
    assert first["zone[q]"] != 0
    np.testing.assert_allclose(first.predict(FRAME), second.predict(FRAME), atol=1e-4)


@pytest.mark.filterwarnings("ignore:The best value")
def test_adaptive_weights_show_no_skill_on_noise():
    honest, leaky = [], []
    for seed in range(3):
        noise = np.random.default_rng(seed).normal(size=(60, 41))
        Z, target = noise[:, 1:], noise[:, 0] / noise[:, 0].std()
        how = {"lam": np.geomspace(0.3, 1e-3, 10), "folds": 5, "metric": "mse"}
        outside = 1 / np.abs(cr.Problem(cr.Squared()).solve(Z, target).coef)
        for scores, penalty in ((honest, cr.AdaptiveL1()), (leaky, cr.L1(outside))):
            scores.append(cr.Problem(cr.Squared() + lam * penalty).cv(Z, target, **how).mean.min())
    assert np.mean(leaky) < 0.9 and np.mean(honest) > 0.97


def test_the_edge_of_a_grid_is_not_passed_over():
    precise = X @ np.append(1e4, np.append(np.ones(3), np.zeros(8))) + y - X[:, :3] @ [3, -2, 1.5]
    cv = LASSO.cv(X, precise, points=13, folds=3)
    assert len(cv.values) > 13 and cv.mean.argmin() > 12
    assert cv.path.values.tolist() == cv.values.tolist()
    with pytest.warns(UserWarning, match="lam = 1, is on the edge") as caught:
        LASSO.cv(X, y, lam=[3, 2, 1], folds=3)
    assert caught[0].filename == __file__


def test_a_column_y_is_flattened():
    fit = LASSO.solve(X, y[:, None], lam=0.1)
    assert fit.objective == LASSO.solve(X, y, lam=0.1).objective
    assert fit.predict(X).shape == (120,)


def test_columns_are_matched_by_name():
    fit = LASSO.solve(FRAME, "y", lam=0.1)
    np.testing.assert_array_equal(fit.predict(FRAME.iloc[:, ::-1]), fit.predict(FRAME))
    with pytest.raises(cr.DataError, match="no column 'b'"):
        fit.predict(FRAME.drop(columns="b"))


def test_an_unseen_level_is_not_the_baseline():
    new = FRAME[:1].assign(zone="moon")
    with pytest.raises(cr.DataError, match="'zone' has the level 'moon'"):
        LASSO.solve("y ~ .", FRAME, lam=0.1).predict(new)
    rare = FRAME.assign(zone=FRAME.zone.mask(FRAME.index < 3, "isle"))
    rare.loc[:2, "y"] += 50
    pooled = LASSO.solve(cr.Recipe("y ~ .", pool_rare=0.05), rare, lam=0.001)
    moon, isle, first = (pooled.predict(new.assign(zone=z)) for z in ("moon", "isle", "p"))
    assert moon == isle != first


def test_numbers_never_become_dummies():
    fit = LASSO.solve("y ~ a", FRAME.astype({"a": object}), lam=0.1)
    assert fit.coef == pytest.approx(LASSO.solve("y ~ a", FRAME, lam=0.1).coef)
    for stray in ("n/a", "0.5"):
        text = FRAME.assign(a=FRAME.a.astype(str).mask(FRAME.index == 7, stray))
        with pytest.raises(cr.DataError, match=r"'a' is text.*see '(n/a|-?\d.*)' in row"):
            LASSO.solve("y ~ a", text, lam=0.1)


def test_nullable_types_work():
    plain = FRAME.assign(a=(10 * FRAME.a).astype(int), b=FRAME.b > 0)
    nullable = plain.astype({"a": "Int64", "b": "boolean", "zone": "string", "y": "Float64"})
    fit, expected = (LASSO.solve("y ~ .", frame, lam=0.1) for frame in (nullable, plain))
    assert fit.names == expected.names
    np.testing.assert_allclose(fit.predict(nullable), expected.predict(plain))


def test_incomplete_rows_are_not_dropped_silently():
    gaps = FRAME.assign(b=FRAME.b.mask(FRAME.index < 4))
    with pytest.raises(cr.DataError, match=r"'b' \(4,"):
        LASSO.solve("y ~ .", gaps, lam=0.1)
    fit = LASSO.solve(cr.Recipe("y ~ .", missing="drop"), gaps, lam=0.1)
    assert fit.objective == pytest.approx(LASSO.solve("y ~ .", FRAME[4:], lam=0.1).objective)
    assert np.flatnonzero(np.isnan(fit.predict(gaps))).tolist() == [0, 1, 2, 3]


def with_wide_indices(dense):
    matrix = sparse.csr_array(dense)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


@pytest.mark.parametrize(
    "form",
    [
        lambda A: A.astype(np.uint8),
        lambda A: A > 128,
        lambda A: A.astype(np.float32),
        lambda A: np.broadcast_to(A, A.shape),
        lambda A: A.repeat(2, axis=1)[:, ::2],
        with_wide_indices,
    ],
    ids=["uint8", "bool", "float32", "read-only", "strided", "int64 indices"],
)
def test_every_array_works_and_is_left_alone(form):
    given, response = form(np.clip(128 + 60 * X, 0, 255).round()), y.copy()
    before = sparse.csr_array(given).toarray().astype(float)
    fit = LASSO.solve(given, response, lam=0.1)
    assert fit.objective == pytest.approx(LASSO.solve(before, y, lam=0.1).objective)
    np.testing.assert_allclose(fit.predict(given), fit.intercept + before @ fit.coef)
    assert (sparse.csr_array(given).toarray() == before).all() and (response == y).all()


@pytest.mark.parametrize(
    ("call", "hint"),
    [
        (lambda: LASSO.solve(X, y, lam=0.1, wieghts=y), "'weights'"),
        (lambda: LASSO.solve(X, y, lam=0.1, fit_intercept=False), "intercept=False"),
        (lambda: LASSO.path(X, y, lamb=[1]), "'lam'"),
        (lambda: LASSO.cv(X, y, fold=5), "'folds'"),
        (lambda: LASSO.select(X, y, criteria="aic"), "'criterion'"),
        (lambda: cr.Problem(cr.Squared(), fit_intercept=False), "'intercept'"),
        (lambda: cr.Problem(cr.Squared(), standardise=True), "'standardize'"),
    ],
)
def test_a_misspelt_option_is_corrected(call, hint):
    with pytest.raises(cr.ModelError, match=hint):
        call()


def test_a_lasso_fit_shows_no_p_values():
    fit = LASSO.solve("y ~ .", FRAME, lam=0.1)
    shown = f"{fit.summary()} {' '.join(fit.to_frame())}".lower()
    assert "zone[q]" in shown
    assert not any(word in shown for word in ("p-value", "p_value", "pvalue", "p>", "pr("))
