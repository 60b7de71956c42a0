"""Joins over a corpus's narrow tables: which recordings, clips and speakers it has now.

DuckDB does them, spilling to disk when they are large. No audio and no features pass through here.
"""

import contextlib
import errno
import functools
import itertools
import math
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self, TypeVar

import duckdb
import psutil
import pyarrow as pa

from . import schemas
from .corpus import Corpus
from .errors import VoxmineError, damaged_shard
from .recordings import stored_path
from .settings import Source
from .tables import is_table
from .votes import FLAGS, UNDONE, Vote, append_votes, journal

Result = TypeVar("Result")

_AT_ONCE = 2048  # rows
_A_SLICE, _MOST_SLICES = 50_000, 32  # clips
_MEGABYTES, _A_THREAD = 96, 48  # DuckDB's memory to begin with; it needs the second times its threads squared
_OPTIONS: dict[str, Any] = {
    "allocator_flush_threshold": "4MB",
    "allocator_bulk_deallocation_flush_threshold": "4MB",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}

# A part is what one listing names: a whole recording, or a span of it. Listings whose file has gone still count,
# unless the recording has turned up somewhere else.
_ENTRIES = """
CREATE MACRO agreed(value) AS CASE WHEN min(value) = max(value) THEN min(value) END;
CREATE MACRO located(path) AS CASE WHEN path LIKE 'audio/%' THEN concat((FROM home), '/', path) ELSE path END;
CREATE TABLE files AS
    SELECT * FROM every_file QUALIFY row_number() OVER (PARTITION BY path ORDER BY checked DESC) = 1;
CREATE VIEW identified AS
    SELECT l.* EXCLUDE (cues), s.rank, s.speakers || '/' || l.speaker AS alias,
           f.recording_id, f.size, f.modified, f.claimed_seconds,
           concat(f.recording_id, ':', nullif(l.start, 0), ':', l."end") AS part_id
    FROM listings l JOIN sources s USING (source) JOIN files f USING (path) WHERE f.recording_id IS NOT NULL;
CREATE TABLE entries AS
    SELECT *, NOT gone OR bool_and(gone) OVER (PARTITION BY recording_id) AS current FROM identified
    WHERE sha256('recording:' || recording_id) NOT IN (FROM forgotten);
CREATE VIEW copies AS
    SELECT recording_id, list((located(path), size, modified) ORDER BY gone, rank, row) AS copies,
           min(rank::BIGINT << 40 | row) AS position, max(claimed_seconds) AS claimed_seconds
    FROM (SELECT DISTINCT ON (path) * FROM entries WHERE current ORDER BY rank, row) GROUP BY recording_id;
"""

# Two sources that give one part the same speaker id mean the same person.
_SPEAKERS = """
CREATE TABLE speakers AS
WITH RECURSIVE ids AS (SELECT alias, any_value(speaker) AS id, min(rank) AS rank FROM entries
                           WHERE alias IS NOT NULL GROUP BY alias),
     named AS (SELECT DISTINCT part_id, speaker, alias FROM entries WHERE alias IS NOT NULL),
     links AS (SELECT DISTINCT a.alias AS one, b.alias AS other FROM named a JOIN named b USING (part_id, speaker)),
     reached AS (SELECT * FROM links UNION SELECT r.one, l.other FROM reached r JOIN links l ON r.other = l.one),
     joined AS (SELECT one AS alias, any_value(id) AS id, arg_min(other, rank) AS speaker_key
                FROM reached JOIN ids ON other = alias GROUP BY one)
SELECT *, CASE WHEN count(DISTINCT speaker_key) OVER (PARTITION BY id) = 1 THEN id ELSE speaker_key END AS speaker
FROM joined;
CREATE VIEW aliases AS SELECT alias, speaker_key FROM speakers
    UNION SELECT source || '/' || id, speaker_key FROM speakers JOIN entries USING (alias);
"""

