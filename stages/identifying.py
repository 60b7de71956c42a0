"""Hashing each local file that is new or has changed, on the workers."""

import functools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from ..corpus import schemas
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus
from ..corpus.decode import claimed_seconds
from ..corpus.errors import AudioError
from ..corpus.recordings import is_download, real_path, recording_id
from ..corpus.settings import Source
from ..corpus.store import Store
from .engine import Engine, Job, run_job
from .listings import stat_of

_COST_A_FILE, _COST_A_BYTE = 1e-3, 1.5e-9  # seconds
_STATS = pa.schema([("path", schemas.TEXT), ("size", schemas.WHOLE), ("modified", schemas.WHOLE)])
_TO_IDENTIFY = """
CREATE TABLE todo AS SELECT DISTINCT ON (path) path, s.size FROM stats s LEFT JOIN files f USING (path)
WHERE f.size IS DISTINCT FROM s.size OR f.modified <> s.modified OR f.reason IN ('unreadable', 'missing', 'crashed')
"""


def identify_files(corpus: Corpus, sources: Sequence[Source], engine: Engine | None) -> int:
    shards = [shard for source in sources for shard in corpus.log.shards(f"listings/{source.name}")]

    def stats() -> Iterator[pa.RecordBatch]:
        for batch in corpus.store.dataset(shards, schemas.LISTINGS).to_batches(columns=["path"]):
            found = ((path, stat_of(real_path(path))) for path in batch["path"].to_pylist() if not is_download(path))
            rows = [{"path": path, "size": s.st_size, "modified": s.st_mtime_ns} for path, s in found if s]
            yield pa.RecordBatch.from_pylist(rows, _STATS)

    with Catalogue(corpus) as catalogue:
        catalogue.offer("stats", pa.Table.from_batches(stats(), _STATS))
        catalogue.rows(_TO_IDENTIFY)
        count, size = catalogue.rows("SELECT count(*), coalesce(sum(size), 0) FROM todo")[0]
        job = Job("harvest", count, "files", count * _COST_A_FILE + size * _COST_A_BYTE)
        paths = (path for (path,) in catalogue.stream("SELECT path FROM todo ORDER BY path"))
        crashed = functools.partial(_crashed, corpus.store)
        for written in run_job(engine, job, functools.partial(identify, corpus.store), paths, if_lost=crashed):
            corpus.log.commit(written)
    return int(count)


def identify(store: Store, paths: Sequence[str]) -> list[str]:
    """On a worker: hash the files that hold audio, and note why each other one does not."""
    rows = []
    for path in paths:
        row = _file_row(path)
        try:
            row["claimed_seconds"] = claimed_seconds(str(real_path(path)))
            row["recording_id"] = recording_id(real_path(path))
        except AudioError as error:
            row |= {"reason": error.reason, "detail": error.detail}
        except OSError as error:
            row |= {"reason": "unreadable", "detail": str(error.strerror)}
        rows.append(row)
    return store.write_shard("files", schemas.FILES, rows)


def _crashed(store: Store, path: str) -> list[str]:
    row = _file_row(path) | {"reason": "crashed", "detail": "each worker that opened it died"}
    return store.write_shard("files", schemas.FILES, [row])


def _file_row(path: str) -> dict[str, Any]:
    stat = stat_of(real_path(path))
    return {
        "path": path,
        "size": stat and stat.st_size,
        "modified": stat and stat.st_mtime_ns,
        "checked": time.time_ns(),
    }
