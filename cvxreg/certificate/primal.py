"""The primal side of a certificate: objective, violation, and what a gap is relative to."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from cvxreg.arrays import Array, divide, support
from cvxreg.program import Block, Entrywise, Program
from cvxreg.program.outliers import GROSS, gross_from

#: Residuals this small, in typical residuals, are rounding once multiplied by the tolerance.
RESOLUTION = 1e-7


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
            return block.function.values(self.operands[index])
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
        constant = sum(
            np.ravel(block.weight) * block.function.least
            for _, block in self._blocks(None)
            if isinstance(block.function, Entrywise) and block.on_rows
        )
        if not np.any(constant):
            return np.abs(objective)
        deviance = objective - constant
        return np.clip(np.abs(objective), 1e-3 * deviance, deviance + 1e-4 * np.abs(objective))

    def resolution(self, constraint: int | None = None, share: float = RESOLUTION) -> Array:
        """A total too small to tell from zero: what nudging every residual adds to it."""
        total = np.zeros(len(self.theta))
        for i, block in self._blocks(constraint):
            if block.coordinates is None:
                z = self.operands[i]
                sizes = self._residual_size(block) if block.on_rows else block.sizes(self.theta)
                up, down = (block.function.values(z + s * share * sizes) for s in (1, -1))
                bend = np.maximum(up + down - 2 * self.values[i], 0)
                total += np.ravel(block.weight) * self.summed(i, bend, damped=True)
                if _saturates(block):
                    undecided = block.function.values(0 * z).sum(axis=1)
                    total += np.ravel(block.weight) * share * undecided
        return total

    def _residual_size(self, block: Block) -> Array:
        """The unit, or more where the fit follows huge responses and shares their rounding."""
        reach = np.minimum(np.abs(self.theta).max(axis=1, initial=0), np.abs(block.target).max())
        return np.maximum(self.program.unit, reach[:, None] / 10)

    def blur(self, budget: int, price: Array) -> Array:
        """A total too small to tell from zero, given the rounding of a budget's bound."""
        return RESOLUTION * price * np.abs(np.ravel(self.program.bounds[budget]))

    def slack(self, budget: int) -> Array:
        return np.ravel(self.program.bounds[budget]) - self.total(budget)

    def violation(self) -> Array:
        """The worst relative breach of a constraint at each point."""
        worst = self.program.breaches(self.theta)
        for index, bound in self.program.bounds.items():
            overspent = np.maximum(-self.slack(index), 0)
            if overspent.any():
                size = np.abs(np.ravel(bound)) + self.resolution(index)
                worst = np.maximum(worst, divide(overspent, overspent + size))
        return worst


def _saturates(block: Block) -> bool:
    """Whether a loss only tends to zero, as the logistic does, so that no nudge shows its scale."""
    function = block.function
    return bool(function.term.recession) and all(np.isfinite(s).all() for s in function.slopes)
