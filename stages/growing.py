"""`grow`: ask for the answers that teach most, learn from them, and label the rest."""

import functools
import hashlib
import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.attributes import Attribute
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, writing
from ..corpus.errors import VoxmineError
from ..corpus.settings import Grow, changed
from ..corpus.store import Location
from ..corpus.text import read_bytes
from ..corpus.votes import Vote, append_votes
from ..learning.loop import Learner, ask_in_rounds, next_questions
from ..learning.selection import STRATEGIES
from .certificates import certificate_of
from .curves import CURVE, draw_curves
from .engine import Engine, run_job
from .evidence import AUDIT, Evidence, answers_spent, attributes_in_use, declare_all
from .guessing import Assignment, guess_sheet, save_model, write_guesses
from .lessons import WHOLE_UP_TO, Lesson, fair_sample
from .oracle import Oracle
from .pooling import Layout, gather
from .progress import Progress
from .sets import extracted_sets, features_table, require_sets
from .tallies import Tally, model_facts, tally

log = logging.getLogger(__name__)

_A_PASS = 400  # answers taken from one pool of a large corpus before all of it is scored and a new pool is drawn
_QUEUE = 50
_COST_A_GUESS = 3e-5  # seconds


@dataclass(frozen=True)
class Growth:
    attributes: list[Tally]
    new_answers: int
    answers: int
    questions: int

    def __str__(self) -> str:
        queued = f"; {self.questions} questions wait in `voxmine labels questions`" if self.questions else ""
        return "\n".join(
            [f"{self.answers:,} answers, {self.new_answers:,} of them new{queued}", *map(str, self.attributes)]
        )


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
    seed: int | None = None,
    engine: Engine | None = None,
) -> Growth:
    """Label every clip. An option left out keeps its recorded value.

    With an `oracle`, answers are asked for until the corpus has `budget` of them, `target` of the labels are expected
    to be right, or they no longer help. Without one, the next questions are queued for people.
    """
    with writing(corpus) as opened, Catalogue(opened) as catalogue:
        named, declared = declare_all(opened.settings.attributes, attributes)
        options = {
            "budget": budget,
            "target": target,
            "strategy": strategy,
            "self_training": self_training,
            "seed": seed,
        }
        names = {"attributes": [a.name for a in named] or None, "sets": require_sets(opened, sets) or None}
        settings = changed(opened.settings.grow, oracle=oracle and os.path.abspath(oracle), **names, **options)  # noqa: PTH100
        if oracle == "":
            settings = msgspec.structs.replace(settings, oracle=None)
        chosen = named or declare_all(declared, settings.attributes)[0] or list(attributes_in_use(catalogue))
        if not chosen:
            raise VoxmineError("There is nothing to label. Name an attribute, as in --attribute emotion.")
        used = require_sets(opened, settings.sets) or extracted_sets(opened) or require_sets(opened, ["egemaps"])
        layout = Layout(catalogue, used)
        answerer = Oracle(catalogue, settings.oracle, chosen) if settings.oracle else None
        evidence = _evidence(catalogue, chosen, answerer)
        for of_attribute in evidence:
            of_attribute.warn_of_ties(of_attribute.labels())
            if answerer:
                answerer.prepare(of_attribute.vocabulary)
        opened.record(grow=settings, attributes=declare_all(declared, chosen)[1])

        before = answers_spent(catalogue)
        while not all(_settled(of_attribute, layout, settings) for of_attribute in evidence):
            more = _Pass(catalogue, layout, evidence, settings, answerer, engine).run()
            evidence = _evidence(catalogue, chosen, answerer)
            if not more:
                break
        tallies = [tally(of_attribute) for of_attribute in evidence]
        spent, questions = answers_spent(catalogue), len(opened.read("questions/grow", schemas.QUESTIONS))
    for counts in tallies:
        if counts.informed is False and counts.origins.get("model"):
            log.warning(
                "On the labels so far, the model of %s does no better than guessing. Its confidence shows that.",
                counts.name,
            )
    return Growth(tallies, spent - before, spent, questions)


def _evidence(catalogue: Catalogue, attributes: Sequence[Attribute], oracle: Oracle | None) -> list[Evidence]:
    return [Evidence(catalogue, attribute, oracle.words(attribute) if oracle else ()) for attribute in attributes]


def _settled(evidence: Evidence, layout: Layout, settings: Grow) -> bool:
    facts = model_facts(evidence.catalogue.corpus, evidence.attribute) or {}
    return (facts.get("basis"), facts.get("asking")) == (
        _basis(evidence, layout, settings),
        _asking(evidence, settings),
    )


