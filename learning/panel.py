"""Who is asked what about one attribute: checks now and then, another rater while a label is in doubt, else the new."""

import collections
import itertools
import random
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass

from .crowd import Crowd

NEW, DOUBT, OVERLAP, KNOWN, REPEAT, TEST = "new", "doubt", "overlap", "known answer", "repeat", "test"
CHECKS = (KNOWN, REPEAT)  # their answers judge the rater, and make no label
MOST_ANSWERS, MOST_SKIPS = 7, 2  # of one subject
_CHECK_SHARE, _EARLY_CHECKS = 0.02, 4  # the share of questions that are checks is higher at first
_FORGOTTEN = 20  # answers after which a question can be repeated
_JUDGED = 30  # compared answers on which a rater can be turned away
_LOOK_AHEAD = 30  # subjects among which one that is ready goes first


@dataclass(frozen=True)
class Rules:
    """A label is in doubt under `confidence`. A rater with a proven trust under `least_trust` is asked no more."""

    confidence: float = 0.65
    least_trust: float = 0.4


class Panel:
    """Subjects are any keys. `queue` has the new ones, best first; `known` has those whose value a table gave."""

    fixed = False  # whether all raters hear the same

    def __init__(self, rules: Rules, crowd: Crowd, seed: int | None = None) -> None:
        self.rules, self.crowd, self._random = rules, crowd, random.Random(seed)
        self.queue: dict[Hashable, None] = {}
        self.known: dict[Hashable, str] = {}
        self.answers: dict[Hashable, dict[str, str | None]] = {}  # None is a skip
        self.checks: dict[tuple[Hashable, str], str | None] = {}
        self.doubtful: dict[Hashable, None] = {}
        self._history: dict[str, list[Hashable]] = collections.defaultdict(list)

    def reconsider(self, subjects: Iterable[Hashable]) -> None:
        """After answers, or a new `crowd`."""
        for subject in subjects:
            answers = self.answers.get(subject, {})
            values = {rater: value for rater, value in answers.items() if value is not None}
            if values:
                doubt = len(values) < MOST_ANSWERS and self.crowd.confidence(values) < self.rules.confidence
            if answers and len(answers) - len(values) < MOST_SKIPS and (not values or doubt):
                self.doubtful[subject] = None
            else:
                self.doubtful.pop(subject, None)

    def record(self, subject: Hashable, rater: str, value: str | None, *, check: bool) -> None:
        self._history[rater].append(subject)
        if check:
            self.checks[subject, rater] = value
        else:
            self.answers.setdefault(subject, {})[rater] = value
            self.queue.pop(subject, None)
            self.reconsider([subject])

    def withdraw(self, subject: Hashable, rater: str, *, check: bool) -> None:
        if check:
            self.checks.pop((subject, rater), None)
        elif answers := self.answers.get(subject):
            answers.pop(rater, None)
            self.reconsider([subject])
            if not answers:
                del self.answers[subject]
                self.queue = {subject: None} | self.queue

    def turned_away(self, name: str) -> bool:
        """Of two who disagree, nobody can tell which is wrong, so it takes a third or known answers."""
        rater, judges = self.crowd.raters.get(name), len(self.crowd.raters) > 2 or bool(self.known)
        return bool(judges and rater and rater.compared >= _JUDGED and rater.trust < self.rules.least_trust)

    def upcoming(self, count: int) -> list[Hashable]:
        return [subject for kind in (self.doubtful, self.queue) for subject in itertools.islice(kind, count)]

    def ask(
        self, rater: str, free: Callable[[Hashable], bool], ready: Callable[[Hashable], bool] = bool
    ) -> tuple[Hashable, str] | None:
        """A subject that is `free`, and why. There is no check without other work."""
        if self.turned_away(rater):
            return None

        def first(subjects: Iterable[Hashable]) -> Hashable | None:
            open_ = (each for each in subjects if free(each) and rater not in self.answers.get(each, ()))
            ahead = list(itertools.islice(open_, _LOOK_AHEAD))
            return next(filter(ready, ahead), ahead[0]) if ahead else None

        for why, subjects in ((DOUBT, self.doubtful), (NEW, self.queue)):
            if (subject := first(subjects)) is not None:
                share = _CHECK_SHARE + _EARLY_CHECKS / (len(self._history[rater]) + 20)
                checks = self._checks(rater) if self._random.random() < share else iter(())
                return next((check for check in checks if free(check[0])), (subject, why))
        return None

    def _checks(self, rater: str) -> Iterator[tuple[Hashable, str]]:
        """Other people's answers and known ones say more than a rater's own, which are drawn a third as often."""
        history = self._history[rater]
        others = [their[-1] for name, their in self._history.items() if name != rater and their]
        kinds = [(KNOWN, list(self.known)), (OVERLAP, others)] * 3 + [(REPEAT, history[-10 * _FORGOTTEN : -_FORGOTTEN])]
        for why, subjects in self._random.sample(kinds, len(kinds)):
            for subject in self._random.sample(subjects, min(len(subjects), 5)):
                answers = self.answers.get(subject, {})
                fitting = {
                    KNOWN: True,
                    REPEAT: answers.get(rater),
                    OVERLAP: any(answers.values()) and rater not in answers,
                }
                if fitting[why] and (subject, rater) not in self.checks:
                    yield subject, why


class Listening(Panel):
    """Every rater hears all of the `queue`, each in an order of their own, and no answer makes a label."""

    fixed = True

    def ask(
        self, rater: str, free: Callable[[Hashable], bool], ready: Callable[[Hashable], bool] = bool
    ) -> tuple[Hashable, str] | None:
        left = [subject for subject in self.queue if (subject, rater) not in self.checks and free(subject)]
        return (self._random.choice(left), TEST) if left else None

    def turned_away(self, name: str) -> bool:
        return False
