"""A corpus's files: immutable Parquet shards, which anyone may write, under a folder or an fsspec URL."""

import contextlib
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq

from .errors import VoxmineError, damaged_shard, writing_to
from .records import from_table, header_of, to_table

Location = str | os.PathLike[str]


@dataclass(frozen=True)
class Store:
    """Files by their path under `root`. Small enough to travel with every task."""

    fs: Any
    root: str

    @classmethod
    def at(cls, location: "Location | Store") -> "Store":
        if isinstance(location, Store):
            return location
        name = os.fspath(location)
        if "://" not in name:
            return cls(fsspec.filesystem("file"), os.path.realpath(os.path.expanduser(name)))  # noqa: PTH111
        return cls(*filesystem(name))

    def __str__(self) -> str:
        return self.root if self.local else str(self.fs.unstrip_protocol(self.root))

    @property
    def local(self) -> bool:
        return "file" in self.fs.protocol

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def exists(self, name: str) -> bool:
        return bool(self.fs.exists(self.path(name)))

    def names(self, folder: str = "") -> list[str]:
        """What lies directly in a folder; nothing if it is not there."""
        try:
            return sorted(path.rstrip("/").rpartition("/")[2] for path in self.fs.ls(self.path(folder), detail=False))
        except FileNotFoundError:
            return []

    def files(self, folder: str) -> list[str]:
        return [path[len(self.root) + 1 :] for path in self.fs.find(self.path(folder))]

    def sizes(self, folder: str) -> dict[str, int]:
        found = self.fs.find(self.path(folder), detail=True)
        return {path[len(self.root) + 1 :]: about["size"] for path, about in found.items()}

    def read(self, name: str, most: int = -1) -> bytes:
        with self.fs.open(self.path(name), "rb") as file:
            return bytes(file.read(most))

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                self.fs.rm_file(self.path(name))

    def move(self, folder: str, to: str) -> None:
        """At once on a disk; an object store has no folders, and moves a file at a time."""
        for name in [folder] if self.local else self.files(folder):
            self.fs.mv(self.path(name), self.path(to + name.removeprefix(folder)))

    @contextlib.contextmanager
    def create(self, name: str, mode: str = "wb", *, durable: bool = True) -> Iterator[IO[bytes]]:
        """A file to write; if `durable`, on the disk itself once the block ends. Mode `xb` fails if it exists."""
        if self.local:
            self.fs.makedirs(self.path(name).rpartition("/")[0], exist_ok=True)
        with writing_to(self), self.fs.open(self.path(name), mode) as file:
            yield file
            if self.local and durable:
                file.flush()
                os.fsync(file.fileno())

    def replace(self, name: str, data: bytes) -> None:
        """Write a file so that readers see all of it or none. An object store does that by itself."""
        folder, slash, _ = name.rpartition("/")
        draft = f"{folder}{slash}.{uuid.uuid4().hex}.draft" if self.local else name
        try:
            with self.create(draft) as file:
                file.write(data)
            if self.local:
                os.replace(self.path(draft), self.path(name))  # noqa: PTH105
        except OSError:
            self.remove([draft] * self.local)
            raise

    def copy(self, name: str, to: str) -> str:
        """Of a file that is never changed in place. On a disk that allows it, the two share their bytes."""
        if self.local:
            self.fs.makedirs(self.path(to).rpartition("/")[0], exist_ok=True)
            with contextlib.suppress(OSError):
                os.link(self.path(name), self.path(to))
                return to
            self.remove([to])  # what a kill has left there may be that very file
        with writing_to(self):
            self.fs.cp_file(self.path(name), self.path(to))
        return to

    def take(self, path: Path, name: str) -> None:
        """Bring in a local file, which on a disk must lie on the same one. Readers see all of it or none."""
        if not self.local:
            self.fs.put_file(str(path), self.path(name))
            return
        with path.open("rb") as file:
            os.fsync(file.fileno())
        Path(self.path(name)).parent.mkdir(parents=True, exist_ok=True)
        path.replace(self.path(name))

    @contextlib.contextmanager
    def parquet(self, shard: str) -> Iterator[pq.ParquetFile]:
        with contextlib.ExitStack() as files:
            try:
                opened = pq.ParquetFile(files.enter_context(self.fs.open(self.path(shard), "rb")))
            except (FileNotFoundError, pa.ArrowInvalid):
                raise damaged_shard(f"{self}/{shard}.") from None
            yield opened

    def read_shard(self, shard: str, columns: Sequence[str] | None = None) -> pa.Table:
        with self.parquet(shard) as file:
            return file.read(columns, use_threads=False)

    def dataset(self, shards: Sequence[str], schema: pa.Schema) -> Any:
        import pyarrow.dataset

        fs = pyarrow.fs.LocalFileSystem() if self.local else self.fs
        return pyarrow.dataset.dataset([self.path(shard) for shard in shards], schema, "parquet", fs)

    def write_shard(self, table: str, schema: pa.Schema, rows: pa.Table | Sequence[Mapping[str, Any]]) -> list[str]:
        """Write rows as a shard, which counts once it is committed. No rows make no shard."""
        with ShardWriter(self, table, schema) as writer:
            writer.add(rows if isinstance(rows, pa.Table) else pa.Table.from_pylist(rows, schema))
        return writer.shards

    def write_record(self, table: str, record: object, header: Mapping[str, Any]) -> list[str]:
        """A model, as arrays and a JSON header. Reading it runs no code."""
        rows = to_table(record, header)
        return self.write_shard(table, rows.schema, rows)

    def write_header(self, table: str, header: Mapping[str, Any]) -> list[str]:
        """A shard that has nothing else."""
        return self.write_record(table, np.empty(0), header)

    def read_record(self, shard: str, kinds: Iterable[type]) -> Any:
        return from_table(self.read_shard(shard), kinds)

    def read_header(self, shard: str) -> dict[str, Any]:
        with self.parquet(shard) as file:
            return header_of(file.schema_arrow)


