"""`evaluate`: how well the corpus's trusted labels are predicted for speakers that no model has seen."""

import contextlib
import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..corpus.attributes import Attribute
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading, writing
from ..corpus.errors import VoxmineError, listed
from ..corpus.splits import Components
from ..corpus.store import Location
from ..learning.decoders import DECODERS
from ..learning.metrics import ccc, interval, mae, uar
from ..learning.standin import GaussianProcess
from ..learning.svm import SVM
from ..learning.targets import Classes, Numbers, Tags
from ..learning.trial import METHODS, PARTS
from .conditions import Condition, conditions_of, training_copies
from .engine import Engine
from .evaluation import CLEAN, Comparison, Evaluation, measure_of
from .evidence import Evidence, attributes_in_use, declare_all
from .feeding import Candidate, has_frames, model_for, suits
from .folding import Outcome
from .pooling import Layout
from .robustness import save_robustness
from .sets import BAGS, WHISPER, feature_names, learning_sets
from .studying import Study, Subject

log = logging.getLogger(__name__)

MOST_TAGS = 20
_LEAST_SPEAKERS = 3


@rereading
def evaluate(
    corpus: Location,
    *,
    attributes: Iterable[str | Attribute] = (),
    sets: Iterable[str] = (),
    model: str | Iterable[str] = (),
    table: bool = False,
    labels: int | None = None,
    smooth: bool | None = None,
    degrade: str | Iterable[str] = (),
    noise: Location | None = None,
    augment: bool = False,
    augment_noise: Location | None = None,
    seed: int = 0,
    engine: Engine | None = None,
) -> Evaluation | Comparison:
    """Cross-validate a `model` over speakers, on answers and imported labels and never on a model's.

    Its features are `sets` joined, or else the best that is extracted. With several models, or as a `table`, each is
    tried on each set; by default all on all. `labels` limits the labelled clips that a fold learns from.

    Test clips are also heard under each of `degrade`, such as `noise:10`, with the recordings in `noise`; the main
    figures are then those of the first. With `augment`, models also learn from degraded copies.
    """
    if labels is not None and labels < 1:
        raise VoxmineError(f"labels={labels} leaves nothing to learn from. Give a number from 1 up.")
    asked = list(dict.fromkeys([model] if isinstance(model, str) else model))
    models, table = asked or (list(DECODERS) if table else ["svm"]), table or len(asked) > 1
    decoders, sets = [model_for(each, seed) for each in models], list(sets)
    tests, noises = conditions_of(degrade, noise, augment, augment_noise, seed)
    opening = writing(corpus) if tests or noises else contextlib.nullcontext(Corpus(corpus))
    with opening as opened, Catalogue(opened) as catalogue:
        named, in_use = declare_all(attributes_in_use(catalogue), attributes)
        usable = learning_sets(opened, sets, named or in_use)
        if table:
            tried = []
            for name, decoder in zip(models, decoders, strict=True):  # one that is asked for must suit some set
                fallback = usable[:1] if asked or decoder.takes == "audio" else []
                fitting = [
                    n for n in usable if suits(decoder, n) and (decoder.takes == "clips" or has_frames(opened, n))
                ]
                tried += [(name, [each]) for each in fitting or fallback]
        elif sets or decoders[0].takes != "clips" or isinstance(decoders[0], GaussianProcess):
            tried = [(models[0], usable)]
        else:
            tried = [(models[0], [max(usable, key=lambda n: (n == WHISPER, n != BAGS, len(feature_names(opened, n))))])]
        candidates = [Candidate.of(*each, seed, smooth) for each in tried]
        layout = Layout(catalogue, list(dict.fromkeys(n for each in candidates for n in each.sets)) or usable[:1])
        speakers, numbers = Components.of(catalogue).of_clip, any(decoder.takes_numbers for decoder in decoders)
        evidences = [Evidence(catalogue, attribute) for attribute in named or in_use]
        evidences = [each for each in evidences if _testable(each, layout, speakers, numbers, required=bool(named))]
        if not evidences:
            raise VoxmineError(
                f"No attribute{'' if numbers else ' of classes'} has trusted labels for three speakers. "
                "Import labels, or grow some with answers."
            )
        study = Study(catalogue, layout, evidences, seed, MOST_TAGS)
        _name_unlearnt_classes(study)
        schemes = isinstance(decoders[0], SVM) and not (table or labels or tests or noises)
        copies = training_copies(len(study.clips), noises, seed) if noises else []
        outcomes = study.run("evaluate", candidates, engine, copies=copies, tests=tests, labels=labels, schemes=schemes)
        more = ({"labels": labels} if labels else {}) | ({"augmented": True} if noises else {})
        found = _evaluations(study, evidences, candidates, outcomes, tests, more)
        if tests and not labels:
            save_robustness(opened, found, tests)
    return Comparison(found) if table else found[0]


def _evaluations(
    study: Study,
    evidences: Sequence[Evidence],
    candidates: Sequence[Candidate],
    outcomes: Sequence[Outcome],
    tests: Sequence[Condition],
    more: dict[str, Any],
) -> list[Evaluation]:
    found = []
    for candidate, outcome in zip(candidates, outcomes, strict=True):
        results = dict[str, dict[str, Any]]()
        for subject, evidence in zip(study.subjects, evidences, strict=True):
            facts = {"model": candidate.model, "sets": list(candidate.sets), "seconds": round(outcome.seconds, 1)}
            facts |= {"actively_chosen": evidence.actively_chosen} | more
            if subject.targets and (candidate.decoder.takes_numbers or subject.attribute.kind != "number"):
                every = [outcome, *(replace(outcome, scores=scores) for scores in outcome.tests)]
                under = [_results(study, subject, each, candidate) for each in every]
                for name, result in under[bool(tests)].items():
                    results[name] = result | facts | _by_condition(tests, [each[name] for each in under])
        found.append(Evaluation(results))
    return found


