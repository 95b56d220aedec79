"""Any convex function of one number, known by its formula. The rest is found by root searches."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxreg.arrays import Array, times, within
from cvxreg.atoms.breakpoints import breakpoints, where_non_negative
from cvxreg.atoms.entrywise import Entrywise
from cvxreg.atoms.formula import Composition, Extreme, Node, uniform
from cvxreg.atoms.roots import FAR, FLOAT_BITS, halfway, increasing_root
from cvxreg.tolerances import NEGLIGIBLE, NOISE, TINY

#: Newton's estimate of a distance is tried at these multiples, before a search from scratch.
_STRETCHES = (1.25, 4.0, 30.0)
#: Enough to find a float's exponent, and the first bits of the rest.
_BISECTIONS = 14


@dataclass(frozen=True, eq=False)
class Composite(Entrywise):
    """Outside its domain it takes the nearest end's value, so it needs an Interval beside it."""

    formula: Node
    count: int

    def describe(self) -> str:
        if self.is_restricted:
            return "curved, on a restricted domain"
        return "smooth" if self.is_smooth else "curved, with kinks"

    @cached_property
    @np.errstate(all="ignore")
    def domain(self) -> tuple[Any, Any]:
        lower, upper = -FAR, FAR
        for node in self.formula.nodes():
            for part in node.non_negative_parts:
                lower, upper = where_non_negative(part, lower, upper, self.count)
        return lower, upper

    @cached_property
    def is_restricted(self) -> bool:
        lower, upper = self.domain
        return bool(np.any(lower > -FAR) or np.any(upper < FAR))

    @cached_property
    def is_smooth(self) -> bool:
        return self.formula.is_smooth and not self.is_restricted

    @cached_property
    @np.errstate(all="ignore")
    def kinks(self) -> list[tuple[Any, Any, Any]]:
        found = []
        for place in () if self.formula.is_smooth else breakpoints(self.formula):
            beside = NOISE * (np.abs(place) + np.abs(place).mean()) + TINY
            before, after = (self.derivatives(place + side * beside)[0] for side in (-1, 1))
            if np.any(after - before > NEGLIGIBLE * (np.abs(after) + np.abs(before))):
                found.append((self._inside(place), before, after))
        return found

    def _inside(self, z: Array) -> Array:
        return within(z, *self.domain) if self.is_restricted else z

    @np.errstate(all="ignore")
    def unit_values(self, z: Array) -> Array:
        return self.formula.value(self._inside(z))

    @np.errstate(all="ignore")
    def unit_derivatives(self, z: Array) -> tuple[Array, Any]:
        _, slope, curvature = self.formula.jet(self._inside(z))
        if np.shape(slope) != z.shape:
            slope = slope + np.zeros(z.shape)
        return slope, np.fmax(curvature, 0.0)

    def unit_expression(self, z: Any) -> Any:
        return self.formula.expression(z)

    @cached_property
    def unit_slopes(self) -> tuple[Any, Any]:
        lower, upper = self.domain
        return -self._final_slope(-1, -lower), self._final_slope(1, upper)

    def _final_slope(self, sign: int, end: Any) -> Any:
        """The limit of the slope in one direction, from its trend far out."""
        near, far = (
            sign * self.unit_derivatives(np.full(self.count, sign * distance))[0]
            for distance in (FAR**0.5, FAR)
        )
        limit = np.where(np.abs(far) < np.abs(near) / 2, 0.0, far)
        return uniform(np.where((end < FAR) | ~(far <= np.abs(near) * 1.5), np.inf, limit))

    def _where_slope_is(self, u: Array) -> Array:
        def miss(z: Array) -> tuple[Array, Any]:
            slope, curvature = self.unit_derivatives(z)
            return slope - u, curvature

        # A root at zero has no scale of its own, and any float near it serves.
        return increasing_root(miss, *self.domain, np.zeros(u.shape), 1 / FAR)[0]

    @cached_property
    def minimisers(self) -> Array:
        """Where each entry is least."""
        return self._where_slope_is(np.zeros(self.count))

    def unit_conjugates(self, u: Array) -> Array:
        z = self._where_slope_is(u)
        return times(u, z) - self.unit_values(z)

    @cached_property
    def infima(self) -> Array:
        distinct = np.size(self.unit_values(np.zeros(1)))
        return -self.weights * np.broadcast_to(self.unit_conjugates(np.zeros(distinct)), self.count)

    @cached_property
    def zeros(self) -> tuple[Any, Any] | None:
        if self.recession is not None or not self.is_shrinkable or self.infima.any():
            return None
        lower, upper = self._end_of_flat(-1), self._end_of_flat(1)
        if np.isnan(lower).any() or np.isnan(upper).any():
            return None
        return uniform(np.minimum(lower, upper)), uniform(upper)

    def _end_of_flat(self, sign: int) -> Array:
        """The last z on one side of the minimum where the slope does not yet lead away from it."""
        inner, outer = np.full(self.count, -sign * FAR), np.full(self.count, sign * FAR)
        for _ in range(FLOAT_BITS):
            middle = halfway(inner, outer)
            is_past = sign * self.unit_derivatives(middle)[0] > 0
            inner, outer = np.where(is_past, inner, middle), np.where(is_past, middle, outer)
        # A slope that underflows marks no end. That of a power does so only beside its zero.
        underflows = sign * self.unit_derivatives(outer)[0] < TINY
        inner = np.where(underflows, np.where(np.abs(inner) < FAR**-0.25, 0.0, np.nan), inner)
        return np.where(sign * outer < FAR, inner, sign * np.inf)

    @cached_property
    def recession(self) -> Array | None:
        has_flats = any(
            isinstance(node, Extreme) or (isinstance(node, Composition) and not node.is_smooth)
            for node in self.formula.nodes()
        )
        lower, upper = self.unit_slopes
        ways = np.broadcast_to(1.0 * (upper == 0) - (lower == 0), self.count)
        return ways if ways.any() and not has_flats else None

    def gaps(self, z: Array, u: Array, z_error: Any, u_error: Any) -> Array:
        """If g′ reaches u within a distance d of z, the gap is at most d·|u − g′(z)|.

        That needs no values, so nothing cancels.
        """
        worst = np.zeros(z.shape)
        for sign in (1, -1):
            wanted = within((u + sign * u_error) / self.weights, *self.unit_slopes)
            start = self._inside(z - sign * z_error)
            slope, curvature = self.unit_derivatives(start)
            miss = np.maximum(sign * (wanted - slope), 0)
            distance = self._distance(start, sign, wanted, miss, curvature)
            bound = times(miss, distance)
            if (is_vertical := np.isinf(miss)).any():  # then the tangent at the far end serves
                there = start + sign * distance
                fall = self.unit_values(start) - self.unit_values(there)
                tangent = fall + sign * distance * self.unit_derivatives(there)[0]
                bound = np.where(is_vertical, tangent, bound)
            worst = np.maximum(worst, bound)
        return self.weights * worst + np.abs(u * (z - self._inside(z)))

    @np.errstate(all="ignore")
    def _distance(self, z: Array, sign: int, wanted: Array, miss: Array, curvature: Any) -> Array:
        """A bound on how far one must go from z for the slope to reach what is wanted."""
        end = self.domain[sign > 0]

        def is_enough(distance: Array) -> Array:
            there = z + sign * distance
            has_arrived = sign * (self.unit_derivatives(there)[0] - wanted) >= 0
            return has_arrived | (miss == 0) | ((sign * (there - end) >= 0) & (sign * end < FAR))

        enough = np.full(z.shape, np.inf)
        size = np.abs(z) + np.abs(z).mean()
        # At zero itself, a power of |z| shows no curvature, though it may have any amount.
        guess = np.fmin(miss / curvature, size * ((z != 0) | (curvature > 0))) + NOISE * size
        for stretch in _STRETCHES if self.is_smooth else ():
            enough = np.where(
                is_enough(stretch * guess), np.minimum(enough, stretch * guess), enough
            )
            if enough.max() < FAR:
                return enough
        short, far = np.full(z.shape, TINY), np.full(z.shape, FAR)
        for _ in range(_BISECTIONS):
            middle = halfway(short, far)
            is_reached = is_enough(middle)
            short, far = np.where(is_reached, short, middle), np.where(is_reached, middle, far)
        return np.where(far < FAR, far, np.inf)
