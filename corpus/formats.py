"""The formats of an export. Workers write pieces, which some formats then join into one file a split."""

import gzip
import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from .attributes import Attribute
from .audio import RATE
from .export import AUDIO, with_features, write_part
from .sheets import FORMULA, arff_text
from .store import Store

Cells = Iterable[dict | None] | None  # for each row its FLAC `bytes`, a `path` and its `samples`; None for no audio
Pieces = Mapping[str, Sequence[str]]  # by split


@dataclass(frozen=True)
class Plan:
    """The rows have `schema`, with classes as their names. `folder` is within `out`, and becomes its `data`."""

    out: Store
    folder: str
    schema: pa.Schema
    attributes: Mapping[Attribute, Sequence[str]]  # with their classes
    features: Sequence[str]
    audio: bool

    @property
    def classes(self) -> dict[str, Sequence[str]]:
        return {each.name: names for each, names in self.attributes.items() if each.kind == "class" and names}


class Format(NamedTuple):
    """`write` makes a piece of the given name on a worker. `join` ends the export on the driver."""

    write: Callable[[Plan, str, pa.Table, Cells], None]
    join: Callable[[Plan, Pieces], None]


def parquet_schema(plan: Plan) -> pa.Schema:
    fields = [field.with_type(pa.int64()) if field.name in plan.classes else field for field in plan.schema]
    place = plan.schema.names.index("licence") + 1
    return with_features(pa.schema([*fields[:place], *[("audio", AUDIO)] * plan.audio, *fields[place:]]), plan.classes)


def _write_parquet(plan: Plan, piece: str, rows: pa.Table, audio: Cells) -> None:
    for name, classes in plan.classes.items():
        numbers = pc.index_in(rows[name], pa.array(classes)).cast(pa.int64())
        rows = rows.set_column(rows.column_names.index(name), name, numbers)
    write_part(plan.out, f"{plan.folder}/{piece}.parquet", rows, parquet_schema(plan), audio)


def _audio_name(clip: str) -> str:
    return f"audio/{clip[:2]}/{clip}.flac"


def _write_audio(plan: Plan, rows: pa.Table, audio: Cells) -> list[int | None]:
    """A file for each clip. Returns their samples."""
    lengths: list[int | None] = []
    for clip, cell in zip(rows["clip_id"].to_pylist(), audio, strict=True) if audio is not None else ():
        lengths.append(cell["samples"] if cell else None)
        if cell:
            with plan.out.create(f"{plan.folder}/{_audio_name(clip)}", durable=False) as file:
                file.write(cell["bytes"])
    return lengths


def _flat(rows: pa.Table) -> pa.Table:
    """With each set of tags as one text."""
    columns = [pc.binary_join(column, ";") if pa.types.is_list(column.type) else column for column in rows.columns]
    return pa.table(columns, rows.column_names)


def _joined(plan: Plan, pieces: Pieces, ending: str, head: bytes = b"") -> None:
    for split, names in pieces.items():
        with plan.out.create(f"{plan.folder}/{split}{ending}") as file:
            file.write(head)
            for name in (f"{plan.folder}/{piece}{ending}" for piece in names):
                with plan.out.fs.open(plan.out.path(name), "rb") as piece:
                    shutil.copyfileobj(piece, file)
                plan.out.remove([name])


def _csv(rows: pa.Table, *, header: bool) -> bytes:
    """No text is a formula to a spreadsheet, and a path is still that path."""

    def cells(name: str, column: Any) -> Any:
        if column.type == pa.string():
            return pc.replace_substring_regex(column, f"^({FORMULA})", r"./\1" if name == "source" else r"'\1")
        return pc.if_else(pc.is_nan(column), None, column) if column.type == pa.float32() else column

    flat, sink = _flat(rows), pa.BufferOutputStream()
    names = cells("", pa.array(flat.column_names)).to_pylist()
    table = pa.table([cells(*pair) for pair in zip(flat.column_names, flat.columns, strict=True)], names)
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=header))
    return bytes(sink.getvalue())


def _with_paths(plan: Plan, rows: pa.Table, lengths: Sequence[int | None]) -> pa.Table:
    if not plan.audio:
        return rows
    paths = [length and _audio_name(clip) for clip, length in zip(rows["clip_id"].to_pylist(), lengths, strict=True)]
    return rows.add_column(0, "file", pa.array([path or None for path in paths], pa.string()))


def _write_csv(plan: Plan, piece: str, rows: pa.Table, audio: Cells) -> None:
    rows = _with_paths(plan, rows, _write_audio(plan, rows, audio))
    plan.out.replace(f"{plan.folder}/{piece}.csv", _csv(rows, header=False))


def _join_csv(plan: Plan, pieces: Pieces) -> None:
    _joined(plan, pieces, ".csv", _csv(_with_paths(plan, plan.schema.empty_table(), []), header=True))


def _targets(plan: Plan, rows: pa.Table) -> Iterator[tuple[str, Sequence[str], list[str | None]]]:
    """The nominal ones, each with its classes and its cells. A tag is a target of its own."""
    for attribute, classes in plan.attributes.items():
        cells = rows[attribute.name].to_pylist()
        if attribute.kind == "class" and classes:
            yield attribute.name, classes, cells
        for tag in classes if attribute.kind == "tags" else ():
            yield f"{attribute.name}={tag}", "01", [None if tags is None else str(int(tag in tags)) for tags in cells]


def _numeric(plan: Plan) -> list[str]:
    names = plan.schema.names
    summed = "clip_id" not in names
    pauses = names[names.index("pauses") : names.index("pauses_a_minute") + 1] if summed else []
    return list(dict.fromkeys([*plan.features, *pauses, *(a.name for a in plan.attributes if a.kind == "number")]))