def _asking(evidence: Evidence, settings: Grow) -> str:
    """A hash of what decides which questions are asked, and how many."""
    oracle = settings.oracle and hashlib.sha256(read_bytes(settings.oracle)).hexdigest()
    return schemas.digest(msgspec.to_builtins(settings), oracle, int(evidence.skipped.sum()))


def _basis(evidence: Evidence, layout: Layout, settings: Grow) -> str:
    """A hash of all that a model is made from, except audits: so a rerun keeps the model and its certificate."""
    catalogue, votes = evidence.catalogue, evidence.votes[~evidence.votes.reason.str.startswith(AUDIT)]
    catalogue.offer("cast", votes[["number", "value", "answer"]].astype({"value": str}))
    catalogue.offer("hinted", evidence.partial[["number", "value"]].astype({"value": str}))
    sums = [
        catalogue.rows(f"SELECT sum(md5_number_lower(concat_ws(' ', {columns}))) FROM {table}")
        for table, columns in (
            ("clips", "number, clip_id, speaker_key"),
            ('"cast"', "number, value, answer"),
            ("hinted", "number, value"),
        )
    ]
    tables = [features_table(catalogue.corpus, name) for name in layout.sets]
    return schemas.digest(sums, tables, len(layout.order), settings.seed, settings.self_training)


