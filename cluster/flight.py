"""One job's batches on a Dask client: a bounded number in flight, and those that were lost sent again."""

import concurrent.futures
import contextlib
import itertools
import queue
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker
from distributed.comm import CommClosedError

from ..corpus.activity import duration
from ..corpus.errors import VoxmineError
from ..stages.engine import Job, Lost, Work
from .guard import MOST_LOSSES, Again, limits_of
from .task import Task, check, version

_AHEAD = 2  # batches in flight for each worker thread
_TICK = 0.5  # seconds between looks at the cluster

Tend = Callable[[int | None, bool], None]  # given the batches left, if that is known, and whether any has ended lately


class Flight:
    def __init__(self, client: Client, job: Job, work: Work, tend: Tend | None, max_wait: float) -> None:
        self.client, self.job, self.tend, self.max_wait = client, job, tend, max_wait
        self.work, self.needs = cloudpickle.dumps(work), (*([job.corpus.newest] if job.corpus else []), *job.needs)
        self.flying: dict[Future, tuple[Sequence[Any], int]] = {}
        self.fetching = 5.0  # seconds to wait for a result that is ready
        self.endangered: set[Future] = set()
        self.ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self.threads, self.looked, self.staffed, self.fruitful = 0, 0.0, time.monotonic(), False

    def check_workers(self) -> None:
        """Of those that are there already. One that comes later is checked before its first batch."""
        with _scheduler_needed(self.client):
            answers = self.client.run(check, version(), self.needs, on_error="return")
        for address, error in answers.items():
            if isinstance(error, VoxmineError):
                raise error
            if error and not isinstance(error, OSError):
                raise unfit(f"The worker {address}", error)

    def results(self, batches: Iterator[Sequence[Any]]) -> Iterator[tuple[Sequence[Any], Any]]:
        drawn = False
        try:
            self._look()
            while True:
                room = 0 if drawn else self._room()
                drawn |= sum(self._send(batch, 0) for batch in itertools.islice(batches, room)) < room
                if not self.flying:
                    return
                if time.monotonic() - self.looked > _TICK:
                    self._look()
                if self.tend:
                    self.tend(len(self.flying) if drawn else None, self.fruitful)
                    self.fruitful = False
                yield from self._next()
        finally:
            for future in self.flying:
                future.release()

    def _room(self) -> int:
        """None while a batch is on its last tries, since a new one could crash the worker that they share."""
        if self.endangered:
            return 0
        return max(_AHEAD * max(self.threads, 1) - len(self.flying), 0)

    def _send(self, batch: Sequence[Any], losses: int) -> bool:
        task = Task(version(), self.needs, self.work, cloudpickle.dumps(batch), limits_of(self.job, batch), losses > 0)
        key = f"{self.job.name}-{uuid.uuid4().hex}"
        payload = cloudpickle.dumps(task)
        with _scheduler_needed(self.client):
            # A worker dies of a task that it cannot load, so this one names nothing of ours until it runs.
            future = self.client.submit(lambda: cloudpickle.loads(payload)(), key=key)
        self.flying[future] = batch, losses
        if losses >= MOST_LOSSES - 1:
            self.endangered.add(future)
        future.add_done_callback(self.ended.put)
        return True

    def _next(self) -> Iterator[tuple[Sequence[Any], Any]]:
        """A batch that has ended, if one does soon."""
        try:
            future = self.ended.get(timeout=_TICK)
        except queue.Empty:
            return
        try:
            with _scheduler_needed(self.client):
                result = future.result(timeout=self.fetching)
        except TimeoutError:
            if future.status == "error":
                raise
            self.fetching *= 2  # it comes slowly, or its worker went with it and it is being made again
            future.add_done_callback(self.ended.put)
            return
        except KilledWorker:
            result = Again
        except ImportError as error:
            raise unfit("A worker", error) from None
        batch, losses = self.flying.pop(future)
        self.endangered.discard(future)
        future.release()
        self.fruitful |= result is not Again
        if result is Again and losses < MOST_LOSSES:
            self._send(batch, losses + 1)
        else:
            yield batch, Lost if result is Again else result

    def _look(self) -> None:
        with _scheduler_needed(self.client):
            self.threads, self.looked = sum(self.client.nthreads().values()), time.monotonic()
        if self.threads:
            self.staffed = self.looked
        elif self.looked - self.staffed > self.max_wait:
            why = "None of its jobs has started" if self.tend else "Start some"
            raise ConnectionError(
                f"The cluster has had no worker for {duration(self.max_wait)}. {why}, or raise --max-wait"
            )


def unfit(who: str, error: BaseException) -> VoxmineError:
    return VoxmineError(
        f"{who} cannot run this voxmine ({type(error).__name__}: {error}). Install the same there, and restart it."
    )


@contextlib.contextmanager
def _scheduler_needed(client: Client) -> Iterator[None]:
    gone = ConnectionError("The Dask scheduler has gone")
    if client.status != "running":
        raise gone
    try:
        yield
    except (concurrent.futures.CancelledError, CommClosedError):
        raise gone from None
    except Exception:
        if client.status != "running":
            raise gone from None
        raise
