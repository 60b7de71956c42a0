"""Starting a local cluster, or joining a running one."""

import contextlib
import logging
import os
import re
import signal
import socket
import tempfile
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import dask
from distributed import Client, LocalCluster, Status
from distributed.utils import silence_logging_cmgr

from ..corpus.errors import VoxmineError
from .forking import ENVIRONMENT

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
CONFIG = {
    **{f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in ENVIRONMENT.items()},
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.allowed-failures": 0,  # a lost batch is sent again in a way that finds the cause
}


@contextlib.contextmanager
def local_cluster(workers: int, dashboard: str) -> Iterator[Client]:
    """Single-threaded worker processes, which like their scheduler listen on loopback."""
    with own_cluster(workers, dashboard, host=LOOPBACK) as (_, client):
        yield client


@contextlib.contextmanager
def own_cluster(workers: int, dashboard: str, **scheduler: Any) -> Iterator[tuple[LocalCluster, Client]]:
    """A scheduler in this process, with so many workers on this machine."""
    if not (place := re.fullmatch(r"(?:([\w.-]+)?:)?(\d{1,5})", dashboard)) or int(place[2]) > 65535:
        raise VoxmineError(f"--dashboard {dashboard} is no address. Write it as PORT or HOST:PORT.")
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="voxmine-", ignore_cleanup_errors=True))
        forked = {"distributed.worker.multiprocessing-method": "forkserver", "temporary-directory": scratch}
        stack.enter_context(dask.config.set(CONFIG | forked))
        # The cluster's own silence ends before its event loop does, which may still be sending to a closed worker.
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))
        with _signals_deferred(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Port .* is already in use|Couldn.t detect a suitable IP")
            cluster = LocalCluster(
                n_workers=workers, threads_per_worker=1, dashboard_address=f"{place[1] or LOOPBACK}:{place[2]}",
                memory_limit=0, silence_logs=logging.CRITICAL, **scheduler,
            )  # fmt: skip
            stack.callback(cluster.close)
            client = stack.enter_context(Client(cluster, set_as_default=False))
        try:
            yield cluster, client
        except BaseException:
            # A worker would finish its batch before it closed, and that batch will never be committed.
            for nanny in cluster.workers.values():
                nanny.status = Status.closing_gracefully
                with contextlib.suppress(ProcessLookupError, TypeError):  # it has died, or is being restarted
                    os.kill(nanny.pid, signal.SIGKILL)
            raise


@contextlib.contextmanager
def _signals_deferred() -> Iterator[None]:
    """A cluster that is half started cannot be closed."""
    stops = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    caught: list[int] = []
    handlers = [signal.signal(stop, lambda number, _: caught.append(number)) for stop in stops]
    try:
        yield
    finally:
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
    host = client.scheduler.address.partition("://")[2].rpartition(":")[0]
    if client.scheduler.address.startswith("tcp") and host not in (LOOPBACK, "localhost", socket.gethostname()):
        log.warning("The cluster at %s does not use TLS, so anyone who can reach it can run code as you.", address)
    # A scheduler that has gone is reported once, by the job, and not by each of the client's tries to reconnect.
    with silence_logging_cmgr(logging.CRITICAL), client:
        yield client
