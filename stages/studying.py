"""Cross-validating decoders over speakers, on a corpus's trusted labels. Each fold of each candidate is a task."""

import contextlib
import copy
import functools
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..corpus import schemas
from ..corpus.attributes import Attribute, tags_in
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus
from ..corpus.errors import VoxmineError
from ..corpus.splits import Components
from ..corpus.store import Store
from ..learning.contest import Tested
from ..learning.decoder import Decoder, Training
from ..learning.decoding import Calibrated, Context, as_columns
from ..learning.markov import learn_transitions
from ..learning.splitting import speaker_folds
from ..learning.standin import GaussianProcess
from ..learning.targets import Classes, Tags, Target, target_of
from .conditions import Condition
from .copying import Copies, measure_copies
from .engine import Engine, Job, run_job
from .evidence import Evidence, groups_of
from .feeding import UNUSABLE, Candidate, Feed, Reader, frames_source
from .folding import ALL, NEVER, Outcome, Task, pretrains, run_task
from .pooling import Layout

log = logging.getLogger(__name__)

CHECKPOINTS = "checkpoints"  # a folder of the corpus
MOST_CLIPS = 4000  # with labels; and without, for pre-training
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
        raise VoxmineError(
            "All trusted labels are of one speaker or recording, so nothing shows how sure a decoder can be of the "
            "others. Label some clips of theirs, or use --model gp."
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
        others = rng.permutation(np.delete(layout.order, rows))
        self._others = np.sort(others[:MOST_CLIPS])
        self._fellows = np.sort(
            others[np.isin(layout.chunk[others], layout.chunk[self.clips])][: MOST_CLIPS - len(rows)]
        )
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

    def tested(self, subject: Subject, scores: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The rows that have a label and a score, and their scores as the subject's target takes them."""
        columns = as_columns(subject.target, [scores[target] for target in subject.targets])
        known, name = pd.notna(subject.values), subject.attribute.name
        if not len(rows := np.flatnonzero(known & ~np.isnan(columns).any(axis=1))):
            raise VoxmineError(f"Too few clips with a label of {name} could be decoded to test a model. {UNUSABLE}")
        if lost := known.sum() - len(rows):
            log.warning("%d of the %d clips with a label of %s are left out. %s", lost, known.sum(), name, UNUSABLE)
        return rows, columns[rows]

    def calibrated(self, subject: Subject, rows: np.ndarray, scores: np.ndarray, *, smooth: bool) -> Calibrated:
        context, pairs = self.context(subject).take(rows), None
        if smooth and isinstance(subject.target, Classes):
            pairs = learn_transitions(self.codes[rows, subject.targets[0]], context.follows, subject.widths[0])
        return Calibrated.of(subject.target, scores, subject.values[rows].tolist(), context, pairs)

    def part(self, rows: np.ndarray, subjects: Sequence[Subject]) -> "Study":
        """Some of its clips, with the labels of some subjects. Nothing of other speakers is in it."""
        part, targets = copy.copy(self), [target for subject in subjects for target in subject.targets]
        part.clips, part.groups, part.folds = self.clips[rows], self.groups[rows], self.folds[rows]
        part.codes = np.where(np.isin(range(len(self.widths)), targets), self.codes[rows], np.nan)
        part.subjects = [replace(subject, values=subject.values[rows]) for subject in subjects]
        part._others, part._fellows = (c[np.isin(self._groups[c], part.groups)] for c in (self._others, self._fellows))
        return part

    def results(self, scores: Sequence[np.ndarray]) -> list[Tested]:
        """Of each of the subjects' targets that has a label here."""
        return [
            Tested.of(scores[target], self.codes[:, target], self.groups, self.context(subject))
            for subject in self.subjects
            for target in subject.targets
            if pd.notna(subject.values).any()
        ]

    def heard_by(self, decoder: Decoder | None) -> np.ndarray:
        """The study's clips, and then those without a label that a decoder uses: to pre-train, or to know a voice.

        With none, those of `grow`'s own model.
        """
        if decoder is None or isinstance(decoder, GaussianProcess):
            return np.r_[self.clips, self._fellows]
        return np.r_[self.clips, self._others[: None if pretrains(decoder) else 0]]

    def task(self, decoder: Decoder, read: Reader, clips: np.ndarray, folds: np.ndarray) -> Task:
        """For all the `folds` of the study's clips. What is `read` are `clips`, which begin with those."""
        codes = np.pad(self.codes, [(0, len(clips) - len(self.clips)), (0, 0)], constant_values=np.nan)
        codes[:, [not decoder.takes_numbers and not width for width in self.widths]] = np.nan
        of_group = pd.Series(folds, self.groups).groupby(level=0).first()
        training, turns = Training(None, codes, self.widths, self._groups[clips]), range(folds.max() + 1)
        own = of_group.reindex(training.groups, fill_value=NEVER).to_numpy()
        return Task(decoder, read, training, len(self.clips), self.layout.chunk[clips], own, turns)

    def run(
        self,
        name: str,
        candidates: Sequence[Candidate],
        engine: Engine | None,
        *,
        final: bool = False,
        copies: Sequence[Condition] = (),
        tests: Sequence[Condition] = (),
        **options: Any,
    ) -> list[Outcome]:
        """Each candidate's, with a decoder fitted to all clips if `final`. `options` are a `Task`'s.

        Clips are also learnt from as `copies`, and also scored under `tests`; either needs the corpus's lease.
        """
        catalogue, tasks, needs = self.catalogue, list[list[Task]](), list[str]()
        measured = self._measure(name, candidates, copies, tests, engine)
        about = [(each.model, each.sets) for each in candidates], [each.key for each in copies]
        with _checkpoints(catalogue.corpus.store, schemas.digest(about, self.seed, options, name)) as checkpoints:
            for candidate in candidates:
                feeds = [Feed(catalogue, candidate, (measured, each)) for each in (*copies, *tests)]
                feeds, clips = [Feed(catalogue, candidate), *feeds], self.heard_by(candidate.decoder)
                read, *others = (feed.reader(clips) for feed in feeds)
                task = self.task(candidate.decoder, read, clips, self.folds)
                task = replace(task, training=replace(task.training, checkpoints=checkpoints), **options)
                task = replace(task, copies=others[: len(copies)], tests=others[len(copies) :])
                tasks.append([replace(task, turns=[fold]) for fold in [*[ALL] * final, *task.turns]])
                needs += [path for feed in feeds for path in feed.needs]
            costs = [each.cost(len(self.clips) * (1 + len(copies)) ** 2) for each in candidates]
            more = options.get("schemes", False) * _COST_OF_SCHEMES * self.codes.size * len(self.clips)
            return run_tasks(engine, name, catalogue.corpus, tasks, [cost + more for cost in costs], needs)

    def _measure(
        self,
        owner: str,
        candidates: Sequence[Candidate],
        copies: Sequence[Condition],
        tests: Sequence[Condition],
        engine: Engine | None,
    ) -> Copies:
        corpus, takes = self.catalogue.corpus, {"clips": list[str](), "frames": list[str](), "audio": list[str]()}
        for candidate in candidates:
            takes[candidate.decoder.takes] += candidate.sets
        own = any(isinstance(each.decoder, GaussianProcess) for each in candidates)
        wanted = dict.fromkeys(copies, self.clips) | dict.fromkeys(tests, self.heard_by(None) if own else self.clips)
        frames = dict.fromkeys(frames_source(corpus, name)[0] for name in takes["frames"])
        measured = Copies(owner, wanted, list(dict.fromkeys(takes["clips"])), list(frames))
        if wanted:
            measure_copies(self.catalogue, measured, engine)
        return measured


def run_tasks(
    engine: Engine | None,
    name: str,
    corpus: Corpus,
    tasks: Sequence[Sequence[Task]],
    costs: Sequence[float],
    needs: Sequence[str] = (),
) -> list[Outcome]:
    """The sum of each list of tasks. `costs` are seconds for one task of each, and the dearest go first."""
    items = [((number, place), task) for number, some in enumerate(tasks) for place, task in enumerate(some)]
    job = Job(name, len(items), "folds", sum(costs[number] for (number, _), _ in items), corpus, needs)
    done = dict(run_job(engine, job, _numbered, sorted(items, key=lambda item: -costs[item[0][0]]), alone=True))
    of_lists = ([done[number, place] for place in range(len(some))] for number, some in enumerate(tasks))
    return [functools.reduce(Outcome.__add__, outcomes) for outcomes in of_lists]


def _numbered(batch: Sequence[tuple[Any, Task]]) -> tuple[Any, Any]:
    return batch[0][0], run_task(batch[0][1])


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
