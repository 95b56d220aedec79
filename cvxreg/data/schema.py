"""What was learned about the columns: their names, and how to code new rows."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cvxreg.data import saved
from cvxreg.data.columns import Label, as_numbers, is_pandas
from cvxreg.data.encoding import OTHER, Encoding, Indicators
from cvxreg.data.frames import frame_as_matrix, read_frame
from cvxreg.data.matrices import Matrix, as_matrix, is_frame
from cvxreg.errors import DataError, ModelError, suggestion


@dataclass(frozen=True, eq=False)
class Schema:
    """The columns of a design and the coding that made them. It holds no training rows.

    Attributes
    ----------
    width : int
        The number of columns, not counting the intercept.
    encoding : Encoding or None
        How a frame becomes those columns. None when the fit was given a matrix.
    classes : tuple or None
        The two labels of a binary response, coded 0 and 1.
    response : str or None
        The response's name.
    response_centre, response_scale : float
        The design's y is (response − centre) / scale.
    offset_name : str or None
        The column of the frame that holds the offset.
    intercept : bool
        Whether the columns were coded to go with an intercept.
    """

    width: int
    encoding: Encoding | None = None
    classes: tuple[Label, Label] | None = None
    response: str | None = None
    response_centre: float = 0.0
    response_scale: float = 1.0
    offset_name: str | None = None
    intercept: bool = True

    @property
    def is_named(self) -> bool:
        """Whether the names came from a frame, and are not just x0, x1, ..."""
        return self.encoding is not None

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A unique name for each column: x0, x1, ... for a matrix."""
        if self.encoding is None:
            return tuple(f"x{j}" for j in range(self.width))
        return self.encoding.names

    @cached_property
    def terms(self) -> Mapping[str, tuple[int, ...]]:
        """The columns that each formula term, or each column of the input, became."""
        if self.encoding is None:
            return {name: (j,) for j, name in enumerate(self.names)}
        return self.encoding.term_positions()

    @cached_property
    def factors(self) -> Mapping[str, Indicators]:
        """The terms that are one factor each."""
        return {} if self.encoding is None else self.encoding.factors()

    @cached_property
    def _named(self) -> Mapping[str, tuple[int, ...]]:
        if self.encoding is None:
            return self.terms
        columns = {name: (j,) for j, name in enumerate(self.names)}
        return {**self.encoding.source_positions(), **self.terms, **columns}

    def positions(self, selector: Any) -> np.ndarray:
        """The positions of the selected columns, in the order asked for, each once.

        Parameters
        ----------
        selector
            A position, a name (of a column, a formula term or a column of the frame), a slice,
            a boolean mask, or a sequence of positions and names. A predictor that was dropped
            as constant selects nothing.
        """
        if isinstance(selector, slice):
            try:
                return np.arange(self.width)[selector]
            except (TypeError, ValueError) as error:
                raise ModelError(f"A slice of columns takes positions, not {selector}.") from error
        single = isinstance(selector, str) or not np.iterable(selector)
        entries = [selector] if single else list(selector)
        if not single and entries and all(isinstance(e, bool | np.bool_) for e in entries):
            if len(entries) != self.width:
                raise ModelError(
                    f"A mask needs one entry for each of {self.width} columns, not {len(entries)}."
                )
            return np.flatnonzero(entries)
        found = dict.fromkeys(j for entry in entries for j in self._select(entry))
        return np.fromiter(found, dtype=np.intp, count=len(found))

    def _select(self, entry: Any) -> Iterable[int]:
        if isinstance(entry, str):
            if entry in self._named:
                return self._named[entry]
            # As in a formula, spaces, quotes and the order within a:b do not matter.
            alike = [name for name in self._named if _bare(name) == _bare(entry)]
            if len(alike) == 1:
                return self._named[alike[0]]
            raise ModelError(f"There is no column or term named {entry!r}.{self._hint(entry)}")
        if isinstance(entry, bool) or not isinstance(entry, int | np.integer):
            raise ModelError(f"Select columns by position or name, not by {reprlib.repr(entry)}.")
        if not -self.width <= entry < self.width:
            raise ModelError(f"There is no column {entry}: the design has {self.width} columns.")
        return (int(entry) % self.width,)

    def _hint(self, name: str) -> str:
        term, _, level = name.removesuffix("]").partition("[")
        if factor := self.factors.get(term):
            if level == factor.baseline:
                return " That level is the baseline. To keep it, use Recipe(drop_first=False)."
            if factor.other is not None or level == OTHER:
                return (
                    " Which levels are pooled depends on the rows being fitted, so name the term."
                )
        return suggestion(name, self._named) or f" The columns are {reprlib.repr(self.names)}."

    def matrix(self, new: Any) -> Matrix:
        """New rows as a float64 matrix with this schema's columns.

        A frame's columns are matched by name, and a row with a missing value becomes a row of
        NaN. A matrix is taken by position; a vector is one column, or one row of a wider design.
        """
        new = self._as_frame(new)
        if self.encoding is not None and (is_frame(new) or not self.encoding.is_plain):
            return self.encoding.matrix(read_frame(new, self.encoding.sources))
        if is_frame(new):
            X = frame_as_matrix(new, self.names)
        else:
            X = as_matrix(new)
            if X.shape == (self.width, 1) and np.ndim(new) == 1:
                X = as_matrix(X.T)
        if X.shape[1] != self.width:
            raise DataError(f"X has {X.shape[1]} columns, but the fit has {self.width}.")
        return X

    def offset(self, new: Any) -> np.ndarray | None:
        """The offset column of new rows, in the units of the design's y. None if none is named."""
        if self.offset_name is None:
            return None
        column = read_frame(self._as_frame(new), [self.offset_name]).columns[self.offset_name]
        return as_numbers(column, f"The offset {self.offset_name!r}") / self.response_scale

    def _as_frame(self, new: Any) -> Any:
        """A Series that is one row or the one column of a frame, as that frame."""
        if self.encoding is None or not hasattr(new, "to_frame"):
            return new
        if [new.name] == self.encoding.sources:
            return new.to_frame()
        is_row = is_pandas(new) and not set(self.encoding.sources).isdisjoint(map(str, new.index))
        return new.to_frame().T if is_row else new

    def to_dict(self) -> dict[str, Any]:
        """The schema as plain JSON values. Raises `ModelError` for a transform unsafe to save."""
        return {
            "width": self.width,
            "encoding": None if self.encoding is None else self.encoding.to_dict(),
            "classes": None if self.classes is None else list(self.classes),
            "response": self.response,
            "response_centre": self.response_centre,
            "response_scale": self.response_scale,
            "offset_name": self.offset_name,
            "intercept": self.intercept,
        }

    @classmethod
    def from_dict(cls, record: Any) -> Schema:
        """Rebuild a schema from `to_dict`, running none of it. Damage raises `DataError`."""
        width = saved.field(record, "width", int)
        encoding = None
        if saved.field(record, "encoding", dict, *saved.NONE) is not None:
            encoding = Encoding.from_dict(record["encoding"])
        if not 0 <= width < 2**31 or (encoding is not None and encoding.width != width):
            raise saved.damaged(f"its columns do not number {width}")
        classes = None
        if saved.field(record, "classes", list, *saved.NONE) is not None:
            classes = saved.items(record, "classes", *saved.LABEL)
            if len(classes) != 2 or classes[0] == classes[1]:
                raise saved.damaged("'classes' must be two different labels")
        scale = float(saved.field(record, "response_scale", *saved.NUMBER))
        if scale <= 0:
            raise saved.damaged("'response_scale' must be positive")
        return cls(
            width,
            encoding,
            classes,
            saved.field(record, "response", str, *saved.NONE),
            float(saved.field(record, "response_centre", *saved.NUMBER)),
            scale,
            saved.field(record, "offset_name", str, *saved.NONE),
            saved.field(record, "intercept", bool),
        )


def _bare(name: str) -> list[str]:
    return sorted(name.replace(" ", "").replace("`", "").replace('"', "'").split(":"))
