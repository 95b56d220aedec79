"""The dual description that earns a term the exact engines."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cvxreg.arrays import Array, times


class DualBox(NamedTuple):
    """The function f(z) = max over lower ≤ u ≤ upper of u·(z − knot) − c·u²/2, entry by entry.

    Its slope runs from ``lower`` to ``upper``: in a jump at the knot if ``c`` is 0, and along
    a parabola otherwise. An infinite side with ``c = 0`` is a constraint.

    Parameters
    ----------
    lower, upper : float or array
        The least and greatest slope, with ``lower <= 0 <= upper``.
    c : float
        The inverse of the parabola's curvature.
    knot : float or array
        Where the function is zero.

    Examples
    --------
    Absolute loss is ``DualBox(-1, 1)``, and Huber's is ``DualBox(-delta, delta, 1)``.
    """

    lower: Any
    upper: Any
    c: float = 0.0
    knot: Any = 0.0

    def slope(self, z: Array) -> Array:
        """The u that attains the maximum."""
        gap = z - self.knot
        if self.c:
            return np.clip(gap / self.c, self.lower, self.upper)
        return np.where(gap > 0, self.upper, np.where(gap < 0, self.lower, 0.0))

    def curvature(self, z: Array) -> Array:
        """The second derivative of a box with ``c > 0``."""
        u = (z - self.knot) / self.c
        return ((u >= self.lower) & (u <= self.upper)) / self.c

    def value(self, z: Array) -> Array:
        """f(z), for a box with finite sides or with ``c > 0``."""
        gap = z - self.knot
        if not self.c:
            return np.maximum(self.lower * gap, self.upper * gap)
        u = np.clip(gap / self.c, self.lower, self.upper)
        return u * (gap - self.c / 2 * u)

    def conjugate(self, u: Array) -> Array:
        """f*(u), for u in the box."""
        return u * (self.knot + self.c / 2 * u)

    def mirrored(self) -> DualBox:
        """The box of f(−z)."""
        return DualBox(-self.upper, -self.lower, self.c, -self.knot)

    @property
    def is_quadratic(self) -> bool:
        """Whether f is one parabola throughout."""
        return self.c > 0 and not np.count_nonzero((self.lower > -np.inf) | (self.upper < np.inf))

    @property
    def is_centred(self) -> bool:
        """Whether every knot is at zero."""
        return not np.count_nonzero(self.knot)


def interval_boxes(lower: Array, upper: Array) -> tuple[DualBox, DualBox]:
    """The constraint lower ≤ z ≤ upper; an absent side gets an empty box."""
    below, above = np.isfinite(lower), np.isfinite(upper)
    return (
        DualBox(times(below, -np.inf), 0.0, 0.0, np.where(below, lower, 0.0)),
        DualBox(0.0, times(above, np.inf), 0.0, np.where(above, upper, 0.0)),
    )


def entropy(mass: Array) -> Array:
    """m·log m, which is 0 at m = 0."""
    return mass * np.log(np.maximum(mass, np.finfo(float).tiny))
