"""The loss's curvature on the working set."""

from __future__ import annotations

import numpy as np

from cvxreg.arrays import Array, LazyModule, divide, slices
from cvxreg.engines.descent.layout import Columns

kernel = LazyModule("cvxreg.engines.descent.kernel")

_MOST_GRAM_MEMBERS = 4000
_CHUNK_ENTRIES = 1 << 17


class Quadratic:
    """AᵀWA on the members: as a Gram matrix while that is the smaller form, and else by rows."""

    def __init__(self, columns: Columns, weights: Array) -> None:
        self.columns, self.weights = columns, weights
        self.members = np.empty(0, dtype=np.intp)
        self.gram, self.diagonal, self.steps = np.empty((0, 0)), np.empty(0), np.empty(0)

    @property
    def has_gram(self) -> bool:
        return len(self.gram) > 0

    @property
    def pass_cost(self) -> float:
        """The multiply-adds in one pass, counting those on sparse entries as dearer."""
        k, starts = len(self.members), self.columns.starts
        if len(self.columns.dense):
            return k * (k if self.has_gram else 2 * len(self.weights))
        return 8 * int((starts[self.members + 1] - starts[self.members]).sum())

    def admit(self, new: Array, labels: Array) -> None:
        """Add whole groups, given with their labels."""
        old, self.members = len(self.members), np.concatenate([self.members, new])
        limit = min(2 * len(self.weights), len(self.columns.dense), _MOST_GRAM_MEMBERS)
        if len(self.members) <= limit:
            gram = np.empty((len(self.members),) * 2)
            gram[:old, :old], gram[old:] = self.gram, self._products(new, self.members)
            gram[:old, old:] = gram[old:, :old].T
            self.gram, diagonal = gram, np.diag(gram)[old:]
        else:
            self.gram, diagonal = np.empty((0, 0)), kernel.squares(self.columns, new, self.weights)
        diagonal = np.maximum(diagonal, 1e-14 * self.weights.sum() + 1e-290)
        self.diagonal = np.concatenate([self.diagonal, diagonal])
        self.steps = np.concatenate([self.steps, diagonal * self._crowding(old, labels)])

    def _products(self, first: Array, second: Array) -> Array:
        total, roots = np.zeros((len(first), len(second))), np.sqrt(self.weights)
        for rows in slices(len(roots), max(512, _CHUNK_ENTRIES // len(second))):
            chunk = self.columns.dense[second, rows]
            chunk *= roots[rows]
            total += (chunk if len(first) == len(second) else chunk[-len(first) :]) @ chunk.T
        return total

    def _crowding(self, start: int, labels: Array) -> Array:
        """For each new variable, the largest eigenvalue of its group's correlations, or a bound."""
        firsts = np.flatnonzero(np.diff(labels, prepend=-1))
        sizes = np.diff(firsts, append=len(labels))
        factors = sizes.astype(float)
        for size in np.unique(sizes[sizes > 1]) if self.has_gram else ():
            places = start + firsts[sizes == size, None] + np.arange(size)
            units = divide(1.0, np.sqrt(self.diagonal[places]))
            blocks = (
                self.gram[places[:, :, None], places[:, None]] * units[:, :, None] * units[:, None]
            )
            factors[sizes == size] = np.maximum(np.linalg.eigvalsh(blocks)[:, -1], 1)
        return np.repeat(factors, sizes)

    def rows(self, step: Array) -> Array:
        return kernel.apply(self.columns, self.members, step, len(self.weights))

    def moved(self, state: Array, step: Array) -> Array:
        return state + (self.gram @ step if self.has_gram else self.weights * self.rows(step))

    def gradient(self, state: Array) -> Array:
        return state if self.has_gram else kernel.adjoint(self.columns, self.members, state)

    def change(self, before: Array, after: Array, step: Array) -> float:
        """How much the quadratic rises over a step between two states."""
        return float((before + after) @ (step if self.has_gram else self.rows(step))) / 2
