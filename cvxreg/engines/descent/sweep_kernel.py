"""What descent does between one value and the next, and a whole sweep of least squares."""

from __future__ import annotations

import numpy as np

from cvxreg.arrays import Array
from cvxreg.compiled import combine, dot, kernel
from cvxreg.engines.descent.kernel import descend, rise
from cvxreg.engines.descent.layout import Form, Parabola, Penalty


@kernel
def predict(values: Array, thetas: Array, k: int, may_bend: bool) -> None:
    """Continue the curve through the rows before k into row k, stopping a coefficient at zero."""
    latest = values[k - 1]
    step, last_step = values[k] - latest, latest - values[max(k - 2, 0)]
    is_near = k > 1 and 0 < step / last_step <= 2
    earlier_step = values[k - 2] - values[k - 3] if is_near and k > 2 and may_bend else 0.0
    for j in range(thetas.shape[1]):
        guess = here = thetas[k - 1, j]
        if is_near:
            slope = (here - thetas[k - 2, j]) / last_step
            if earlier_step * last_step > 0 and thetas[k - 3, j] != 0:
                turn = slope - (thetas[k - 2, j] - thetas[k - 3, j]) / earlier_step
                slope += turn * (step + last_step) / (last_step + earlier_step)
            guess += step * slope
        thetas[k, j] = guess if guess * here > 0 else 0.0


@kernel
def tolerances(penalty: Penalty, theta: Array, aim: float, size: float, stiffest: float) -> Array:
    """How far each gradient may be off, for a duality gap well inside the aim."""
    held, largest, ridged = np.empty(len(theta)), 0.0, 0.0
    for j in range(len(theta)):
        ridged += penalty.ridge[j] * theta[j] * theta[j]
    # Under a heavy ridge the coefficients are small, and their errors must be smaller still.
    allowance = 1e-6 * aim * min(max(ridged, 1e-4 * size), size) / len(theta)
    free = 1e-3 * aim * np.sqrt(size * stiffest)
    for j in range(len(theta)):
        grip = min(-penalty.left[j], penalty.right[j]) + penalty.weight * penalty.scales[j]
        held[j] = max(aim / 2 * grip, np.sqrt(allowance * penalty.ridge[j]))
        free = min(free, held[j]) if held[j] > 0 else free
        largest = max(largest, abs(theta[j]))
    rounding = 1e-14 * np.sqrt(size * stiffest) + 1e-15 * largest * stiffest
    for j in range(len(theta)):
        held[j] = max(held[j], free, rounding)
    return held


@kernel
def sweep(
    form: Form,
    loss: Parabola,
    penalties: Penalty,
    weights: Array,
    values: Array,
    thetas: Array,
    passes: Array,
    start: int,
    aim: float,
    rounds: int,
) -> int:
    """Solve row after row from ``start``. Gives the first that descent alone does not finish."""
    (left, right, ridge, lower, upper, scales, labels, _), width = penalties, thetas.shape[1]
    gradient, zero = np.empty(width), np.zeros(width)
    active, sizes = np.empty(width, np.intp), np.empty(width)
    for k in range(start, len(values)):
        penalty = Penalty(left[k], right[k], ridge[k], lower, upper, scales, labels, weights[k])
        theta = thetas[k]
        if k:
            predict(values, thetas, k, loss.may_bend)
        count = 0
        for j in range(width):
            theta[j], gradient[j] = min(max(theta[j], lower[j]), upper[j]), loss.gradient[j]
            active[count], sizes[count] = j, theta[j]
            count += theta[j] != 0
        combine(form.gram, active, sizes, count, gradient)
        fall = (dot(theta, gradient, width) + dot(theta, loss.gradient, width)) / 2
        size = max(loss.level + fall, 1e-16 * loss.level) + rise(penalty, zero, theta)
        allowed = tolerances(penalty, theta, aim, size, loss.stiffest)
        passes[k] = descend(form, penalty, allowed, gradient, theta, rounds)
        if not passes[k]:
            return k
    return len(values)
