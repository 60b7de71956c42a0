"""Which recordings may be copies of which: a join of their fingerprints' keys, whose cost is linear in their number."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..features.fingerprints import TICK, keys_of
from ..features.matching import Shared
from .fingerprinting import from_row

TILE = 16  # pairs come grouped by so many shards of copies and so many of originals, which a worker keeps at hand
_HOLDERS = 8  # a key leads only to so many of the first recordings that hold it, so that a jingle costs no square
_BIN = 64  # ticks: shifts this close are one alignment
_VOTES = 2  # keys that make an alignment worth a look
_RIVALS, _STRETCH = 6, 10 * RATE // TICK  # so many alignments are kept of those that begin in one stretch of a copy
_MARGIN = 30 * RATE  # samples beyond an alignment's keys that may be shared too
_SIEVE = 2**25  # places in the set of pending keys, which may hold too many but never too few

_PAIRS = f"""
CREATE TABLE pairs AS
WITH holders AS (FROM keys QUALIFY row_number() OVER (PARTITION BY key ORDER BY rank, tick) <= {_HOLDERS}
                               AND rank < max(rank) OVER (PARTITION BY key)),
     alignments AS (
         SELECT c.rank AS copy, o.rank AS original, count(*) AS votes, min(c.tick)::BIGINT AS first,
                max(c.tick)::BIGINT AS last, round(avg(o.tick - c.tick) * {TICK})::BIGINT AS shift
         FROM keys c JOIN holders o USING (key) WHERE o.rank < c.rank AND (c.pending OR o.pending)
         GROUP BY copy, original, floor((o.tick - c.tick) / {_BIN} + 0.5) HAVING votes >= {_VOTES})
SELECT c.recording_id, c.shard, c.row, o.recording_id AS original, o.shard AS its_shard, o.row AS its_row, votes,
       first * {TICK} - {_MARGIN} AS start, last * {TICK} + {_MARGIN} AS "end", shift
FROM alignments a JOIN homes c ON c.rank = a.copy JOIN homes o ON o.rank = a.original
QUALIFY row_number() OVER (PARTITION BY a.copy, first // {_STRETCH} ORDER BY votes DESC, a.original, shift) <= {_RIVALS}
"""


class Home(NamedTuple):
    """Where a recording's fingerprint is kept."""

    recording: str
    shard: str
    row: int


class Candidate(NamedTuple):
    """`guesses` are the likeliest first."""

    copy: Home
    original: Home
    guesses: list[Shared]


def find_candidates(catalogue: Catalogue, shards: Sequence[str]) -> tuple[int, Iterator[Candidate]]:
    """The pairs, and their number, of which one is `pending` in the table `ranked` and which `known` lacks.

    The original of a pair is the one of lower `rank`.
    """
    _index(catalogue, shards)
    catalogue.rows(_PAIRS)
    catalogue.rows("DROP TABLE keys")
    fresh = "FROM pairs ANTI JOIN known USING (recording_id, original)"
    count = catalogue.rows(f"SELECT count(DISTINCT (recording_id, original)) {fresh}")[0][0]

    def candidates() -> Iterator[Candidate]:
        rows = catalogue.stream(f"""
            SELECT (recording_id, shard, row), (original, its_shard, its_row), list((votes, start, "end", shift))
            {fresh} GROUP BY recording_id, shard, row, original, its_shard, its_row
            ORDER BY its_shard // {TILE}, shard // {TILE}, its_shard, shard""")
        for *homes, guesses in rows:
            copy, original = (Home(recording, shards[shard], row) for recording, shard, row in homes)
            yield Candidate(copy, original, [Shared(*guess) for _, *guess in sorted(guesses, reverse=True)])

    return count, candidates()


def _index(catalogue: Catalogue, shards: Sequence[str]) -> None:
    """Fill `homes`, and `keys` with those that a pending recording may hold, a shard at a time."""
    catalogue.rows("""
        CREATE TABLE homes (recording_id TEXT, rank INTEGER, pending BOOLEAN, shard INTEGER, row INTEGER);
        CREATE TABLE keys (key INTEGER, tick INTEGER, rank INTEGER, pending BOOLEAN)""")
    wanted = np.zeros(_SIEVE, bool)
    for number, shard in enumerate(shards):
        ids = catalogue.corpus.store.read_shard(shard, ["recording_id"])
        catalogue.offer("held", ids.append_column("row", pa.array(np.arange(len(ids)))))
        catalogue.rows(
            "INSERT INTO homes SELECT recording_id, rank, pending, ?, row FROM held JOIN ranked USING (recording_id)",
            number,
        )
        if keys := _keys(catalogue, shard, f"shard = {number} AND pending"):
            wanted[keys["key"] % _SIEVE] = True
    for number, shard in enumerate(shards):
        if keys := _keys(catalogue, shard, f"shard = {number}"):
            catalogue.offer("held", pa.table(keys).filter(wanted[keys["key"] % _SIEVE]))
            catalogue.rows("INSERT INTO keys BY NAME FROM held")


def _keys(catalogue: Catalogue, shard: str, chosen: str) -> dict[str, np.ndarray]:
    """The columns of `keys` for the `chosen` rows of `homes`, all of one shard; none if there is no such row."""
    if not (homes := catalogue.rows(f"SELECT row, rank, pending FROM homes WHERE {chosen}")):
        return {}
    table, (rows, ranks, pending) = catalogue.corpus.store.read_shard(shard), zip(*homes, strict=True)
    keys, ticks = zip(*(keys_of(from_row(table, row)) for row in rows), strict=True)
    counts = [len(each) for each in keys]
    owners = {"rank": np.repeat(ranks, counts), "pending": np.repeat(pending, counts)}
    return {"key": np.concatenate(keys), "tick": np.concatenate(ticks)} | owners
