"""`export`: the driver decides the rows, and workers add audio and features and write the files."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ..corpus import activity, schemas
from ..corpus.attributes import tags_in
from ..corpus.audio import RATE, Span
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import writing
from ..corpus.errors import AudioError, VoxmineError, unknown
from ..corpus.export import AUDIO, CARD, LONGEST_AUDIO, drafting, flac, with_features, write_part
from ..corpus.places import Places
from ..corpus.recordings import Copy, open_recording
from ..corpus.splits import SPLITS, assign_splits
from ..corpus.store import Location, Store
from ..corpus.texts import clip_texts
from ..learning.consensus import GUESSED_SPEAKER, NONE, ORIGIN_NAMES, SPEAKER, Labels
from .card import Contents, Labelled, write_card
from .certificates import certificate_of
from .engine import Engine, Job, run_job
from .evidence import Evidence, attributes_in_use, groups_of
from .problems import Problem, name_problems
from .sets import feature_names, features_table, require_sets
from .sieve import Sieve
from .tallies import model_facts, tally

FORMATS = ("parquet",)
_FILE_SECONDS, _FILE_CELLS = 1800, 25_000_000  # of audio, and of other values, in one file
_COST_A_SECOND, _COST_A_CELL = 1.5e-3, 3e-8
_ROWS = """
SELECT clip_id, recording_id, source, start / 16000 AS start, "end" / 16000 AS "end",
       coalesce(speaker, voice) AS speaker, licence, credit,
       speaker IS NULL AND voice NOT NULL AS speaker_guessed,
       CASE WHEN speaker IS NULL THEN voice_confidence END AS speaker_confidence,
       several AS several_speakers, snr, clipping, bandwidth
