"""Giving each clip of a corpus its bag, from its stored descriptors and its text."""

import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.places import Places
from ..corpus.store import ShardWriter, Store
from ..features.bags import RECORDS, Codebook
from ..features.units import step_of
from .compacting import compact
from .engine import Engine, Job, run_job
from .sets import BAGS, features_table

_COST_A_CELL, _COST_A_FRAME = 2e-9, 1e-6  # seconds, for a unit and a word; and to read a frame
_AT_ONCE = 256  # bags


class _Task(NamedTuple):
    """The clips that start at the given `rows` of a descriptor shard, with their `texts` if those count."""

    shard: str
    rows: np.ndarray
    texts: Sequence[str | None]


@functools.lru_cache(maxsize=2)
def load_codebook(store: Store, shard: str) -> Codebook:
    book: Codebook = store.read_record(shard, RECORDS)
    return book


def texts_have_changed(catalogue: Catalogue) -> bool:
    """Whether some clip's bag counts another text than it has now, in the table `texts`."""
    catalogue.offer_table("bagged", features_table(catalogue.corpus, BAGS), schemas.BAGGED)
    changed = "text_hash <> sha256(coalesce(text, ''))[:16]"
    sql = f"FROM bagged SEMI JOIN clips USING (clip_id) LEFT JOIN texts USING (clip_id) WHERE {changed} LIMIT 1"
    return bool(catalogue.rows(sql))


def make_bags(catalogue: Catalogue, frames: Places, shard: str, engine: Engine | None) -> int:
    """Those that are missing, with the codebook in `shard`. Returns their number."""
    corpus, table = catalogue.corpus, features_table(catalogue.corpus, BAGS)
    book, lacking = load_codebook(corpus.store, shard), frames.present & ~Places.of(catalogue, table).present
    lengths = catalogue.query('SELECT "end" - start AS length FROM clips ORDER BY number')["length"].to_numpy()
    numbers = np.flatnonzero(lacking)
    numbers = numbers[np.argsort(frames.shard[numbers], kind="stable")]

    def task(group: np.ndarray) -> _Task:
        texts = [None] * len(group)
        if book.vocabulary:
            catalogue.offer("counted", pa.table({"number": group}))
            sql = "SELECT text FROM counted JOIN clips USING (number) LEFT JOIN texts USING (clip_id) ORDER BY number"
            texts = [text for (text,) in catalogue.rows(sql)]
        return _Task(frames.shards[frames.shard[group[0]]], frames.row[group], texts)

    tasks = map(task, np.split(numbers, np.flatnonzero(np.diff(frames.shard[numbers])) + 1))
    cells = sum(len(each.words.centres) for each in book.books) / step_of(book.settings.word_frames)
    job = Job(
        "bags",
        len(numbers),
        "clips",
        lengths[lacking].sum() / RATE * 100 * (cells * _COST_A_CELL + _COST_A_FRAME),
        corpus,
    )
    work = functools.partial(_bags, corpus.store, shard, table)
    with corpus.log.committing() as commit:
        for shards in run_job(engine, job, work, tasks, weight=lambda task: len(task.rows)):
            commit(shards)
    compact(corpus, [table], engine)
    return len(numbers)


def _bags(store: Store, shard: str, table: str, batch: Sequence[_Task]) -> list[str]:
    """On a worker."""
    book = load_codebook(store, shard)
    rows = (row for task in batch for row in _counted(store, book, task))
    with ShardWriter(store, table, schemas.bags_schema(book.names)) as writer:
        while some := list(itertools.islice(rows, _AT_ONCE)):
            *texts, bags = zip(*some, strict=True)
            columns = [*map(schemas.text_array, texts), schemas.sparse_vectors(np.stack(bags))]
            writer.add(pa.Table.from_arrays(columns, schema=writer.schema))
    return writer.shards


def _counted(store: Store, book: Codebook, task: _Task) -> Iterator[tuple[str, str, str, np.ndarray]]:
    texts = dict(zip(task.rows.tolist(), task.texts, strict=True))
    for ids, group in itertools.groupby(enumerate(_minutes(store, task.shard)), key=lambda row: row[1][0]):
        row, (_, frames) = next(group)
        if row in texts:
            counts, length = book.counts(frames), len(frames)
            for _, (_, more) in group:
                counts, length = counts + book.counts(more), length + len(more)
            text = texts[row] or ""
            yield ids[0], ids[1], hashlib.sha256(text.encode()).hexdigest()[:16], book.bag(counts, length, text)


def _minutes(store: Store, shard: str) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    with store.parquet(shard) as file:
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, use_threads=False)
            ids = zip(rows["clip_id"].to_pylist(), rows["recording_id"].to_pylist(), strict=True)
            yield from zip(ids, (schemas.matrix(cell.values) for cell in rows["frames"]), strict=True)
