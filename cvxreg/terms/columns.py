"""How a penalty or constraint finds the coefficients that it acts on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cvxreg.arrays import Array, sparse
from cvxreg.errors import ModelError


class Operand(NamedTuple):
    """The vector that a term sees: ``b[positions]``, times ``scales`` or ``matrix``.

    An infinite scale holds that coefficient at zero.
    """

    positions: Array
    scales: Any = 1.0
    matrix: Any = None


@dataclass(frozen=True)
class Columns:
    """What a term may ask about the design that it is being bound to."""

    #: The design's ``Schema``: names, terms and positions.
    schema: Any
    #: Solves a pilot on the rows being fitted, and gives its coefficients as penalties see them.
    pilot: Callable[[Any], Array]

    def chosen(self, term: Any) -> Array:
        """The positions that ``term``'s ``on`` and ``exclude`` leave."""
        if term.on is None:
            positions = np.arange(self.schema.width)
        else:
            listed = self.schema.positions(term.on)
            positions = listed[np.sort(np.unique(listed, return_index=True)[1])]
        if term.exclude is None:
            return positions
        return positions[~np.isin(positions, self.schema.positions(term.exclude))]

    def whole_factor(self, term: Any) -> tuple[str, Any] | None:
        """A factor that lacks a level's column or has a pooled one, if ``term`` takes it as one."""
        chosen = self.chosen(term).tolist()
        for name, factor in self.schema.factors.items():
            is_meant = name in _listed(term.on) or (
                term.on is None and {*chosen} <= {*factor.positions}
            )
            if chosen and is_meant and (factor.baseline is not None or factor.other in chosen):
                return name, factor
        return None

    def steps(self, term: Any, order: int) -> Operand:
        """Differences along the chosen columns. A factor's start at its baseline, which is 0."""
        positions = self.chosen(term)
        if (found := self.whole_factor(term)) is None:
            return Operand(positions, matrix=differences(len(positions), order))
        name, factor = found
        if factor.other in positions:
            raise ModelError(
                f"{term} follows the order of {name!r}, in which the pooled levels have no place. "
                f"Merge rare levels with their neighbours, or exclude '{name}[other]'."
            )
        if not set(positions) <= set(factor.positions):
            raise lost_baseline(term, name)
        return Operand(positions, matrix=differences(len(positions) + 1, order)[:, 1:])

    def mapped(self, term: Any, given: Any, what: str) -> Operand:
        """A matrix times the chosen columns; or times those that it names, if it is a frame."""
        positions, labels = self.chosen(term), list(getattr(given, "columns", ()))
        if self.schema.is_named and any(isinstance(label, str) for label in labels):
            named = [self.schema.positions(str(label)) for label in labels]
            for label, found in zip(labels, named, strict=True):
                if len(found) != 1 or found[0] not in positions:
                    raise ModelError(f"{label!r} in {what} is not one of the columns it acts on.")
            positions = np.concatenate(named)
        return Operand(positions, matrix=as_matrix(given, len(positions), what))

    def require_undropped(self, term: Any, what: str) -> None:
        """Refuse to read a sequence by position where ``on`` names a column that is gone."""
        for name in _listed(term.on):
            if isinstance(name, str) and not len(self.schema.positions(name)):
                raise ModelError(
                    f"{name!r} never varies and was dropped, so the {what} no longer line up with "
                    "on=. Give them as a mapping by name."
                )

    def per_column(self, term: Any, given: Any, default: float, what: str) -> Array:
        """One number for each chosen column, from a number, a sequence or a mapping by name."""
        positions = self.chosen(term)
        if given is None:
            return np.full(len(positions), default)
        width = self.schema.width
        if is_by_name(given):
            everywhere = np.full(width, default)
            for selector, number in given.items():
                everywhere[self.schema.positions(selector)] = numeric(number, what)
            return everywhere[positions]
        numbers = numeric(given, what)
        if numbers.ndim:
            self.require_undropped(term, what)
        if numbers.shape in ((), (len(positions),)):
            return np.broadcast_to(numbers, len(positions))
        if numbers.shape != (width,):
            raise ModelError(
                f"The {what} have shape {numbers.shape}, but it acts on {len(positions)} columns."
            )
        return numbers[positions]


def _listed(selector: Any) -> list[Any]:
    return list(selector) if np.iterable(selector) and not isinstance(selector, str) else [selector]


def lost_baseline(term: Any, factor: str) -> ModelError:
    return ModelError(
        f"{term} acts on all the levels of {factor!r}, but its first was dropped as the baseline. "
        "Keep it with Recipe(formula, drop_first=False)."
    )


def is_by_name(given: Any) -> bool:
    """True for a mapping, and for a pandas Series that is indexed by names."""
    if not hasattr(given, "items"):
        return False
    return not hasattr(given, "index") or any(isinstance(key, str) for key in given.index)


def numeric(given: Any, what: str) -> Array:
    """``given`` as floats, with no NaN."""
    try:
        numbers = np.asarray(given, dtype=float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"The {what} must be numbers: {error}") from None
    if np.isnan(numbers).any():
        raise ModelError(f"The {what} hold NaN.")
    return numbers


def as_matrix(given: Any, width: int, what: str) -> Any:
    """``given`` as a sparse matrix with ``width`` columns."""
    entries = (
        given if sparse.issparse(given) else np.atleast_2d(numeric(given, f"entries of {what}"))
    )
    if entries.ndim != 2 or entries.shape[1] != width:
        raise ModelError(f"{what} has shape {entries.shape}, but it acts on {width} columns.")
    matrix = sparse.csr_array(entries, dtype=float, copy=True)
    if not np.isfinite(matrix.data).all():
        raise ModelError(f"{what} holds NaN or inf.")
    matrix.eliminate_zeros()
    return matrix


def differences(width: int, order: int) -> Any:
    """The matrix that takes differences of the given order."""
    matrix = sparse.eye_array(width, format="csr")
    for _ in range(min(order, width)):
        matrix = matrix[1:] - matrix[:-1]
    return matrix
