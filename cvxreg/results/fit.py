"""One solution, with its proof."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxreg.arrays import Array, read_only
from cvxreg.errors import ModelError, suggestion
from cvxreg.results.model import Model
from cvxreg.results.solutions import Solutions


@dataclass(frozen=True)
class Certificate:
    """How far a fit can be from the optimum.

    Attributes
    ----------
    gap : float
        A bound on the objective's excess over the optimum, relative to the objective.
    violation : float
        The worst breach of a constraint, relative to the size of what it compares.
    independent : bool
        True if the gap was computed from the data by weak duality. False if it rests on a
        solver's own bound, as it does for a term with no conjugate.
    """

    gap: float
    violation: float
    independent: bool


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A solution of a problem at one value of each parameter.

    Attributes
    ----------
    coef : ndarray
        One for each of ``names``, in the user's units. Zeros are exactly 0.0.
    intercept : float
        0.0 if the problem has none.
    params : dict
        The value of each Param.
    objective : float
        The objective's value.
    multipliers : tuple
        One for each constraint, in order. A budget's is the λ that gives the same fit. A
        constraint with several relations has an array.
    solver : str
        The engine that found it.
    certificate : Certificate
        The proof of its optimality.
    iterations : int
        The engine's steps.
    seconds : float
        The time that the engine and the certificate took.
    history : dict or None
        An engine's record of its progress, such as Keras's losses by epoch.
    """

    coef: Array
    intercept: float
    params: Mapping[str, float]
    objective: float
    multipliers: tuple[Any, ...]
    solver: str
    certificate: Certificate
    iterations: int
    seconds: float
    history: Mapping[str, Any] | None
    model: Model

    @classmethod
    def of(cls, table: Solutions, row: int, model: Model, params: Mapping[str, float]) -> Fit:
        """One row of a table of solutions."""
        forces = (force[row] for force in table.multipliers)
        return cls(
            read_only(table.coefs[row].copy()),
            float(table.intercepts[row]),
            dict(params),
            float(table.objectives[row]),
            tuple(f.item() if f.size == 1 else read_only(f.copy()) for f in forces),
            str(table.solvers[row]),
            Certificate(
                float(table.gaps[row]), float(table.violations[row]), bool(table.independent[row])
            ),
            int(table.iterations[row]),
            float(table.seconds[row]),
            table.histories[row],
            model,
        )

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each column: x0, x1, ... for an array."""
        return self.model.schema.names

    @property
    def classes(self) -> tuple[Any, Any] | None:
        """The two labels of a classifier. Probabilities are those of the second."""
        return self.model.schema.classes

    @property
    def support(self) -> Array:
        """The positions of the coefficients that are not zero."""
        return np.flatnonzero(self.coef)

    def __getitem__(self, name: str | int) -> float:
        """The coefficient of one column, by name or position."""
        if not isinstance(name, str):
            return float(self.coef[name])
        try:
            (position,) = self.model.schema.positions(name)
        except ValueError:
            raise KeyError(
                f"No one column is named {name!r}.{suggestion(name, self.names)}"
            ) from None
        return float(self.coef[position])

    def predict(self, new: Any, *, offset: Any = None) -> Array:
        """Predict on the response's scale: means, probabilities or, for ``Hinge``, labels.

        Parameters
        ----------
        new : array, sparse matrix or frame
            A frame's columns are matched by name. A row with a missing value gives NaN.
        offset : array or float, optional
            Needed if the fit had an offset that was not a named column.
        """
        return self.model.response(self.predict_linear(new, offset=offset))

    def predict_linear(self, new: Any, *, offset: Any = None) -> Array:
        """The linear predictor η = offset + intercept + Xb. It takes what ``predict`` takes."""
        return self.model.linear(self.coef[None], np.array([self.intercept]), new, offset)[:, 0]

    def refit(self, X: Any, y: Any = None, **arguments: Any) -> Fit:
        """Fit the same losses on this fit's support, without the penalties. See ``Problem.refit``."""
        if self.model.problem is None:
            raise ModelError(
                "A loaded fit does not hold its problem: use problem.refit(fit, X, y)."
            )
        return self.model.problem.refit(self, X, y, **arguments)

    def __repr__(self) -> str:
        params = "".join(f"{name}={value:.6g}, " for name, value in self.params.items())
        return (
            f"Fit({params}objective={self.objective:.6g}, {len(self.support)} of {len(self.coef)} "
            f"non-zero, solver={self.solver!r}, gap={self.certificate.gap:.1g})"
        )