def filesystem(location: str) -> tuple[Any, str]:
    try:
        fs, root = fsspec.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise VoxmineError(
            f"Cannot open {location}: {error}. For S3, install the extra: pip install '.[s3]'."
        ) from None
    return fs, root.rstrip("/")


def is_draft(name: str) -> bool:
    """What a kill in the middle of `replace` leaves."""
    return bool(re.fullmatch(r"\.[0-9a-f]{32}\.draft", name))


def table_of(shard: str) -> str:
    return shard.removeprefix("tables/").rpartition("/")[0]


class ShardWriter:
    """Streams rows to a new shard, a few megabytes at a time. Its name is unique, so work may run twice."""

    ROW_GROUP_BYTES = 4_000_000

    def __init__(self, store: Store, table: str, schema: pa.Schema) -> None:
        self.store, self.table, self.schema = store, table, schema
        self.shards: list[str] = []
        self._files = contextlib.ExitStack()
        self._writer: pq.ParquetWriter | None = None
        self._held: list[pa.Table] = []
        self._bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        """Half a shard is deleted at once: on a full disk, that makes room."""
        with contextlib.ExitStack() as failing:
            failing.callback(self.store.remove, self.shards)
            with writing_to(self.store), self._files:
                if error is None:
                    self._flush()
            if error is None:
                failing.pop_all()

    def add(self, rows: pa.Table) -> None:
        if len(rows):
            self._held.append(rows)
            self._bytes += rows.get_total_buffer_size()
        if self._bytes >= self.ROW_GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if not self._held:
            return
        if self._writer is None:
            self.shards.append(f"tables/{self.table}/{uuid.uuid4().hex}.parquet")
            file = self._files.enter_context(self.store.create(self.shards[0]))
            # Measured floats neither repeat nor compress, and trying costs more than measuring them.
            plain = [field.name for field in self.schema if not pa.types.is_nested(field.type)]
            options = {"use_dictionary": plain, "write_statistics": plain, "compression": dict.fromkeys(plain, "zstd")}
            self._writer = self._files.enter_context(pq.ParquetWriter(file, self.schema, **options))
        rows = pa.concat_tables(self._held).combine_chunks()
        with writing_to(self.store):
            self._writer.write_table(rows, row_group_size=max(1, len(rows) * 2 * self.ROW_GROUP_BYTES // self._bytes))
        self._held, self._bytes = [], 0
