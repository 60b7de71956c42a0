"""What an export can take over from the last one in its folder: whole files, or else the audio that they hold."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from ..corpus import schemas
from ..corpus.corpus import Corpus
from ..corpus.store import Store

_FILES = pa.schema([("mark", schemas.TEXT), ("key", schemas.TEXT)])


@dataclass(frozen=True)
class Earlier:
    """The Parquet files with `encoded` audio that this corpus wrote and nobody has touched; and those `files` by key.

    `settings` hashes whatever decides a file's contents besides its rows.
    """

    encoded: list[str]
    files: dict[str, str]
    settings: str

    @classmethod
    def of(cls, corpus: Corpus, out: Store, settings: object) -> "Earlier":
        """Without `settings`, nothing is taken over."""
        keys = {row["mark"]: row["key"] for row in corpus.read(_table(out), _FILES).to_pylist()} if settings else {}
        marks = {name: _mark(corpus, out, name) for name in (out.files("data") if keys else ())}
        encoded = [name for name, mark in marks.items() if mark in keys]
        return cls(encoded, {keys[marks[name]]: name for name in encoded}, schemas.digest(settings))


def mark_files(corpus: Corpus, out: Store, keys: Mapping[str, str | None]) -> None:
    rows = [{"mark": _mark(corpus, out, name), "key": key} for name, key in keys.items()]
    corpus.replace_table(_table(out), corpus.store.write_shard(_table(out), _FILES, rows))


def _table(out: Store) -> str:
    return f"exports/{schemas.digest(str(out))}"


def _mark(corpus: Corpus, out: Store, name: str) -> str:
    return schemas.digest(name, out.fs.ukey(out.path(name)), corpus.settings.extract.channel)
