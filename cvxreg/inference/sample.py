"""A design's rows as a sample of observations, which can be drawn from again."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from cvxreg.arrays import Array
from cvxreg.data import Dataset, Design
from cvxreg.data.matrices import take_rows
from cvxreg.data.scaling import are_counts
from cvxreg.driver.job import design_for
from cvxreg.program import Statement

#: Whole weights with a larger sum than this are not taken for counts.
MOST_OBSERVATIONS = 10**9 - 1


@dataclass(frozen=True, eq=False)
class Sample:
    """The coding is learned once, so a coefficient means the same in every resample."""

    design: Design
    #: How many observations each row stands for: its weight if all are whole, and else 1.
    counts: Array

    @classmethod
    def of(cls, statement: Statement, data: Dataset) -> Sample:
        design = design_for(statement, data)
        weights = np.ones(len(design.y)) if data.weights is None else data.weights[design.rows]
        is_counted = design.total_weight <= MOST_OBSERVATIONS and are_counts(weights)
        return cls(design, (weights if is_counted else np.ones(len(weights))).astype(np.int64))

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def resampled(self, generator: np.random.Generator) -> Design:
        """As many observations again, drawn with replacement."""
        return self._holding(generator.multinomial(self.size, self.counts / self.size))

    def halves(self, generator: np.random.Generator) -> tuple[Design, Design]:
        """The observations, split in two at random."""
        first = generator.multivariate_hypergeometric(self.counts, self.size // 2)
        return self._holding(first), self._holding(self.counts - first)

    def _holding(self, counts: Array) -> Design:
        design, rows = self.design, np.flatnonzero(counts)
        shares = (design.weights * counts / self.counts)[rows]
        X, weights = take_rows(design.X, rows), shares / shares.sum()
        return replace(
            design,
            X=X,
            y=design.y[rows],
            weights=weights,
            total_weight=design.total_weight * shares.sum(),
            offset=None if design.offset is None else design.offset[rows],
            rows=design.rows[rows],
            origin=design.origin[rows],
        )
