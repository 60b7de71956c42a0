"""`extract`: plan what is still to be cut and measured, and commit what the workers write."""

import functools
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from ..corpus import schemas
from ..corpus.activity import AUDIO, duration
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import VoxmineError, counted
from ..corpus.recordings import copies_in
from ..corpus.settings import Segment, changed, enhancements
from ..corpus.store import Location, Store
from ..corpus.text import read_bytes, read_toml
from ..features.embedding import Embedder
from ..features.pretrained import DEFAULT_MODEL, find_model
from ..features.sets import STANDARD, declared_set, feature_set
from ..features.speech import check_detector, fetch_detector
from .compacting import compact
from .cutting import DETECTOR, Part
from .embedding import embed_missing
from .engine import SLOWEST_DISK, Culprit, Engine, Job, batch_size, run_job
from .fingerprinting import FINGERPRINTS, fingerprints_table
from .lodging import store_model
from .measuring import Outcome, Recipe, Recording, committed, measure
from .problems import SET_ASIDE, Problem, extract_problems, name_problems
from .reposts import find_reposts
from .sets import BAGS, DEFAULT, WHISPER, SetSpec, codebook_table, features_table, measured_sets

_COST_A_SECOND, _COST_A_FILE = 3e-3, 2e-3  # seconds of one core
_SLOWEST, _LEAST_RATE = 30, 16_000  # times that cost; bytes a second


@dataclass(frozen=True)
class Extracted:
    """`reposts` counts the recordings that are copies of others, in whole or in part."""

    clips: int
    seconds: float
    new_clips: int
    problems: list[Problem]
    reposts: int = 0

    def __str__(self) -> str:
        reposts = f"; reposts in whole or in part: {self.reposts:,}" if self.reposts else ""
        held = f"{counted(self.clips, 'clip')}, {duration(self.seconds)} of speech"
        return f"{held}; {self.new_clips:,} measured now{reposts}"


def extract(
    corpus: Location,
    *,
    sets: Iterable[str | os.PathLike[str]] = (),
    segment: Segment | None = None,
    speech_threshold: float | None = None,
    longest: float | None = None,
    enhance: str | Sequence[str] | None = None,
    descriptors: bool | None = None,
    pitch_range: tuple[float, float] | None = None,
    channel: int | Literal["mix"] | None = None,
    keep_reposts: bool | None = None,
    guess_speakers: bool | None = None,
    speaker_model: str | os.PathLike[str] | None = None,
    encoder: str | os.PathLike[str] | None = None,
    retry: bool = False,
    bags: bool = True,
    engine: Engine | None = None,
) -> Extracted:
    """Cut the recordings into clips, measure them, and find reposts. Only what is missing is done.

    `sets` are added to the corpus's own; each is a name or a `.toml` file. An option left out keeps its recorded value.
    `enhance` is `none`, `denoise` or `separate`, or one of them for each level of noise, from the noisiest.
    `speaker_model` is an ONNX file whose embeddings tell voices apart, or "" for none. `encoder` is the hub name or
    the folder of the model for the set `whisper`, and adds that set. With `retry`, files that were set aside
    for a crash or a hang are tried again. Without `bags`, those of new clips are left to `codebook`.
    """
    with writing(corpus) as opened:
        record_extract(
            opened,
            sets,
            encoder,
            segment=segment,
            speech_threshold=speech_threshold,
            longest=longest,
            enhance=None if enhance is None else enhancements(enhance),
            descriptors=descriptors,
            pitch_range=pitch_range,
            channel=channel,
            keep_reposts=keep_reposts,
            guess_speakers=guess_speakers,
            speaker_model=speaker_model and _store_speaker_model(opened, speaker_model),
        )
        settings = opened.settings.extract
        specs = tuple(SetSpec.of(opened, name) for name in measured_sets(opened))
        for spec in specs:
            spec.resolve()
        fingerprints = None if settings.keep_reposts else fingerprints_table(opened)
        recipe = Recipe(opened.store, specs, settings, opened.cutting, fingerprints)
        if retry:
            opened.replace_table("aside", [])
        outcomes = [_measure_missing(opened, recipe, engine)]
        compact(opened, [*recipe.tables, f"parts/{opened.cutting}", f"clips/{opened.cutting}"], engine)
        compact(opened, [fingerprints_table(opened)], engine, read_whole=True)
        reposts = 0 if settings.keep_reposts else find_reposts(opened, engine)
        if WHISPER in settings.sets:
            with Catalogue(opened) as catalogue:
                outcomes.append(committed(opened, embed_missing(catalogue, engine)))
            compact(opened, [features_table(opened, WHISPER)], engine)
        rows = [problem._asdict() for problem in dict.fromkeys(p for outcome in outcomes for p in outcome.problems)]
        opened.replace_table("problems", opened.store.write_shard("problems", schemas.PROBLEMS, rows))
        with Catalogue(opened) as catalogue:
            problems, extracted = extract_problems(catalogue), catalogue.count
            seconds = catalogue.rows(f'SELECT coalesce(sum("end" - start), 0) / {RATE} FROM clips')[0][0]
    name_problems(problems if any(outcome.shards or outcome.problems for outcome in outcomes) else [])
    if bags and (BAGS in settings.sets or (settings.descriptors and opened.log.shards(codebook_table(opened)))):
        from .bagging import codebook

        codebook(corpus, engine=engine)
    return Extracted(extracted, seconds, max(outcome.clips for outcome in outcomes), problems, reposts)


