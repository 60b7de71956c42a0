"""Starting a local cluster, or joining a running one."""

import contextlib
import logging
import os
import signal
import tempfile
import threading
import warnings
from collections.abc import Iterator
from multiprocessing import resource_tracker

import dask
from distributed import Client, LocalCluster, Status

from ..corpus.errors import VoxmineError

LOOPBACK = "127.0.0.1"
_CONFIG = {
    # Dask's own setting returns freed memory to the system at once, and each clip then pays to have it back.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 32 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 8 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 2,
    "distributed.nanny.pre-spawn-environ.ARROW_DEFAULT_MEMORY_POOL": "system",  # one heap, not two that each keep spare
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.allowed-failures": 2,
}


@contextlib.contextmanager
def local_cluster(workers: int) -> Iterator[Client]:
    """Single-threaded worker processes. Scheduler, workers and dashboards all listen on loopback."""
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="voxmine-", ignore_cleanup_errors=True))
        stack.enter_context(dask.config.set({**_CONFIG, "temporary-directory": scratch}))
        resource_tracker.ensure_running()  # starting it later would undo the mask below
        with _signals_deferred(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Port 8787 is already in use")
            cluster = LocalCluster(
                n_workers=workers, threads_per_worker=1, host=LOOPBACK, dashboard_address=f"{LOOPBACK}:8787",
                memory_limit=0, silence_logs=logging.CRITICAL,
            )  # fmt: skip
            stack.callback(cluster.close)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        try:
            yield client
        except BaseException:
            # A worker would finish its batch before it closed, and that batch will never be committed.
            for nanny in cluster.workers.values():
                nanny.status = Status.closing_gracefully
                with contextlib.suppress(ProcessLookupError, TypeError):  # it has died, or is being restarted
                    os.kill(nanny.pid, signal.SIGKILL)
            raise


@contextlib.contextmanager
def _signals_deferred() -> Iterator[None]:
    """A cluster that is half started cannot be closed. Workers inherit the mask, so Ctrl-C reaches the driver alone."""
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    caught: list[int] = []
    handlers = [signal.signal(stop, lambda number, _: caught.append(number)) for stop in stops]
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        for stop, handler in zip(stops, handlers, strict=True):
            signal.signal(stop, handler)
    for number in caught[:1]:
        signal.raise_signal(number)


@contextlib.contextmanager
def join_cluster(address: str) -> Iterator[Client]:
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError, TypeError) as error:
        raise VoxmineError(f"No Dask scheduler answers at {address}: {error}. Check the address.") from None
    with client:
        yield client