# Someone who votes again on the same thing has changed their mind. A flag holds if more people gave it than an answer.
_VOTES = f"""
CREATE VIEW latest AS FROM votes
QUALIFY rank() OVER (PARTITION BY attribute, voter, kind, recording_id, start, "end", speaker ORDER BY time DESC) = 1
        AND reason <> '{UNDONE}';
CREATE TABLE flagged AS
SELECT * EXCLUDE (answers) FROM (
    SELECT recording_id, start, "end", count(DISTINCT voter) FILTER (kind = 'answer' AND value NOT NULL) AS answers,
           count(DISTINCT voter) FILTER (kind = 'flag' AND value = '{FLAGS[0]}') > answers AS speechless,
           count(DISTINCT voter) FILTER (kind = 'flag' AND value = '{FLAGS[1]}') > answers AS crowded
    FROM latest WHERE kind IN ('answer', 'flag') GROUP BY 1, 2, 3
) WHERE speechless OR crowded;
"""

# Texts that are being aggregated cannot spill to the disk, so this runs on a slice of the recordings at a time.
_LISTED = """
SELECT clip_id, c.recording_id, c.start, c."end", min(position) AS position, arg_min(name, position) AS source,
       arg_min(e.source, position) AS origin, agreed(s.speaker_key) AS speaker_key, agreed(s.speaker) AS speaker,
       agreed(licence) AS licence, arg_min(credit, position) AS credit,
       agreed(coalesce(metadata['feed'], metadata['channel'], metadata['uploader'])) AS outlet,
       bool_or(local) AS local, bool_or(e.several OR (c.several AND alias IS NULL)) IS TRUE AS several,
       CASE WHEN count(alias) = 0 THEN arg_min(voice, part_id) END AS voice,
       CASE WHEN count(alias) = 0 THEN arg_min(voice_confidence, part_id) END AS voice_confidence,
       any_value(snr) AS snr, any_value(clipping) AS clipping, any_value(bandwidth) AS bandwidth
FROM (FROM cut WHERE hash(recording_id) % {slices} = {slice}) c
JOIN (SELECT *, rank::BIGINT << 40 | row AS position FROM entries
      WHERE current AND hash(recording_id) % {slices} = {slice}) e USING (part_id)
LEFT JOIN speakers s USING (alias) GROUP BY clip_id, c.recording_id, c.start, c."end";
"""

# A clip that lies within a reposted span goes, if the original has clips there. What is known of it is then `heard`
# on those, which may be copies in their turn.
_CLIPS = """
CREATE MACRO overlap(a, b, c, d) AS least(b, d) - greatest(a, c);
CREATE TABLE moved AS
WITH RECURSIVE within AS (
    SELECT clip_id, original, shift, c.start + shift AS start, c."end" + shift AS "end", c."end" - c.start AS length
    FROM listed c JOIN reposts r USING (recording_id)
    WHERE overlap(c.start, c."end", r.start, r."end") >= 0.75 * length GROUP BY ALL
), met AS (
    SELECT w.clip_id, o.clip_id AS target, overlap(w.start, w."end", o.start, o."end") AS shared,
           shared >= greatest(0.5 * least(length, o."end" - o.start), 0.2 * (o."end" - o.start)) AS counts
    FROM within w JOIN listed o ON o.recording_id = original AND o.start < w."end" AND o."end" > w.start
    QUALIFY sum(shared) OVER (PARTITION BY w.clip_id, original, shift) >= 0.5 * length
), chain AS (
    SELECT clip_id, target, counts FROM met
    UNION SELECT c.clip_id, m.target, c.counts AND m.counts FROM chain c JOIN met m ON c.target = m.clip_id
)
SELECT clip_id, target, bool_or(counts) AS counts FROM chain
WHERE target NOT IN (SELECT clip_id FROM met) GROUP BY ALL;
CREATE TABLE clips AS
SELECT (row_number() OVER (ORDER BY position, start, "end", clip_id) - 1)::INTEGER AS number,
       l.* EXCLUDE (position) REPLACE (coalesce(l.speaker_key, r.speaker_key) AS speaker_key,
                                       coalesce(l.speaker, r.speaker) AS speaker, l.local OR r.local IS TRUE AS local,
                                       several OR crowded IS TRUE AS several), speechless IS TRUE AS speechless
FROM listed l ANTI JOIN moved USING (clip_id) LEFT JOIN flagged USING (recording_id, start, "end")
LEFT JOIN (SELECT target AS clip_id, agreed(speaker_key) AS speaker_key, agreed(speaker) AS speaker,
                  bool_or(local) AS local FROM moved JOIN listed USING (clip_id) WHERE counts GROUP BY 1
) r USING (clip_id);
CREATE TABLE moved_clips AS
    SELECT number, l.clip_id, l.recording_id, l.start, l."end" FROM moved m JOIN listed l USING (clip_id)
    JOIN clips ON clips.clip_id = target WHERE counts;
CREATE VIEW heard AS SELECT number, clip_id, recording_id, start, "end" FROM clips UNION ALL FROM moved_clips;
CREATE TABLE copied_from AS
    WITH totals AS (SELECT recording_id, count(*) AS total FROM listed GROUP BY 1)
    SELECT l.recording_id, c.recording_id AS original, count(DISTINCT l.clip_id) / any_value(total) AS share
    FROM moved JOIN listed l USING (clip_id) JOIN totals USING (recording_id) JOIN clips c ON c.clip_id = target
    GROUP BY ALL;
DROP TABLE listed;
"""

