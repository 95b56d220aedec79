"""Minimise  Σ max(lower·z, upper·z) + Σ max(left·θ, right·θ)  from vertex to vertex.

Each pivot frees the pinned row or the zero coefficient that most wants to move, and goes along
that edge past every kink until the slope turns (Barrodale and Roberts). The basis holds only
the active columns, so it stays small however wide the matrix is.
"""

from __future__ import annotations

import numpy as np

from cvxreg.arrays import Array
from cvxreg.compiled import add_multiple, dot, heapify, kernel, largest, part, pop
from cvxreg.engines.simplex.vertex import STALE, Rows, Vertex

OPTIMAL, UNFINISHED, FAILED = 0, 1, 2
#: A multiplier may pass its limit by this share of it, and by rounding.
_SLACK, _ROUNDING = 1e-11, 2e-15
_REFRESH_EVERY = 200


@part
def _combine(columns: Array, active: Array, weights: Array, k: int, out: Array) -> None:
    """out += Σ weight · active column, four at a time to spare loads and stores."""
    for s in range(0, k - 3, 4):
        a, b, c, d = (
            columns[active[s]],
            columns[active[s + 1]],
            columns[active[s + 2]],
            columns[active[s + 3]],
        )
        wa, wb, wc, wd = weights[s], weights[s + 1], weights[s + 2], weights[s + 3]
        for i in range(len(out)):
            out[i] += wa * a[i] + wb * b[i] + wc * c[i] + wd * d[i]
    for s in range(k - k % 4, k):
        add_multiple(out, weights[s], columns[active[s]], len(out))


@part
def _exchange(inverse: Array, k: int, r: int, row: Array) -> None:
    """Update the inverse for a new row, given on the active columns, in place r."""
    pivot = dot(inverse[r], row, k)
    for s in range(k):
        inverse[r, s] /= pivot
    for q in range(k):
        if q != r:
            add_multiple(inverse[q], -dot(inverse[q], row, k), inverse[r], k)


@part
def _load_row(rows: Rows, v: Vertex, r: int, work: Array) -> None:
    """Copy pinned row r out of the matrix: whole, and on the active columns."""
    for j in range(len(rows.columns)):
        v.pinned_rows[r, j] = rows.columns[j, v.pinned[r]]
    for s in range(v.counts[0]):
        work[s] = v.pinned_rows[r, v.active[s]]


@part
def _invert(rows: Rows, v: Vertex, work: Array) -> None:
    """Exchange the pinned rows into an identity, each where its pivot is largest."""
    k, inverse = v.counts[0], v.inverse
    for r in range(k):
        for s in range(k):
            inverse[r, s] = 1.0 if r == s else 0.0
    for r in range(k):
        _load_row(rows, v, r, work)
        best, greatest = r, 0.0
        for q in range(r, k):
            size = abs(dot(inverse[q], work, k))
            if size > greatest:
                best, greatest = q, size
        for s in range(k):
            inverse[r, s], inverse[best, s] = inverse[best, s], inverse[r, s]
        _exchange(inverse, k, r, work)


@part
def _interpolate(v: Vertex, target: Array, out: Array) -> None:
    """The active coefficients that fit the pinned rows, refined once."""
    k = v.counts[0]
    for s in range(k):
        out[s] = 0.0
    for _ in range(2):
        for r in range(k):
            miss = target[v.pinned[r]]
            for s in range(k):
                miss -= v.pinned_rows[r, v.active[s]] * out[s]
            add_multiple(out, miss, v.inverse[r], k)


@part
def _slopes(rows: Rows, sides: Array, out: Array) -> None:
    for i in range(len(out)):
        out[i] = max(sides[i], 0.0) * rows.upper[i] - min(sides[i], 0.0) * rows.lower[i]


@part
def _gradient(rows: Rows, u: Array, out: Array) -> None:
    for j in range(len(out)):
        out[j] = rows.pooled[j] + dot(rows.columns[j], u, len(u))


@part
def _refresh(rows: Rows, v: Vertex, left: Array, right: Array, work: Array, u: Array) -> None:
    """Recompute everything from the two index sets."""
    _invert(rows, v, work)
    _interpolate(v, rows.nudged, work)
    for s in range(v.counts[0]):
        j = v.active[s]
        if work[s] * v.signs[j] < 0 and right[j] - left[j] < np.inf:
            v.signs[j] = -v.signs[j]
        v.theta[j] = work[s]
    for i in range(len(u)):
        v.z[i] = -rows.nudged[i]
    _combine(rows.columns, v.active, work, v.counts[0], v.z)
    for i in range(len(u)):
        v.sides[i] = 1.0 if v.z[i] > 0 else -1.0
    for r in range(v.counts[0]):
        v.sides[v.pinned[r]] = 0.0
    _slopes(rows, v.sides, u)
    _gradient(rows, u, v.gradient)
    v.counts[1] = 0


