"""The benchmark's own arithmetic: objectives and λ_max, computed without any contender."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize, special

from benchmarks.case import Case

PerRow = Callable[[np.ndarray, Any], np.ndarray]


@dataclass(frozen=True)
class Loss:
    """smooth(y, η) + kink·|y − η| per row, where `pull` is minus smooth's derivative in η."""

    smooth: PerRow
    pull: PerRow
    kink: float = 0.0


def _squared_plus_absolute(squared: float, absolute: float) -> Loss:
    return Loss(
        lambda y, eta: squared * (y - eta) ** 2 / 2, lambda y, eta: squared * (y - eta), absolute
    )


LOSSES = {
    "squared": _squared_plus_absolute(1.0, 0.0),
    "absolute": _squared_plus_absolute(0.0, 1.0),
    "hybrid": _squared_plus_absolute(0.3, 0.7),
    "huber": Loss(lambda y, eta: special.huber(1.0, y - eta), lambda y, eta: (y - eta).clip(-1, 1)),
    "logistic": Loss(
        lambda y, eta: np.logaddexp(0, eta) - y * eta, lambda y, eta: y - special.expit(eta)
    ),
}


def objectives(case: Case, solutions: np.ndarray) -> np.ndarray:
    """The objective at each λ, from one row of (intercept, coefficients) per grid point."""
    loss = LOSSES[case.loss]
    coefs, y = solutions[:, 1:], case.y[:, None]
    eta = case.X @ coefs.T + solutions[:, 0]
    fit = (loss.smooth(y, eta) + loss.kink * np.abs(y - eta)).mean(axis=0)
    norms = np.linalg.norm(coefs.reshape(len(coefs), -1, case.group_size), axis=2)
    return fit + case.grid * np.sqrt(case.group_size) * norms.sum(axis=1)


def lambda_max(loss_name: str, X: Any, y: np.ndarray, group_size: int = 1) -> float:
    """The least λ at which every coefficient is zero."""
    loss = LOSSES[loss_name]

    def pull(intercept: float) -> np.ndarray:
        return loss.pull(y, intercept) + loss.kink * np.sign(y - intercept)

    reach = np.abs(y).max() + 30
    intercept = optimize.bisect(lambda value: pull(value).sum(), -reach, reach, xtol=1e-13)
    tied = np.abs(y - intercept) < 1e-11
    if loss.kink and tied.any():
        return _least_correlation(X, np.where(tied, 0, pull(intercept)), tied, loss.kink) / len(y)
    correlations = (X.T @ pull(intercept)).reshape(-1, group_size) / len(y)
    return float(np.linalg.norm(correlations, axis=1).max() / np.sqrt(group_size))


def _least_correlation(X: np.ndarray, pull: np.ndarray, tied: np.ndarray, kink: float) -> float:
    """Minimise max|X'u| where tied rows may pull by up to ±kink and all pulls sum to zero."""
    count = int(tied.sum())
    fixed, free = X.T @ pull, X[tied].T
    result = optimize.linprog(
        np.r_[np.zeros(count), 1],
        A_ub=np.c_[np.r_[free, -free], -np.ones(2 * len(free))],
        b_ub=np.r_[-fixed, fixed],
        A_eq=[np.r_[np.ones(count), 0]],
        b_eq=[-pull.sum()],
        bounds=[(-kink, kink)] * count + [(0, None)],
    )
    return float(result.fun)
