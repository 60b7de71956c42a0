"""`labels import`: a table's rows, matched to recordings, clips or speakers, as votes."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.attributes import RESERVED, WELL_KNOWN, Attribute, Vocabulary
from ..corpus.audio import OVERSHOOT, RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading, writing
from ..corpus.errors import VoxmineError, listed
from ..corpus.recordings import AUDIO_SUFFIXES, stored_path
from ..corpus.store import Location
from ..corpus.tables import Table, read_table
from ..corpus.votes import Vote, append_votes
from ..harvest.listing import settled
from .evidence import Evidence, attributes_in_use, declare_all
from .problems import Problem, name_problems

log = logging.getLogger(__name__)

BLANK = "?"  # a cell that wants an answer
_RATER = "rater"
_WANTED = pa.schema(
    dict.fromkeys(("index", "start", "end"), schemas.WHOLE) | dict.fromkeys(("name", "path"), schemas.TEXT)
)
# Why each clip was asked. An audit's question outranks another, and its reason sorts first.
_ASKED = """
SELECT attribute, clip_id, min(reason) FROM (
    SELECT attribute, clip_id, reason FROM questions
    UNION SELECT attribute, clip_id, reason FROM votes JOIN clips USING (recording_id, start, "end")
    WHERE kind = 'answer'
) GROUP BY ALL
"""
_MATCHES = {
    "clip_id": """
        SELECT index, recording_id, c.start, c."end", NULL::TEXT AS speaker
        FROM wanted JOIN (SELECT DISTINCT * EXCLUDE (number) FROM heard) c ON clip_id = name""",
    # A file is known by its path, else by the name that its source gave it, else by a base name that only it has.
    "file": rf"""
        WITH lost AS (SELECT name FROM wanted ANTI JOIN files USING (path)),
             names AS (SELECT replace(name, '\', '/') AS name, recording_id, 0 AS rank FROM entries WHERE current
                       UNION ALL SELECT parse_filename(name), recording_id, 1 FROM entries WHERE current),
             named AS (SELECT name, agreed(recording_id) AS named FROM names SEMI JOIN lost USING (name)
                       GROUP BY name, rank QUALIFY rank = min(rank) OVER (PARTITION BY name))
        SELECT index, coalesce(recording_id, named) AS recording_id, start, "end", NULL::TEXT AS speaker
        FROM wanted LEFT JOIN files USING (path) LEFT JOIN named USING (name)
        LEFT JOIN (SELECT recording_id AS whole, max(seconds) AS seconds FROM parts WHERE part_id LIKE '%::' GROUP BY 1)
               ON whole = coalesce(recording_id, named)
        WHERE coalesce(recording_id, named) IS NOT NULL
              AND coalesce(coalesce(start, 0) / {RATE} < seconds AND coalesce("end", 0) / {RATE} - {OVERSHOOT}
                           <= seconds, true)""",
    "speaker": """
        SELECT index, NULL::TEXT AS recording_id, start, "end", speaker_key AS speaker FROM wanted
        JOIN (SELECT id AS name, speaker_key FROM speakers UNION FROM aliases) USING (name)""",
}


@dataclass(frozen=True)
class Imported:
    votes: int
    columns: list[str]
    unmatched: list[Problem]

    def __str__(self) -> str:
        return f"{self.votes:,} new votes on {listed(self.columns)}; {len(self.unmatched):,} rows matched nothing"


@rereading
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
    A `.json` file is an export of Label Studio.
    """
    if Path(table).suffix.lower() == ".json":
        from .label_studio import read_answers

        read = read_answers(Path(table))
    else:
        read = read_table(table, columns)
    opened = Corpus(corpus)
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
    keys = [key for key in table.columns if key not in (*RESERVED, _RATER) and any(table.columns[key])]
    if not keys:
        raise VoxmineError(f"{table.path} holds no labels: it has {listed(table.headers.values())}. Fill in a column.")
    in_use = [attribute for attribute in attributes if attribute.key in keys]
    spelt = {a.key: values_of(table, Vocabulary(a, table.columns[a.key])) for a in in_use}
    _check_keys(table, keys)
    readings = (f"{table.headers[key]} as {'labels' if key in spelt else 'labels not in use yet'}" for key in keys)
    log.info("%s: %s rows; read %s", table.path.name, f"{len(table):,}", ", ".join(readings))

    subjects, unmatched = match_rows(catalogue, table)
    answers = bool(rater) or "clip_id" in table.columns
    catalogue.offer_table("questions", "questions", schemas.QUESTIONS)
    asked = {(key, clip): why for key, clip, why in catalogue.rows(_ASKED)}
    cast = set(catalogue.rows('SELECT attribute, voter, recording_id, start, "end", speaker, value FROM latest'))
    votes = []
    for index, *subject in zip(*(column.to_pylist() for column in subjects.columns), strict=True):
        voter = (answers and (rater or table.cell(_RATER, index))) or stored_path(table.path)
        for key in (key for key in keys if table.cell(key, index) not in (None, BLANK)):
            value = None if answers and key in spelt and spelt[key][index] is None else table.cell(key, index)
            if (key, voter, *subject, value) not in cast:
                reason = asked.get((key, table.cell("clip_id", index)), table.where(index))
                votes.append(Vote(key, value, "answer" if answers else "imported", voter, reason, *subject))
    known = {a: Evidence(catalogue, a).vocabulary.classes for a in in_use if a.kind != "number"}
    append_votes(catalogue.corpus.store, votes)
    for attribute, classes in known.items():
        seen = {name.casefold() for name in classes}
        new = [
            name for name in Vocabulary(attribute, table.columns[attribute.key]).classes if name.casefold() not in seen
        ]
        if classes and new:
            log.warning(
                "%s has new classes of %s: %s. If one is a typo, mend it and import again.",
                table.path.name,
                attribute.name,
                listed(new),
            )
    return Imported(len(votes), [table.headers[key] for key in keys], unmatched)


def _check_keys(table: Table, keys: Sequence[str]) -> None:
    """A table about files that was taken for one about speakers would label all their other clips."""
    for key in keys if not {"file", "clip_id"} & table.columns.keys() else ():
        if any(Path(cell).suffix.lower() in AUDIO_SUFFIXES for cell in table.columns[key][:100]):
            raise VoxmineError(
                f"{table.path.name} has no column named file, but {table.headers[key]} names audio files. "
                f"Say so with --column file={key}."
            )


def values_of(table: Table, vocabulary: Vocabulary) -> list[str | None]:
    """A column in the vocabulary's spelling. A value that it cannot have is refused, with its first row."""
    spelt: dict[str, str | None] = {}
    column = table.columns[vocabulary.attribute.key]
    for index, text in enumerate(column):
        if text not in spelt:
            spelt[text] = vocabulary.value(text, table.where(index))
    return [spelt[text] for text in column]


def match_rows(catalogue: Catalogue, table: Table) -> tuple[pa.Table, list[Problem]]:
    """The `index` and subject of each row that is about something in the corpus; and the others, which are named."""
    key = next(key for key in ("clip_id", "file", "speaker") if key in table.columns)
    parts = (_wanted(table, key, range(len(table))[first : first + 50_000]) for first in range(0, len(table), 50_000))
    catalogue.offer("wanted", pa.Table.from_batches(parts, _WANTED))
    subjects = catalogue.query(_MATCHES[key] + " ORDER BY index")
    indices = subjects["index"].to_numpy()
    for index in indices[1:][np.diff(indices) == 0][:1]:
        raise VoxmineError(
            f"{table.where(index)}: speaker {table.cell(key, index)} could be "
            f"{' or '.join(sorted(subjects['speaker'].filter(indices == index).to_pylist()))}. "
            "Write the one that you mean, or harvest those sources with the same --speakers if they are one."
        )
    what = key + (
        ", or no such span of it in seconds" if key == "file" and {"start", "end"} & table.columns.keys() else ""
    )
    if not len(subjects):
        first = f", such as {table.cell(key, 0)}" if len(table) else ""
        raise VoxmineError(
            f"Nothing in {table.path} matches{first}: the corpus has no such {what}. Harvest first, or mend it."
        )
    unmatched = [
        Problem(f"{table.where(index)}: {table.cell(key, index)}", "unmatched", f"the corpus has no such {what}")
        for index in np.setdiff1d(np.arange(len(table)), indices, assume_unique=True)
    ]
    name_problems(unmatched, "they match nothing")
    return subjects, unmatched


def _wanted(table: Table, key: str, indices: range) -> pa.RecordBatch:
    rows: list[dict[str, object]] = [{"index": index, "name": table.cell(key, index)} for index in indices]
    for index, row in zip(indices, rows, strict=True) if key == "file" else ():
        if path := table.file(index):
            start, end = (None if seconds is None else round(seconds * RATE) for seconds in table.span(index))
            name = table.columns[key][index].replace("\\", "/").removeprefix("./")
            row |= {"name": name, "path": stored_path(settled(path)), "start": start, "end": end}
    return pa.RecordBatch.from_pylist(rows, _WANTED)
