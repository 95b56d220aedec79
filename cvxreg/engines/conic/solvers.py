"""How to drive each of CVXPY's solvers, and how far to believe it."""

from __future__ import annotations

import contextlib
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from cvxreg.arrays import LOCK, cp
from cvxreg.errors import ModelError


class Profile(NamedTuple):
    """A solver's options. All are passed on every call, since a warm solver keeps old ones."""

    options: Mapping[str, Any]
    #: What changes on later attempts, in rotation.
    retries: Sequence[Mapping[str, Any]]
    #: The relative error in the objective that it typically leaves.
    accuracy: float
    is_better_warm: bool = True
    #: What changes when a sweep moves only the objective, so that each start is feasible.
    from_feasible: Mapping[str, Any] = MappingProxyType({})


_TIGHT = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}
_FEASIBLE = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
_PRIMAL = 4
_REFINED = {f"iterative_refinement_{name}tol": 1e-15 for name in ("abs", "rel")}
_CLARABEL_RETRIES = (
    {"max_step_fraction": 0.9},
    {"static_regularization_constant": 1e-10, "iterative_refinement_max_iter": 30, **_REFINED},
    {"static_regularization_constant": 1e-12},
    {"max_step_fraction": 0.7},
)
PROFILES = {
    "osqp": Profile(
        {"eps_abs": 1e-7, "eps_rel": 1e-7, "polishing": True, "max_iter": 20_000},
        [{"eps_abs": 1e-10, "eps_rel": 1e-10, "max_iter": 200_000}],
        1e-12,
    ),
    "clarabel": Profile(_TIGHT | {"accept_unknown": True}, _CLARABEL_RETRIES, 1e-10, False),
    "scs": Profile({"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iters": 50_000}, [{}], 1e-9),
    # Its quadratic solver can cycle for ever.
    "highs": Profile(
        _FEASIBLE | {"qp_iteration_limit": 50_000},
        [{"time_limit": 60.0}],
        1e-13,
        True,
        {"simplex_strategy": _PRIMAL},
    ),
}
OTHER = Profile({}, [{}], 1e-8)


class Outcome(NamedTuple):
    status: str
    iterations: int = 0
    #: A lower bound on the optimum, where the solver shows its working.
    bound: float | None = None
    #: How much lower the bound is for each unit, past the first, that the optimum is away.
    tilt: float = 0.0

    @property
    def has_point(self) -> bool:
        return self.status in cp.settings.SOLUTION_PRESENT


class _Muffled(io.TextIOBase):
    """Drops what this thread prints, and passes on what others do."""

    def __init__(self) -> None:
        self.stream, self.thread = sys.stdout, threading.get_ident()

    def write(self, text: str) -> int:
        return len(text) if threading.get_ident() == self.thread else self.stream.write(text)


@contextlib.contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """SCS forgets a Ctrl-C that comes while it factorises, so hold it until the solve ends."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def solve(problem: Any, solver: str, options: dict[str, Any], warm: bool) -> Outcome:
    """Solve without warnings or printing, and leave the values in the problem's variables."""
    with LOCK, warnings.catch_warnings():
        # The certificate judges the term as written, so CVXPY's approximations need no remark.
        warnings.filterwarnings("ignore", ".*approximated")
        try:
            data, chain, inverse = problem.get_problem_data(
                solver.upper(), enforce_dpp=True, solver_opts=dict(options)
            )
        except cp.SolverError:
            raise ModelError(
                f"solver={solver!r} cannot express this problem's cones. Try solver='cvxpy'."
            ) from None
    try:
        with contextlib.ExitStack() as stack:
            if solver in ("osqp", "scs"):
                stack.enter_context(LOCK)
                stack.enter_context(contextlib.redirect_stdout(_Muffled()))
            if solver == "scs" and os.name == "posix":
                stack.enter_context(_ctrl_c_deferred())
            raw = chain.solve_via_data(problem, data, warm, False, dict(options))
    except cp.SolverError:
        return Outcome("solver_error")
    if _was_interrupted(solver, raw):
        raise KeyboardInterrupt
    with np.errstate(all="ignore"):
        solution = chain.invert(raw, inverse)
        outcome = Outcome(solution.status, solution.attr.get("num_iters") or 0)
        if not outcome.has_point:
            return outcome
        problem.unpack(solution)
        if solver not in ("clarabel", "scs"):
            return outcome
        x, y = (raw["x"], raw["y"]) if solver == "scs" else (np.array(raw.x), np.array(raw.z))
        gap, tilt = _cone_gap(data, x, y)
        return outcome._replace(bound=solution.opt_val - gap, tilt=tilt)


def _was_interrupted(solver: str, raw: Any) -> bool:
    """OSQP and SCS catch Ctrl-C themselves, and report it as one more failure."""
    if solver == "scs":
        return "interrupted" in raw["info"]["status"]
    return solver == "osqp" and "interrupted" in raw.info.status


def _cone_gap(data: Mapping[str, Any], x: Any, y: Any) -> tuple[float, float]:
    """The duality gap plus what the dual's residual could hide, and the size of that residual."""
    gradient = data["c"] + (data["P"] @ x if "P" in data else 0.0)
    residual = np.abs(gradient + data["A"].T @ y)
    return max(gradient @ x + data["b"] @ y, 0.0) + residual @ (np.abs(x) + 1), residual.sum()
