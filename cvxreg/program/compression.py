"""Replace many rows of least squares by a small factor R with the same sums of squares.

With M = √w·[X − centres, 1, target], any R with RᵀR = MᵀM gives the same loss at every θ.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from cvxreg.arrays import Array, dense, linalg, slices
from cvxreg.data import Design
from cvxreg.program.scaling import centres_for, scales_from

# Rounding in MᵀM is magnified by the inverse of its least pivot, so this keeps it below 1e-9.
_LEAST_PIVOT = 1e-6
# A combination of unit columns that is shorter than this is an exact dependence.
_NULL = 1e-12
_MOST_SPARSE_COLUMNS = 200
_MOST_OFF_CENTRE = 3e3
_CACHED_ENTRIES = 400_000


def is_worthwhile(design: Design) -> bool:
    n, p = design.X.shape
    return n > p + 2 and (isinstance(design.X, np.ndarray) or p <= _MOST_SPARSE_COLUMNS)


@np.errstate(over="ignore", invalid="ignore")
def compress(design: Design, target: Array, weights: Array | float) -> tuple[Array, ...]:
    """The scaled factor of the columns, that of the target, and the centres and scales."""
    p, factor = design.X.shape[1], None
    rows: _InPlace | _Centred
    if _InPlace.suits(design, weights):
        factor = _cholesky(rows := _InPlace(design, target))
    if factor is None:
        factor = _cholesky(rows := _Centred(design, target, weights))
    scales = scales_from(rows.gram.diagonal()[:p], design, rows.centres)
    if factor is None:
        factor = cast(_Centred, rows).householder()
    factor[:, :p] /= scales
    return factor[:, :-1], factor[:, -1].copy(), rows.centres, scales


class _InPlace:
    """MᵀM from one pass over X as it stands, centred afterwards."""

    @staticmethod
    def suits(design: Design, weights: Array | float) -> bool:
        """Whether the rows count equally, and centring afterwards loses few digits."""
        X = design.X
        if not isinstance(X, np.ndarray) or isinstance(weights, np.ndarray) or not X.size:
            return False
        least_spans = np.abs(X[0]) * (design.intercept / _MOST_OFF_CENTRE)
        suspects = np.flatnonzero(np.abs(X[:: 1 + len(X) // 30] - X[0]).max(axis=0) < least_spans)
        return all(np.abs(X[:, j] - X[0, j]).max() >= least_spans[j] for j in suspects)

    def __init__(self, design: Design, target: Array) -> None:
        X, (n, p) = design.X, design.X.shape
        gram, means = np.zeros((p + design.intercept + 1,) * 2), np.zeros(p)
        for rows in slices(n, max(_CACHED_ENTRIES // p, 8 * p)):
            chunk = X[rows]
            gram[:p, :p] += chunk.T @ chunk
            gram[-1, :p] += target[rows] @ chunk
            if design.intercept:
                means += design.weights[rows] @ chunk
        gram[-1, -1], level = target @ target, target.sum() / n
        gram /= n
        if design.intercept:
            gram[p, p], gram[p, -1], gram[-1, p] = 1.0, level, level
        #: The size of each column's sum of squares, which its rounding is relative to.
        self.sizes = gram.diagonal().copy()
        gram[:p, :p] -= means * means[:, None]
        gram[:p, -1] = gram[-1, :p] = gram[-1, :p] - level * means
        self.X, self.gram, self.centres = X, gram, means

    def sum_of_squares(self, combinations: Array) -> float:
        """‖M · combinations‖², from the rows themselves, for combinations without the target."""
        n, p = self.X.shape
        constants = combinations[p:-1].sum(axis=0) - self.centres @ combinations[:p]
        mixed = (self.X @ mix + c for mix, c in zip(combinations[:p].T, constants, strict=True))
        return sum(rows @ rows for rows in mixed) / n


class _Centred:
    """MᵀM from copies of M in chunks that fit the cache."""

    def __init__(self, design: Design, target: Array, weights: Array | float) -> None:
        p = design.X.shape[1]
        self.X = design.X if isinstance(design.X, np.ndarray) else design.X.tocsr()
        self.centres, self.target = centres_for(design), target
        self.width = p + design.intercept + 1
        self.roots = np.sqrt(weights) if np.ndim(weights) else None
        self.common_weight = 1.0 if np.ndim(weights) else weights
        self.gram: Any = self.common_weight * sum(chunk.T @ chunk for chunk in self._chunks())
        self.sizes = np.diagonal(self.gram)

    def _chunks(self) -> Iterator[Any]:
        n, p = self.X.shape
        by_column = isinstance(self.X, np.ndarray) and not self.X.flags.c_contiguous
        height = min(n, max(768, 2 * self.width))
        buffer = np.empty((height, self.width), order="F" if by_column else "C")
        for rows in slices(n, height):
            chunk = buffer[: rows.stop - rows.start]
            np.subtract(dense(self.X[rows]), self.centres, out=chunk[:, :p])
            chunk[:, p:-1] = 1.0
            chunk[:, -1] = self.target[rows]
            if self.roots is not None:
                chunk *= self.roots[rows, None]
            yield chunk

    def sum_of_squares(self, combinations: Array) -> Any:
        mixed = (chunk @ combinations for chunk in self._chunks())
        return self.common_weight * sum(np.vdot(rows, rows) for rows in mixed)

    def householder(self) -> Array:
        """R by orthogonal steps: several times slower, and as accurate as the rows themselves."""
        factor: Any = np.empty((0, self.width))
        for chunk in self._chunks():
            factor = np.linalg.qr(np.vstack([factor, chunk]), mode="r")
        return np.asfortranarray(factor * np.sqrt(self.common_weight))


def _cholesky(rows: _InPlace | _Centred) -> Array | None:
    """R from MᵀM, or None if columns are too nearly dependent for MᵀM to tell them apart.

    The target is eliminated last, so that dependent columns stay exactly dependent.
    """
    norms = np.sqrt(rows.sizes)
    units = np.where(norms > 0, norms, 1.0)
    scaled, width = rows.gram / (units * units[:, None]), len(units) - 1
    if not width or not np.isfinite(scaled).all():
        return None
    upper, pivots, rank, _ = linalg.lapack.dpstrf(scaled[:-1, :-1], tol=_LEAST_PIVOT)
    if not rank:
        return None
    upper, order = np.triu(upper[:rank]), pivots - 1
    explained = linalg.blas.dtrsv(upper[:, :rank], scaled[order[:rank], -1], trans=1)
    if not (unexplained := scaled[-1, -1] - explained @ explained) > _LEAST_PIVOT:
        return None
    if rank < width:
        # Two mixtures with irrational weights vanish only if every dependence is exact.
        mixtures = np.cos(np.arange(1, width - rank + 1)[:, None] * [1, 2**0.5])
        null = np.zeros((width + 1, 2))
        null[order[:rank]] = -linalg.blas.dtrsm(1.0, upper[:, :rank], upper[:, rank:] @ mixtures)
        null[order[rank:]] = mixtures
        if not rows.sum_of_squares(null / units[:, None]) <= _NULL**2:
            return None
    factor = np.zeros((rank + 1, width + 1), order="F")
    factor[:-1, order], factor[:-1, -1], factor[-1, -1] = upper, explained, np.sqrt(unexplained)
    factor *= norms
    return factor
