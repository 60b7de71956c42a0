"""Finding clips' rows among the shards of a wide table, so that a worker reads just the row groups that it needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from . import schemas
from .catalogue import Catalogue
from .store import Store


@dataclass(frozen=True)
class Places:
    """For each of some clips, its shard (an index into `shards`, or -1 if it has no row) and its first row there."""

    shards: tuple[str, ...]
    shard: np.ndarray
    row: np.ndarray

    @classmethod
    def of(cls, catalogue: Catalogue, table: str) -> "Places":
        """For all clips, by number."""
        return cls.among(catalogue, catalogue.corpus.store, catalogue.corpus.log.shards(table))

    @classmethod
    def among(cls, catalogue: Catalogue, store: Store, shards: Sequence[str]) -> "Places":
        schema = pa.schema([("clip_id", schemas.TEXT), ("place", schemas.WHOLE)])

        def batches() -> Iterator[pa.RecordBatch]:
            for index, shard in enumerate(shards):
                ids = store.read_shard(shard, ["clip_id"])["clip_id"].combine_chunks()
                yield pa.record_batch([ids, np.arange(len(ids)) + (index << 32)], schema)

        catalogue.offer("held", pa.Table.from_batches(batches(), schema))
        found = catalogue.query("SELECT number, min(place) AS place FROM clips JOIN held USING (clip_id) GROUP BY 1")
        places = np.full(catalogue.count, -1 << 32)
        places[found["number"].to_numpy()] = found["place"].to_numpy()
        return cls(tuple(shards), (places >> 32).astype(np.int32), (places & 0xFFFFFFFF).astype(np.int32))

    @property
    def present(self) -> np.ndarray:
        return self.shard >= 0

    def take(self, numbers: np.ndarray) -> "Places":
        shard = self.shard[numbers]
        used = np.unique(shard[shard >= 0])
        return Places(
            tuple(self.shards[i] for i in used), np.where(shard < 0, -1, used.searchsorted(shard)), self.row[numbers]
        )

    def where(self, kept: np.ndarray, other: "Places") -> "Places":
        """These where they are `kept`, and elsewhere the `other`."""
        moved = np.where(other.present, other.shard + len(self.shards), -1)
        return Places(
            self.shards + other.shards, np.where(kept, self.shard, moved), np.where(kept, self.row, other.row)
        )

    def rows(self, store: Store, column: str) -> Iterator[tuple[np.ndarray, pa.Array]]:
        """Positions among these clips, and their cells of `column`, a row group at a time."""
        for index, shard in enumerate(self.shards):
            positions = np.flatnonzero(self.shard == index)
            with store.parquet(shard) as file:
                firsts = np.cumsum([0, *(file.metadata.row_group(g).num_rows for g in range(file.num_row_groups))])
                groups = firsts.searchsorted(self.row[positions], "right") - 1
                for group in np.unique(groups):
                    cells = file.read_row_group(group, [column], use_threads=False)[column].combine_chunks()
                    yield positions[groups == group], cells.take(self.row[positions[groups == group]] - firsts[group])

    def read(self, store: Store, width: int) -> np.ndarray:
        """Features [clip, value]; NaN for a clip that has none."""
        values = np.full((len(self.row), width), np.nan, np.float32)
        for positions, cells in self.rows(store, "values"):
            values[positions] = schemas.matrix(cells, width)
        return values
