"""The least that a budget can be, which tells at once whether a bound is out of reach."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvxreg.arrays import Array
from cvxreg.certificate.primal import Primal
from cvxreg.driver.solver import Solver
from cvxreg.errors import Infeasible, NotConverged, Unbounded
from cvxreg.params import substitute
from cvxreg.program import Program

#: A bound this little below the least spend, relatively, is left for the engines to try.
_DOUBT = 1e-7


class Cheapest:
    """Solves for the least spend of a program's one budget once, and only if it is in doubt."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._least: _Least | None = None
        constraints = [
            b for b in program.blocks if b.constraint is not None or b.function.is_constraint
        ]
        self._spending = None
        if len(program.bounds) == 1 and not any(
            b.is_swept or b.function.varies for b in constraints
        ):
            (self._index,) = program.bounds
            moved = (
                replace(b, constraint=None) if b.constraint == self._index else b
                for b in constraints
            )
            self._spending = program.having(tuple(moved), {})

    def require_reachable(self, values: Array) -> None:
        """Raise Infeasible if the bound at any of these values is proved to be too low."""
        if (spending := self._spending) is None:
            return
        program, origin = self.program, spending.origin[None]
        bound = np.min(substitute(program.bounds[self._index], {program.parameter or "": values}))
        if spending.total(origin) <= bound and not spending.breaches(origin).any():
            return
        self._least = least = self._least or _Least.of(spending)
        if bound < least.proved:
            own, others = program.labels[self._index], list(program.labels)
            others.remove(own)
            own += f" = {bound:.12g}" * (not own.endswith(f"{bound:.12g}"))
            raise Infeasible(
                f"No coefficients satisfy {' together with '.join([own, *others])}. "
                f"The least that the bound can be is {least.found:.8g}."
            )


class _Least(NamedTuple):
    found: float
    proved: float

    @classmethod
    def of(cls, spending: Program) -> _Least:
        try:
            (solved,) = Solver(spending).sweep(np.zeros(1))
        except (Infeasible, Unbounded, NotConverged):
            return cls(-np.inf, -np.inf)
        found, gap = solved.verdicts.objectives.item(), solved.verdicts.gaps.item()
        floor = Primal(spending, solved.points.theta).resolution().item()
        return cls(found, found - (gap + _DOUBT) * max(abs(found), floor))