def _measure_missing(corpus: Corpus, recipe: Recipe, engine: Engine | None) -> Outcome:
    with Catalogue(corpus) as catalogue:
        job, recordings = _plan(catalogue, recipe)
        if job.amount and recipe.settings.segment != "none":
            provide_detector(corpus)
        work, aside = functools.partial(measure, recipe), functools.partial(_set_aside, corpus.store)
        outcomes = run_job(engine, job, work, recordings, weight=lambda each: each.seconds, set_aside=aside)
        return committed(corpus, outcomes)


def record_extract(corpus: Corpus, sets: Iterable[Location], encoder: Location | None, **options: object) -> None:
    """Check the options, and then keep them. A set from a file is copied into `voxmine.toml`."""
    own, names = dict(corpus.settings.sets), list(corpus.settings.extract.sets)
    for name in [sets] if isinstance(sets, str) else [os.fspath(name) for name in sets]:
        if name.lower().endswith(".toml"):
            name, declaration = Path(name).stem, read_toml(name)
            if name.lower() in (*STANDARD, BAGS, WHISPER):
                raise VoxmineError(f"A set of your own cannot be called {name!r}. Rename its file.")
            own[name] = declaration
            declared_set(name, declaration)
        elif name not in own:
            name = name.lower() if name.lower() in (BAGS, WHISPER) else feature_set(name).name
        names.append(name)
    names += [WHISPER] * bool(encoder)
    if set(names) <= {BAGS, WHISPER} and set(names) != {WHISPER}:
        names.append(DEFAULT)
    settings = corpus.settings.extract
    if options["channel"] == "mix":
        settings, options["channel"] = msgspec.structs.replace(settings, channel=None), None
    if options["speaker_model"] == "":
        settings, options["speaker_model"] = msgspec.structs.replace(settings, speaker_model=None), None
    settings = changed(settings, sets=list(dict.fromkeys(names)), **options)
    feature_set("gemaps", settings.pitch_range)
    if BAGS in settings.sets and not settings.descriptors:
        raise VoxmineError("Bags are made from stored descriptors. Give --descriptors, or leave out the set bags.")
    if encoder or (WHISPER in names and not settings.encoder):
        settings = changed(settings, encoder=store_model(corpus.store, find_model(encoder or DEFAULT_MODEL)))
    corpus.record(extract=settings, sets=own)


def _store_speaker_model(corpus: Corpus, file: str | os.PathLike[str]) -> str:
    """Check the model, and copy it to where workers can read it."""
    Embedder(model := read_bytes(file))
    corpus.store.replace(name := f"models/speakers-{hashlib.sha256(model).hexdigest()[:12]}.onnx", model)
    return name


def fetch_models(*, encoder: Location | None = None) -> Path:
    """For a machine without a network: fetch the speech detector, or else an `encoder`, and return its folder."""
    if encoder:
        return find_model(encoder)
    path = fetch_detector()
    check_detector(path.read_bytes(), str(path))
    return path.parent


