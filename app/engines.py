"""From the options that say where work runs, to an engine or to a submitted job."""

import dataclasses
import os
import sys
from typing import Any

from ..cluster import BatchJobs, DaskEngine
from ..corpus.errors import VoxmineError

ROUNDS = 20  # jobs that a submitted run may take, one after another
_OF_JOBS = [field.name for field in dataclasses.fields(BatchJobs)]
_OF_ENGINE = ("scheduler", "workers", "max_wait", "dashboard")
_PROGRAM = [sys.executable, "-P", "-m", "voxmine.app"]


def _taken(arguments: dict[str, Any], names: Any) -> dict[str, Any]:
    return {name: arguments.pop(name) for name in names if name in arguments}


def engine_from(arguments: dict[str, Any]) -> DaskEngine:
    """Takes its options out of `arguments`."""
    jobs = _taken(arguments, _OF_JOBS)
    if jobs and "system" not in jobs:
        option = min(jobs).replace("_", "-").replace("directives", "directive")
        raise VoxmineError(f"--{option} is about batch jobs. Give --cluster too, or leave it out.")
    return DaskEngine(cluster=BatchJobs(**jobs) if jobs else None, **_taken(arguments, _OF_ENGINE))


def submit_run(arguments: dict[str, Any]) -> object:
    """With --jobs, a small job drives that many others. Without, one job does all the work."""
    from ..cluster.submitting import submit
    from ..stages.running import prepare

    words, run_words = arguments.pop("words"), arguments.pop("run_words")
    own = _taken(arguments, ("print", "rounds", "driver_memory", *_OF_ENGINE))
    jobs = BatchJobs(**(given := _taken(arguments, _OF_JOBS)))
    environment = prepare(arguments.pop("corpus"), *arguments.pop("sources"), **arguments)
    environment |= {name: value for name, value in os.environ.items() if name.startswith("VOXMINE_")}
    if "jobs" in given:
        run_words += _as_words({"system": jobs.system} | given)
        jobs = dataclasses.replace(jobs, cores=1, memory=own.get("driver_memory", "8GB"))
    else:
        run_words.append(f"--workers={jobs.cores}")
    left = own.get("rounds", ROUNDS) - 1
    successor = [*_PROGRAM, "submit", *(word for word in words if word != "--print"), f"--rounds={left}"] * (left > 0)
    return submit(jobs, [*_PROGRAM, "run", *run_words], successor, environment, only_print="print" in own)


def _as_words(options: dict[str, Any]) -> list[str]:
    words = [f"--directive={line}" for line in options.pop("directives", ())]
    words += ["--no-tls"] * (not options.pop("tls", True)) + [f"--cluster={options.pop('system')}"]
    return words + [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
