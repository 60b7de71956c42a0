"""Starting a local cluster, or joining a running one."""

import contextlib
import logging
import tempfile
import warnings
from collections.abc import Iterator

import dask
import psutil
from distributed import Client, LocalCluster

from ..corpus.errors import VoxmineError

LOOPBACK = "127.0.0.1"
_CONFIG = {
    # Dask's own setting returns freed memory to the system at once, and each clip then pays to have it back.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 64 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
    "distributed.nanny.pre-spawn-environ.ARROW_DEFAULT_MEMORY_POOL": "system",  # one heap, not two that each keep spare
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.allowed-failures": 2,
}


@contextlib.contextmanager
def local_cluster(workers: int) -> Iterator[Client]:
    """Single-threaded worker processes. Scheduler, workers and dashboards all listen on loopback."""
    with tempfile.TemporaryDirectory(prefix="voxmine-", ignore_cleanup_errors=True) as scratch:
        before = set(psutil.Process().children())
        with dask.config.set({**_CONFIG, "temporary-directory": scratch}), contextlib.ExitStack() as stack:
            try:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Port 8787 is already in use")
                    cluster = LocalCluster(
                        n_workers=workers, threads_per_worker=1, host=LOOPBACK, dashboard_address=f"{LOOPBACK}:8787",
                        memory_limit=0, silence_logs=logging.CRITICAL,
                    )  # fmt: skip
                stack.callback(cluster.close)
                yield stack.enter_context(Client(cluster, set_as_default=False))
            except BaseException:
                # A worker would finish its batch before it closed, and that batch will never be committed.
                for nanny in getattr(locals().get("cluster"), "workers", {}).values():
                    nanny.status = type(nanny.status).closing_gracefully
                for process in set(psutil.Process().children()) - before:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        if "resource_tracker" not in " ".join(process.cmdline()):
                            process.kill()
                raise


@contextlib.contextmanager
def join_cluster(address: str) -> Iterator[Client]:
    try:
        client = Client(address, set_as_default=False, timeout=10)
    except (OSError, ValueError, TypeError) as error:
        raise VoxmineError(f"No Dask scheduler answers at {address}: {error}. Check the address.") from None
    with client:
        yield client
