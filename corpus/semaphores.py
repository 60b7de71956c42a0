"""Named semaphores: all that tasks share while they run."""

import threading
from collections.abc import Callable
from typing import Any, Protocol


class Semaphore(Protocol):
    def acquire(self, *, timeout: float) -> bool: ...
    def release(self) -> Any: ...


Semaphores = Callable[[str, int], Semaphore]  # by name and size; an engine's can be sent to its workers

_LOCAL: dict[str, Semaphore] = {}


def local_semaphore(name: str, size: int) -> Semaphore:
    """One for the threads of this process."""
    return _LOCAL.get(name) or _LOCAL.setdefault(name, threading.Semaphore(size))
