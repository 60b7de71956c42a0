"""`grow`: ask for the answers that teach most, learn from them, and label the rest."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from ..corpus import schemas
from ..corpus.attributes import Attribute
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import writing
from ..corpus.errors import VoxmineError, counted, listed
from ..corpus.rules import with_ruled
from ..corpus.settings import OWN_MODEL, Grow, changed, model_name
from ..corpus.store import Location
from ..learning.consensus import NONE
from .courses import Course
from .engine import Engine
from .evidence import NOTHING_TO_LABEL, answers_spent, attributes_in_use, declare_all
from .guessing import Order, guess_all, subjects_of
from .oracle import Oracle
from .passes import Pass
from .pooling import Layout
from .sets import learning_sets, require_sets
from .tallies import Tally, stored_model, tally
from .versions import keep_version

log = logging.getLogger(__name__)

_LIVE_QUEUE = 200  # questions


@dataclass(frozen=True)
class Growth:
    attributes: list[Tally]
    new_answers: int
    answers: int
    questions: int

    def __str__(self) -> str:
        queued = f"; `voxmine annotate` has {counted(self.questions, 'question')}" if self.questions else ""
        lines = [f"{counted(self.answers, 'answer')}, {self.new_answers:,} of them new{queued}"]
        for counts in self.attributes:
            lines += [str(counts), *(f"  {rule}" for rule in counts.rules)]
        return "\n".join(lines)


def grow(
    corpus: Location,
    *,
    attributes: Iterable[str | Attribute] = (),
    sets: Iterable[str] = (),
    oracle: Location | None = None,
    budget: int | None = None,
    target: float | None = None,
    strategy: str | None = None,
    self_training: bool | None = None,
    model: str | None = None,
    smooth: bool | None = None,
    augment: bool | None = None,
    augment_noise: Location | None = None,
    hold: bool | None = None,
    seed: int | None = None,
    engine: Engine | None = None,
) -> Growth:
    """Label every clip. An option left out keeps its recorded value.

    With an `oracle`, answers are asked for until the corpus has `budget` of them, `target` of the labels are expected
    to be right, or they no longer help. Without one, the next questions are queued for people. The labels are those of
    the `model`: `gp`, which also chooses the questions, or a decoder. With `augment`, it also learns from degraded
    copies, whose noise may come from the folder `augment_noise`. On `hold`, models are kept and only label new clips.
    """
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        named, declared = declare_all(opened.settings.attributes, attributes)
        options = {
            "budget": budget,
            "target": target,
            "strategy": strategy,
            "self_training": self_training,
            "model": model and model_name(model),
            "smooth": smooth,
            "augment": True if augment is None and augment_noise else augment,
            "augment_noise": augment_noise and os.path.abspath(augment_noise),  # noqa: PTH100
            "hold": hold,
            "seed": seed,
        }
        names = {"attributes": [a.name for a in named] or None, "sets": require_sets(opened, sets) or None}
        settings = changed(opened.settings.grow, oracle=oracle and os.path.abspath(oracle), **names, **options)  # noqa: PTH100
        emptied = {name: None for name, given in (("oracle", oracle), ("augment_noise", augment_noise)) if given == ""}
        settings = msgspec.structs.replace(settings, **emptied)
        if augment_noise:
            from .conditions import Noises

            Noises.at(augment_noise)
        chosen = named or declare_all(declared, settings.attributes)[0] or list(attributes_in_use(catalogue))
        with_ruled([*declared, *chosen], opened.settings.rules)  # refuses a rule about no attribute
        if not chosen:
            raise VoxmineError(NOTHING_TO_LABEL)
        layout = Layout(catalogue, learning_sets(opened, settings.sets, chosen))
        if smooth and settings.model == OWN_MODEL:
            raise VoxmineError("Only a decoder's labels are smoothed. Give --model too, as in --model svm.")
        fed = () if settings.model == OWN_MODEL else _check_decoder(catalogue, layout, settings, chosen)
        answerer = Oracle(catalogue, settings.oracle, chosen) if settings.oracle else None
        courses = [Course(catalogue, attribute, layout, settings, answerer, fed) for attribute in chosen]
        more = not all(course.settled for course in courses)
        for course in courses:
            course.evidence.warn_of_ties(course.evidence.labels())
            if course.weak and settings.model != OWN_MODEL:
                log.warning(
                    "The weak votes on %s are not used: only the model gp learns from them.", course.attribute.name
                )
            if answerer and more:
                answerer.prepare(course.evidence.vocabulary)
        keep_version(catalogue)
        opened.record(grow=settings, attributes=declare_all(declared, chosen)[1])

        before = answers_spent(catalogue)
        while more:
            more = Pass(catalogue, layout, courses, settings, answerer, engine).run()
            more = more and not all(course.settled for course in courses)
        for course in courses:
            _label_later(course, engine)
            _name_unmet_classes(course)
        keep_version(catalogue)
        tallies = [tally(course.evidence) for course in courses]
        spent, questions = answers_spent(catalogue), len(opened.read("questions/grow", schemas.QUESTIONS))
    for counts in tallies:
        if counts.informed is False and counts.origins.get("metadata"):
            log.warning(
                "The voice does not bear out the weak votes on %s: its model does no better than guessing, so it "
                "cannot mend them. Answers would show how good they are.",
                counts.name,
            )
        elif counts.informed is False and counts.origins.get("model"):
            log.warning(
                "On the labels so far, the model of %s does no better than guessing. Its confidence shows that.",
                counts.name,
            )
    return Growth(tallies, spent - before, spent, questions)


def _label_later(course: Course, engine: Engine | None) -> None:
    """With the stored model: the clips that have come since it was made, and have no label yet."""
    catalogue, evidence, layout, facts = course.catalogue, course.evidence, course.layout, course.facts
    if course.held and course.outdated:
        log.warning(
            "The model of %s is on hold. `voxmine grow CORPUS --no-hold` lets it learn again.", course.attribute.name
        )
    if not (shard := stored_model(catalogue.corpus, course.attribute)) or not (later := course.later).any():
        return
    labels = evidence.labels()
    if not (wanted := later & (evidence.grown(labels).labels.origins == NONE) & ~labels.tied).any():
        return
    if facts["name"] == OWN_MODEL:
        layout = layout if tuple(facts["sets"]) == layout.sets else Layout(catalogue, list(facts["sets"]))
        subjects = subjects_of(evidence, course.ballots, layout, np.flatnonzero(labels.trusted))
        shards = guess_all(layout, catalogue.ids, [Order(course.attribute, shard, subjects, wanted)], engine)
    else:
        from .feeding import Candidate
        from .teaching import decode_all

        candidate = Candidate.of(facts["name"], list(facts["sets"]), course.settings.seed, course.settings.smooth)
        shards = decode_all(catalogue, layout, candidate, [(evidence, shard)], [wanted], engine)
    catalogue.corpus.log.commit(shards)


def _name_unmet_classes(course: Course) -> None:
    if course.attribute.kind == "class" and course.facts and not course.weak:
        met = set(course.evidence.labels().values.tolist())
        if unmet := [name for name in course.evidence.vocabulary.classes if name not in met]:
            log.info("%s has no trusted label yet of: %s. The model needs some.", course.attribute.name, listed(unmet))


def _check_decoder(catalogue: Catalogue, layout: Layout, settings: Grow, attributes: Sequence[Attribute]) -> list[int]:
    """Before an answer is spent. Returns the state of its input."""
    from .feeding import Candidate, Feed

    candidate = Candidate.of(settings.model, layout.sets, settings.seed, settings.smooth)
    for attribute in attributes:
        if attribute.kind == "number" and attribute.guess and not candidate.decoder.takes_numbers:
            raise VoxmineError(
                f"{attribute.name} is a number, and the model {candidate.model} learns classes. "
                "Choose another, such as svm, or name other attributes."
            )
    return Feed(catalogue, candidate).state


def retrain(corpus: Location, attributes: Sequence[Attribute], budget: int) -> None:
    """For people who are answering now: bring these models and their queue up to date. No setting is recorded."""
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        settings = msgspec.structs.replace(opened.settings.grow, oracle=None, budget=budget)
        layout = Layout(catalogue, learning_sets(opened, settings.sets, attributes))
        courses = [Course(catalogue, attribute, layout, settings, None) for attribute in attributes]
        keep_version(catalogue, new=False)  # a version for every few answers would soon push out all others
        Pass(catalogue, layout, courses, settings, None, None).run(_LIVE_QUEUE, live=True)
