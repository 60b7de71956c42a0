"""Stored models, and applying them to many clips on the workers."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..corpus.attributes import Attribute
from ..corpus.schemas import GUESSES, HELDOUT, REAL
from ..corpus.settings import OWN_MODEL
from ..corpus.store import Store
from ..learning.ballots import Ballots
from ..learning.blending import guess_with
from ..learning.consensus import GUESSED_SPEAKER, METADATA, MODEL, ORIGIN_NAMES
from ..learning.labeller import RECORDS, Labeller, Space
from ..learning.loop import Learner
from ..learning.space import GROUP, Points
from ..learning.spreading import spread
from ..learning.targets import Classes, Guesses, Target
from .engine import Engine, run_job
from .evidence import Evidence, groups_of, guesses_table
from .pooling import Layout, Sheet, Views
from .tallies import models_table

_COST_A_GUESS = 3e-5  # seconds


def save_model(store: Store, attribute: Attribute, model: object, facts: Mapping[str, Any]) -> str:
    return store.write_record(models_table(attribute), model, facts)[0]


@functools.lru_cache(maxsize=16)
def load_model(store: Store, shard: str) -> Any:
    """A `Labeller`, or a decoder's `Decoding`. Only the second needs scikit-learn, which is slow to import."""
    if store.read_header(shard)["name"] == OWN_MODEL:
        return store.read_record(shard, RECORDS)
    from ..learning import decoders, decoding

    return store.read_record(
        shard, [*RECORDS, *decoders.RECORDS, decoding.Decoding, decoding.Evened, decoding.Calibrated]
    )


@dataclass(frozen=True)
class Subjects:
    """Clips in chunks, and for each clip what a model may know of it.

    `named` clips have a known speaker, and `acquainted` ones a speaker with a label. `hints` is the class of a clip's
    recording, where that holds for only some of its clips, and otherwise None. `ballots` are the weak votes.
    """

    chunks: np.ndarray
    named: np.ndarray
    acquainted: np.ndarray
    hints: np.ndarray
    ballots: Ballots | None = None


def subjects_of(
    evidence: Evidence, ballots: Ballots | None, layout: Layout, labelled: np.ndarray
) -> Callable[[np.ndarray], Subjects]:
    """A function of any clips, for a model that has learnt from the `labelled` ones."""

    def subjects(clips: np.ndarray) -> Subjects:
        acquainted = np.isin(layout.speaker[clips], layout.speaker[labelled])
        cast = ballots.take(evidence.owners[clips]) if ballots else None
        return Subjects(layout.chunk[clips], layout.named[clips], acquainted, evidence.hints[clips], cast)

    return subjects


def guess(attribute: Attribute, labeller: Labeller, points: tuple[Points, Points], subjects: Subjects) -> Guesses:
    """A guess for each clip, given the points of the clips and of their chunks. A known speaker's clips get one."""
    _, chunk, sizes = np.unique(subjects.chunks, return_inverse=True, return_counts=True)
    large = (sizes[chunk] >= GROUP) & (labeller.together is not None)
    by_speaker = subjects.named & (attribute.level == "speaker")
    together = large & by_speaker if attribute.level == "speaker" else large
    parts = []
    for model, chosen in ((labeller.together, together), (labeller.alone, ~together)):
        for pooled in (False, True):
            if model and len(rows := np.flatnonzero(chosen & (by_speaker == pooled))):
                own, first, which = np.unique(chunk[rows] if pooled else rows, return_index=True, return_inverse=True)
                at = points[pooled][own]
                barred = barred_classes(attribute, model.target, subjects.hints[rows[first]])
                ballots = subjects.ballots.take(rows[first]) if subjects.ballots else None
                at = at if model is labeller.together else at.alone()
                guesses = guess_with(model, at, subjects.acquainted[rows[first]], ballots, barred=barred)
                parts.append((rows, guesses.take(which)))
    return Guesses.joined([part for _, part in parts]).take(np.argsort(np.concatenate([rows for rows, _ in parts])))


def barred_classes(attribute: Attribute, target: object, hints: np.ndarray) -> np.ndarray | None:
    """A clip whose recording has a class has that class or the background."""
    if attribute.background is None or not isinstance(target, Classes):
        return None
    classes = np.array(target.classes, object)
    return np.isin(hints, classes)[:, None] & (hints[:, None] != classes) & (classes != attribute.background)


def points_of(space: Space, features: Any, chunks: np.ndarray) -> tuple[Points, Points]:
    views = Views.of(space.scales, features, chunks)
    return views.clips(space), views.speakers(space)


