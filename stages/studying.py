"""Cross-validating decoders over speakers, on a corpus's trusted labels. Each fold of each candidate is a task."""

import contextlib
import functools
import logging
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ..corpus import schemas
from ..corpus.attributes import Attribute, tags_in
from ..corpus.catalogue import Catalogue
from ..corpus.errors import VoxmineError
from ..corpus.splits import Components
from ..corpus.store import Store
from ..learning.decoder import Training, take
from ..learning.decoding import Calibrated, Context, Evened, as_columns
from ..learning.markov import learn_transitions
from ..learning.splitting import speaker_folds
from ..learning.targets import Classes, Tags, Target, target_of
from ..learning.trial import Schemes, Trial, try_fold
from .engine import Engine, Job, run_job
from .evidence import Evidence, groups_of
from .feeding import UNUSABLE, Candidate, Feed, Reader, usable
from .pooling import Layout

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"  # a folder of the corpus
MOST_CLIPS = 4000  # with labels; and without, for pre-training
ALL = -1  # in place of a fold: nothing is held out
_COST_OF_SCHEMES = 2e-6  # seconds, for a target and the square of the clips


@dataclass(frozen=True)
class Subject:
    """An attribute in a study: the trusted `values` of the study's clips or None, and its `targets` among the codes."""

    attribute: Attribute
    target: Target
    values: np.ndarray
    targets: range

    @property
    def codes(self) -> np.ndarray:
        """[clip, target]. Each tag is a target of its own."""
        known, target = np.flatnonzero(pd.notna(self.values)), self.target
        codes, values = np.full((len(self.values), len(self.targets)), np.nan), self.values[known].tolist()
        if isinstance(target, Classes):
            codes[known, 0] = pd.Index(target.classes).get_indexer(values)
        else:
            codes[known] = target.indicators(values) if isinstance(target, Tags) else target.encode(values)
        return codes

    @property
    def widths(self) -> list[int]:
        target = self.target
        return (
            [len(target.classes)] if isinstance(target, Classes) else [2 * isinstance(target, Tags)] * len(self.targets)
        )


@dataclass(frozen=True)
class Outcome:
    """For each target, the `scores` of clips that were held out, and NaN for others. `seconds` are one core's."""

    scores: list[np.ndarray]
    seconds: float
    fitted: Evened | None = None
    schemes: tuple[Schemes, ...] = ()

    def __add__(self, other: "Outcome") -> "Outcome":
        scores = list(map(np.fmax, self.scores, other.scores))
        return Outcome(scores, self.seconds + other.seconds, self.fitted or other.fitted, self.schemes + other.schemes)


@dataclass(frozen=True)
class _Task:
    """`training` has no X yet. Its first clips are the study's, and any others have no label."""

    number: int
    candidate: Candidate
    read: Reader
    training: Training
    folds: np.ndarray
    fold: int
    labels: int | None
    schemes: bool


def context_of(layout: Layout, recordings: np.ndarray, clips: np.ndarray, attribute: Attribute) -> Context:
    """Of `clips` in the layout's order. A run is one speaker's consecutive clips in one recording."""
    owners = np.where(layout.named[clips] & (attribute.level == "speaker"), layout.speaker[clips], clips)
    before = np.roll(clips, 1)
    follows = (recordings[clips] == recordings[before]) & (layout.chunk[clips] == layout.chunk[before])
    return Context(
        owners, follows & (layout.position[clips] == layout.position[before] + 1) & (attribute.level == "clip")
    )


def _held_together(catalogue: Catalogue, layout: Layout, labelled: np.ndarray) -> np.ndarray:
    """Each clip's group. Speakers who share a recording are one, unless that leaves no other to hold out."""
    for groups in (Components.of(catalogue).of_clip, layout.speaker):
        if len(np.unique(groups[labelled])) > 1:
            return groups
    if len(np.unique(layout.speaker[layout.order])) > 1:
        log.warning(
            "All trusted labels are of one speaker, so a decoder's confidence is calibrated on that voice alone and "
            "may be too high for the others. Label some clips of theirs."
        )
    return np.arange(catalogue.count)


