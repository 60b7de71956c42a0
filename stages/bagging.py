"""`codebook`: learn audio words from the stored descriptors, and give every clip its bag of them."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import VoxmineError
from ..corpus.places import Places
from ..corpus.settings import changed
from ..corpus.store import Location, ShardWriter, Store
from ..features.words import Codebook, bag, train_codebook, word_names
from .compacting import compact
from .engine import Engine, Job, run_job
from .sets import BAGS, codebook_source, codebook_table, features_table, require_sets

SIZE = 500  # words, unless there are under 20 frames for each
_SAMPLE, _A_CLIP = 200_000, 100  # frames that train a codebook, and the most that a clip gives where there are enough
_OUTGROWN = 4  # a codebook from a small sample is trained again once the corpus offers this many times more
_COST_A_CELL = 1e-9  # seconds, for a frame and a word


@dataclass(frozen=True)
class Bagged:
    words: int
    trained: bool
    new_bags: int

    def __str__(self) -> str:
        return f"{self.words:,} audio words{', trained now' if self.trained else ''}; {self.new_bags:,} bags made now"


def codebook(
    corpus: Location,
    *,
    size: int | None = None,
    descriptors_of: str | None = None,
    seed: int | None = None,
    engine: Engine | None = None,
) -> Bagged:
    """Train the codebook if there is none for these settings, and make the bags that are missing."""
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        source = require_sets(opened, [descriptors_of])[0] if descriptors_of else None
        before = opened.settings.codebook
        opened.record(codebook=changed(before, size=size, set=source, seed=seed))
        try:
            trained = _train_if_needed(catalogue, engine)
        except VoxmineError:
            opened.record(codebook=before)
            raise
        shard = opened.log.shards(codebook_table(opened))[0]
        words = len(load_codebook(opened.store, shard).words)
        return Bagged(words, trained, _make_bags(catalogue, shard, words, engine))


def _descriptors_table(corpus: Corpus) -> str:
    table = f"descriptors/{codebook_source(corpus).key}"
    if not corpus.log.shards(table):
        raise VoxmineError(f"{corpus} has no stored descriptors. Run `voxmine extract CORPUS --descriptors` first.")
    return table


def _train_if_needed(catalogue: Catalogue, engine: Engine | None) -> bool:
    corpus, settings = catalogue.corpus, catalogue.corpus.settings.codebook
    places = Places.of(catalogue, _descriptors_table(corpus))
    # Clip ids are hashes, so their order is a random one that does not depend on how the shards fell.
    clips = catalogue.query(
        'SELECT number, least(("end" - start) * 100 // ?, 6000) AS n FROM clips ORDER BY clip_id', RATE
    )
    numbers, frames = clips["number"].to_numpy(), clips["n"].to_numpy()
    numbers, frames = numbers[places.present[numbers]], frames[places.present[numbers]]
    wanted = int(min(max(_SAMPLE, 50 * (settings.size or 0)), frames.sum()))
    earlier = corpus.log.shards(codebook_table(corpus))
    if earlier and corpus.store.read_header(earlier[0])["frames"] * _OUTGROWN > wanted:
        return False
    each = next(most for most in (_A_CLIP << k for k in range(8)) if np.minimum(frames, most).sum() >= wanted)
    chosen = numbers[: np.cumsum(np.minimum(frames, each)).searchsorted(wanted) + 1]
    size = settings.size or max(2, min(SIZE, wanted // 20))
    work = functools.partial(_train, corpus.store, codebook_table(corpus), size, each, settings.seed)
    job = Job("codebook", 1, "codebooks", 10 * wanted * size * _COST_A_CELL, corpus)
    for shards in run_job(engine, job, work, [places.take(chosen)]):
        stale = [s for s in corpus.log.shards("features") if s.startswith(f"tables/features/{BAGS}-")]
        corpus.log.commit(shards, corpus.log.shards("codebooks") + stale)
    return True


def _train(store: Store, table: str, size: int, each: int, seed: int, batch: Sequence[Places]) -> list[str]:
    """On a worker: stream a spread of frames from each of the chosen clips, and cluster them."""
    sample = {}
    for positions, cells in batch[0].rows(store, "frames"):
        for position, cell in zip(positions, cells, strict=True):
            frames = schemas.matrix(cell.values)
            sample[position] = frames[np.linspace(0, len(frames), min(each, len(frames)), endpoint=False, dtype=int)]
    frames = np.concatenate([sample.pop(position) for position in sorted(sample)])
    return store.write_arrays(table, asdict(train_codebook(frames, size, seed)), {"frames": len(frames)})


@functools.lru_cache(maxsize=2)
def load_codebook(store: Store, shard: str) -> Codebook:
    return Codebook(**store.read_arrays(shard)[0])


def _make_bags(catalogue: Catalogue, book: str, words: int, engine: Engine | None) -> int:
    corpus, table = catalogue.corpus, features_table(catalogue.corpus, BAGS)
    frames = Places.of(catalogue, _descriptors_table(corpus))
    lacking = frames.present & ~Places.of(catalogue, table).present
    lengths = catalogue.query('SELECT "end" - start AS length FROM clips ORDER BY number')["length"].to_numpy()
    numbers = np.flatnonzero(lacking)
    numbers = numbers[np.argsort(frames.shard[numbers], kind="stable")]
    groups = np.split(numbers, np.flatnonzero(np.diff(frames.shard[numbers])) + 1) if len(numbers) else []
    items = ((frames.shards[frames.shard[group[0]]], frames.row[group]) for group in groups)
    cost = lengths[lacking].sum() / RATE * 100 * (words + 500) * _COST_A_CELL
    job = Job("bags", len(numbers), "clips", cost, corpus)
    work = functools.partial(_bags, corpus.store, book, table)
    with corpus.log.committing() as commit:
        for shards in run_job(engine, job, work, items, weight=lambda item: len(item[1])):
            commit(shards)
    compact(corpus, [table], engine)
    return len(numbers)


def _bags(store: Store, book: str, table: str, batch: Sequence[tuple[str, np.ndarray]]) -> list[str]:
    """On a worker: the bags of the clips that start at the given rows of descriptor shards."""
    words = load_codebook(store, book)
    with ShardWriter(store, table, schemas.features_schema(word_names(len(words.words)))) as writer:
        for shard, firsts in batch:
            wanted = set(firsts.tolist())
            for ids, group in itertools.groupby(enumerate(_stretches(store, shard)), key=lambda row: row[1][0]):
                row, (_, frames) = next(group)
                if row in wanted:
                    counts = sum((words.counts(more) for _, (_, more) in group), words.counts(frames))
                    columns = [*(schemas.text_array([text]) for text in ids), schemas.vectors(bag(counts)[None])]
                    writer.add(pa.Table.from_arrays(columns, schema=writer.schema))
    return writer.shards


def _stretches(store: Store, shard: str) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    with store.parquet(shard) as file:
        for group in range(file.num_row_groups):
            rows = file.read_row_group(group, use_threads=False)
            ids = zip(rows["clip_id"].to_pylist(), rows["recording_id"].to_pylist(), strict=True)
            yield from zip(ids, (schemas.matrix(cell.values) for cell in rows["frames"]), strict=True)
