"""The journal of votes. It is only ever added to, and needs no lease, so people can answer while a job runs."""

import datetime
import io
import uuid
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal

import pyarrow as pa
import pyarrow.parquet as pq

from .schemas import VOTES
from .store import Store


@dataclass(frozen=True)
class Vote:
    """About a span of a recording (all of it where there is no span), or about a speaker by `SOURCE/ID`.

    An `answer` is a person's and is counted against a budget, unless it has no value: they could not tell.
    `reason` says why it was asked, or where it was read.
    """

    attribute: str
    value: str | None
    kind: Literal["answer", "imported"]
    voter: str
    reason: str
    recording_id: str | None = None
    start: int | None = None
    end: int | None = None
    speaker: str | None = None
    confidence: float = 1.0


def append_votes(store: Store, votes: Iterable[Vote]) -> None:
    """The votes are on the disk, all or none, when this returns."""
    now = datetime.datetime.now(datetime.UTC)
    if rows := [asdict(vote) | {"time": now} for vote in votes]:
        pq.write_table(pa.Table.from_pylist(rows, VOTES), file := io.BytesIO(), compression="zstd")
        store.replace(f"votes/{now:%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}.parquet", file.getvalue())


def journal(store: Store) -> Any:
    """All votes, as an Arrow data set."""
    names = [name for name in store.names("votes") if name.endswith(".parquet") and not name.startswith(".")]
    return store.dataset([f"votes/{name}" for name in names], VOTES)
