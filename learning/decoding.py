"""A decoder as one attribute's model: its scores become values, with a confidence from clips that it had not seen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .decoder import Fitted, Training, take
from .markov import smoothed
from .model import INFORMED, skill_of, trust_of
from .space import GROUP
from .targets import Guesses, Tags, Target

_MEASURED_ON = 100  # clips


@dataclass(frozen=True)
class Evened:
    """Classes' scores centred, and divided by their `spreads` on the decoder's own clips: so all folds' are alike."""

    fitted: Fitted
    spreads: tuple[float, ...]

    @classmethod
    def of(cls, fitted: Fitted, training: Training) -> "Evened":
        some = take(training.X, np.arange(0, len(training.X), len(training.X) // _MEASURED_ON + 1))
        return cls(fitted, tuple(float(np.sqrt(each.var(axis=1).mean())) or 1.0 for each in fitted.scores(some)))

    def even(self, scores: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [
            (each - each.mean(axis=1, keepdims=True)) / spread if each.shape[1] > 1 else each
            for each, spread in zip(scores, self.spreads, strict=True)
        ]

    def scores(self, X: object) -> list[np.ndarray]:
        return self.even(self.fitted.scores(X))

    def only(self, targets: Sequence[int]) -> "Evened":
        return Evened(self.fitted.only(targets), tuple(self.spreads[target] for target in targets))


@dataclass(frozen=True)
class Context:
    """Of each clip: the `owners` whose clips have one value, and whether it `follows` the one before in a recording."""

    owners: np.ndarray
    follows: np.ndarray

    @classmethod
    def alone(cls, clips: int) -> "Context":
        return cls(np.arange(clips), np.zeros(clips, bool))

    def take(self, rows: np.ndarray) -> "Context":
        return Context(self.owners[rows], self.follows[rows] & (np.diff(rows, prepend=-2) == 1))

    @property
    def in_run(self) -> np.ndarray:
        return np.asarray(self.follows | np.roll(self.follows, -1))

    def pooled(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each clip's scores as the mean of its owner's, and the number of those."""
        which = pd.factorize(self.owners)[0]
        sizes, sums = np.bincount(which), np.zeros((which.max(initial=-1) + 1, scores.shape[1]))
        np.add.at(sums, which, scores)
        return (sums / sizes[:, None])[which], sizes[which]


def as_columns(target: Target, scores: Sequence[np.ndarray]) -> np.ndarray:
    """[clip, column] as a `Target` takes them. Each tag was a target of its own."""
    return np.column_stack([each[:, 1] for each in scores]) if isinstance(target, Tags) else scores[0]


@dataclass(frozen=True)
class Calibrated:
    """`single` is the calibration for a clip, and `pooled` for a speaker's many.

    With `pairs`, runs of clips are smoothed. That takes their errors for independent, so `runs` calibrates them again.
    """

    target: Target
    single: np.ndarray
    pooled: np.ndarray
    skill: float
    pairs: np.ndarray | None = None
    runs: np.ndarray | None = None

    @classmethod
    def of(
        cls, target: Target, scores: np.ndarray, values: Sequence[str], context: Context, pairs: np.ndarray | None
    ) -> "Calibrated":
        """From held-out `scores`. An owner counts once, so that one label on many clips is not taken for many."""
        firsts, truth = np.unique(context.owners, return_index=True)[1], np.asarray(values, object)
        means, own = context.pooled(scores)[0][firsts], truth[firsts].tolist()
        single, pooled = (target.calibrate(each[:, None], own) for each in (scores[firsts], means))
        plain, in_run = cls(target, single, pooled, skill_of(means, target.encode(own))), context.in_run
        if pairs is None:
            return plain
        along = _along(plain.guess(scores, context), context, pairs)
        return replace(plain, pairs=pairs, runs=target.calibrate(along[in_run], truth[in_run].tolist()))

    @property
    def informed(self) -> bool:
        return self.skill > INFORMED

    def guess(self, scores: np.ndarray, context: Context) -> Guesses:
        (means, sizes), trust = context.pooled(scores), np.full(len(scores), trust_of(self.skill))
        both = [self.target.decode(means[:, None], each, trust) for each in (self.single, self.pooled)]
        guesses = Guesses.joined(both).take(np.arange(len(scores)) + len(scores) * (sizes >= GROUP))
        if self.pairs is None or self.runs is None or not context.follows.any():
            return guesses
        in_runs = self.target.decode(_along(guesses, context, self.pairs), self.runs, trust)
        return Guesses.joined([guesses, in_runs]).take(np.arange(len(scores)) + len(scores) * context.in_run)


def _along(guesses: Guesses, context: Context, pairs: np.ndarray) -> np.ndarray:
    """Smoothed chances as scores [clip, 1, class]."""
    assert guesses.chances is not None
    return np.log(smoothed(guesses.chances, context.follows, pairs) + 1e-4)[:, None]


@dataclass(frozen=True)
class Decoding:
    """What `grow` stores for a decoder."""

    fitted: Evened
    calibrated: Calibrated

    @property
    def target(self) -> Target:
        return self.calibrated.target

    def scores(self, X: object) -> np.ndarray:
        return as_columns(self.target, self.fitted.scores(X))
