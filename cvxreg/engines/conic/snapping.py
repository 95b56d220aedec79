"""Exact zeros from a solver that only comes near them.

No cut-off is safe, since true coefficients can be smaller than false ones on another problem.
So try each natural cut-off, and keep the boldest that leaves the objective no worse.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from cvxreg.arrays import Array, divide, sparse
from cvxreg.atoms import Composite, Norm, NuclearNorm, PositiveMax
from cvxreg.operators import Subset
from cvxreg.program import Block, Kinks, Program
from cvxreg.tolerances import DEFAULT_TOL, NEGLIGIBLE

#: Nothing further than this from a kink, in spreads, is taken to be on it.
_FURTHEST = 1e-3
_MOST_TRIES = 6


def find_kinks(program: Program, in_rows: bool) -> Kinks:
    """Everywhere that a penalty or constraint of a fixed program may hold a solution.

    ``in_rows`` adds the loss's own and a ridge's zero, since an objective that is all but zero
    needs every digit. Where the losses are only budgets, a ridge's zero always counts.
    """
    found = [Kinks.of_variables(program), Kinks.of_boxes(program)]
    if in_rows or all(b.constraint is not None or b.atom.is_constraint for b in program.losses):
        ridged = np.flatnonzero(program.coordinates().full(program.width).ridge)
        rows = sparse.eye_array(program.width, format="csr")[ridged]
        found.append(Kinks(rows, np.zeros(len(ridged))))
    for block in program.coupled.values():
        if block.on_rows and in_rows and not block.atom.is_auxiliary:
            found.extend(_in_rows(block))
        elif not block.on_rows and isinstance(block.atom, Norm | Composite | PositiveMax):
            rows = sparse.csr_array(block.operator.explicit())
            found.append(Kinks(rows, np.broadcast_to(block.target, rows.shape[0])))
    return Kinks.join(found, program.width)


def _in_rows(block: Block) -> Iterator[Kinks]:
    """The knots of a loss's dual boxes; or if it has none, a residual of zero."""
    knots = [box.knot for box in block.atom.boxes] or [0.0] * block.is_residual
    return (
        Kinks(sparse.csr_array(block.operator.explicit()), block.target + knot) for knot in knots
    )


def snap(
    program: Program,
    kinks: Kinks,
    theta: Array,
    prices: dict[int, float],
    spread: Array,
    noise: float,
    gently: bool,
) -> Array:
    """θ on as many kinks as it can reach while its objective rises by at most ``noise``."""
    theta = program.coordinates().nearest(theta)
    distances = divide(np.abs(kinks.misses(theta)), abs(kinks.matrix) @ spread, np.inf)
    for cut in _cuts(distances):
        near = kinks.take(distances <= cut)
        moved = program.bounds_only.nearest(near.settle(theta, spread, gently=True))
        before, after = _merit(program, prices, np.array([theta, moved]))
        if after <= before + noise and _is_no_less_feasible(program, theta, moved):
            return moved if gently else program.bounds_only.nearest(near.settle(moved, spread))
    return theta


def of_least_rank(program: Program, theta: Array, prices: dict[int, float], noise: float) -> Array:
    """θ without as many of a nuclear norm's small singular values as the objective allows."""
    for block in program.blocks:
        if isinstance(block.atom, NuclearNorm) and isinstance(chosen := block.operator, Subset):
            for z in block.atom.truncations(block.operand(theta), _FURTHEST):
                moved = theta.copy()
                is_seen = (chosen.scales != 0) & (theta[chosen.positions] != 0)
                moved[chosen.positions[is_seen]] = z[is_seen] / chosen.scales[is_seen]
                moved = program.bounds_only.nearest(moved)
                before, after = _merit(program, prices, np.array([theta, moved]))
                if after <= before + noise and _is_no_less_feasible(program, theta, moved):
                    theta = moved
                    break
    return theta


def _cuts(distances: Array) -> Array:
    """Cut-offs under the widest gaps between the distances, the boldest first."""
    near = np.unique(distances[distances < _FURTHEST])
    if not near.any():
        return np.empty(0)
    above = np.append(near[1:], distances[distances >= _FURTHEST].min(initial=1.0))
    widths = above / np.maximum(near, 1e-13)
    return np.sort(near[np.argsort(-widths)[:_MOST_TRIES]])[::-1]


def _merit(program: Program, prices: dict[int, float], stack: Array) -> Array:
    """The objective plus the price of any overspending. Leaving a budget unspent earns nothing."""
    stack = program.tightened(stack)
    merit = program.total(stack)
    for index, bound in program.bounds.items():
        merit += prices[index] * np.maximum(program.total(stack, index) - bound, 0)
    # A point just outside a term's domain is worse than any inside.
    return np.nan_to_num(merit, nan=np.inf, posinf=np.inf)


def _is_no_less_feasible(program: Program, theta: Array, moved: Array) -> bool:
    both = program.tightened(np.array([theta, moved]))
    for index, bound in program.bounds.items():
        # A budget that is overspent by less than this is mended by shrinking.
        before, after = program.total(both, index)
        if after > max(before, bound) + DEFAULT_TOL * abs(bound):
            return False
    before, after = program.breaches(both)
    return bool(after <= max(before, NEGLIGIBLE))