class Study:
    """Up to `MOST_CLIPS` labelled `clips`, in the layout's order, and their `folds`; with `most_tags` of a set."""

    def __init__(
        self,
        catalogue: Catalogue,
        layout: Layout,
        evidences: Sequence[Evidence],
        seed: int,
        most_tags: int | None = None,
    ) -> None:
        self.catalogue, self.layout, self.seed = catalogue, layout, seed
        values = np.column_stack([evidence.labels().values[layout.order] for evidence in evidences])
        known, rng = pd.notna(values), np.random.default_rng(seed)
        rows = np.flatnonzero(known.any(axis=1))
        if len(rows) > MOST_CLIPS:
            log.info("Using a random %s of the %s labelled clips", f"{MOST_CLIPS:,}", f"{len(rows):,}")
            rarity = np.where(known[rows], known.sum(axis=0), np.inf).min(axis=1)
            rows = np.sort(rows[np.argsort(rng.exponential(size=len(rows)) * rarity)[:MOST_CLIPS]])
        self.clips, self.subjects = layout.order[rows], list[Subject]()
        self.others = np.sort(rng.permutation(np.delete(layout.order, rows))[:MOST_CLIPS])
        for evidence, own in zip(evidences, values[rows].T, strict=True):
            attribute, classes, labels = evidence.attribute, evidence.vocabulary.classes, own[pd.notna(own)].tolist()
            if attribute.kind == "tags" and most_tags:
                classes = tuple(sorted(pd.Series(map(tags_in, labels)).explode().value_counts().index[:most_tags]))
            first, count = (
                sum(len(each.targets) for each in self.subjects),
                len(classes) if attribute.kind == "tags" else 1,
            )
            self.subjects.append(
                Subject(attribute, target_of(attribute, classes, labels), own, range(first, first + count))
            )
        self.codes = np.hstack([subject.codes for subject in self.subjects])
        self.widths = tuple(width for subject in self.subjects for width in subject.widths)
        self._groups, self.recordings = (
            _held_together(catalogue, layout, self.clips),
            groups_of(catalogue, "recording_id"),
        )
        self.groups = self._groups[self.clips]
        self.folds = speaker_folds(self.groups, self.codes, seed)

    def context(self, subject: Subject) -> Context:
        return context_of(self.layout, self.recordings, self.clips, subject.attribute)

    def tested(self, subject: Subject, outcome: Outcome) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have a label and a score, and their scores as the subject's target takes them."""
        scores = as_columns(subject.target, [outcome.scores[target] for target in subject.targets])
        known, name = pd.notna(subject.values), subject.attribute.name
        if not len(rows := np.flatnonzero(known & ~np.isnan(scores).any(axis=1))):
            raise VoxmineError(f"Too few clips with a label of {name} could be decoded to test a model. {UNUSABLE}")
        if lost := known.sum() - len(rows):
            log.warning("%d of the %d clips with a label of %s are left out. %s", lost, known.sum(), name, UNUSABLE)
        return rows, scores[rows]

    def calibrated(self, subject: Subject, rows: np.ndarray, scores: np.ndarray, *, smooth: bool) -> Calibrated:
        context, pairs = self.context(subject).take(rows), None
        if smooth and isinstance(subject.target, Classes):
            pairs = learn_transitions(self.codes[rows, subject.targets[0]], context.follows, subject.widths[0])
        return Calibrated.of(subject.target, scores, subject.values[rows].tolist(), context, pairs)

    def run(
        self,
        name: str,
        candidates: Sequence[Candidate],
        engine: Engine | None,
        *,
        final: bool = False,
        labels: int | None = None,
        schemes: bool = False,
    ) -> list[Outcome]:
        """Each candidate's, with a decoder fitted to all clips if `final`. A fold gets at most `labels` labels."""
        corpus, tasks, needs = self.catalogue.corpus, list[_Task](), list[str]()
        key = schemas.digest([(each.model, each.sets) for each in candidates], self.seed, labels, name)
        with _checkpoints(corpus.store, key) as checkpoints:
            for number, candidate in enumerate(candidates):
                feed, pool = Feed(self.catalogue, candidate), self.others[: None if _pretrains(candidate) else 0]
                clips, numbers = np.r_[self.clips, pool], not candidate.decoder.takes_numbers
                codes = np.pad(self.codes, [(0, len(pool)), (0, 0)], constant_values=np.nan)
                codes[:, [numbers and not width for width in self.widths]] = np.nan
                of_group = pd.Series(self.folds, self.groups).groupby(level=0).first()
                folds = of_group.reindex(self._groups[clips], fill_value=ALL - 1).to_numpy()
                training, read = (
                    Training(None, codes, self.widths, self._groups[clips], checkpoints),
                    feed.reader(clips),
                )
                turns = [*[ALL] * final, *range(self.folds.max() + 1)]
                tasks += [_Task(number, candidate, read, training, folds, fold, labels, schemes) for fold in turns]
                needs += feed.needs

            def cost(task: _Task) -> float:
                return task.candidate.cost(len(self.clips)) + schemes * _COST_OF_SCHEMES * self.codes.size * len(
                    self.clips
                )

            job = Job(name, len(tasks), "folds", sum(map(cost, tasks)), corpus, needs)
            done = sorted(
                run_job(engine, job, _fold, sorted(tasks, key=cost, reverse=True), alone=True), key=lambda d: d[0]
            )
        of_candidates = ([outcome for (own, _), outcome in done if own == number] for number in range(len(candidates)))
        outcomes = [functools.reduce(Outcome.__add__, each) for each in of_candidates]
        return [replace(each, scores=[s[: len(self.clips)] for s in each.scores]) for each in outcomes]


