"""Minimise  Σ max(lower·z, upper·z) + Σ max(left·θ, right·θ)  from vertex to vertex.

Each pivot frees the pinned row or the zero coefficient that most wants to move, and goes along
that edge past every kink until the slope turns (Barrodale and Roberts). The basis holds only
the active columns, so it stays small however wide the matrix is.
"""

from __future__ import annotations

import numpy as np

from cvxreg.arrays import Array
from cvxreg.compiled import add_multiple, combine, dot, heapify, kernel, largest, part, pop
from cvxreg.engines.simplex.basis import (
    border,
    drop_column,
    exchange,
    load_row,
    multipliers,
    refresh,
)
from cvxreg.engines.simplex.vertex import STALE, Rows, Vertex

OPTIMAL, UNFINISHED, FAILED = 0, 1, 2
#: A multiplier may pass its limit by this share of it, and by rounding.
_SLACK, _ROUNDING = 1e-11, 2e-15
_REFRESH_EVERY = 200


@part
def _price_rows(rows: Rows, v: Vertex, forces: Array, noise: float) -> tuple[int, float, float]:
    """The pinned row whose edge falls most steeply, its signed violation, and that steepness."""
    best, violation, steepest = -1, 0.0, 0.0
    for r in range(v.counts[0]):
        lower, upper = rows.lower[v.pinned[r]], rows.upper[v.pinned[r]]
        excess = forces[r] - min(max(forces[r], lower), upper)
        if abs(excess) > _SLACK * (upper - lower):
            length = np.sqrt(dot(v.inverse[r], v.inverse[r], v.counts[0]))
            if abs(excess) > max(noise, steepest) * length:
                best, violation, steepest = r, excess, abs(excess) / length
    return best, violation, steepest


@part
def _price_columns(
    v: Vertex, pull: Array, left: Array, right: Array, noise: float
) -> tuple[int, float]:
    best, violation = -1, 0.0
    for j in range(len(pull)):
        excess = pull[j] - min(max(pull[j], left[j]), right[j])
        if v.signs[j] == 0 and abs(excess) > max(abs(violation), noise + _SLACK * abs(pull[j])):
            best, violation = j, excess
    return best, violation


@part
def _slope(rows: Rows, i: int, side: float) -> float:
    return rows.upper[i] if side > 0 else rows.lower[i] if side < 0 else 0.0


@part
def _flip_row(rows: Rows, v: Vertex, i: int, side: float) -> None:
    """Put row i on a side, or pin it if that is 0, and keep the gradient in step."""
    change = _slope(rows, i, side) - _slope(rows, i, v.sides[i])
    v.sides[i] = side
    for j in range(len(v.gradient)):
        v.gradient[j] += change * rows.columns[j, i]


@part
def _search(
    rows: Rows,
    v: Vertex,
    left: Array,
    right: Array,
    edge: Array,
    dz: Array,
    fall: float,
    rates: Array,
    times: Array,
    items: Array,
) -> tuple[float, int]:
    """Cross kinks until the slope turns. Gives the step, and the row or n + column met there.

    Few kinks are crossed, so only the nearest are sorted, and more only if those do not suffice.
    """
    n, k = len(dz), v.counts[0]
    sides, z = v.sides, v.z
    for i in range(n):
        distance = sides[i] * z[i]
        rates[i] = -sides[i] * dz[i] / (distance if distance > 1e-200 else 1e-200)
    for s in range(k):
        j = v.active[s]
        rates[n + s] = -v.signs[j] * edge[s] / max(v.signs[j] * v.theta[j], 1e-200)
    span = 16.0
    while True:
        cut, count = largest(rates, n + k) / span, 0
        if not cut > 0:
            return 0.0, -1
        for i in range(n + k):
            if rates[i] > cut:
                times[count], items[count], rates[i] = 1 / rates[i], i, 0.0
                count += 1
        heapify(times, items, count)
        for remaining in range(count, 0, -1):
            step, i = pop(times, items, remaining)
            if i < n:
                fall -= abs(dz[i]) * (rows.upper[i] - rows.lower[i])
            elif abs(edge[i - n]) > 1e-14:
                fall -= abs(edge[i - n]) * (right[v.active[i - n]] - left[v.active[i - n]])
            if fall <= 0:
                return step, i
            if i < n:
                _flip_row(rows, v, i, -v.sides[i])
            elif abs(edge[i - n]) > 1e-14:
                v.signs[v.active[i - n]] *= -1
        span *= 2


@kernel
def pivot(rows: Rows, v: Vertex, left: Array, right: Array, most: int) -> tuple[int, int]:
    """Make at most ``most`` pivots. Gives the status and their number."""
    n, p, capacity = len(v.z), len(left), len(v.active)
    forces, edge, work = np.empty(capacity), np.empty(capacity), np.empty(capacity)
    pull = np.empty(max(p, 1))
    dz, rates, times = np.empty(n), np.empty(n + capacity), np.empty(n + capacity)
    items = np.empty(n + capacity, np.intp)
    noise = 0.0
    for i in range(n):
        noise += _ROUNDING * (rows.upper[i] - rows.lower[i])

    for done in range(most):
        if v.counts[1] >= _REFRESH_EVERY + 2 * v.counts[0]:
            refresh(rows, v, left, right, work, dz)
        multipliers(v, v.gradient, left, right, forces, pull[:p])
        r, violation, steepest = _price_rows(rows, v, forces, noise)
        j, excess = _price_columns(v, pull[:p], left, right, 10 * noise)
        length = border(v, j) if j >= 0 else 1.0
        if abs(excess) > max(steepest, 3 * noise) * length:
            r, violation = v.counts[0], excess
            v.active[r], v.signs[j], v.counts[0] = j, 1.0 if excess > 0 else -1.0, r + 1
            freed = -1
        elif r >= 0:
            freed = v.pinned[r]
        else:
            return OPTIMAL, done

        k, direction = v.counts[0], 1.0 if violation > 0 else -1.0
        for s in range(k):
            edge[s] = direction * v.inverse[r, s]
        for i in range(n):
            dz[i] = 0.0
        combine(rows.columns, v.active, edge, k, dz)
        step, met = _search(rows, v, left, right, edge, dz, abs(violation), rates, times, items)
        if met < 0:
            v.counts[1] = STALE
            return FAILED, done
        add_multiple(v.z, step, dz, n)
        for s in range(k):
            v.theta[v.active[s]] += step * edge[s]
        if freed >= 0:
            v.z[freed] = step * direction
            _flip_row(rows, v, freed, direction)
        if met < n:
            v.pinned[r] = met
            _flip_row(rows, v, met, 0.0)
            load_row(rows, v, r, work)
            exchange(v.inverse, k, r, work)
        else:
            drop_column(v, r, met - n, work)
        v.counts[1] += 1
    return UNFINISHED, most
