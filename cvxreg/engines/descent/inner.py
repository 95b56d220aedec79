"""Minimise a quadratic plus the penalty: coordinate descent, with two ways to hurry it.

Every few passes, Anderson's method extrapolates from them. Once the passes have cost as much as
a factorisation would, Newton's method on the support takes a turn, which ends any zigzag.
"""

from __future__ import annotations

import numpy as np

from cvxreg.arrays import Array, LazyModule, divide, linalg
from cvxreg.engines.descent.layout import Penalty
from cvxreg.engines.descent.quadratic import Quadratic, kernel
from cvxreg.engines.newton import newton_step

iterative = LazyModule("scipy.sparse.linalg")

_PASSES = 6
_MOST_ROUNDS = 400
#: The interpreter's cost for one round, in multiply-adds.
_OVERHEAD = 3e5


class Inner:
    """One minimisation, from θ with the given state."""

    def __init__(self, quadratic: Quadratic, penalty: Penalty, theta: Array, state: Array) -> None:
        self.quadratic, self.penalty = quadratic, penalty
        self.theta, self.state = theta, state.copy()
        self.passes = 0

    def minimise(self, tolerances: Array, most_rounds: int = _MOST_ROUNDS) -> bool:
        """Until no variable's gradient is off by more than its tolerance."""
        q, spent = self.quadratic, 0.0
        trail = np.empty((_PASSES + 1, len(self.theta)))
        for _ in range(most_rounds):
            trail[0] = self.theta
            arrays = q.members, q.weights, q.gram, q.steps, self.penalty, tolerances
            last = kernel.sweep(q.columns, *arrays, self.state, trail)
            self.theta, self.passes = trail[last or -1].copy(), self.passes + (last or _PASSES)
            if last:
                self._balance_free()
                return True
            spent += _PASSES * q.pass_cost + _OVERHEAD
            if spent < self._newton_cost():
                self._extrapolate(trail)
            else:
                spent = 0.0
                self._newton()
        return False

    def _newton_cost(self) -> float:
        if self.quadratic.has_gram:
            return np.count_nonzero(self.theta) ** 3 / 8 + 1.5 * _OVERHEAD
        return 60 * (self.quadratic.pass_cost + _OVERHEAD / 4)

    def _accept(self, theta: Array) -> bool:
        """Move to θ if it is lower."""
        step = theta - self.theta
        state = self.quadratic.moved(self.state, step)
        rise = (self.penalty.values(theta) - self.penalty.values(self.theta)).sum()
        if not rise + self.quadratic.change(self.state, state, step) < 0:
            return False
        self.theta, self.state = theta, state
        return True

    def _limits(self) -> tuple[Array, Array]:
        """The bounds, and zero for a variable with a kink there: within them, the penalty is smooth."""
        p, is_kinked = self.penalty, self.penalty.left < self.penalty.right
        lower = np.where(is_kinked & (self.theta >= 0), np.maximum(p.lower, 0), p.lower)
        return lower, np.where(is_kinked & (self.theta <= 0), np.minimum(p.upper, 0), p.upper)

    def _extrapolate(self, trail: Array) -> None:
        moves = np.diff(trail, axis=0)
        _, weights, failed = linalg.lapack.dposv(moves @ moves.T, np.ones(len(moves)))
        if not failed and weights.sum() > 0:
            self._accept(np.clip(weights / weights.sum() @ trail[1:], *self._limits()))

    def _newton(self) -> None:
        """Step on the support. Each variable that this takes to zero leaves it, and the rest go on."""
        for _ in range(8):
            lower, upper = self._limits()
            is_loose = (lower < self.theta) & (self.theta < upper)
            if self.penalty.weight:
                is_loose &= (self.penalty.scales == 0) | (self.penalty.norms(self.theta) > 0)
            step, flat = self._direction(np.flatnonzero(is_loose))
            if flat is None and self._accept(np.clip(self.theta + step, lower, upper)):
                return
            step = step if flat is None else flat
            room = divide(np.where(step > 0, upper, lower) - self.theta, step, np.inf).min()
            length = min(room * (1 + 1e-12), 1.0 if flat is None else np.inf)
            if not np.isfinite(length):
                return
            if not self._accept(np.clip(self.theta + length * step, lower, upper)):
                any(self._accept(self.theta + length / 4**k * step) for k in range(1, 5))
                return

    def _balance_free(self) -> None:
        """Zero the gradient of the unpenalised variables, as a proof of optimality needs."""
        p = self.penalty
        free = np.flatnonzero(p.is_free & (p.lower < self.theta) & (self.theta < p.upper))
        if len(free):
            theta = np.clip(self.theta + self._direction(free)[0], p.lower, p.upper)
            self.theta, self.state = theta, self.quadratic.moved(self.state, theta - self.theta)

    def _direction(self, loose: Array) -> tuple[Array, Array | None]:
        """Newton's step for these variables, and a flat direction that falls, if there is one."""
        q, step = self.quadratic, np.zeros(len(self.theta))
        if not len(loose):
            return step, None
        p = Penalty(*(field[loose] for field in self.penalty[:-1]), self.penalty.weight)  # type: ignore[call-arg,arg-type,index]
        theta = self.theta[loose]
        slopes = np.where(theta > 0, p.right, p.left) + p.ridge * theta
        bends, spokes = p.ridge, np.zeros(len(loose))
        if p.weight:
            # The Hessian of a group's norm is diagonal, less the outer product of one vector.
            norms = p.norms(p.scales * theta)
            tension = p.weight * divide(p.scales**2, norms)
            slopes, bends = slopes + tension * theta, bends + tension
            spokes = tension * theta / np.sqrt(np.where(norms > 0, p.weight * norms, 1.0))
        smooth = (
            self.state[loose]
            if q.has_gram
            else kernel.adjoint(q.columns, q.members[loose], self.state)
        )
        gradient, sizes = smooth + slopes, q.diagonal[loose] + bends
        flat = None
        if len(loose) == 1:
            step[loose] = -gradient / (sizes - spokes**2)
        elif q.has_gram:
            hessian = q.gram.take(loose, axis=0).take(loose, axis=1)
            hessian.flat[:: len(loose) + 1] += bends
            if p.weight:
                hessian -= np.outer(spokes, spokes) * (p.labels == p.labels[:, None])
            noise = 1e-11 * (np.abs(slopes) + np.abs(gradient).max()) + np.where(
                slopes == 0, np.abs(gradient), 0
            )
            step[loose], flat = newton_step(hessian, sizes, gradient, noise)
        else:
            step[loose] = self._conjugate_gradients(loose, p.labels, gradient, sizes, bends, spokes)
        if flat is None:
            return step, None
        return step, np.bincount(loose, flat, len(step))

    def _conjugate_gradients(
        self,
        loose: Array,
        labels: Array,
        gradient: Array,
        sizes: Array,
        bends: Array,
        spokes: Array,
    ) -> Array:
        q, units = self.quadratic, 1 / np.sqrt(sizes)
        members, runs = q.members[loose], np.unique(labels, return_inverse=True)[1]

        def product(scaled: Array) -> Array:
            x = units * scaled
            rows = q.weights * kernel.apply(q.columns, members, x, len(q.weights))
            penalty = bends * x - spokes * np.bincount(runs, spokes * x)[runs]
            return units * (kernel.adjoint(q.columns, members, rows) + penalty) + 1e-12 * scaled

        hessian = iterative.LinearOperator((len(loose),) * 2, product, dtype=float)
        return -units * iterative.cg(hessian, units * gradient, rtol=1e-8, maxiter=500)[0]
