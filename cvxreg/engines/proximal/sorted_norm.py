"""The norm Σ wⱼ·|x|₍ⱼ₎, for weights that do not increase. Entries past the weights are free."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cvxreg.arrays import Array, LazyModule, divide, sparse

optimize = LazyModule("scipy.optimize")

_PARTING = 1e-11


def _nearest_falling(sizes: Array, weights: Array | None = None) -> Array:
    """The nearest sequence that does not increase and is not negative."""
    if not len(sizes):
        return sizes
    return np.maximum(optimize.isotonic_regression(sizes, weights=weights, increasing=False).x, 0)


class SortedNorm(NamedTuple):
    weights: Array

    def _sizes(self, x: Array) -> Array:
        return np.abs(x[: len(self.weights)])

    def value(self, x: Array) -> float:
        return np.sort(self._sizes(x))[::-1] @ self.weights

    def gauge(self, pull: Array) -> float:
        """The dual norm: at most 1 for a pull that the norm can answer."""
        sums = np.cumsum(np.sort(self._sizes(pull))[::-1])
        return divide(sums, np.cumsum(self.weights)).max(initial=0)

    def prox(self, x: Array, step: float) -> Array:
        """The minimiser of step · norm + ‖· − x‖²/2."""
        order, moved = np.argsort(-self._sizes(x)), x.copy()
        moved[order] = np.sign(x[order]) * _nearest_falling(np.abs(x[order]) - step * self.weights)
        return moved

    def split(self, x: Array, pull: Array) -> Array:
        """x with each cluster just parted where the pull tears it, as a short prox step would.

        That step is lost to rounding if the columns differ much in size.
        """
        sizes, pull = self._sizes(x), pull[: len(self.weights)]
        signs = np.sign(np.where(sizes > 0, x[: len(sizes)], pull))
        order, parted = np.lexsort((-signs * pull, -sizes)), x.copy()
        excess, least = (signs * pull)[order] - self.weights, sizes[sizes > 0].min(initial=1.0)
        for ranks in np.split(np.arange(len(order)), np.flatnonzero(np.diff(sizes[order])) + 1):
            members = order[ranks]
            level = sizes[members].max(initial=0)
            if level and len(ranks) == 1:
                continue
            tears = _nearest_falling(excess[ranks] - (excess[ranks].mean() if level else 0))
            if tears.max(initial=0) > 1e-10 * self.weights.max(initial=0):
                shifts = _PARTING * (level or least) * tears / tears.max()
                parted[members] = signs[members] * (level + shifts)
        return parted

    def face(self, x: Array) -> Face:
        sizes = self._sizes(x)
        order = np.argsort(-sizes)[: np.count_nonzero(sizes)]
        levels, cluster = np.unique(-sizes[order], return_inverse=True)
        free = np.arange(len(sizes), len(x))
        places = np.append(order, free), np.append(cluster, len(levels) + np.arange(len(free)))
        shape = len(x), len(levels) + len(free)
        basis = sparse.csr_array((np.append(np.sign(x[order]), free * 0 + 1), places), shape=shape)
        slopes = np.bincount(cluster, self.weights[: len(order)], shape[1])
        return Face(basis, np.append(-levels, x[free]), slopes, len(levels))


class Face(NamedTuple):
    """x = basis · levels: a size for each cluster of equal |x|, largest first, then free entries.

    The norm is slopes · levels, for as long as the sizes keep their order and their sign.
    """

    basis: Any
    levels: Array
    slopes: Array
    clusters: int

    def merged(self, levels: Array, stiffness: Array) -> Array:
        """The nearest levels that are on the face or its edge."""
        k = self.clusters
        return np.append(_nearest_falling(levels[:k], stiffness[:k] + 1e-300), levels[k:])

    def room(self, step: Array) -> float:
        """How far a step can go before two clusters meet, or one reaches zero."""
        gaps, rates = (np.diff(x[: self.clusters], append=0) for x in (self.levels, step))
        return (-gaps[rates > 0] / rates[rates > 0]).min(initial=np.inf)
