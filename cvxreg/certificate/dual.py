"""The dual side of a certificate: a bound on the excess, from any guess at the subgradients.

For subgradients u of the coupled blocks, let v = −Σ Aᵀu be their pull on the variables. If each
u is in the domain of its f*, and v in that of the coordinates' h*, then weak duality gives

    objective(θ) − optimum ≤ Σ [f(z) + f*(u) − u·z] + Σ [h(θ) + h*(v) − vθ] + Σ price · slack.

Every summand is non-negative, so nothing cancels. Every domain holds zero, so a guess that is
outside is brought in by shrinking all of it.
"""

from __future__ import annotations

from functools import cached_property, reduce
from typing import Any

import numpy as np

from cvxreg.arrays import Array, divide, slices, times, within
from cvxreg.certificate.primal import Primal
from cvxreg.program import Block, Coordinates, Program, Selection

#: A sum this small beside its summands is zero but for rounding.
_ROUNDING = 3e-14
_FEW_ENTRIES = 20_000


class Dual:
    """One guess at the subgradients, for each of a stack of points."""

    def __init__(
        self, primal: Primal, prices: dict[int, Array], guess: dict[int, Array], absorb: bool = True
    ) -> None:
        self.primal, self.prices = primal, prices
        self.program: Program = primal.program.lagrangian(
            {i: p[:, None] for i, p in prices.items()}
        )
        self.duals: dict[int, Array] = {}
        pulls = []
        for i, block in self.program.coupled.items():
            if i in guess or block.function.is_smooth:
                self.duals[i] = _within_slopes(block, self._subgradient(i, block, guess))
                pulls.append(block.operator.adjoint(self.duals[i]))
            else:
                self.duals[i] = np.zeros_like(primal.operands[i])
        self.pull = sum(pulls[1:], pulls[0]) if pulls else np.zeros_like(primal.theta)
        np.negative(self.pull, out=self.pull)
        if absorb:
            self._absorb()

    def _subgradient(self, index: int, block: Block, guess: dict[int, Array]) -> Array:
        if index in guess:
            return guess[index]
        return block.weight * block.function.derivatives(self.primal.operands[index])[0]

    @staticmethod
    def _is_absorbing(block: Block) -> bool:
        return isinstance(block.operator, Selection) and not block.function.is_entrywise

    def _absorb(self) -> None:
        """Hand any pull that the coordinates cannot answer to a norm on those same variables."""
        for i, block in self.program.coupled.items():
            operator: Any = block.operator
            if self._is_absorbing(block):
                spare = self.pull
                if any(other.coordinates for other in self.program.blocks):
                    least, most = self.program.coordinates().answers(self.primal.theta)
                    spare = spare - within(spare, least, most)
                spare = operator.picked(spare)
                spare = spare * (np.abs(spare) > self.rounding(operator.columns))
                shares = np.bincount(operator.columns, operator.scales**2)[operator.columns]
                spare *= divide(operator.scales, shares)
                spare *= block.weight > 0
                self.duals[i] = self.duals[i] + spare
                self.pull -= operator.adjoint(spare)

    def _strained(self) -> Array:
        """The variables that can add to the gap; the rest sit at zero, with slope to spare."""
        program = self.program
        if self.pull.size < _FEW_ENTRIES:
            return np.arange(program.width)
        # At each point, every slope is at least this share of its greatest along the stack.
        weights = [np.reshape(b.weight, (-1, 1)) for b in program.blocks if b.coordinates]
        shares = reduce(np.minimum, (divide(w, w.max(), 1.0) for w in weights), np.ones((1, 1)))
        greatest = tuple(block.weighted(np.max(block.weight)) for block in program.blocks)
        slopes = program.having(greatest, {}).coordinates()
        strained = np.zeros(program.width, dtype=bool)
        shares = np.broadcast_to(shares, (len(self.pull), 1))
        for rows in slices(len(shares), 1 + _FEW_ENTRIES // program.width):
            pull = self.pull[rows] * (1 / np.maximum(shares[rows], 1e-100))
            strained |= ((pull > slopes.right) | (pull < slopes.left)).any(axis=0)
        strained[self.primal.support] = True
        return np.flatnonzero(strained)

    def rounding(self, columns: Array) -> Array:
        """How large a pull on these variables could be from rounding alone."""
        size = np.zeros((len(self.pull), 1))
        for i, block in self.program.coupled.items():
            u = self.duals[i]
            if block.on_rows:
                # Scaled columns have a weighted root mean square near 1.
                weights = block.function.weights if block.function.is_entrywise else 1 / u.shape[1]
                size = size + np.sqrt(_inverse_weighted_squares(u, weights))[:, None]
                if block.function.is_quadratic:  # its slopes carry the rounding of the target
                    size = size + block.weight * np.sqrt(np.sum(weights * block.target**2)) / 10
            elif u.any() and not self._is_absorbing(block):
                size = size + block.operator.magnitudes.adjoint(np.abs(u))[:, columns]
        return _ROUNDING * size

    @cached_property
    def _feasible(self) -> tuple[Array, Coordinates, Array, Array]:
        """The strained variables, their function and their pull, and the factor to shrink by."""
        columns = self._strained()
        coordinates = self.program.coordinates(columns)
        pull, rounding = self.pull[:, columns], self.rounding(columns)
        if np.ndim(coordinates.ridge):
            # The conjugate of a very light ridge would magnify rounding without limit.
            answered = within(pull, *coordinates.subgradients(self.primal.theta[:, columns]))
            pull = np.where(np.abs(pull - answered) <= rounding, answered, pull)
        inside = within(pull, *coordinates.slopes())
        misses, factor = np.abs(pull - inside), np.ones((len(pull), 1))
        if (outside := misses > rounding).any():
            shrink = np.divide(inside, pull, out=np.ones_like(pull), where=outside)
            factor, inside = shrink.min(axis=1, keepdims=True), np.where(outside, pull, inside)
        for i, block in self.program.coupled.items():
            if not block.function.is_entrywise:
                gauge = divide(block.function.gauge(self.duals[i]), block.weight)
                factor = np.minimum(factor, 1 / np.maximum(gauge, 1))
        return columns, coordinates, inside, factor

    def excess(self, caution: float = 1.0) -> tuple[Array, Array]:
        """The bound, and the same with gross outliers damped; ``caution`` shrinks it further."""
        primal = self.primal
        columns, coordinates, pull, factor = self._feasible
        factor = factor * caution
        v = pull if (factor == 1).all() else within(factor * pull, *coordinates.slopes())
        whole = coordinates.shortfalls(primal.theta[:, columns], v).sum(axis=1)
        for index, price in self.prices.items():
            whole += np.abs(times(price, primal.slack(index)))
        damped = whole.copy()
        for i, block in self.program.coupled.items():
            share = divide(factor, block.weight)
            u = self.duals[i] if (share == 1).all() else self.duals[i] * share
            entries = block.function.shortfalls(primal.operands[i], primal.values[i], u)
            total = primal.summed(i, entries, damped=False)
            whole += np.ravel(block.weight) * total
            part = primal.summed(i, entries, damped=True) if i in primal.damping else total
            damped += np.ravel(block.weight) * part
        return whole, damped


def _inverse_weighted_squares(u: Array, weights: Any) -> Array:
    if np.ndim(weights):
        return np.einsum("ki,ki,i->k", u, u, 1 / weights)
    return np.vecdot(u, u) / weights


def weighted_slopes(block: Block) -> tuple[Array, Array]:
    """Bounds on each entry of a block's subgradient."""
    lower, upper = block.function.slopes
    if np.all(block.weight > 0):
        return block.weight * lower, block.weight * upper
    return times(block.weight, lower), times(block.weight, upper)


def _within_slopes(block: Block, u: Array) -> Array:
    if block.function.is_quadratic and np.all(block.weight):
        return u
    return within(u, *weighted_slopes(block))