def _by_condition(tests: Sequence[Condition], results: Sequence[dict[str, Any]]) -> dict[str, Any]:
    names = [CLEAN, *(str(each.degradation) for each in tests)]
    figures = {name: result[measure_of(result)] for name, result in zip(names, results, strict=True)}
    return {"condition": names[1], "by_condition": figures} if tests else {}


def _testable(evidence: Evidence, layout: Layout, speakers: np.ndarray, numbers: bool, *, required: bool) -> bool:
    attribute, values = evidence.attribute, pd.Series(evidence.labels().values).where(layout.chunk >= 0)
    heard, distinct = len(np.unique(speakers[values.notna()])), values.nunique()
    if attribute.kind == "number" and not numbers:
        problem, remedy = f"{attribute.name} is a number, and this model learns classes", "Choose another, such as svm"
    elif heard < _LEAST_SPEAKERS or distinct < 2:
        problem = f"{attribute.name} has {distinct} different values among the trusted labels of {heard} speakers"
        if len(np.unique(layout.speaker[values.notna()])) > heard:
            problem += " (those who share a recording count as one)"
        remedy = f"Testing it needs two values and {_LEAST_SPEAKERS} speakers: add labels"
    else:
        return True
    if required:
        raise VoxmineError(f"{problem}. {remedy}.")
    log.warning("%s, so it is left out", problem)
    return False


def _name_unlearnt_classes(study: Study) -> None:
    for subject in (each for each in study.subjects if isinstance(each.target, Classes)):
        folds = pd.Series(study.folds).groupby(subject.values).nunique()
        if lone := folds.index[folds == 1].tolist():
            log.warning(
                "%s: only one fold's speakers have %s. A model that is tested on such a class has never met it, "
                "which lowers the UAR. Label it for more speakers, or merge it with another.",
                subject.attribute.name,
                listed(lone),
            )


def _results(study: Study, subject: Subject, outcome: Outcome, candidate: Candidate) -> dict[str, dict[str, Any]]:
    """By target. A known speaker's attribute is judged once, on the mean of the scores of their clips."""
    (rows, _), target, name = study.tested(subject, outcome.scores), subject.target, subject.attribute.name
    context, speakers, results = study.context(subject).take(rows), study.groups[rows], {}
    firsts = np.unique(context.owners, return_index=True)[1]
    names = [f"{name}:{tag}" for tag in target.classes] if isinstance(target, Tags) else [name]
    classes = target.classes if isinstance(target, Classes) else ("no", "yes") if isinstance(target, Tags) else None

    def plain(codes: np.ndarray) -> np.ndarray:
        return target.mean + target.deviation * codes if isinstance(target, Numbers) else codes.astype(int)

    def decided(scores: np.ndarray) -> np.ndarray:
        return plain(scores.argmax(axis=1) if classes else scores[:, 0])

    for title, column in zip(names, subject.targets, strict=True):
        true, scores = plain(study.codes[rows, column]), outcome.scores[column][rows]
        got = decided(context.pooled(scores)[0])
        if candidate.smooth and isinstance(target, Classes) and context.follows.any():
            got = _smoothed(study, subject, rows, scores, got)
        result = _measures(true[firsts], got[firsts], speakers[firsts], classes)
        result |= {"clips": len(rows), "speakers": len(np.unique(speakers)), "pooled": len(firsts) < len(rows)}
        measure = uar if classes else ccc
        result |= {"per_clip": measure(true, decided(scores))} if result["pooled"] or candidate.smooth else {}
        for part in PARTS if outcome.schemes else ():
            result[part] = {}
            for method in METHODS:
                values = np.fmax.reduce([each.predictions[part, method][rows, column] for each in outcome.schemes])
                result[part][method] = measure(true[known := ~np.isnan(values)], plain(values[known]))
        if outcome.schemes:
            if classes:  # libsvm gives a tie to the first class, and the decoder to the clearest
                result["test"]["ST"] = uar(true, decided(scores))
            result["complexity"] = [each.complexities[column] for each in outcome.schemes]
        results[title] = result | {"speakers_known": bool(study.layout.named[study.clips[rows]].all())}
    return results


def _smoothed(study: Study, subject: Subject, rows: np.ndarray, scores: np.ndarray, got: np.ndarray) -> np.ndarray:
    """Each fold's runs by the transitions and the calibration of the others, with classes weighted equally."""
    got, context = got.copy(), study.context(subject)
    for held in (study.folds[rows] == fold for fold in np.unique(study.folds[rows])):
        if held.all():
            break
        calibrated, own = study.calibrated(subject, rows[~held], scores[~held], smooth=True), context.take(rows[held])
        if calibrated.pairs is not None and calibrated.informed:
            best = np.argmax(calibrated.guess(scores[held], own).chances / calibrated.pairs.sum(axis=1), axis=1)
            got[held] = np.where(own.in_run, best, got[held])
    return got


def _measures(true: np.ndarray, got: np.ndarray, speakers: np.ndarray, classes: Sequence[str] | None) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for name, measure in ({"uar": uar} if classes else {"ccc": ccc, "mae": mae}).items():
        result |= {name: measure(true, got), f"{name}_interval": list(interval(measure, true, got, speakers))}
    if classes:
        confusion = np.bincount(true * len(classes) + got, minlength=len(classes) ** 2).reshape(len(classes), -1)
        result |= {"classes": list(classes), "confusion": confusion.tolist(), "chance": 1 / len(np.unique(true))}
    return result
