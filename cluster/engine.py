"""Running a stage's batches on dask.distributed."""

import contextlib
import functools
import itertools
import logging
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from ..corpus.errors import VoxmineError
from ..corpus.semaphores import Semaphore, Semaphores
from ..stages.engine import InProcess, Job, Lost, Work, usable_cores

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

START_UP = 3.0  # seconds that a local cluster takes to start and to import what it needs
_AHEAD = 2  # batches in flight for each worker thread


class DaskEngine:
    """Runs on `client`, on the cluster at the address `scheduler`, or on a local cluster of `workers` processes.

    With none of them, a local cluster of one worker a core is started when a job is large enough to repay that,
    and smaller jobs run in this process. Use it in a `with` block, which stops whatever it started.
    """

    def __init__(self, client: "Client | None" = None, *, scheduler: str | None = None, workers: int | None = None):
        if workers is not None and workers < 1:
            raise VoxmineError(f"{workers} workers can do nothing. Give --workers 1 or more.")
        self._client, self._scheduler, self._workers = client, scheduler, workers
        self._started = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._started.__exit__(*error)

    def map(self, job: Job, work: Work, batches: Iterable[Sequence[Any]]) -> Iterator[tuple[Sequence[Any], Any]]:
        asked = self._client or self._scheduler or self._workers
        if not asked and job.cost * (1 - 1 / usable_cores()) < START_UP:
            return InProcess().map(job, work, batches)
        return self._map(self.client, job, work, iter(batches))

    def semaphores(self) -> Semaphores:
        return _Semaphores(self.client)

    @property
    def client(self) -> "Client":
        """The cluster, which is started or joined when first needed."""
        if self._client is None:
            from .start import join_cluster, local_cluster

            opening = (
                join_cluster(self._scheduler) if self._scheduler else local_cluster(self._workers or usable_cores())
            )
            self._client = self._started.enter_context(opening)
            log.info("Dask dashboard: %s", self._client.dashboard_link)
        return self._client

    @staticmethod
    def _map(client: "Client", job: Job, work: Work, batches: Iterator[Sequence[Any]]) -> Iterator[tuple[Any, Any]]:
        from distributed import KilledWorker, as_completed

        flying: dict[Any, Sequence[Any]] = {}
        finished = as_completed(loop=client.loop)
        try:
            while True:
                room = _AHEAD * max(1, sum(client.nthreads().values())) - len(flying)
                for batch in itertools.islice(batches, max(room, 0)):
                    # The batch goes inside the callable, where Dask does not search it for keys of other tasks.
                    future = client.submit(_Task(work, batch), key=f"{job.name}-{uuid.uuid4().hex}")
                    flying[future] = batch
                    finished.add(future)
                if not flying:
                    return
                future = next(finished)
                try:
                    result = future.result()
                except KilledWorker:
                    result = Lost
                yield flying.pop(future), result
        finally:
            for future in flying:
                future.release()


class _Semaphores:
    """The scheduler's, whose leases end by themselves if their holder dies. A task's own threads can use them too."""

    worker: Any = None

    def __init__(self, client: "Client | None" = None) -> None:
        self._client, self._made = client, dict[str, Semaphore]()

    def __reduce__(self) -> tuple[type, tuple]:
        return _Semaphores, ()

    def __call__(self, name: str, size: int) -> Semaphore:
        import distributed

        if name not in self._made:
            link = self._client or self.worker
            self._made.setdefault(name, distributed.Semaphore(size, f"voxmine {name}", link.scheduler, link.loop))
        return self._made[name]


class _Task:
    def __init__(self, work: Work, batch: Sequence[Any]) -> None:
        self.work, self.batch = work, batch

    def __call__(self) -> Any:
        from distributed import get_worker

        _Semaphores.worker = get_worker()
        _one_thread()
        return self.work(self.batch)


@functools.cache
def _one_thread() -> None:
    """Workers are the unit of parallel work; thread pools inside them would only compete."""
    import pyarrow
    import threadpoolctl

    threadpoolctl.threadpool_limits(1)
    pyarrow.set_cpu_count(1)
