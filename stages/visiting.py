"""Jobs that go to the audio of clips that are already cut."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..corpus.activity import AUDIO
from ..corpus.audio import RATE, Span
from ..corpus.catalogue import Catalogue
from ..corpus.errors import AudioError
from ..corpus.recordings import Copy, copies_in, open_recording
from ..features.enhancing import enhanced
from .engine import Engine, Job, run_job
from .problems import Problem

Result = TypeVar("Result")

_A_VISIT = 30 * 60 * RATE  # of a recording, so that a long one is shared out and a kill loses little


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


def run_visits(
    engine: Engine | None, job: Job, work: Callable[[Sequence[Visit]], Result], visits: Iterable[Visit]
) -> Iterator[Result]:
    return run_job(engine, job, work, visits, weight=lambda visit: visit.seconds)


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
