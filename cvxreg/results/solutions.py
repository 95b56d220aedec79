"""A table of certified solutions, one a row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxreg.arrays import Array


@dataclass(frozen=True, eq=False)
class Solutions:
    """Everything that differs from one point of a path to the next."""

    values: Array
    coefs: Array
    intercepts: Array
    objectives: Array
    gaps: Array
    violations: Array
    independent: Array
    iterations: Array
    solvers: Array
    #: The wall time of the stack that each point came in, shared equally.
    seconds: Array
    #: An engine's record of its progress at each point, or None.
    histories: Array
    #: One array for each constraint.
    multipliers: tuple[Array, ...]

    @classmethod
    def combine(
        cls, tables: Sequence[Solutions], how: Callable[[Sequence[Array]], Array]
    ) -> Solutions:
        """The table whose each column is ``how`` of that column of the tables."""
        *columns, multipliers = zip(*(vars(table).values() for table in tables), strict=True)
        return cls(*map(how, columns), tuple(map(how, zip(*multipliers, strict=True))))  # type: ignore[call-arg,arg-type]

    @classmethod
    def join(cls, tables: Sequence[Solutions]) -> Solutions:
        return tables[0] if len(tables) == 1 else cls.combine(tables, np.concatenate)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Any) -> Solutions:
        return self.combine([self], lambda columns: columns[0][rows])
