import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import cvxreg as cr


@pytest.fixture(autouse=True)
def no_windows():
    plt.switch_backend("Agg")
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def lasso():
    return cr.Problem(cr.Squared() + cr.lam * cr.L1())


@pytest.fixture(scope="session")
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(40, 5))
    return X, X @ [3, -2, 1, 0, 0] + 4 + rng.normal(size=40)


@pytest.fixture(scope="session")
def homes():
    rng = np.random.default_rng(1)
    area, zone = rng.uniform(40, 200, 80), rng.choice(["east", "north", "côte $1$"], 80)
    price = 2 * area + 50 * (zone == "north") + rng.gamma(4, 10, 80)
    return pd.DataFrame({"area": area, "zone": zone, "age": rng.uniform(1, 9, 80), "price": price})
