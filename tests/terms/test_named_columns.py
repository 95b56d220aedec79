"""Terms that name columns, on frames whose coding drops or pools some."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.isotonic import isotonic_regression

import cvxreg as cr

rng = np.random.default_rng(0)
GRADES = ["poor", "fair", "good", "top"]
FRAME = pd.DataFrame(rng.normal(size=(400, 3)), columns=["x", "z", "o"]).assign(k=1.0)
FRAME["g"] = pd.Categorical(rng.choice(GRADES, 400, p=[0.03, 0.32, 0.33, 0.32]), GRADES, True)
FRAME["y"] = 2 * FRAME.x + np.array([9.0, 0, 1, 2])[FRAME.g.cat.codes] + rng.normal(size=400)
SQUARED = cr.Squared()


@pytest.mark.parametrize("on", ["g", None])
def test_an_order_on_a_factor_includes_its_baseline(on):
    fit = cr.Problem(SQUARED, [cr.Monotone(on=on)]).solve("y ~ g", FRAME)
    groups = FRAME.groupby("g", observed=True).y
    expected = isotonic_regression(groups.mean(), sample_weight=groups.size())
    assert_allclose(fit.predict(pd.DataFrame({"g": GRADES})), expected, atol=1e-8)


def test_fusing_a_factor_is_the_same_with_or_without_a_baseline():
    problem = cr.Problem(SQUARED + 0.05 * cr.Fused(on="g"))
    fits = [problem.solve(cr.Recipe("y ~ x + g", drop_first=drop), FRAME) for drop in (True, False)]
    assert_allclose(*(fit.predict(FRAME) for fit in fits), atol=1e-7)


def test_a_frame_of_constraints_is_read_by_its_names():
    A = pd.DataFrame({"z": [0.0], "x": [1.0]})
    fit = cr.Problem(SQUARED, [cr.Linear(A, upper=1)]).solve("y ~ x + z + o", FRAME)
    assert fit["x"] == pytest.approx(1)


def test_a_series_of_groups_is_read_by_its_names():
    groups = {"o": "A", "z": "A", "x": "B"}
    problems = [cr.Problem(SQUARED + 0.5 * cr.GroupL2(g)) for g in (groups, pd.Series(groups))]
    assert_allclose(*(problem.solve("y ~ x + z + o", FRAME).coef for problem in problems))


@pytest.mark.parametrize(
    ("constraint", "recipe", "message"),
    [
        (cr.SumTo(0, on="g"), "y ~ x + g", "drop_first=False"),
        (cr.Monotone(on=["x", "g"]), "y ~ x + g", "drop_first=False"),
        (cr.NonNegative(on="g[poor]"), "y ~ g", "is the baseline"),
        (cr.Monotone(on="g"), cr.Recipe("y ~ g", pool_rare=0.1), "pooled levels have no place"),
        (cr.NonNegative(on="g[poor]"), cr.Recipe("y ~ g", pool_rare=0.1), "levels are pooled"),
        (cr.Box(upper=[9, 0.5], on=["k", "x"]), "y ~ k + x + z", "'k' never varies"),
        (cr.Linear(pd.DataFrame({"o": [1.0]}), upper=1), "y ~ x", "no column or term named 'o'"),
    ],
)
def test_what_the_coding_made_ambiguous_is_refused(constraint, recipe, message):
    with pytest.raises(cr.ModelError, match=message):
        cr.Problem(SQUARED, [constraint]).solve(recipe, FRAME)


def test_a_param_inside_a_mapping_is_explained():
    with pytest.raises(cr.ModelError, match="term of their own"):
        cr.Box(upper={"x": cr.Param("u")})
