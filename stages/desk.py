"""Handing questions to several people at once, and journalling what they answer. It never waits for a model."""

import collections
import secrets
import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

from ..corpus.attributes import NO_TAGS, Vocabulary
from ..corpus.errors import VoxmineError
from ..corpus.votes import FLAGS, UNDONE, Journal, Vote
from ..learning.panel import CHECKS, TEST
from .agenda import Agenda, Clip, Topic
from .evidence import AUDIT
from .sounds import Sounds

_HOLD = 120  # seconds for which a question that is out goes to nobody else
_RUN = 10  # questions in a row about one attribute, since changing task slows people down
_AHEAD = 40  # clips of each attribute that are decoded in advance
_UNDO = 100  # answers that a rater can take back
_OUT = _UNDO + 20  # questions that a rater can have open
_LONGEST_TEXT = 100


@dataclass(frozen=True)
class Question:
    """Its `id` says nothing about the clip, so a repeat or an audit cannot be told from any other."""

    id: str
    rater: str
    attribute: str
    subject: Hashable
    clip: Clip
    kind: str
    reason: str

    @property
    def paid(self) -> bool:
        """Whether an answer counts against the budget."""
        return self.kind != "test" and not self.reason.startswith(AUDIT)

    def vote(self, value: str | None, kind: str | None = None) -> Vote:
        place = self.clip.recording, self.clip.start, self.clip.end
        return Vote(self.attribute, value, kind or self.kind, self.rater, self.reason, *place)  # type: ignore[arg-type]


