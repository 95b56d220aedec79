"""Gross outliers under a robust loss, which swamp the objective without moving the optimum."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvxreg.arrays import Array
from cvxreg.program.blocks import Block, Program

#: A row this many typical residuals away from the bulk is a gross outlier.
GROSS = 1e3


def has_linear_tails(block: Block, reach: float) -> bool:
    """Whether a loss of the residual is straight on both sides, from ``reach`` outwards."""
    if not (block.function.is_entrywise and block.function.mirrored):
        return False
    ones = np.ones((1, block.operator.shape[0]))
    with np.errstate(all="ignore"):
        for side in (reach * ones, -reach * ones):
            near, middle, far = (block.function.values(k * side).sum(axis=1) for k in (1, 2, 30))
            if not np.all(np.abs(28 * near + far - 29 * middle) <= 1e-12 * np.abs(far)):
                return False
    return True


class Clipped(NamedTuple):
    """A program whose outliers were pulled in to ``reach``."""

    program: Program
    original: Program
    reach: float
    #: For each block that changed, by position: +1 or −1 in the rows pulled down or up.
    sides: dict[int, Array]

    def is_faithful(self, theta: Array) -> bool:
        """Whether those rows are still in the loss's tails at θ, so that nothing has changed."""
        return all(
            (-side * self.program.blocks[i].operand(theta))[side != 0].min() >= self.reach / 2
            for i, side in self.sides.items()
        )

    def objective(self, theta: Array) -> float:
        """The original objective, less a perfect fit's and less the outliers' distance."""
        if self.is_faithful(theta):
            return self.program.total(theta[None]).item() - self.program.least
        whole = self.original.total(theta[None]).item()
        return whole - self.distance(self.program.origin) - self.program.least

    def distance(self, theta: Array) -> float:
        """How much the outliers add to the objective by being further out than ``reach``."""
        if not self.sides:
            return 0.0
        return (self.original.total(theta[None]) - self.program.total(theta[None])).item()


def clipped(program: Program, units: float, centre: Array | None = None) -> Clipped:
    """Pull in the rows of a fixed program that are over ``units`` from the fit at ``centre``."""
    reach, blocks, sides = units * program.unit, list(program.blocks), {}
    for i, block in enumerate(blocks):
        if block.target is None or block.constraint is not None:
            continue
        fitted = 0.0 if centre is None else block.operator.apply(centre)
        target = np.clip(block.target, fitted - reach, fitted + reach)
        if (target != block.target).any() and has_linear_tails(block, reach / 2):
            blocks[i], sides[i] = replace(block, target=target), np.sign(block.target - target)
    return Clipped(
        replace(program, blocks=tuple(blocks)) if sides else program, program, reach, sides
    )
