"""What a stage asks of an engine, and the engine that needs no cluster."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from ..corpus.errors import VoxmineError
from ..corpus.semaphores import Semaphores, local_semaphore
from .progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[Sequence[Any]], Any]


@dataclass(frozen=True)
class Job:
    """`amount` is the work in `unit`s, and `cost` a guess at the seconds that it takes one core."""

    name: str
    amount: float
    unit: str
    cost: float


class Lost:
    """In place of a result: the batch killed each worker that tried it."""


class Engine(Protocol):
    def map(self, job: Job, work: Work, batches: Iterable[Sequence[Any]]) -> Iterator[tuple[Sequence[Any], Any]]:
        """Each batch with `work(batch)` or `Lost`, in any order. Batches are drawn only as they can be started."""

    def semaphores(self) -> Semaphores:
        """Ones that hold for this process and all workers."""


class InProcess:
    def map(self, job: Job, work: Work, batches: Iterable[Sequence[Any]]) -> Iterator[tuple[Sequence[Any], Any]]:
        return ((batch, work(batch)) for batch in batches)

    def semaphores(self) -> Semaphores:
        return local_semaphore


def usable_cores() -> int:
    """The cores that this process may use: under a batch system, fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_job(
    engine: Engine | None,
    job: Job,
    work: Callable[[Sequence[Item]], Result],
    items: Iterable[Item],
    *,
    weight: Callable[[Item], float] = lambda _: 1,
    alone: bool = False,
    if_lost: Callable[[Item], Result] | None = None,
) -> Iterator[Result]:
    """Do `work` on batches of `items`, or on each `alone`, showing progress. The weights add up to `job.amount`.

    A batch takes a second or more, to repay the scheduler, and at most half a minute, which is what a kill loses.
    One that kills its worker is tried again item by item, and `if_lost` gives the result for the culprit.
    """
    seconds = min(max(job.cost / 200, 1), 30)
    batches: Iterable[Sequence[Item]] = _batches(
        items, weight, 0 if alone else job.amount * seconds / max(job.cost, 1e-9)
    )
    if not job.amount:
        return
    with Progress(job.name, job.amount, job.unit) as progress:
        while batches:
            suspects: list[Sequence[Item]] = []
            for batch, result in (engine or InProcess()).map(job, work, batches):
                if result is Lost and len(batch) > 1:
                    suspects += [[item] for item in batch]
                    continue
                if result is Lost and if_lost is None:
                    raise VoxmineError(f"Workers keep dying in {job.name}, perhaps of too little memory. Use fewer.")
                progress.advance(sum(map(weight, batch)))
                yield if_lost(batch[0]) if if_lost and result is Lost else result
            batches = suspects


def _batches(items: Iterable[Item], weight: Callable[[Item], float], size: float) -> Iterator[list[Item]]:
    batch, held = [], 0.0
    for item in items:
        batch.append(item)
        held += weight(item)
        if held >= size:
            yield batch
            batch, held = [], 0.0
    if batch:
        yield batch
