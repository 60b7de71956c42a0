"""What a stage asks of an engine, and the engine that needs no cluster."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ..corpus.errors import VoxmineError
from ..corpus.semaphores import Semaphores, local_semaphore
from .progress import Progress

if TYPE_CHECKING:
    from ..corpus.corpus import Corpus

Item = TypeVar("Item")
Result = TypeVar("Result")
Work = Callable[[Sequence[Any]], Any]

SLOWEST_DISK = 1e6  # bytes a second, for which patience allows
_BATCHES = 200  # that a job is divided into, if they then last from one to thirty seconds


@dataclass(frozen=True)
class Job:
    """`amount` is the work in `unit`s, and `cost` a guess at the seconds that it takes one core.

    Workers must see the `corpus`, and the paths or URLs in `needs`. A job whose items are users' files, any of which
    may crash or hang a decoder, has `patience`: the seconds that an item may take by its size. Its work must go
    through a batch once, in order.
    """

    name: str
    amount: float
    unit: str
    cost: float
    corpus: "Corpus | None" = None
    needs: Sequence[str] = ()
    patience: Callable[[Any], float] | None = None


class Lost:
    """In place of a result: each worker that tried the batch was lost, and no item was shown to be the cause."""


@dataclass(frozen=True)
class Culprit:
    """In place of a result: the batch's item at `index` has `crashed` or `hung` a process of its own."""

    index: int
    reason: str
    detail: str


class Engine(Protocol):
    def map(self, job: Job, work: Work, batches: Iterable[Sequence[Any]]) -> Iterator[tuple[Sequence[Any], Any]]:
        """Each batch with `work(batch)`, `Lost` or a `Culprit`, in any order. Batches are drawn as they can start."""

    def semaphores(self) -> Semaphores:
        """Ones that hold for this process and all workers."""

    def attend(self, corpus: "Corpus") -> None:
        """Show this corpus's progress, though the work is being done here."""


class InProcess:
    def map(self, job: Job, work: Work, batches: Iterable[Sequence[Any]]) -> Iterator[tuple[Sequence[Any], Any]]:
        return ((batch, work(batch)) for batch in batches)

    def semaphores(self) -> Semaphores:
        return local_semaphore

    def attend(self, corpus: "Corpus") -> None:
        pass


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
    set_aside: Callable[[Item, Culprit], Result] | None = None,
    progress: Progress | None = None,
) -> Iterator[Result]:
    """Do `work` on batches of `items`, or on each `alone`, showing progress. The weights add up to `job.amount`.

    For a job with `patience`, `set_aside` gives the result for an item that crashes or hangs. Jobs that are
    steps of one task share its `progress`.
    """
    if not job.amount:
        return
    batches: Iterable[Sequence[Item]] = _batches(items, weight, 0 if alone else batch_size(job))
    with (
        contextlib.nullcontext(progress) if progress else Progress(job.name, job.amount, job.unit, job.corpus) as shown
    ):
        while batches:
            innocent: list[Sequence[Item]] = []
            for batch, result in (engine or InProcess()).map(job, work, batches):
                if result is Lost:
                    raise VoxmineError(
                        f"Workers keep dying in {job.name}, perhaps of too little memory. Give each more, or use fewer."
                    )
                if isinstance(result, Culprit) and set_aside:
                    innocent += [[*batch[: result.index], *batch[result.index + 1 :]]] * (len(batch) > 1)
                    batch, result = [batch[result.index]], set_aside(batch[result.index], result)
                shown.advance(sum(map(weight, batch)))
                yield result
            batches = innocent


def batch_size(job: Job) -> float:
    """In the job's unit: a second's work or more, to repay the scheduler, and at most the 30 s that a kill may lose."""
    return job.amount * min(max(job.cost / _BATCHES, 1), 30) / max(job.cost, 1e-9)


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
