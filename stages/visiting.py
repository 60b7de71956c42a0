"""Jobs that go to the audio of clips that are already cut, and the corpus's copy of a pretrained model for them."""

import contextlib
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..corpus.activity import AUDIO
from ..corpus.audio import RATE, Span
from ..corpus.cache import cache_folder
from ..corpus.catalogue import Catalogue
from ..corpus.errors import AudioError, VoxmineError
from ..corpus.recordings import Copy, copies_in, open_recording
from ..corpus.store import Store
from ..features.enhancing import enhanced
from ..features.pretrained import configuration, model_files, require_whisper
from .engine import Job
from .problems import Problem

_A_VISIT = 30 * 60 * RATE  # of a recording, so that a long one is shared out and a kill loses little
_LAST = "config.json"  # a copy that has it is whole


@dataclass(frozen=True)
class Visit:
    """Some `clips` of a recording, as (id, start, end) in samples."""

    recording: str
    copies: Sequence[Copy]
    clips: list[tuple[str, int, int]]

    @property
    def seconds(self) -> float:
        return sum(end - start for _, start, end in self.clips) / RATE


def plan_visits(
    catalogue: Catalogue,
    name: str,
    condition: str,
    cost_a_second: float,
    cost_a_clip: float = 0,
    needs: Sequence[str] = (),
) -> tuple[Job, Iterator[Visit]]:
    """The job for the clips that meet an SQL `condition`."""
    catalogue.rows(f"""
        CREATE OR REPLACE TABLE visited AS FROM (FROM clips WHERE {condition}) ANTI JOIN aside USING (recording_id)""")
    count, seconds = catalogue.rows(f'SELECT count(*), coalesce(sum("end" - start), 0) / {RATE} FROM visited')[0]
    needs = [*needs, *catalogue.some_files("entries SEMI JOIN visited USING (recording_id)")]
    job = Job(
        name, max(seconds, count / RATE), AUDIO, seconds * cost_a_second + count * cost_a_clip, catalogue.corpus, needs
    )
    return job, visits_of(catalogue, "visited")


def visits_of(catalogue: Catalogue, clips: str) -> Iterator[Visit]:
    """To the `clips` of a table or a subquery."""
    rows = catalogue.stream(f"""
        SELECT recording_id, copies, clips FROM (
            SELECT recording_id, list((clip_id, start, "end") ORDER BY number) AS clips, min(number) AS first
            FROM {clips} GROUP BY recording_id, start // {_A_VISIT}
        ) JOIN copies USING (recording_id) ORDER BY first""")
    return (Visit(recording, copies_in(copies), some) for recording, copies, some in rows)


def spans_of(
    visits: Sequence[Visit],
    channel: int | None,
    ids: list[tuple[str, str]],
    problems: list[Problem],
    enhance: Sequence[str] = (),
) -> Iterator[Span]:
    """On a worker: each clip's audio, which lasts until the next is drawn. Its ids, or its problem, are noted."""
    for visit in visits:
        until = max(end for _, _, end in visit.clips) / RATE + 1
        try:
            with open_recording(visit.recording, visit.copies, channel=channel, until=until) as audio:
                for clip, start, end in visit.clips:
                    ids.append((clip, visit.recording))
                    with enhanced(Span(audio.samples, start, end), enhance) as span:
                        yield span
        except AudioError as error:
            problems.append(Problem.of(error))


def store_model(store: Store, folder: Path) -> str:
    """Copy a model to where workers can read it without a network. The name that it gets there hashes its files."""
    files, hashes = sorted(model_files(folder), key=lambda path: path.name == _LAST), hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            hashes.update(hashlib.file_digest(file, "sha256").digest())
    name = f"models/{configuration(folder, folder)['model_type']}-{hashes.hexdigest()[:12]}"
    if not store.exists(f"{name}/{_LAST}"):
        for path in files[:-1]:
            with path.open("rb") as source, store.create(f"{name}/{path.name}") as target:
                shutil.copyfileobj(source, target)
        store.replace(f"{name}/{_LAST}", files[-1].read_bytes())
    return name


def stored_folder(store: Store, name: str) -> Path:
    """The corpus's copy, or from an object store this machine's copy of that."""
    require_whisper()
    if not store.exists(f"{name}/{_LAST}"):
        raise VoxmineError(f"{store}/{name} has gone. Give that model again, as in `voxmine extract --encoder NAME`.")
    if store.local:
        return Path(store.path(name))
    if not (folder := cache_folder() / name).exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            store.fs.get(store.path(name) + "/", draft := os.path.join(scratch, "model"), recursive=True)  # noqa: PTH118
            with contextlib.suppress(OSError):  # another worker was first
                Path(draft).rename(folder)
    return folder
