"""Each term written again, from its definition, sharing no code with cvxreg."""

import cvxpy as cp
import numpy as np

import cvxreg as cr


class InNumpy:
    """The few functions that the definitions use, on arrays."""

    abs, exp, sum, multiply, max = np.abs, np.exp, np.sum, np.multiply, np.max

    @staticmethod
    def pos(x):
        return np.maximum(x, 0)

    @staticmethod
    def logistic(x):
        return np.logaddexp(0, x)

    @staticmethod
    def huber(x, m):
        return np.where(np.abs(x) <= m, x * x, 2 * m * np.abs(x) - m * m)

    @staticmethod
    def norm2(x):
        return np.sqrt(np.sum(x * x))

    @staticmethod
    def dotsort(x, weights):
        return np.sort(x) @ np.sort(weights)


def _each(f):
    """The weighted mean of a function of the residual."""
    return lambda m, eta, y, w, unit: m.sum(m.multiply(w, f(m, y - eta, unit)))


# name: (degree in the units of y, cvxreg's term for a unit, the definition)
LOSSES = {
    "squared": (2, lambda u: cr.Squared(), _each(lambda m, r, u: r**2 / 2)),
    "absolute": (1, lambda u: cr.Absolute(), _each(lambda m, r, u: m.abs(r))),
    "quantile": (
        1,
        lambda u: cr.Quantile(0.2),
        _each(lambda m, r, u: 0.2 * m.pos(r) + 0.8 * m.pos(-r)),
    ),
    "huber": (2, lambda u: cr.Huber(0.7 * u), _each(lambda m, r, u: m.huber(r, 0.7 * u) / 2)),
    "expectile": (
        2,
        lambda u: cr.Expectile(0.8),
        _each(lambda m, r, u: 0.8 * m.pos(r) ** 2 + 0.2 * m.pos(-r) ** 2),
    ),
    "tube": (
        1,
        lambda u: cr.EpsilonInsensitive(0.3 * u),
        _each(lambda m, r, u: m.pos(m.abs(r) - 0.3 * u)),
    ),
    "hybrid": (
        1,
        lambda u: 0.7 * cr.Absolute() + 0.3 / u * cr.Squared(),
        _each(lambda m, r, u: 0.7 * m.abs(r) + 0.15 / u * r**2),
    ),
    "custom": (
        2,
        lambda u: cr.Loss(lambda r: 3 * cp.pos(r) ** 2 + cp.neg(r) ** 2),
        _each(lambda m, r, u: 3 * m.pos(r) ** 2 + m.pos(-r) ** 2),
    ),
    "custom-robust": (
        1,
        lambda u: cr.Loss(lambda r: cp.maximum(2 * r, -r)),
        _each(lambda m, r, u: 2 * m.pos(r) + m.pos(-r)),
    ),
    "root": (
        1,
        lambda u: cr.RootSquared(),
        lambda m, eta, y, w, u: m.norm2(m.multiply(np.sqrt(w), y - eta)),
    ),
    "chebyshev": (1, lambda u: cr.Chebyshev(), lambda m, eta, y, w, u: m.max(m.abs(y - eta))),
    "logistic": (
        0,
        lambda u: cr.Logistic(),
        lambda m, eta, y, w, u: m.sum(m.multiply(w, m.logistic(m.multiply(1 - 2 * y, eta)))),
    ),
    "hinge": (
        0,
        lambda u: cr.Hinge(),
        lambda m, eta, y, w, u: m.sum(m.multiply(w, m.pos(1 - m.multiply(2 * y - 1, eta)))),
    ),
    "poisson": (
        0,
        lambda u: cr.Poisson(),
        lambda m, eta, y, w, u: m.sum(m.multiply(w, m.exp(eta) - m.multiply(y, eta))),
    ),
}
ROBUST = ("absolute", "quantile", "huber", "tube", "custom-robust")


def _steps(b, order):
    for _ in range(order):
        b = b[1:] - b[:-1] if b.shape[0] > 1 else 0 * b
    return b


def _groups(m, b):
    parts = [b[start : start + 3] for start in range(0, b.shape[0], 3)]
    return sum(np.sqrt(part.shape[0]) * m.norm2(part) for part in parts)


def _uneven(p):
    return np.resize([1.0, 0.0, 3.0, 0.5], p)


def _sorted(p):
    return np.linspace(2, 1, p)


# name: (degree in the coefficients, cvxreg's term for p columns and a size, the definition)
PENALTIES = {
    "l1": (1, lambda p, s: cr.L1(), lambda m, b, s: m.sum(m.abs(b))),
    "weighted": (1, lambda p, s: cr.L1(_uneven(p)), lambda m, b, s: _uneven(b.shape[0]) @ m.abs(b)),
    "ridge": (2, lambda p, s: cr.Ridge(), lambda m, b, s: m.sum(b**2) / 2),
    "elastic": (
        1,
        lambda p, s: cr.L1() + 1 / s * cr.Ridge(),
        lambda m, b, s: m.sum(m.abs(b) + b**2 / (2 * s)),
    ),
    "group": (1, lambda p, s: cr.GroupL2(np.arange(p) // 3), lambda m, b, s: _groups(m, b)),
    "sparse-group": (
        1,
        lambda p, s: cr.GroupL2(np.arange(p) // 3) + cr.L1(),
        lambda m, b, s: _groups(m, b) + m.sum(m.abs(b)),
    ),
    "fused": (
        1,
        lambda p, s: cr.Fused() + 0.3 * cr.L1(),
        lambda m, b, s: m.sum(m.abs(_steps(b, 1))) + 0.3 * m.sum(m.abs(b)),
    ),
    "trend": (1, lambda p, s: cr.Fused(2), lambda m, b, s: m.sum(m.abs(_steps(b, 2)))),
    "slope": (
        1,
        lambda p, s: cr.Slope(_sorted(p)),
        lambda m, b, s: m.dotsort(m.abs(b), _sorted(b.shape[0])),
    ),
    "linf": (1, lambda p, s: cr.LInf(), lambda m, b, s: m.max(m.abs(b))),
    "custom": (
        1,
        lambda p, s: cr.Penalty(lambda b: cp.norm1(b) + cp.sum(cp.pos(b))),
        lambda m, b, s: m.sum(m.abs(b) + m.pos(b)),
    ),
}
SYMMETRIC = ("l1", "ridge", "elastic", "slope", "linf", "custom")

# name: (cvxreg's constraints for a size, expressions that must not be positive)
CONSTRAINTS = {
    "none": (lambda s: [], lambda m, b, s: []),
    "non-negative": (lambda s: [cr.NonNegative()], lambda m, b, s: [-b]),
    "box": (lambda s: [cr.Box(-0.5 * s, s)], lambda m, b, s: [b - s, -0.5 * s - b]),
    "sum-zero": (lambda s: [cr.SumTo(0)], lambda m, b, s: [m.sum(b), -m.sum(b)]),
    "simplex": (
        lambda s: [cr.SumTo(s), cr.NonNegative()],
        lambda m, b, s: [m.sum(b) - s, s - m.sum(b), -b],
    ),
    "monotone": (lambda s: [cr.Monotone()], lambda m, b, s: [-_steps(b, 1)]),
    "custom": (
        lambda s: [cr.Constraint(lambda b: cp.norm2(b) <= s)],
        lambda m, b, s: [m.norm2(b) - s],
    ),
}
