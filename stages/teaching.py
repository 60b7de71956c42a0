"""A decoder as the model of `grow` and `predict`: learnt from the trusted labels, and applied on the workers."""

import functools
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from ..corpus.attributes import Attribute
from ..corpus.catalogue import Catalogue
from ..corpus.store import Store
from ..learning.decoder import take
from ..learning.decoding import Context, Decoding
from ..learning.targets import Guesses
from .conditions import Noises, training_copies
from .engine import Engine, Job, run_job
from .evidence import Evidence, groups_of
from .feeding import UNUSABLE, Candidate, Feed, Reader, usable
from .guessing import load_model, write_guesses
from .pooling import Layout
from .studying import Study, context_of

log = logging.getLogger(__name__)

_A_TASK = {"clips": 20_000, "frames": 1000, "audio": 400}  # clips
_COST_A_CLIP = {"clips": 3e-4, "frames": 4e-3, "audio": 2e-2}  # seconds


@dataclass(frozen=True)
class Taught:
    """A model, with its guesses for the labelled `clips`, whose `values` it was not shown when it made them."""

    decoding: Decoding
    clips: np.ndarray
    values: list[str]
    tested: Guesses


def teach(
    catalogue: Catalogue,
    layout: Layout,
    evidences: Sequence[Evidence],
    candidate: Candidate,
    engine: Engine | None,
    noises: Noises | None = None,
) -> dict[str, Taught]:
    """By attribute's key, for those that may be guessed and have two values. Folds calibrate a model of all clips.

    With `noises`, it also learns from degraded copies.
    """
    able = [e for e in evidences if e.attribute.guess and pd.Series(e.labels().values[layout.order]).nunique() > 1]
    if not able:
        return {}
    study, taught = Study(catalogue, layout, able, candidate.decoder.seed), {}
    copies = training_copies(len(study.clips), noises, study.seed) if noises else []
    (outcome,) = study.run("grow", [candidate], engine, final=True, copies=copies)
    for subject in study.subjects:
        rows, scores = study.tested(subject, outcome.scores)
        assert outcome.fitted
        calibrated = study.calibrated(subject, rows, scores, smooth=candidate.smooth)
        tested = calibrated.guess(scores, study.context(subject).take(rows))
        decoding, values = Decoding(outcome.fitted.only(subject.targets), calibrated), subject.values[rows].tolist()
        taught[subject.attribute.key] = Taught(decoding, study.clips[rows], values, tested)
    return taught


@dataclass(frozen=True)
class _Task:
    """Whole chunks of clips; and for each model, their context and which of them want a guess."""

    read: Reader
    ids: pa.Array
    subjects: list[tuple[Context, np.ndarray]]


def decode_all(
    catalogue: Catalogue,
    layout: Layout,
    candidate: Candidate,
    models: Sequence[tuple[Evidence, str]],
    wanted: Sequence[np.ndarray],
    engine: Engine | None,
) -> list[str]:
    """The shards of each stored model's guesses, for the clips of which one is `wanted`."""
    takes = candidate.decoder.takes
    chunks = np.unique(layout.chunk[np.any(wanted, axis=0) & (layout.chunk >= 0)]) if models else np.empty(0, int)
    feed, recordings = Feed(catalogue, candidate), groups_of(catalogue, "recording_id")

    def tasks() -> Iterator[_Task]:
        for clips in layout.parts(chunks, _A_TASK[takes]):
            contexts = (context_of(layout, recordings, clips, evidence.attribute) for evidence, _ in models)
            yield _Task(
                feed.reader(clips),
                catalogue.ids.take(clips),
                list(zip(contexts, (w[clips] for w in wanted), strict=True)),
            )

    count, store = int(layout.sizes[chunks].sum()), catalogue.corpus.store
    job = Job("guess", count, "clips", count * len(models) * _COST_A_CLIP[takes], catalogue.corpus, feed.needs)
    work = functools.partial(_guess, store, takes, [(evidence.attribute, shard) for evidence, shard in models])
    done = list(run_job(engine, job, work, tasks(), weight=lambda task: len(task.ids), alone=True))
    if lost := sum(lost for _, lost in done):
        log.warning("%d clips get no label from %s. %s", lost, candidate.model, UNUSABLE)
    return [shard for shards, _ in done for shard in shards]


def _guess(
    store: Store, takes: str, models: Sequence[tuple[Attribute, str]], batch: Sequence[_Task]
) -> tuple[list[str], int]:
    """On a worker: the shards of guesses, and how many clips wanted one and cannot be decoded."""
    (task,), shards = batch, list[str]()
    with task.read() as X:
        rows = np.flatnonzero(usable(takes, X))
        for (attribute, shard), (context, wanted) in zip(models, task.subjects, strict=True):
            if wanted[rows].any():
                decoding = load_model(store, shard)
                guesses = decoding.calibrated.guess(decoding.scores(take(X, rows)), context.take(rows))
                shards += write_guesses(store, attribute, task.ids.take(rows[wanted[rows]]), guesses.take(wanted[rows]))
    return shards, int(np.delete(np.any([wanted for _, wanted in task.subjects], axis=0), rows).sum())
