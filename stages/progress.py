"""Progress on standard error: a bar on a terminal, and otherwise a plain line now and then."""

import logging
import sys
import time
from typing import Any, Self

log = logging.getLogger(__name__)

AUDIO = "seconds of audio"
_LINE_EVERY = 10  # seconds


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:,.1f} h"


class Progress:
    """Shown only where the `voxmine` logger passes INFO, as it does for commands."""

    def __init__(self, name: str, total: float | None, unit: str) -> None:
        self.name, self.total, self.unit, self.done = name, total, unit, 0.0
        self._started = self._shown = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
            from rich import console, progress

            columns = self.name, progress.BarColumn(24), progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
            self._task = self._bar.add_task("starting", total=self.total)
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()

    def advance(self, amount: float) -> None:
        self.done += amount
        now = time.monotonic()
        if self._bar:
            self._bar.update(self._task, completed=self.done, description=self._state(now))
        elif now - self._shown >= _LINE_EVERY:
            self._shown = now
            log.info("%s: %s", self.name, self._state(now))

    def _state(self, now: float) -> str:
        rate = max(self.done, 1e-9) / max(now - self._started, 1e-9)
        if self.total is None:
            return f"{self.done:,.0f} {self.unit}, {rate:,.1f} a second"
        left = f"{duration(max(self.total - self.done, 0) / rate)} left"
        if self.unit == AUDIO:
            return f"{duration(self.done)} of {duration(self.total)}, {rate:,.0f}x real time, {left}"
        return f"{self.done:,.0f} of {self.total:,.0f} {self.unit}, {rate:,.0f} a second, {left}"
