"""Questions as tasks for Label Studio, and its answers as a table. A clip's id travels out and back."""

import json
import urllib.parse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import msgspec

from ..corpus.attributes import NO_TAGS, Attribute, column_key
from ..corpus.errors import AudioError, VoxmineError
from ..corpus.tables import LARGEST, Table, check_cells
from ..corpus.text import decode, read_within
from .agenda import Clip
from .problems import Problem, name_problems
from .sounds import sound_of

TASKS, CONFIG = "tasks.json", "config.xml"
_SKIP = "#n/a"  # a blank that, unlike n/a, nobody declares as a class


def write_tasks(
    folder: Path, asked: Mapping[Clip, Sequence[str]], classes: Mapping[Attribute, Sequence[str]], channel: int | None
) -> int:
    """The tasks, the labelling configuration and each clip's audio. No guess goes with them. Returns their number."""
    config = _config(classes)
    if folder.exists() and any(folder.iterdir()) and not (folder / TASKS).exists():
        raise VoxmineError(f"{folder} holds other things than tasks. Name a new or empty folder.")
    (folder / "clips").mkdir(parents=True, exist_ok=True)
    tasks, problems = [], []
    for clip, names in asked.items():
        try:
            (folder / f"clips/{clip.id}.wav").write_bytes(sound_of(clip, channel))
        except AudioError as error:
            problems.append(Problem.of(error))
            continue
        address = "/data/local-files/?d=" + urllib.parse.quote(f"{folder.name}/clips/{clip.id}.wav")
        tasks.append({"data": {"audio": address, "clip_id": clip.id, "asked": ", ".join(names)}})
    name_problems(problems, "they are left out")
    (folder / CONFIG).write_text(config, "utf-8")
    (folder / TASKS).write_text(json.dumps(tasks, indent=1))
    return len(tasks)


def _config(classes: Mapping[Attribute, Sequence[str]]) -> str:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Audio", name="audio", value="$audio")
    ElementTree.SubElement(view, "Header", value="Please answer: $asked")
    for attribute, names in classes.items():
        ElementTree.SubElement(view, "Header", value=attribute.name, size="5")
        control = {"name": attribute.name, "toName": "audio"}
        if attribute.kind == "number":
            ends = dict(zip(("min", "max"), map(str, attribute.range or ()), strict=False))
            ElementTree.SubElement(view, "Number", control | ends)
            continue
        if not names:
            raise VoxmineError(f"{attribute.name} has no classes yet. List them under `classes` in voxmine.toml.")
        kind = "multiple" if attribute.kind == "tags" else "single-radio"
        choices = ElementTree.SubElement(view, "Choices", control, choice=kind, showInline="true")
        for name in [*names, *[NO_TAGS] * (attribute.kind == "tags")]:
            ElementTree.SubElement(choices, "Choice", value=name)
    ElementTree.indent(view)
    return ElementTree.tostring(view, "unicode")


class _Result(msgspec.Struct):
    from_name: str = ""
    value: dict[str, Any] = {}


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    completed_by: int | str | dict[str, Any] | None = None
    was_cancelled: bool = False


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []


def read_answers(location: Path) -> Table:
    """A row for each annotation of a full JSON export. A cancelled one is a skip of what was asked.

    Of one rater's answers on a clip, the last counts, and a skip never replaces it.
    """
    text = decode(read_within(location, LARGEST, "Export the project in parts."), str(location))
    try:
        tasks = msgspec.json.decode(text, type=list[_Task])
    except (msgspec.DecodeError, RecursionError) as error:
        raise VoxmineError(f"{location} is no export of Label Studio: {error}. Export as JSON, not JSON-MIN.") from None
    latest: dict[tuple[str, str], tuple[int, dict[str, str]]] = {}
    for number, task in enumerate(tasks, 1):
        for annotation in task.annotations:
            who = annotation.completed_by
            who = who.get("email") or who.get("id") if isinstance(who, dict) else who
            row = {
                "clip_id": str(task.data.get("clip_id") or ""),
                "rater": who if isinstance(who, str) else f"label-studio-{who}",
            }
            if annotation.was_cancelled:
                cells = dict.fromkeys(filter(None, str(task.data.get("asked") or "").split(", ")), _SKIP)
            else:
                cells = {result.from_name: _cell(result.value) for result in annotation.result if result.from_name}
            key = row["clip_id"] or f"task {number}", row["rater"]
            earlier = latest[key][1] if key in latest else {}
            cells = {column_key(name): cell for name, cell in cells.items() if cell}
            latest[key] = number, (cells | earlier if annotation.was_cancelled else earlier | cells) | row
    numbers, rows = [number for number, _ in latest.values()], [row for _, row in latest.values()]
    if not any(row["clip_id"] for row in rows):
        raise VoxmineError(f"{location} has no annotated task with a clip_id. Export the tasks that voxmine wrote.")
    keys = list(dict.fromkeys(key for row in rows for key in row))
    check_cells(location, len(rows), len(keys))
    columns: dict[str, Sequence[str]] = {key: [row.get(key, "") for row in rows] for key in keys}
    return Table(location.absolute(), {key: key for key in keys}, columns, numbers)


def _cell(value: Mapping[str, Any]) -> str:
    found = next((value[key] for key in ("choices", "number", "rating") if value.get(key) is not None), "")
    return ";".join(map(str, found)) if isinstance(found, list) else str(found)