def _pretrains(candidate: Candidate) -> bool:
    return bool(getattr(candidate.decoder, "pretrain", 0))


@contextlib.contextmanager
def _checkpoints(store: Store, key: str) -> Iterator[Store | None]:
    """They outlast a job that fails or is killed. A corpus that cannot be written to has none."""
    if store.local and not os.access(store.root, os.W_OK):
        yield None
        return
    yield Store(store.fs, store.path(folder := f"{CHECKPOINTS}/{key}"))
    store.remove(store.files(folder))
    with contextlib.suppress(OSError):
        store.fs.rmdir(store.path(folder))
        store.fs.rmdir(store.path(CHECKPOINTS))


def _fold(batch: Sequence[_Task]) -> tuple[tuple[int, int], Outcome]:
    """On a worker. Nothing of the held-out speakers reaches the decoder, not even without labels."""
    (task,), start = batch, time.perf_counter()
    decoder, codes = task.candidate.decoder, task.training.codes.copy()
    scores, schemes = [np.full((len(codes), width or 1), np.nan) for width in task.training.widths], list[Schemes]()
    with task.read() as X:
        able, held, labelled = usable(decoder.takes, X), task.folds == task.fold, ~np.isnan(codes).all(axis=1)
        tested, taught = np.flatnonzero(able & held & labelled), np.flatnonzero(able & ~held & labelled)
        if not len(taught):
            return (task.number, task.fold), Outcome(scores, 0)
        if task.labels:
            unshown = np.random.default_rng([decoder.seed, task.fold + 1]).permutation(taught)[task.labels :]
            codes[unshown], taught = np.nan, np.setdiff1d(taught, unshown)
        training = replace(task.training, X=X, codes=codes)
        fitted = decoder.learn(training.take(np.flatnonzero(able & ~held) if _pretrains(task.candidate) else taught))
        evened = Evened.of(fitted, training.take(taught))
        for of_target, found in zip(scores, evened.scores(take(X, tested)), strict=True):
            of_target[tested] = found
        seconds = time.perf_counter() - start
        if task.schemes:
            trial = Trial(codes, training.widths, training.groups, task.folds, decoder.seed)
            schemes.append(try_fold(trial, X, task.fold, fitted))
    return (task.number, task.fold), Outcome(scores, seconds, evened if task.fold == ALL else None, tuple(schemes))
