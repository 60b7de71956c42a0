"""Fetching what remote sources offer: the driver lists and chooses, and its threads or the workers download."""

import contextlib
import functools
import itertools
import logging
import shutil
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..corpus.forgotten import Forgotten
from ..corpus.semaphores import Semaphores, local_semaphore
from ..corpus.settings import Source
from ..corpus.store import Store
from ..harvest import downloads
from ..harvest.downloads import Arrival
from ..harvest.failures import PAUSED, Failure
from ..harvest.items import Item, Lead
from ..harvest.limits import expected_seconds, is_full, refusal
from ..harvest.pacing import Pacer
from ..harvest.web import Web
from .engine import Engine, Job, Lost
from .ledger import OPENED, Ledger, lead_key, source_key
from .offers import Offer, Offers, Opened
from .progress import Progress
from .threads import concurrently
from .yields import Yield

log = logging.getLogger(__name__)

_AT_ONCE, _A_BATCH = 64, 8  # downloads here; downloads of a worker's task
_MOST_REPEATS = 20_000  # in a row, of items listed already: the listing goes round
_MOST_PAUSED = 200  # in a row; the rest of the source waits for the next harvest
_USUAL_SECONDS = 60  # of an item that claims no length, until one has arrived


@dataclass(frozen=True)
class _Task:
    source: Source
    offer: Offer
    number: int
    seconds: float


class _Run:
    """One source in one harvest. `items` and `seconds` count what it has; `flying`, what is being fetched."""

    def __init__(self, fetcher: "Fetcher", source: Source, urls: Mapping[str, str | None] | None) -> None:
        self.fetcher, self.ledger, self.source = fetcher, fetcher.ledger, source
        self.items, self.seconds, last = self.ledger.totals(source)
        self.flying, self.flying_seconds, self.ended, self.complete = 0, 0.0, False, False
        self._numbers, self._repeats, self._paused, self._blocked = itertools.count(last + 1), 0, 0, 0
        web = _web(fetcher.harvest, fetcher.semaphores, source)
        self._tasks = self._chosen(Offers(web, urls, self._is_new, thorough=self.ledger.writes))

    @property
    def open(self) -> bool:
        return not (self.ended or is_full(self.source, self.items + self.flying, self.seconds + self.flying_seconds))

    def tasks(self) -> Iterator[_Task]:
        """As many as the limits leave room for. Those that fail make room again."""
        while self.open:
            try:
                task = next(self._tasks, None)
            except Failure as failure:
                self._opened(Opened(None, failure=failure))
                task = None
            if task is None or self._paused > _MOST_PAUSED:
                self.ended = True
                if self._blocked:
                    log.warning(
                        "%s has since opted out %d recordings that were fetched. `voxmine forget` removes them.",
                        self.source.name, self._blocked,
                    )  # fmt: skip
                return
            self.flying, self.flying_seconds = self.flying + 1, self.flying_seconds + task.seconds
            yield task

    def _first_sight(self, key: str) -> bool:
        first = self.ledger.first_sight(self.source, key)
        self._repeats = 0 if first else self._repeats + 1
        if self._repeats > _MOST_REPEATS:
            raise Failure("malformed", "its listing goes round and round")
        return first and not self.fetcher.forgotten.has("item", key)

    def _is_new(self, lead: Lead) -> bool:
        if not self._first_sight(lead_key(lead.url)):
            return False
        rows = self.ledger.settled(self.source, lead.url)
        for row in rows or ():
            self.ledger.first_sight(self.source, row["key"])
            self._stands(row)
        return rows is None

    def _stands(self, row: Any) -> None:
        if not row["kept"] and row["reason"] != OPENED:
            item = Item("", row["name"], **{name: row[name] for name in ("licence", "seconds", "size")})
            self._note(item, row["reason"], row["detail"])

    def _note(self, item: Item, reason: str | None, detail: str | None) -> None:
        item = replace(item, licence=item.licence or self.source.own_licence)
        self.fetcher.result.note(item, reason, detail, line=not self.ledger.writes)

    def _chosen(self, offers: Iterable[Offer | Opened]) -> Iterator[_Task]:
        for offer in offers:
            if self._paused > _MOST_PAUSED:
                return
            if isinstance(offer, Opened):
                self._opened(offer)
            elif self._first_sight(offer.item.key) and self._is_wanted(offer):
                seconds = expected_seconds(offer.item) or (self.seconds / self.items if self.items else _USUAL_SECONDS)
                yield _Task(self.source, offer, next(self._numbers), seconds)

    def _is_wanted(self, offer: Offer) -> bool:
        item, source = offer.item, self.source
        if self.fetcher.forgotten.has("speaker", item.speaker and f"{source.speakers or source.name}/{item.speaker}"):
            return False
        earlier, refused = self.ledger.own(source, item.key), refusal(source, item)
        if earlier and earlier["version"] == item.version and self.ledger.stands(source, earlier):
            self._blocked += bool(earlier["kept"] and refused and refused[0] == "opted out")
            # A listing that has changed its mind about an item is believed at once.
            if earlier["kept"] or (earlier["licence"], earlier["listed"]) == (item.licence, bool(refused)):
                self._stands(earlier)
                return False
        if refused:
            self._record(offer, Arrival(reason=refused[0], detail=refused[1], listed=True))
        return not refused

    def _opened(self, opened: Opened) -> None:
        lead, failure = opened.lead, opened.failure
        if lead is None and failure is None:
            self.complete = True
            return
        key, url = (lead_key(lead.url), lead.url) if lead else (source_key(self.source), self.source.location)
        self.ledger.first_sight(self.source, key)
        end = (
            Arrival(reason=failure.reason, detail=failure.detail)
            if failure
            else Arrival(size=opened.items, reason=OPENED)
        )
        self._record(Offer(Item(key, url, seconds=lead.seconds if lead else None, named=True), None, False), end)

    def _record(self, offer: Offer, arrival: Arrival, number: int | None = None) -> None:
        self._paused = self._paused + 1 if arrival.reason == PAUSED else 0
        self.ledger.record(self.source, offer.item, offer.lead, number or next(self._numbers), arrival)
        if arrival.reason != OPENED:
            item = replace(
                offer.item, seconds=arrival.seconds or offer.item.seconds, size=arrival.size or offer.item.size
            )
            self._note(item, arrival.reason, arrival.detail)

    def arrived(self, task: _Task, arrival: Arrival) -> None:
        """A download past the limits, or of a recording that was forgotten, is swept away."""
        self.flying, self.flying_seconds = self.flying - 1, self.flying_seconds - task.seconds
        if self.fetcher.forgotten.has("recording", arrival.recording_id):
            self._record(
                Offer(Item(task.offer.item.key, ""), task.offer.lead, False), Arrival(reason=OPENED), task.number
            )
        elif arrival.reason or not is_full(self.source, self.items, self.seconds):
            self._record(task.offer, arrival, task.number)
            if not arrival.reason:
                self.items, self.seconds = self.items + 1, self.seconds + (arrival.seconds or task.seconds)


