"""Mend a dual guess whose pull is slightly off, where shrinking it would cost too much.

Shrinking cannot fix a pull on a free variable, and is dear when a penalty is tiny. So move the
subgradients instead, by weighted least squares, each in proportion to the room that it has.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from cvxreg.arrays import Array, dense, divide, sparse
from cvxreg.certificate.dual import Dual, weighted_slopes
from cvxreg.program import Block
from cvxreg.program.least_norm import least_norm

#: The share of a non-zero limit by which a subgradient may pass it; shrinking takes that back.
_OVERSHOOT = 1e-7
#: Whose pull each repair mends: the free variables', then all but those under a ridge, and so on.
_SCOPES = ("free", "unridged", "free", "unridged", "free", "free", "all")


def repairs(dual: Dual) -> Iterator[Dual]:
    """Successively better guesses at a single point."""
    inside = {
        i: u / np.maximum(divide(block.function.gauges(u), block.weight), 1)
        for (i, u), block in zip(dual.duals.items(), dual.program.coupled.values(), strict=True)
    }
    dual = Dual(dual.primal, dual.prices, inside, absorb=False)
    for scope in _SCOPES:
        miss, tight = _misses(dual, scope)
        if len(tight):
            dual = Dual(dual.primal, dual.prices, _moved(dual, tight, miss[tight]), absorb=False)
            yield dual


def _misses(dual: Dual, scope: str) -> tuple[Array, Array]:
    """How far the pull is from where it should be, and the variables where that matters."""
    pull, theta = dual.pull[0], dual.primal.theta[0]
    coordinates = dual.program.coordinates()
    least, most = (np.ravel(side) for side in coordinates.slopes())
    if scope == "free":
        limited = (least == 0) | (most == 0)
    else:
        is_ridged = np.isinf(least) & np.isinf(most) & (np.ravel(coordinates.ridge) > 0)
        limited = ~is_ridged | (scope == "all")
        least, most = (np.ravel(side) for side in coordinates.subgradients(theta))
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
    steps = least_norm(_stacked([rooms[i][:, None] * part for i, part in parts.items()]).T, miss)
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


def _stacked(parts: list[Any]) -> Any:
    """Densely, unless most of the places would be empty."""
    if sum(np.prod(part.shape) for part in parts) <= 2 * sum(part.size for part in parts):
        return np.vstack([dense(part) for part in parts])
    return sparse.vstack([sparse.csr_array(part) for part in parts])
