"""Scaling is a change of units, and never of the model."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cvxreg as cr

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"area": rng.uniform(50, 200, 80), "zone": rng.choice(["n", "s"], 80), "one": 1.0}
)
FRAME["price"] = 40 + 2 * FRAME.area + rng.normal(size=80)
OLS = cr.Problem(cr.Squared())


@pytest.mark.parametrize(
    "terms", ["area", "area - 1", "area + zone - 1", "area + one - 1", "area:zone - 1"]
)
@pytest.mark.parametrize(("scale", "scale_response"), [(True, False), (False, True), (True, True)])
def test_an_unpenalised_fit_predicts_the_same(terms, scale, scale_response):
    recipe = cr.Recipe(f"price ~ {terms}", scale=scale, scale_response=scale_response)
    expected = OLS.solve(f"price ~ {terms}", FRAME).predict(FRAME)
    assert_allclose(OLS.solve(recipe, FRAME).predict(FRAME), expected, rtol=1e-8)


def test_counts_cannot_be_scaled():
    with pytest.raises(cr.ModelError, match="scale_response"):
        cr.Problem(cr.Poisson()).solve(cr.Recipe("price ~ area", scale_response=True), FRAME)