FROM clips ORDER BY number
"""


@dataclass(frozen=True)
class Exported:
    folder: str
    splits: dict[str, int]
    problems: list[Problem]

    def __str__(self) -> str:
        splits = ", ".join(f"{clips:,} {name}" for name, clips in self.splits.items())
        return f"{sum(self.splits.values()):,} clips ({splits}) in {self.folder}"


@dataclass(frozen=True)
class _Part:
    name: str
    rows: pa.Table
    places: list[Places]
    copies: dict[str, list[Copy]] | None
    seconds: float


def export(
    corpus: Location,
    out: Location,
    *,
    format: str = "parquet",
    sets: Iterable[str] = (),
    audio: bool = True,
    certified: bool = False,
    min_snr: float | None = None,
    max_clipping: float | None = None,
    min_bandwidth: float | None = None,
    one_speaker: bool = False,
    engine: Engine | None = None,
) -> Exported:
    """Write the data set and its card to `out`, a new folder or an earlier export. Features come only if in `sets`.

    `min_snr` in dB, `max_clipping` as a share, `min_bandwidth` in hertz and `one_speaker` leave clips out.
    """
    if format.lower() not in FORMATS:
        raise unknown("export format", format, FORMATS)
    target, sieve = Store.at(out), Sieve(min_snr, max_clipping, min_bandwidth, one_speaker)
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        if not catalogue.count:
            raise VoxmineError(
                f"{opened} has no clips. Run `voxmine extract`; `voxmine status --problems` says what failed."
            )
        chosen, kept = require_sets(opened, sets), sieve.kept(catalogue)
        with drafting(target) as draft:
            split = assign_splits(catalogue)
            rows = catalogue.query(_ROWS)
            rows = rows.add_column(6, "split", pa.array(SPLITS).take(split))
            rows = rows.add_column(9, "text", clip_texts(catalogue))
            labelled, classes = [], dict[str, Sequence[str]]()
            for attribute in attributes_in_use(catalogue):
                columns, of_attribute = _label_columns(Evidence(catalogue, attribute), certified, kept)
                labelled.append(of_attribute)
                classes |= (
                    {attribute.name: of_attribute.classes} if attribute.kind == "class" and of_attribute.classes else {}
                )
                for name, column in columns.items():
                    rows = rows.append_column(name, column)
            names = _column_names({name: feature_names(opened, name) for name in chosen}, rows.column_names)
            fields = [*rows.schema][:8] + [pa.field("audio", AUDIO)] * audio
            fields += [pa.field(column, pa.float32()) for columns in names.values() for column in columns] + [
                *rows.schema
            ][8:]
            schema = with_features(pa.schema(fields), classes)

            seconds = rows["end"].to_numpy() - rows["start"].to_numpy()
            cost = kept.sum() * len(schema) * _COST_A_CELL + seconds[kept].sum() * _COST_A_SECOND * audio
            places = [Places.of(catalogue, features_table(opened, name)) for name in chosen]
            fill = seconds * audio / _FILE_SECONDS + len(schema) / _FILE_CELLS
            parts = _parts(catalogue, rows, np.where(kept, split, -1), places, fill, audio)
            widths = {name: len(columns) for name, columns in names.items()}
            contents = Contents(*_counts(catalogue, split, kept), widths, labelled, audio, certified, str(sieve))
            target.replace(f"{draft}/{CARD}", write_card(contents).encode())
            work = functools.partial(
                _write, opened.store, target, draft, schema, list(names.values()), opened.settings.extract.channel
            )
            needs = [f"{target}/{draft}/{CARD}", *catalogue.some_files("entries") * audio]
            job = Job("export", max(seconds[kept].sum(), 1e-9), activity.AUDIO, cost, opened, needs)
            problems = sorted(
                itertools.chain(*run_job(engine, job, work, parts, weight=lambda part: part.seconds, alone=True))
            )
    name_problems(problems, "their rows have no audio")
    return Exported(str(target), {name: counts[0] for name, counts in contents.splits.items()}, problems)


def _label_columns(evidence: Evidence, certified: bool, kept: np.ndarray) -> tuple[dict[str, pa.Array], Labelled]:
    attribute, corpus, grown = evidence.attribute, evidence.catalogue.corpus, evidence.grown()
    labels, classes = grown.labels, evidence.vocabulary.classes
    evidence.warn_of_ties(labels)
    certificate, covered = certificate_of(evidence)
    if certified:
        dropped = labels.weak & ~covered
        labels = replace(labels, origins=np.where(dropped, NONE, labels.origins))
    empty, origins = labels.origins == NONE, np.where(labels.origins == GUESSED_SPEAKER, SPEAKER, labels.origins)
    columns = {
        attribute.name: _values(labels, attribute.kind, classes),
        f"{attribute.name}_confidence": pa.array(labels.confidence, mask=empty),
        f"{attribute.name}_origin": pa.array(ORIGIN_NAMES, schemas.TEXT).take(origins),
    }
    if attribute.kind == "number":
        for side, bound in (("low", grown.low), ("high", grown.high)):
            columns[f"{attribute.name}_{side}"] = pa.array(bound, mask=~labels.weak | np.isnan(bound))
    tolerance = (model_facts(corpus, attribute) or {}).get("tolerance")
    return columns, Labelled(attribute, classes, tally(evidence, labels.take(kept)), tolerance, certificate)


def _values(labels: Labels, kind: str, classes: Sequence[str]) -> pa.Array:
    coded = pa.array(labels.values, schemas.TEXT, mask=labels.origins == NONE).dictionary_encode()
    distinct = coded.dictionary.to_pylist()
    if kind == "class":
        return pa.array(map(classes.index, distinct), schemas.WHOLE).take(coded.indices)
    if kind == "tags":
        return pa.array(map(tags_in, distinct), pa.list_(schemas.TEXT)).take(coded.indices)
    return pa.array(map(float, distinct), schemas.REAL).take(coded.indices)


def _column_names(sets: dict[str, list[str]], others: Sequence[str]) -> dict[str, list[str]]:
    """A set whose names are taken already, as GeMAPS's are by eGeMAPS, gets its own name in front of them."""
    if twice := [name for name in others if others.count(name) > 1]:
        raise VoxmineError(f"Two attributes would both have a column {twice[0]}. Rename one.")
    taken, names = set(others), {}
    for name, columns in sets.items():
        names[name] = [f"{name}.{column}" for column in columns] if taken.intersection(columns) else columns
        taken.update(names[name])
    return names


