"""The exported data set's files, laid out for Hugging Face `datasets`."""

import contextlib
import io
import json
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile

from .audio import RATE, Span
from .errors import VoxmineError, listed
from .store import Store, is_draft

CARD = "README.md"
MARK = "<!-- Written by voxmine export, which replaces this file, croissant.json and data/. -->"
AUDIO = pa.struct([("bytes", pa.binary()), ("path", pa.string())])  # `datasets` knows this type and no variant of it
LONGEST_AUDIO = 3600 * RATE  # samples: a clip's audio is one cell, which readers must hold whole
_DRAFT = ".draft-"
_PARTS = ("data", "croissant.json", CARD)  # in the order in which they appear
_OWNED = ".voxmine"  # marks a folder while its parts are being exchanged
_GROUP_BYTES, _GROUP_ROWS = 32_000_000, 100  # the row limit holds where audio is most of a row


def encoded(span: Span, format: str = "FLAC") -> bytes:
    """As 16-bit FLAC or WAV, or as MP3. Audio over full scale is turned down, and missing samples are silent."""
    peak = max((float(np.fmax.reduce(np.abs(block), initial=0)) for block in span.blocks()), default=0)
    level = {"FLAC": 0.25, "MP3": 0.8}.get(format)
    with soundfile.SoundFile(file := io.BytesIO(), "w", RATE, 1, format=format, compression_level=level) as out:
        for block in span.blocks():
            scaled = np.nan_to_num(block * np.float32(32768 / max(peak, 1)), copy=False)
            out.write(np.minimum(np.rint(scaled), 32767).astype(np.int16))
    return file.getvalue()


def with_features(schema: pa.Schema, classes: Mapping[str, Sequence[str]]) -> pa.Schema:
    """Tell `datasets` which columns are audio and class labels."""
    features: dict[str, object] = {
        name: {"_type": "ClassLabel", "names": list(names)} for name, names in classes.items()
    }
    if "audio" in schema.names:
        features["audio"] = {"_type": "Audio", "sampling_rate": RATE}
    return schema.with_metadata({"huggingface": json.dumps({"info": {"features": features}})})


def write_part(store: Store, name: str, rows: pa.Table, schema: pa.Schema, audio: Iterable[dict | None] | None) -> None:
    """One file of the data set. `audio` has a cell for each of `rows`, and is drawn a row group at a time."""
    plain = [field.name for field in schema if field.type != AUDIO and field.type != pa.float32()]
    options = {"use_dictionary": plain, "write_statistics": plain, "compression": dict.fromkeys(plain, "snappy")}
    fitting = max(1, int(_GROUP_BYTES * len(rows) / rows.get_total_buffer_size()))
    with (
        store.create(name) as file,
        pq.ParquetWriter(file, schema, write_page_index=audio is not None, **options) as writer,
    ):
        if audio is None:
            writer.write_table(rows.select(schema.names), row_group_size=fitting)
            return
        first, most = 0, max(_GROUP_ROWS, len(schema) // 5)  # a wide file needs long groups, or it is all footer
        for cells in _groups(audio, min(most, fitting)):
            group = rows.slice(first, len(cells)).append_column("audio", pa.array(cells, AUDIO))
            writer.write_table(group.select(schema.names))
            first += len(cells)


def _groups(cells: Iterable[dict | None], most: int) -> Iterator[list[dict | None]]:
    group, size = [], 0
    for cell in cells:
        group.append(cell)
        size += len(cell["bytes"]) if cell else 0
        if len(group) >= most or size >= _GROUP_BYTES / 4:
            yield group
            group, size = [], 0
    if group:
        yield group


def is_export(out: Store) -> bool:
    """Or what a kill has left of one."""
    names = out.names() if out.fs.isdir(out.root) else []
    drafts = names and all(name.startswith(_DRAFT) for name in names)
    return bool(drafts) or _OWNED in names or (CARD in names and MARK.partition(",")[0].encode() in out.read(CARD))


def remove_export(out: Store) -> None:
    _sweep(out, *_PARTS, _OWNED)


def _sweep(out: Store, *also: str) -> None:
    for name in out.names():
        if name.startswith(_DRAFT) or is_draft(name) or name in also:
            out.fs.rm(out.path(name), recursive=True)


@contextlib.contextmanager
def drafting(out: Store) -> Iterator[str]:
    """A hidden folder to write an export's parts in. If the block ends well, they replace an earlier export's.

    The card is the first to go and the last to come, so where there is one, the export is whole.
    """
    if out.fs.isfile(out.root):
        raise VoxmineError(f"{out} is a file. Name a folder to export to.")
    if (present := [name for name in out.names() if not name.startswith(".")]) and not is_export(out):
        raise VoxmineError(
            f"{out} holds {listed(present, 3)}, and is not an earlier export. Name a new or empty folder."
        )
    draft = _DRAFT + uuid.uuid4().hex
    try:
        _sweep(out)
        yield draft
        out.replace(_OWNED, b"")
        for name in filter(out.exists, reversed(_PARTS)):
            out.move(name, f"{draft}/earlier-{name}")
        for name in _PARTS:
            if out.exists(f"{draft}/{name}"):
                out.move(f"{draft}/{name}", name)
        out.remove([_OWNED])
    finally:
        with contextlib.suppress(OSError):
            _sweep(out)
