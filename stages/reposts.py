"""The end of `extract`: find the spans of recordings that are copies of others, and keep them as a table."""

import functools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from ..corpus import schemas
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus
from ..corpus.store import ShardWriter, Store
from ..features.fingerprints import Fingerprint
from ..features.matching import all_shared_spans
from .candidates import TILE, Candidate, Home, find_candidates
from .engine import Engine, Job, run_job
from .fingerprinting import FINGERPRINTS, fingerprints_table, from_row

SEARCHED = pa.schema({"recording_id": schemas.TEXT})  # those that have all been compared with each other
MATCHING = 1  # raised whenever other spans would be found in the same fingerprints
_COST_A_PAIR = 1e-3  # seconds of one core
_IDS_AT_ONCE = 100_000

# The longer recording is the original, and of two as long the larger file. No later change can reverse that, so there
# is never a cycle. A copy whose original has left is searched again, to find the next best.
_RANKED = """
CREATE TABLE present AS
    SELECT recording_id, length, size FROM fingerprints SEMI JOIN cut USING (recording_id)
    JOIN (SELECT recording_id, max(size) AS size FROM entries WHERE current GROUP BY 1) USING (recording_id);
CREATE TABLE ranked AS
    WITH departed AS (SELECT recording_id AS original FROM searched ANTI JOIN present USING (recording_id))
    SELECT recording_id, row_number() OVER (ORDER BY length DESC, size DESC, recording_id) - 1 AS rank,
           recording_id NOT IN (FROM searched)
           OR recording_id IN (SELECT recording_id FROM known SEMI JOIN departed USING (original)) AS pending
    FROM present;
"""


def find_reposts(corpus: Corpus, engine: Engine | None) -> int:
    """Compare new recordings with all others, and return how many recordings are reposts in whole or in part.

    A search is committed at once, and takes the place of any under other settings: `reposts` holds a single table.
    """
    key = schemas.digest(MATCHING, fingerprints_table(corpus))
    reposts, searched = f"reposts/{key}", f"searched/{key}"
    with Catalogue(corpus) as catalogue:
        catalogue.offer_table("fingerprints", fingerprints_table(corpus), FINGERPRINTS)
        catalogue.offer_table("searched", searched, SEARCHED)
        catalogue.offer_table("known", reposts, schemas.REPOSTS)
        catalogue.rows(_RANKED)
        if catalogue.rows("SELECT bool_or(pending) FROM ranked")[0][0]:
            count, candidates = find_candidates(catalogue, corpus.log.shards(fingerprints_table(corpus)))
            job = Job("reposts", count, "pairs", count * _COST_A_PAIR, corpus)
            work = functools.partial(verify, corpus.store, reposts)
            found = [shard for shards in run_job(engine, job, work, candidates) for shard in shards]
            outdated = set(corpus.log.shards("reposts")).difference(corpus.log.shards(reposts))
            corpus.log.commit(found + _write_ids(catalogue, searched), [*outdated, *corpus.log.shards("searched")])
            catalogue.offer_table("known", reposts, schemas.REPOSTS)
        standing = "known SEMI JOIN present USING (recording_id) WHERE original IN (SELECT recording_id FROM present)"
        return int(catalogue.rows(f"SELECT count(DISTINCT recording_id) FROM {standing}")[0][0])


def verify(store: Store, table: str, candidates: Sequence[Candidate]) -> list[str]:
    """What a worker does: write a shard of the spans that the candidates do share."""
    read = functools.lru_cache(maxsize=2 * TILE)(store.read_shard)

    def fingerprint_at(home: Home) -> Fingerprint:
        return from_row(read(home.shard), home.row)

    rows: list[dict[str, Any]] = []
    for copy, original, guesses in candidates:
        spans = all_shared_spans(fingerprint_at(copy), fingerprint_at(original), guesses)
        rows += [span._asdict() | {"recording_id": copy.recording, "original": original.recording} for span in spans]
    return store.write_shard(table, schemas.REPOSTS, rows)


def _write_ids(catalogue: Catalogue, table: str) -> list[str]:
    with ShardWriter(catalogue.corpus.store, table, SEARCHED) as writer:
        for part in range(catalogue.rows("SELECT max(rank) FROM ranked")[0][0] // _IDS_AT_ONCE + 1):
            ids = catalogue.query(f"SELECT recording_id FROM ranked WHERE rank // {_IDS_AT_ONCE} = {part}")
            writer.add(ids.cast(SEARCHED))
    return writer.shards
