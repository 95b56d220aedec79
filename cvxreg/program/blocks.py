"""A problem bound to its data: numeric blocks over scaled variables θ."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxreg.arrays import Array, support
from cvxreg.params import Symbolic, substitute
from cvxreg.program.coordinates import Coordinates
from cvxreg.program.functions import Function, Relations
from cvxreg.program.operators import Operator

_MOST_PROBES = 200


@dataclass(frozen=True, eq=False)
class Block:
    """weight · function(operator·θ − target)."""

    function: Function
    operator: Operator
    weight: Any
    #: The term as the user wrote it, for messages.
    label: str
    #: None for a block on the coefficients.
    target: Any = None
    #: Which of the user's constraints it belongs to; None in the objective.
    constraint: int | None = None
    #: The block as a function of single variables, if it is one.
    coordinates: Coordinates | None = None

    @classmethod
    def on_coefficients(
        cls, function: Function, operator: Operator, weight: Any, label: str, constraint: int | None
    ) -> Block:
        return cls(
            function, operator, weight, label, None, constraint, Coordinates.of(function, operator)
        )

    @property
    def on_rows(self) -> bool:
        return self.target is not None

    @property
    def is_swept(self) -> bool:
        """Whether its weight depends on the swept parameter."""
        return isinstance(self.weight, Symbolic)

    @property
    def is_non_negative(self) -> bool:
        return self.function.is_non_negative(self.operator.shape[0])

    def at(self, values: Mapping[str, Any]) -> Block:
        weight = substitute(self.weight, values)
        if not self.function.varies:
            return self.weighted(weight) if self.is_swept else self
        function = self.function.at(values)
        coordinates = self.coordinates and Coordinates.of(function, self.operator)
        return replace(self, function=function, weight=weight, coordinates=coordinates)

    def weighted(self, weight: Any) -> Block:
        twin = object.__new__(Block)  # sweeps make thousands of these
        vars(twin).update(vars(self), weight=weight)
        return twin

    def operand(self, theta: Array) -> Array:
        z = self.operator.apply(theta)
        if self.target is not None:
            z -= self.target
        return z

    @property
    def reach(self) -> Array:
        """How far each variable moves the operand, summed over its entries."""
        return self.operator.magnitudes.adjoint(np.ones(self.operator.shape[0]))

    def sizes(self, theta: Array) -> Array:
        """What the operand would be if nothing in it cancelled, to judge rounding by."""
        return self.operator.magnitudes.apply(np.abs(theta))

    def value(self, theta: Array) -> Array:
        """The unweighted function at each of a stack of points."""
        if self.coordinates is None:
            return self.function.values(self.operand(theta)).sum(axis=1)
        used = support(theta)
        return self.coordinates.take(used).values(theta[:, used]).sum(axis=1)

    def level(self, theta: Array) -> Array:
        """The function's value; or for a constraint, how far the worst relation is from tight."""
        function = self.function
        return (
            function.strain(self.operand(theta))
            if isinstance(function, Relations)
            else self.value(theta)
        )

    @np.errstate(invalid="ignore")
    def rises(self, centre: Array, steps: Array) -> Array:
        """How much the function changes when each variable alone takes its step; 0 if not tried."""
        if (own := self.coordinates) is not None:
            return np.abs(own.values(centre + steps) - own.values(centre))
        reach = self.reach * steps
        ranked = np.argsort(reach)[np.count_nonzero(reach == 0) :]
        tried = ranked[
            np.unique(np.linspace(0, len(ranked) - 1, _MOST_PROBES).astype(int))[: len(ranked)]
        ]
        stack = np.tile(centre, (len(tried) + 1, 1))
        stack[np.arange(len(tried)), tried] += steps[tried]
        values, rises = self.level(stack), np.zeros(len(steps))
        rises[tried] = np.abs(values[:-1] - values[-1])
        return rises