class Fetcher:
    """With a ledger that does not write, it is a dry run."""

    def __init__(self, ledger: Ledger, forgotten: Forgotten, engine: Engine | None, *, on_workers: bool) -> None:
        self.ledger, self.forgotten, self.engine = ledger, forgotten, engine if on_workers else None
        self.semaphores = self.engine.semaphores() if self.engine else local_semaphore
        self.harvest, self.result = uuid.uuid4().hex, Yield()

    def fetch(self, sources: Sequence[tuple[Source, Mapping[str, str | None] | None]]) -> Yield:
        """Each source comes with the URLs in it, if it is a table."""
        runs = {source.name: _Run(self, source, urls) for source, urls in sources}
        store = self.ledger.corpus.store if self.ledger.writes and self.ledger.corpus else None
        work = functools.partial(_download, store, self.harvest, self.semaphores)
        with self._tidying(store, runs.values()), Progress("harvest", None, "items", self.ledger.corpus) as progress:
            while waiting := [run for run in runs.values() if run.open]:
                for here, group in itertools.groupby(waiting, lambda r: not self.engine or r.source.download == "here"):
                    tasks = (task for run in group for task in run.tasks() if not self._shared(run, task))
                    for batch, arrivals in self._map(work, tasks, here):
                        lost = [Arrival(reason="crashed", detail="each worker that fetched it died")] * len(batch)
                        for task, arrival in zip(batch, lost if arrivals is Lost else arrivals, strict=True):
                            runs[task.source.name].arrived(task, arrival)
                        progress.advance(len(batch))
        return self.result

    def _shared(self, run: _Run, task: _Task) -> bool:
        if row := self.ledger.elsewhere(task.offer.item):
            known = Arrival(row["recording_id"], row["kept"], row["size"], row["seconds"])
            run.arrived(task, known)
        return bool(row)

    def _map(self, work: Callable, tasks: Iterator[_Task], here: bool) -> Iterator[tuple[Sequence[_Task], Any]]:
        if here or not self.engine:
            return concurrently(work, ([task] for task in tasks), _AT_ONCE)
        batches = iter(lambda: list(itertools.islice(tasks, _A_BATCH)), [])
        return self.engine.map(Job("download", 1, "items", float("inf"), self.ledger.corpus), work, batches)

    @contextlib.contextmanager
    def _tidying(self, store: Store | None, runs: Iterable[_Run]) -> Iterator[None]:
        """However it ends, what has arrived is committed and no partial file stays."""
        if store:
            shutil.rmtree(downloads.scratch_folder(store), ignore_errors=True)
        try:
            yield
        finally:
            _pacer(self.harvest, self.semaphores).stopped.set()
            if store:
                shutil.rmtree(downloads.scratch_folder(store), ignore_errors=True)
                self.ledger.commit()
        if store:
            for run in runs:
                self.ledger.tidy(run.source, complete=run.complete)
            self.ledger.sweep()


def _download(store: Store | None, harvest: str, semaphores: Semaphores, batch: Sequence[_Task]) -> list[Arrival]:
    """In a thread here, or on a worker. With no `store`, only what can be told without fetching is found out."""

    def one(task: _Task) -> Arrival:
        web = _web(harvest, semaphores, task.source).branch(task.offer.inside)
        if store:
            return downloads.fetch(store, task.offer.item, web)
        try:
            downloads.check(task.offer.item, web)
        except Failure as failure:
            return Arrival(reason=failure.reason, detail=failure.detail)
        return Arrival()

    return (
        [one(batch[0])] if len(batch) == 1 else [done for _, done in concurrently(one, batch, len(batch), ordered=True)]
    )


_LOCK = threading.RLock()
_PACERS: dict[str, tuple[Pacer, dict[str, Web]]] = {}


def _pacer(harvest: str, semaphores: Semaphores) -> Pacer:
    """This process's, for this harvest."""
    with _LOCK:
        for earlier in list(_PACERS)[:-8]:
            del _PACERS[earlier]
        return _PACERS.setdefault(harvest, (Pacer(semaphores), {}))[0]


def _web(harvest: str, semaphores: Semaphores, source: Source) -> Web:
    with _LOCK:
        pacer = _pacer(harvest, semaphores)
        return _PACERS[harvest][1].setdefault(source.name, Web(source, pacer, False))
