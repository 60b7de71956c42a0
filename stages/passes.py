"""One pass of `grow`: draw a pool, spend answers on it, fit the models, and score every clip."""

import functools
import logging
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.catalogue import Catalogue
from ..corpus.settings import Grow
from ..corpus.votes import Vote, append_votes
from ..learning.loop import Learner, ask_in_rounds, next_questions
from ..learning.selection import STRATEGIES
from .certificates import certificate_of
from .courses import Course
from .curves import CURVE, draw_curves
from .engine import Engine, run_job
from .evidence import answers_spent
from .guessing import Assignment, guess_sheet, save_model, write_guesses, write_heldout, write_spread
from .lessons import WHOLE_UP_TO, Lesson, fair_sample
from .oracle import Oracle
from .pooling import Layout, gather
from .progress import Progress
from .sets import features_table

log = logging.getLogger(__name__)

_A_PASS = 400  # answers taken from one pool of a large corpus before all of it is scored and a new pool is drawn
_QUEUE = 50
_COST_A_GUESS = 3e-5  # seconds


class Pass:
    def __init__(
        self,
        catalogue: Catalogue,
        layout: Layout,
        courses: Sequence[Course],
        settings: Grow,
        oracle: Oracle | None,
        engine: Engine | None,
    ) -> None:
        self.catalogue, self.corpus, self.layout, self.courses = catalogue, catalogue.corpus, layout, courses
        self.settings, self.oracle, self.engine = settings, oracle, engine
        self.spent = answers_spent(catalogue)
        self.rng = np.random.default_rng([settings.seed, self.spent])
        sample = fair_sample(layout, self.rng)
        self.lessons = [Lesson(course.evidence, course.ballots, layout, sample, self.rng) for course in courses]
        clips = functools.reduce(np.union1d, (lesson.clips_needed for lesson in self.lessons), sample)
        gathered = gather(
            layout, clips, np.unique(np.concatenate([lesson.chunks_needed for lesson in self.lessons])), engine
        )
        self.learners = [lesson.begin(gathered) for lesson in self.lessons]
        self.curves = {course.attribute.key: course.facts.get("curve", []) for course in courses}
        self.ids = catalogue.query("SELECT clip_id FROM clips ORDER BY number")["clip_id"].combine_chunks()

    def run(self, queue: int = _QUEUE) -> bool:
        """Without an oracle, so many questions are queued. Returns whether another pass should follow."""
        left, large = max(self.settings.budget - self.spent, 0), len(self.layout.order) > WHOLE_UP_TO
        taken = self._ask(min(left, _A_PASS) if large else left) if self.oracle and left else 0
        self.catalogue.reread_votes()
        more = large and 0 < taken < left
        added, models, stale = [], [], ["questions/grow"]
        for course, lesson in zip(self.courses, self.lessons, strict=True):
            course.reread()
            if course.facts.get("basis") == course.basis:
                lesson.learner.refit()  # for the queue; the stored model, and with it a certificate, stands
                continue
            stale += [f"{table}/{course.attribute.key}" for table in ("models", "guesses", "heldout", "certificates")]
            if shards := self._remake(course, lesson, more):
                models.append((lesson, shards[0]))
                added += shards
        added += self._score(models) + self._queue(0 if self.oracle else min(left, queue))
        self.corpus.log.commit(added, [shard for table in stale for shard in self.corpus.log.shards(table)])
        if models:
            curves = {course.attribute.name: self.curves[course.attribute.key] for course in self.courses}
            self.corpus.store.replace(CURVE, draw_curves(curves))
        return more

    def _remake(self, course: Course, lesson: Lesson, unfinished: bool) -> list[str]:
        """The shards of a new model and then of its guesses for the pool; none if there is nothing to learn from."""
        store, attribute = self.corpus.store, course.attribute
        if certificate_of(course.evidence)[0]:
            log.warning("The model of %s changes, which voids its certificate. Certify it again.", attribute.name)
        if not (finished := lesson.finish(teaching=self.settings.self_training)):
            return []
        (labeller, guesses), wanted = finished, ~lesson.answered()[lesson.items]
        model = save_model(store, attribute, labeller, self._facts(course, lesson, unfinished))
        of_pool = write_guesses(store, attribute, self.ids.take(lesson.items[wanted]), guesses.take(wanted))
        heldout = write_heldout(store, lesson.learner, self.ids.take(lesson.items))
        return [model, *of_pool, *heldout, *write_spread(course.evidence, self.ids)]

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
        with Progress("grow", budget, "answers", self.corpus) as progress:
            for learner in ask_in_rounds(self.learners, ask, budget, strategy, self.rng, self.settings.target):
                progress.advance(len(votes) - taken)
                taken = len(votes)
                self._plot(learner)
        append_votes(self.corpus.store, votes)  # all or none, so that after a kill the same questions are asked
        for learner in self.learners if taken < budget else ():
            log.info("Stopped asking about %s: %s", learner.attribute.name, learner.why_stop(self.settings.target))
        return taken

    def _plot(self, learner: Learner) -> None:
        curve, labels = self.curves[learner.attribute.key], len(learner.labels)
        curve[:] = [*(point for point in curve if point[0] < labels), [labels, learner.expected_accuracy()]]

    def _facts(self, course: Course, lesson: Lesson, unfinished: bool) -> dict[str, Any]:
        fit = lesson.learner.fit
        assert fit
        self._plot(lesson.learner)
        views = [*self.layout.sets, *(f"{name} by speaker" for name in self.layout.sets)]
        weights = fit.kernel.weights.sum(axis=1) / fit.kernel.weights.sum()
        return {
            "basis": course.basis,
            "asking": None if unfinished else course.asking,
            "sets": {name: features_table(self.corpus, name) for name in self.layout.sets},
            "weights": {view: round(float(weight), 3) for view, weight in zip(views, weights, strict=False)},
            "informed": fit.informed,
            "tolerance": getattr(fit.model.target, "tolerance", None),
            "rules": course.rules(fit),
            "curve": self.curves[lesson.attribute.key],
        }

    def _score(self, models: Sequence[tuple[Lesson, str]]) -> list[str]:
        """Guess, on the workers, for the items that have no label and were not in the pool."""
        wanted, layout = [], self.layout
        for lesson, _ in models:
            wanted.append(np.zeros(len(layout.chunk), bool))
            wanted[-1][np.setdiff1d(lesson.open, lesson.items)] = True
        chunks = np.unique(layout.chunk[np.any(wanted, axis=0)]) if models else np.empty(0, int)

        def tasks() -> Iterable[Assignment]:
            for sheet in layout.sheets(chunks):
                subjects = [lesson.subjects(sheet.clips) for lesson, _ in models]
                masks = [mask[sheet.clips] for mask in wanted]
                yield Assignment(sheet, self.ids.take(sheet.clips), list(zip(subjects, masks, strict=True)))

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
