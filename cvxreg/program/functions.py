"""Terms as numeric functions of a block's operand z = Aθ − target.

These classes are all that engines and certificates see of a term. They apply the row weights,
mirror a function of the residual (r = −z), and act on a stack of points, one a row.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cvxreg.arrays import LOCK, Array, cp, divide, times
from cvxreg.terms.duality import DualBox, interval_boxes


@dataclass(frozen=True, eq=False)
class Function:
    """A function known as a whole: a norm, or a user's penalty."""

    term: Any
    data: tuple[Array, ...] = ()
    weights: Any = 1.0
    mirrored: bool = False

    is_constraint = False
    is_entrywise = False

    @property
    def is_smooth(self) -> bool:
        """Whether it has ``derivatives``."""
        return False

    def derivatives(self, z: Array) -> tuple[Array, ...]:
        """The gradient and the diagonal of the Hessian of a smooth function."""
        raise NotImplementedError

    @property
    def recession(self) -> Array | None:
        """For each row, the direction in which its loss falls for ever: +1, −1, or 0 for none."""
        return self._seen(self.term.recession(*self.data)) if self.term.recession else None

    @property
    def is_quadratic(self) -> bool:
        """Whether it is a weighted sum of squares of z."""
        return False

    @property
    def least(self) -> float:
        """The value at a perfect fit."""
        return 0.0

    @cached_property
    def varies(self) -> bool:
        """Whether it still depends on the swept parameter."""
        return bool(self.term.slots)

    def at(self, values: Mapping[str, Any]) -> Self:
        return replace(self, term=self.term.at(values)) if self.varies else self

    def having(self, slots: Mapping[str, Any]) -> Self:
        """The function with these in its slots, which may be CVXPY Parameters."""
        return replace(self, term=self.term.replace(**slots)) if slots else self

    def _seen(self, z: Any) -> Any:
        return -z if self.mirrored else z

    def _each(self, method: Any, z: Array) -> Array:
        with np.errstate(all="ignore"):
            if self.term.broadcasts:
                return method(self._seen(z), *self.data)[:, None]
            return np.array([[np.sum(method(row, *self.data))] for row in self._seen(z)])

    def expression(self, argument: Any) -> Any:
        """The scalar CVXPY expression, of −z if the function is mirrored and else of z."""
        return cp.sum(self.term.expression(argument, *self.data))

    def values(self, z: Array) -> Array:
        """The summands of f(z), one row for each point."""
        return self._each(self.term.value or self.term.evaluate, z)

    @cached_property
    def boxes(self) -> tuple[DualBox, ...]:
        """The unweighted dual boxes that sum to it, if it is piecewise quadratic."""
        return ()

    @property
    def group_starts(self) -> Array | None:
        """Where each run of z starts, if f is the sum of the runs' Euclidean norms."""
        return self.term.group_starts() if self.term.group_starts else None

    @property
    def has_conjugate(self) -> bool:
        return bool(self.boxes) or bool(self.term.conjugate or self.term.dual_norm)

    def is_non_negative(self, size: int) -> bool:
        """Whether it is known never to be below zero: as norms and dual boxes are, or by CVXPY."""
        if self.is_constraint or self.boxes or self.term.dual_norm:
            return True
        with LOCK:
            return self.expression(cp.Variable(size)).is_nonneg()

    @property
    def is_definite(self) -> bool:
        """Whether it is known to be positive everywhere but at z = 0."""
        if not self.boxes:
            return bool(self.term.dual_norm)
        lower, upper = self.slopes
        return bool(np.all((lower < 0) & (upper > 0))) and all(b.is_centred for b in self.boxes)

    @cached_property
    def slopes(self) -> tuple[Any, Any]:
        """Bounds on each entry of a subgradient."""
        if self.boxes:
            return self._weighted(*(sum(box[side] for box in self.boxes) for side in (0, 1)))
        lower, upper = self.term.slopes(*self.data) if self.term.slopes else (-np.inf, np.inf)
        return self._weighted(*((-upper, -lower) if self.mirrored else (lower, upper)))

    def _weighted(self, *arrays: Any) -> tuple[Any, ...]:
        return tuple(self.weights * array for array in arrays)

    def gauge(self, u: Array) -> Array:
        """The factor by which each u, already within ``slopes``, lies outside the domain of f*."""
        return self._each(self.term.dual_norm, u) if self.term.dual_norm else np.zeros((len(u), 1))

    def gauges(self, u: Array) -> Array:
        """The same for each entry, where a group can be brought in without the others."""
        if (starts := self.group_starts) is None:
            return self.gauge(u)
        norms = np.sqrt(np.add.reduceat(u * u, starts, axis=1))
        return np.repeat(norms, np.diff(starts, append=u.shape[1]), axis=1)

    def shortfalls(self, z: Array, values: Array, u: Array) -> Array:
        """The summands of f(z) + f*(u) − u·z, which is zero only if u is a subgradient at z."""
        conjugate = self._each(self.term.conjugate, u) if self.term.conjugate else 0.0
        return values + conjugate - np.einsum("ki,ki->k", u, z)[:, None]


