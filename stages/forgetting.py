"""`forget`: remove speakers, recordings or sources, with all that was derived from them, and keep them out."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ..corpus import schemas
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import VoxmineError, counted, listed, unknown
from ..corpus.lease import refuse_if_answering
from ..corpus.recordings import stored_path
from ..corpus.settings import Source
from ..corpus.store import Location
from ..harvest.addresses import without_secrets
from ..harvest.listing import settled
from .erasing import erase

# A guessed voice is no more than a part of its recording, so the recording goes with it.
_SPEAKERS = """
SELECT DISTINCT speaker_key, NULL::TEXT FROM (SELECT id AS alias, speaker_key FROM speakers UNION FROM aliases)
WHERE alias = $1 UNION SELECT DISTINCT NULL, recording_id FROM clips WHERE voice = $1 ORDER BY 1
"""
_RECORDINGS = """
SELECT recording_id FROM entries WHERE $1 IN (recording_id, name) OR $2 IN (path, located(path)) OR name = $3
UNION SELECT recording_id FROM cut WHERE clip_id = $1 ORDER BY 1
"""
# `shared` recordings are the user's own files, in which other known speakers stay. All others go whole.
_DOOMED = """
CREATE TABLE spoken AS SELECT DISTINCT recording_id FROM entries JOIN speakers USING (alias)
    WHERE speaker_key IN (FROM named_speakers);
CREATE TABLE whole AS
    SELECT recording_id FROM named_recordings
    UNION SELECT recording_id FROM entries GROUP BY 1 HAVING bool_and(source IN (FROM named_sources))
    UNION SELECT recording_id FROM entries SEMI JOIN spoken USING (recording_id) LEFT JOIN speakers USING (alias)
          GROUP BY 1 HAVING bool_or(path LIKE 'audio/%')
          OR NOT bool_or(alias NOT NULL AND speaker_key NOT IN (FROM named_speakers))
          OR bool_or(speaker_key IN (FROM named_speakers) AND coalesce(start, 0) = 0 AND "end" IS NULL);
CREATE TABLE copied AS
    WITH lengths AS (SELECT recording_id, max("end") - min(start) AS length FROM cut GROUP BY 1),
         pairs AS (SELECT recording_id, original, sum("end" - start) AS length FROM reposts GROUP BY ALL),
         alike AS (SELECT p.* FROM pairs p JOIN lengths a USING (recording_id)
                   JOIN lengths b ON b.recording_id = original WHERE p.length >= least(a.length, b.length) / 2),
         people AS (FROM named_recordings UNION FROM whole SEMI JOIN spoken USING (recording_id))
    SELECT original AS recording_id FROM alike SEMI JOIN people USING (recording_id)
    UNION SELECT recording_id FROM alike WHERE original IN (FROM people);
INSERT INTO whole FROM copied EXCEPT FROM whole;
CREATE TABLE marks AS
    SELECT sha256('recording:' || recording_id) AS mark FROM whole
    UNION SELECT sha256('shared:' || recording_id) FROM spoken ANTI JOIN whole USING (recording_id)
    UNION SELECT sha256('speaker:' || alias) FROM aliases WHERE speaker_key IN (FROM named_speakers)
    UNION SELECT sha256('item:' || key) FROM items SEMI JOIN whole USING (recording_id)
    UNION SELECT sha256('item:lead ' || lead) FROM items WHERE lead NOT NULL
          GROUP BY lead HAVING bool_and(coalesce(recording_id IN (FROM whole), false))
    UNION SELECT sha256('source:' || location) FROM named_locations;
"""
_COUNTS = """
SELECT (SELECT count(*) FROM whole), (SELECT count(*) FROM spoken ANTI JOIN whole USING (recording_id)),
       (SELECT count(*) FROM clips WHERE recording_id IN (FROM whole) OR speaker_key IN (FROM named_speakers)),
       (SELECT count(DISTINCT path) FROM entries WHERE NOT gone AND path NOT LIKE 'audio/%'
        AND recording_id IN (FROM whole UNION FROM spoken))
