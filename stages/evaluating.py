"""`evaluate`: how well the corpus's trusted labels are predicted for speakers that no model has seen."""

import functools
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..corpus.attributes import Attribute, tags_in
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading
from ..corpus.errors import VoxmineError, unknown
from ..corpus.splits import Components
from ..corpus.store import Location
from ..learning.metrics import ccc, interval, mae, uar
from ..learning.trial import METHODS, PARTS, Trial, speaker_folds, try_fold
from .engine import Engine, Job, run_job
from .evaluation import Evaluation
from .evidence import Evidence, attributes_in_use, declare_all
from .pooling import Layout, Sheet
from .sets import BAGS, WHISPER, feature_names, learning_sets

log = logging.getLogger(__name__)

MODELS = ("svm",)
MOST_CLIPS, MOST_TAGS = 4000, 20
_LEAST_SPEAKERS = 3
_COST = 2e-6  # seconds, for a fold, a target and the square of the clips


@rereading
def evaluate(
    corpus: Location,
    *,
    attributes: Iterable[str | Attribute] = (),
    sets: Iterable[str] = (),
    model: str = "svm",
    seed: int = 0,
    engine: Engine | None = None,
) -> Evaluation:
    """Cross-validate linear SVMs over speakers, on answers and imported labels and never on a model's.

    The features are `sets` joined, or else `whisper` or the widest set that is extracted.
    """
    if model.lower() not in MODELS:
        raise unknown("model", model, MODELS)
    opened = Corpus(corpus)
    with Catalogue(opened) as catalogue:
        named, in_use = declare_all(attributes_in_use(catalogue), attributes)
        usable = learning_sets(opened, sets := list(sets), named or in_use)
        best = max(usable, key=lambda name: (name == WHISPER, name != BAGS, len(feature_names(opened, name))))
        layout = Layout(catalogue, usable if sets else [best])
        speakers, active = Components.of(catalogue).of_clip, {}
        columns: dict[str, tuple[np.ndarray, Sequence[str] | None, str]] = {}
        for evidence in (Evidence(catalogue, attribute) for attribute in named or in_use):
            values = pd.Series(evidence.labels().values).where(layout.chunk >= 0)
            if _testable(evidence.attribute, values, speakers, required=bool(named)):
                columns |= _targets(evidence, values)
                asked = evidence.votes.answer & evidence.votes.reason.str.match("coverage|margin|audit")
                active[evidence.attribute.name] = bool(asked.any())
    if not columns:
        raise VoxmineError(
            "No attribute has trusted labels for three speakers. Import labels, or grow some with answers."
        )
    labels = np.column_stack([codes for codes, _, _ in columns.values()])
    clips = np.flatnonzero(~np.isnan(labels).all(axis=1))
    if len(clips) > MOST_CLIPS:
        log.info("Using a random %s of the %s labelled clips", f"{MOST_CLIPS:,}", f"{len(clips):,}")
        rarity = np.nanmin(np.where(np.isnan(labels[clips]), np.nan, np.sum(~np.isnan(labels), axis=0)), axis=1)
        clips = np.sort(
            clips[np.argsort(np.random.default_rng(seed).exponential(size=len(clips)) * rarity)[:MOST_CLIPS]]
        )
    labels, speakers = labels[clips], speakers[clips]
    numeric = tuple(i for i, (_, classes, _) in enumerate(columns.values()) if classes is None)
    trial = Trial(labels, numeric, speakers, speaker_folds(speakers, labels, seed), seed)
    count = trial.folds.max() + 1
    job = Job("evaluate", count, "folds", _COST * count * len(columns) * len(clips) ** 2, opened)
    folds = sorted(run_job(engine, job, functools.partial(_fold, layout.sheet(clips), trial), range(count), alone=True))
    merged = {key: np.fmax.reduce([predictions[key] for _, predictions, _ in folds]) for key in folds[0][1]}
    results = {
        name: _result(labels[:, i], {key: values[:, i] for key, values in merged.items()}, speakers, classes)
        | {"complexity": [complexities[i] for _, _, complexities in folds], "actively_chosen": active[attribute]}
        | {"speakers_known": bool(layout.named[clips][~np.isnan(labels[:, i])].all()), "sets": list(layout.sets)}
        for i, (name, (_, classes, attribute)) in enumerate(columns.items())
    }
    return Evaluation(results)


def _testable(attribute: Attribute, values: pd.Series, speakers: np.ndarray, *, required: bool) -> bool:
    heard, distinct = len(np.unique(speakers[values.notna()])), values.nunique()
    if heard >= _LEAST_SPEAKERS and distinct > 1:
        return True
    problem = f"{attribute.name} has {distinct} different values among the trusted labels of {heard} speakers"
    if required:
        raise VoxmineError(f"{problem}. Testing it needs two values and {_LEAST_SPEAKERS} speakers: add labels.")
    log.warning("%s, so it is left out", problem)
    return False


def _targets(evidence: Evidence, values: pd.Series) -> dict[str, tuple[np.ndarray, Sequence[str] | None, str]]:
    """Each target's codes, its classes, and its attribute's name. A tag set gives a target for each common tag."""
    name, classes = evidence.attribute.name, evidence.vocabulary.classes
    if evidence.attribute.kind == "number":
        return {name: (values.astype(float).to_numpy(), None, name)}
    if evidence.attribute.kind == "class":
        return {name: (values.map({value: code for code, value in enumerate(classes)}).to_numpy(float), classes, name)}
    tags = values.dropna().map(tags_in)
    return {
        f"{name}:{tag}": (
            tags.map(lambda held, tag=tag: tag in held).reindex(values.index).to_numpy(float),
            ("no", "yes"),
            name,
        )
        for tag in sorted(tags.explode().value_counts().index[:MOST_TAGS])
    }


def _fold(
    sheet: Sheet, trial: Trial, batch: Sequence[int]
) -> tuple[int, dict[tuple[str, str], np.ndarray], list[float]]:
    return batch[0], *try_fold(trial, np.hstack(list(sheet.features())), batch[0])


def _result(
    expected: np.ndarray,
    predicted: dict[tuple[str, str], np.ndarray],
    speakers: np.ndarray,
    classes: Sequence[str] | None,
) -> dict[str, Any]:
    def pairs(part: str, method: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows, kind = ~np.isnan(expected + predicted[part, method]), float if classes is None else int
        return expected[rows].astype(kind), predicted[part, method][rows].astype(kind), speakers[rows]

    true, got, heard = pairs("test", "ST")
    measures = {"ccc": ccc, "mae": mae} if classes is None else {"uar": uar}
    result: dict[str, Any] = {}
    for name, measure in measures.items():
        result |= {name: measure(true, got), f"{name}_interval": list(interval(measure, true, got, heard))}
    main = next(iter(measures.values()))
    result |= {part: {method: main(*pairs(part, method)[:2]) for method in METHODS} for part in PARTS}
    if classes is not None:
        confusion = np.bincount(true * len(classes) + got, minlength=len(classes) ** 2).reshape(len(classes), -1)
        result |= {"classes": list(classes), "confusion": confusion.tolist(), "chance": 1 / len(np.unique(true))}
    return result | {"clips": len(true), "speakers": len(np.unique(heard))}
