"""Replace many rows of least squares by a small factor R with the same sums of squares.

With M = √w·[X − centres, 1, target], any R with RᵀR = MᵀM gives the same loss at every θ.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from cvxreg.arrays import Array, dense, linalg, slices
from cvxreg.data import Design
from cvxreg.program.scaling import column_centres, scales_from

# Rounding in MᵀM is magnified by the inverse of its least pivot, so this keeps it below 1e-9.
_LEAST_PIVOT = 1e-6
# A combination of unit columns that is shorter than this is an exact dependence.
_NULL = 1e-12
_MOST_SPARSE_COLUMNS = 200
_MOST_OFF_CENTRE = 3e3


def is_worthwhile(design: Design) -> bool:
    n, p = design.X.shape
    return n > p + 2 and (isinstance(design.X, np.ndarray) or p <= _MOST_SPARSE_COLUMNS)


@np.errstate(over="ignore", invalid="ignore")
def compress(design: Design, target: Array, weights: Array | float) -> tuple[Array, ...]:
    """The scaled factor of the columns, that of the target, and the centres and scales."""
    p = design.X.shape[1]
    centres = column_centres(design) if design.intercept else np.zeros(p)
    rows = _Rows(design, centres, target, weights)
    for in_place in (True, False) if rows.is_near_centred() else (False,):
        gram, sizes = rows.gram_in_place() if in_place else rows.gram()
        if (factor := _cholesky(gram, sizes, rows, in_place)) is not None:
            break
    scales = scales_from(gram.diagonal()[:p], design, centres)
    if factor is None:
        factor = _householder(rows)
    factor[:, :p] /= scales
    return np.asfortranarray(factor[:, :-1]), factor[:, -1].copy(), centres, scales


class _Rows:
    """M in chunks that fit the cache. Equal weights are left to the caller."""

    def __init__(self, design: Design, centres: Array, target: Array, weights: Array | float):
        self.X = design.X if isinstance(design.X, np.ndarray) else design.X.tocsr()
        self.centres, self.target = centres, target
        self.width = len(centres) + design.intercept + 1
        self.roots = np.sqrt(weights) if np.ndim(weights) else None
        self.common_weight = 1.0 if np.ndim(weights) else weights

    def __iter__(self) -> Iterator[Array]:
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

    def gram(self) -> tuple[Array, Array]:
        """MᵀM, and the size of each column's sum of squares, which its rounding is relative to."""
        gram = self.common_weight * sum((c.T @ c for c in self), np.zeros((self.width,) * 2))
        return gram, gram.diagonal()

    def is_near_centred(self) -> bool:
        """Whether X can be multiplied as it stands and centred afterwards, which spares a copy."""
        if not isinstance(self.X, np.ndarray) or self.roots is not None or not self.X.size:
            return False
        spans = np.abs(self.X[:: 1 + len(self.X) // 30] - self.centres).max(axis=0)
        return bool((np.abs(self.centres) <= _MOST_OFF_CENTRE * spans).all())

    def gram_in_place(self) -> tuple[Array, Array]:
        X, centres, (n, p) = self.X, self.centres, self.X.shape
        gram, level = np.zeros((self.width,) * 2), self.target.sum() / n
        gram[:p, :p], gram[-1, :p] = X.T @ X, self.target @ X
        gram /= n
        gram[-1, -1] = self.target @ self.target / n
        if self.width > p + 1:
            gram[p, p], gram[p, -1], gram[-1, p] = 1.0, level, level
        sizes = gram.diagonal().copy()
        gram[:p, :p] -= centres * centres[:, None]
        gram[:p, -1] = gram[-1, :p] = gram[-1, :p] - level * centres
        return gram, sizes

    def sum_of_squares(self, combinations: Array, in_place: bool) -> Any:
        """‖M · combinations‖², from the rows themselves, for combinations without the target."""
        if not in_place:
            return self.common_weight * sum(np.vdot(part := c @ combinations, part) for c in self)
        n, p = self.X.shape
        constants = combinations[p:-1].sum(axis=0) - self.centres @ combinations[:p]
        mixed = (self.X @ mix + c for mix, c in zip(combinations[:p].T, constants, strict=True))
        return sum(rows @ rows for rows in mixed) / n


def _cholesky(gram: Array, sizes: Array, rows: _Rows, in_place: bool) -> Array | None:
    """R from MᵀM, or None if columns are too nearly dependent for MᵀM to tell them apart.

    The target is eliminated last, so that dependent columns stay exactly dependent.
    """
    norms = np.sqrt(sizes)
    units = np.where(norms > 0, norms, 1.0)
    scaled, width = gram / units / units[:, None], len(gram) - 1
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
        if not rows.sum_of_squares(null / units[:, None], in_place) <= _NULL**2:
            return None
    factor = np.zeros((rank + 1, width + 1), order="F")
    factor[:-1, order], factor[:-1, -1], factor[-1, -1] = upper, explained, np.sqrt(unexplained)
    return factor * norms


def _householder(rows: _Rows) -> Array:
    """R by orthogonal steps: several times slower, and as accurate as the rows themselves."""
    factor: Any = np.empty((0, rows.width))
    for chunk in rows:
        factor = np.linalg.qr(np.vstack([factor, chunk]), mode="r")
    return factor * np.sqrt(rows.common_weight)
