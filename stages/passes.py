"""One pass of `grow`: draw a pool, spend answers on it, fit the models, and score every clip."""

import functools
import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..corpus import schemas
from ..corpus.catalogue import Catalogue
from ..corpus.settings import OWN_MODEL, Grow
from ..corpus.votes import Vote
from ..learning.loop import Learner, ask_in_rounds, next_questions
from ..learning.selection import STRATEGIES
from .certificates import certificate_of
from .courses import OF_A_MODEL, Course
from .curves import CURVE, draw_curves
from .engine import Engine
from .evidence import answers_spent
from .guessing import Order, guess_all, save_model, write_guesses, write_heldout, write_spread, write_tested
from .lessons import WHOLE_UP_TO, Lesson, fair_sample
from .oracle import Oracle
from .pooling import Layout, gather
from .progress import Progress
from .sets import features_table

log = logging.getLogger(__name__)

_A_PASS = 400  # answers taken from one pool of a large corpus before all of it is scored and a new pool is drawn
_QUEUE = 50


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
        self.ids = catalogue.ids

    def run(self, queue: int = _QUEUE, *, live: bool = False) -> bool:
        """Without an oracle, so many questions are queued. Returns whether another pass should follow.

        For people who are answering `live`, a decoder is not learnt again, since they would wait for it.
        """
        left, large = max(self.settings.budget - self.spent, 0), len(self.layout.order) > WHOLE_UP_TO
        taken = self._ask(min(left, _A_PASS) if large else left) if self.oracle and left else 0
        more, own, outdated = large and 0 < taken < left, self.settings.model == OWN_MODEL, []
        for course, lesson in zip(self.courses, self.lessons, strict=True):
            course.reread()
            if course.outdated and not course.held and (own or not live):
                outdated.append((course, lesson))
                if certificate_of(course.evidence)[0]:
                    log.warning(
                        "The model of %s changes, which voids its certificate. Certify it again.", course.attribute.name
                    )
            if not own or (course, lesson) not in outdated:
                lesson.learner.refit()  # for the queue; otherwise the stored model, and with it a certificate, stands
        made = (self._modelled if own else self._decoded)(outdated, more)
        made += [shard for course, _ in outdated if made for shard in course.write_met()]
        stale = [f"{table}/{course.attribute.key}" for course, _ in outdated for table in OF_A_MODEL]
        added = made + self._queue(0 if self.oracle else min(left, queue))
        self.corpus.log.commit(
            added, [s for table in [*stale, "questions/grow"] for s in self.corpus.log.shards(table)]
        )
        if made and own:
            curves = {course.attribute.name: self.curves[course.attribute.key] for course in self.courses}
            self.corpus.store.replace(CURVE, draw_curves(curves))
        elif made:
            self.corpus.store.remove([CURVE])
        return more

    def _modelled(self, outdated: Sequence[tuple[Course, Lesson]], unfinished: bool) -> list[str]:
        if self.settings.augment and outdated:
            self._copy([lesson for _, lesson in outdated])
        made = [(lesson, shards) for course, lesson in outdated if (shards := self._remake(course, lesson, unfinished))]
        return [s for _, shards in made for s in shards] + self._score([(lesson, shards[0]) for lesson, shards in made])

    def _copy(self, lessons: Sequence[Lesson]) -> None:
        from .augmenting import copied_points

        clips = functools.reduce(np.union1d, (lesson.to_copy for lesson in lessons))
        copies = copied_points(
            self.catalogue, self.layout, lessons[0].gathered.space, clips, self.settings, self.engine
        )
        for lesson in lessons:
            lesson.copies = copies

    def _decoded(self, outdated: Sequence[tuple[Course, Lesson]], unfinished: bool) -> list[str]:
        """The shards of the decoder's models and guesses. The questions were still chosen by grow's own model."""
        from .conditions import Noises
        from .feeding import Candidate
        from .teaching import decode_all, teach

        settings, store, shards, models = self.settings, self.corpus.store, list[str](), []
        candidate = Candidate.of(settings.model, self.layout.sets, settings.seed, settings.smooth)
        noises, evidences = (
            Noises.at(settings.augment_noise) if settings.augment else None,
            [c.evidence for c, _ in outdated],
        )
        every = teach(self.catalogue, self.layout, evidences, candidate, self.engine, noises)
        for course, _ in outdated:
            if taught := every.get(course.attribute.key):
                decoding, attribute = taught.decoding, course.attribute
                facts = self._facts(course, unfinished, candidate.sets, decoding.target, decoding.calibrated.informed)
                models.append((course.evidence, shard := save_model(store, attribute, decoding, facts)))
                tested = decoding.target, self.ids.take(taught.clips), taught.tested, taught.values
                shards += [shard, *write_tested(store, attribute, *tested), *write_spread(course.evidence, self.ids)]
        wanted = [~evidence.labels().trusted for evidence, _ in models]
        return shards + decode_all(self.catalogue, self.layout, candidate, models, wanted, self.engine)

    def _remake(self, course: Course, lesson: Lesson, unfinished: bool) -> list[str]:
        """The shards of a new model and then of its guesses for the pool; none if there is nothing to learn from."""
        store, attribute = self.corpus.store, course.attribute
        if not (finished := lesson.finish(teaching=self.settings.self_training)):
            return []
        (labeller, guesses), wanted = finished, ~lesson.answered()[lesson.items]
        model = save_model(store, attribute, labeller, self._own_facts(course, lesson, unfinished))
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
        self.catalogue.add_votes(votes)  # all or none, so that after a kill the same questions are asked
        for learner in self.learners if taken < budget else ():
            log.info("Stopped asking about %s: %s", learner.attribute.name, learner.why_stop(self.settings.target))
        return taken

    def _plot(self, learner: Learner) -> None:
        curve, labels = self.curves[learner.attribute.key], len(learner.labels)
        curve[:] = [*(point for point in curve if point[0] < labels), [labels, learner.expected_accuracy()]]

    def _facts(
        self, course: Course, unfinished: bool, sets: Sequence[str], target: object, informed: bool
    ) -> dict[str, Any]:
        return {
            "name": self.settings.model,
            "basis": course.basis_now,
            "asking": None if unfinished else course.asking,
            "sets": {name: features_table(self.corpus, name) for name in sets},
            "informed": informed,
            "tolerance": getattr(target, "tolerance", None),
        }

    def _own_facts(self, course: Course, lesson: Lesson, unfinished: bool) -> dict[str, Any]:
        fit = lesson.learner.fit
        assert fit
        self._plot(lesson.learner)
        views = [*self.layout.sets, *(f"{name} by speaker" for name in self.layout.sets)]
        weights = fit.kernel.weights.sum(axis=1) / fit.kernel.weights.sum()
        return self._facts(course, unfinished, self.layout.sets, fit.model.target, fit.informed) | {
            "weights": {view: round(float(weight), 3) for view, weight in zip(views, weights, strict=False)},
            "rules": course.rules(fit),
            "curve": self.curves[lesson.attribute.key],
        }

    def _score(self, models: Sequence[tuple[Lesson, str]]) -> list[str]:
        """Guess for the items that have no label and were not in the pool."""
        orders = []
        for lesson, shard in models:
            wanted = np.zeros(len(self.layout.chunk), bool)
            wanted[np.setdiff1d(lesson.open, lesson.items)] = True
            orders.append(Order(lesson.attribute, shard, lesson.subjects, wanted))
        return guess_all(self.layout, self.ids, orders, self.engine)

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
