"""What each source has offered so far, and what became of it. A scratch index answers for one item at a time."""

import re
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ..corpus import schemas
from ..corpus.corpus import Corpus
from ..corpus.recordings import DOWNLOADS
from ..corpus.settings import Source
from ..corpus.store import ShardWriter
from ..harvest.addresses import without_secrets
from ..harvest.downloads import Arrival
from ..harvest.failures import TEMPORARY
from ..harvest.items import Item, field_text, plain_metadata
from ..harvest.limits import BY_CHOICE, refusal

OPENED = "opened"  # the reason of a lead's own row, whose `size` counts its items
_TRUSTED_FOR = 30 * 86400 * 10**9  # nanoseconds, after which a refusal or a lasting failure is looked at again
_COMMIT_EVERY = 3  # seconds
_INDEXED = [name for name in schemas.ITEMS.names if name not in ("credit", "speaker", "text", "metadata", "cues")]
_DOWNLOAD = re.compile(rf"{DOWNLOADS}/[0-9a-f]{{2}}/[0-9a-f]{{32}}(\.\w+)?")


class Ledger:
    """Rows are committed every few seconds. With no `corpus`, or unless it `writes`, nothing is stored."""

    def __init__(self, corpus: Corpus | None, *, writes: bool = True, retry: bool = False) -> None:
        self.corpus, self.writes = corpus, writes
        self._stale = time.time_ns() - _TRUSTED_FOR * (not retry)
        self._held: list[dict[str, Any]] = []
        self._committed, self._changed = time.monotonic(), set[str]()
        self._db = sqlite3.connect("")
        self._db.row_factory = sqlite3.Row
        self._db.executescript(f"""
            CREATE TABLE items ({", ".join(_INDEXED)}, PRIMARY KEY (key, source));
            CREATE INDEX by_lead ON items (lead);
            CREATE TABLE seen (source, key, PRIMARY KEY (source, key));
            CREATE TABLE present (kept PRIMARY KEY);""")
        if corpus:
            for shard in corpus.log.shards("items"):
                self._index(corpus.store.read_shard(shard, _INDEXED).to_pylist())
            self._db.executemany("INSERT INTO present VALUES (?)", zip(corpus.store.files(DOWNLOADS)))

    def _index(self, rows: list[dict[str, Any]]) -> None:
        marks = ", ".join(f":{name}" for name in _INDEXED)
        self._db.executemany(f"INSERT OR REPLACE INTO items VALUES ({marks})", rows)

    def _rows(self, condition: str, *parameters: object) -> list[sqlite3.Row]:
        sql = f"SELECT *, kept IN present AS here FROM items WHERE {condition}"
        return self._db.execute(sql, parameters).fetchall()

    def totals(self, source: Source) -> tuple[int, float, int]:
        """The items kept, their seconds, and the last row's number."""
        sql = "SELECT count(*) FILTER (WHERE kept IN present), total(seconds) FILTER (WHERE kept IN present), max(row)"
        count, seconds, last = self._db.execute(f"{sql} FROM items WHERE source = ?", [source.name]).fetchone()
        return count, seconds, last or 0

    def mistake(self, source: Source) -> tuple[str, str, str] | None:
        """The failure of a source that has listed nothing, and is not likely to."""
        rows = self._db.execute("SELECT * FROM items WHERE source = ? LIMIT 2", [source.name]).fetchall()
        lasting = len(rows) == 1 and rows[0]["key"] == source_key(source) and rows[0]["reason"] not in TEMPORARY
        return (rows[0]["name"], rows[0]["reason"], rows[0]["detail"]) if lasting else None

    def first_sight(self, source: Source, key: str) -> bool:
        """Whether the source lists this for the first time in this harvest."""
        return bool(self._db.execute("INSERT OR IGNORE INTO seen VALUES (?, ?)", (source.name, key)).rowcount)

    def own(self, source: Source, key: str) -> sqlite3.Row | None:
        return next(iter(self._rows("key = ? AND source = ?", key, source.name)), None)

    def elsewhere(self, item: Item) -> sqlite3.Row | None:
        """Another source's download of the same item."""
        return next(iter(self._rows("key = ? AND version IS ? AND kept IN present", item.key, item.version)), None)

    def stands(self, source: Source, row: sqlite3.Row) -> bool:
        """Whether what became of an item would be no different now."""
        if row["kept"] or row["reason"] in TEMPORARY or row["checked"] < self._stale:
            return bool(row["here"])
        known = {name: row[name] for name in ("licence", "language", "seconds", "size", "named")}
        refused = refusal(source, Item("", "", **known))
        return row["reason"] not in BY_CHOICE or (refused is not None and refused[0] == row["reason"])

    def settled(self, source: Source, lead: str) -> list[sqlite3.Row] | None:
        """The rows of a lead that need not be opened again; otherwise None."""
        own, rows = self.own(source, lead_key(lead)), self._rows("lead = ? AND source = ?", lead, source.name)
        if own is None or not all(self.stands(source, row) for row in rows):
            return None
        if own["reason"] == OPENED and (rows or own["size"]):  # a harvest may have stopped before its items came
            return [own, *rows] if len(rows) >= own["size"] else None
        return [own, *rows] if self.stands(source, own) else None

    def record(self, source: Source, item: Item, lead: str | None, number: int, arrival: Arrival) -> None:
        """A recording that was kept stays, whatever later fails."""
        earlier = self.own(source, item.key)
        if earlier and earlier["kept"] and not arrival.kept:
            return
        if not arrival.kept:  # `forget` finds people through recordings, so it would miss them here
            item = replace(item, credit=None, speaker=None, text=None)
        texts = {name: field_text(getattr(item, name)) for name in ("licence", "credit", "language", "speaker", "text")}
        row = texts | {
            "source": source.name,
            "key": item.key,
            "lead": lead,
            "row": earlier["row"] if earlier else number,
            "name": field_text(without_secrets(item.page or item.url)),
            "version": item.version,
            "named": item.named,
            "metadata": plain_metadata(item) if arrival.kept else None,
            "checked": time.time_ns(),
        }
        known = replace(arrival, size=arrival.size or item.size, seconds=arrival.seconds or item.seconds)
        row |= vars(known) | {"detail": field_text(arrival.detail), "cues": [cue._asdict() for cue in arrival.cues]}
        self._index([row])
        self._db.execute("INSERT OR IGNORE INTO present SELECT ?1 WHERE ?1 NOT NULL", [arrival.kept])
        self._held += [row] * self.writes
        if time.monotonic() - self._committed > _COMMIT_EVERY:
            self.commit()

    def commit(self) -> None:
        if self._held and self.corpus:
            store, names = self.corpus.store, {row["source"] for row in self._held}
            files = [_file_row(row) for row in self._held if row["kept"]]
            shards = store.write_shard("files", schemas.FILES, files)
            for name in names:
                shards += store.write_shard(
                    f"items/{name}", schemas.ITEMS, [r for r in self._held if r["source"] == name]
                )
            self.corpus.log.commit(shards)
            self._changed |= names
        self._held, self._committed = [], time.monotonic()

    def tidy(self, source: Source, *, complete: bool) -> None:
        """Leave a row an item. After a `complete` listing, failures of what is no longer listed go."""
        assert self.corpus
        unlisted = "source = ? AND kept IS NULL AND (source, key) NOT IN seen AND (? OR key = ?)"
        dropped = self._db.execute(f"DELETE FROM items WHERE {unlisted}", (source.name, complete, source_key(source)))
        if dropped.rowcount or source.name in self._changed:
            with ShardWriter(self.corpus.store, f"items/{source.name}", schemas.ITEMS) as writer:
                for rows in self._current(source):
                    writer.add(rows)
            self.corpus.replace_table(f"items/{source.name}", writer.shards)

    def _current(self, source: Source) -> Iterator[pa.Table]:
        assert self.corpus
        sql = "SELECT 1 FROM items WHERE key = ? AND source = ? AND checked = ?"
        for shard in self.corpus.log.shards(f"items/{source.name}"):
            with self.corpus.store.parquet(shard) as file:
                for batch in file.iter_batches(500, use_threads=False):
                    keys = zip(*(batch[name].to_pylist() for name in ("key", "source", "checked")), strict=True)
                    yield pa.table(batch.filter([bool(self._db.execute(sql, key).fetchone()) for key in keys]))

    def kept(self, source: Source) -> Iterator[dict[str, Any]]:
        """The whole rows of the source's recordings, each with whether its file is still `here`."""
        for rows in self._current(source):
            for row in rows.filter(rows["kept"].is_valid()).to_pylist(maps_as_pydicts="strict"):
                yield row | {"here": self._db.execute("SELECT ? IN present", [row["kept"]]).fetchone()[0]}

    def sweep(self) -> None:
        """Delete downloads that no item has: those of a harvest that was killed, replaced versions, and any surplus."""
        assert self.corpus
        self._db.execute("CREATE INDEX IF NOT EXISTS by_name ON items (kept)")
        names = filter(_DOWNLOAD.fullmatch, self.corpus.store.files(DOWNLOADS))
        self.corpus.store.remove(name for name in names if not self._rows("kept = ?", name))

    def close(self) -> None:
        self._db.close()


def lead_key(url: str) -> str:
    return f"lead {url}"


def source_key(source: Source) -> str:
    return f"source {source.location}"


def _file_row(row: dict[str, Any]) -> dict[str, Any]:
    file = {"path": row["kept"], "size": int(row["size"]), "claimed_seconds": row["seconds"]}
    return file | {"recording_id": row["recording_id"], "checked": row["checked"]}
