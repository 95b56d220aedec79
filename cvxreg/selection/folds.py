"""Which rows each fold fits, and which it holds out."""

from __future__ import annotations

import heapq
import numbers
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cvxreg.arrays import Array
from cvxreg.checks import check_count, seeds
from cvxreg.data import Dataset, Design
from cvxreg.data.columns import as_factor
from cvxreg.errors import DataError, ModelError

MOST_FOLDS = 10_000


class Fold(NamedTuple):
    """Positions in the dataset. Rows that no fit would use are in neither part."""

    test: Array
    #: None stands for all the other rows, so that many folds take little memory.
    train: Array | None = None

    def training(self, rows: Array) -> Array:
        """The rows to fit, out of the sorted usable ``rows``."""
        if self.train is not None:
            return self.train
        return np.delete(rows, np.searchsorted(rows, self.test))


def make_folds(
    data: Dataset, design: Design, folds: Any, groups: Any, seed: int | None
) -> list[Fold]:
    """Read ``folds``: a count, a label per row, a splitter, or (train, test) pairs."""
    if isinstance(folds, numbers.Number):
        found = _by_label(_dealt(data, design, folds, groups, seed), design.rows)
    elif hasattr(folds, "get_n_splits"):
        found = _from_pairs(_split(data, design, folds, groups), len(data), design.rows)
    elif groups is not None:
        raise ModelError("folds already says where each row goes: leave out groups.")
    elif _holds_pairs(folds):
        found = _from_pairs(folds, len(data), design.rows)
    else:
        found = _by_label(_labels(data, design, folds, "folds"), design.rows)
    if len(found) < 2:
        raise DataError(
            f"Cross-validation needs two folds or more with rows to score, not {len(found)}."
        )
    return found


def _holds_pairs(folds: Any) -> bool:
    if isinstance(folds, list | tuple):
        return bool(folds) and isinstance(folds[0], list | tuple) and len(folds[0]) == 2
    return isinstance(folds, Iterator)


def _labels(data: Dataset, design: Design, given: Any, what: str) -> Array:
    """A code from 0 up for each usable row."""
    codes = as_factor(data.per_row(given, what)).codes[design.rows]
    if codes.min() < 0:
        raise DataError(f"{what} has no value in row {design.rows[np.argmin(codes)]}.")
    return np.unique(codes, return_inverse=True)[1]


def _require_few(count: int) -> None:
    if count > MOST_FOLDS:
        raise ModelError(f"Cross-validation takes {MOST_FOLDS:,} folds at most.")


def _by_label(labels: Array, rows: Array) -> list[Fold]:
    sizes = np.bincount(labels)
    _require_few(len(sizes))
    ordered = rows[np.argsort(labels, kind="stable")]
    return [Fold(test) for test in np.split(ordered, np.cumsum(sizes)[:-1])]


def _dealt(data: Dataset, design: Design, count: Any, groups: Any, seed: int | None) -> Array:
    """A random fold for each usable row, with sizes as even as they can be."""
    _require_few(count := check_count("A count of folds", count, 2))
    n, rng = len(design.rows), np.random.default_rng(seeds(seed))
    units = np.arange(n) if groups is None else _labels(data, design, groups, "groups")
    if (available := units.max() + 1) < count:
        kind = "rows" if groups is None else "groups"
        raise DataError(f"{count} folds need as many {kind}, but there are {available}.")
    if groups is not None:
        return _balanced(np.bincount(units), count, rng)[units]
    order = rng.permutation(n)
    if design.schema.classes is not None:
        # Dealing one class after the other gives every fold its share of both.
        order = order[np.argsort(design.y[order], kind="stable")]
    return np.argsort(order) % count


def _balanced(sizes: Array, count: int, rng: np.random.Generator) -> Array:
    """A fold for each group: the largest first, each to the fold that is emptiest."""
    loads, places = [(0, fold) for fold in range(count)], np.empty(len(sizes), dtype=np.intp)
    for group in np.lexsort((rng.permutation(len(sizes)), -sizes)):
        load, places[group] = loads[0]
        heapq.heapreplace(loads, (load + sizes[group], loads[0][1]))
    return places


def _split(data: Dataset, design: Design, splitter: Any, groups: Any) -> Iterable[Any]:
    """A splitter sees every row, so that its positions are the user's."""
    y, labels = np.zeros(len(data)), None
    y[design.rows] = design.y
    if groups is not None:
        labels = np.zeros(len(data), dtype=np.intp)
        labels[design.rows] = _labels(data, design, groups, "groups")
    try:
        yield from splitter.split(np.empty((len(data), 0)) if data.source else data.X, y, labels)
    except ValueError as error:
        raise DataError(f"{type(splitter).__name__} cannot split these rows: {error}") from error


def _from_pairs(pairs: Iterable[Any], length: int, rows: Array) -> list[Fold]:
    is_usable, found = np.zeros(length, dtype=bool), []
    is_usable[rows] = True
    for number, pair in enumerate(pairs, 1):
        _require_few(number)
        try:
            train, test = (np.arange(length)[np.asarray(part)] for part in pair)
        except (IndexError, TypeError, ValueError) as error:
            raise DataError(
                f"Fold {number} is not a pair of training and test positions: {error}"
            ) from error
        train, test = train[is_usable[train]], np.unique(test[is_usable[test]])
        if (shared := test[np.isin(test, train)]).size:
            raise DataError(f"Fold {number} both fits and scores row {shared[0]}.")
        if test.size and not train.size:
            raise DataError(f"Fold {number} has no rows to fit.")
        if test.size:
            is_rest = np.array_equal(train, Fold(test).training(rows))
            found.append(Fold(test, None if is_rest else train))
    return found