def _parts(
    catalogue: Catalogue, rows: pa.Table, split: np.ndarray, places: list[Places], fill: np.ndarray, audio: bool
) -> Iterator[_Part]:
    """The files. A recording's clips stay in one, so that it is decoded once. `fill` is each clip's share of a file."""
    recording = groups_of(catalogue, "recording_id")
    for index, name in enumerate(SPLITS):
        clips = np.flatnonzero(split == index)
        clips = clips[np.lexsort([rows["start"].to_numpy()[clips], recording[clips]])]
        before = (np.cumsum(fill[clips]) - fill[clips])[recording[clips].searchsorted(recording[clips])]
        files = np.split(clips, np.flatnonzero(np.diff(before.astype(int))) + 1) if len(clips) else []
        for number, members in enumerate(files):
            part, copies = rows.take(members), None
            if audio:
                catalogue.offer("part", part.select(["recording_id"]))
                found = catalogue.rows("SELECT recording_id, copies FROM copies SEMI JOIN part USING (recording_id)")
                copies = {recording_id: [Copy(*copy) for copy in paths] for recording_id, paths in found}
            seconds = float(np.sum(part["end"].to_numpy() - part["start"].to_numpy()))
            yield _Part(
                f"data/{name}-{number:05d}-of-{len(files):05d}.parquet",
                part,
                [p.take(members) for p in places],
                copies,
                seconds,
            )


def _write(
    corpus: Store,
    out: Store,
    draft: str,
    schema: pa.Schema,
    names: list[list[str]],
    channel: int | None,
    batch: Sequence[_Part],
) -> list[Problem]:
    """On a worker."""
    (part,), problems = batch, list[Problem]()
    columns = dict(zip(part.rows.column_names, part.rows.columns, strict=True))
    for places, of_set in zip(part.places, names, strict=True):
        values = np.ascontiguousarray(places.read(corpus, len(of_set)).T)
        columns |= {name: schemas.float_array(column) for name, column in zip(of_set, values, strict=True)}
    audio = None if part.copies is None else _audio(part.rows, part.copies, channel, problems)
    write_part(out, f"{draft}/{part.name}", pa.table(columns), schema, audio)
    return problems


def _audio(
    rows: pa.Table, copies: dict[str, list[Copy]], channel: int | None, problems: list[Problem]
) -> Iterator[dict | None]:
    clips = rows.select(["clip_id", "recording_id", "source", "start", "end"]).to_pylist()
    for recording, group in itertools.groupby(clips, key=lambda clip: clip["recording_id"]):
        members = list(group)
        try:
            with open_recording(
                recording, copies[recording], channel=channel, until=max(c["end"] for c in members)
            ) as audio:
                for clip in members:
                    span = Span(audio.samples, round(clip["start"] * RATE), round(clip["end"] * RATE))
                    if len(span) > LONGEST_AUDIO:
                        problems.append(
                            Problem(clip["source"], "too long", "a clip of over an hour is exported without audio")
                        )
                    yield (
                        {"bytes": flac(span), "path": f"{clip['clip_id']}.flac"} if len(span) <= LONGEST_AUDIO else None
                    )
        except AudioError as error:
            problems.append(Problem(error.item, error.reason, f"exported without audio; {error.detail}"))
            yield from [None] * len(members)


def _counts(
    catalogue: Catalogue, split: np.ndarray, kept: np.ndarray
) -> tuple[dict[str, tuple[int, float, int]], int, int, int, dict[str | None, int]]:
    """The first fields of `Contents`."""
    catalogue.offer("chosen", pa.table({"number": np.flatnonzero(kept), "split": split[kept]}))
    clips = "FROM clips JOIN chosen USING (number)"
    sizes = f'SELECT split, count(*), sum("end" - start) / 16000, count(DISTINCT speaker) {clips} GROUP BY 1 ORDER BY 1'
    unnamed, outlets, guessed = catalogue.rows(
        f"SELECT count(*), count(outlet), count(voice) {clips} WHERE speaker IS NULL OR local"
    )[0]
    licences = dict(catalogue.rows(f"SELECT licence, count(*) {clips} GROUP BY 1 ORDER BY 2 DESC, 1"))
    return {SPLITS[row[0]]: row[1:] for row in catalogue.rows(sizes)}, unnamed, outlets, guessed, licences
