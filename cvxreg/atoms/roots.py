"""Roots of increasing functions, many at once, at any scale."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from cvxreg.arrays import Array, within
from cvxreg.tolerances import NOISE

#: Stands for infinity, and can still be cubed.
FAR = 1e100
#: This many bisections by ``halfway`` leave neighbouring floats.
FLOAT_BITS = 64
#: With one Newton step between each two of those.
_MOST_STEPS = 2 * (FLOAT_BITS + 1)
#: Far up a parabola each Newton step is half the last, which is too slow to count as progress.
_SHRINKING = 0.4


def _rank(x: Array) -> Array:
    """The position of each float among all floats."""
    return np.copysign(1, x).astype(np.int64) * np.abs(x).view(np.int64)


def halfway(lower: Array, upper: Array) -> Array:
    """The float with as many floats between it and either end."""
    middle = _rank(lower) // 2 + _rank(upper) // 2
    return np.sign(middle) * np.abs(middle).view(float)


@np.errstate(all="ignore")
def increasing_root(
    function: Callable[[Array], tuple[Array, Any]], lower: Any, upper: Any, start: Array, scale: Any
) -> tuple[Array, Array]:
    """Where each entry passes zero, and whether it does so in a jump or at an end.

    ``function`` gives values and derivatives. Newton's step is taken while it stays in the bracket
    and keeps shrinking. Roots are found to within noise of their own size plus ``scale``.
    """
    x = within(start, lower, upper)
    last_step: Any = np.inf
    for _ in range(_MOST_STEPS):
        value, derivative = function(x)
        lower, upper = np.where(value <= 0, x, lower), np.where(value >= 0, x, upper)
        tolerance = NOISE * (np.abs(x) + scale)
        step = np.abs(value / derivative)
        if (is_done := upper - lower <= tolerance).all():
            break
        # Near a pole the steps are short too, so only a bracket shows that the root is near.
        taken = np.maximum(step, tolerance / 2)
        newton = x - np.sign(value) * taken
        is_safe = (lower < newton) & (newton < upper) & (taken <= _SHRINKING * last_step)
        if not (is_safe | is_done).all():
            newton = np.where(is_safe, newton, halfway(lower, upper))
        x, last_step = np.where(is_done, x, newton), np.where(is_safe, taken, np.inf)
    is_smooth = (step <= 2 * tolerance) & (derivative < np.inf)
    root = within(np.where(is_smooth, x - value / derivative, x), lower, upper)
    return root, ~(is_smooth | (value == 0))
