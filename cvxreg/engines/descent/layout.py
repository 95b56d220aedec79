"""The matrix and the penalty, laid out for the kernel."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from cvxreg.arrays import Array, divide
from cvxreg.engines import screening, shapes
from cvxreg.program import Block, Program


class Columns(NamedTuple):
    """A matrix column by column: the rows of ``dense`` if it has any, and else CSC."""

    dense: Array
    data: Array
    indices: Array
    starts: Array

    @classmethod
    def of(cls, entries: Any) -> Columns:
        if isinstance(entries, np.ndarray):
            return cls(
                np.ascontiguousarray(entries.T),
                np.empty(0),
                np.empty(0, np.uint32),
                np.empty(0, np.intp),
            )
        return cls(
            np.empty((0, 0)),
            entries.data,
            entries.indices.astype(np.uint32),
            entries.indptr.astype(np.intp),
        )


class Penalty(NamedTuple):
    """Σ [max(left·θ, right·θ) + ridge·θ²/2] + weight · Σ ‖scales·θ‖ over groups, within bounds."""

    left: Array
    right: Array
    ridge: Array
    lower: Array
    upper: Array
    #: Zero for a variable that is in no group.
    scales: Array
    #: Variables of one group have the same label, and are adjacent. Any other has its own.
    labels: Array
    weight: float

    def norms(self, x: Array) -> Array:
        """For each variable, the Euclidean norm of x over its group."""
        runs = np.cumsum(np.diff(self.labels, prepend=-1) != 0) - 1
        return np.sqrt(np.bincount(runs, x * x))[runs]

    def values(self, theta: Array) -> Array:
        """Each variable's share of the penalty, for θ within the bounds."""
        slopes = np.where(theta > 0, self.right, np.where(theta < 0, self.left, 0.0))
        values = (slopes + self.ridge / 2 * theta) * theta
        if self.weight:
            scaled = self.scales * theta
            values += self.weight * divide(scaled * scaled, self.norms(scaled))
        return values

    def strains(self, pull: Array) -> Array:
        """The pull on each variable at zero, as a share of what would move it or its group."""
        alone = screening.strains(pull, self.left, self.right)
        if not self.weight:
            return alone
        spare = divide(pull - np.clip(pull, self.left, self.right), self.scales)
        return np.where(self.scales > 0, self.norms(spare) / self.weight, alone)

    @property
    def is_free(self) -> Array:
        """Which variables nothing holds back, short of their bounds."""
        is_sloped = ((self.left < 0) & (self.lower < 0)) | ((self.right > 0) & (self.upper > 0))
        return ~is_sloped & (self.ridge == 0) & (self.weight * self.scales == 0)


def group_block(program: Program) -> Block | None:
    return next((block for block in program.coupled.values() if not block.on_rows), None)


class Groups:
    """Which variables move together."""

    def __init__(self, program: Program) -> None:
        self.scales, self.labels = np.zeros(program.width), np.arange(program.width)
        self.order = self.labels.copy()
        if block := group_block(program):
            operator: Any = block.operator
            starts: Any = block.function.group_starts
            self.scales[operator.columns] = operator.scales
            sizes = np.diff(starts, append=len(operator.columns))
            labels = np.repeat(program.width + np.arange(len(sizes)), sizes)
            self.labels[operator.columns] = np.where(operator.scales > 0, labels, operator.columns)
            self.order = np.argsort(self.labels, kind="stable")

    def whole(self, chosen: Array) -> Array:
        """A mask widened to whole groups."""
        is_hit = np.zeros(2 * len(chosen), dtype=bool)
        is_hit[self.labels[chosen]] = True
        return is_hit[self.labels]

    def listed(self, chosen: Array) -> Array:
        """The variables of a mask, group by group."""
        return self.order[chosen[self.order]]

    def penalty(self, fixed: Program, variables: Array) -> Penalty:
        own, block = fixed.coordinates(variables), group_block(fixed)
        slopes = shapes.signed_slopes(own, variables.shape)
        rest = own.full(len(variables))[2:]
        weight = float(block.weight) if block else 0.0
        return Penalty(*slopes, *rest, self.scales[variables], self.labels[variables], weight)  # type: ignore[call-arg,arg-type]
