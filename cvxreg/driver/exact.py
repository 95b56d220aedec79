"""Exact paths: their range, their corners, and the polyline through them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cvxreg.arrays import Array, slices
from cvxreg.driver import grids
from cvxreg.driver.lambda_max import Ladder
from cvxreg.driver.solver import Solved, Solver
from cvxreg.engines import select
from cvxreg.engines.base import stack_height
from cvxreg.engines.budget import Budgeted
from cvxreg.engines.ranging import is_same
from cvxreg.errors import ModelError, NotConverged
from cvxreg.program import Points, Program, Scaling
from cvxreg.program.pricing import budget_as_price, is_proportional
from cvxreg.results import Solutions
from cvxreg.results.polyline import Polyline

#: A loss with kinks puts knots on the path in proportion to the rows, each costing a pass over them.
MOST_KINKED_ROWS = 50_000
MOST_CORNERS = 200_000
MOST_COEFFICIENTS = 1 << 27
#: τ stops this short of 0 and 1, where the problem is not defined.
_EDGE = 1e-6


def corners(solver: Solver, typical: float, values: Array | None) -> Iterator[Solved]:
    """The certified corners over the automatic range, or over that of ``values``."""
    program = solver.program
    engine = select.exact_engine(program, typical, solver.settings)
    for block in program.at(typical).losses:
        if not block.function.is_quadratic and program.samples > MOST_KINKED_ROWS:
            raise ModelError(
                f"An exact path under {block.label} has too many knots beyond "
                f"{MOST_KINKED_ROWS:,} rows, and there are {program.samples:,}. Use a grid."
            )
    if isinstance(engine, Budgeted):
        start, end = 2 * Ladder(budget_as_price(program, engine.index)).top().value or 1.0, 0.0
    elif values is not None:
        start, end = (
            (values.min(), values.max()) if program.bounds else (values.max(), values.min())
        )
        if not abs(start - end) < np.inf or start == end:
            raise ModelError("The range of an exact path needs two different finite values.")
    else:
        start, end = _range(program)
    found = _essential(
        engine.corners(start, end), program, trim=values is None or isinstance(engine, Budgeted)
    )
    return solver.certified(engine, found)


def _range(program: Program) -> tuple[float, float]:
    if grids.is_penalty_sweep(program):
        return 2 * Ladder(program).top().value or 1.0, 0.0
    values = grids.automatic(program, 3).values
    allowed = [
        r
        for b in program.blocks
        for n, r in b.function.term.ranges.items()
        if n in b.function.term.slots
    ]
    if allowed and np.isfinite(span := allowed[0].high - allowed[0].low):
        return allowed[0].low + _EDGE * span, allowed[0].high - _EDGE * span
    return values[0], values[-1]


def _essential(stacks: Iterator[Points], program: Program, trim: bool) -> Iterator[Points]:
    """Leave out each corner that the solution stands still on both sides of.

    With ``trim``, a λ or t path starts where the solution first moves.
    """
    trim &= bool(program.bounds) or (
        all(is_proportional(b.weight) for b in program.blocks if b.is_swept) and not program.varies
    )
    held: Points | None = None
    was_still, count = trim, 0
    for points in stacks:
        if points.has_failed:
            raise NotConverged(
                f"The exact path could not be followed past {program.parameter} = "
                f"{held.values.item() if held else points.values.item():g}. Use a grid."
            )
        points = Points.join([held, points]) if held else points
        is_still = np.append(was_still, is_same(points.theta[1:], points.theta[:-1], program.unit))
        kept = np.flatnonzero(~(is_still[:-1] & is_still[1:]))
        count += len(kept)
        if count > min(MOST_CORNERS, MOST_COEFFICIENTS // max(program.width, 1)):
            raise ModelError(
                f"The exact path has too many knots to hold: over {count - 1:,}. Use a grid."
            )
        if len(kept):
            yield points[kept]
        held, was_still = points[-1:], is_still[-1]
    if held:
        yield held


def polyline(program: Program, scaling: Scaling, table: Solutions) -> Polyline:
    """The path through certified corners."""
    values = table.values.copy()
    # A budget that is spent at two prices is summed twice, which may round differently.
    for k in np.flatnonzero(np.abs(np.diff(values)) <= 1e-11 * np.abs(values[1:])):
        values[k + 1] = values[k]
    theta, halfway = scaling.variables(table.coefs, table.intercepts), [np.empty(0)]
    middles = (values[1:] + values[:-1]) / 2
    for run in slices(len(middles), 1 if program.varies else stack_height(program)):
        fixed = program.at(middles[run.start] if program.varies else middles[run, None])
        halfway.append(fixed.total((theta[1:][run] + theta[:-1][run]) / 2))
    return Polyline(replace(table, values=values), np.concatenate(halfway))
