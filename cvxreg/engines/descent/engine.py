"""Newton's method on a growing working set, along a path.

Three sets nest. Members have been active, and are all that the inner solver sees. Candidates are
nearly active, and are checked at every step. All the rest are checked once a round.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from cvxreg.arrays import Array, divide
from cvxreg.engines import screening
from cvxreg.engines.base import Engine, Settings, stack_height
from cvxreg.engines.descent.inner import Inner
from cvxreg.engines.descent.layout import Columns, Groups, Penalty
from cvxreg.engines.descent.quadratic import Quadratic, kernel
from cvxreg.program import Points, Program, Selection

_MOST_STEPS = 200
_FEWEST_ADMITTED = 20


class Descent(Engine):
    """Starts each value from an extrapolation of the two before it."""

    name = "descent"

    @classmethod
    def declines(cls, program: Program, typical: float) -> str | None:
        fixed = program.at(typical)
        if not fixed.losses:
            return "it needs a loss"
        for block in fixed.losses:
            if not block.function.is_smooth:
                return f"it takes smooth losses with known derivatives, not {block.label}"
        others = [block for block in fixed.coupled.values() if not block.on_rows]
        for block in others:
            if block.function.group_starts is None or not isinstance(block.operator, Selection):
                return f"{block.label} is not L1, ridge, a bound or a group norm"
            if not block.operator.is_disjoint or len(others) > 1:
                return "its groups cannot overlap"
            bounds = np.array(fixed.bounds_only.full(fixed.width)[3:])[:, block.operator.columns]
            if (np.isfinite(bounds) & (bounds != 0)).any():
                return "it takes no bound but a sign on a group"
        return None

    def __init__(self, program: Program, settings: Settings) -> None:
        super().__init__(program, settings)
        self.columns = Columns.of(program.losses[0].operator.entries)
        self.height = program.losses[0].operator.shape[0]
        self.groups = Groups(program)
        self._is_exact = all(
            not (b.is_swept or b.function.varies) and b.function.is_quadratic
            for b in program.losses
        )
        self._aim = settings.aim * (1e-3 if settings.is_careful else 1.0)
        self._restart()

    def _restart(self) -> None:
        self.members, self.theta = np.empty(0, dtype=np.intp), np.empty(0)
        self.is_member = np.zeros(self.program.width, dtype=bool)
        self.quadratic: Quadratic | None = None
        #: The last values solved, with θ on the members of the time.
        self._past: list[tuple[float, Array]] = []
        self._strain: Array | None = None
        self._damping, self._is_damped, self._work_since_bent = 1.0, False, 0.0

    def trace(self, values: Array) -> Iterator[Points]:
        start, most = 0, stack_height(self.program)
        while start < len(values):
            if not self.settings.warm_start:
                self._restart()
                most = 1
            is_near = np.abs(values[start : start + most] - values[start]) <= (
                1 - screening.ROUND
            ) * abs(values[start])
            count = max(int(np.append(is_near, False).argmin()), 1)
            with np.errstate(over="ignore", invalid="ignore"):
                points = self._round(values[start : start + count])
            if points is None:
                self._restart()
                yield from (
                    Points.failed(v, self.program.width) for v in values[start : start + count]
                )
            else:
                yield points
            start += count

    def _round(self, values: Array) -> Points | None:
        """Solve these values on the candidates, and again with more if any other turns out strained."""
        first, last = self.program.at(values[0]), self.program.at(values[-1])
        if self._strain is None:
            self._admit(self.groups.listed(self.groups.whole(first.origin != 0)))
            self.theta = first.origin[self.members]
            self._strain = self._strains(first, self._derivatives(first, self._predictor())[0])
        is_candidate = self.groups.whole(
            screening.shortlist(self._strain, self.is_member) | self.settings.is_careful
        )
        past, steps = self._past, np.zeros(len(values), dtype=int)
        while True:
            theta, duals = np.zeros((len(values), self.program.width)), []
            for k, value in enumerate(values):
                if (solved := self._solve(value, is_candidate)) is None:
                    return None
                steps[k] += solved[0]
                theta[k, self.members] = self.theta
                duals.append(solved[1])
            if not is_candidate.all():
                self._strain = self._strains(last, sum(duals[-1].values()))
            if not (
                self._strain[~is_candidate] > (screening.MARGIN if len(values) > 1 else 1)
            ).any():
                stacked = {i: np.array([dual[i] for dual in duals]) for i in duals[0]}
                return Points(values, theta, steps, stacked)
            is_candidate |= self.groups.whole(
                screening.shortlist(np.where(is_candidate, 0, self._strain), self.is_member)
            )
            self._past = past if len(values) > 1 else []

    def _strains(self, fixed: Program, slopes: Array) -> Array:
        order, strain = self.groups.order, np.empty(self.program.width)
        pull = -kernel.adjoint(self.columns, order, slopes)
        strain[order] = self.groups.penalty(fixed, order).strains(pull)
        return strain

    def _admit(self, new: Array) -> None:
        self.members, self.is_member[new] = np.concatenate([self.members, new]), True
        self.theta = np.concatenate([self.theta, np.zeros(len(new))])
        if self.quadratic and len(new):
            self.quadratic.admit(new, self.groups.labels[new])

    def _predictor(self) -> Array:
        return kernel.apply(self.columns, self.members, self.theta, self.height)

    def _derivatives(
        self, fixed: Program, fitted: Array
    ) -> tuple[Array, dict[int, tuple[Array, Any]]]:
        """The loss's slope in each row; and each block's slopes and curvatures."""
        parts = {}
        for i, block in fixed.coupled.items():
            if block.on_rows:
                slope, curvature = block.function.derivatives(fitted - block.target)  # type: ignore[attr-defined]
                parts[i] = (
                    (slope, curvature)
                    if block.weight == 1
                    else (block.weight * slope, block.weight * curvature)
                )
        first, *others = (slope for slope, _ in parts.values())
        return sum(others, first), parts

    def _loss(self, fixed: Program, fitted: Array) -> Array:
        """The loss in each row."""
        return sum(b.weight * b.function.values((fitted - b.target)[None])[0] for b in fixed.losses)  # type: ignore[return-value]

    def _extrapolate(self, value: float, penalty: Penalty) -> None:
        """Continue the line through the last two solutions, stopping any coefficient at zero."""
        if not self._past:
            return
        (older, before), (newer, theta) = self._past[0], self._past[-1]
        self.theta = np.zeros(len(self.members))
        self.theta[: len(theta)] = theta
        if older != newer and 0 < (ahead := (value - newer) / (newer - older)) <= 2:
            guess = (1 + ahead) * self.theta
            guess[: len(before)] -= ahead * before
            self.theta = np.where(guess * self.theta > 0, guess, 0.0)
        self.theta = np.clip(self.theta, penalty.lower, penalty.upper)

    def _solve(self, value: float, is_candidate: Array) -> tuple[int, dict[int, Array]] | None:
        """The passes that it took and the loss's subgradients, or None if it stalls."""
        fixed = self.program.at(value)
        penalty = self.groups.penalty(fixed, self.members)
        self._extrapolate(value, penalty)
        fitted, passes, decrement = self._predictor(), 0, np.inf
        duals: dict[int, Array] | None = None
        for _ in range(_MOST_STEPS):
            if duals is None:
                slopes, parts = self._derivatives(fixed, fitted)
            else:
                slopes = sum(duals.values())  # type: ignore[assignment]
            if self._admit_strained(fixed, is_candidate, slopes):
                penalty = self.groups.penalty(fixed, self.members)
                if duals is not None:
                    slopes, parts = self._derivatives(fixed, fitted)
            elif duals is not None:
                self._past = [*self._past[-1:], (value, self.theta)]
                return passes, duals
            losses = self._loss(fixed, fitted)
            size = abs(losses.sum() + penalty.values(self.theta).sum() - fixed.least) + 1e-300
            quadratic = self._bent(fixed, parts, fitted)
            state = (
                kernel.adjoint(self.columns, self.members, slopes) if quadratic.has_gram else slopes
            )
            inner = Inner(quadratic, penalty, self.theta, state)
            is_solved = inner.minimise(
                self._tolerances(penalty, size), *(() if self._is_exact else (40,))
            )
            passes += inner.passes
            step = inner.theta - self.theta
            change = quadratic.rows(step)
            if not np.isfinite(change).all() or (self._is_exact and not is_solved):
                return None

            previous, decrement = decrement, float(quadratic.weights @ change**2)
            is_done = self._is_exact or (
                is_solved and decrement <= 1e-4 * self._aim * size and not self._is_damped
            )
            length = (
                1.0
                if is_done
                else self._backtrack(fixed, penalty, fitted, losses, slopes, step, change)
            )
            self._work_since_bent += np.inf if length < 1 or decrement > 0.01 * previous else 1
            self.theta = inner.theta if length == 1 else self.theta + length * step
            fitted = fitted + length * change
            duals = (
                {i: u + self._curvatures[i] * change for i, (u, _) in parts.items()}
                if is_done
                else None
            )
        return None

    def _admit_strained(self, fixed: Program, is_candidate: Array, slopes: Array) -> bool:
        """Admit the candidates that most want to move, at most doubling the members."""
        waiting = self.groups.listed(is_candidate & ~self.is_member)
        if not len(waiting):
            return False
        strain = self.groups.penalty(fixed, waiting).strains(
            -kernel.adjoint(self.columns, waiting, slopes)
        )
        is_admitted, most = strain > 1, _FEWEST_ADMITTED + len(self.members)
        if np.count_nonzero(is_admitted) > most:
            is_admitted = strain >= np.partition(strain, -most)[-most]
        self._admit(waiting[is_admitted])
        return bool(is_admitted.any())

    def _bent(
        self, fixed: Program, parts: dict[int, tuple[Array, Any]], fitted: Array
    ) -> Quadratic:
        """The curvature: the old one, until the steps taken with it have cost as much as a new one."""
        cost = len(self.members) / 40 if self.quadratic and self.quadratic.has_gram else 0
        if self.quadratic and (
            self._is_exact or (self._work_since_bent < cost and not self._is_damped)
        ):
            return self.quadratic
        self._curvatures = {
            i: np.broadcast_to(curvature, self.height) for i, (_, curvature) in parts.items()
        }
        weights = sum(self._curvatures.values(), np.zeros(self.height))
        # A loss with straight tails has no curvature there, so lend it some until steps are safe.
        self._is_damped = bool(
            self._damping and not weights.all() and fixed.losses[0].function.boxes
        )
        if self._is_damped:
            secants = sum(
                divide(np.abs(u), np.abs(fitted - fixed.blocks[i].target))
                for i, (u, _) in parts.items()
            )
            weights = np.where(weights > 0, weights, self._damping * secants)
        self.quadratic, self._work_since_bent = Quadratic(self.columns, weights), 0.0
        if len(self.members):
            self.quadratic.admit(self.members, self.groups.labels[self.members])
        return self.quadratic

    def _tolerances(self, penalty: Penalty, size: float) -> Array:
        """How far each gradient may be off, for a duality gap well inside the aim."""
        slopes = np.minimum(-penalty.left, penalty.right) + penalty.weight * penalty.scales
        share = self._aim * size / max(len(slopes), 1)
        tolerances = np.maximum(0.1 * self._aim * slopes, 1e-3 * np.sqrt(share * penalty.ridge))
        scale = np.sqrt(size * self.quadratic.diagonal)  # type: ignore[union-attr]
        free = tolerances[tolerances > 0].min(initial=1e-3 * self._aim * scale.max(initial=0))
        return np.maximum(
            np.where(tolerances > 0, tolerances, free),
            1e-14 * scale + 1e-15 * np.abs(self.theta).max(initial=0) * self.quadratic.diagonal,
        )  # type: ignore[union-attr]

    def _backtrack(
        self,
        fixed: Program,
        penalty: Penalty,
        fitted: Array,
        losses: Array,
        slopes: Array,
        step: Array,
        change: Array,
    ) -> float:
        """The longest halving of a step that gains a fair share of what the model promised."""
        before = penalty.values(self.theta)
        promised = slopes @ change + (penalty.values(self.theta + step) - before).sum()
        noise = 1e-14 * np.abs(losses).sum()
        for length in 0.5 ** np.arange(60):
            rise = (self._loss(fixed, fitted + length * change) - losses).sum()
            if (
                rise + (penalty.values(self.theta + length * step) - before).sum()
                <= 1e-3 * length * promised + noise
            ):
                break
        relaxed = self._damping / 30 if self._damping > 1e-3 else 0.0
        self._damping = relaxed if length > 0.3 else min(max(30 * self._damping, 1e-2), 1.0)
        return length
