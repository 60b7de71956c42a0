"""A desk for people to answer at, whose model is retrained and whose questions are renewed in the background."""

import contextlib
import functools
import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from ..corpus import lease
from ..corpus import log as commit_log
from ..corpus.attributes import Attribute
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import BusyError, VoxmineError
from ..corpus.rules import with_ruled
from ..corpus.store import Location
from ..corpus.votes import Journal
from ..learning.panel import Rules
from .agenda import Agenda, read_agenda
from .certifying import resume_audit
from .desk import Desk
from .evidence import NOTHING_TO_LABEL, attributes_in_use, declare_all
from .growing import retrain
from .sounds import Sounds

log = logging.getLogger(__name__)

_REST = 1.0  # seconds between rounds


@contextlib.contextmanager
def open_desk(
    corpus: Location,
    *,
    attributes: Iterable[str | Attribute] = (),
    budget: int | None = None,
    confidence: float = Rules.confidence,
    least_trust: float = Rules.least_trust,
    listening_test: int = 0,
) -> Iterator[Desk]:
    """`budget` is the corpus's total of answers, by default `grow`'s. A label is in doubt under `confidence`."""
    if not (0 <= confidence < 1 and 0 <= least_trust < 1):
        raise VoxmineError(f"--confidence is {confidence:g} and --least-trust {least_trust:g}. Give shares under 1.")
    opened = Corpus(corpus)
    chosen, named = _chosen(opened, attributes)
    read = functools.partial(read_agenda, str(opened), rules=Rules(confidence, least_trust), test=listening_test)
    agenda = read(chosen)
    for key, topic in list(agenda.topics.items()):
        if topic.audited and not (topic.audit or listening_test or named):
            log.warning("%s is left out, since more answers would void its audit. --attribute asks anyway.", key)
            del agenda.topics[key]
    if not agenda.topics:
        raise VoxmineError(NOTHING_TO_LABEL)
    budget = opened.settings.grow.budget if budget is None else budget
    with lease.answering(opened.store), contextlib.closing(Sounds(opened.settings.extract.channel)) as sounds:
        desk = Desk(agenda, Journal(opened.store), sounds, budget)
        asked = [topic.attribute for topic in agenda.topics.values()]
        with contextlib.closing(_Trainer(opened, desk, functools.partial(read, asked), learns=not listening_test)):
            yield desk


def _chosen(corpus: Corpus, texts: Iterable[str | Attribute]) -> tuple[Sequence[Attribute], bool]:
    """The attributes to ask about, which are declared if they are new, and whether the user named them."""
    with Catalogue(corpus) as catalogue:
        if not catalogue.count:
            raise VoxmineError(f"{corpus} has no clips to listen to. Run `voxmine extract` first.")
        named, declared = declare_all(in_use := attributes_in_use(catalogue), texts)
    with_ruled(declared, corpus.settings.rules)
    if declared != corpus.settings.attributes:
        with writing(str(corpus)) as opened:
            opened.record(attributes=declared)
    return named or declare_all(declared, corpus.settings.grow.attributes)[0] or in_use, bool(named)


class _Trainer:
    """A thread that has a process of low priority do the work, so that the desk keeps its interpreter to itself."""

    def __init__(self, corpus: Corpus, desk: Desk, read: Callable[..., Agenda], *, learns: bool) -> None:
        self.corpus, self.desk, self.read, self.learns = corpus, desk, read, learns
        self._stop, self._pool, self._said = threading.Event(), _pool(), ""
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        while self._thread.is_alive():
            for process in multiprocessing.active_children():
                if process.name == _Helper.NAME:
                    process.terminate()
            self._thread.join(0.1)
        self._pool.shutdown()

    def _run(self) -> None:
        learnt = audited = -1
        seen: tuple | None = None
        while not self._stop.wait(_REST * (seen is not None)):
            try:
                store = self.corpus.store
                current = seen is None or seen[1:2] == (commit_log.length(store),)  # or an audit may have been queued
                if self.learns and current and learnt != (changes := self.desk.changes) and self._retrain():
                    learnt = changes
                if seen != (now := (self.desk.changes, commit_log.length(store), len(store.names("votes")))):
                    audits = [topic.audit for topic in self.desk.agenda.topics.values() if topic.audit]
                    self.desk.renew(functools.partial(self._call, functools.partial(self.read, audits=audits)))
                    seen = now
                if audited != (changes := self.desk.changes) and self._audit():
                    audited = changes
            except BrokenProcessPool:  # another command has taken the corpus over
                self._pool, seen = _pool(), ()
                self._stop.wait(_REST)
            except (VoxmineError, OSError) as error:
                self._warn(f"The questions cannot be renewed: {error}")
                seen = ()

    def _retrain(self) -> bool:
        """False if it must be tried again. An audited model gives way only to answers that were given here."""
        topics, taught = list(self.desk.agenda.topics.items()), self.desk.taught
        attributes = [t.attribute for key, t in topics if not t.audit and (key in taught or not t.audited)]
        try:
            if attributes:
                self._call(retrain, str(self.corpus), attributes, self.desk.budget)
        except BusyError:
            return False
        except VoxmineError as error:
            self._warn(f"The model cannot be retrained: {error}")
        return True

    def _audit(self) -> bool:
        """Take on each audit whose questions are all answered. False if that must be tried again."""
        topics = [topic for topic in self.desk.agenda.topics.values() if topic.audit]
        with contextlib.suppress(BusyError):
            for topic in (topic for topic in topics if not topic.panel.queue):
                log.info("%s", self._call(resume_audit, str(self.corpus), topic.audit))
            return not any(topic.panel.queue for topic in topics)
        return False

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self._pool.submit(function, *arguments).result()

    def _warn(self, message: str) -> None:
        if message != self._said:
            log.warning("%s", message)
        self._said = message


class _Helper(multiprocessing.context.SpawnProcess):
    NAME = "voxmine trainer"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options, name=self.NAME)


class _Context(multiprocessing.context.SpawnContext):
    Process = _Helper


def _pool() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, _Context(), _begin)


def _begin() -> None:
    """In the helper, which gives way to any command that wants the corpus, and ends with its parent."""

    def follow() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(0)

    os.nice(15)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable(logging.WARNING)
    lease.give_way()
    threading.Thread(target=follow, daemon=True).start()
