"""Running a stage's batches on dask.distributed."""

import contextlib
import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

from ..corpus.activity import seconds_in
from ..corpus.errors import VoxmineError
from ..corpus.semaphores import Semaphores
from ..stages.engine import Job, Work, usable_cores
from . import task
from .forking import start_forker
from .guard import in_process
from .jobs import BatchJobs

if TYPE_CHECKING:
    from distributed import Client

    from ..corpus.corpus import Corpus
    from .flight import Tend

log = logging.getLogger(__name__)

START_UP = 3.0  # seconds that a local cluster takes to start and to import what it needs
DASHBOARD = "127.0.0.1:8787"


class DaskEngine:
    """Runs on `client`, on the cluster at the address `scheduler`, on a `cluster` of batch jobs, or on `workers` here.

    With none of them, a local cluster of one worker a core is started when a job is large enough to repay that,
    and smaller jobs run in this process. Use it in a `with` block, which stops whatever it started.

    A job gives up after `max_wait` without a worker: by default a day for batch jobs, and otherwise ten minutes.
    `dashboard` is the HOST:PORT of a cluster that is started here.
    """

    def __init__(
        self,
        client: "Client | None" = None,
        *,
        scheduler: str | None = None,
        cluster: BatchJobs | None = None,
        workers: int | None = None,
        max_wait: str | None = None,
        dashboard: str = DASHBOARD,
    ) -> None:
        if workers is not None and workers < 1:
            raise VoxmineError(f"{workers} workers can do nothing. Give --workers 1 or more.")
        if (asked := sum(where is not None for where in (client, scheduler, cluster, workers))) > 1:
            raise VoxmineError("Work can run in one place only. Give one of client, scheduler, cluster and workers.")
        self._given, self._scheduler, self._jobs, self._workers = client, scheduler, cluster, workers
        self._asked, self._foreign, self._dashboard = bool(asked), bool(client or scheduler), dashboard
        self._max_wait = seconds_in(max_wait or ("24h" if cluster else "10m"), "--max-wait")
        self._client: Client | None = None
        self._corpus: Corpus | None = None
        self._tend: Tend | None = None
        self._wary, self._started = False, contextlib.ExitStack()

    def __enter__(self) -> Self:
        if self._workers:
            start_forker()
        return self

    def __exit__(self, *error: Any) -> None:
        try:
            self._started.__exit__(*error)
        finally:
            self._client = self._corpus = self._tend = None

    def map(self, job: Job, work: Work, batches: Iterable[Sequence[Any]]) -> Iterator[tuple[Sequence[Any], Any]]:
        if job.corpus:
            self.attend(job.corpus)
        if not self._asked and job.cost * (1 - 1 / usable_cores()) < START_UP * (0.1 if self._client else 1):
            return ((batch, in_process(job, work, batch, wary=self._wary)) for batch in batches)
        client = self.client
        from .flight import Flight

        flight = Flight(client, job, work, self._tend, self._max_wait)
        if self._foreign:
            flight.check_workers()
        return flight.results(iter(batches))

    def semaphores(self) -> Semaphores:
        return task.Semaphores(self.client)

    def attend(self, corpus: "Corpus") -> None:
        self._corpus, self._wary = corpus, self._wary or corpus.interrupted
        if self._asked:
            _ = self.client

    @property
    def client(self) -> "Client":
        """The cluster, which is started or joined when first needed."""
        if self._client is None:
            if not (self._foreign or self._jobs):
                start_forker()
            from .reporting import reporting

            task.version()  # of the source as it was imported
            client = self._given or self._open()
            self._started.enter_context(reporting(client, lambda: self._corpus, lasting=self._foreign))
            self._client = client
            log.info("Dask dashboard: %s", client.dashboard_link.replace("/status", "/voxmine"))
        return self._client

    def _open(self) -> "Client":
        from .start import join_cluster, local_cluster

        if self._jobs:
            from .keeper import batch_cluster

            client, keeper = self._started.enter_context(batch_cluster(self._jobs, self._dashboard))
            self._tend = keeper.tend
            return client
        if self._scheduler:
            return self._started.enter_context(join_cluster(self._scheduler))
        return self._started.enter_context(local_cluster(self._workers or usable_cores(), self._dashboard))