def _write_arff(plan: Plan, piece: str, rows: pa.Table, audio: Cells) -> None:
    targets = [[arff_text(cell) if cell else "?" for cell in cells] for _, _, cells in _targets(plan, rows)]
    numbers = np.column_stack([rows[name].to_numpy() for name in _numeric(plan)]).astype(float)
    numbers[np.isinf(numbers)] = np.nan
    pattern = ",".join(["%.7g"] * numbers.shape[1])
    with plan.out.create(f"{plan.folder}/{piece}.arff") as file:
        for values, *labels in zip(numbers, *targets, strict=True):
            file.write((",".join([*labels, (pattern % tuple(values.tolist())).replace("nan", "?")]) + "\n").encode())
    plan.out.replace(f"{plan.folder}/{piece}.rows.csv", _csv(rows.drop_columns(plan.features), header=False))


def _join_arff(plan: Plan, pieces: Pieces) -> None:
    empty = plan.schema.empty_table()
    targets = [f"{arff_text(name)} {{{','.join(map(arff_text, names))}}}" for name, names, _ in _targets(plan, empty)]
    lines = [f"@attribute {text}" for text in targets + [f"{arff_text(name)} numeric" for name in _numeric(plan)]]
    _joined(plan, pieces, ".arff", "\n".join([f"@relation 'voxmine: -C {len(targets)}'", *lines, "@data\n"]).encode())
    _joined(plan, pieces, ".rows.csv", _csv(empty.drop_columns(plan.features), header=True))


def _write_lhotse(plan: Plan, piece: str, rows: pa.Table, audio: Cells) -> None:
    """Each clip is a recording with one supervision. Paths are whole, since Lhotse takes others from where it runs."""
    recordings, supervisions = [], []
    for row, samples in zip(_flat(rows).to_pylist(), _write_audio(plan, rows, audio), strict=True):
        if not samples:
            continue
        row = {key: value for key, value in row.items() if value is not None and value == value}
        clip, kind = row.pop("clip_id"), "file" if plan.out.local else "url"
        source = {"type": kind, "channels": [0], "source": f"{plan.out}/data/{_audio_name(clip)}"}
        shared = {"id": clip, "duration": samples / RATE}
        recordings.append(shared | {"sources": [source], "sampling_rate": RATE, "num_samples": samples})
        known = {key: str(row[key]) for key in ("text", "speaker", "gender", "language") if key in row}
        custom = {f"original_{key}" if key in _LHOTSE_OWN else key: row[key] for key in row if key not in known}
        supervisions.append(shared | {"recording_id": clip, "start": 0, "channel": 0, "custom": custom} | known)
    for kind, records in (("recordings", recordings), ("supervisions", supervisions)):
        lines = "".join(json.dumps(record) + "\n" for record in records)
        plan.out.replace(f"{plan.folder}/{piece}_{kind}.jsonl.gz", gzip.compress(lines.encode(), 3, mtime=0))


_LHOTSE_OWN = ("id", "recording_id", "start", "end", "duration", "channel")  # which would hide a custom field


def _join_lhotse(plan: Plan, pieces: Pieces) -> None:
    for kind in ("recordings", "supervisions"):
        _joined(plan, pieces, f"_{kind}.jsonl.gz")


def _write_audformat(plan: Plan, piece: str, rows: pa.Table, audio: Cells) -> None:
    if audio is not None:
        rows = rows.filter([bool(length) for length in _write_audio(plan, rows, audio)])
    files = pa.array(map(_audio_name, rows["clip_id"].to_pylist()), pa.string())
    with plan.out.create(f"{plan.folder}/{piece}.parquet") as file:
        pq.write_table(_flat(rows).add_column(0, "file", files), file)


def _join_audformat(plan: Plan, pieces: Pieces) -> None:
    """The header is JSON, which is YAML too and keeps a class such as `no` a text."""
    flat = _flat(plan.schema.empty_table()).schema
    kinds = {pa.string(): "str", pa.bool_(): "bool", pa.int64(): "int"}
    schemes: dict[str, dict[str, Any]] = {field.name: {"dtype": kinds.get(field.type, "float")} for field in flat}
    for name, classes in plan.classes.items():
        schemes[name]["labels"] = list(classes)
    labelled = {attribute.name: {"rater_id": "voxmine"} for attribute in plan.attributes}
    columns = {name: {"scheme_id": name} | labelled.get(name, {}) for name in schemes}
    header = {
        "name": "speech", "source": "voxmine", "usage": "other", "languages": [], "schemes": schemes,
        "raters": {"voxmine": {"type": "other", "description": "People or a model: see each label's origin"}},
        "splits": {split: {"type": split.replace("validation", "dev")} for split in pieces},
        "tables": {split: {"type": "filewise", "split_id": split, "columns": columns} for split in pieces},
    }  # fmt: skip
    plan.out.replace(f"{plan.folder}/db.yaml", json.dumps(header, indent=1, ensure_ascii=False).encode())
    schema = flat.insert(0, pa.field("file", pa.string()))
    for split, names in pieces.items():
        with plan.out.create(f"{plan.folder}/db.{split}.parquet") as file, pq.ParquetWriter(file, schema) as writer:
            for name in (f"{plan.folder}/{piece}.parquet" for piece in names):
                writer.write_table(plan.out.read_shard(name))
                plan.out.remove([name])


FORMATS = {
    "parquet": Format(_write_parquet, lambda plan, pieces: None),
    "csv": Format(_write_csv, _join_csv),
    "arff": Format(_write_arff, _join_arff),
    "lhotse": Format(_write_lhotse, _join_lhotse),
    "audformat": Format(_write_audformat, _join_audformat),
}
