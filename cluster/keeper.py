"""A scheduler here and workers in batch jobs, whose number is kept up while work remains."""

import contextlib
import itertools
import logging
import shlex
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Security
from distributed.utils import get_ip_interface

from ..corpus.errors import VoxmineError
from .jobs import BatchJobs
from .start import CONFIG, LOOPBACK, own_cluster

log = logging.getLogger(__name__)

_FAILURES = 3  # in a row: jobs that end before a worker joins, or rounds of jobs that finish no batch
_REFUSED = 30  # seconds before a job is offered again
_AT_ONCE = 10  # submissions between looks at the results
_GRACE, _LINGER = 3, 120  # seconds: before a job must be listed, and that it may outlive its workers


@dataclass
class _Job:
    """`staffed` is when it last had a worker."""

    name: str
    submitted: float
    staffed: float | None = None


class Keeper:
    def __init__(self, jobs: BatchJobs, scheduler: Any, address: str, folder: Path, security: Security | None) -> None:
        self.jobs, self.scheduler, self.address, self.folder, self.security = jobs, scheduler, address, folder, security
        self.live: dict[str, _Job] = {}
        self._names = (f"voxmine{number}" for number in itertools.count())
        self._stillborn = self._fruitless = 0
        self._due, self._pause, self._cancel = 0.0, 1.0, list[str]()
        self._accepted, self._refusal, self._refused = False, "", -float("inf")

    def tend(self, batches_left: int | None, fruitful: bool) -> None:
        """Replace the jobs that have ended, as far as the work left can use them."""
        self._fruitless *= not fruitful
        if time.monotonic() >= self._due:
            self._bury()
        wanted = min(self.jobs.jobs, -(-(batches_left or 10**9) // self.jobs.cores))
        if ids := list(self._offer(min(wanted - len(self.live), _AT_ONCE))):
            log.info("Submitted to %s: job %s", self.jobs.system, ", ".join(ids))

    def _offer(self, count: int) -> Iterator[str]:
        """A system that took one such job refuses another only for a while: it is busy, or limits a user's jobs."""
        try:
            for _ in range(count if time.monotonic() - self._refused > _REFUSED else 0):
                yield self._submit()
                self._accepted = True
        except VoxmineError as error:
            if not self._accepted:
                raise
            if (refusal := str(error).partition(". Check")[0]) != self._refusal:
                log.warning("%s. Going on with %d, and trying again every %d s.", refusal, len(self.live), _REFUSED)
            self._refusal, self._refused = refusal, time.monotonic()

    def _bury(self) -> None:
        """The batch system is asked only about jobs that have no worker, and less often the longer that lasts."""
        now, staffed = time.monotonic(), {str(w.name).partition("-")[0] for w in list(self.scheduler.workers.values())}
        for job in self.live.values():
            if job.name in staffed:
                self._stillborn *= job.staffed is not None
                job.staffed = now
        silent = {key: job for key, job in self.live.items() if job.staffed != now and now - job.submitted > _GRACE}
        queued = self.jobs.queued(silent) if silent else set()
        self._pause = min(self._pause * 1.2, 30) if silent and queued == silent.keys() else 1
        self._due = now + self._pause
        for key, job in silent.items():
            if key in queued and now - (job.staffed or now) < _LINGER:
                continue
            self.cancel([key] * (key in queued))
            del self.live[key]
            self._stillborn, self._fruitless = self._stillborn + (job.staffed is None), self._fruitless + 1
        if self._stillborn >= _FAILURES and not staffed:
            raise VoxmineError(
                f"{self._stillborn} jobs in a row ended before a worker joined. The nodes must see this Python and "
                f"{self.folder}, and reach {self.address}; see --job-folder and --interface. {self._last_words()}"
            )
        if self._fruitless >= _FAILURES * max(self.jobs.jobs, 2):
            raise VoxmineError(
                f"{self._fruitless} jobs in a row ended with no batch finished. Raise --walltime or --memory. "
                f"{self._last_words()}"
            )

    def _last_words(self) -> str:
        logs = [path for path in self.folder.iterdir() if path.suffix != ".pem" and path.stat().st_size]
        if not logs:
            return "They left no log."
        last = max(logs, key=lambda path: path.stat().st_mtime)
        return f"{last} ends:\n" + "\n".join(last.read_text(errors="replace").splitlines()[-5:])

    def _submit(self) -> str:
        name, spread = next(self._names), self.jobs.lifetime // 20
        arguments = ["--lifetime", f"{self.jobs.lifetime - spread}s", "--lifetime-stagger", f"{spread}s"]
        # A worker's memory is its tasks' own, so Dask could free none by pausing it, and it would never resume.
        arguments += ["--memory-limit", "0", "--no-dashboard", "--dashboard-address", f"{LOOPBACK}:0"]
        job = self.jobs.job(
            name, self.folder, [f"export DASK_INTERNAL_INHERIT_CONFIG={dask.config.serialize(CONFIG)}"],
            scheduler=self.address, security=self.security, protocol=self.address.partition(":")[0],
            interface=self.jobs.interface, worker_extra_args=arguments,
        )  # fmt: skip
        self._cancel = shlex.split(job.cancel_command)
        self.live[key := self.jobs.submit(job)] = _Job(name, time.monotonic())
        return key

    def cancel(self, ids: list[str]) -> None:
        if ids:
            subprocess.run([*self._cancel, *ids], capture_output=True, check=False)


@contextlib.contextmanager
def batch_cluster(jobs: BatchJobs, dashboard: str) -> Iterator[tuple[Client, Keeper]]:
    """No job is submitted until there is work. The logs are kept unless all ends well."""
    try:
        host = get_ip_interface(jobs.interface) if jobs.interface else "0.0.0.0"
    except ValueError as error:
        raise VoxmineError(f"{error}. Mend --interface.") from None
    folder, protocol = jobs.new_folder(), "tls" if jobs.tls else "tcp"
    try:
        security = _new_keys(folder) if jobs.tls else None
        with own_cluster(0, dashboard, host=host, protocol=protocol, security=security) as (cluster, client):
            address = f"{protocol}://{host if jobs.interface else socket.gethostname()}:{cluster.scheduler.port}"
            keeper = Keeper(jobs, cluster.scheduler, address, folder, security)
            try:
                yield client, keeper
            finally:
                keeper.cancel(list(keeper.live))
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        (folder / "key.pem").unlink(missing_ok=True)


def _new_keys(folder: Path) -> Security:
    """A key that is good for this one cluster, in files that its workers can read."""
    made, key, certificate = Security.temporary(), folder / "key.pem", folder / "certificate.pem"
    key.touch(0o600)
    key.write_text(made.tls_worker_key)
    certificate.write_text(made.tls_worker_cert)
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_{kind}": str(path) for role in roles for kind, path in (("key", key), ("cert", certificate))}
    return Security(require_encryption=True, tls_ca_file=str(certificate), **files)
