"""Jobs of a batch system: what to ask for, and the scripts that dask-jobqueue writes for them."""

import asyncio
import concurrent.futures
import getpass
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..corpus.activity import seconds_in
from ..corpus.cache import cache_folder
from ..corpus.errors import VoxmineError, unknown


class _System(NamedTuple):
    """dask-jobqueue's class, its word for an account, and the command that lists a user's jobs, each id first."""

    job: str
    account: str | None
    listing: str


SYSTEMS = {
    "slurm": _System("slurm.SLURMJob", "account", "squeue --noheader --all --format=%i --user"),
    "pbs": _System("pbs.PBSJob", "account", "qstat -u"),
    "sge": _System("sge.SGEJob", "project", "qstat -u"),
    "lsf": _System("lsf.LSFJob", "project", "bjobs -w -u"),
    "htcondor": _System("htcondor.HTCondorJob", None, "condor_q -nobatch"),
}
_WORD = r"[\w.,:@/+=-]+"  # what a directive can hold without quotes
_GIGABYTES_A_CORE = 2


@dataclass(frozen=True)
class BatchJobs:
    """So many `jobs`, each with a worker for each of its `cores`, and by default 2 GB of `memory` for each.

    `directives` are further lines for the system, such as `--qos=long`. Workers reach the scheduler by this host's
    name, or through the network `interface`. `job_folder`, which all nodes must see, gets logs and the TLS key.
    """

    system: str = "slurm"
    jobs: int = 4
    cores: int = 4
    memory: str | None = None
    walltime: str = "1h"
    account: str | None = None
    partition: str | None = None
    directives: Sequence[str] = ()
    interface: str | None = None
    tls: bool = True
    job_folder: str | None = None

    def __post_init__(self) -> None:
        if self.system not in SYSTEMS:
            raise unknown("batch system", self.system, SYSTEMS)
        if not (1 <= self.jobs <= 10_000 and 1 <= self.cores <= 1024):
            raise VoxmineError(f"{self.jobs} jobs of {self.cores} cores: give 1 to 10,000 jobs of 1 to 1,024 cores.")
        if self.seconds < 30:
            raise VoxmineError(f"In --walltime {self.walltime}, a worker could hardly start. Give 30s or more.")
        if self.memory and not re.fullmatch(r"\d+(\.\d+)? ?[MGT](i?B)?", self.memory, re.IGNORECASE):
            raise VoxmineError(f"--memory {self.memory} has no clear unit. Write it as 16GB.")
        words = {"account": self.account, "partition": self.partition, "interface": self.interface}
        for option, value in (words | {"job-folder": str(self._root)}).items():
            if value is not None and not re.fullmatch(_WORD, value):
                raise VoxmineError(f"--{option} {value!r} cannot stand in a job script. Give one without spaces.")
        if self.system == "htcondor" and self.partition:
            raise VoxmineError("HTCondor has no partitions. Use --directive 'Requirements = ...' in its place.")
        for line in self.directives:
            if not line.isprintable() or (self.system == "htcondor" and "=" not in line):
                raise VoxmineError(f"The directive {line!r} is not one line, or for HTCondor not NAME = VALUE.")

    @property
    def seconds(self) -> int:
        return round(seconds_in(self.walltime, "--walltime"))

    @property
    def lifetime(self) -> int:
        """The seconds after which a job's work should stop, so that it ends before it is killed."""
        return self.seconds - min(max(self.seconds // 10, 15), 300)

    @property
    def _root(self) -> Path:
        return Path(self.job_folder or cache_folder() / "jobs").expanduser().absolute()

    def new_folder(self) -> Path:
        """One that only this user can read."""
        self._root.mkdir(parents=True, exist_ok=True)
        return Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=self._root))

    def job(self, name: str, folder: Path, prologue: Sequence[str], **options: Any) -> Any:
        """A job of dask-jobqueue's. What is not said here comes from the user's own configuration of it."""
        import dask

        system, minutes = SYSTEMS[self.system], -(-self.seconds // 60)
        memory = self.memory or f"{self.cores * _GIGABYTES_A_CORE}GiB"
        kind = pkgutil.resolve_name(f"dask_jobqueue.{system.job}")
        own = {key: dask.config.get(f"jobqueue.{self.system}.{key}", None) for key in ("job-script-prologue", "disk")}
        directives = dask.config.get(f"jobqueue.{self.system}.job-extra-directives", None)
        options.setdefault("python", shlex.quote(sys.executable))
        if system.account:
            walltime = f"{minutes // 60:02}:{minutes % 60:02}" + ":00" * (self.system != "lsf")
            options |= {system.account: self.account, "queue": self.partition, "walltime": walltime}
            directives = [*(directives or ()), *self.directives]
        else:
            group = {"accounting_group": self.account} if self.account else {}
            given = {key.strip(): value.strip() for key, _, value in (line.partition("=") for line in self.directives)}
            directives = dict(directives or {}) | {"allowed_execute_duration": self.seconds} | group | given
            options["disk"] = own["disk"] or "4GB"
        return kind(
            name=name, job_name="voxmine", cores=self.cores, processes=self.cores, **options,
            memory=re.sub(r"(?i)([MGT])$", r"\1iB", memory), log_directory=str(folder), job_extra_directives=directives,
            job_script_prologue=[*(own["job-script-prologue"] or ()), *prologue],
        )  # fmt: skip

    def submit(self, job: Any) -> str:
        """Returns the job's id."""
        if not shutil.which(command := shlex.split(job.submit_command)[0]):
            raise VoxmineError(f"There is no {command} here, so no job can be submitted. Run this on a login node.")
        try:
            with concurrent.futures.ThreadPoolExecutor(1) as thread:  # this one may have an event loop already
                thread.submit(asyncio.run, job.start()).result()
        except (RuntimeError, ValueError) as error:
            said = " ".join(str(error).rpartition("stderr:")[2].split())
            raise VoxmineError(
                f"{command} refused the job: {said.rstrip('.')}. Check --account, --partition, --walltime, --cores and "
                "--memory."
            ) from None
        return str(job.job_id)

    def queued(self, ids: Iterable[str]) -> set[str]:
        """Those of `ids` that are waiting or running; all of them if the system does not answer."""
        command = [*SYSTEMS[self.system].listing.split(), getpass.getuser()]
        try:
            listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
        except (subprocess.SubprocessError, OSError):
            return set(ids)
        present = set(re.findall(r"^\s*(\d+)", listing, re.MULTILINE))
        return {job for job in ids if job.partition(".")[0] in present}
