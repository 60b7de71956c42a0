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
MARK = "<!-- Written by voxmine export, which replaces this file and the folder data. -->"
AUDIO = pa.struct([("bytes", pa.binary()), ("path", pa.string())])  # `datasets` knows this type and no variant of it
LONGEST_AUDIO = 3600 * RATE  # samples: a clip's audio is one cell, which readers must hold whole
_DRAFT = ".draft-"
_GROUP_BYTES, _GROUP_ROWS = 32_000_000, 100  # the row limit holds where audio is most of a row


def flac(span: Span) -> bytes:
    """16-bit FLAC. Audio over full scale is turned down rather than clipped, and missing samples are silent."""
    peak = max((float(np.fmax.reduce(np.abs(block), initial=0)) for block in span.blocks()), default=0)
    with soundfile.SoundFile(
        file := io.BytesIO(), "w", RATE, 1, "PCM_16", format="FLAC", compression_level=0.25
    ) as out:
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
    row_bytes = rows.get_total_buffer_size() / len(rows)
    with (
        store.create(name) as file,
        pq.ParquetWriter(file, schema, write_page_index=audio is not None, **options) as writer,
    ):
        if audio is None:
            writer.write_table(rows.select(schema.names), row_group_size=max(1, int(_GROUP_BYTES / row_bytes)))
            return
        first, most = 0, max(_GROUP_ROWS, len(schema) // 5)  # a wide file needs long groups, or it is all footer
        for cells in _groups(audio, most):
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


@contextlib.contextmanager
def drafting(out: Store) -> Iterator[str]:
    """A hidden folder to write `data` and the card in. If the block ends well, they replace an earlier export's."""
    if out.fs.isfile(out.root):
        raise VoxmineError(f"{out} is a file. Name a folder to export to.")
    present = [name for name in out.names() if not name.startswith(".")]
    if present and not (CARD in present and MARK.encode() in out.read(CARD)):
        raise VoxmineError(
            f"{out} holds {listed(present, 3)}, and is not an earlier export. Name a new or empty folder."
        )
    draft = _DRAFT + uuid.uuid4().hex
    try:
        yield draft
        if out.exists("data"):
            out.move("data", f"{draft}/earlier")
        # The card goes first: with it, a later export knows the folder for its own even if this one dies here.
        out.replace(CARD, out.read(f"{draft}/{CARD}"))
        out.move(f"{draft}/data", "data")
    finally:
        for name in out.names():
            if name.startswith(_DRAFT) or is_draft(name):
                with contextlib.suppress(OSError):
                    out.fs.rm(out.path(name), recursive=True)