_SOURCES = pa.schema(dict.fromkeys(("source", "speakers", "table_name"), schemas.TEXT) | {"rank": schemas.WHOLE})


def _source_row(rank: int, source: Source) -> dict[str, object]:
    table = Path(source.location).name if is_table(source.location) and not source.service else None
    return {"source": source.name, "rank": rank, "speakers": source.speakers or source.name, "table_name": table}


class Catalogue:
    """SQL over `listings`, `files`, `entries`, `copies`, `speakers`, `parts`, `cut`, `clips`, `heard` and `votes`."""

    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self._streams = corpus, itertools.count()
        self._scratch = tempfile.TemporaryDirectory(prefix="voxmine-")
        self._db = duckdb.connect(config={**_OPTIONS, "temp_directory": self._scratch.name})
        self._db.execute("SET enable_progress_bar = false")
        self._threads = self._db.execute("SELECT current_setting('threads')").fetchall()[0][0]
        self._allow(_MEGABYTES)
        self.offer(
            "sources",
            pa.Table.from_pylist([_source_row(*pair) for pair in enumerate(corpus.settings.sources)], _SOURCES),
        )
        self.offer("home", pa.table({"root": [stored_path(str(corpus.store))]}))
        self._votes = journal(corpus.store)
        self.offer("votes", self._votes)
        self.offer_table("items", "items", schemas.ITEMS)
        self.offer_table("listings", "listings", schemas.LISTINGS)
        self.offer_table("every_file", "files", schemas.FILES)
        self.offer_table("parts", f"parts/{corpus.cutting}", schemas.PARTS)
        self.offer_table("cut", f"clips/{corpus.cutting}", schemas.CLIPS)
        self.offer(
            "reposts", corpus.read("reposts", schemas.REPOSTS)[: 0 if corpus.settings.extract.keep_reposts else None]
        )
        self.offer("forgotten", corpus.read("forgotten", schemas.FORGOTTEN))
        self.offer_table("screened", "screened", schemas.SCREENED)
        self.offer_table("problems", "problems", schemas.PROBLEMS)
        self.offer_table("aside", "aside", schemas.ASIDE)

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as failing:
            failing.push(self.__exit__)
            self.rows(_ENTRIES + _SPEAKERS + _VOTES)
            slices = min(1 + self.rows("SELECT count(*) FROM cut")[0][0] // _A_SLICE, _MOST_SLICES)
            for number in range(slices):
                verb = "INSERT INTO listed" if number else "CREATE TABLE listed AS"
                self.rows(verb + _LISTED.format(slices=slices, slice=number))
            self.rows(_CLIPS)
            failing.pop_all()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._db.close()
        self._scratch.cleanup()
        if isinstance(error, duckdb.IOException) and os.strerror(errno.ENOSPC) in str(error):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), tempfile.gettempdir()) from None
        if isinstance(error, duckdb.Error) and ".parquet" in str(error):
            raise damaged_shard(error) from None
        if isinstance(error, RuntimeError | duckdb.InterruptException) and "nterrupted" in str(error):
            raise KeyboardInterrupt from None

    def add_votes(self, votes: Iterable[Vote]) -> None:
        """To the journal and to the queries. What others have added meanwhile stays unseen."""
        self._votes = pa.concat_tables([self._votes, append_votes(self.corpus.store, votes)])
        self.offer("votes", self._votes)

    def offer(self, name: str, rows: Any) -> None:
        """Let queries read an Arrow table or data set, or a DataFrame, under `name`."""
        self._db.register(name, rows)

    def withdraw(self, name: str) -> None:
        self._db.unregister(name)

    def offer_table(self, name: str, table: str, schema: pa.Schema) -> None:
        self.offer(name, self.corpus.store.dataset(self.corpus.log.shards(table), schema))

    def query(self, sql: str, *parameters: object) -> pa.Table:
        return self._run(lambda: self._db.sql(sql, params=parameters or None).to_arrow_table())

    def rows(self, sql: str, *parameters: object) -> list[tuple]:
        """Of the last statement, if there are several."""
        for statement in self._db.extract_statements(sql):
            rows = self._run(lambda statement=statement: self._db.execute(statement, parameters).fetchall())  # type: ignore[misc]
        return rows

    def stream(self, sql: str) -> Iterator[tuple]:
        """Rows a few at a time. They are stored first, so none can fail midway and other queries can run."""
        self.rows(f"CREATE TABLE {(table := f'stream{next(self._streams)}')} AS {sql}")
        for first in itertools.count(0, _AT_ONCE):
            rows = self.rows(f"FROM {table} WHERE rowid >= {first} AND rowid < {first + _AT_ONCE} ORDER BY rowid")
            yield from rows
            if len(rows) < _AT_ONCE:
                break
        self.rows(f"DROP TABLE {table}")

    def _run(self, statement: Callable[[], Result]) -> Result:
        """Most of a query can spill to the disk. Only where the rest does not fit is more memory taken."""
        while True:
            try:
                return statement()
            except duckdb.OutOfMemoryException:
                if self._megabytes * 1e6 > psutil.virtual_memory().total:
                    raise VoxmineError(
                        f"{self.corpus} is too large for this machine's memory. Use a larger one."
                    ) from None
                self._allow(self._megabytes * 3 // 2)

    def _allow(self, megabytes: int) -> None:
        self._megabytes, threads = megabytes, min(self._threads, math.isqrt(megabytes // _A_THREAD))
        self._db.execute(f"SET memory_limit = '{megabytes}MB'; SET threads = {threads}")

    def some_files(self, among: str) -> list[str]:
        """A file of each source that is there, among the paths of a table or query: what workers must see too."""
        sql = f"SELECT min(path) FROM listings WHERE NOT gone AND path LIKE '/%' AND path IN (SELECT path FROM {among})"
        return [path for (path,) in self.rows(sql + " GROUP BY source ORDER BY 1 LIMIT 20") if Path(path).exists()]

    @functools.cached_property
    def ids(self) -> pa.Array:
        """The clips', by number."""
        return self.query("SELECT clip_id FROM clips ORDER BY number")["clip_id"].combine_chunks()

    @functools.cached_property
    def count(self) -> int:
        """The number of clips. Each has a `number` below it, in the order of their sources."""
        return int(self.rows("SELECT count(*) FROM clips")[0][0])

    @property
    def speakers(self) -> int:
        """The number of those that are known."""
        return int(self.rows("SELECT count(DISTINCT speaker) FROM clips")[0][0])
