"""Newton's step where the Hessian may be singular."""

from __future__ import annotations

import numpy as np

from cvxreg.arrays import Array, linalg

#: A pivot of the Hessian below this share of what it could be marks a flat direction.
_FLAT = 1e-13
#: With every pivot above this share, there is no need to look for one.
_SAFE = 1e-7


def newton_step(
    hessian: Array, sizes: Array, gradient: Array, noise: Array
) -> tuple[Array, Array | None]:
    """Newton's step along the curved directions, and a flat direction that falls, if one does."""
    factor, step, failed = linalg.lapack.dposv(hessian, -gradient)
    if not failed and (factor.diagonal() ** 2 > _SAFE * sizes).all():
        return step, None
    units = 1 / np.sqrt(np.where(sizes > 0, sizes, 1.0))
    factor, pivots, rank, _ = linalg.lapack.dpstrf(hessian * units * units[:, None], tol=_FLAT)
    if rank and factor[0, 0] ** 2 <= _FLAT:
        rank = 0
    curved, flat = pivots[:rank] - 1, pivots[rank:] - 1
    scaled, step = gradient * units, np.zeros(len(gradient))
    if rank:
        step[curved] = -linalg.lapack.dpotrs(factor[:rank, :rank], scaled[curved])[0]
    if not len(flat):
        return step * units, None
    null = np.zeros((len(gradient), len(flat)))
    null[flat, np.arange(len(flat))] = 1.0
    if rank:
        null[curved] = -linalg.blas.dtrsm(1.0, factor[:rank, :rank], factor[:rank, rank:])
    null *= units[:, None]
    slopes = gradient @ null
    slopes[np.abs(slopes) <= noise @ np.abs(null)] = 0.0
    return step * units, -null @ (
        slopes / np.einsum("ij,ij->j", null, null)
    ) if slopes.any() else None
