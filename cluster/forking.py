"""Local workers are forked from one process, which does their imports while the command is busy with its own."""

import atexit
import contextlib
import multiprocessing.forkserver
import os
import signal
from collections.abc import Iterator
from multiprocessing import resource_tracker

import psutil

ENVIRONMENT = {
    # Dask's own setting returns freed memory to the system at once, and each clip then pays to have it back.
    "MALLOC_TRIM_THRESHOLD_": str(32 << 20),
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),
    "MALLOC_ARENA_MAX": "2",
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # one heap, not two that each keep spare
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_ROOT = __name__.partition(".")[0]
_IMPORTS = ["distributed", "pandas", f"{_ROOT}.cluster.task", f"{_ROOT}.stages.measuring"]


def start_forker() -> None:
    """It returns at once, and does nothing the second time. Ctrl-C reaches neither that process nor the workers."""
    resource_tracker.ensure_running()  # starting it later would undo the mask
    multiprocessing.forkserver.set_forkserver_preload(_IMPORTS)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        with _environment():
            multiprocessing.forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@atexit.register
def _stop_forker() -> None:
    """It would end by itself, but only after its imports, which may be compiling."""
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process().children():
            if f"{_ROOT}.cluster.task" in "".join(child.cmdline()) and not child.children():
                child.kill()


@contextlib.contextmanager
def _environment() -> Iterator[None]:
    before = os.environ.copy()
    os.environ.update(ENVIRONMENT)
    try:
        yield
    finally:
        for name in ENVIRONMENT.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
