"""Dividing an export's rows into pieces, and what a worker does with one: add features and audio, and write it."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.audio import RATE, Span
from ..corpus.catalogue import Catalogue
from ..corpus.errors import AudioError
from ..corpus.export import LONGEST_AUDIO, encoded
from ..corpus.formats import FORMATS, Plan
from ..corpus.places import Places
from ..corpus.recordings import Copy, copies_in, intact, open_recording
from ..corpus.splits import SPLITS
from ..corpus.store import Store
from .problems import Problem
from .reusing import Earlier

_SECONDS, _CELLS, _ROWS = 1800, 25_000_000, 20_000  # of audio, other values and rows in one piece
# A recording's clips stay in one piece, so that it is decoded once. Pseudonyms hide the order too.
_PIECES = """
CREATE TABLE pieces AS
WITH sized AS (SELECT row_no, sum(samples) AS samples, count(*) AS clips FROM members GROUP BY row_no),
     placed AS (SELECT row_no, split, {bundle} AS bundle, {order} AS place,
                       sized.samples * $1 + sized.clips * $2 AS fill
                FROM exported JOIN sized USING (row_no)),
     bundles AS (SELECT split, bundle, floor(sum(sum(fill)) OVER (PARTITION BY split ORDER BY bundle) - sum(fill))
                 AS "at" FROM placed GROUP BY split, bundle)
SELECT row_no, dense_rank() OVER (PARTITION BY split ORDER BY "at") - 1 AS piece, bundle, place
FROM placed JOIN bundles USING (split, bundle)
"""


@dataclass(frozen=True)
class Piece:
    """Each of its clips belongs to the row `owners`, has `samples`, and lies at `places` among each set's shards.

    Its audio may lie, encoded already, in the files of an `earlier` export.
    """

    name: str
    rows: pa.Table
    owners: np.ndarray
    samples: np.ndarray
    places: list[Places]
    copies: Mapping[str, Sequence[Copy]] | None
    earlier: Places

    @property
    def seconds(self) -> float:
        return float(self.samples.sum() / RATE)


def divide(catalogue: Catalogue, plan: Plan, *, anonymous: bool) -> dict[str, list[str]]:
    """Store the rows in their final order, and return the pieces' names by split."""
    first = f'exported."{plan.schema.names[0]}"'
    bundle, order = (first if anonymous else "row_no"), "0"
    if "start" in plan.schema.names:
        bundle, order = "min(row_no) OVER (PARTITION BY recording_id)", "start"
    fills = plan.audio / RATE / _SECONDS, max(len(plan.schema) / _CELLS, 1 / _ROWS)
    catalogue.rows(_PIECES.format(bundle=bundle, order=order), *fills)
    catalogue.rows("""
        CREATE TABLE ordered AS SELECT pieces.piece AS "piece of rows", exported.*
        FROM exported JOIN pieces USING (row_no) ORDER BY split, pieces.piece, pieces.bundle, pieces.place, row_no;
        CREATE TABLE clips_in AS SELECT split, "piece of rows", row_no, members.number, members.samples
        FROM ordered JOIN members USING (row_no) ORDER BY ALL""")
    counts = dict(catalogue.rows('SELECT split, max("piece of rows") + 1 FROM ordered GROUP BY 1'))
    return {
        split: [f"{split}-{number:05d}-of-{counts[split]:05d}" for number in range(counts[split])]
        for split in SPLITS
        if split in counts
    }


def pieces_of(
    catalogue: Catalogue, names: dict[str, list[str]], places: list[Places], audio: bool, earlier: Places
) -> Iterator[Piece]:
    which = 'WHERE split = ? AND "piece of rows" = ?'
    if audio:
        catalogue.rows("CREATE TABLE kept_at AS FROM copies ORDER BY recording_id")
    for split, of_split in names.items():
        for number, name in enumerate(of_split):
            rows = catalogue.query(f'SELECT * EXCLUDE ("piece of rows") FROM ordered {which}', split, number)
            found = catalogue.query(f"SELECT row_no, number, samples FROM clips_in {which}", split, number)
            (units, clips, samples), copies = (column.to_numpy() for column in found.columns), None
            order = np.argsort(rows["row_no"].to_numpy())
            owners = order[rows["row_no"].to_numpy()[order].searchsorted(units)]
            if audio:
                catalogue.offer("wanted", rows.select(["recording_id"]))
                paths = catalogue.rows("SELECT recording_id, copies FROM kept_at SEMI JOIN wanted USING (recording_id)")
                copies = {recording: copies_in(each) for recording, each in paths}
            own = [each.take(clips) for each in places]
            yield Piece(name, rows.drop_columns("row_no"), owners, samples, own, copies, earlier.take(clips))


