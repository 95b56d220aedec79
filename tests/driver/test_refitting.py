"""A refit keeps the fit's offset and formula, or says that it cannot."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import cvxreg as cr

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": rng.normal(size=300), "z": rng.normal(size=300)})
FRAME["exposure"] = np.log(rng.uniform(100, 1000, 300))
FRAME["y"] = rng.poisson(np.exp(FRAME.exposure - 5 + 0.5 * FRAME.x))
PROBLEM = cr.Problem(cr.Poisson() + 0.5 * cr.L1())


def test_a_named_offset_is_read_again():
    fit = PROBLEM.solve("y ~ x + z", FRAME, offset="exposure")
    plain = cr.Problem(cr.Poisson()).solve("y ~ x", FRAME, offset="exposure")
    assert fit["z"] == 0
    assert_allclose(fit.refit("y ~ x + z", FRAME).predict(FRAME), plain.predict(FRAME), rtol=1e-6)


def test_an_offset_that_was_given_outright_is_asked_for():
    fit = PROBLEM.solve("y ~ x + z", FRAME, offset=FRAME.exposure)
    with pytest.raises(cr.DataError, match="had an offset"):
        fit.refit("y ~ x + z", FRAME)


@pytest.mark.parametrize(
    ("formula", "named"),
    [
        ("y ~ x", "z"),
        ("y ~ x + I(z**2)", r"I\(z"),
        ("y ~ x * z", "terms"),
        ("I(2*y) ~ z + x", "response"),
    ],
)
def test_another_formula_is_refused(formula, named):
    with pytest.raises(cr.ModelError, match=f"differs from the fit's in .*{named}"):
        PROBLEM.solve("y ~ x + z", FRAME).refit(formula, FRAME)


def test_a_frame_without_a_column_names_it():
    with pytest.raises(cr.DataError, match="'z'"):
        PROBLEM.solve("y ~ x + z", FRAME).refit(FRAME[["x"]], FRAME.y)


def test_a_column_that_was_set_aside_stays_aside():
    frame = FRAME.assign(site=np.arange(300) % 7)
    fit = (
        cr.Problem(cr.Squared() + cr.lam * cr.L1()).cv("y ~ .", frame, groups="site", folds=3).best
    )
    assert fit.refit("y ~ .", frame).names == ("x", "z", "exposure")