@dataclass(frozen=True, eq=False)
class Entrywise(Function):
    """Σ wᵢ f(zᵢ): a loss that is a mean over rows, or a penalty with a dual box."""

    is_entrywise = True

    def expression(self, argument: Any) -> Any:
        entries = self.term.expression(argument, *self.data)
        if np.ndim(self.weights):
            return cp.sum(cp.multiply(self.weights, entries))
        return self.weights * cp.sum(entries)

    def values(self, z: Array) -> Array:
        if self.is_quadratic:
            return self._half_squares(z, None)
        if self.boxes:
            first, *others = (box.value(z) for box in self.boxes)
            return self.weights * sum(others, first)
        if self.term.value:
            return self.weights * self.term.value(self._seen(z), *self.data)
        return self.weights * np.array([self.term.evaluate(r, *self.data) for r in self._seen(z)])

    def _half_squares(self, z: Array, out: Array | None) -> Array:
        squares = np.square(z, out=out)
        squares *= self.weights / (2 * self.boxes[0].c)
        return squares

    @cached_property
    def boxes(self) -> tuple[DualBox, ...]:
        return tuple(b.mirrored() if self.mirrored else b for b in self.term.boxes(*self.data))

    @property
    def has_conjugate(self) -> bool:
        return len(self.boxes) == 1 or bool(self.term.conjugate)

    def shortfalls(self, z: Array, values: Array, u: Array) -> Array:
        if self.is_quadratic:
            misses = u * (self.boxes[0].c / self.weights)
            misses -= z
            return self._half_squares(misses, misses)
        slope = u / self.weights
        if len(self.boxes) == 1:
            box = self.boxes[0]
            return values - (
                u * (z - box.knot - box.c / 2 * slope) if box.c else u * (z - box.knot)
            )
        with np.errstate(all="ignore"):
            conjugates = self.term.conjugate(self._seen(slope), *self.data)
        return values + self.weights * conjugates - u * z

    @property
    def is_smooth(self) -> bool:
        return all(box.c > 0 for box in self.boxes) if self.boxes else bool(self.term.derivatives)

    @cached_property
    def is_quadratic(self) -> bool:
        return len(self.boxes) == 1 and self.boxes[0].is_quadratic and self.boxes[0].is_centred

    def derivatives(self, z: Array) -> tuple[Array, ...]:
        if self.is_quadratic:
            curvature = self.weights / self.boxes[0].c
            return curvature * z, curvature
        if self.boxes:
            slope = sum(box.slope(z) for box in self.boxes)
            return self._weighted(slope, sum(box.curvature(z) for box in self.boxes))
        slope, curvature = self.term.derivatives(self._seen(z), *self.data)
        return self._weighted(self._seen(slope), curvature)

    @cached_property
    def least(self) -> float:
        return float(np.sum(self.weights * self.term.least(*self.data))) if self.term.least else 0.0


def loss_function(loss: Any, y: Array, weights: Array) -> Function:
    """A loss on these rows: of z = η if it takes η, and else of z = η − y."""
    if loss.whole_sample:
        return Function(loss, (weights,), mirrored=True)
    common = weights[0] if weights.min() == weights.max() else weights
    return Entrywise(loss, (y.copy(),) if loss.takes_eta else (), common, not loss.takes_eta)


@dataclass(frozen=True, eq=False)
class Relations(Function):
    """A constraint known only through CVXPY."""

    is_constraint = True

    def values(self, z: Array) -> Array:
        return np.zeros((len(z), 1))

    def relations(self, argument: Any) -> list[Any]:
        return self.term.relations(argument)

    def _surplus(self, z: Array) -> tuple[Array, Array]:
        """Left side minus right side of every relation, and which of them are equalities."""
        relations = self.relations(cp.Constant(z))
        is_equality = [np.full(r.size, isinstance(r, cp.constraints.Equality)) for r in relations]
        with np.errstate(all="ignore"):
            sides = [np.ravel(relation.expr.value) for relation in relations]
        return np.concatenate([[0.0], *sides]), np.concatenate([[False], *is_equality])

    def strain(self, z: Array) -> Array:
        """The greatest left side minus right side at each point."""
        return np.array([self._surplus(row)[0][1:].max(initial=-np.inf) for row in z])

    def violation(self, z: Array, sizes: Array) -> Array:
        """The worst breach at each point, relative to the size of what is being compared."""
        worst = []
        for row in z:
            surplus, is_equality = self._surplus(row)
            breach = np.where(is_equality, np.abs(surplus), np.maximum(surplus, 0))
            if breach.any():
                # A relation's size is how much it moves when the coefficients do.
                nudges = 1e-3 * np.random.default_rng(0).normal(size=(3, len(row)))
                moves = [np.abs(self._surplus(row * (1 + n))[0] - surplus) for n in nudges]
                breach = divide(breach, breach + 1e3 * np.max(moves, axis=0))
            worst.append(breach.max())
        return np.array(worst)


@dataclass(frozen=True, eq=False)
class Interval(Relations):
    """The constraint lower ≤ z ≤ upper."""

    is_entrywise = True

    @property
    def sides(self) -> tuple[Any, Any]:
        return self.term.interval()

    @cached_property
    def boxes(self) -> tuple[DualBox, ...]:
        lower, upper = (np.asarray(side, dtype=float) for side in self.sides)
        if np.all(lower == upper):
            return (DualBox(-np.inf, np.inf, 0.0, lower),)
        return tuple(box for box in interval_boxes(lower, upper) if np.any(box.lower < box.upper))

    @property
    def has_conjugate(self) -> bool:
        return True

    @cached_property
    def slopes(self) -> tuple[Any, Any]:
        lower, upper = self.sides
        return times(np.isfinite(lower), -np.inf), times(np.isfinite(upper), np.inf)

    def shortfalls(self, z: Array, values: Array, u: Array) -> Array:
        lower, upper = self.sides
        # The magnitude, so that a breach cannot buy a smaller gap.
        return np.abs(times(u, np.where(u > 0, upper, lower) - z))

    def violation(self, z: Array, sizes: Array) -> Array:
        breach = np.abs(z - np.clip(z, *self.sides))
        return divide(breach, breach + sizes).max(axis=1, initial=0.0)