def provide_detector(corpus: Corpus) -> None:
    if not corpus.store.exists(DETECTOR):
        path = fetch_detector()
        corpus.store.replace(DETECTOR, check_detector(path.read_bytes(), str(path)))


def _plan(catalogue: Catalogue, recipe: Recipe) -> tuple[Job, Iterator[Recording]]:
    """The recordings that have a part to cut, a clip that some table lacks, or clips but no fingerprint."""
    tables = [f"done{number}" for number in range(len(recipe.tables))]
    for name, table in zip(tables, recipe.tables, strict=True):
        catalogue.offer_table(name, table, schemas.MEASURED)
    lacking = " OR ".join(f"clip_id NOT IN (SELECT clip_id FROM {name})" for name in tables) or "false"
    catalogue.offer_table("fingerprints", fingerprints_table(catalogue.corpus), FINGERPRINTS)
    fingerprinted = "recording_id IN (SELECT recording_id FROM fingerprints)" if recipe.fingerprints else "true"
    catalogue.rows(f"""
        CREATE TABLE todo AS SELECT recording_id, copies, position, parts, clips, {fingerprinted} AS fingerprinted,
            greatest(claimed_seconds, listed, cut, 0.1) AS seconds FROM
            (SELECT recording_id, list(DISTINCT (part_id, nullif(start, 0), "end", named)) AS parts,
                    sum(least("end", claimed_seconds) - coalesce(start, 0)) FILTER (start > 0 OR "end" > 0) AS listed
             FROM (SELECT *, bool_or(alias NOT NULL OR several) OVER (PARTITION BY part_id) AS named
                   FROM entries ANTI JOIN parts USING (part_id) WHERE current) GROUP BY 1)
        FULL JOIN
            (SELECT recording_id, list((clip_id, start, "end") ORDER BY number) AS clips,
                    sum("end" - start) / {RATE} AS cut
             FROM clips WHERE {lacking} GROUP BY 1) USING (recording_id)
        FULL JOIN (SELECT DISTINCT recording_id FROM cut WHERE NOT ({fingerprinted})) USING (recording_id)
        JOIN copies USING (recording_id) ANTI JOIN aside USING (recording_id)""")
    count, seconds = catalogue.rows("SELECT count(*), coalesce(sum(seconds), 0) FROM todo")[0]
    needs = catalogue.some_files("entries SEMI JOIN todo USING (recording_id)")
    job = Job(
        "extract", seconds, AUDIO, seconds * _COST_A_SECOND + count * _COST_A_FILE, catalogue.corpus, needs, _patience
    )
    joins = " ".join(
        f"LEFT JOIN (SELECT recording_id, list(clip_id) AS {name} FROM {name} SEMI JOIN todo USING (recording_id) "
        "GROUP BY 1) USING (recording_id)"
        for name in tables
    )

    def recordings() -> Iterator[Recording]:
        # Recordings that fill a batch go first, the longest of them foremost, so that none holds up the end.
        rows = catalogue.stream(f"""
            SELECT recording_id, copies, seconds, parts, clips, {", ".join(["fingerprinted", *tables])}
            FROM todo {joins} ORDER BY greatest(seconds, {batch_size(job)}) DESC, position""")
        for recording, copies, length, parts, clips, fingerprinted, *done in rows:
            in_order = sorted((Part(*part) for part in parts or []), key=lambda part: (part.start or 0, part.id))
            held = {table: ids or [] for table, ids in zip(recipe.tables, done, strict=True)}
            yield Recording(recording, copies_in(copies), length, in_order, clips or [], held, fingerprinted)

    return job, recordings()


def _patience(recording: Recording) -> float:
    """A header may claim too little, so the length that the file's size allows counts too."""
    size = recording.copies[0].size
    return _SLOWEST * _COST_A_SECOND * max(recording.seconds, size / _LEAST_RATE) + size / SLOWEST_DISK


def _set_aside(store: Store, recording: Recording, culprit: Culprit) -> Outcome:
    problem = Problem(recording.copies[0].path, culprit.reason, f"{culprit.detail}; {SET_ASIDE}")
    return Outcome(store.write_shard("aside", schemas.ASIDE, [problem._asdict() | {"recording_id": recording.id}]))
