"""Scores of held-out rows, for a whole path at once. Lower is better."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cvxreg.arrays import Array
from cvxreg.data import Design
from cvxreg.driver import Request
from cvxreg.errors import ModelError, suggestion
from cvxreg.params import names_in, substitute
from cvxreg.program import Statement
from cvxreg.program.functions import loss_function
from cvxreg.results import Model
from cvxreg.terms import Addable, Loss
from cvxreg.terms.audit import audit, is_built_in

_Parts = Sequence[tuple[Any, Any]]


@dataclass(frozen=True, eq=False)
class HeldOut:
    """A fold's test rows, and its fits' linear predictors on them: points × rows."""

    design: Design
    eta: Array
    model: Model

    def in_units(self, values: Array, centre: float = 0.0, scale: float = 1.0) -> Array:
        """Values on the fold's scale as (response − centre) / scale, which folds can share."""
        own = self.design.schema
        if (own.response_centre, own.response_scale) == (centre, scale):
            return values
        return (values * own.response_scale + (own.response_centre - centre)) / scale

    @property
    def errors(self) -> Array:
        """Observed less predicted, with two classes as 0 and 1."""
        predicted = self.eta > 0 if self.model.link == "sign" else self.model.response(self.eta)
        return self.in_units(self.design.y) - predicted


class Metric(NamedTuple):
    name: str
    score: Callable[[HeldOut], Array]


def _mse(held: HeldOut) -> Array:
    return held.errors**2 @ held.design.weights


def _mae(held: HeldOut) -> Array:
    return np.abs(held.errors) @ held.design.weights


def _misclassification(held: HeldOut) -> Array:
    return ((held.eta > 0) != held.design.y) @ held.design.weights


_NAMED = {"mse": _mse, "mae": _mae, "misclassification": _misclassification}


def read_metric(
    metric: Any, statement: Statement, design: Design, requests: Sequence[Request]
) -> Metric:
    """What ``metric`` asks for. ``requests`` hold every candidate that is to be compared."""
    schema = design.schema
    if isinstance(metric, Addable):
        return Metric(repr(metric), partial(_losses, _checked(metric, statement, design), 0.0, 1.0))
    if callable(metric):
        name = getattr(metric, "__name__", "metric").replace("<lambda>", "metric")
        return Metric(name, partial(_called, metric, _takes_weights(metric)))
    if not isinstance(metric, str) or metric not in ("loss", *_NAMED):
        raise ModelError(
            f"metric must be 'loss', {', '.join(map(repr, _NAMED))}, a loss or a function, "
            f"not {metric!r:.80}.{suggestion(str(metric), ['loss', *_NAMED])}"
        )
    if metric == "misclassification" and schema.classes is None:
        raise ModelError("metric='misclassification' needs a loss for two classes.")
    if metric != "loss":
        return Metric(metric, _NAMED[metric])
    # Each fold scales the response its own way. The fit on all rows lends them one scale.
    units = schema.response_centre, schema.response_scale
    return Metric(metric, partial(_losses, _own_losses(statement, requests), *units))


def _own_losses(statement: Statement, requests: Sequence[Request]) -> _Parts:
    """The problem's losses, if they are one yardstick for all the candidates."""
    fitting = statement.fitting()
    if not fitting.parameters:
        return fitting.parts
    scopes = [
        {**request.fixed, request.parameter or "": value}
        for request in requests
        for value in ([0.0] if request.values is None else request.values)
    ]
    varied = [name for name in fitting.parameters if len({scope[name] for scope in scopes}) > 1]
    weights = np.array([[substitute(w, scope) for w, _ in fitting.parts] for scope in scopes])
    culprits = [name for _, term in fitting.parts for name in term.parameters if name in varied]
    if weighing := [name for w, _ in fitting.parts for name in names_in(w) if name in varied]:
        # A factor on all the losses, such as C, changes the fit and not what a good fit is.
        weights = weights[weights.any(axis=1)]
        weights = weights / weights.sum(axis=1, keepdims=True)
        culprits += weighing * (not np.allclose(weights, weights[0]))
    if culprits:
        raise ModelError(
            f"The loss changes with {culprits[0]}, so its scores at different values cannot be "
            "compared. Choose one yardstick: metric='mse', 'mae', or a loss such as Quantile(0.9)."
        )
    terms = (term.at(scopes[0]) for _, term in fitting.parts)
    return list(zip(weights[0], terms, strict=True))


def _checked(metric: Addable, statement: Statement, design: Design) -> _Parts:
    for weight, term in metric.parts:
        if not isinstance(term, Loss) or names_in(weight) or term.parameters:
            raise ModelError(f"A metric is made of losses without Params, unlike {metric}.")
        if (term.link == "identity") != (statement.link == "identity") or (
            term.response not in ("real", statement.response)
        ):
            raise ModelError(f"{term} cannot score this problem, which predicts on another scale.")
        if not is_built_in(term):
            audit(term, len(design.y), loss_function(term, design.y, design.weights).data)
    return metric.parts


def _losses(parts: _Parts, centre: float, scale: float, held: HeldOut) -> Array:
    y, eta = (held.in_units(values, centre, scale) for values in (held.design.y, held.eta))
    total = np.zeros(len(eta))
    for weight, loss in parts:
        function = loss_function(loss, y, held.design.weights)
        total += weight * function.values(eta if loss.takes_eta else eta - y).sum(axis=1)
    return total


def _takes_weights(metric: Callable[..., Any]) -> bool:
    try:
        signature = inspect.signature(metric)
    except ValueError:  # a ufunc
        return False
    try:
        signature.bind("y", "predicted")
    except TypeError:
        raise ModelError(
            "A metric is called as metric(y, predicted), and lower is better. From scikit-learn, "
            "pass a function such as log_loss, and not a scorer."
        ) from None
    return "sample_weight" in signature.parameters


def _called(metric: Callable[..., Any], takes_weights: bool, held: HeldOut) -> Array:
    weights, classes = held.design.weights, held.design.schema.classes
    y = held.in_units(held.design.y)
    y = y if classes is None else np.array(classes)[y.astype(int)]
    is_weighted = weights.min() < weights.max()
    options = {"sample_weight": weights} if is_weighted and takes_weights else {}
    scores = np.array([metric(y, row, **options) for row in held.model.response(held.eta)])
    if scores.dtype.kind not in "biuf" or scores.shape[1:] not in ((), y.shape):
        raise ModelError("metric(y, predicted) must return one number, or one for each row.")
    if scores.ndim == 2:
        return scores @ weights
    if is_weighted and not takes_weights:
        raise ModelError(
            "The rows have weights, so metric must take sample_weight, or return a score for "
            "each row."
        )
    return scores
