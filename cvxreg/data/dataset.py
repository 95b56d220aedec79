"""The user's rows, and the numeric design that is made from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxreg.data.columns import Column, as_column, as_numbers
from cvxreg.data.matrices import (
    Matrix,
    as_matrix,
    checked_means,
    require_finite,
    take_rows,
)
from cvxreg.data.response import code_response, two_classes
from cvxreg.data.schema import Schema
from cvxreg.errors import DataError


@dataclass(frozen=True, eq=False)
class Design:
    """Finite float64 data, ready to solve. It may share memory with the input: never write to it.

    Attributes
    ----------
    X : ndarray or scipy.sparse.csc_array
        Contiguous if dense, canonical if sparse. It never holds the intercept's column.
    y : ndarray
        The response: scaled if the recipe says so, 0 or 1 if binary.
    weights : ndarray
        Positive, and summing to 1. Rows of weight zero are gone.
    total_weight : float
        The sum of the weights as given: the number of rows if none were.
    offset : ndarray or None
        In the units of `y`.
    means : ndarray
        The weighted mean of each column.
    rows : ndarray
        The position of each row in the `Dataset`.
    intercept : bool
        Whether the model has one.
    schema : Schema
        The columns' names, and how to code new rows.
    """

    X: Matrix
    y: np.ndarray
    weights: np.ndarray
    total_weight: float
    offset: np.ndarray | None
    means: np.ndarray
    rows: np.ndarray
    intercept: bool
    schema: Schema


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows of data before anything is learned from them. Build one with `Dataset.of`."""

    X: Matrix
    y: Column
    weights: np.ndarray | None
    offset: np.ndarray | None

    @classmethod
    def of(cls, X: Any, y: Any, *, weights: Any = None, offset: Any = None) -> Dataset:
        X, y = as_matrix(X), as_column(y, "y")
        if weights is not None:
            weights = as_numbers(as_column(weights, "weights"), "weights")
        if offset is not None:
            offset = as_numbers(as_column(offset, "offset"), "offset")
        for what, values in (("y", y), ("weights", weights), ("offset", offset)):
            if values is not None and len(values) != X.shape[0]:
                raise DataError(f"X has {X.shape[0]} rows, but {what} has {len(values)}.")
        if not len(y):
            raise DataError("The data has no rows.")
        if weights is not None:
            require_finite(weights, None, "weights")
            if weights.min() < 0 or not weights.any():
                raise DataError("weights must not be negative, nor all zero.")
        return cls(X, y, weights, offset)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Any) -> Dataset:
        rows = np.asarray(rows)
        weights, offset = (None if v is None else v[rows] for v in (self.weights, self.offset))
        return Dataset(take_rows(self.X, rows), self.y[rows], weights, offset)

    def design(self, *, intercept: bool, keep_levels: bool, binary: bool) -> Design:
        y = self.y if self.weights is None else self.y[self.weights > 0]
        schema = Schema(self.X.shape[1], classes=two_classes(y, "y") if binary else None)
        return replace(self.replay(schema), intercept=intercept)

    def replay(self, schema: Schema) -> Design:
        rows = np.arange(len(self)) if self.weights is None else np.flatnonzero(self.weights)
        kept = self if len(rows) == len(self) else self.take(rows)
        raw = np.ones(len(rows)) if kept.weights is None else kept.weights
        total = float(raw.sum())
        y = code_response(kept.y, schema.classes, "y")
        require_finite(y, rows, "y")
        if kept.offset is not None:
            require_finite(kept.offset, rows, "offset")
        means = checked_means(kept.X, raw / total, rows, lambda j: schema.names[j])
        return Design(kept.X, y, raw / total, total, kept.offset, means, rows, True, schema)
