"""What runs on a worker: the check that it fits the job, and a batch."""

import functools
import hashlib
import os
import socket
import sys
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

from ..corpus.errors import VoxmineError
from ..corpus.semaphores import Semaphore
from .guard import Again, isolated, watched

_PACKAGES = ("corpus", "harvest", "features", "learning", "stages", "cluster")


@functools.cache
def version() -> str:
    """Two checkouts can have one version number, so the source itself is hashed."""
    root = Path(__file__).parent.parent
    source = b"".join(path.read_bytes() for name in _PACKAGES for path in sorted((root / name).glob("*.py")))
    return f"voxmine {hashlib.sha256(source).hexdigest()[:10]} on Python {sys.version_info[0]}.{sys.version_info[1]}"


@functools.lru_cache(maxsize=16)
def check(expected: str, needs: tuple[str, ...]) -> None:
    """Refuse another version than the command's, or a view that lacks one of the paths or URLs in `needs`."""
    from ..corpus.store import Store

    if version() != expected:
        raise VoxmineError(
            f"The host {socket.gethostname()} runs {version()} from {Path(__file__).parent.parent}, and this command "
            f"{expected}. Install the same on both, and restart the cluster."
        )
    for location in needs:
        try:
            store = Store.at(location)
            store.fs.info(store.root)
        except Exception as error:  # each store's library has errors of its own, such as for missing credentials
            why = "it is not there" if isinstance(error, FileNotFoundError) else str(error).rstrip(".")
            raise VoxmineError(
                f"A worker on {socket.gethostname()} cannot see {location}: {why}. The corpus, the audio and the "
                "export must lie where all workers reach them by the same name: on a shared file system, or on S3 "
                "with the credentials in their environment."
            ) from None


@dataclass(frozen=True)
class Task:
    """`work` and `batch` are serialised already, so the scheduler neither imports their code nor looks into them.

    `limits` are the seconds that each item may take, if they are watched. A `suspect` batch has been lost before.
    """

    version: str
    needs: tuple[str, ...]
    work: bytes
    batch: bytes
    limits: list[float] | None
    suspect: bool

    def __call__(self) -> Any:
        from distributed import get_worker

        check(self.version, self.needs)
        worker = Semaphores.worker = get_worker()
        work, batch = cloudpickle.loads(self.work), cloudpickle.loads(self.batch)
        if not worker.address.startswith("inproc"):  # that one's process is the user's own
            _one_thread()
        if self.limits is None:
            return work(batch)
        if self.suspect:
            return isolated(work, batch, self.limits)
        if (result := watched(work, batch, self.limits)) is Again and worker.nanny:
            threading.Timer(2, os._exit, [1]).start()  # only a restart gets back the core that the thread may spin on
        return result


@functools.cache
def _one_thread() -> None:
    """Workers are the unit of parallel work; thread pools inside them would only compete."""
    import pyarrow
    import threadpoolctl

    threadpoolctl.threadpool_limits(1)
    pyarrow.set_cpu_count(1)


class Semaphores:
    """The scheduler's, whose leases end by themselves if their holder dies. A task's own threads can use them too."""

    worker: Any = None

    def __init__(self, client: Any = None) -> None:
        self._client, self._made = client, dict[str, Semaphore]()

    def __reduce__(self) -> tuple[type, tuple]:
        return Semaphores, ()

    def __call__(self, name: str, size: int) -> Semaphore:
        import distributed

        if name not in self._made:
            link = self._client or self.worker
            self._made.setdefault(name, distributed.Semaphore(size, f"voxmine {name}", link.scheduler, link.loop))
        return self._made[name]
