"""What users write, and what the conventions say that it means."""

import pickle

import numpy as np
import pandas as pd
import pytest

import cvxreg as cr
from cvxreg import lam, t
from tests.support import optimum, regression

X, y = regression()
a = cr.Param("a")


def test_a_problem_prints_as_its_mathematics():
    problem = cr.Problem(0.7 * cr.Absolute() + lam * cr.L1(), [cr.Ridge() <= t], intercept=False)
    assert repr(problem).split("\n") == [
        "minimise   0.7·mean(|r|) + lam·‖b‖₁",
        "subject to ‖b‖²/2 ≤ t",
        "with       no intercept",
    ]
    assert r"\lambda" in problem._repr_latex_()


def test_names_stay_text_in_latex():
    latex = cr.Problem(cr.Squared() + cr.L1(on=[r"$\input{x}$"]))._repr_latex_()
    assert r"\input" not in latex and latex.count("$") - latex.count(r"\$") == 4


def test_a_problem_is_immutable_and_keeps_its_own_copy():
    weights = [1.0] * 8
    problem = cr.Problem(cr.Squared() + 0.1 * cr.L1(weights))
    before = problem.solve(X, y).coef
    weights[0] = 1e9
    assert np.array_equal(problem.solve(X, y).coef, before)
    with pytest.raises(AttributeError):
        problem.intercept = False


def test_a_problem_pickles_with_its_lambdas():
    problem = cr.Problem(cr.Loss(lambda r: r**2) + lam * cr.L1())
    twin = pickle.loads(pickle.dumps(problem))
    assert twin.solve(X, y, lam=0.1).objective == pytest.approx(
        problem.solve(X, y, lam=0.1).objective
    )


@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
def test_params_do_arithmetic(share):
    net = cr.Problem(cr.Squared() + lam * (a * cr.L1() + (1 - a) * cr.Ridge()))
    fit = net.path(X, y, a=share, points=5)[2]
    r, b = y - fit.predict(X), fit.coef
    penalty = share * np.abs(b).sum() + (1 - share) * b @ b / 2
    assert fit.objective == pytest.approx(np.mean(r**2) / 2 + fit.params["lam"] * penalty)


def test_integer_weights_are_repeated_rows():
    counts = np.arange(len(y)) % 4
    problem = cr.Problem(cr.Huber(1.0) + 0.1 * cr.L1(), standardize=True)
    repeated = problem.solve(np.repeat(X, counts, axis=0), np.repeat(y, counts))
    assert problem.solve(X, y, weights=counts).coef == pytest.approx(repeated.coef, abs=1e-6)


def test_an_offset_is_taken_from_the_response():
    offset, lad = X[:, 0] ** 2, cr.Problem(cr.Absolute() + 0.1 * cr.L1())
    assert lad.solve(X, y, offset=offset).coef == pytest.approx(lad.solve(X, y - offset).coef)


def test_standardize_weights_each_coefficient_by_its_deviation():
    standardised = cr.Problem(cr.Squared() + 0.2 * cr.L1(), standardize=True).solve(X, y)
    weighted = cr.Problem(cr.Squared() + 0.2 * cr.L1(X.std(axis=0))).solve(X, y)
    assert standardised.coef == pytest.approx(weighted.coef)


def test_columns_are_chosen_by_position_name_or_weight():
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    ways = [cr.L1(exclude=[0, 1]), cr.L1(on=list("cdefgh")), cr.L1({"a": 0, "b": 0})]
    first, *others = (cr.Problem(cr.Squared() + 9 * way).solve(frame, y) for way in ways)
    assert list(first.support) == [0, 1]
    assert all(np.array_equal(first.coef, other.coef) for other in others)


def test_a_loss_can_be_the_constraint():
    budget = cr.Problem(cr.Squared(), [cr.L1Ball(0.5)]).solve(X, y)
    flipped = cr.Problem(cr.L1(), [cr.Squared() <= budget.objective]).solve(X, y)
    assert flipped.objective == pytest.approx(0.5, rel=1e-5)
    assert flipped.multipliers[0] == pytest.approx(1 / budget.multipliers[0], rel=1e-4)


