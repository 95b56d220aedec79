"""The columns whose coefficients the data leave open."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from cvxreg.arrays import Array
from cvxreg.atoms import Interval
from cvxreg.operators import Matrix, PerOutput, Subset
from cvxreg.operators.dependence import dependence, null_directions
from cvxreg.program import Block, Program, Scaling
from cvxreg.program.outputs import OutputScaling
from cvxreg.tolerances import EPSILON, NEGLIGIBLE, NOISE

#: Explaining a failure is worth a decomposition of this many entries.
_MOST_ENTRIES = 1 << 22


def aliased(program: Program, scaling: Scaling) -> Array:
    """The positions of the columns, then the intercept, that can move together at no cost.

    Only variables that no penalty, budget or inequality of a fixed program touches are counted.
    """
    if isinstance(scaling, OutputScaling):
        program = _one_output(program, scaling)
    is_free, equations = np.ones(program.width, dtype=bool), []
    for block in program.blocks:
        if block.on_rows or (block.is_equation and not block.atom.is_auxiliary):
            equations += [block.contrasts] * (block.operator not in equations)
        elif block.weight and program.bounds.get(block.constraint, 0) < np.inf:  # type: ignore[arg-type]
            is_free &= block.operator.column_norms == 0
    free, width = np.flatnonzero(is_free), len(scaling.scales)
    if not len(free) or free[0] >= width or not equations:
        return np.empty(0, dtype=np.intp)
    null = null_directions(equations, free)
    directions = np.zeros((null.shape[1], program.width))
    directions[:, free] = null.T
    # Some directions move only a term's own variables, but for rounding.
    is_noise = np.abs(directions) <= NOISE * np.abs(directions).max(
        axis=1, keepdims=True, initial=0
    )
    directions[is_noise & bool(program.own)] = 0.0
    moves = np.abs(directions[:, : width + scaling.intercept])
    if scaling.intercept:
        shifts = directions[:, :width] * (scaling.centres / scaling.scales)
        moves[:, width] = np.abs(directions[:, width] - shifts.sum(axis=1))
        moves[:, width] /= 1 + np.abs(scaling.centres / scaling.scales).max()
    return np.flatnonzero(
        (moves > NEGLIGIBLE * moves.max(axis=1, keepdims=True, initial=0)).any(axis=0)
    )


def nearly_dependent(program: Program) -> Array:
    """The columns with a combination that is nearly zero but not within rounding of it.

    A fit may have to follow that combination, with coefficients too large for float64.
    """
    design = program.design
    if not isinstance(design, Matrix) or design.is_sparse or np.prod(design.shape) > _MOST_ENTRIES:
        return np.empty(0, dtype=np.intp)
    kept = dependence(design.as_given(np.arange(design.shape[1]))).independent
    columns = design.columns(kept) / design.column_norms[kept]
    _, sizes, directions = np.linalg.svd(columns, full_matrices=False)
    weak = np.abs(directions[sizes < EPSILON**0.5])
    return kept[(weak > weak.max(initial=0) / 100).any(axis=0)]


def _one_output(program: Program, scaling: OutputScaling) -> Program:
    """A program on the design alone, that holds each column which any other term touches."""
    width = len(scaling.scales) + scaling.intercept
    rows = next((b for b in program.losses if isinstance(b.operator, PerOutput)), None)
    if rows is None or not isinstance(operator := rows.operator, PerOutput):
        return replace(program, blocks=(), width=width, own=0)
    is_felt = np.zeros(program.width, dtype=bool)
    for block in program.blocks:
        if not block.on_rows and block.weight:
            is_felt |= block.operator.column_norms > 0
    held = np.flatnonzero(
        is_felt[operator.places].any(axis=1) & np.logical_not(scaling.is_relative)
    )
    holding = Block(Interval(0.0, 1.0), Subset(held, np.ones(len(held)), width), "")
    blocks = rows.having(operator=operator.design), holding
    return replace(program, blocks=blocks, width=width, own=0, bounds={})
