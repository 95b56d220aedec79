"""From knot to knot of  min ‖Aθ − b‖²/2 + λ Σ max(left·θ, right·θ),  as λ falls.

With the active columns factored as QR and their slopes s, everything is straight in λ:

    θ(λ) = R⁻¹(Qᵀb − λw),   b − Aθ(λ) = residual + λ·drift,   where w = R⁻ᵀs and drift = Qw.

Each knot is computed from these and not from the knot before, so no error builds up.
"""

from __future__ import annotations

import numpy as np

from cvxreg.arrays import Array
from cvxreg.compiled import add_multiple, dot, kernel, part
from cvxreg.engines.homotopy.factor import Factor

#: Knots this close, relatively, are one knot.
_TIE = 1e-12
#: A pull or a coefficient this small, beside the target, is rounding.
_ROUNDING = 5e-14
#: A column this near the span of the active ones, relatively, lies in it.
_DEPENDENT = 1e-11
_OUT, _IN, _SPANNED = 0, 1, 2


@part
def _append(f: Factor, column: Array, slope: float) -> bool:
    """Add a column by Gram–Schmidt, done twice where once cancels. False if it is dependent."""
    k, m = f.size[0], len(column)
    if k == len(f.slopes):
        return False
    q, r = f.q[k], f.r[k]
    for i in range(m):
        q[i] = column[i]
    for i in range(k):
        r[i] = 0.0
    whole = before = left = dot(q, q, m)
    for _ in range(2):
        for i in range(k):
            share = dot(f.q[i], q, m)
            r[i] += share
            add_multiple(q, -share, f.q[i], m)
        left = dot(q, q, m)
        if left > 0.05 * before:
            break
        before = left
    if left <= _DEPENDENT**2 * whole:
        return False
    r[k] = np.sqrt(left)
    for i in range(m):
        q[i] /= r[k]
    f.slopes[k] = slope
    f.size[0] = k + 1
    _project(f, k)
    return True


@part
def _project(f: Factor, k: int) -> None:
    """Bring the residual and the drift up to date with basis vector k."""
    m = len(f.residual)
    f.fitted[k] = dot(f.q[k], f.residual, m)
    f.w[k] = (f.slopes[k] - dot(f.r[k], f.w, k)) / f.r[k, k]
    add_multiple(f.residual, -f.fitted[k], f.q[k], m)
    add_multiple(f.drift, f.w[k], f.q[k], m)


@part
def _remove(f: Factor, place: int, target: Array) -> None:
    """Drop an active column, and rotate the later ones back into a triangle."""
    k, m = f.size[0] - 1, len(target)
    for j in range(place, k):
        f.active[j], f.slopes[j] = f.active[j + 1], f.slopes[j + 1]
        for i in range(j + 2):
            f.r[j, i] = f.r[j + 1, i]
    for j in range(place, k):
        length = np.sqrt(f.r[j, j] ** 2 + f.r[j, j + 1] ** 2)
        c, s = f.r[j, j] / length, f.r[j, j + 1] / length
        for i in range(j, k):
            f.r[i, j], f.r[i, j + 1] = (
                c * f.r[i, j] + s * f.r[i, j + 1],
                c * f.r[i, j + 1] - s * f.r[i, j],
            )
        first, second = f.q[j], f.q[j + 1]
        for i in range(m):
            first[i], second[i] = c * first[i] + s * second[i], c * second[i] - s * first[i]
    f.size[0] = k
    for i in range(m):
        f.residual[i], f.drift[i] = target[i], 0.0
    for j in range(k):
        _project(f, j)


@part
def _back_substitute(f: Factor, right_side: Array, out: Array) -> None:
    """out = R⁻¹ right_side."""
    k = f.size[0]
    for j in range(k):
        out[j] = right_side[j]
    for j in range(k - 1, -1, -1):
        out[j] /= f.r[j, j]
        add_multiple(out, -out[j], f.r[j], j)


@part
def _entry(
    f: Factor, column: Array, left: float, right: float, lam: float, noise: float
) -> tuple[float, float]:
    """The λ at which an inactive column's pull reaches its slope, and that slope."""
    pull = drift = 0.0
    for i in range(len(column)):
        pull += column[i] * f.residual[i]
        drift += column[i] * f.drift[i]
    slope = right if pull > 0 else left
    if abs(pull) <= noise or abs(slope) == np.inf:
        return 0.0, 0.0
    room = (slope - drift) / pull
    return (1 / room if room * lam > 1 else lam), slope


@part
def _precedes(when: float, column: int, best: float, rival: int) -> bool:
    """Ties go to the first column, a rule under which pivots at one knot cannot cycle."""
    return when > best * (1 + _TIE) or (when >= best * (1 - _TIE) and column < rival)


@kernel
def follow(
    columns: Array,
    target: Array,
    left: Array,
    right: Array,
    f: Factor,
    lam: float,
    end: float,
    lams: Array,
    thetas: Array,
) -> int:
    """Record knots from ``lam`` until ``end`` or until there is no room. Gives their number."""
    width, count = len(columns), 0
    noise = _ROUNDING * np.sqrt(dot(target, target, len(target)))
    norms, state = np.empty(width), np.zeros(width)
    for j in range(width):
        norms[j] = np.sqrt(dot(columns[j], columns[j], len(target)))
    for place in range(f.size[0]):
        state[f.active[place]] = _IN
    at_zero, rate, signs = np.empty(len(f.slopes)), np.empty(len(f.slopes)), f.signs

    for _ in range(len(lams) + 50 * width + 100):
        _back_substitute(f, f.fitted, at_zero)
        _back_substitute(f, f.w, rate)
        best, event, leaver, slope = end, -1, -1, 0.0
        for place in range(f.size[0]):
            j = f.active[place]
            if left[j] < right[j] and signs[j] * at_zero[place] * norms[j] < -noise:
                when = at_zero[place] / rate[place]
                when = when if 0 < when < lam else lam
                if _precedes(when, j, best, event):
                    best, event, leaver = when, j, place
        for j in range(width):
            if state[j] == _OUT:
                when, its_slope = _entry(f, columns[j], left[j], right[j], lam, noise * norms[j])
                if when > 0 and _precedes(when, j, best, event):
                    best, event, leaver, slope = when, j, -1, its_slope

        if best < lam * (1 - _TIE) or event < 0:
            lam = lams[count] = best
            for place in range(f.size[0]):
                j, value = f.active[place], at_zero[place] - lam * rate[place]
                is_real = abs(value) * norms[j] > noise and signs[j] * value > 0
                thetas[count, j] = value if is_real or left[j] == right[j] else 0.0
            count += 1
        if event < 0:
            break
        if leaver >= 0:
            if count:
                thetas[count - 1, event] = 0.0
            _remove(f, leaver, target)
            for j in range(width):
                state[j] = _IN if state[j] == _IN and j != event else _OUT
        else:
            signs[event] = 1.0 if dot(columns[event], f.residual, len(target)) > 0 else -1.0
            f.active[f.size[0]] = event
            state[event] = _IN if _append(f, columns[event], slope) else _SPANNED
        if count == len(lams):
            break
    return count
