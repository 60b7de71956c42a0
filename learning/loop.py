"""The active-learning loop: one budget, spent a small batch at a time on the attribute where it mends most labels."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..corpus.attributes import Attribute
from .blending import Blended, Blender
from .instances import Bag, witnesses
from .model import Fit, Pool, fit_model
from .process import Kernel
from .selection import Situation, Strategy
from .targets import Classes, target_of

_CURVE = 0.4  # errors fall about as answers to this power
_USELESS = 0.02  # labels mended an answer
_PATIENCE = 100, 10  # answers, and more for each class, before a model that only guesses is given up


@dataclass
class Learner:
    """One attribute's state. A row of `pool` is a clip or a speaker, and stands for `sizes` clips.

    `scale` is the corpus's unlabelled clips over the pool's. `closed` rows cannot be asked about. `base` is the fit
    to trusted labels alone, which is all of `fit` unless a `blender` holds weak votes.
    """

    attribute: Attribute
    classes: Sequence[str]
    pool: Pool
    sizes: np.ndarray
    labels: dict[int, str]
    clips: int
    scale: float = 1.0
    closed: set[int] = field(default_factory=set)
    bags: Sequence[Bag] = ()
    blender: Blender | None = None
    base: Fit | None = None
    fit: Fit | Blended | None = None

    def refit(self, *, final: bool = False, teaching: bool = True) -> None:
        if not self.attribute.guess:
            return
        if final:  # the order decides the folds, and after a kill it is no longer that of the answers
            self.labels = dict(sorted(self.labels.items()))
        if self.labels or self.bags:
            self.base = self._fit_base(final, teaching)
        self.fit = self.blender.fit(self.labels, self.base) if self.blender else self.base

    def _fit_base(self, final: bool, teaching: bool) -> Fit:
        target = target_of(self.attribute, self.classes, list(self.labels.values()))
        inferred, trust = dict[int, str](), 1.0
        if self.bags and isinstance(target, Classes) and self.attribute.background:
            inferred, trust = witnesses(self.pool, self.labels, self.bags, target, self.attribute.background)
        start = self.base.kernel if self.base and not final else None
        fit = fit_model(self.pool, inferred | self.labels, target, final=final, teaching=teaching, start=start)
        return replace(fit, model=replace(fit.model, trust=trust * fit.model.trust))

    @property
    def open(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.sizes)), [*self.labels, *self.closed])

    def errors(self) -> np.ndarray:
        """For each row, how many clips it is expected to label wrongly."""
        doubt = (
            1 - self.fit.guesses.confidence if self.fit else np.full(len(self.sizes), 1 - 1 / max(len(self.classes), 2))
        )
        doubt[list(self.labels)] = 0
        return doubt * self.sizes

    def expected_accuracy(self) -> float:
        """The share of all the corpus's labels that should be right, going by the model's own confidence."""
        return float(1 - self.errors().sum() * self.scale / self.clips)

    def worth(self) -> float:
        """How many labels the next answer should mend: those of its own clips, and others by what it teaches."""
        errors, open_ = self.errors(), self.open
        if not len(open_):
            return 0
        own = float(np.quantile(errors[open_], 0.9))
        if not self.attribute.guess:
            return own
        if self.fit and not self.fit.informed and len(self.labels) >= _PATIENCE[0] + _PATIENCE[1] * len(self.classes):
            return own if self.sizes[open_].max() > 1 else 0
        return own + _CURVE * float(errors.sum()) * self.scale / (len(self.labels) + len(self.classes) + 1)

    def questions(self, strategy: Strategy, rng: np.random.Generator) -> Iterator[int]:
        points, labelled = self.pool.points, np.fromiter(self.labels, int)
        kernel, doubt = (
            (self.fit.kernel, self.fit.guesses.doubt) if self.fit else (Kernel.even(len(points.views)), None)
        )
        # Doubt says nothing until two classes have been seen.
        doubt = doubt if len(set(self.labels.values())) > 1 else None
        return strategy(Situation(points, kernel, labelled, self.open, doubt, self.sizes, rng))

    def why_stop(self, target: float | None) -> str | None:
        if not len(self.open):
            return "nothing is left to ask"
        if target is not None and self.expected_accuracy() >= target:
            return "the target is reached"
        return "answers no longer help" if self.worth() < _USELESS else None


Ask = Callable[[Learner, int], str | None]


def ask_in_rounds(
    learners: Sequence[Learner],
    ask: Ask,
    budget: int,
    strategy: Strategy,
    rng: np.random.Generator,
    target: float | None,
) -> Iterator[Learner]:
    """Yield each learner after it has taken a batch of answers and learnt from them. `ask` may give None, for free."""
    while budget > 0 and (active := [learner for learner in learners if not learner.why_stop(target)]):
        learner = max(active, key=Learner.worth)
        wanted = min(budget, max(2 if learner.sizes.max() > 1 else 4, len(learner.labels) // 8))
        for row in learner.questions(strategy, rng):
            if (value := ask(learner, row)) is None:
                learner.closed.add(row)
                continue
            learner.labels[row] = value
            budget, wanted = budget - 1, wanted - 1
            if not wanted:
                break
        learner.refit()
        yield learner


def next_questions(
    learners: Sequence[Learner], count: int, strategy: Strategy, rng: np.random.Generator, target: float | None
) -> Iterator[tuple[Learner, int, float]]:
    """A queue for people, with each question's priority. An attribute's falls with each question of it in the queue."""
    offers = []
    for learner in learners:
        if not learner.why_stop(target):
            worth, known = learner.worth(), len(learner.labels) + len(learner.classes) + 1
            rows = itertools.islice(learner.questions(strategy, rng), count)
            offers += [(learner, row, worth * known / (known + queued)) for queued, row in enumerate(rows)]
    return iter(sorted(offers, key=lambda offer: -offer[2])[:count])