class _Pass:
    """Draw a pool, spend answers on it, fit the models, and score every clip."""

    def __init__(
        self,
        catalogue: Catalogue,
        layout: Layout,
        evidence: Sequence[Evidence],
        settings: Grow,
        oracle: Oracle | None,
        engine: Engine | None,
    ) -> None:
        self.catalogue, self.layout, self.settings, self.oracle, self.engine = (
            catalogue,
            layout,
            settings,
            oracle,
            engine,
        )
        self.corpus: Corpus = catalogue.corpus
        self.spent = answers_spent(catalogue)
        self.rng = np.random.default_rng([settings.seed, self.spent])
        sample = fair_sample(layout, self.rng)
        self.lessons = [Lesson(of_attribute, layout, sample, self.rng) for of_attribute in evidence]
        clips = functools.reduce(np.union1d, (lesson.clips_needed for lesson in self.lessons), sample)
        gathered = gather(
            layout, clips, np.unique(np.concatenate([lesson.chunks_needed for lesson in self.lessons])), engine
        )
        self.learners = [lesson.begin(gathered) for lesson in self.lessons]
        self.curves = {
            a.key: (model_facts(self.corpus, a) or {}).get("curve", []) for a in (e.attribute for e in evidence)
        }
        self.ids = catalogue.query("SELECT clip_id FROM clips ORDER BY number")["clip_id"].combine_chunks()

    def run(self) -> bool:
        """Returns whether another pass should follow."""
        left = max(self.settings.budget - self.spent, 0)
        taken = (
            self._ask(left if len(self.layout.order) <= WHOLE_UP_TO else min(left, _A_PASS))
            if self.oracle and left
            else 0
        )
        self.catalogue.reread_votes()
        more = 0 < taken < left and len(self.layout.order) > WHOLE_UP_TO
        added, models, stale = [], [], ["questions/grow"]
        for lesson in self.lessons:
            (evidence,) = _evidence(self.catalogue, [lesson.attribute], self.oracle)
            if (model_facts(self.corpus, lesson.attribute) or {}).get("basis") == _basis(
                evidence, self.layout, self.settings
            ):
                lesson.learner.refit()  # for the queue; the stored model, and with it a certificate, stands
                continue
            if certificate_of(evidence)[0]:
                log.warning(
                    "The model of %s changes, which voids its certificate. Certify it again.", lesson.attribute.name
                )
            stale += [f"{table}/{lesson.attribute.key}" for table in ("models", "guesses", "certificates")]
            if finished := lesson.finish(teaching=self.settings.self_training):
                labeller, guesses = finished
                models.append(
                    (
                        lesson,
                        save_model(self.corpus.store, lesson.attribute, labeller, self._facts(lesson, evidence, more)),
                    )
                )
                wanted = ~lesson.answered()[lesson.items]
                added += write_guesses(
                    self.corpus.store, lesson.attribute, self.ids.take(lesson.items[wanted]), guesses.take(wanted)
                )
        added += (
            [shard for _, shard in models] + self._score(models) + self._queue(0 if self.oracle else min(left, _QUEUE))
        )
        self.corpus.log.commit(added, [shard for table in stale for shard in self.corpus.log.shards(table)])
        if models:
            self.corpus.store.replace(
                CURVE,
                draw_curves({lesson.attribute.name: self.curves[lesson.attribute.key] for lesson in self.lessons}),
            )
        return more

    def _ask(self, budget: int) -> int:
        lessons, votes, taken = {lesson.attribute.key: lesson for lesson in self.lessons}, list[Vote](), 0

        def ask(learner: Learner, row: int) -> str | None:
            assert self.oracle
            reason = self.settings.strategy + (
                " and doubt" if learner.fit and self.settings.strategy == "coverage" else ""
            )
            if vote := self.oracle.answer(learner.attribute, lessons[learner.attribute.key].clips_of(row), reason):
                votes.append(vote)
            return vote.value if vote else None

        for learner in self.learners:
            learner.refit()
        strategy = STRATEGIES[self.settings.strategy]
        with Progress("grow", budget, "answers") as progress:
            for learner in ask_in_rounds(self.learners, ask, budget, strategy, self.rng, self.settings.target):
                append_votes(self.corpus.store, votes)
                progress.advance(len(votes))
                taken += len(votes)
                votes.clear()
                self._plot(learner)
        for learner in self.learners if taken < budget else ():
            log.info("Stopped asking about %s: %s", learner.attribute.name, learner.why_stop(self.settings.target))
        return taken

    def _plot(self, learner: Learner) -> None:
        curve, labels = self.curves[learner.attribute.key], len(learner.labels)
        curve[:] = [*(point for point in curve if point[0] < labels), [labels, learner.expected_accuracy()]]

    def _facts(self, lesson: Lesson, evidence: Evidence, unfinished: bool) -> dict[str, Any]:
        fit = lesson.learner.fit
        assert fit
        self._plot(lesson.learner)
        views = [*self.layout.sets, *(f"{name} by speaker" for name in self.layout.sets)]
        weights = fit.kernel.weights.sum(axis=1) / fit.kernel.weights.sum()
        return {
            "basis": _basis(evidence, self.layout, self.settings),
            "asking": None if unfinished else _asking(evidence, self.settings),
            "sets": {name: features_table(self.corpus, name) for name in self.layout.sets},
            "weights": {view: round(float(weight), 3) for view, weight in zip(views, weights, strict=False)},
            "informed": fit.informed,
            "tolerance": getattr(fit.model.target, "tolerance", None),
            "curve": self.curves[lesson.attribute.key],
        }

    def _score(self, models: Sequence[tuple[Lesson, str]]) -> list[str]:
        """Guess, on the workers, for the items that have no label and were not in the pool."""
        wanted, layout = [], self.layout
        for lesson, _ in models:
            wanted.append(np.zeros(len(layout.chunk), bool))
            wanted[-1][np.setdiff1d(lesson.open, lesson.items)] = True
        chunks = np.unique(layout.chunk[np.any(wanted, axis=0)]) if models else np.empty(0, int)
        subjects = [lesson.subjects() for lesson, _ in models]

        def tasks() -> Iterable[Assignment]:
            for sheet in layout.sheets(chunks):
                parts = [
                    replace(s, **{name: column[sheet.clips] for name, column in vars(s).items()}) for s in subjects
                ]
                yield Assignment(
                    sheet,
                    self.ids.take(sheet.clips),
                    [(part, mask[sheet.clips]) for part, mask in zip(parts, wanted, strict=True)],
                )

        work = functools.partial(guess_sheet, [(lesson.attribute, shard) for lesson, shard in models])
        job = layout.job("guess", chunks, _COST_A_GUESS * len(models))
        return [
            shard
            for shards in run_job(self.engine, job, work, tasks(), weight=lambda task: len(task.ids), alone=True)
            for shard in shards
        ]

    def _queue(self, count: int) -> list[str]:
        lessons, strategy = {lesson.attribute.key: lesson for lesson in self.lessons}, self.settings.strategy
        rows = [
            {"attribute": learner.attribute.key, "priority": priority, "reason": strategy}
            | {"clip_id": self.ids[lessons[learner.attribute.key].items[row]].as_py()}
            for learner, row, priority in next_questions(
                self.learners, count, STRATEGIES[strategy], self.rng, self.settings.target
            )
        ]
        return self.corpus.store.write_shard(
            "questions/grow", schemas.QUESTIONS, pa.Table.from_pylist(rows, schemas.QUESTIONS)
        )
