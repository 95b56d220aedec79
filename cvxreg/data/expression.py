"""One variable of a formula: a column, or something computed from columns."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Any

import numpy as np

from cvxreg.data import saved
from cvxreg.data.columns import Column, Factor, Label, as_factor, from_objects
from cvxreg.data.frames import Table
from cvxreg.data.quoting import alias, hide_names, show_names
from cvxreg.data.transforms import (
    MAX_BASIS,
    MAX_DEGREE,
    Step,
    UnknownTransform,
    interpret,
    least_width,
    namespace,
)
from cvxreg.errors import DataError, Error, ModelError

MAX_LENGTH = 5_000


@dataclass(frozen=True)
class _Code:
    """An expression's text, parsed. `step` is None if only Python can run it."""

    body: ast.expr
    step: Step | None
    unknown: str
    categorical: bool
    leading_levels: tuple[Label, ...]


@dataclass(frozen=True)
class Expression:
    """A column named `text`, or, if `computed`, code over the columns named in `inputs`.

    `state` is what its transforms have learned, such as knots. `rowwise` is false if a row's value
    depends on other rows in a way that `state` does not record.
    """

    text: str
    inputs: tuple[str, ...]
    computed: bool = False
    state: dict[str, Any] = field(default_factory=dict, compare=False)
    rowwise: bool = True

    @property
    def leading_levels(self) -> tuple[Label, ...]:
        """The levels that C() asks to have first."""
        return self._code.leading_levels if self.computed else ()

    @property
    def least_width(self) -> int:
        """A lower bound on its number of columns, read from its text."""
        return least_width(self._code.body) if self.computed else 1

    @property
    def _code(self) -> _Code:
        return _parse(self.text, self.inputs)

    def learn(self, table: Table) -> tuple[Expression, Column]:
        """This expression with its state learned from `table`, and its values there."""
        if not self.computed:
            return self, table.columns[self.text]
        state: dict[str, Any] = defaultdict(dict)
        values = self._compute(table, state)
        learned = replace(self, state=dict(state))
        if self._code.step is None and not learned._agrees_in_parts(table, values):
            learned = replace(learned, rowwise=False)
        return learned, values

    def evaluate(self, table: Table) -> Column:
        """The values on complete rows: a factor, a vector, or a matrix for a basis."""
        if not self.computed:
            return table.columns[self.text]
        # Read-only, so that a transform whose state is not whole fails, and does not learn anew.
        return self._compute(table, {call: MappingProxyType(s) for call, s in self.state.items()})

    def _agrees_in_parts(self, table: Table, values: Column) -> bool:
        for rows in np.array_split(np.arange(len(table)), min(len(table), 3)):
            try:
                part, whole = self.evaluate(table[rows]), values[rows]
            except Error:
                return False
            if isinstance(part, Factor) or isinstance(whole, Factor):
                same = np.array_equal(as_factor(part).labels(), as_factor(whole).labels())
            else:
                rounding = 1e-12 * np.abs(np.nan_to_num(whole * 1.0)).max()
                same = part.shape == whole.shape and np.allclose(part, whole, 0, rounding, True)
            if not same:
                return False
        return True

    def _compute(self, table: Table, state: dict[str, Any]) -> Column:
        code = self._code
        inputs = {alias(j): table.columns[name] for j, name in enumerate(self.inputs)}
        if code.categorical and isinstance(code.body, ast.Name) and code.body.id in inputs:
            return replace(as_factor(inputs[code.body.id]), declared=True)
        arrays = {
            name: column.labels() if isinstance(column, Factor) else column.astype(np.float64)
            for name, column in inputs.items()
        }
        try:
            with np.errstate(all="ignore"):  # the caller reports what is not finite, with its row
                result = code.step(arrays, state) if code.step else _run(code.body, arrays, state)
                values = _as_values(result, len(table))
        except Exception as error:
            is_miswritten = isinstance(error, NameError | AttributeError | ModelError)
            kind = ModelError if is_miswritten else DataError
            cause = show_names(str(error), self.inputs)
            raise kind(f"{self.text} in the formula cannot be computed: {cause}") from error
        if not code.categorical:
            return values
        if not isinstance(values, Factor) and values.ndim > 1:
            raise ModelError(f"{self.text} in the formula must be given one column.")
        return replace(as_factor(values), declared=True)

    def to_dict(self) -> dict[str, Any]:
        """As JSON values. Only what the interpreter can run may be saved."""
        if self.computed and self._code.step is None:
            raise ModelError(
                f"The formula cannot be saved: {self._code.unknown} is not among the known "
                "transforms, and a saved file never runs code. Compute it as a column of the frame."
            )
        return {
            "text": self.text,
            "inputs": list(self.inputs),
            "computed": self.computed,
            "state": {
                call: {name: _plain(value) for name, value in learned.items()}
                for call, learned in self.state.items()
            },
        }

    @classmethod
    def from_dict(cls, record: Any, width: int) -> Expression:
        """The inverse of `to_dict`, for an expression said to give `width` columns."""
        text, inputs = saved.field(record, "text", str), saved.items(record, "inputs", str)
        if not saved.field(record, "computed", bool):
            if inputs != (text,) or width != 1:
                raise saved.damaged(f"{text!r} is not one column")
            return cls(text, inputs)
        calls = saved.field(record, "state", dict)
        state = {
            call: {name: _restored(learned, name) for name in learned}
            for call in calls
            for learned in [saved.field(calls, call, dict)]
        }
        expression = cls(text, inputs, True, state)
        try:
            if expression._code.step is None:
                raise ModelError(f"{expression._code.unknown} is not among the known transforms")
            no_rows = dict.fromkeys(inputs, Factor(np.empty(0, dtype=np.intp), ()))
            trial = expression.evaluate(Table(no_rows, np.arange(0)))
        except Error as error:
            raise saved.damaged(str(error).rstrip(".")) from error
        if width_of(trial) != width:
            raise saved.damaged(f"{text} does not give {width} columns")
        return expression


