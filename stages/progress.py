"""Progress on standard error: a bar on a terminal, and otherwise a plain line now and then."""

import collections
import logging
import sys
import time
from typing import Any, Self

from ..corpus.activity import Activity

log = logging.getLogger(__name__)

_LINE_EVERY = 10  # seconds
_LATELY = 120  # seconds over which the rate is taken, since workers come and go


class Progress:
    """Shown only where the `voxmine` logger passes INFO, as it does for commands. A `corpus` is told of it too."""

    def __init__(self, name: str, total: float | None, unit: str, corpus: Any = None) -> None:
        self._corpus, self._now = corpus, Activity(name, 0, total, unit, 0)
        self._shown = time.monotonic()
        self._marks = collections.deque([(self._shown, 0.0)])
        self._bar: Any = None

    def __enter__(self) -> Self:
        if log.isEnabledFor(logging.INFO) and sys.stderr.isatty():
            from rich import console, progress

            columns = self._now.stage, progress.BarColumn(24), progress.TextColumn("{task.description}", markup=False)
            self._bar = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
            self._task = self._bar.add_task("starting", total=self._now.total)
            self._bar.start()
        self._tell(self._now)
        return self

    def __exit__(self, *_: object) -> None:
        self._tell(None)
        if self._bar:
            self._bar.stop()

    def advance(self, amount: float) -> None:
        now, last, marks = time.monotonic(), self._now, self._marks
        while len(marks) > 1 and now - marks[0][0] > _LATELY:
            marks.popleft()
        done = last.done + amount
        rate = (done - marks[0][1]) / max(now - marks[0][0], 1e-9)
        self._now = Activity(last.stage, done, last.total, last.unit, rate)
        self._tell(self._now)
        if now - marks[-1][0] >= 1:
            marks.append((now, done))
        if self._bar:
            self._bar.update(self._task, completed=done, description=str(self._now))
        elif now - self._shown >= _LINE_EVERY:
            self._shown = now
            log.info("%s: %s", last.stage, self._now)

    def _tell(self, activity: Activity | None) -> None:
        if self._corpus:
            self._corpus.activity = activity
