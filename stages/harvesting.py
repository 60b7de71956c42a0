"""`harvest`: list what the sources name, and identify each file that is new or has changed."""

import functools
import itertools
import logging
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..corpus import schemas
from ..corpus.attributes import WELL_KNOWN, Vocabulary
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.decode import claimed_seconds
from ..corpus.errors import AudioError, VoxmineError
from ..corpus.recordings import real_path, recording_id, stored_path
from ..corpus.settings import Source, changed
from ..corpus.store import Location, ShardWriter, Store
from ..corpus.tables import MEANINGS, Table
from ..harvest import listing
from .engine import Engine, Job, run_job
from .importing import import_table, values_of
from .problems import Problem, harvest_problems, name_problems

log = logging.getLogger(__name__)

_COST_A_FILE, _COST_A_BYTE = 1e-3, 1.5e-9  # seconds
_STATS = pa.schema([("path", schemas.TEXT), ("size", schemas.WHOLE), ("modified", schemas.WHOLE)])
_TO_IDENTIFY = """
CREATE TABLE todo AS SELECT DISTINCT ON (path) path, s.size FROM stats s LEFT JOIN files f USING (path)
WHERE f.size IS DISTINCT FROM s.size OR f.modified <> s.modified OR f.reason IN ('unreadable', 'missing', 'crashed')
"""


@dataclass(frozen=True)
class Harvested:
    files: int
    recordings: int
    new_files: int
    problems: list[Problem]

    def __str__(self) -> str:
        return f"{self.recordings:,} recordings in {self.files:,} files; {self.new_files:,} files read now"


def harvest(
    corpus: Location,
    *sources: Location,
    columns: Mapping[str, str] | None = None,
    speakers: str | None = None,
    licence: str | None = None,
    engine: Engine | None = None,
) -> Harvested:
    """Add files, folders, globs and tables to a corpus, or with none look again at those that it has.

    `columns` maps our column names to a table's headers. Sources given the same `speakers` name share their
    speaker ids. `licence` is recorded for the rows that state none.
    """
    locations = list(dict.fromkeys(map(listing.locate, sources)))
    with writing(corpus, create=bool(locations)) as opened:
        known = {source.location: source for source in opened.settings.sources}
        for location in locations:
            source = known.get(location) or Source(_name(location, known.values()), location)
            known[location] = changed(source, columns=columns or None, speakers=speakers, licence=licence)
        chosen = [known[location] for location in locations or known]
        if not chosen:
            raise VoxmineError(f"{opened} has no sources. Name a file, a folder, a glob or a table.")
        by_speaker = _list(opened, chosen)
        opened.record(sources=list(known.values()))
        new_files = _identify(opened, chosen, engine)
        with Catalogue(opened) as catalogue:
            for table in by_speaker:
                import_table(catalogue, table, opened.settings.attributes)
            counts = catalogue.rows(
                "SELECT count(DISTINCT path) FILTER (NOT gone), count(DISTINCT recording_id) FROM entries WHERE current"
            )
            problems = harvest_problems(catalogue)
    name_problems(problems)
    if not counts[0][1]:
        raise VoxmineError(f"No audio was found in {', '.join(source.location for source in chosen)}. Check the paths.")
    return Harvested(counts[0][0], counts[0][1], new_files, problems)


def _name(location: str, others: Iterable[Source]) -> str:
    """A short name for a source: what its speakers' ids are qualified with where two sources use the same ones."""
    path, taken = Path(location), {source.name for source in others}
    stem = re.sub(r"\W+", "-", stored_path(path.stem), flags=re.ASCII).strip("-")[:60] or "source"
    names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def _list(corpus: Corpus, sources: Sequence[Source]) -> list[Table]:
    """Replace the sources' listings, all or none. Returns the tables that are about speakers and name no files."""
    by_speaker, added, removed = list[Table](), list[str](), list[str]()
    for source in sources:
        earlier = corpus.log.shards(f"listings/{source.name}")
        table = listing.table_at(source.location, source.columns)
        if table is not None and "file" not in table.columns:
            by_speaker.append(table)
            continue
        if table is not None:
            _check_labels(corpus, table)
        absent = not listing.exists(source.location)
        if absent:
            log.warning("The source %s has gone. Its clips are kept.", source.location)
        found = listing.files_at(source.location) if table is None else listing.rows_of(table)
        rows: Iterator[dict[str, Any]] = (_row(source, item) for item in found)
        if table is None:  # a file that has left a folder is remembered; a row taken out of a table is meant to go
            rows = itertools.chain(rows, _remembered(corpus, earlier, everything=absent))
        with ShardWriter(corpus.store, f"listings/{source.name}", schemas.LISTINGS) as writer:
            while batch := list(itertools.islice(rows, 10_000)):
                writer.add(pa.Table.from_pylist(batch, schemas.LISTINGS))
        added, removed = added + writer.shards, removed + earlier
    corpus.log.commit(added, removed)
    return by_speaker


