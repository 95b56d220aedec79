import os

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
import pytest

import cvxreg as cr
from cvxreg import lam

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(rng.normal(size=(60, 5)), columns=list("abcde"))
FRAME = FRAME.assign(y=FRAME.a + rng.normal(size=60), zone=rng.choice(list("pqr"), 60))
CUSTOM = cr.Problem(cr.Loss(lambda r: 3 * cp.pos(r) ** 2 + cp.neg(r) ** 2) + lam * cr.L1())


def scores(**options):
    recipe = cr.Recipe("y ~ . - e + bs(e, df=4)", scale=True)
    return CUSTOM.cv(recipe, FRAME, lam=[9, 0.3, 0.001], folds=4, **options).curve.scores


def process_ids():
    """Where the folds were scored."""
    cv = cr.Problem(cr.Squared()).cv("y ~ a", FRAME, folds=4, metric=lambda y, p: os.getpid())
    return set(cv.curve.scores.ravel())


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_workers_give_the_same_result(backend):
    with joblib.parallel_config(backend=backend):
        np.testing.assert_allclose(scores(n_jobs=2), scores(n_jobs=1), rtol=1e-12)


def test_an_enclosing_configuration_is_honoured():
    assert process_ids() == {os.getpid()}
    with joblib.parallel_config(n_jobs=2):
        assert os.getpid() not in process_ids()


def test_a_dask_cluster_gives_the_same_result():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=2, **loopback) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        remote = scores()
        assert process_ids() <= set(client.run(os.getpid).values())
    np.testing.assert_allclose(remote, scores(), rtol=1e-12)


def test_a_bar_shows_only_when_asked(capsys):
    scores()
    assert capsys.readouterr() == ("", "")
    scores(progress=True)
    assert "4/4" in capsys.readouterr().err
