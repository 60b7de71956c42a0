"""Taking all that has been forgotten out of a corpus's files. Stopped at any point, it can be run again."""

import functools
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from ..corpus import forgotten, schemas
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus
from ..corpus.export import is_export, remove_export
from ..corpus.recordings import is_download
from ..corpus.settings import Source
from ..corpus.store import ShardWriter, Store, table_of
from ..corpus.votes import read_votes, write_votes
from .curves import CURVE, REPORT

# Each of these has learnt from every voice.
_LEARNT = (
    *("models", "guesses", "heldout", "certificates", "met", "questions", "codebooks", "problems"),
    *("history", "versions", "robustness", "drifts", "trials", "screens", "screened"),
)
_ERASED = """
CREATE OR REPLACE TABLE erased AS
    SELECT e.*, sha256('recording:' || recording_id) IN (FROM every_mark) AS whole FROM identified e
    WHERE whole OR sha256('speaker:' || alias) IN (FROM every_mark)
          OR (alias IS NULL AND sha256('shared:' || recording_id) IN (FROM every_mark));
CREATE OR REPLACE TABLE unheard AS
    SELECT alias FROM aliases WHERE speaker_key NOT IN (
        SELECT speaker_key FROM entries JOIN speakers USING (alias) WHERE source NOT IN (FROM dropped)
        AND sha256('speaker:' || alias) NOT IN (FROM every_mark)
        AND recording_id NOT IN (SELECT recording_id FROM erased WHERE whole));
"""
_VOTES = f"""
SELECT number FROM journal v WHERE speaker IN (FROM unheard) OR EXISTS (
    SELECT 1 FROM erased e WHERE e.recording_id = v.recording_id AND (whole OR
    coalesce(v.start, 0) < coalesce(e."end", 1e9) * {RATE} AND coalesce(v."end", 1e15) > coalesce(e.start, 0) * {RATE}))
"""
Filter = Callable[[pa.Table], pa.Array]  # which rows go


def erase(catalogue: Catalogue, marks: pa.Table, sources: Sequence[Source]) -> None:
    """Record `marks`, and remove what they and the earlier ones cover, and `sources`. The tables change at once."""
    corpus = catalogue.corpus
    store, log = corpus.store, corpus.log
    _select(catalogue, marks, sources)
    whole = catalogue.query("SELECT DISTINCT recording_id FROM erased WHERE whole")[0]
    # Nobody can say whose voice is in a recording that is no longer listed, so what was measured of those goes too.
    touched = catalogue.query(
        "SELECT recording_id FROM erased "
        "UNION (SELECT recording_id FROM every_file EXCEPT SELECT recording_id FROM entries)"
    )[0]
    _erase_votes(catalogue)
    _erase_export(store)
    store.remove([CURVE, REPORT, *filter(is_download, catalogue.query("SELECT path FROM erased")[0].to_pylist())])

    members = catalogue.query(
        "SELECT 'recording:' || recording_id FROM erased WHERE whole UNION SELECT 'speaker:' || alias FROM unheard "
        "UNION (SELECT 'outlet:' || outlet FROM clips EXCEPT SELECT 'outlet:' || outlet FROM clips "
        "       WHERE recording_id NOT IN (SELECT recording_id FROM erased))"
    )[0]
    leads = catalogue.query("SELECT 'lead ' || lead FROM items SEMI JOIN erased USING (recording_id)")[0]
    gone = [*_LEARNT, *(f"{table}/{source.name}" for source in sources for table in ("listings", "items"))]
    dropped = {shard for table in gone for shard in log.shards(table)}
    dropped |= {shard for shard in log.shards("") if "/features/bags-" in shard}
    added, removed = store.write_shard(forgotten.TABLE, schemas.FORGOTTEN, marks.cast(schemas.FORGOTTEN)), list(dropped)
    filters = {
        "listings": _listed(catalogue),
        "files": _among(recording_id=whole),
        "items": _among(recording_id=whole, key=leads),
        "splits": _among(member=members),
    }
    for shard in (shard for shard in log.shards("") if shard not in dropped):
        kept = _without(
            store, shard, filters.get(shard.split("/")[1]) or _among(recording_id=touched, original=touched)
        )
        added, removed = added + (kept or []), removed + [shard] * (kept is not None)
    store.remove(store.files("checkpoints"))
    log.commit(added, removed)
    corpus.record(sources=[source for source in corpus.settings.sources if source not in sources])


