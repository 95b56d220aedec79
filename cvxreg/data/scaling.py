"""The centre and scale that a recipe gives a column."""

from __future__ import annotations

import numpy as np


def are_counts(weights: np.ndarray) -> bool:
    """Whether weights are whole numbers, and so stand for repeated rows."""
    return bool((weights == np.round(weights)).all())


def sample_size(weights: np.ndarray) -> float:
    """The number of rows, or of the observations that they stand for."""
    return float(weights.sum() if are_counts(weights) else len(weights))


def centre_and_scale(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted mean and standard deviation, with divisor n − 1. A constant has scale 1."""
    if values.min() == values.max():
        return float(values[0]), 1.0
    n, shares = sample_size(weights), weights / weights.sum()
    centre = shares @ values
    spread = np.abs(values - centre).max()  # divided out, so that the squares stay in range
    variance = shares @ ((values - centre) / spread) ** 2 * n / (n - 1)
    return float(centre), float(spread * np.sqrt(variance))
