"""Who competes: each package's routes to a solution, and the tolerances to try on each."""

from __future__ import annotations

import shutil
import sys
from dataclasses import dataclass

from benchmarks import ROOT


@dataclass(frozen=True)
class Contender:
    """One way of calling one package.

    `route` is "module.function" under benchmarks/routes, or "R.function" in routes/worker.R.
    `tolerances` run from loose to tight; a route with nothing to tune has only None.
    `environment` is a folder made by install_peers.sh.
    """

    name: str
    package: str
    route: str
    tolerances: tuple[float | None, ...] = (None,)
    environment: str | None = None
    column_major: bool = False

    def command(self) -> list[str] | None:
        """What starts this contender's worker, or None where R is needed and absent."""
        if self.route.startswith("R."):
            rscript = self._installed("Rscript") or shutil.which("Rscript")
            return [rscript, "benchmarks/routes/worker.R"] if rscript else None
        return [self._installed("python") or sys.executable, "-m", "benchmarks.routes.worker"]

    def _installed(self, program: str) -> str | None:
        return self.environment and shutil.which(ROOT / self.environment / "bin" / program)


def _decades(first: int, last: int) -> tuple[float, ...]:
    return tuple(float(f"1e-{power}") for power in range(first, last + 1))


def _sklearn(name: str, route: str, tuned: bool = False, column_major: bool = False) -> Contender:
    tolerances = _decades(2, 10) if tuned else (None,)
    return Contender(f"scikit-learn {name}", "scikit-learn", route, tolerances, None, column_major)


def _descent(name: str, route: str, tolerances: tuple[float, ...], environment: str) -> Contender:
    return Contender(name, name.split()[0], route, tolerances, environment, column_major=True)


def _glmnet(name: str, route: str) -> Contender:
    return Contender(name, "glmnet", f"R.{route}", _decades(6, 14), ".venv-r")


def _pinball(method: str) -> Contender:
    route = f"lad.pinball_{method}"
    return Contender(f"pinball-qr {method}", "pinball-qr", route, _INTERIOR, ".venv-peers")


def _quantreg(method: str) -> Contender:
    return Contender(f"quantreg {method}", "quantreg", f"R.quantreg_{method}", _INTERIOR, ".venv-r")


# Frisch-Newton stops on the gap of the summed loss, so a large tolerance can be accurate enough.
_INTERIOR = (1e-2, 1e-4, 1e-6, 1e-8)

AUTO = Contender("cvxreg", "cvxreg-dsl", "ours.auto")
THROUGH_CVXPY = Contender('cvxreg solver="cvxpy"', "cvxreg-dsl", "ours.through_cvxpy")
SINGLE_PATH = Contender("cvxreg single path", "cvxreg-dsl", "ours.single_path")
OURS = (AUTO, THROUGH_CVXPY, SINGLE_PATH)

CVXPY_LOOP = Contender("CVXPY loop", "cvxpy", "cvxpy_loop.clarabel")

LARS = _sklearn("lars_path", "lasso.lars")
LARS_GRAM = _sklearn("lars_path_gram", "lasso.lars_gram")
SKLEARN = _sklearn("lasso_path", "lasso.sklearn", tuned=True, column_major=True)
SKLEARN_GRAM = _sklearn("lasso_path, Gram", "lasso.sklearn_gram", tuned=True, column_major=True)
LASSO_CV = _sklearn("LassoCV", "lasso.sklearn_cv", tuned=True)
QUANTILE_REGRESSOR = _sklearn("QuantileRegressor", "lad.sklearn")

CELER = _descent("celer", "lasso.celer", _decades(2, 10), ".venv-peers")
SKGLM = _descent("skglm", "lasso.skglm", _decades(2, 9), ".venv-peers")
SKGLM_GROUPS = _descent("skglm", "lasso.skglm_groups", _decades(2, 9), ".venv-peers")
ADELIE = _descent("adelie", "lasso.adelie", _decades(6, 14), ".venv-adelie")
ADELIE_GRAM = _descent("adelie Gram", "lasso.adelie_gram", _decades(6, 14), ".venv-adelie")

GLMNET = _glmnet("glmnet naive", "glmnet_naive")
GLMNET_GRAM = _glmnet("glmnet covariance", "glmnet_covariance")
GLMNET_NEWTON = _glmnet("glmnet Newton", "glmnet_newton")
GLMNET_MODIFIED = _glmnet("glmnet modified Newton", "glmnet_modified_newton")
CV_GLMNET = _glmnet("cv.glmnet", "glmnet_cv")

PINBALL_FN, PINBALL_PFN = _pinball("fn"), _pinball("pfn")
QUANTREG_FN, QUANTREG_PFN, QUANTREG_PFNB = _quantreg("fn"), _quantreg("pfn"), _quantreg("pfnb")
PINBALL_BR = Contender("pinball-qr br", "pinball-qr", "lad.pinball_br", environment=".venv-peers")
QUANTREG_BR = Contender("quantreg br", "quantreg", "R.quantreg_br", environment=".venv-r")
STATSMODELS = Contender(
    "statsmodels", "statsmodels", "lad.statsmodels", _decades(3, 6), ".venv-peers"
)
