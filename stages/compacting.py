"""Merging a table's small shards. The new ones take their place in one commit, so a kill changes nothing."""

import functools
from collections.abc import Iterable, Iterator, Sequence

from ..corpus.corpus import Corpus
from ..corpus.store import ShardWriter, Store, table_of
from .engine import Engine, Job, run_job

MANY = 16  # small shards that a table may keep
LARGE, _SMALL = 64_000_000, 16  # the most bytes of a merged shard; one is small if it is so many times less
_MOST = 2000  # shards that make one
_COST_A_SHARD, _COST_A_BYTE = 2e-3, 3e-9  # seconds


def compact(corpus: Corpus, tables: Iterable[str], engine: Engine | None, *, read_whole: bool = False) -> None:
    """Shards that are `read_whole`, and not a row group at a time, stay small."""
    groups = [group for table in tables for group in _groups(corpus, table, LARGE // 32 if read_whole else LARGE)]
    count, size = sum(len(shards) for shards, _ in groups), sum(size for _, size in groups)
    job = Job("compact", count, "shards", count * _COST_A_SHARD + size * _COST_A_BYTE, corpus)
    work = functools.partial(_merge, corpus.store)
    for merged, replaced in run_job(engine, job, work, (shards for shards, _ in groups), weight=len, alone=True):
        corpus.log.commit(merged, replaced)


def _groups(corpus: Corpus, table: str, largest: int) -> Iterator[tuple[list[str], int]]:
    """The shards that are to become one, with their bytes."""
    shards = corpus.log.shards(table)
    sizes = corpus.store.sizes(f"tables/{table}") if len(shards) > MANY else {}
    if len(small := [shard for shard in shards if sizes.get(shard, largest) < largest // _SMALL]) <= MANY:
        return
    group, held = list[str](), 0
    for shard in small:
        if held + sizes[shard] > largest or len(group) == _MOST:
            yield group, held
            group, held = [], 0
        group.append(shard)
        held += sizes[shard]
    if len(group) > 1:
        yield group, held


def _merge(store: Store, batch: Sequence[list[str]]) -> tuple[list[str], list[str]]:
    """On a worker. Rows keep their order."""
    (shards,) = batch
    with store.parquet(shards[0]) as first, ShardWriter(store, table_of(shards[0]), first.schema_arrow) as writer:
        for shard in shards:
            writer.add(store.read_shard(shard))
    return writer.shards, shards
