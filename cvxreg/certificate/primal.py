"""The primal side of a certificate: objective, violation, and what a gap is relative to."""

from __future__ import annotations

from functools import cached_property
from typing import cast

import numpy as np

from cvxreg.arrays import Array, divide, sparse, support, within
from cvxreg.atoms import Entrywise, Interval
from cvxreg.program import Block, Program
from cvxreg.program.outliers import GROSS, gross_from
from cvxreg.tolerances import BUDGET_MARGIN, FEW_ROUNDINGS, GROSS_BREACH, PERFECT_FIT, sum_rounding

#: A constant in the objective may make it no more than this many times smaller than the deviance,
#: and counts for this share of itself if it makes it larger.
_MOST_CANCELLED, _CONSTANT_SHARE = 1e3, 1e-4
#: The terms of a linear constraint may cancel to this share. At the default tolerance it must then
#: hold to 13 digits of them, which leaves room for the rounding of a projection.
_LEFT_OVER = 1e-6


class Primal:
    """A fixed program evaluated at a stack of points, each block once."""

    def __init__(self, program: Program, theta: Array) -> None:
        self.program, self.theta = program, theta
        self.support = support(theta)
        self.operands = {i: block.operand(theta) for i, block in program.coupled.items()}
        self.values = {i: self._values(i, block) for i, block in enumerate(program.blocks)}
        self.objective = self.total(None)

    def _values(self, index: int, block: Block) -> Array:
        if block.coordinates is None:
            return block.atom.values(self.operands[index])
        return block.coordinates.take(self.support).values(self.theta[:, self.support])

    def _blocks(self, constraint: int | None) -> list[tuple[int, Block]]:
        return [(i, b) for i, b in enumerate(self.program.blocks) if b.constraint == constraint]

    def total(self, constraint: int | None, damped: bool = False) -> Array:
        """The objective, or what a budget spends."""
        total = np.zeros(len(self.theta))
        for i, block in self._blocks(constraint):
            total += np.ravel(block.weight) * self.summed(i, self.values[i], damped)
        return total

    def summed(self, index: int, entries: Array, damped: bool) -> Array:
        """Sum a block's entries, if ``damped`` as though its gross outliers were nearer."""
        if damped and index in self.damping:
            return entries @ self.damping[index]
        return entries.sum(axis=1)

    @cached_property
    def damping(self) -> dict[int, Array]:
        """Row factors that stop a gross outlier under a robust loss from swamping the objective."""
        least = GROSS * self.program.unit
        return {
            i: reach / np.maximum(np.abs(block.target), reach)
            for i, block in self.program.coupled.items()
            if block.on_rows and (reach := gross_from(block, block.target, least))
        }

    def size(self, damped: bool = False) -> Array:
        """What the gap is relative to: the objective, less any large constant in it."""
        objective = self.total(None, damped) if damped else self.objective
        constant = np.zeros(len(self.theta))
        for i, block in self._blocks(None):
            atom = block.atom
            if block.on_rows and isinstance(atom, Entrywise) and -np.inf < atom.least != 0:
                infima = np.broadcast_to(atom.infima, (1, block.operator.shape[0]))
                constant += np.ravel(block.weight) * self.summed(i, infima, damped)
        if not constant.any():
            return np.abs(objective)
        deviance = objective - constant
        most = deviance + _CONSTANT_SHARE * np.abs(objective)
        return np.clip(np.abs(objective), deviance / _MOST_CANCELLED, most)

    def resolution(self, constraint: int | None = None) -> Array:
        """A total too small to tell from zero: what a perfect fit's residuals add to it."""
        total = np.zeros(len(self.theta))
        for i, block in self._blocks(constraint):
            if block.coordinates is None and not block.atom.is_constraint:
                z = self.operands[i]
                sizes = self._residual_size(block) if block.on_rows else self._operand_size(block)
                up, down = (block.atom.values(z + s * PERFECT_FIT * sizes) for s in (1, -1))
                bend = np.maximum(up + down - 2 * self.values[i], 0)
                total += np.ravel(block.weight) * self.summed(i, bend, damped=True)
                if _saturates(block):
                    undecided = block.atom.values(0 * z).sum(axis=1)
                    total += np.ravel(block.weight) * PERFECT_FIT * undecided
        return np.nan_to_num(total, posinf=0.0) + self._own_resolution(constraint)

    def rounding(self) -> Array:
        """What the rounding of the residuals can add to a perfect fit, if it is still perfect."""
        total = np.zeros(len(self.theta))
        share = FEW_ROUNDINGS + BUDGET_MARGIN * bool(self.program.bounds)
        for i, block in self._blocks(None):
            if block.is_residual:
                most = PERFECT_FIT * self.program.unit
                error = np.minimum(share * block.sizes(self.theta), most)
                up, down = (block.atom.values(self.operands[i] + s * error) for s in (1, -1))
                rises = np.maximum(up, down) - self.values[i]
                total += np.ravel(block.weight) * rises.sum(axis=1)
        return np.maximum(total, 0)

    def _own_resolution(self, constraint: int | None) -> Array | float:
        """The same for the terms' own variables: the cost of a small step.

        In a budget the step is a share of their values. Their unit may come from coefficients of
        quite another size, and would then excuse a breach that buys a real gain.
        """
        program, steps = self.program, np.zeros(self.theta.shape)
        if not program.own:
            return 0.0
        sizes = np.abs(self.theta[:, -program.own :])
        if constraint is None:  # only a loss can make a fit perfect
            losses = {block.label for block in program.blocks if block.on_rows}
            blocks = [block for block in program.blocks if block.label in losses or not losses]
            is_reached = np.any([block.reach[-program.own :] for block in blocks], axis=0)
            sizes = program.unit * is_reached
        steps[:, -program.own :] = PERFECT_FIT * sizes
        return np.abs(program.total(steps, constraint) - program.total(0 * steps, constraint))

    @cached_property
    def _mending(self) -> Array | None:
        """The steps in the terms' own variables that would mend their constraints."""
        program, steps = self.program, np.zeros(self.theta.shape)
        for i, block in program.coupled.items() if program.own else ():
            atom = block.atom
            if isinstance(atom, Interval) and block.constraint is None and not atom.is_auxiliary:
                breach = np.maximum(self._breaches(i) - FEW_ROUNDINGS * block.sizes(self.theta), 0)
                if breach.any():
                    own = sparse.coo_array(
                        block.operator.columns(np.arange(-program.own, 0) + program.width)
                    )
                    np.maximum.at(
                        steps[:, -program.own :].T,
                        own.col,
                        divide(breach[:, own.row], np.abs(own.data)).T,
                    )
        return steps if steps.any() else None

    def breach_cost(self, constraint: int | None) -> Array | float:
        """About how much of a total is saved by those breaches, however small their multipliers."""
        if (steps := self._mending) is None:
            return 0.0
        up, down = (self.program.total(self.theta + s * steps, constraint) for s in (1, -1))
        return np.maximum(np.fmax(up, down) - self.total(constraint), 0)

    def _residual_size(self, block: Block) -> Array:
        """The unit, or more where the fit follows huge responses and shares their rounding."""
        largest = np.abs(self.theta).max(axis=1, keepdims=True, initial=0)
        reach = np.minimum(largest, np.abs(block.target).max())
        if (
            reach > 10 * self.program.unit
        ).any():  # a row shares only the rounding of its own terms
            reach = np.minimum(reach, block.sizes(self.theta))
        return np.maximum(self.program.unit, reach / 10)

    def _operand_size(self, block: Block) -> Array:
        """Coefficients far larger than the responses only cancel, and must excuse nothing."""
        responses = (np.abs(loss.target).max() for loss in self.program.losses)
        most = max([GROSS * self.program.unit, *responses])
        return block.sizes(np.minimum(np.abs(self.theta), most))

    def budget_resolution(self, budget: int, price: Array) -> Array:
        """A total too small to tell from zero, given the rounding of a budget's bound."""
        return PERFECT_FIT * price * np.abs(np.ravel(self.program.bounds[budget]))

    def slack(self, budget: int) -> Array:
        return np.ravel(self.program.bounds[budget]) - self.total(budget)

    def violation(self) -> Array:
        """The worst relative breach of a constraint at each point."""
        worst = self.program.breaches(self.theta)
        for index, bound in self.program.bounds.items():
            overspent = np.maximum(self.breach_cost(index) - self.slack(index), 0)
            if overspent.any():
                size = np.abs(np.ravel(bound)) + self.resolution(index)
                worst = np.maximum(worst, divide(overspent, overspent + size))
        return worst

    def linear_violation(self) -> Array:
        """The worst breach of a linear constraint, relative to what is left if its terms cancel.

        Beside a timestamp they do, and a breach that is slight beside them then buys a large gain.
        A row that an own variable can mend is charged for that in the gap instead, and one that
        reads an epigraph is not linear.
        """
        program, worst = self.program, np.zeros(len(self.theta))
        for i, block in program.coupled.items():
            if isinstance(block.atom, Interval) and not block.atom.is_auxiliary:
                sizes = block.sizes(self.theta)
                sizes = sizes + program.least_sizes(block, self.theta) if program.own else sizes
                rounding = sum_rounding(block.operator.longest_row) * sizes
                shares = divide(np.maximum(self._breaches(i) - rounding, 0), _LEFT_OVER * sizes)
                if program.own:
                    is_excused = program.is_own if block.constraint is None else program.is_epigraph
                    shares = shares * (block.sizes(1.0 * is_excused) == 0)
                worst = np.maximum(worst, shares.max(axis=1, initial=0))
        return np.minimum(worst, GROSS_BREACH)

    def _breaches(self, index: int) -> Array:
        z = self.operands[index]
        return np.abs(z - within(z, *cast(Interval, self.program.blocks[index].atom).sides))


def _saturates(block: Block) -> bool:
    """Whether a loss only tends to zero, as the logistic does, so that no step shows its scale."""
    atom = block.atom
    return atom.recession is not None and all(np.isfinite(s).all() for s in atom.slopes)
