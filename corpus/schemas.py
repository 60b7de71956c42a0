"""The Arrow schemas of a corpus's tables. docs/corpus.md describes each. Spans are in samples at 16 kHz."""

import hashlib
import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

TEXT, WHOLE, REAL = pa.string(), pa.int64(), pa.float64()


def _schema(**fields: pa.DataType) -> pa.Schema:
    return pa.schema(fields.items())


FLAG, METADATA = pa.bool_(), pa.map_(TEXT, TEXT)
CUES = pa.list_(pa.struct({"start": REAL, "end": REAL, "text": TEXT, "speaker": TEXT}))
LISTINGS = _schema(
    source=TEXT, row=WHOLE, name=TEXT, path=TEXT, gone=FLAG, speaker=TEXT, local=FLAG, several=FLAG, start=REAL,
    end=REAL, text=TEXT, licence=TEXT, credit=TEXT, metadata=METADATA, untrusted=pa.list_(TEXT), cues=CUES,
)  # fmt: skip
ITEMS = _schema(
    source=TEXT, key=TEXT, lead=TEXT, row=WHOLE, name=TEXT, version=TEXT, named=FLAG, licence=TEXT, credit=TEXT,
    language=TEXT, speaker=TEXT, text=TEXT, seconds=REAL, size=REAL, metadata=METADATA, cues=CUES, kept=TEXT,
    recording_id=TEXT, reason=TEXT, detail=TEXT, listed=FLAG, checked=WHOLE,
)  # fmt: skip
FORGOTTEN = _schema(mark=TEXT)
FILES = _schema(
    path=TEXT, size=WHOLE, modified=WHOLE, checked=WHOLE, recording_id=TEXT, claimed_seconds=REAL,
    reason=TEXT, detail=TEXT,
)  # fmt: skip
PARTS = _schema(
    part_id=TEXT, recording_id=TEXT, seconds=REAL, rate=WHOLE, channels=WHOLE, damaged=WHOLE, reason=TEXT, detail=TEXT
)
CLIPS = _schema(
    clip_id=TEXT, part_id=TEXT, recording_id=TEXT, start=WHOLE, end=WHOLE, snr=REAL, clipping=REAL, bandwidth=REAL,
    voice=TEXT, voice_confidence=REAL, several=FLAG,
)  # fmt: skip
REPOSTS = _schema(recording_id=TEXT, start=WHOLE, end=WHOLE, original=TEXT, shift=WHOLE)
MEASURED = _schema(clip_id=TEXT, recording_id=TEXT)  # the columns that features and descriptors share
BAGGED = MEASURED.append(pa.field("text_hash", TEXT))
TRANSCRIPTS = _schema(clip_id=TEXT, recording_id=TEXT, text=TEXT, model=TEXT, language=TEXT)
PROBLEMS = _schema(item=TEXT, reason=TEXT, detail=TEXT)
ASIDE = PROBLEMS.append(pa.field("recording_id", TEXT))
SPLITS = _schema(member=TEXT, split=TEXT)
VOTES = _schema(
    attribute=TEXT, recording_id=TEXT, start=WHOLE, end=WHOLE, speaker=TEXT, value=TEXT, kind=TEXT, voter=TEXT,
    time=pa.timestamp("us", "UTC"), confidence=REAL, reason=TEXT,
)  # fmt: skip
GUESSES = _schema(clip_id=TEXT, value=TEXT, confidence=REAL, low=REAL, high=REAL, origin=TEXT)
HELDOUT = _schema(clip_id=TEXT, value=TEXT, confidence=REAL, truth=TEXT, right=FLAG)
QUESTIONS = _schema(attribute=TEXT, clip_id=TEXT, priority=REAL, reason=TEXT)
ROBUSTNESS = _schema(
    target=TEXT, model=TEXT, measure=TEXT, kind=TEXT, unit=TEXT, noise=TEXT, level=REAL, value=REAL, clean=REAL,
    date=TEXT,
)  # fmt: skip
MET = _schema(clip_id=TEXT)
SEEN = _schema(recording_id=TEXT)
SCREENED = MEASURED.append(pa.field("altered", REAL))
ARRAYS = _schema(name=TEXT, shape=pa.list_(WHOLE), values=pa.list_(pa.float32()))


def features_schema(names: Sequence[str]) -> pa.Schema:
    """A clip a row."""
    return MEASURED.append(pa.field("values", pa.list_(pa.float32(), len(names)))).with_metadata(_named(names))


def bags_schema(names: Sequence[str]) -> pa.Schema:
    """Likewise, with only the values that are not 0, by their place among the `names`."""
    return BAGGED.append(pa.field("values", pa.map_(pa.int32(), pa.float32()))).with_metadata(_named(names))


def descriptors_schema(names: Sequence[str]) -> pa.Schema:
    """Up to a minute of a clip's frames a row."""
    frames = pa.field("frames", pa.list_(pa.list_(pa.float32(), len(names))))
    return MEASURED.append(pa.field("first_frame", WHOLE)).append(frames).with_metadata(_named(names))


def _named(names: Sequence[str]) -> dict[str, str]:
    return {"names": json.dumps(list(names))}


def names_in(schema: pa.Schema) -> list[str]:
    return list(json.loads(schema.metadata[b"names"]))


def float_array(values: np.ndarray) -> pa.Array:
    """Without `pa.array`, which imports pandas."""
    flat = np.ascontiguousarray(values).ravel()
    return pa.Array.from_buffers(pa.from_numpy_dtype(flat.dtype), len(flat), [None, pa.py_buffer(flat)])


def text_array(texts: Sequence[str]) -> pa.Array:
    """Likewise."""
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(TEXT, len(encoded), [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))])


def vectors(matrix: np.ndarray) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(float_array(matrix.astype(np.float32, copy=False)), matrix.shape[1])


def sparse_vectors(matrix: np.ndarray) -> pa.Array:
    rows, places = np.nonzero(matrix)
    parts = rows.searchsorted(np.arange(len(matrix) + 1)).astype(np.int32), places.astype(np.int32)
    return pa.MapArray.from_arrays(*map(float_array, (*parts, matrix[rows, places].astype(np.float32))))


def matrix(column: pa.Array | pa.ChunkedArray, width: int = 0) -> np.ndarray:
    """A column of fixed-size lists, or of sparse vectors that have this `width`, as [row, value]."""
    rows = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_map(rows.type):
        dense, offsets = np.zeros((len(rows), width), np.float32), rows.offsets.to_numpy()
        places, values = (part.to_numpy()[offsets[0] : offsets[-1]] for part in (rows.keys, rows.items))
        dense[np.repeat(np.arange(len(rows)), np.diff(offsets)), places] = values
        return dense
    return np.asarray(rows.flatten().to_numpy(zero_copy_only=False)).reshape(-1, rows.type.list_size)


def digest(*parts: object, length: int = 12) -> str:
    """A short hash of plain values: the key of a table's settings."""
    return hashlib.sha256(json.dumps(parts, default=str).encode()).hexdigest()[:length]


def clip_id(recording_id: str, start: int, end: int) -> str:
    return hashlib.sha256(f"{recording_id}:{start}:{end}".encode()).hexdigest()[:32]