"""


@dataclass(frozen=True)
class Removed:
    """`shared` recordings keep their other speakers. `own_files` hold the voices still, outside the corpus."""

    recordings: int
    shared: int
    clips: int
    own_files: int
    dry_run: bool

    def __str__(self) -> str:
        shared = f", and their part in {self.shared:,} that others speak in" * bool(self.shared)
        what = f"{counted(self.recordings, 'recording')}{shared}: {counted(self.clips, 'clip')}"
        if self.dry_run:
            return f"Would remove {what}"
        own = f"\n{self.own_files:,} audio files of your own are not deleted." * bool(self.own_files)
        return (
            f"Removed {what}.{own}\nModels, codebooks and the corpus's own export went with them; `voxmine run` makes "
            "those anew. Run `certify` and `screen` again if you had. Exports elsewhere are yours to replace."
        )


def forget(
    corpus: Location,
    *,
    speakers: Iterable[str] = (),
    recordings: Iterable[Location] = (),
    sources: Iterable[Location] = (),
    dry_run: bool = False,
) -> Removed:
    """A recording is given by its id, a clip's id, its path or its name in the export; a source by name or location."""
    speakers, recordings, sources = map(_names, (speakers, recordings, sources))
    if not (speakers or recordings or sources):
        raise VoxmineError("Nothing is named. Give --speaker, --recording or --source.")
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        if not dry_run:
            refuse_if_answering(opened.store)
        chosen = [_source(opened, source) for source in sources]
        people = [_speaker(catalogue, speaker) for speaker in speakers]
        ids = [_recording(catalogue, recording) for recording in recordings]
        _offer(catalogue, "named_speakers", "speaker_key", [key for key, _ in people])
        _offer(catalogue, "named_recordings", "recording_id", ids + [recording for _, recording in people])
        _offer(catalogue, "named_sources", "source", [source.name for source in chosen])
        _offer(catalogue, "named_locations", "location", [source.location for source in chosen])
        catalogue.rows(_DOOMED)
        removed = Removed(*catalogue.rows(_COUNTS)[0], dry_run=dry_run)  # type: ignore[misc]
        if not dry_run:
            erase(catalogue, catalogue.query("FROM marks"), chosen)
    return removed


def _names(given: Location | Iterable[Location]) -> list[str]:
    return [os.fspath(name) for name in ([given] if isinstance(given, str | os.PathLike) else given)]


def _offer(catalogue: Catalogue, table: str, column: str, values: Sequence[str | None]) -> None:
    catalogue.offer(table, pa.table({column: pa.array(filter(None, values), schemas.TEXT)}))


def _source(corpus: Corpus, name: str) -> Source:
    places = name, os.path.realpath(name), str(settled(Path(name)))
    for source in corpus.settings.sources:
        if name in (source.name, without_secrets(source.location)) or source.location in places:
            return source
    raise unknown("source", name, (source.name for source in corpus.settings.sources))


def _speaker(catalogue: Catalogue, name: str) -> tuple[str | None, str | None]:
    """A known speaker's key, or a guessed one's recording."""
    found = catalogue.rows(_SPEAKERS, name)
    if not found:
        raise unknown("speaker", name, (name for (name,) in catalogue.rows("SELECT speaker FROM speakers LIMIT 5000")))
    if len(found) > 1:
        raise VoxmineError(f"Speaker {name} could be {listed(key for key, _ in found)}. Write the one that you mean.")
    return found[0][0], found[0][1]


def _recording(catalogue: Catalogue, name: str) -> str:
    found = catalogue.rows(
        _RECORDINGS, stored_path(name), stored_path(settled(Path(name))), without_secrets(stored_path(name))
    )
    if len(found) != 1:
        what = f"could be {listed(id_ for (id_,) in found)}" if found else "is not in the corpus"
        raise VoxmineError(f"The recording {name} {what}. Give its id, a clip's id, its path or its URL.")
    return str(found[0][0])