@dataclass(frozen=True, eq=False)
class Program:
    """Minimise the objective's blocks, subject to the constraints' blocks.

    The blocks of a budget sum to at most its bound; any other constraint's block is a set.
    Weights, bounds and functions may depend on one parameter, until ``at`` fixes it.
    """

    blocks: tuple[Block, ...]
    #: The number of variables: the columns, then the intercept if there is one.
    width: int
    #: The number of rows of data, even where the blocks hold fewer.
    samples: int
    #: The typical size of a residual before fitting.
    unit: float
    #: The user's constraints as text.
    labels: tuple[str, ...] = ()
    #: The bound of each budget, by its position among the constraints.
    bounds: Mapping[int, Any] = field(default_factory=dict)
    parameter: str | None = None

    @property
    def varies(self) -> bool:
        """Whether the sweep changes a function, and not just weights and bounds."""
        return any(block.function.varies for block in self.blocks)

    def runs(self, values: Array) -> Iterator[tuple[slice, Program]]:
        """The program at the values: at all of them at once, or else at each in turn."""
        varying = (block for block in self.blocks if block.function.varies)
        if len(values) > 1 and all(block.function.term.broadcasts for block in varying):
            yield slice(None), self.at(values[:, None])
        else:
            yield from ((slice(k, k + 1), self.at(value)) for k, value in enumerate(values))

    def at(self, value: Any) -> Program:
        """The program at one value, or at a column of values if its functions allow."""
        if self.parameter is None:
            return self
        values = {self.parameter: value}
        bounds = {index: substitute(bound, values) for index, bound in self.bounds.items()}
        return self.having(tuple(block.at(values) for block in self.blocks), bounds)

    def having(self, blocks: tuple[Block, ...], bounds: Mapping[int, Any]) -> Program:
        """The same variables under other, fixed, blocks."""
        return Program(blocks, self.width, self.samples, self.unit, self.labels, bounds)

    def lagrangian(self, multipliers: Mapping[int, Any]) -> Program:
        """The program with each budget moved into the objective, at the given price."""
        if not self.bounds:
            return self
        priced = (
            b.weighted(b.weight * multipliers[b.constraint or 0])
            if b.constraint in self.bounds
            else b
            for b in self.blocks
        )
        return replace(self, blocks=tuple(priced), bounds={})

    @cached_property
    def coupled(self) -> dict[int, Block]:
        """The blocks that need a dual variable of their own, by position."""
        return {i: block for i, block in enumerate(self.blocks) if block.coordinates is None}

    @property
    def losses(self) -> list[Block]:
        return [block for block in self.blocks if block.on_rows]

    def first_sharing(self, position: int) -> int:
        """The first block with the same operator as this one, as all losses have."""
        operator = self.blocks[position].operator
        return next(i for i, block in enumerate(self.blocks) if block.operator is operator)

    def coordinates(self, columns: Any = None) -> Coordinates:
        """The sum of the other blocks, budgets aside, on some or all of the variables."""
        total = Coordinates()
        for block in self.blocks:
            if block.coordinates is not None and block.constraint not in self.bounds:
                own = block.coordinates if columns is None else block.coordinates.take(columns)
                total = total.plus(own, block.weight)
        return total

    def total(self, theta: Array, constraint: int | None = None) -> Array:
        """The objective, or what a budget spends, at each of a stack of points."""
        blocks = (block for block in self.blocks if block.constraint == constraint)
        return sum((np.ravel(b.weight) * b.value(theta) for b in blocks), np.zeros(len(theta)))

    def breaches(self, theta: Array) -> Array:
        """The worst relative breach of a constraint, budgets aside, at each point."""
        worst = np.zeros(len(theta))
        for block in self.blocks:
            if isinstance(block.function, Relations):
                breach = block.function.violation(block.operand(theta), block.sizes(theta))
                worst = np.maximum(worst, breach)
        return worst

    @property
    def is_non_negative(self) -> bool:
        """Whether the objective of a fixed program is known never to be below zero."""
        return all(block.is_non_negative for block in self.blocks if block.constraint is None)

    @property
    def is_provable(self) -> bool:
        """Whether every block of a fixed program has the conjugate that a proof needs."""
        return all(block.function.has_conjugate for block in self.coupled.values())

    @cached_property
    def origin(self) -> Array:
        """The point within the bounds that is nearest to zero."""
        return self.bounds_only.nearest(np.zeros(self.width))

    @cached_property
    def bounds_only(self) -> Coordinates:
        """The bounds on single variables."""
        return self.having(
            tuple(b for b in self.blocks if b.function.is_constraint), {}
        ).coordinates()

    @property
    def least(self) -> Any:
        """The value of the objective's losses at a perfect fit."""
        return sum(b.weight * b.function.least for b in self.losses if b.constraint is None)
