"""Passes of block coordinate descent on a quadratic plus a penalty.

The quadratic is held in one of two forms. With its Gram matrix, the state is the gradient.
Without, the state is the slope of each row, and a gradient is a column times that.
"""

from __future__ import annotations

import numpy as np

from cvxreg.arrays import Array
from cvxreg.engines.compiled import kernel, part
from cvxreg.engines.descent.layout import Columns, Penalty


@kernel
def adjoint(a: Columns, chosen: Array, u: Array) -> Array:
    """Each chosen column times u."""
    dense, data, indices, starts = a
    out = np.empty(len(chosen))
    for place in range(len(chosen)):
        j, total = chosen[place], 0.0
        if len(dense):
            for i in range(len(u)):
                total += dense[j, i] * u[i]
        else:
            for entry in range(np.uintp(starts[j]), np.uintp(starts[j + 1])):
                total += data[entry] * u[indices[entry]]
        out[place] = total
    return out


@kernel
def apply(a: Columns, chosen: Array, theta: Array, height: int) -> Array:
    """The sum of the chosen columns, times θ."""
    dense, data, indices, starts = a
    out = np.zeros(height)
    for place in range(len(chosen)):
        j, factor = chosen[place], theta[place]
        if factor != 0 and len(dense):
            for i in range(height):
                out[i] += factor * dense[j, i]
        elif factor != 0:
            for entry in range(np.uintp(starts[j]), np.uintp(starts[j + 1])):
                out[indices[entry]] += factor * data[entry]
    return out


@kernel
def squares(a: Columns, chosen: Array, weights: Array) -> Array:
    """The weighted sum of squares of each chosen column."""
    dense, data, indices, starts = a
    out = np.zeros(len(chosen))
    for place in range(len(chosen)):
        j = chosen[place]
        if len(dense):
            for i in range(len(weights)):
                out[place] += weights[i] * dense[j, i] ** 2
        else:
            for entry in range(starts[j], starts[j + 1]):
                out[place] += weights[indices[entry]] * data[entry] ** 2
    return out


@part
def _group_norm(
    pushes: Array, stiffness: Array, scales: Array, start: int, stop: int, weight: float
) -> float:
    """The ρ = ‖scales·θ‖ at which θ = push / (stiffness + weight·scales²/ρ); 0 if θ is.

    It solves Σ (scale·push / (stiffness·ρ + weight·scale²))² = 1. The inverse root of that sum
    is concave and nearly straight in ρ, so Newton's method climbs to it in a few steps.
    """
    rho = 0.0
    for _ in range(60):
        total = slope = 0.0
        for j in range(start, stop):
            inverse = 1 / (stiffness[j] * rho + weight * scales[j] ** 2)
            term = (scales[j] * pushes[j] * inverse) ** 2
            total += term
            slope += term * stiffness[j] * inverse
        if total <= 1 + 1e-13:
            break
        rho += total * (np.sqrt(total) - 1) / slope
    return rho


@kernel
def sweep(
    a: Columns,
    members: Array,
    weights: Array,
    gram: Array,
    steps: Array,
    penalty: Penalty,
    tolerances: Array,
    state: Array,
    trail: Array,
) -> int:
    """Pass from ``trail[0]``, writing each θ to the next row. Gives the row where it converged, or 0.

    ``steps`` bounds the curvature along each variable, with the rest of its group moving too.
    """
    dense, data, indices, starts = a
    left, right, ridge, lower, upper, scales, labels, weight = penalty
    k = len(members)
    pushes, stiffness = np.empty(k), np.empty(k)
    for row in range(1, len(trail)):
        has_converged, start = True, 0
        while start < k:
            stop = start + 1
            while stop < k and labels[stop] == labels[start]:
                stop += 1
            for j in range(start, stop):
                column, gradient = members[j], 0.0
                if len(gram):
                    gradient = state[j]
                elif len(dense):
                    for i in range(len(state)):
                        gradient += dense[column, i] * state[i]
                else:
                    for entry in range(np.uintp(starts[column]), np.uintp(starts[column + 1])):
                        gradient += data[entry] * state[indices[entry]]
                push = steps[j] * trail[row - 1, j] - gradient
                pushes[j], stiffness[j] = (
                    push - min(max(push, left[j]), right[j]),
                    steps[j] + ridge[j],
                )
            is_group = weight * scales[start] > 0
            rho = _group_norm(pushes, stiffness, scales, start, stop, weight) if is_group else 1.0
            for j in range(start, stop):
                value = rho * pushes[j] / (rho * stiffness[j] + weight * scales[j] ** 2)
                trail[row, j] = min(max(value, lower[j]), upper[j])
                column, change = members[j], trail[row, j] - trail[row - 1, j]
                if change == 0:
                    continue
                has_converged &= abs(change) * steps[j] <= tolerances[j]
                if len(gram):
                    for i in range(k):
                        state[i] += change * gram[j, i]
                elif len(dense):
                    for i in range(len(state)):
                        state[i] += change * weights[i] * dense[column, i]
                else:
                    for entry in range(np.uintp(starts[column]), np.uintp(starts[column + 1])):
                        state[indices[entry]] += change * weights[indices[entry]] * data[entry]
            start = stop
        if has_converged:
            return row
    return 0
