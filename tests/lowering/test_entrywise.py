"""Random convex expressions, lowered, against CVXPY's own evaluation of them."""

import cvxpy as cp
import numpy as np
import pytest

import cvxreg as cr
from cvxreg.lowering import lower_term
from stress.expressions import non_negative
from stress.libraries import InCvxpy

SIZE = 7
NAMED = {
    "exp": lambda z, c: cp.exp(-z) + cp.multiply(c, z),
    "log": lambda z, c: -cp.log(z + 4) + cp.multiply(c, z),
    "log1p": lambda z, c: -cp.log1p(z / 4) + z**2,
    "inv_pos": lambda z, c: cp.inv_pos(4 - z) - cp.multiply(c, z),
    "sqrt": lambda z, c: -cp.sqrt(z + 4) + cp.abs(z),
    "cube": lambda z, c: cp.power(z + 4, 3),
    "fourth": lambda z, c: cp.power(z - c, 4),
    "entr": lambda z, c: -cp.entr(z + 4),
    "xexp": lambda z, c: cp.xexp(cp.abs(z)),
    "kl_div": lambda z, c: cp.kl_div(c, z + 4),
    "rel_entr": lambda z, c: cp.rel_entr(z + 4, 4 - z),
    "barrier": lambda z, c: -cp.log(16 - cp.square(z)),
    "scalene": lambda z, c: cp.scalene(z - c, 1, 3),
    "minimum": lambda z, c: -cp.minimum(z, c, 1 - z),
    "loggamma": lambda z, c: cp.loggamma(z + 4),
    "log_normcdf": lambda z, c: -cp.log_normcdf(z),
    "tweedie": lambda z, c: 2 * cp.exp(z / 2) + 2 * cp.multiply(c, cp.exp(-z / 2)),
    "poisson": lambda z, c: cp.exp(z) - cp.multiply(c, z),
    "logistic": lambda z, c: cp.logistic(cp.multiply(np.sign(c - 1), z)),
    "squared hinge": lambda z, c: cp.pos(1 - cp.multiply(c - 1, z)) ** 2,
    "berhu": lambda z, c: cp.abs(z) + cp.square(cp.pos(cp.abs(z) - c)) / 2,
}


def drawn(seed):
    f = non_negative(np.random.default_rng(seed), seed % 3)
    return lambda z, c: f(InCvxpy, cp.multiply(c, z) - c**2 if seed % 2 else z)


FUNCTIONS = NAMED | {f"seed {seed}": drawn(seed) for seed in range(45)}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_value_slope_prox_and_conjugate(name):
    f, rng = FUNCTIONS[name], np.random.default_rng(0)
    constants, z = rng.uniform(0.3, 2, SIZE), rng.uniform(-2, 2, SIZE)
    lowered = lower_term(cr.Loss(lambda eta, y: f(eta, y)), np.ones(SIZE), (constants,))
    (atom, operand, *_), *domain = lowered.summands
    assert atom.is_entrywise and not lowered.variables and all(s.atom.is_constraint for s in domain)
    shift = operand.offset

    def truth(at):
        return f(cp.Constant(at), constants).value

    assert atom.values(z + shift) == pytest.approx(truth(z), rel=1e-11, abs=1e-11)
    slope = atom.derivatives(z + shift)[0]
    assert slope == pytest.approx((truth(z + 1e-6) - truth(z - 1e-6)) / 2e-6, rel=1e-5, abs=1e-6)

    x, step = cp.Variable(SIZE), 0.7
    total = cp.sum(f(x, constants))
    envelope = cp.Problem(cp.Minimize(total + cp.sum_squares(x - z) / (2 * step))).solve("CLARABEL")
    prox = atom.prox(z + shift, step) - shift
    assert truth(prox).sum() + (prox - z) @ (prox - z) / (2 * step) == pytest.approx(
        envelope, abs=2e-6
    )
    u = atom.envelope(z + shift, step)[0]
    assert u == pytest.approx((z - prox) / step, abs=1e-9)

    # Halfway between two subgradients, so at kinks and on curves alike.
    u = (u + slope) / 2
    supremum = cp.Problem(cp.Maximize(u @ x - total)).solve("CLARABEL")
    assert atom.conjugates(u).sum() - np.sum(u * shift) == pytest.approx(
        supremum, rel=1e-6, abs=2e-6
    )
    gap = truth(z).sum() + supremum - u @ z
    bound = atom.gaps((z + shift)[None], u[None], 0.0, 0.0).sum()
    assert gap - 1e-5 <= bound < np.inf


@pytest.mark.parametrize("size", [1.198941742707445e-07, 0.37, 1.0, 4.1e5])
def test_a_function_is_definite_only_if_it_rises_on_both_sides_of_its_least_point(size):
    def is_definite(f):
        penalty = cr.Penalty(lambda b: size * cp.sum(f(b / size - 0.7)))
        (summand,) = lower_term(penalty, np.full(3, size)).summands
        return summand.atom.is_definite

    assert is_definite(cp.abs)
    assert is_definite(lambda z: cp.huber(z, 1.3))
    assert is_definite(lambda z: cp.pos(z) ** 2 + 3 * cp.neg(z) ** 2)
    assert not is_definite(lambda z: cp.pos(z) ** 2)
    for width in np.linspace(0.1, 2, 20):
        assert not is_definite(lambda z, width=width: cp.pos(cp.abs(z) - width) ** 2)
