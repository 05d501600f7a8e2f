"""A progress bar for long loops."""

from __future__ import annotations

import datetime
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Sized
from typing import Generic, TextIO, TypeVar

T = TypeVar("T")

_BAR_WIDTH = 24
_SECONDS_BETWEEN_DRAWS = 0.1
_SECONDS_BETWEEN_LINES = 10.0


class Progress(Generic[T]):
    """Yields the items, and shows how far it has come, its speed and the time that is left.

    On a terminal it redraws one line. Elsewhere it writes a line every ten seconds, and one at the
    end. `start` counts the items of the run that this one resumes, and `total` includes them.
    """

    def __init__(
        self,
        items: Iterable[T],
        total: int | None = None,
        *,
        start: int = 0,
        file: TextIO | None = None,
    ) -> None:
        self._items = items
        self._total = start + len(items) if total is None and isinstance(items, Sized) else total
        self._start = start
        self._file = file or sys.stderr
        self._figures: dict[str, float] = {}

    def show(self, **figures: float) -> None:
        """Puts these figures, such as the loss, beside the bar."""
        self._figures |= figures

    def __iter__(self) -> Iterator[T]:
        is_terminal = self._file.isatty()
        pause = _SECONDS_BETWEEN_DRAWS if is_terminal else _SECONDS_BETWEEN_LINES
        began = shown = time.monotonic()
        done = 0
        try:
            for item in self._items:
                yield item
                done += 1
                if (now := time.monotonic()) - shown >= pause:
                    self._write(self._line(done, now - began), is_terminal, is_last=False)
                    shown = now
        finally:
            self._write(self._line(done, time.monotonic() - began), is_terminal, is_last=True)

    def _line(self, done: int, seconds: float) -> str:
        count = self._start + done
        parts = [str(count)]
        if self._total:
            filled = _BAR_WIDTH * min(count, self._total) // self._total
            parts = [f"[{'#' * filled:{_BAR_WIDTH}}] {count}/{self._total}"]
        parts += [f"{name} {float(figure):.4g}" for name, figure in self._figures.items()]
        if done and seconds > 0:
            parts.append(f"{done / seconds:.1f}/s")
            if self._total and count < self._total:
                left = round((self._total - count) * seconds / done)
                parts.append(f"{datetime.timedelta(seconds=left)} left")
        return "  ".join(parts)

    def _write(self, line: str, is_terminal: bool, is_last: bool) -> None:
        if is_terminal:
            width = shutil.get_terminal_size().columns - 1
            line = f"\r{line:{width}.{width}}"
        print(line, end="\n" if is_last or not is_terminal else "", file=self._file, flush=True)
