"""`labels import`: a table's rows, matched to recordings, clips or speakers, as votes."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from ..corpus import schemas
from ..corpus.attributes import RESERVED, WELL_KNOWN, Attribute, Vocabulary
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import VoxmineError, listed
from ..corpus.recordings import stored_path
from ..corpus.store import Location
from ..corpus.tables import Table, read_table
from ..corpus.votes import Vote, append_votes
from ..harvest.listing import settled
from .evidence import LATEST, attributes_in_use, declare_all
from .problems import Problem, name_problems
from .queueing import BLANK

log = logging.getLogger(__name__)

Subject = tuple[str | None, int | None, int | None, str | None]  # recording, start, end, speaker
_RATER = "rater"
_ROWS = pa.schema(dict.fromkeys(("path", "name", "clip_id", "speaker"), schemas.TEXT) | {"index": schemas.WHOLE})

# A file is known by its path, else by the name that its source gave it, else by a base name that only it has.
_BY_FILE = r"""
WITH by_name AS (SELECT replace(name, '\', '/') AS name, agreed(recording_id) AS named FROM entries GROUP BY 1),
     by_base AS (SELECT parse_filename(name) AS name, agreed(recording_id) AS based FROM entries GROUP BY 1)
SELECT index, coalesce(c.recording_id, f.recording_id, named, based), c.start, c."end"
FROM wanted w LEFT JOIN clips c USING (clip_id) LEFT JOIN files f USING (path)
     LEFT JOIN by_name n ON n.name = w.name LEFT JOIN by_base b ON b.name = w.name
WHERE c.clip_id IS NOT NULL OR w.clip_id IS NULL
"""
_BY_SPEAKER = """
SELECT index, list(DISTINCT speaker_key ORDER BY speaker_key) FROM wanted w
JOIN (SELECT id AS name, speaker_key FROM speakers UNION SELECT alias, speaker_key FROM aliases) s ON s.name = w.speaker
GROUP BY 1
"""


@dataclass(frozen=True)
class Imported:
    votes: int
    columns: list[str]
    unmatched: list[Problem]

    def __str__(self) -> str:
        return f"{self.votes:,} new votes on {listed(self.columns)}; {len(self.unmatched):,} rows matched nothing"


def import_labels(
    corpus: Location,
    table: Location,
    *,
    attributes: Iterable[str | Attribute] = (),
    columns: Mapping[str, str] | None = None,
    rater: str | None = None,
) -> Imported:
    """Add the labels of a table keyed by `file` or by `speaker`, or the answers in one keyed by `clip_id`.

    Every other column is kept, so it can be declared an attribute later. Naming a `rater` makes the rows answers.
    """
    read, opened = read_table(table, columns), Corpus(corpus)
    with Catalogue(opened) as catalogue:
        declared = declare_all(attributes_in_use(catalogue), attributes)[1]
        declared = declare_all(declared, [key for key in read.columns if key in WELL_KNOWN])[1]
        imported = import_table(catalogue, read, declared, rater)
    if declared != opened.settings.attributes:  # answers to declared attributes need no lease
        with writing(corpus) as opened:
            opened.record(attributes=declared)
    return imported


def import_table(
    catalogue: Catalogue, table: Table, attributes: Sequence[Attribute], rater: str | None = None
) -> Imported:
    keys = [key for key in table.columns if key not in (*RESERVED, _RATER, "path") and any(table.columns[key])]
    if not keys:
        raise VoxmineError(f"{table.path} holds no labels: it has {listed(table.headers.values())}. Fill in a column.")
    in_use = [attribute for attribute in attributes if attribute.key in keys]
    for attribute in in_use:
        values_of(table, Vocabulary(attribute, table.columns[attribute.key]))
    names = {attribute.key for attribute in in_use}
    readings = (f"{table.headers[key]} as {'labels' if key in names else 'labels not in use yet'}" for key in keys)
    log.info("%s: %s rows; read %s", table.path.name, f"{len(table):,}", ", ".join(readings))

    subjects, unmatched = match_rows(catalogue, table)
    answers = bool(rater) or "clip_id" in table.columns
    catalogue.offer_table("questions", "questions", schemas.QUESTIONS)
    asked = {(key, clip): why for key, clip, why in catalogue.rows("SELECT attribute, clip_id, reason FROM questions")}
    cast = set(catalogue.rows(f'SELECT attribute, voter, recording_id, start, "end", speaker, value FROM ({LATEST})'))
    votes = []
    for index, subject in subjects.items():
        voter = (rater or table.cell(_RATER, index) or "someone") if answers else stored_path(table.path)
        for key in keys:
            if (value := table.cell(key, index)) and value != BLANK and (key, voter, *subject, value) not in cast:
                reason = asked.get((key, table.cell("clip_id", index)), table.where(index))
                votes.append(Vote(key, value, "answer" if answers else "imported", voter, reason, *subject))
    append_votes(catalogue.corpus.store, votes)
    return Imported(len(votes), [table.headers[key] for key in keys], unmatched)


def values_of(table: Table, vocabulary: Vocabulary) -> list[str | None]:
    """A column in the vocabulary's spelling. A value that it cannot have is refused, with its first row."""
    spelt: dict[str, str | None] = {}
    column = table.columns[vocabulary.attribute.key]
    for index, text in enumerate(column):
        if text not in spelt:
            spelt[text] = vocabulary.value(text, table.where(index))
    return [spelt[text] for text in column]


def match_rows(catalogue: Catalogue, table: Table) -> tuple[dict[int, Subject], list[Problem]]:
    """What each row is about, by its index; and the rows that match nothing, which are named."""
    rows = []
    for index in range(len(table)):
        path, name = table.file(index), (table.cell("file", index) or "").replace("\\", "/").removeprefix("./")
        rows.append({"index": index, "path": path and stored_path(settled(path)), "name": name})
        rows[-1] |= {"clip_id": table.cell("clip_id", index), "speaker": table.cell("speaker", index)}
    catalogue.offer("wanted", pa.Table.from_pylist(rows, _ROWS))
    subjects: dict[int, Subject] = {}
    key = next(key for key in ("clip_id", "file", "speaker") if key in table.columns)
    if key == "speaker":
        for index, speakers in catalogue.rows(_BY_SPEAKER):
            if len(speakers) > 1:
                raise VoxmineError(
                    f"{table.where(index)}: speaker {table.cell(key, index)} could be {' or '.join(speakers)}. "
                    "Write the one that you mean, or harvest those sources with the same --speakers if they are one."
                )
            subjects[index] = None, None, None, speakers[0]
    else:
        for index, recording, start, end in catalogue.rows(_BY_FILE):
            if recording and start is None:
                start, end = (None if seconds is None else round(seconds * RATE) for seconds in table.span(index))
            if recording:
                subjects[index] = recording, start, end, None
    unmatched = [
        Problem(f"{table.where(index)}: {table.cell(key, index)}", "unmatched", f"the corpus has no such {key}")
        for index in range(len(table))
        if index not in subjects
    ]
    name_problems(unmatched, "they match nothing")
    if not subjects:
        raise VoxmineError(
            f"No row of {table.path} matches a {key} of the corpus. Harvest first, or check its {key} column."
        )
    return dict(sorted(subjects.items())), unmatched