@dataclass(frozen=True)
class Written:
    """`key` hashes all that a piece's file holds. It has none if audio is lacking that may come back."""

    name: str
    key: str | None
    problems: list[Problem]


def write_piece(
    corpus: Store,
    format: str,
    plan: Plan,
    sets: list[list[str]],
    channel: int | None,
    earlier: Earlier,
    batch: Sequence[Piece],
) -> Written:
    """On a worker. `sets` are the names of each set's columns."""
    (piece,), problems = batch, list[Problem]()
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), piece.rows.schema) as stream:
        stream.write_table(piece.rows.take(np.arange(len(piece.rows))))
    present = [places.present.tolist() for places in piece.places]
    key = schemas.digest(earlier.settings, hashlib.sha256(sink.getvalue()).hexdigest(), present, length=32)
    if key in earlier.files and all(itertools.starmap(_is_there, (piece.copies or {}).items())):
        plan.out.copy(earlier.files[key], f"{plan.folder}/{piece.name}.parquet")
        return Written(piece.name, key, [])
    columns = dict(zip(piece.rows.column_names, piece.rows.columns, strict=True))
    for places, names in zip(piece.places, sets, strict=True):
        values = np.ascontiguousarray(_features(corpus, piece, places, len(names)).T)
        columns |= {name: schemas.float_array(column) for name, column in zip(names, values, strict=True)}
    found = (cell for _, cells in piece.earlier.rows(plan.out, "audio") for cell in cells.to_pylist() if cell)
    ready = {cell["path"]: cell for cell in found}
    audio = None if piece.copies is None else _audio(piece.rows, piece.copies, ready, channel, problems)
    FORMATS[format].write(plan, piece.name, pa.table({name: columns[name] for name in plan.schema.names}), audio)
    return Written(piece.name, None if problems else key, problems)


def _is_there(recording: str, copies: Sequence[Copy]) -> bool:
    try:
        return any(copy.stored for copy in copies) or bool(intact(recording, copies))
    except AudioError:
        return False


def _features(corpus: Store, piece: Piece, places: Places, width: int) -> np.ndarray:
    """Of a row with several clips, each feature's mean where it is defined, weighted by their lengths."""
    if len(piece.owners) == len(piece.rows):
        return places.read(corpus, width)[np.argsort(piece.owners)]
    sums, weights = np.zeros((2, len(piece.rows), width))
    for clips, cells in places.rows(corpus, "values"):
        values = schemas.matrix(cells, width)
        weight = np.isfinite(values) * piece.samples[clips, None].astype(float)
        np.add.at(sums, piece.owners[clips], np.where(weight > 0, values, 0) * weight)
        np.add.at(weights, piece.owners[clips], weight)
    return np.asarray(sums / np.where(weights > 0, weights, np.nan), np.float32)


def _audio(
    rows: pa.Table,
    copies: Mapping[str, Sequence[Copy]],
    ready: Mapping[str, dict],
    channel: int | None,
    problems: list[Problem],
) -> Iterator[dict | None]:
    clips = rows.select(["clip_id", "recording_id", "source", "start", "end"]).to_pylist()
    for recording, group in itertools.groupby(clips, key=lambda clip: clip["recording_id"]):
        members = list(group)
        until = max(clip["end"] for clip in members)
        cells = [ready.get(f"{clip['clip_id']}.flac") for clip in members]
        if all(cells) and _is_there(recording, copies[recording]):
            yield from cells
            continue
        try:
            with open_recording(recording, copies[recording], channel=channel, until=until) as audio:
                for clip in members:
                    span = Span(audio.samples, round(clip["start"] * RATE), round(clip["end"] * RATE))
                    if len(span) > LONGEST_AUDIO:
                        detail = "a clip of over an hour is exported without audio"
                        problems.append(Problem(clip["source"], "too long", detail))
                        yield None
                    else:
                        yield {"bytes": encoded(span), "path": f"{clip['clip_id']}.flac", "samples": len(span)}
        except AudioError as error:
            problems.append(Problem(error.item, error.reason, f"exported without audio; {error.detail}"))
            yield from [None] * len(members)
