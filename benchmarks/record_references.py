"""Record glmnet's and adelie's answers to small problems, for the tests to compare with.

After install_peers.sh: ``.venv-adelie/bin/python -m benchmarks.record_references``.
"""

from __future__ import annotations

import json
import subprocess
from itertools import product
from typing import Any

import numpy as np
from scipy import special

from benchmarks import ROOT

RECORDED = ROOT / "tests" / "recorded"
SHARES_OF_LAMBDA_MAX = [0.8, 0.4, 0.1, 0.02]
BOTH = (False, True)


def draw(family: str, rows: int, columns: int, seed: int) -> dict[str, Any]:
    """Correlated columns with unequal means and scales, so that standardising matters."""
    rng = np.random.default_rng(seed)
    latent = 0.8 * rng.standard_normal((rows, columns)) + 0.6 * rng.standard_normal((rows, 1))
    X = latent * rng.uniform(0.3, 4, columns) + rng.uniform(-2, 2, columns)
    offset = rng.uniform(-0.5, 0.5, rows)
    eta = 0.3 + latent[:, [0, 1, 4]] @ [1.0, -0.8, 0.6]
    y = {
        "gaussian": eta + rng.standard_normal(rows),
        "binomial": rng.binomial(1, special.expit(1.5 * eta + offset)),
        "poisson": rng.poisson(np.exp(0.6 * eta + offset + 0.5)),
    }[family]
    arrays = {"X": X, "y": y, "weights": rng.uniform(0.2, 3, rows), "offset": offset}
    return {"family": family} | {name: array.round(2).tolist() for name, array in arrays.items()}


def glmnet_paths(family: str) -> dict[str, Any]:
    cases = [
        {"weights": weights, "offset": offset, "standardize": standardize}
        for weights, offset, standardize in product(BOTH, repeat=3)
    ]
    return _ask_glmnet(draw(family, 60, 6, seed=1), cases, SHARES_OF_LAMBDA_MAX)


def glmnet_cross_validation(family: str) -> dict[str, Any]:
    data = draw(family, 90, 8, seed=2)
    del data["offset"]
    folds = np.random.default_rng(3).permutation(np.repeat([1, 2, 3, 4, 5], [10, 14, 18, 21, 27]))
    data["foldid"] = folds.tolist()
    data["lambda"] = np.geomspace(1, 0.002, 20).round(5).tolist()
    cases = [
        {"weights": weights, "standardize": standardize}
        for weights, standardize in product(BOTH, repeat=2)
    ]
    return _ask_glmnet(data, cases, [])


def _ask_glmnet(
    data: dict[str, Any], cases: list[dict[str, bool]], shares: list[float]
) -> dict[str, Any]:
    answers = subprocess.check_output(
        [ROOT / ".venv-r" / "bin" / "Rscript", ROOT / "benchmarks" / "record_references.R"],
        input=json.dumps({"data": data, "cases": cases, "shares": shares}),
        text=True,
    )
    return data | json.loads(answers)


def adelie_groups() -> dict[str, Any]:
    import adelie

    data = draw("gaussian", 50, 12, seed=4)
    del data["offset"]
    sizes = np.array([3, 1, 4, 2, 2])
    X, y = np.asfortranarray(data["X"]), np.array(data["y"])
    options = {
        "groups": np.cumsum(sizes) - sizes,
        "penalty": np.sqrt(sizes),
        "tol": 1e-16,
        "early_exit": False,
        "progress_bar": False,
    }
    cases = []
    for weighted in BOTH:
        glm = adelie.glm.gaussian(y, weights=np.array(data["weights"]) if weighted else None)
        lambda_max = adelie.grpnet(X, glm, **options).lmda_max
        grid = (lambda_max * np.array(SHARES_OF_LAMBDA_MAX)).round(5)
        state = adelie.grpnet(X, glm, lmda_path=grid, **options)
        cases.append(
            {
                "weights": weighted,
                "lambda_max": lambda_max,
                "lambda": grid.tolist(),
                "intercepts": state.intercepts.tolist(),
                "coefs": state.betas.toarray().tolist(),
            }
        )
    return data | {
        "made_with": f"adelie {adelie.__version__}, penalty sqrt(size), tol 1e-16",
        "groups": np.repeat(np.arange(len(sizes)), sizes).tolist(),
        "cases": cases,
    }


def write(name: str, record: dict[str, Any]) -> None:
    """One line per key, and one per case."""
    record = {"made_with": record["made_with"]} | record
    cases = ",\n".join(f"  {json.dumps(case)}" for case in record.pop("cases"))
    fields = "".join(f' "{key}": {json.dumps(value)},\n' for key, value in record.items())
    (RECORDED / f"{name}.json").write_text(f'{{\n{fields} "cases": [\n{cases}\n ]\n}}\n')


if __name__ == "__main__":
    RECORDED.mkdir(exist_ok=True)
    write("glmnet_gaussian", glmnet_paths("gaussian"))
    write("glmnet_logistic", glmnet_paths("binomial"))
    write("glmnet_poisson", glmnet_paths("poisson"))
    write("cv_glmnet_gaussian", glmnet_cross_validation("gaussian"))
    write("cv_glmnet_logistic", glmnet_cross_validation("binomial"))
    write("adelie_group_lasso", adelie_groups())
