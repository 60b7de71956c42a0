"""An export's rows, as a table of the catalogue: a clip, a recording or a speaker each, perhaps under pseudonyms."""

import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.attributes import Attribute, column_key
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.errors import VoxmineError, unknown
from ..corpus.splits import SPLITS
from ..corpus.texts import make_texts
from ..harvest.mining import fields_in
from ..learning.consensus import EXPORTED_ORIGINS, NONE, Labels

UNITS = ("clip", "recording", "speaker")
KEY = "pseudonyms.key"
_NAMING = ("source", "start", "end", "credit", "text", "text_origin")  # columns that lead back to the audio
_IDS = ("clip_id", "recording_id", "speaker")

_CLIPS = f"""
CREATE VIEW described AS
SELECT number, "end" - start AS samples, clip_id, recording_id, source,
       start / {RATE} AS start, "end" / {RATE} AS "end",
       coalesce(speaker, voice) AS speaker, split, licence, credit, text, text_origin,
       speaker IS NULL AND voice NOT NULL AS speaker_guessed,
       CASE WHEN speaker IS NULL THEN voice_confidence END AS speaker_confidence,
       several AS several_speakers, snr, clipping, bandwidth{{altered}}
FROM clips JOIN chosen USING (number) LEFT JOIN texts USING (clip_id)
LEFT JOIN (SELECT clip_id, altered FROM screened) USING (clip_id)
"""
# A pause is the gap before a clip. Reposted clips are speech too, and a speaker's pauses lie within their turns.
_PAUSES = f"""
CREATE TABLE gaps AS
SELECT clip_id, CASE WHEN $1 OR lag(who) OVER before IS NOT DISTINCT FROM who THEN
       nullif(greatest(start - max("end") OVER (before ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0), 0)
       / {RATE} END AS pause
FROM (SELECT DISTINCT clip_id, c.recording_id, c.start, c."end", coalesce(k.speaker, k.voice) AS who
      FROM cut c SEMI JOIN (FROM entries WHERE current) USING (part_id) LEFT JOIN clips k USING (clip_id))
WINDOW before AS (PARTITION BY recording_id ORDER BY start, "end")
"""
_SUMMARY = f"""
any_value(split) AS split, agreed(coalesce(licence, '')).nullif('') AS licence,
string_agg(DISTINCT credit, '; ' ORDER BY credit) AS credit, count(*) AS clips, sum(samples) / {RATE} AS speech_seconds,
count(pause) AS pauses, avg(pause) AS pause_mean, median(pause) AS pause_median, stddev_pop(pause) AS pause_deviation,
max(pause) AS pause_longest, coalesce(sum(pause), 0) / (coalesce(sum(pause), 0) + speech_seconds) AS pause_share,
60 * pauses * (1 - pause_share) / speech_seconds AS pauses_a_minute, median(snr) AS snr, avg(clipping) AS clipping,
median(bandwidth) AS bandwidth
"""
_HEADS = {
    "recording": "recording_id, arg_min(source, number) AS source, agreed(coalesce(speaker, '')).nullif('') AS speaker",
    "speaker": "speaker, bool_or(speaker_guessed) AS speaker_guessed, count(DISTINCT recording_id) AS recordings",
}
# A group's class is the one that most of its speech has, and a tie stays empty. Its origin is the weakest behind it.
_CLASS = """
SELECT row_no, value, sum(samples * confidence) / sum(sum(samples)) OVER (PARTITION BY row_no) AS confidence,
       max(origin) AS origin FROM {0} JOIN members USING (number) GROUP BY row_no, value
QUALIFY count(*) OVER (PARTITION BY row_no ORDER BY sum(samples) DESC) = 1
"""
_NUMBER = """
SELECT row_no, round(weighted_avg(value, samples), 9) AS value,
       round(weighted_avg(confidence, samples), 9) AS confidence,
       max(origin) AS origin FROM {0} JOIN members USING (number) GROUP BY row_no
"""


@dataclass(frozen=True)
class Shape:
    """What a row is, and which of the sources' `metadata` it has."""

    per: str = "clip"
    metadata: Sequence[str] = ()
    anonymous: bool = False

    def __post_init__(self) -> None:
        if self.per not in UNITS:
            raise unknown("unit of a row", self.per, UNITS)
        if self.anonymous and self.metadata:
            raise VoxmineError("Metadata can name people, so an anonymous export has none. Leave out --metadata.")


def store_labels(catalogue: Catalogue, attribute: Attribute, labels: Labels, low: np.ndarray, high: np.ndarray) -> None:
    clips = np.flatnonzero(labels.origins != NONE)
    columns = {"number": clips, "value": pa.array(labels.values[clips], schemas.TEXT)}
    columns |= {"confidence": labels.confidence[clips], "origin": labels.origins[clips]}
    columns |= {side: pa.array(bound[clips], from_pandas=True) for side, bound in (("low", low), ("high", high))}
    catalogue.offer("given", pa.table(columns))
    value = "value::DOUBLE" if attribute.kind == "number" else "value"
    catalogue.rows(f"CREATE TABLE {_table(attribute)} AS SELECT * REPLACE ({value} AS value) FROM given")
    catalogue.withdraw("given")