def keep_out(corpus: Corpus) -> int:
    """After a harvest: drop what it listed of forgotten recordings, which were known only once they were hashed."""
    if not corpus.log.shards(forgotten.TABLE):
        return 0
    with Catalogue(corpus) as catalogue:
        _select(catalogue, schemas.FORGOTTEN.empty_table(), [])
        whole = catalogue.query("SELECT recording_id FROM erased WHERE whole")[0]
        if count := catalogue.rows("SELECT count(*) FROM erased")[0][0]:
            filters = {"listings": _listed(catalogue), "files": _among(recording_id=whole)}
            shards = {
                shard: _without(corpus.store, shard, filters[name])
                for name in filters
                for shard in corpus.log.shards(name)
            }
            changed = {shard: kept for shard, kept in shards.items() if kept is not None}
            corpus.log.commit([shard for kept in changed.values() for shard in kept], changed)
    return int(count)


def _select(catalogue: Catalogue, marks: pa.Table, sources: Sequence[Source]) -> None:
    earlier = catalogue.corpus.read(forgotten.TABLE, schemas.FORGOTTEN)
    catalogue.offer("every_mark", pa.concat_tables([earlier, marks.cast(schemas.FORGOTTEN)]))
    catalogue.offer("dropped", pa.table({"source": pa.array([source.name for source in sources], schemas.TEXT)}))
    catalogue.rows(_ERASED)


def _among(**values: pa.ChunkedArray) -> tuple[list[str], Filter]:
    """The columns to look at, and the rows in which any of them has one of its values."""

    def doomed(rows: pa.Table) -> pa.Array:
        found = (
            pc.is_in(rows[name], of.combine_chunks(), skip_nulls=True)
            for name, of in values.items()
            if name in rows.column_names
        )
        return functools.reduce(pc.or_, found)

    return list(values), doomed


def _listed(catalogue: Catalogue) -> tuple[list[str], Filter]:
    columns = ["source", "row", "path", "start"]
    places = set(catalogue.rows(f"SELECT {', '.join(columns)} FROM erased"))
    return columns, lambda rows: pa.array(
        [place in places for place in zip(*(rows[c].to_pylist() for c in columns), strict=True)], pa.bool_()
    )


def _without(store: Store, shard: str, which: tuple[list[str], Filter]) -> list[str] | None:
    """Shards to take its place, or None if it has no such row."""
    with store.parquet(shard) as file:
        columns, doomed = [name for name in which[0] if name in file.schema_arrow.names], which[1]
        if not columns or not pc.any(doomed(file.read(columns))).as_py():
            return None
        with ShardWriter(store, table_of(shard), file.schema_arrow) as writer:
            for rows in map(file.read_row_group, range(file.num_row_groups)):
                writer.add(rows.filter(pc.invert(doomed(rows))))
    return writer.shards


def _erase_votes(catalogue: Catalogue) -> None:
    """The one case in which the journal is rewritten."""
    store = catalogue.corpus.store
    for name in (f"votes/{name}" for name in store.names("votes") if not name.startswith(".")):
        votes = read_votes(store, name)
        catalogue.offer("journal", votes.append_column("number", pa.array(range(len(votes)))))
        if doomed := {number for (number,) in catalogue.rows(_VOTES)}:
            write_votes(store, name, votes.filter([number not in doomed for number in range(len(votes))]))


def _erase_export(store: Store) -> None:
    """Every export that lies within the corpus."""
    for folder in _exports(store):
        remove_export(Store(store.fs, store.path(folder)))


def _exports(store: Store) -> Iterator[str]:
    return (name for name in store.names() if is_export(Store(store.fs, store.path(name))))
