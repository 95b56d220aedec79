"""Judge a stack of points: all at once where that suffices, and one by one where it does not."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cvxreg.arrays import Array, divide, joined
from cvxreg.certificate.dual import Dual
from cvxreg.certificate.primal import RESOLUTION, Primal
from cvxreg.certificate.repair import repairs
from cvxreg.program import Interval, Points, Program

#: Extra shrinking, for a user's conjugate whose domain is unstated.
_CAUTIONS = (1.0, 1 - 1e-12, 1 - 1e-9, 1 - 1e-7)


class Verdicts(NamedTuple):
    """For each point: its objective, relative gap, relative violation and multipliers."""

    objectives: Array
    gaps: Array
    violations: Array
    #: One array for each of the user's constraints, with a row for each point.
    multipliers: tuple[Array, ...]


@np.errstate(over="ignore", invalid="ignore")
def certify(program: Program, points: Points, aim: float) -> Verdicts:
    """Bound each point's distance from the optimum, working harder where it exceeds ``aim``."""
    runs = program.runs(points.values)
    return joined([_certify(program, fixed, points[run], aim) for run, fixed in runs])


def _certify(program: Program, fixed: Program, points: Points, aim: float) -> Verdicts:
    primal = Primal(fixed, points.theta)
    prices = {index: np.maximum(points.multipliers[index], 0) for index in fixed.bounds}
    if fixed.is_provable and "bound" not in points.notes:
        dual = Dual(primal, prices, points.duals)
        gaps = _relative(primal, *dual.excess())
        for k in np.flatnonzero(~(gaps <= aim)):
            gaps[k] = _best_gap(program, points[k : k + 1], aim)
    else:
        gaps = _gaps_to_bound(primal, points, aim)
    multipliers = tuple(_multiplier(primal, prices, points, i) for i in range(len(fixed.labels)))
    return Verdicts(primal.objective, gaps, primal.violation(), multipliers)


def _gaps_to_bound(primal: Primal, points: Points, aim: float) -> Array:
    """With no dual to check, the distance to a solver's lower bound, or to zero."""
    floor = primal.resolution(share=points.notes.get("resolution", [RESOLUTION])[0])
    # Below the bound is no better than above it: only a breach could get there.
    excess = np.abs(primal.objective - points.notes.get("bound", -np.inf))
    gaps = _relative(primal, excess, excess, floor)
    if (gaps <= aim).all() or not primal.program.is_non_negative:
        return gaps
    return np.minimum(gaps, _relative(primal, primal.objective, primal.objective, floor))


def _relative(primal: Primal, whole: Array, damped: Array, floor: Any = 0.0) -> Array:
    def ratio(excess: Array, size: Array) -> Array:
        gap = np.where(excess <= 0, 0.0, divide(excess, np.maximum(size, floor), np.inf))
        return np.where(np.isnan(gap), np.inf, gap)

    gaps = ratio(whole, primal.size())
    return np.maximum(gaps, ratio(damped, primal.size(damped=True))) if primal.damping else gaps


def _best_gap(program: Program, point: Points, aim: float) -> float:
    """The least gap that mending the dual guess can prove at one point."""
    primal = Primal(program.at(point.values[0]), point.theta)
    prices = {index: np.maximum(point.multipliers[index], 0) for index in program.bounds}
    resolution, best = primal.resolution(), np.inf
    for dual, cautions in _guesses(primal, prices, point.duals):
        # Only the prices that a bound is proved with may excuse it: an engine's can be anything.
        floor = resolution + sum(primal.blur(index, price) for index, price in dual.prices.items())
        for caution in cautions:
            best = min(best, _relative(primal, *dual.excess(caution), floor).item())
            if best <= aim:
                return best
    return best


def _guesses(
    primal: Primal, prices: dict[int, Array], duals: dict[int, Array]
) -> Iterator[tuple[Dual, tuple[float, ...]]]:
    """The engine's guess and its repairs; then the same with no budget or penalty pulling."""
    starts = [(prices, duals)]
    blocks = primal.program.blocks
    bare = {i: u for i, u in duals.items() if blocks[i].on_rows or blocks[i].function.is_constraint}
    if prices or len(bare) < len(duals):
        starts.append((dict.fromkeys(prices, np.zeros(1)), bare))
    for own_prices, guess in starts:
        yield Dual(primal, own_prices, guess), (*_CAUTIONS, 0.0)
        for mended in repairs(Dual(primal, own_prices, guess, absorb=False)):
            yield Dual(primal, own_prices, mended.duals), _CAUTIONS


def _multiplier(primal: Primal, prices: dict[int, Array], points: Points, index: int) -> Array:
    """A budget's price; or for each relation of a constraint, the force that it exerts."""
    if index in prices:
        return prices[index]
    blocks = primal.program.blocks
    position = next((i for i, block in enumerate(blocks) if block.constraint == index), None)
    if position is None:
        return np.zeros((len(points), 0))
    block = blocks[position]
    if not isinstance(block.function, Interval):
        return points.notes[f"multiplier {position}"]
    if block.coordinates is None:
        force = points.duals[position]
    else:
        force = _bound_forces(primal, prices, points, position)
    lower, upper = block.function.sides
    return np.abs(force) if np.all(upper == np.inf) or np.all(lower == -np.inf) else force


def _bound_forces(primal: Primal, prices: dict[int, Array], points: Points, position: int) -> Array:
    """The pull on variables at their bounds that the penalties leave unanswered."""
    block = primal.program.blocks[position]
    program = primal.program.lagrangian({i: price[:, None] for i, price in prices.items()})
    pull = Dual(primal, prices, points.duals, absorb=False).pull
    penalties = program.coordinates()._replace(lower=-np.inf, upper=np.inf)
    spare = pull - np.clip(pull, *penalties.subgradients(primal.theta))
    least, most = block.coordinates.subgradients(primal.theta)  # type: ignore[union-attr]
    operator: Any = block.operator
    return divide(np.clip(spare, least, most)[:, operator.columns], operator.scales) + 0.0
