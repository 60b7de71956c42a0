"""Running a batch of users' files so that one which hangs or crashes is found out, and is not taken for a lost worker.

A batch first runs `watched`, which costs nothing. After a stall or a lost worker it runs `isolated`, in a process
that reports each item as it begins.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import Any

import cloudpickle

from ..corpus.errors import VoxmineError
from ..stages.engine import Culprit, Job, Lost, Work

MOST_LOSSES = 4  # after which a batch is given up
PATIENCE = 120  # seconds that any file may take, beyond what its size allows
_SENT = (
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGXCPU,
    signal.SIGUSR1,
    signal.SIGUSR2,
)  # never by a file
_BEGUN = b"."


class Again:
    """In place of a result: the batch did not end, and nothing is known to be at fault."""


class _Announcing(list):
    """A batch that calls `begin` with each item's index as that is drawn."""

    def __init__(self, items: Sequence[Any], begin: Callable[[int], object]) -> None:
        super().__init__(items)
        self.begin = begin

    def __iter__(self) -> Iterator[Any]:
        for index in range(len(self)):
            self.begin(index)
            yield self[index]


def limits_of(job: Job, batch: Sequence[Any]) -> list[float] | None:
    """The seconds that each item may take; None for a job that reads no user's files."""
    least = os.environ.get("VOXMINE_PATIENCE") or str(PATIENCE)
    if not least.isdecimal() or not int(least):
        raise VoxmineError(f"VOXMINE_PATIENCE is {least!r}. Set it to a whole number of seconds.")
    return [int(least) + job.patience(item) for item in batch] if job.patience else None


def in_process(job: Job, work: Work, batch: Sequence[Any], *, wary: bool) -> Any:
    """With no worker to lose, a crash takes the command with it. The next command is `wary` of the same."""
    if (limits := limits_of(job, batch)) is None:
        return work(batch)
    for run in [watched] * (not wary) + [isolated] * MOST_LOSSES:
        if (result := run(work, batch, limits)) is not Again:
            return result
    return Lost


def watched(work: Work, batch: Sequence[Any], limits: Sequence[float]) -> Any:
    """The result, or `Again` if an item takes over its limit in seconds. Its thread is then left behind."""
    outcome, left, deadline = Future[Any](), False, time.monotonic() + limits[0]

    def begin(index: int) -> None:
        nonlocal deadline
        if left:
            raise InterruptedError
        deadline = time.monotonic() + limits[index]

    def run() -> None:
        try:
            outcome.set_result(work(_Announcing(batch, begin)))
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        while not wait([outcome], 0.2).done:
            if time.monotonic() > deadline:
                return Again
        return outcome.result()
    finally:
        left = True
        wait([outcome], 2)  # a thread that is within a library as the process ends can abort it


def isolated(work: Work, batch: Sequence[Any], limits: Sequence[float]) -> Any:
    """The result, a `Culprit` or `Again`. An item is blamed for a crash only if it crashes on its own too."""
    result = _in_child(work, batch, limits)
    if isinstance(result, Culprit) and result.reason == "crashed":
        alone = slice(result.index, result.index + 1)
        return result if isinstance(_in_child(work, batch[alone], limits[alone]), Culprit) else Again
    return result


def _in_child(work: Work, batch: Sequence[Any], limits: Sequence[float]) -> Any:
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve({os.getpid()})"]
    path = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    task = cloudpickle.dumps((work, batch, limits))
    child = subprocess.run(command, input=task, stdout=subprocess.PIPE, env=os.environ | path, check=False)
    answer = child.stdout.lstrip(_BEGUN)
    if child.returncode == 0 and answer:
        return cloudpickle.loads(answer).result()
    if (index := len(child.stdout) - len(answer) - 1) < 0 or -child.returncode in _SENT:
        return Again
    if child.returncode == -signal.SIGALRM:
        return Culprit(index, "hung", f"it had not ended after {limits[index]:.0f} s")
    how = signal.strsignal(-child.returncode) if child.returncode < 0 else f"exit status {child.returncode}"
    return Culprit(index, "crashed", f"it killed the process that read it: {how}")


class _Answer:
    def __init__(self, value: Any = None, error: Exception | None = None) -> None:
        self.value, self.error = value, error

    def result(self) -> Any:
        if self.error:
            raise self.error
        return self.value


def serve(worker: int) -> None:
    """In the child. The alarm's default action ends it, whatever holds the interpreter's lock."""
    parent = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    threading.Thread(target=_end_with, args=[worker], daemon=True).start()
    work, batch, limits = cloudpickle.load(sys.stdin.buffer)

    def begin(index: int) -> None:
        os.write(parent.fileno(), _BEGUN)
        signal.setitimer(signal.ITIMER_REAL, limits[index])

    try:
        answer = _Answer(work(_Announcing(batch, begin)))
    except Exception as error:
        answer = _Answer(error=error)
    cloudpickle.dump(answer, parent)
    parent.flush()
    os._exit(0)


def _end_with(parent: int) -> None:
    """Ctrl-C does not reach a worker's child, which would go on to write shards or sit out a hang."""
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)