class Desk:
    def __init__(self, agenda: Agenda, journal: Journal, sounds: Sounds, budget: int) -> None:
        self.agenda, self.journal, self.sounds, self.budget = agenda, journal, sounds, budget
        self.spent, self.changes = agenda.spent, 0
        self.answered = collections.Counter[str]()
        self.taught: set[str] = set()  # attributes with answers from here that are no audit's
        self._lock = threading.RLock()
        self._out: dict[str, dict[str, Question]] = collections.defaultdict(dict)
        self._held: dict[str, tuple[Question, float]] = {}
        self._done: dict[str, list[tuple[Question, Vote]]] = collections.defaultdict(list)
        self._runs: dict[str, tuple[str, int]] = {}
        self._unheard: set[str] = set()
        self._since: list[Callable[[], None]] = []
        self._prepare()

    def renew(self, read: Callable[[], Agenda]) -> None:
        """Take a new agenda, with what was answered while it was being read."""
        with self._lock:
            self._since.clear()
            spent = self.spent
        agenda = read()
        with self._lock:
            self.agenda, self.spent = agenda, max(self.spent, agenda.spent) if self.spent != spent else agenda.spent
            for change in self._since:
                change()
            self._close_gone()
            self._prepare()

    def _close_gone(self) -> None:
        """A clip that has left the corpus is no longer played, and no vote names it again."""
        for out in self._out.values():
            for question in [each for each in out.values() if not self.agenda.has(each.clip)]:
                del out[question.id]
                self._held.pop(question.id, None)
        for done in self._done.values():
            done[:] = [(question, vote) for question, vote in done if self.agenda.has(question.clip)]

    def ask(self, rater: str, *, afresh: bool = False) -> Question | str:
        """A question, or why there is none. A rater who begins `afresh` gives up those that they had."""
        _check_text("name", rater)
        with self._lock:
            now = time.monotonic()
            if afresh:
                self._held = {key: hold for key, hold in self._held.items() if hold[0].rater != rater}
            # Back from a break, a rater still has their questions on the page.
            held = [question for question, until in self._held.values() if until > now or question.rater == rater]
            room = self.spent + sum(question.paid for question in held) < self.budget
            for topic in self._topics(rater):
                if (question := self._ask(topic, rater, held)) and (room or not question.paid):
                    key, count = self._runs.get(rater, ("", 0))
                    self._runs[rater] = (
                        question.attribute,
                        count + 1 if key == question.attribute and count < _RUN else 1,
                    )
                    self._hand_out(question)
                    self._prepare()
                    return question
            if any(topic.panel.turned_away(rater) for topic in self.agenda.topics.values()):
                return "Your answers differ too often from the known ones and from other people's, so you get no more."
            if self.spent >= self.budget and not any(t.panel.fixed or t.audit for t in self.agenda.topics.values()):
                return f"The budget of {self.budget:,} answers is spent. Start voxmine annotate with a larger --budget."
            if any(topic.audit for topic in self.agenda.topics.values()):
                return "The audit has no question for you now. If it needs more, they come here in a moment."
            return "No question is waiting for you: all are answered, or someone else has them."

    def _topics(self, rater: str) -> list[Topic]:
        key, count = self._runs.get(rater, ("", 0))

        def urgency(topic: Topic) -> tuple:
            panel = topic.panel
            head = topic.subjects[next(iter(panel.queue))].priority if panel.queue else 0
            doubt = bool(panel.doubtful) and len(self._runs) > 1
            return topic.attribute.key == key and count < _RUN, bool(topic.audit), doubt, head, -len(panel.answers)

        return sorted(self.agenda.topics.values(), key=urgency, reverse=True)

    def _ask(self, topic: Topic, rater: str, out: list[Question]) -> Question | None:
        key, panel, subjects = topic.attribute.key, topic.panel, topic.subjects
        held = {q.subject for q in out if q.attribute == key and (q.rater == rater or not panel.fixed)}

        def free(subject: Hashable) -> bool:
            return subject not in held and subject in subjects and subjects[subject].clip.id not in self._unheard

        if not (asked := panel.ask(rater, free, lambda subject: self.sounds.ready(subjects[subject].clip))):
            return None
        subject, why = asked
        kind = "test" if why == TEST else "check" if why in CHECKS else "answer"
        reason = topic.audit or (why if kind == "check" else subjects[subject].reason)
        return Question(secrets.token_hex(8), rater, key, subject, subjects[subject].clip, kind, reason)

    def _hand_out(self, question: Question) -> None:
        out = self._out[question.rater]
        out[question.id], self._held[question.id] = question, (question, time.monotonic() + _HOLD)
        if len(out) > _OUT:
            self._held.pop(out.pop(next(iter(out))).id, None)

    def _prepare(self) -> None:
        for topic in self.agenda.topics.values():
            upcoming = topic.panel.upcoming(_AHEAD)
            self.sounds.prepare(topic.subjects[subject].clip for subject in upcoming if subject in topic.subjects)

    def question(self, rater: str, question_id: str) -> Question:
        with self._lock:
            if question := self._out.get(rater, {}).get(question_id):
                return question
        raise LookupError("That question is no longer open.")

    def unheard(self, question: Question) -> None:
        """Its audio cannot be read, so nobody is asked about it."""
        with self._lock:
            self._unheard.add(question.clip.id)
            self._held.pop(question.id, None)

    def describe(self, question: Question) -> dict[str, Any]:
        """All that a rater is shown. It holds no guess."""
        topic = self.agenda.topics[question.attribute]
        attribute = topic.attribute
        about = {"attribute": attribute.name, "level": attribute.level, "kind": attribute.kind, "range": topic.range}
        return {"id": question.id, "classes": topic.classes, "open": not attribute.classes} | about

    def answer(self, rater: str, question_id: str, value: str | None = None, flag: str | None = None) -> None:
        """A `value`, a `flag` or with neither a skip. It is on the disk when this returns."""
        with self._lock:
            if any(done.id == question_id for done, _ in self._done.get(rater, ())):
                return  # sent again, after its acknowledgement was lost
            question = self.question(rater, question_id)
            if flag not in (None, *FLAGS):
                raise VoxmineError(f"{flag!r} is no flag. Use {' or '.join(FLAGS)}.")
            value = None if flag or value is None else self._spelt(question, value)
        vote = question.vote(flag, "flag") if flag and question.kind == "answer" else question.vote(value)
        self.journal.append(vote)
        with self._lock:
            if self._out[rater].pop(question_id, None):
                self._held.pop(question_id, None)
                self._done[rater][:] = [*self._done[rater][-_UNDO:], (question, vote)]
                self._change(question, value is not None, "record", value)

    def undo(self, rater: str) -> Question:
        """Take back the rater's last answer, and ask its question again."""
        with self._lock:
            if not self._done.get(rater):
                raise LookupError("There is nothing to undo.")
            question, vote = self._done[rater].pop()
        try:
            self.journal.append(replace(vote, value=None, reason=UNDONE))
        except OSError:  # or trying again would take back the answer before it
            with self._lock:
                self._done[rater].append((question, vote))
            raise
        with self._lock:
            self._change(question, -(vote.value is not None and vote.kind != "flag"), "withdraw")
            self._hand_out(question)
        return question

    def _change(self, question: Question, answers: int, action: str, *value: str | None) -> None:
        subject = self.agenda.topics[question.attribute].subjects.get(question.subject)

        def change() -> None:
            topic = self.agenda.topics[question.attribute]
            getattr(topic.panel, action)(question.subject, question.rater, *value, check=question.kind != "answer")
            if subject and self.agenda.has(subject.clip):
                topic.subjects.setdefault(question.subject, subject)
            elif question.subject not in topic.subjects:
                topic.panel.queue.pop(question.subject, None)
            if value and value[0] and topic.attribute.kind != "number":
                classes = Vocabulary(topic.attribute, topic.classes).extended(value).classes  # type: ignore[arg-type]
                self.agenda.topics[question.attribute] = replace(topic, classes=classes)

        change()
        self._since.append(change)
        self.spent, self.changes = self.spent + answers * question.paid, self.changes + 1
        self.answered[question.rater] += answers
        if answers and question.paid:
            self.taught.add(question.attribute)

    def _spelt(self, question: Question, text: str) -> str:
        topic = self.agenda.topics[question.attribute]
        attribute = topic.attribute
        for word in text.split(";") if attribute.kind == "tags" else [text]:
            _check_text("answer", word or NO_TAGS)
        value = Vocabulary(attribute, topic.classes).extended([text]).value(text, "The answer")
        if value is None:
            raise VoxmineError(f"{text!r} is no answer. Skip the clip if you cannot tell.")
        if attribute.kind == "number" and not topic.range[0] <= float(value) <= topic.range[1]:
            raise VoxmineError(
                f"{text} is outside {topic.range[0]:g} to {topic.range[1]:g}. Give a number within that."
            )
        return value


def _check_text(what: str, text: str) -> None:
    if not (text.strip() and text.isprintable() and len(text) <= _LONGEST_TEXT):
        raise VoxmineError(f"The {what} must be 1 to {_LONGEST_TEXT} printable characters.")
