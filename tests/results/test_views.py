import copy
import json
import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pandas as pd
import pytest

import cvxreg as cr


def test_frames_reproduce_the_predictions(lasso, rows):
    X, y = rows
    path = lasso.path(X, y, lam=[0.1, 1.0])
    with_ones = np.column_stack([np.ones(len(X)), X])
    frame = path.to_frame()
    assert (frame.index.name, list(frame.index)) == ("lam", [0.1, 1.0])
    assert list(frame) == list(path[0].to_frame().index) == ["(Intercept)", *path.names]
    np.testing.assert_allclose(with_ones @ frame.to_numpy().T, path.predict(X))
    np.testing.assert_allclose(with_ones @ path[0].to_frame()["coef"], path[0].predict(X))


def test_frames_have_no_intercept_where_the_fit_has_none(lasso, homes):
    path = lasso.path("price ~ area - 1", homes, lam=[1.0])
    assert list(path.to_frame()) == list(path[0].to_frame().index) == ["area"]
    assert "Intercept" not in path[0].summary()


def test_summary_states_the_problem_the_proof_and_the_support(rows):
    fit = cr.Problem(cr.Squared(), [cr.L1() <= cr.t]).solve(*rows, t=4)
    text = fit.summary()
    assert repr(text) == text == pickle.loads(pickle.dumps(text))
    for part in (fit.model.statement, "t = 4", fit.solver, f"{fit.multipliers[0]:.6g}", "gap"):
        assert part in text
    assert [name in text for name in fit.names] == list(fit.coef != 0)
    assert "x1" not in fit.summary(top=1)


def test_names_stay_text(lasso, rows):
    X, y = rows
    names = ["<script>a</script>", "$x$ {0}", "bell\x1b[2J\n", "d", "e"]
    fit = lasso.solve(pd.DataFrame(X, columns=names), y, lam=0.1)
    assert "\x1b" not in fit.summary()
    assert "$x$ {0}" in fit.summary()
    assert "&lt;script&gt;" in fit._repr_html_()
    assert "<script>" not in fit._repr_html_()
    assert "$x$" not in fit._repr_html_()


def test_jupyter_shows_only_a_glance_of_a_large_result():
    rng = np.random.default_rng(0)
    ridge = cr.Problem(cr.Squared() + cr.lam * cr.Ridge())
    path = ridge.path(rng.normal(size=(10, 60)), rng.normal(size=10), lam=np.arange(1, 31))
    assert "10 of 30 points" in path._repr_html_()
    assert "45 smaller" in path[0]._repr_html_()


@pytest.mark.parametrize(
    "clone", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_results_are_read_only(rows, clone):
    problem = cr.Problem(cr.Squared() + cr.lam * cr.L1(), [cr.NonNegative(), cr.L1() <= cr.t])
    original = problem.path(*rows, lam=[1, 0.1], t=3)
    path, fit = clone(original), clone(replace(original[1], history={"loss": [2.0, 1.0]}))
    for array in (fit.coef, fit.multipliers[0], path.coefs, path.values, path.multipliers[1]):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 1
    for mapping in (fit.params, path.params, fit.history, fit.history["loss"]):
        with pytest.raises(TypeError):
            mapping[0] = 1
    with pytest.raises(TypeError):
        path.params.update(t=0)
    with pytest.raises(FrozenInstanceError):
        fit.intercept = 0
    assert json.loads(json.dumps(fit.params)) == fit.params == {"t": 3, "lam": 0.1}


def test_a_frame_is_the_users_to_change(lasso, rows):
    path = lasso.path(*rows, lam=[1, 0.1])
    frame = path.to_frame()
    frame.iloc[:] = 0.0
    assert path.coefs.any()
