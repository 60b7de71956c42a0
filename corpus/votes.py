"""The journal of votes. It is only ever added to, and needs no lease, so people can answer while a job runs."""

import datetime
import io
import threading
import uuid
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from .errors import damaged_shard
from .schemas import VOTES
from .store import Store

FLAGS = ("not speech", "several speakers")
UNDONE = "undone"  # the reason of a vote that takes back its voter's last one on the same thing
_A_FILE = 200  # answers


@dataclass(frozen=True)
class Vote:
    """About a span of a recording (all of it where there is no span), or about a speaker by `SOURCE/ID`.

    An `answer` is a person's and is counted against a budget, unless it has no value: they could not tell.
    A `check` judges its voter, a `test` is of the listening test, and a `flag` is one of `FLAGS` in place of an answer.
    `reason` says why it was asked, or where it was read.
    """

    attribute: str
    value: str | None
    kind: Literal["answer", "imported", "check", "test", "flag"]
    voter: str
    reason: str
    recording_id: str | None = None
    start: int | None = None
    end: int | None = None
    speaker: str | None = None
    confidence: float = 1.0


def append_votes(store: Store, votes: Iterable[Vote]) -> pa.Table:
    """The votes are on the disk, all or none, when this returns their rows."""
    if len(rows := pa.Table.from_pylist(_stamped(votes), VOTES)):
        write_votes(store, _new_name(), rows)
    return rows


def _stamped(votes: Iterable[Vote]) -> list[dict[str, Any]]:
    now = datetime.datetime.now(datetime.UTC)
    return [asdict(vote) | {"time": now} for vote in votes]


def write_votes(store: Store, name: str, votes: pa.Table) -> None:
    pq.write_table(votes, file := io.BytesIO(), compression="zstd")
    store.replace(name, file.getvalue())


def read_votes(store: Store, name: str) -> pa.Table:
    """In one read, since the file may be replaced meanwhile."""
    try:
        return pq.ParquetFile(pa.BufferReader(store.read(name))).read(use_threads=False).cast(VOTES)
    except ValueError:
        raise damaged_shard(f"{store}/{name}.") from None


def _new_name() -> str:
    return f"votes/{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}.parquet"


def journal(store: Store) -> pa.Table:
    """All votes."""
    names = [name for name in store.names("votes") if name.endswith(".parquet") and not name.startswith(".")]
    return pa.concat_tables([VOTES.empty_table(), *(read_votes(store, f"votes/{name}") for name in names)])


class Journal:
    """For answers that come one by one from many threads: they share files, and those that wait share a write."""

    def __init__(self, store: Store) -> None:
        self.store, self._name = store, ""
        self._lock, self._waiting = threading.Lock(), list[dict[str, Any]]()

    def append(self, vote: Vote) -> None:
        """It is on the disk when this returns."""
        self._waiting.append(row := _stamped([vote])[0])
        with self._lock:
            if row not in (rows := self._waiting[:]):
                return
            try:
                # The file is read again, or what `forget` has taken out of it would come back.
                earlier = [read_votes(self.store, self._name)] if self._name else []
                name, votes = self._name or _new_name(), pa.concat_tables([*earlier, pa.Table.from_pylist(rows, VOTES)])
                write_votes(self.store, name, votes)
            except BaseException:
                self._waiting.remove(row)
                raise
            del self._waiting[: len(rows)]
            self._name = name if len(votes) < _A_FILE else ""