def test_basis_pursuit_recovers_a_sparse_vector():
    A, truth = np.random.default_rng(0).normal(size=(25, 60)), np.zeros(60)
    truth[[3, 17, 40]] = 1, -2, 3
    fit = cr.Problem(cr.L1(), [cr.Squared() <= 0], intercept=False).solve(A, A @ truth)
    assert list(fit.support) == [3, 17, 40] and fit.coef == pytest.approx(truth)


@pytest.mark.parametrize("labels", [(0, 1), (-1, 1), ("no", "yes"), (False, True)])
def test_classifiers_take_any_two_labels(labels):
    X, y = regression(response="binary")
    named = np.array(labels)[y.astype(int)]
    logistic = cr.Problem(cr.Logistic() + 0.01 * cr.L1()).solve(X, named)
    assert logistic.predict(X) == pytest.approx(1 / (1 + np.exp(-logistic.predict_linear(X))))
    assert logistic.predict(X).mean() == pytest.approx(y.mean())
    assert (
        np.mean(cr.Problem(cr.Hinge() + 0.01 * cr.Ridge()).solve(X, named).predict(X) == named)
        > 0.7
    )


def test_adaptive_weights_come_from_the_pilot():
    pilot = cr.Problem(cr.Squared() + 0.5 * cr.Ridge())
    by_hand = cr.L1(1 / np.abs(pilot.solve(X, y).coef) ** 2)
    expected = cr.Problem(cr.Squared() + 0.01 * by_hand).solve(X, y)
    fit = cr.Problem(cr.Squared() + 0.01 * cr.AdaptiveL1(pilot, power=2)).solve(X, y)
    assert fit.coef == pytest.approx(expected.coef)


def test_refit_is_least_squares_on_the_support():
    fit = cr.Problem(cr.Squared() + lam * cr.L1()).solve(X, y, lam=1.0)
    refit = fit.refit(X, y)
    expected = np.linalg.lstsq(np.column_stack([X[:, fit.support], np.ones(len(y))]), y)[0]
    assert 0 < len(fit.support) < 8 and np.array_equal(refit.support, fit.support)
    assert [*refit.coef[fit.support], refit.intercept] == pytest.approx(expected)


@pytest.mark.parametrize("solver", ["CLARABEL", "HIGHS"])
def test_to_cvxpy_is_in_the_users_units_and_can_be_swept(solver):
    problem = cr.Problem(cr.Quantile(cr.Param("tau")), [cr.L1() <= t], standardize=True)
    exported = problem.to_cvxpy(X, y)
    exported.params["tau"].value, exported.params["t"].value = 0.3, 1.0
    fit = problem.solve(X, y, tau=0.3, t=1.0)
    assert exported.problem.solve(solver=solver) == pytest.approx(fit.objective)
    assert exported.coef.value == pytest.approx(fit.coef, abs=1e-5)
    assert exported.intercept.value == pytest.approx(fit.intercept, abs=1e-5)
    assert exported.problem.constraints[0].dual_value == pytest.approx(fit.multipliers[0], rel=1e-4)


def test_to_cvxpy_fixes_a_param_whose_sign_it_cannot_prove():
    net = cr.Problem(cr.Squared() + lam * (a * cr.L1() + (1 - a) * cr.Ridge()))
    assert set(net.to_cvxpy(X, y, a=0.4, lam=0.1).params) == {"lam"}
    assert optimum(net, X, y, a=0.4, lam=0.1) == pytest.approx(
        net.solve(X, y, a=0.4, lam=0.1).objective
    )


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
def test_multipliers_are_cvxpys_duals(solver):
    constraints = [cr.NonNegative(), cr.SumTo(0.5), cr.Ridge() <= 0.03]
    problem = cr.Problem(cr.Squared() + 0.1 * cr.L1(), constraints)
    exported = problem.to_cvxpy(X, y).problem
    exported.solve(solver="CLARABEL")
    _, total, ridge = problem.solve(X, y, solver=solver).multipliers
    assert [total, ridge] == pytest.approx(
        [float(np.ravel(c.dual_value)[0]) for c in exported.constraints[1:3]], rel=1e-3
    )
