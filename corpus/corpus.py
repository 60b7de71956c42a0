"""Opening a corpus, to read it or as its one writer."""

import contextlib
import functools
import logging
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import pyarrow as pa

from .activity import Activity
from .errors import ShardError, VoxmineError, listed
from .lease import lease, refuse_if_held
from .log import Log, length
from .schemas import digest
from .settings import FILE, FORMAT, Settings, changed, parse_settings, render_settings
from .store import Location, Store, is_draft
from .text import LARGEST_TEXT

log = logging.getLogger(__name__)

_SHARD = re.compile(r"tables/.+/[0-9a-f]{32}\.parquet")
_REREADS = 5

Stage = TypeVar("Stage", bound=Callable[..., Any])


class Corpus:
    """The settings and the committed shards, as they were when it was opened.

    For its writer: the `activity` is shown to others, and it is `interrupted` if the last writer died.
    """

    activity: Activity | None = None
    interrupted = False

    def __init__(self, location: Location | Store) -> None:
        self.store = Store.at(location)
        if not self.store.exists(FILE):
            raise VoxmineError(f"{self.store} is not a corpus: it has no {FILE}. Start one with `voxmine harvest`.")
        self.settings = parse_settings(self.store.read(FILE, LARGEST_TEXT + 1), f"{self.store}/{FILE}")
        self.log = Log(self.store)

    def __str__(self) -> str:
        return str(self.store)

    def read(self, table: str, schema: pa.Schema) -> pa.Table:
        return self.store.dataset(self.log.shards(table), schema).to_table()

    def record(self, **changes: Any) -> None:
        """Change sections of `voxmine.toml`."""
        settings = changed(self.settings, **changes)
        if settings != self.settings:
            self.store.replace(FILE, render_settings(settings, self.store.read(FILE)))
            self.settings = settings

    def replace_table(self, table: str, shards: list[str]) -> None:
        if shards or self.log.shards(table):
            self.log.commit(shards, self.log.shards(table))

    @property
    def newest(self) -> str:
        """A file that only those see who see the corpus as it is now."""
        return f"{self.store}/{self.log.newest or FILE}"

    @property
    def cutting(self) -> str:
        """The key of the settings that decide where clips lie."""
        extract = self.settings.extract
        voices, pauses = extract.guess_speakers and [extract.speaker_model], [extract.speech_threshold, extract.longest]
        return f"{extract.segment}-{digest(extract.channel, voices, *map(float, pauses))}"


@contextlib.contextmanager
def writing(location: Location, *, create: bool = False) -> Iterator[Corpus]:
    """The corpus, for as long as no other command writes to it. What dead writers left uncommitted is deleted."""
    store = Store.at(location)
    if create and not store.exists(FILE):
        _create(store)
    # The log is read only once the last writer has gone, or an entry that it is writing would seem cut short.
    dead = refuse_if_held(store) if store.exists(FILE) else None
    corpus = Corpus(location)
    # Files are listed before a commit proves that no later writer has begun, so none of them is that writer's.
    found = store.files("tables")
    with lease(store, dead, corpus.log.commit, lambda: corpus.activity) as corpus.interrupted:
        store.remove(name for name in found if _SHARD.fullmatch(name) and name not in corpus.log)
        measured = {*corpus.log.shards("features"), *corpus.log.shards("descriptors")}
        if lost := [shard for shard in measured.difference(found) if not store.exists(shard)]:
            log.warning("%d shards of measurements have gone. `voxmine extract` makes them again.", len(lost))
            corpus.log.commit(remove=lost)
        yield corpus
        if left := [name for name in store.files("tables") if _SHARD.fullmatch(name) and name not in corpus.log]:
            corpus.log.commit()
            store.remove(left)


def rereading(stage: Stage) -> Stage:
    """For a stage that takes no lease: it begins again if a writer replaces and deletes a shard that it needs."""

    @functools.wraps(stage)
    def read(corpus: Location, *arguments: Any, **options: Any) -> Any:
        for _ in range(_REREADS):
            before = length(store := Store.at(corpus))
            try:
                return stage(corpus, *arguments, **options)
            except (ShardError, FileNotFoundError):
                if length(store) == before:
                    raise
        return stage(corpus, *arguments, **options)

    return cast(Stage, read)


def _create(store: Store) -> None:
    if store.fs.isfile(store.root):
        raise VoxmineError(f"{store} is a file, not a corpus. Name the corpus first, and then the sources.")
    if others := [name for name in store.names() if name != ".DS_Store" and not is_draft(name)]:
        raise VoxmineError(
            f"{store} is not a corpus, and already holds {listed(others, 3)}. "
            "Name a new or empty folder as the corpus, and then the sources."
        )
    store.replace(FILE, render_settings(Settings(FORMAT)))
