"""Solve one case, and say whether the answer stands."""

import warnings
from typing import NamedTuple

import numpy as np

import cvxreg as cr
from stress import invariances
from stress.cases import draw
from stress.oracle import TOL, Oracle

#: The outcomes that are faults.
FAULTS = ("wrong", "refused", "crashed")


class Ruling(NamedTuple):
    case: str
    #: "confirmed" if the rival solve agrees, "unbeaten" if it is worse, "unbounded", or a fault.
    outcome: str
    detail: str = ""
    fell_back: bool = False


def judge(seed):
    case = draw(seed)
    stage = ["solve"]
    try:
        with warnings.catch_warnings(action="error"):
            return Ruling(str(case), *_examine(case, stage))
    except cr.Unbounded as error:
        is_possible = case.loss in ("logistic", "poisson") and not case.is_budget * (
            case.penalty not in ("weighted", "trend")
        )
        is_free = (
            case.value == 0
            or case.penalty in ("weighted", "trend")
            or case.standardize
            or stage[0] != "solve"
        )
        return Ruling(
            str(case),
            "unbounded"
            if (is_possible or stage[0] != "solve") and is_free and "separate" in str(error)
            else "refused",
            f"{stage[0]}: {error!r}",
        )
    except cr.Error as error:
        return Ruling(str(case), "refused", f"{stage[0]}: {error!r}")
    except Exception as error:
        return Ruling(str(case), "crashed", f"{stage[0]}: {error!r}")


def _examine(case, stage):
    fit, oracle = case.solve(), Oracle(case)
    ours, allowed = (
        oracle.objective(fit.coef, fit.intercept),
        oracle.allowance(fit.coef, fit.intercept),
    )
    if abs(ours - fit.objective) > allowed + 1e-13 * abs(ours):
        return "wrong", f"it reports {fit.objective!r} for {ours}"
    if oracle.breach(fit.coef) > TOL:
        return "wrong", f"it breaches a constraint by {oracle.breach(fit.coef):.1e}"
    outcome = "unbeaten"
    for rival in oracle.rivals():
        excess = ours - oracle.objective(*rival)
        if excess > allowed + oracle.allowance(*rival) / 10:
            return "wrong", f"{fit.solver} is beaten by {excess / allowed:.1e} tolerances"
        if excess >= -allowed:
            outcome = "confirmed"
            break

    rng = np.random.default_rng([case.seed, 1])
    for invariance in rng.choice(invariances.ALL, 2, replace=False):
        stage[0] = invariance.__name__
        if (other := invariance(case, fit, rng)) is not None:
            change = oracle.objective(*other) - ours
            if abs(change) > allowed + oracle.allowance(*other) or oracle.breach(other[0]) > TOL:
                return (
                    "wrong",
                    f"{stage[0]} moves it by {change / allowed:.1e} tolerances, breach {oracle.breach(other[0]):.1e}",
                )
    first = (
        case.problem()
        .explain(case.X, case.y, weights=case.weights, lam=case.value, solver=case.solver)
        .engine
    )
    is_restated = case.is_budget and case.value == 0
    return outcome, "", not (fit.solver.startswith(first) or is_restated)
