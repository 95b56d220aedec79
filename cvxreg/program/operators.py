"""Linear maps from the variables θ to a block's operand. Each acts on a stack of points."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxreg.arrays import Array, LazyModule, sparse, support

sparse_products = LazyModule("cvxreg.program.sparse_products")

_MANY_PRODUCTS = 3e6
_FEW_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class Matrix:
    """A column-major dense matrix, or a CSC sparse one."""

    entries: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.entries.shape

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.entries, np.ndarray)

    def apply(self, theta: Array) -> Array:
        if self.shape[1] > _FEW_COLUMNS and 2 * len(used := support(theta)) < self.shape[1]:
            return theta[..., used] @ self.entries[:, used].T
        return theta @ self.entries.T

    def adjoint(self, u: Array) -> Array:
        A = self.entries
        if self.is_sparse and u.ndim == 2 and len(u) * A.nnz > _MANY_PRODUCTS:
            return sparse_products.stack_times(u, A)
        return u @ A

    @cached_property
    def magnitudes(self) -> Matrix:
        """The same map with no cancellation, to judge rounding by."""
        return Matrix(abs(self.entries))


@dataclass(frozen=True, eq=False)
class Selection:
    """θ[columns] · scales."""

    columns: Array
    scales: Array
    width: int
    is_sparse = True

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.columns), self.width

    @cached_property
    def is_disjoint(self) -> bool:
        """Whether no column is selected twice."""
        return bool(np.bincount(self.columns).max(initial=0) <= 1)

    @cached_property
    def entries(self) -> Any:
        places = (np.arange(len(self.columns)), self.columns)
        return sparse.csc_array((self.scales, places), shape=self.shape)

    def apply(self, theta: Array) -> Array:
        return self.picked(theta) * self.scales

    def picked(self, full: Array) -> Array:
        """The selected columns of a full-width array, perhaps as a view."""
        return full[..., self._places]

    @cached_property
    def _places(self) -> Array | slice:
        """The columns as a slice if they are a run, which is far faster to index by."""
        columns = self.columns
        is_run = len(columns) and (columns[1:] - columns[:-1] == 1).all()
        return slice(columns[0], columns[-1] + 1) if is_run else columns

    def adjoint(self, u: Array) -> Array:
        return self.spread(u * self.scales) if self.is_disjoint else u @ self.entries

    def spread(self, entries: Any, elsewhere: float = 0.0) -> Array:
        """A full-width array with ``entries`` in the selected columns."""
        full = np.full((*np.shape(entries)[:-1], self.width), elsewhere)
        full[..., self._places] = entries
        return full

    @property
    def magnitudes(self) -> Selection:
        return self


Operator = Matrix | Selection
