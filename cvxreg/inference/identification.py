"""Whether the data determine a coefficient, and the sizes at which that can be found out."""

from __future__ import annotations

from typing import Any

import numpy as np

from cvxreg.arrays import Array, dense
from cvxreg.errors import DataError
from cvxreg.program import Scaling

#: The posterior and the bootstrap factorise a dense matrix with a column for each coefficient.
MOST_COLUMNS = 5_000
MOST_ENTRIES = 1 << 28


def check_size(what: str, rows: int, columns: int, draws: int) -> None:
    if columns > MOST_COLUMNS:
        raise DataError(f"{what} takes {MOST_COLUMNS:,} columns at most, not {columns:,}.")
    for count, kind in ((rows, "rows"), (draws, "draws")):
        if count * columns > MOST_ENTRIES:
            raise DataError(
                f"{what} holds {count:,} {kind} × {columns:,} columns densely, which passes "
                f"the limit of {MOST_ENTRIES:,} entries."
            )


def null_space(matrix: Any) -> Array:
    """Orthonormal rows that span what a matrix of scaled columns sends to zero."""
    _, sizes, directions = np.linalg.svd(np.linalg.qr(dense(matrix), mode="r"))
    return directions[np.count_nonzero(sizes > 1e-9 * sizes.max(initial=0)) :]


def moved_by(directions: Array, scaling: Scaling) -> Array:
    """Which of the user's coefficients, and last the intercept, change along these directions."""
    width = len(scaling.scales)
    is_moved = np.abs(directions[:, :width]) > 1e-6
    if not scaling.intercept:
        return np.append(is_moved.any(axis=0), False)
    shifts = directions[:, :width] * is_moved * scaling.centres / scaling.scales
    net = directions[:, width] - shifts.sum(axis=1)
    is_shifted = np.abs(net) > 1e-6 * (1 + np.abs(shifts).sum(axis=1))
    return np.append(is_moved.any(axis=0), is_shifted.any())