def width_of(values: Column) -> int:
    """The number of columns in an expression's values, counting a factor as one."""
    return 1 if isinstance(values, Factor) or values.ndim == 1 else values.shape[1]


@functools.lru_cache(maxsize=1024)
def _parse(text: str, inputs: tuple[str, ...]) -> _Code:
    if len(text) > MAX_LENGTH:
        raise ModelError(f"A term of a formula may have at most {MAX_LENGTH:,} characters.")
    try:
        body = ast.parse(hide_names(text, inputs), mode="eval").body
        categorical, leading = False, ()
        match body:
            case ast.Call(func=ast.Name(id="C"), args=[inner, *options], keywords=keywords):
                leading = _leading_levels([*options, *(k.value for k in keywords)], text)
                body, categorical = inner, True
        try:
            return _Code(body, interpret(body), "", categorical, leading)
        except UnknownTransform as unknown:
            return _Code(body, None, show_names(str(unknown), inputs), categorical, leading)
    except Error:
        raise
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ModelError(f"{text[:200]} in the formula cannot be read: {error}") from error


def _leading_levels(options: list[ast.expr], text: str) -> Any:
    """The baseline and the order of levels that the options of C() ask for."""
    baseline, order = [], []
    for option in options:
        function = option.func if isinstance(option, ast.Call) else option
        if isinstance(option, ast.List | ast.Tuple):
            order = list(ast.literal_eval(option))
        elif ast.unparse(function) not in ("Treatment", "contr.treatment"):
            raise ModelError(
                f"{text}: a factor is coded by indicators, so C() takes only levels=[...] and "
                "Treatment(baseline)."
            )
        elif isinstance(option, ast.Call):
            given = [*option.args, *(keyword.value for keyword in option.keywords)]
            baseline = [ast.literal_eval(value) for value in given]
    if not all(isinstance(level, saved.LABEL) for level in baseline + order):
        raise ModelError(f"{text}: levels are text or numbers.")
    return tuple(dict.fromkeys(baseline + order))


def _run(body: ast.expr, arrays: dict[str, np.ndarray], state: dict[str, Any]) -> Any:
    """Run the user's own code as formulaic does, on pandas Series."""
    import pandas as pd
    from formulaic.utils.stateful_transforms import stateful_eval

    series = {name: pd.Series(values) for name, values in arrays.items()}
    return stateful_eval(ast.unparse(body), {**namespace(), **series}, None, state, None)


def _as_values(result: Any, length: int) -> Column:
    result = getattr(result, "__wrapped__", result)  # formulaic wraps a basis in a proxy
    array = np.column_stack(list(result.values())) if isinstance(result, dict) else np.array(result)
    if array.ndim not in (1, 2) or len(array) != length:
        raise ValueError("it does not give one value per row")
    if array.dtype.kind in "biuf":
        return array
    return from_objects(array.tolist(), "it")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):  # poly() keeps a number for each degree, from 0 up
        value = [value[degree] for degree in sorted(value)]
    return None if value is None else np.asarray(value).tolist()


def _restored(learned: dict[str, Any], name: str) -> Any:
    """One piece of a transform's state: a scalar, or a small array of finite numbers."""
    value = saved.field(learned, name, list, bool, *saved.NUMBER, *saved.NONE)
    if not isinstance(value, list):
        return value
    nested = name == "constraints"
    rows = saved.items(learned, name, list) if nested else [value]
    numbers = [saved.items({name: row}, name, *saved.NUMBER) for row in rows]
    sizes = {len(row) for row in numbers}
    too_large = max([len(rows), *sizes]) > MAX_BASIS + 2 * MAX_DEGREE + 2
    if name not in ("knots", "alpha", "norms2", "constraints") or len(sizes) != 1 or too_large:
        raise saved.damaged(f"{name!r} has the wrong shape")
    return np.array(numbers if nested else numbers[0], dtype=np.float64)