def _table(attribute: Attribute) -> str:
    return f"labels_{schemas.digest(attribute.key)}"


def make_rows(
    catalogue: Catalogue, shape: Shape, split: np.ndarray, kept: np.ndarray, attributes: Iterable[Attribute]
) -> None:
    """The view `exported`, whose rows each have a `row_no`; and the table `members`, with each clip's `row_no`."""
    catalogue.offer("chosen", pa.table({"number": np.flatnonzero(kept), "split": pa.array(SPLITS).take(split[kept])}))
    make_texts(catalogue)
    screened = bool(catalogue.corpus.log.shards("screened"))
    catalogue.rows(_CLIPS.format(altered=", altered" * screened))
    key = {"clip": "number", "recording": "recording_id", "speaker": "speaker"}[shape.per]
    catalogue.rows(f"""
        CREATE TABLE members AS SELECT number, samples, min(number) OVER (PARTITION BY {key}) AS row_no
        FROM described WHERE {key} NOT NULL""")
    if not catalogue.rows("SELECT count(*) FROM members")[0][0]:
        raise VoxmineError("No clip has a speaker, so there is no row for one. Use --per recording.")
    base = "SELECT number AS row_no, * EXCLUDE (number, samples) FROM described"
    if shape.per != "clip":
        catalogue.rows(_PAUSES, shape.per == "recording")
        summary = _SUMMARY + ", weighted_avg(altered, samples) AS altered" * screened
        base = f"""SELECT min(number) AS row_no, {_HEADS[shape.per]}, {summary} FROM described
                   LEFT JOIN gaps USING (clip_id) WHERE {key} NOT NULL GROUP BY {key}"""
    names = catalogue.query(f"FROM ({base}) LIMIT 0").column_names
    columns = _anonymous(catalogue, names) if shape.anonymous else {name: f'base."{name}"' for name in names}
    joins = [_metadata(catalogue, shape.metadata, columns)] if shape.metadata else []
    joins += [_labels(attribute, shape.per, columns) for attribute in attributes]
    chosen = ", ".join(f"{sql} AS {_quoted(name)}" for name, sql in columns.items())
    catalogue.rows(f"CREATE VIEW exported AS SELECT {chosen} FROM ({base}) base {' '.join(joins)}")


def _quoted(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, 2 * mark) + mark


def _add(columns: dict[str, str], name: str, sql: str) -> None:
    if name.casefold() in map(str.casefold, columns):
        raise VoxmineError(f"The export would have two columns named {name}. Leave one out, or rename the attribute.")
    columns[name] = sql


def _anonymous(catalogue: Catalogue, names: Sequence[str]) -> dict[str, str]:
    """An id hashes the audio, so anyone who has that could find its row. The key stays in the corpus."""
    store = catalogue.corpus.store
    if not store.exists(KEY):
        store.replace(KEY, secrets.token_hex(32).encode())
    key = schemas.digest(store.read(KEY).hex(), length=64)
    columns = {}
    for name in names:
        if name == "end":
            columns["duration"] = 'round(base."end" - base.start, 1)'
        elif name not in _NAMING:
            columns[name] = f"sha256('{key}{name}' || base.{name})[:32]" if name in _IDS else f"base.{name}"
    return columns


def _metadata(catalogue: Catalogue, names: Sequence[str], columns: dict[str, str]) -> str:
    """Where a row's sources disagree, the value is left out."""
    present, values = fields_in(catalogue), []
    for number, key in enumerate(dict.fromkeys(map(column_key, names))):
        if key not in present:
            raise unknown("metadata", key, sorted(present) or ["the sources have none"])
        values.append(f"agreed(metadata[{_quoted(key, chr(39))}]) AS field{number}")
        _add(columns, key, f"stated.field{number}")
    return f"""LEFT JOIN (SELECT row_no, {", ".join(values)} FROM members JOIN clips USING (number)
               JOIN cut USING (clip_id) JOIN entries USING (part_id) WHERE current GROUP BY row_no
               ) stated USING (row_no)"""


def _labels(attribute: Attribute, per: str, columns: dict[str, str]) -> str:
    table, numeric = _table(attribute), attribute.kind == "number"
    tags = f"CASE WHEN {table}.value = 'none' THEN [] ELSE string_split({table}.value, ';') END"
    _add(columns, attribute.name, tags if attribute.kind == "tags" else f"{table}.value")
    _add(columns, f"{attribute.name}_confidence", f"{table}.confidence")
    _add(columns, f"{attribute.name}_origin", f"{EXPORTED_ORIGINS[1:].tolist()}[{table}.origin]")
    if per != "clip":
        return f"LEFT JOIN ({(_NUMBER if numeric else _CLASS).format(table)}) {table} USING (row_no)"
    for side in ("low", "high") * numeric:
        _add(columns, f"{attribute.name}_{side}", f"{table}.{side}")
    return f"LEFT JOIN (SELECT number AS row_no, * FROM {table}) {table} USING (row_no)"
