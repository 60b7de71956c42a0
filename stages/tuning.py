"""`tune`: let the model's confidence in held-out answers choose how audio is cleaned and cut before it is measured."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from ..corpus.attributes import Attribute
from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import writing
from ..corpus.places import Places
from ..corpus.printing import aligned
from ..corpus.settings import NOISE_LEVELS, Extract, enhancements
from ..corpus.store import Location, Store
from ..features.cutting import LONGEST
from ..features.enhancing import METHODS, noise_level
from ..learning.contest import mean_gain, surety
from ..learning.decoding import as_columns
from ..learning.model import INFORMED
from ..learning.standin import GaussianProcess
from .applying import Gauge
from .conditions import Condition
from .copying import Copies, measure_copies
from .engine import Engine
from .extracting import provide_detector
from .feeding import Reader, features_for
from .improving import LEAST_LABELS, Grounds
from .recutting import Cut, recut
from .renewing import renew
from .sets import features_table
from .studying import MOST_CLIPS, Study, run_tasks
from .versions import keep_version
from .visiting import plan_visits, run_visits

_THRESHOLDS, _LENGTHS = (0.2, 0.5, 0.8), (3.0, 6.0, 20.0)
_MOST_RECUT = 1000  # labelled clips
_COST_A_CLIP = 3e-3  # seconds to test one choice
_LEVELS = [
    f"under {NOISE_LEVELS[0]} dB",
    *(f"{a} to {b} dB" for a, b in itertools.pairwise(NOISE_LEVELS)),
    f"over {NOISE_LEVELS[-1]} dB",
]
_PARTS = f"""
SELECT clip_id, CASE WHEN $1 = 'vad' OR ($1 = 'auto' AND seconds * {RATE} > {LONGEST}) THEN
       (round(coalesce(e.start, 0) * {RATE})::BIGINT, round((coalesce(e.start, 0) + seconds) * {RATE})::BIGINT) END