def write_guesses(store: Store, attribute: Attribute, ids: pa.Array, guesses: Guesses) -> list[str]:
    bounds = (np.full(len(ids), np.nan) if side is None else side for side in (guesses.low, guesses.high))
    columns = [
        ids,
        guesses.values,
        guesses.confidence.astype(float),
        *(pa.array(b.astype(float), from_pandas=True) for b in bounds),
        np.where(np.broadcast_to(np.asarray(guesses.voted, bool), len(ids)), *ORIGIN_NAMES[[METADATA, MODEL]]),
    ]
    return store.write_shard(guesses_table(attribute), GUESSES, pa.table(columns, schema=GUESSES))


def heldout_table(attribute: Attribute) -> str:
    return "heldout/" + guesses_table(attribute).partition("/")[2]


def write_heldout(store: Store, learner: Learner, ids: pa.Array) -> list[str]:
    """What the model says of its own labelled items when their speakers are held out. `ids` are the pool's."""
    base, rows, truth = learner.base, list(learner.labels), list(learner.labels.values())
    if not base or not base.tested or len(np.unique(learner.pool.speakers[rows])) < 2 or learner.bags:
        return []
    return write_tested(store, learner.attribute, base.model.target, ids.take(rows), base.tested, truth)


def write_tested(
    store: Store, attribute: Attribute, target: Target, ids: pa.Array, tested: Guesses, truth: list[str]
) -> list[str]:
    columns = [ids, tested.values, tested.confidence.astype(float), truth, target.agree(tested.values.tolist(), truth)]
    return store.write_shard(heldout_table(attribute), HELDOUT, pa.table(columns, schema=HELDOUT))


def write_spread(evidence: Evidence, ids: pa.Array) -> list[str]:
    """Guesses along guessed voices. They are kept with the model's, so that an audit takes in both."""
    catalogue, attribute = evidence.catalogue, evidence.attribute
    if attribute.level != "speaker":
        return []
    belonging = catalogue.query(
        "SELECT CASE WHEN several OR speaker NOT NULL THEN 0 ELSE coalesce(voice_confidence, 0) END "
        "FROM clips ORDER BY number"
    )[0].to_numpy()
    found = spread(evidence.labels(), groups_of(catalogue, "voice"), belonging)
    none, origins = pa.nulls(len(found), REAL), [ORIGIN_NAMES[GUESSED_SPEAKER]] * len(found)
    columns = [ids.take(found.index.to_numpy()), found.value.tolist(), found.confidence.tolist(), none, none, origins]
    return catalogue.corpus.store.write_shard(guesses_table(attribute), GUESSES, pa.table(columns, schema=GUESSES))


@dataclass(frozen=True)
class Order:
    """The model in `shard` is to guess for the clips that are `wanted`, of all."""

    attribute: Attribute
    shard: str
    subjects: Callable[[np.ndarray], Subjects]
    wanted: np.ndarray


def guess_all(layout: Layout, ids: pa.Array, orders: Sequence[Order], engine: Engine | None) -> list[str]:
    """The shards of the guesses, which workers make. The models were made together, so they share one space."""
    chunks = np.unique(layout.chunk[np.any([order.wanted for order in orders], axis=0)]) if orders else np.empty(0, int)

    def tasks() -> Iterator[Assignment]:
        for sheet in layout.sheets(chunks):
            subjects = [(order.subjects(sheet.clips), order.wanted[sheet.clips]) for order in orders]
            yield Assignment(sheet, ids.take(sheet.clips), subjects)

    work = functools.partial(_guess_sheet, [(order.attribute, order.shard) for order in orders])
    job = layout.job("guess", chunks, _COST_A_GUESS * len(orders))
    done = run_job(engine, job, work, tasks(), weight=lambda task: len(task.ids), alone=True)
    return [shard for shards in done for shard in shards]


@dataclass(frozen=True)
class Assignment:
    """A sheet, its clips' ids, and for each model its subjects and which of them still need a guess."""

    sheet: Sheet
    ids: pa.Array
    subjects: list[tuple[Subjects, np.ndarray]]


def _guess_sheet(models: Sequence[tuple[Attribute, str]], batch: Sequence[Assignment]) -> list[str]:
    """On a worker."""
    (task,) = batch
    store, shards = task.sheet.store, []
    points = points_of(load_model(store, models[0][1]).space, task.sheet.features(), task.sheet.chunks)
    for (attribute, shard), (subjects, wanted) in zip(models, task.subjects, strict=True):
        if wanted.any():
            guesses = guess(attribute, load_model(store, shard), points, subjects)
            shards += write_guesses(store, attribute, task.ids.filter(wanted), guesses.take(wanted))
    return shards