def _row(source: Source, item: listing.Listing) -> dict[str, Any]:
    place = {"name": stored_path(item.name), "path": stored_path(item.path), "gone": _stat(item.path) is None}
    return vars(item) | place | {"source": source.name, "licence": item.licence or source.licence}


def _remembered(corpus: Corpus, shards: list[str], *, everything: bool) -> Iterator[dict[str, Any]]:
    """Earlier listings whose files have gone, or all of them."""
    for batch in corpus.store.dataset(shards, schemas.LISTINGS).to_batches():
        gone = [_stat(real_path(path)) is None for path in batch["path"].to_pylist()]
        batch = batch.set_column(batch.schema.get_field_index("gone"), "gone", pa.array(gone, pa.bool_()))
        yield from (batch if everything else batch.filter(batch["gone"])).to_pylist()


def _stat(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except (OSError, ValueError):
        return None


def _check_labels(corpus: Corpus, table: Table) -> None:
    """Say how each column was read, and refuse a value that its attribute cannot have."""
    attributes = {attribute.key: attribute for attribute in corpus.settings.attributes}
    for key in attributes.keys() & table.columns.keys():
        values_of(table, Vocabulary(attributes[key], table.columns[key]))
    readings = []
    for key, header in table.headers.items():
        meaning = key if key in MEANINGS else "labels" if key in attributes or key in WELL_KNOWN else "metadata"
        readings.append(f"{header} as {meaning}")
    log.info("%s: %s rows; read %s", table.path.name, f"{len(table):,}", ", ".join(readings))
    blank = (table.where(i) for i in range(len(table)) if not table.cell("file", i))
    name_problems((Problem(where, "skipped", "it names no file") for where in blank), "they name no file")


def _identify(corpus: Corpus, sources: Sequence[Source], engine: Engine | None) -> int:
    shards = [shard for source in sources for shard in corpus.log.shards(f"listings/{source.name}")]

    def stats() -> Iterator[pa.RecordBatch]:
        for batch in corpus.store.dataset(shards, schemas.LISTINGS).to_batches(columns=["path"]):
            found = ((path, _stat(real_path(path))) for path in batch["path"].to_pylist())
            rows = [{"path": path, "size": s.st_size, "modified": s.st_mtime_ns} for path, s in found if s]
            yield pa.RecordBatch.from_pylist(rows, _STATS)

    with Catalogue(corpus) as catalogue:
        catalogue.offer("stats", pa.Table.from_batches(stats(), _STATS))
        catalogue.rows(_TO_IDENTIFY)
        count, size = catalogue.rows("SELECT count(*), coalesce(sum(size), 0) FROM todo")[0]
        job = Job("harvest", count, "files", count * _COST_A_FILE + size * _COST_A_BYTE)
        paths = (path for (path,) in catalogue.stream("SELECT path FROM todo ORDER BY path"))
        crashed = functools.partial(_crashed, corpus.store)
        for written in run_job(engine, job, functools.partial(identify, corpus.store), paths, if_lost=crashed):
            corpus.log.commit(written)
    return int(count)


def identify(store: Store, paths: Sequence[str]) -> list[str]:
    """On a worker: hash the files that hold audio, and note why each other one does not."""
    rows = []
    for path in paths:
        row = _file_row(path)
        try:
            row["claimed_seconds"] = claimed_seconds(str(real_path(path)))
            row["recording_id"] = recording_id(real_path(path))
        except AudioError as error:
            row |= {"reason": error.reason, "detail": error.detail}
        except OSError as error:
            row |= {"reason": "unreadable", "detail": str(error.strerror)}
        rows.append(row)
    return store.write_shard("files", schemas.FILES, rows)


def _crashed(store: Store, path: str) -> list[str]:
    row = _file_row(path) | {"reason": "crashed", "detail": "each worker that opened it died"}
    return store.write_shard("files", schemas.FILES, [row])


def _file_row(path: str) -> dict[str, Any]:
    stat = _stat(real_path(path))
    return {
        "path": path,
        "size": stat and stat.st_size,
        "modified": stat and stat.st_mtime_ns,
        "checked": time.time_ns(),
    }