@part
def _multipliers(
    v: Vertex, gradient: Array, left: Array, right: Array, forces: Array, pull: Array
) -> None:
    """The forces on the pinned rows that balance the active columns, and the pull on the rest."""
    k = v.counts[0]
    for s in range(k):
        j = v.active[s]
        pull[s] = gradient[j] + (right[j] if v.signs[j] > 0 else left[j])
    for r in range(k):
        forces[r] = -dot(v.inverse[r], pull, k)
    for j in range(len(pull)):
        pull[j] = -gradient[j]
    for r in range(k):
        add_multiple(pull, -forces[r], v.pinned_rows[r], len(pull))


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
def _border(v: Vertex, j: int) -> float:
    """Write the edge on which column j enters into the inverse's next row. Gives its length."""
    k = v.counts[0]
    edge = v.inverse[k]
    for s in range(k):
        edge[s], v.inverse[s, k] = 0.0, 0.0
    for r in range(k):
        add_multiple(edge, -v.pinned_rows[r, j], v.inverse[r], k)
    edge[k] = 1.0
    return np.sqrt(dot(edge, edge, k + 1))


@part
def _flip_row(rows: Rows, v: Vertex, i: int, side: float) -> None:
    """Put row i on a side, or pin it if that is 0, and keep the gradient in step."""
    old = v.sides[i]
    change = (max(side, 0.0) - max(old, 0.0)) * rows.upper[i] - (
        min(side, 0.0) - min(old, 0.0)
    ) * rows.lower[i]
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


@part
def _drop_column(v: Vertex, r: int, s: int, work: Array) -> None:
    """Active column s has reached zero as pinned row r was freed: the basis shrinks."""
    k = v.counts[0]
    for q in range(k):
        work[q] = 1.0 if q == s else 0.0
    _exchange(v.inverse, k, r, work)
    v.theta[v.active[s]] = v.signs[v.active[s]] = 0.0
    last = v.counts[0] = k - 1
    v.active[s], v.pinned[r] = v.active[last], v.pinned[last]
    for q in range(k):
        v.inverse[r, q] = v.inverse[last, q]
    for q in range(k):
        v.inverse[q, s] = v.inverse[q, last]
    for j in range(len(v.theta)):
        v.pinned_rows[r, j] = v.pinned_rows[last, j]


@kernel
def pivot(rows: Rows, v: Vertex, left: Array, right: Array, most: int) -> tuple[int, int]:
    """Make at most ``most`` pivots. Gives the status and their number."""
    n, p, capacity = len(v.z), len(left), len(v.active)
    forces, edge, work, pull = (
        np.empty(capacity),
        np.empty(capacity),
        np.empty(capacity),
        np.empty(max(p, 1)),
    )
    dz, rates, times = np.empty(n), np.empty(n + capacity), np.empty(n + capacity)
    items = np.empty(n + capacity, np.intp)
    noise = 0.0
    for i in range(n):
        noise += _ROUNDING * (rows.upper[i] - rows.lower[i])

    for done in range(most):
        if v.counts[1] >= _REFRESH_EVERY + 2 * v.counts[0]:
            _refresh(rows, v, left, right, work, dz)
        _multipliers(v, v.gradient, left, right, forces, pull[:p])
        r, violation, steepest = _price_rows(rows, v, forces, noise)
        j, excess = _price_columns(v, pull[:p], left, right, 10 * noise)
        length = _border(v, j) if j >= 0 else 1.0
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
        _combine(rows.columns, v.active, edge, k, dz)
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
            _load_row(rows, v, r, work)
            _exchange(v.inverse, k, r, work)
        else:
            _drop_column(v, r, met - n, work)
        v.counts[1] += 1
    return UNFINISHED, most


@kernel
def read(
    rows: Rows, v: Vertex, left: Array, right: Array, theta: Array, u: Array, pull: Array
) -> None:
    """The vertex without its nudge, the rows' subgradients, and the pull on each column."""
    k, p = v.counts[0], len(left)
    work, gradient = np.empty(len(v.active)), np.empty(p)
    _interpolate(v, rows.target, work)
    size = 0.0
    for s in range(k):
        size = max(size, abs(work[s]), abs(rows.target[v.pinned[s]]))
    for s in range(k):
        theta[v.active[s]] = work[s] if abs(work[s]) > 1e-13 * size else 0.0
    _slopes(rows, v.sides, u)
    _gradient(rows, u, gradient)
    for _ in range(2):  # the second round removes what the updated inverse leaves
        _multipliers(v, gradient, left, right, work, pull)
        for r in range(k):
            u[v.pinned[r]] += work[r]
            add_multiple(gradient, work[r], v.pinned_rows[r], p)
