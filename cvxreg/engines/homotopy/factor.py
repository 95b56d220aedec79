"""The active columns of a lasso, factored."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from cvxreg.arrays import Array


class Factor(NamedTuple):
    """The first ``size[0]`` active columns are QR. Row j of ``q`` and ``r`` is column j of each."""

    size: Array
    active: Array
    #: The penalty's slope on each active column.
    slopes: Array
    q: Array
    r: Array
    #: Qᵀb and R⁻ᵀ·slopes.
    fitted: Array
    w: Array
    #: b − QQᵀb and Qw.
    residual: Array
    drift: Array
    #: The side of zero that each column, active or not, last entered on.
    signs: Array

    @classmethod
    def empty(cls, target: Array, width: int) -> Factor:
        rows = len(target)
        most = min(rows, width)
        return cls(
            np.zeros(1, dtype=np.intp),
            np.zeros(most + 1, dtype=np.intp),
            np.zeros(most),
            np.zeros((most, rows)),
            np.zeros((most, most + 1)),
            np.zeros(most),
            np.zeros(most),
            target.copy(),
            np.zeros(rows),
            np.zeros(width),
        )

    @property
    def columns(self) -> Array:
        return self.active[: self.size[0]]

    def within(self, chosen: Array) -> Factor:
        """A copy that numbers the columns by their places among the chosen."""
        k = self.size[0]
        q, r = np.empty_like(self.q), np.empty_like(self.r)
        q[:k], r[:k] = self.q[:k], self.r[:k]
        copies = {
            name: getattr(self, name).copy() for name in self._fields if name not in ("q", "r")
        }
        copies |= {"active": np.searchsorted(chosen, self.active), "signs": self.signs[chosen]}
        return Factor(q=q, r=r, **copies)

    def among(self, chosen: Array, width: int) -> Factor:
        """The inverse of ``within``."""
        signs = np.zeros(width)
        signs[chosen] = self.signs
        return self._replace(active=chosen.take(self.active, mode="clip"), signs=signs)
