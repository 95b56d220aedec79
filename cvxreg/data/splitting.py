"""Splitting a frame into training and test rows."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np

from cvxreg.checks import seeds
from cvxreg.data.columns import Column, Factor, as_column, as_factor, is_pandas, require_aligned
from cvxreg.data.frames import open_frame, read_frame
from cvxreg.errors import DataError, ModelError


def split(
    frame: Any, test: float = 0.25, strata: Any = None, seed: int | None = 0
) -> tuple[Any, Any]:
    """Split a frame's rows at random into a training and a test frame.

    Parameters
    ----------
    frame : pandas or polars DataFrame
        The rows to split.
    test : float, default 0.25
        The share of the rows to hold out.
    strata : str or array-like, optional
        A column's name, or a value per row. Each stratum gives up the same share, to within a
        row. Numbers are grouped by quartile, unless they take four values or fewer. Missing
        values form a stratum of their own.
    seed : int, default 0
        Seeds the draw.

    Returns
    -------
    train, test : DataFrame
        Of the same type as `frame`, with rows in their original order.

    Examples
    --------
    >>> train, test = split(houses, test=0.25, strata="price")  # doctest: +SKIP
    """
    if not (isinstance(test, numbers.Real) and 0 < test < 1):
        raise ModelError(f"test is a share of the rows, between 0 and 1, not {test!r}.")
    opened = open_frame(frame)
    n = len(opened)
    if n < 2:
        raise DataError(f"A split needs at least two rows, but the frame has {n}.")
    if strata is None:
        groups = np.zeros(n, dtype=np.intp)
    elif isinstance(strata, str):
        groups = _strata(read_frame(opened, [strata]).columns[strata])
    else:
        groups = _strata(as_column(strata, "strata"))
        if len(groups) != n:
            raise DataError(f"The frame has {n} rows, but strata has {len(groups)}.")
        require_aligned({"the frame": frame, "strata": strata})

    # Evenly spaced picks from the rows, shuffled within strata, are fair to every stratum at once.
    rng = np.random.default_rng(seeds(seed))
    order = np.lexsort((rng.permutation(n), groups))
    count = min(max(round(test * n), 1), n - 1)
    held_out = np.zeros(n, dtype=bool)
    held_out[order[(np.arange(count) * n + rng.integers(n)) // count]] = True
    train_rows, test_rows = np.flatnonzero(~held_out), np.flatnonzero(held_out)
    if is_pandas(opened):
        return opened.take(train_rows), opened.take(test_rows)
    return opened[train_rows].to_native(), opened[test_rows].to_native()


def _strata(values: Column) -> np.ndarray:
    factor = as_factor(values)
    if isinstance(values, Factor) or len(factor.levels) <= 4:
        return factor.codes
    quartiles = np.nanquantile(values, [0.25, 0.5, 0.75], method="lower")
    # A value on a quartile that many rows share, such as a run of zeros, ends its own stratum.
    return np.where(factor.codes < 0, -1, np.searchsorted(quartiles, values))