FROM clips SEMI JOIN tuned USING (number) JOIN cut USING (clip_id) JOIN parts USING (part_id)
JOIN entries e USING (part_id)
"""


@dataclass(frozen=True)
class Choice:
    """One that was tried on so many labelled `clips`. `gain` is in the logarithm of the chance that the model gives
    the true answer, as a mean over all labelled clips, with its standard `error`."""

    name: str
    clips: int
    gain: float
    error: float
    taken: bool


@dataclass(frozen=True)
class Tuning:
    choices: list[Choice]
    notes: list[str]
    enhance: tuple[str, ...]
    speech_threshold: float
    longest: float
    changed: bool

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        rows = [
            (
                each.name,
                f"{each.clips:,}",
                f"{100 * np.expm1(each.gain):+.1f} ± {100 * each.error:.1f}",
                "taken" * each.taken,
            )
            for each in self.choices
        ]
        options = f"--enhance {','.join(self.enhance) or 'none'} --speech-threshold {self.speech_threshold:g}"
        options += f" --longest {self.longest:g}"
        table = [aligned([("", "clips", "confidence in the truth, %", ""), *rows])] * bool(rows)
        return "\n".join([*table, *self.notes, f"{'Now in force' if self.changed else 'Best'}: {options}"])


def tune(
    corpus: Location,
    *,
    attributes: Iterable[str | Attribute] = (),
    dry_run: bool = False,
    seed: int = 0,
    engine: Engine | None = None,
) -> Tuning:
    """Choose noise reduction or separation for each level of noise, the detector's threshold and the longest clip.

    A choice is taken only if `grow`'s own model becomes clearly surer of the true answers of speakers that it has not
    heard. Unless this is a `dry_run`, it is then recorded, and the corpus is measured and grown again.
    """
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        grounds, before = (
            Grounds.of(catalogue, attributes, seed, changing=not dry_run, least_speakers=3),
            opened.settings.extract,
        )
        study = grounds.study.part(np.ones(len(grounds.study.clips), bool), grounds.sought)
        settings, cleaning = _choose_enhancement(study, before, engine)
        settings, cutting = _choose_cut(study, settings, engine)
        if changed := settings != before and not dry_run:
            keep_version(catalogue)
            opened.record(extract=settings)
    if changed:
        renew(corpus, engine)
    notes = [f"No level of noise has {LEAST_LABELS} labelled clips, so none is tuned."] * (not cleaning)
    notes += [f"Under {LEAST_LABELS} labelled clips were cut at pauses, so cutting is not tuned."] * (not cutting)
    return Tuning(cleaning + cutting, notes, settings.enhance, settings.speech_threshold, settings.longest, changed)


def _sureties(studies: Sequence[tuple[Study, Reader, np.ndarray]], engine: Engine | None) -> list[np.ndarray]:
    """For each study, of each of its clips, as a mean over its labels. What is read are the given clips."""
    tasks = [[study.task(GaussianProcess(), read, clips, study.folds)] for study, read, clips in studies]
    costs, found = [len(clips) * _COST_A_CLIP for _, _, clips in studies], []
    outcomes = run_tasks(engine, "tune", studies[0][0].catalogue.corpus, tasks, costs)
    for (study, _, _), outcome in zip(studies, outcomes, strict=True):
        every = np.zeros((len(study.subjects), len(study.clips)))
        for own, subject in zip(every, study.subjects, strict=True):
            scores = as_columns(subject.target, [outcome.scores[target] for target in subject.targets])
            if len(rows := np.flatnonzero(pd.notna(subject.values) & ~np.isnan(scores).any(axis=1))):
                own[rows] = surety(subject.target, scores[rows], subject.values[rows].tolist())
        found.append(every.sum(axis=0) / np.maximum(sum(pd.notna(each.values) for each in study.subjects), 1))
    return found


def _best(
    names: Sequence[str], clips: Sequence[int], found: Sequence[np.ndarray], groups: np.ndarray
) -> tuple[int, list[Choice]]:
    """`found` begins with what is in force. Returns the place of the one to take among them."""
    gains = [mean_gain(each - found[0], groups) for each in found[1:]]
    best = int(np.argmax([0, *(gain if gain > INFORMED * error else -1 for gain, error in gains)]))
    return best, [
        Choice(*each[:2], *each[2], place == best)
        for place, each in enumerate(zip(names, clips, gains, strict=True), 1)
    ]


def _choose_enhancement(study: Study, settings: Extract, engine: Engine | None) -> tuple[Extract, list[Choice]]:
    """Level by level from the noisiest, each method for that level, and for all up to it."""
    catalogue, layout, clips = study.catalogue, study.layout, study.heard_by(None)
    snr = catalogue.query("SELECT snr FROM clips ORDER BY number")[0].to_numpy()[clips]
    levels, choices = np.array([noise_level(each) for each in snr]), list[Choice]()
    policy: tuple[str, ...] = settings.enhance or ("none",) * len(_LEVELS)
    counts = np.bincount(levels[: len(study.clips)], minlength=len(_LEVELS))
    if not len(tuned := np.flatnonzero(counts >= LEAST_LABELS)):
        return settings, []
    conditions = {method: Condition(enhance=(method,)) for method in METHODS}
    wanted = {conditions[m]: clips[(levels <= tuned[-1]) & (np.take(policy, levels) != m)] for m in METHODS}
    measure_copies(catalogue, copies := Copies("tune", wanted, layout.sets), engine)
    first, tables = np.take(policy, levels), [features_table(catalogue.corpus, name) for name in layout.sets]
    others = {m: [copies.places(catalogue, conditions[m], table).take(clips) for table in tables] for m in METHODS}

    def reader(methods: Sequence[str]) -> tuple[Study, Reader, np.ndarray]:
        places, chosen = [each.take(clips) for each in layout.places], np.take(methods, levels)
        for method, of_method in others.items():
            places = [
                a.where((chosen != method) | (chosen == first) | ~b.present, b)
                for a, b in zip(places, of_method, strict=True)
            ]
        return study, functools.partial(features_for, GaussianProcess(), layout.store, places, layout.widths), clips

    (current,) = _sureties([reader(policy)], engine)
    for level in tuned.tolist():
        tried = dict[tuple[str, ...], tuple[str, int]]()
        for method, lowest in itertools.product(METHODS, (level, 0)):
            if (methods := (*policy[:lowest], *[method] * (level + 1 - lowest), *policy[level + 1 :])) != policy:
                name = f"{method}, {_LEVELS[level]}" + " and noisier" * (lowest < level)
                if lowest == level or counts[:level].any():
                    tried.setdefault(methods, (name, int(counts[lowest : level + 1].sum())))
        found = [current, *_sureties(list(map(reader, tried)), engine)]
        best, made = _best(*zip(*tried.values(), strict=True), found, study.groups)  # type: ignore[call-arg, arg-type]
        policy, current, choices = [policy, *tried][best], found[best], choices + made
    return msgspec.structs.replace(settings, enhance=tuple(enhancements(policy))), choices


def _choose_cut(study: Study, settings: Extract, engine: Engine | None) -> tuple[Extract, list[Choice]]:
    """An answer is judged on the clips that would take it over, by their lengths; with none, the model is blind."""
    catalogue, drawn = study.catalogue, np.random.default_rng(study.seed).permutation(len(study.clips)) < _MOST_RECUT
    study = study.part(drawn, study.subjects)
    catalogue.offer("tuned", pa.table({"number": study.clips}))
    parts = dict(catalogue.rows(_PARTS, settings.segment))
    if (count := sum(map(bool, parts.values()))) < LEAST_LABELS:
        return settings, []
    provide_detector(catalogue.corpus)
    cuts: list[Cut] = list(
        dict.fromkeys([(settings.speech_threshold, settings.longest), *itertools.product(_THRESHOLDS, _LENGTHS)])
    )
    job, visits = plan_visits(catalogue, "recut", "number IN (FROM tuned)", 0.03)
    work = functools.partial(recut, Gauge.of(catalogue.corpus, study.layout.sets), settings, cuts, parts)
    done = [each for each in run_visits(engine, job, work, visits) if each.shards]
    rows, studies, weights = pd.Index(catalogue.ids.take(study.clips)), [], []
    for cut in cuts:
        found = [
            (rows.get_loc(each.pieces[row][0]), each.pieces[row][1], shard, row)
            for shard, each in enumerate(done)
            for row in each.rows[cut]
        ]
        owners, lengths, shard, row = np.array(sorted(found), int).reshape(-1, 4)[:: len(found) // MOST_CLIPS + 1].T
        places = Places(tuple(each.shards[0] for each in done), shard, row)
        read = functools.partial(_split, study.layout.store, places, study.layout.widths)
        studies.append((study.part(owners, study.subjects), read, study.clips[owners]))
        weights.append((owners, lengths))
    if not len(weights[0][0]):
        return settings, []
    found_by_cut = [
        np.bincount(owners, each * lengths, len(rows)) / np.maximum(np.bincount(owners, lengths, len(rows)), 1)
        for (owners, lengths), each in zip(weights, _sureties(studies, engine), strict=True)
    ]
    names = [f"threshold {threshold:g}, up to {longest:g} s" for threshold, longest in cuts[1:]]
    best, choices = _best(names, [count] * len(names), found_by_cut, study.groups)
    return msgspec.structs.replace(settings, speech_threshold=cuts[best][0], longest=cuts[best][1]), choices


def _split(store: Store, places: Places, widths: Sequence[int]) -> contextlib.nullcontext:
    return contextlib.nullcontext(np.split(places.read(store, sum(widths)), np.cumsum(widths)[:-1], axis=1))
