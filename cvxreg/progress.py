"""A progress bar that stays out of the way."""

from __future__ import annotations

import sys
import time
from types import TracebackType
from typing import Any, Self

_PATIENCE_SECONDS = 2.0


class Progress:
    """Shown always if ``wanted``; if that is None, only for long work that a person is watching."""

    def __init__(self, label: str, total: int | None, wanted: bool | None) -> None:
        self._label, self._total, self._wanted = label, total, wanted
        self._start, self._done = time.perf_counter(), 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        self.advance(0)
        return self

    def advance(self, count: int = 1) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif self._wanted or (self._wanted is None and self._is_awaited()):
            from tqdm import tqdm

            self._bar = tqdm(
                desc=self._label, total=self._total, initial=self._done, leave=bool(self._wanted)
            )

    def _is_awaited(self) -> bool:
        if time.perf_counter() - self._start < _PATIENCE_SECONDS:
            return False
        return "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        if self._bar is not None:
            self._bar.close()
