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
from .compacting import compact
from .engine import SLOWEST_DISK, Culprit, Engine, Job, run_job
from .listings import stat_of
from .problems import SET_ASIDE

_COST_A_FILE, _COST_A_BYTE = 1e-3, 1.5e-9  # seconds
_STATS = pa.schema([("path", schemas.TEXT), ("size", schemas.WHOLE), ("modified", schemas.WHOLE)])
_TO_IDENTIFY = """
CREATE TABLE todo AS SELECT DISTINCT ON (path) path, s.size FROM stats s LEFT JOIN files f USING (path)
WHERE f.size IS DISTINCT FROM s.size OR f.modified <> s.modified OR f.reason IN ('unreadable', 'missing')
      OR (? AND f.reason IN ('crashed', 'hung'))
"""


def identify_files(corpus: Corpus, sources: Sequence[Source], engine: Engine | None, *, retry: bool) -> int:
    shards = [shard for source in sources for shard in corpus.log.shards(f"listings/{source.name}")]

    def stats() -> Iterator[pa.RecordBatch]:
        for batch in corpus.store.dataset(shards, schemas.LISTINGS).to_batches(columns=["path"]):
            found = ((path, stat_of(real_path(path))) for path in batch["path"].to_pylist() if not is_download(path))
            rows = [{"path": path, "size": s.st_size, "modified": s.st_mtime_ns} for path, s in found if s]
            yield pa.RecordBatch.from_pylist(rows, _STATS)

    with Catalogue(corpus) as catalogue:
        catalogue.offer("stats", pa.Table.from_batches(stats(), _STATS))
        catalogue.rows(_TO_IDENTIFY, retry)
        count, size = catalogue.rows("SELECT count(*), coalesce(sum(size), 0) FROM todo")[0]
        cost, needs = count * _COST_A_FILE + size * _COST_A_BYTE, catalogue.some_files("todo")
        job = Job("harvest", count, "files", cost, corpus, needs, lambda file: file[1] / SLOWEST_DISK)
        work, aside = functools.partial(identify, corpus.store), functools.partial(_set_aside, corpus.store)
        files = catalogue.stream("SELECT path, size FROM todo ORDER BY path")
        with corpus.log.committing() as commit:
            for written in run_job(engine, job, work, files, set_aside=aside):
                commit(written)
    compact(corpus, ["files"], engine)
    return int(count)


def identify(store: Store, files: Sequence[tuple[str, int]]) -> list[str]:
    """On a worker: hash the files that hold audio, and note why each other one does not."""
    rows = []
    for path, _ in files:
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


def _set_aside(store: Store, file: tuple[str, int], culprit: Culprit) -> list[str]:
    row = _file_row(file[0]) | {"reason": culprit.reason, "detail": f"{culprit.detail}; {SET_ASIDE}"}
    return store.write_shard("files", schemas.FILES, [row])


def _file_row(path: str) -> dict[str, Any]:
    stat = stat_of(real_path(path))
    return {
        "path": path,
        "size": stat and stat.st_size,
        "modified": stat and stat.st_mtime_ns,
        "checked": time.time_ns(),
    }
