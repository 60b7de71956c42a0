"""What a worker does for `extract`: decode each recording once, fingerprint and cut it, and measure its clips."""

import contextlib
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.audio import Span
from ..corpus.corpus import Corpus
from ..corpus.errors import AudioError
from ..corpus.recordings import Copy, open_recording
from ..corpus.settings import Extract
from ..corpus.store import ShardWriter, Store
from ..features.enhancing import enhanced
from ..features.extractor import Extractor, column_names
from ..features.fingerprints import fingerprint
from .cutting import Part, cut_parts, failed
from .fingerprinting import FINGERPRINTS, as_row
from .problems import Problem
from .sets import SetSpec

_PASSING = ("gone", "changed", "missing", "unreadable")  # reasons that say nothing about the recording's own bytes


@dataclass(frozen=True)
class Recording:
    """`parts` are still to be cut; `clips` are cut, as (id, start, end) in samples.

    `done` gives, for each table, the ids of this recording's clips that it holds.
    """

    id: str
    copies: Sequence[Copy]
    seconds: float
    parts: list[Part]
    clips: list[tuple[str, int, int]]
    done: dict[str, list[str]]
    fingerprinted: bool


@dataclass(frozen=True)
class Recipe:
    """`cutting` is the key of the tables of parts and clips; `fingerprints` is their table, if they are wanted."""

    store: Store
    sets: tuple[SetSpec, ...]
    settings: Extract
    cutting: str
    fingerprints: str | None

    @property
    def tables(self) -> list[str]:
        kinds = ("features", "descriptors") if self.settings.descriptors else ("features",)
        return [f"{kind}/{spec.key}" for spec in self.sets for kind in kinds]


@dataclass
class Outcome:
    shards: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    clips: int = 0


def committed(corpus: Corpus, outcomes: Iterable[Outcome]) -> Outcome:
    """On the driver: commit each as it comes, and add them up. Of their shards, only the last ones are kept."""
    total = Outcome()
    with corpus.log.committing() as commit:
        for outcome in outcomes:
            commit(outcome.shards)
            total.shards, total.clips = outcome.shards or total.shards, total.clips + outcome.clips
            total.problems += outcome.problems
    return total


def measure(recipe: Recipe, recordings: Sequence[Recording]) -> Outcome:
    outcome, parts, clips, fingerprints = Outcome(), [], [], []
    with contextlib.ExitStack() as stack:
        writers = {
            table: stack.enter_context(ShardWriter(recipe.store, table, schema_of(spec, table.partition("/")[0])))
            for spec in recipe.sets
            for table in recipe.tables
            if table.endswith(spec.key)
        }
        for recording in recordings:
            try:
                with open_recording(recording.id, recording.copies, channel=recipe.settings.channel) as audio:
                    if recipe.fingerprints and not recording.fingerprinted:
                        fingerprints.append(as_row(recording.id, fingerprint(audio.samples)))
                    spans = {clip: (start, end) for clip, start, end in recording.clips}
                    rows, found = cut_parts(recipe.store, recipe.settings, recording.id, audio, recording.parts)
                    parts += rows
                    clips += found
                    spans |= {clip["clip_id"]: (clip["start"], clip["end"]) for clip in found}
                    done = {table: set(ids) for table, ids in recording.done.items()}
                    for clip, (start, end) in spans.items():
                        if wanted := {table: writers[table] for table in writers if clip not in done[table]}:
                            with enhanced(Span(audio.samples, start, end), recipe.settings.enhance) as span:
                                _measure(recipe, (clip, recording.id), span, wanted)
                            outcome.clips += 1
            except AudioError as error:
                if error.reason in _PASSING or not recording.parts:
                    outcome.problems.append(Problem.of(error))
                else:
                    parts += [failed(part, recording.id, error) for part in recording.parts]
    outcome.shards += [shard for writer in writers.values() for shard in writer.shards]
    outcome.shards += recipe.store.write_shard(f"parts/{recipe.cutting}", schemas.PARTS, parts)
    outcome.shards += recipe.store.write_shard(f"clips/{recipe.cutting}", schemas.CLIPS, clips)
    if recipe.fingerprints:
        outcome.shards += recipe.store.write_shard(recipe.fingerprints, FINGERPRINTS, fingerprints)
    return outcome


def _measure(recipe: Recipe, ids: tuple[str, str], span: Span, writers: dict[str, ShardWriter]) -> None:
    sets = tuple(spec for spec in recipe.sets if any(table.endswith(spec.key) for table in writers))
    frame_writers = [writers.get(f"descriptors/{spec.key}") for spec in sets]

    def keep_frames(first: int, matrices: Sequence[np.ndarray]) -> None:
        for writer, frames in zip(frame_writers, matrices, strict=True):
            if writer:
                write_frames(writer, ids, first, frames)

    extractor = extractor_of(sets, any(frame_writers))
    results = extractor.functionals(span, on_frames=keep_frames if any(frame_writers) else None)
    for spec, values in zip(sets, results, strict=True):
        if writer := writers.get(f"features/{spec.key}"):
            write_values(writer, ids, values)


def write_values(writer: ShardWriter, ids: tuple[str, str], values: np.ndarray) -> None:
    """`ids` are a clip's and its recording's."""
    _write(writer, ids, schemas.vectors(values[None]))


def write_frames(writer: ShardWriter, ids: tuple[str, str], first: int, frames: np.ndarray) -> None:
    rows = pa.ListArray.from_arrays(schemas.float_array(np.array([0, len(frames)], np.int32)), schemas.vectors(frames))
    _write(writer, ids, schemas.float_array(np.array([first], np.int64)), rows)


def _write(writer: ShardWriter, ids: tuple[str, str], *cells: pa.Array) -> None:
    writer.add(pa.Table.from_arrays([*(schemas.text_array([each]) for each in ids), *cells], schema=writer.schema))


@functools.cache
def extractor_of(sets: tuple[SetSpec, ...], frames: bool) -> Extractor:
    return Extractor([spec.resolve() for spec in sets], frame_level="lld" if frames else None)


@functools.cache
def schema_of(spec: SetSpec, kind: str) -> pa.Schema:
    if kind == "features":
        return schemas.features_schema(column_names(spec.resolve()))
    return schemas.descriptors_schema(column_names(spec.resolve(), "lld"))
