"""The shortest x with Mx = b, for the small corrections that make a point exact."""

from __future__ import annotations

from typing import Any

import numpy as np

from cvxreg.arrays import Array, LazyModule, dense, divide, linalg, sparse

sparse_linalg = LazyModule("scipy.sparse.linalg")

_REGULARISATION = 1e-12
_SMALL_ENTRIES, _MOST_DENSE_ENTRIES = 1 << 14, 1 << 22
#: With no more entries than this to a row and column, sparse factors stay sparse.
_FEW_NEIGHBOURS = 4


def least_norm(matrix: Any, target: Array) -> Array:
    """Rows may be dependent, and of any size."""
    places, is_dense = np.prod(matrix.shape), isinstance(matrix, np.ndarray)
    is_thin = not is_dense and matrix.nnz <= _FEW_NEIGHBOURS * sum(matrix.shape)
    if is_dense or places <= (
        _SMALL_ENTRIES if is_thin else max(_MOST_DENSE_ENTRIES, 2 * matrix.nnz)
    ):
        units = divide(1.0, np.linalg.norm(matrix := dense(matrix), axis=1))
        options = {"cond": 1e-13, "lapack_driver": "gelsy", "check_finite": False}
        return linalg.lstsq(matrix * units[:, None], target * units, **options)[0]
    units = divide(1.0, sparse_linalg.norm(matrix, axis=1))
    matrix, target = sparse.csr_array(matrix * units[:, None]), target * units
    if is_thin:
        return _augmented(matrix, target)
    return sparse_linalg.lsmr(matrix, target, atol=1e-12, btol=1e-12)[0]


def _augmented(matrix: Any, target: Array) -> Array:
    """Directly, since long runs of differences are too ill-conditioned to iterate on."""
    width = matrix.shape[1]
    below, above = (_REGULARISATION * sparse.eye_array(size) for size in matrix.shape)
    factor = sparse_linalg.splu(
        sparse.block_array([[above, matrix.T], [matrix, -below]], format="csc")
    )
    x = np.zeros(width)
    for _ in range(2):
        x += factor.solve(np.append(np.zeros(width), target - matrix @ x))[:width]
    return x
