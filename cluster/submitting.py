"""`submit`: a batch script that runs a command unattended, and submits its successor when its time is up."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..corpus.errors import VoxmineError
from .jobs import BatchJobs

_TIMED_OUT = 124  # the status of `timeout`
_NO_WORKER = "no-worker"


@dataclass(frozen=True)
class Submitted:
    job: str
    folder: Path

    def __str__(self) -> str:
        return f"Submitted job {self.job}. Its script and its log are in {self.folder}"


def submit(
    jobs: BatchJobs,
    command: Sequence[str],
    successor: Sequence[str],
    environment: Mapping[str, str],
    *,
    only_print: bool,
) -> Submitted | str:
    """One job of the shape of `jobs`, in this folder. `successor`, if any, is run when `command` runs out of time."""
    if unfit := [word for word in (*command, str(Path.cwd())) if not word.isprintable()]:
        raise VoxmineError(f"{unfit[0]!r} holds a control character, which a job script cannot. Rename it.")
    lines = [f"cd {shlex.quote(str(Path.cwd()))} || exit"]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in environment.items()]
    lines += [f"timeout --foreground {jobs.lifetime} {shlex.join(command)}", "status=$?"]
    then = f"exec {shlex.join(successor)}" if successor else "echo 'Out of time, and of --rounds. Submit it again.' >&2"
    lines.append(f"[ $status = {_TIMED_OUT} ] && {then}")
    job = jobs.job("voxmine", folder := jobs.new_folder(), lines, scheduler="", python=_NO_WORKER)
    # dask-jobqueue has no word for a job that starts no worker. For HTCondor, the command holds the lines before it.
    job._command_template = job._command_template.rpartition(_NO_WORKER)[0] + "exit $status"
    if only_print:
        return str(job.job_script()).rstrip()
    (folder / "job.sh").write_text(job.job_script())
    return Submitted(jobs.submit(job), folder)
