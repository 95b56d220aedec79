"""Mend a dual guess whose pull is slightly off, where shrinking it would cost too much.

Shrinking cannot fix a pull on a free variable, and is dear when a penalty is tiny. So move the
subgradients instead, by weighted least squares, each in proportion to the room that it has.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from cvxreg.arrays import Array, LazyModule, dense, divide, linalg, sparse
from cvxreg.certificate.dual import Dual, weighted_slopes
from cvxreg.program import Block

iterative = LazyModule("scipy.sparse.linalg")

#: The share of a non-zero limit by which a subgradient may pass it; shrinking takes that back.
_OVERSHOOT = 1e-7
_MOST_DENSE_ENTRIES = 1 << 22


def repairs(dual: Dual) -> Iterator[Dual]:
    """Successively better guesses at a single point."""
    inside = {
        i: u / np.maximum(divide(block.function.gauge(u), block.weight), 1)
        for (i, u), block in zip(dual.duals.items(), dual.program.coupled.values(), strict=True)
    }
    dual = Dual(dual.primal, dual.prices, inside, absorb=False)
    for every_variable in (True, False, True, False, False):
        miss, tight = _misses(dual, every_variable)
        if len(tight):
            dual = Dual(dual.primal, dual.prices, _moved(dual, tight, miss[tight]), absorb=False)
            yield dual


def _misses(dual: Dual, every_variable: bool) -> tuple[Array, Array]:
    """How far the pull is from where it should be, and the variables where that matters."""
    pull, theta = dual.pull[0], dual.primal.theta[0]
    coordinates = dual.program.coordinates()
    least, most = (np.ravel(side) for side in coordinates.slopes())
    if every_variable:
        limited = np.isfinite(least) | np.isfinite(most) | (np.ravel(coordinates.ridge) == 0)
        least, most = (np.ravel(side) for side in coordinates.subgradients(theta))
    else:
        limited = (least == 0) | (most == 0)
    miss = pull - np.clip(pull, least, most)
    tight = limited & ((miss != 0) | (least == most))
    return miss, np.flatnonzero(tight if miss[tight].any() else False)


def _moved(dual: Dual, tight: Array, miss: Array) -> dict[int, Array]:
    """The subgradients, moved as little as their room allows so that the misses vanish."""
    blocks = dual.program.coupled
    parts = {i: block.operator.entries[:, tight] for i, block in blocks.items()}
    force = sum(np.abs(dual.duals[i][0]) @ abs(part) for i, part in parts.items())
    force = max(np.max(force), np.abs(miss).max())
    rooms = {i: _room(blocks[i], dual.duals[i], part, force) for i, part in parts.items()}
    steps = _least_norm([rooms[i][:, None] * part for i, part in parts.items()], miss)
    cuts = np.cumsum([len(room) for room in rooms.values()])[:-1]
    pairs = zip(blocks, np.split(steps, cuts), strict=True)
    moved = {i: dual.duals[i] + rooms[i] * step for i, step in pairs}
    shrink = min(_share_within(blocks[i], u) for i, u in moved.items())
    return {i: shrink * u for i, u in moved.items()}


def _share_within(block: Block, u: Array) -> float:
    """The factor that takes back an overshoot. Anything worse is left to be clipped."""
    shares = divide(np.clip(u, *weighted_slopes(block)), u, 1.0)
    return shares[shares > 1 - 3 * _OVERSHOOT].min(initial=1.0)


def _room(block: Block, u: Array, part: Any, force: float) -> Array:
    """How far each entry of a block's subgradient can move at little cost."""
    lower, upper = weighted_slopes(block)
    below = u - lower + _OVERSHOOT * np.abs(lower)
    above = upper - u + _OVERSHOOT * np.abs(upper)
    room = np.minimum(np.minimum(below, above)[0], divide(force, abs(part).sum(axis=1)))
    gauge, steepest = block.function.gauge(np.vstack([u, np.ones_like(u)]))[:, 0]
    if steepest:
        spare = max(np.max(block.weight) - gauge, 0) + _OVERSHOOT * np.max(block.weight)
        room = np.minimum(room, spare / steepest)
    return room


def _least_norm(parts: list[Any], miss: Array) -> Array:
    """The shortest x with Mᵀx = miss, where M stacks the parts."""
    entries = sum(part.shape[0] for part in parts) * len(miss)
    stored = sum(part.size for part in parts)
    if entries <= max(_MOST_DENSE_ENTRIES, 2 * stored):
        system = np.vstack([dense(part) for part in parts])
        norms = np.linalg.norm(system, axis=0)
        system *= divide(1.0, norms)
        options = {"cond": 1e-13, "lapack_driver": "gelsy", "check_finite": False}
        return linalg.lstsq(system.T, divide(miss, norms), **options)[0]
    system = sparse.vstack([sparse.csr_array(part) for part in parts])
    units = divide(1.0, iterative.norm(system, axis=0))
    return iterative.lsmr((system * units).T, miss * units, atol=1e-12, btol=1e-12)[0]
