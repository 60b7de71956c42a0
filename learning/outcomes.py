"""The values that weak votes choose among. Numbers and tag sets become a bounded list, and are then like classes."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.special

from .ballots import Ballots
from .targets import COVERAGE, Classes, Guesses, Numbers, Target

_MOST = 120  # numbers or tag sets


@dataclass(frozen=True)
class Outcomes:
    target: Target
    names: tuple[str, ...]

    @classmethod
    def of(cls, target: Target, values: Sequence[str]) -> "Outcomes":
        """The distinct `values`; if they are too many, the commonest tag sets or evenly ranked numbers."""
        counts = collections.Counter(values)
        if isinstance(target, Numbers):
            names = sorted(counts, key=float)
            ranks = np.unique(np.linspace(0, len(names) - 1, _MOST).round().astype(int))[: len(names)]
            return cls(target, tuple(names[rank] for rank in ranks))
        names = sorted(counts, key=lambda name: (-counts[name], name))
        return cls(target, tuple(sorted(names if isinstance(target, Classes) else names[:_MOST])))

    def widened(self, target: Target, values: Sequence[str]) -> "Outcomes":
        """With all classes, or with more `values`, after its own."""
        more = target.classes if isinstance(target, Classes) else Outcomes.of(target, values).names
        return Outcomes(target, tuple(dict.fromkeys((*self.names, *more))))

    def places(self, values: Sequence[str]) -> np.ndarray:
        """The index of each value, or -1; for a number, of the nearest."""
        if isinstance(self.target, Numbers):
            order = np.argsort(numbers := np.array(self.names, float))
            return order[((numbers[order][1:] + numbers[order][:-1]) / 2).searchsorted(np.array(values, float))]
        places = {name: place for place, name in enumerate(self.names)}
        return np.array([places.get(value, -1) for value in values], int)

    def placed(self, ballots: Ballots) -> Ballots:
        """With each vote's outcome among these, or left out if it is not."""
        return ballots.renamed(self.names, self.places(ballots.names))

    def agreeing(self, chances: np.ndarray) -> np.ndarray:
        """[row, outcome]: the chance that each outcome would count as right."""
        if not isinstance(self.target, Numbers):
            return chances
        return np.asarray(chances @ (np.abs(self._gaps()) <= self.target.tolerance))

    def encode(self, chances: np.ndarray) -> np.ndarray:
        """Targets for regression: centred, with a variance of about one. Near numbers get like targets."""
        if isinstance(self.target, Numbers):
            chances = chances @ np.exp(-0.5 * (self._gaps() / self.target.deviation) ** 2)
        centred = chances - chances.mean(axis=0)
        return np.asarray(centred / (centred.std() + 1e-6))

    def _gaps(self) -> np.ndarray:
        numbers = np.array(self.names, float)
        return np.subtract.outer(numbers, numbers)

    def chances(self, guesses: Guesses) -> np.ndarray:
        """[row, outcome]: what a model of trusted labels thinks."""
        count = len(self.names)
        if isinstance(self.target, Classes):
            assert guesses.chances is not None
            return guesses.chances[:, [self.target.classes.index(name) for name in self.names]]
        if guesses.low is not None and guesses.high is not None:
            deviation = (guesses.high - guesses.low) / (2 * scipy.special.ndtri((1 + COVERAGE) / 2)) + 1e-9
            away = (np.array(self.names, float) - guesses.values.astype(float)[:, None]) / deviation[:, None]
            return np.asarray(scipy.special.softmax(-3 * np.log1p(away**2 / 4), axis=1))  # Student's t
        own = self.places(guesses.values.tolist())[:, None] == np.arange(count)
        return np.asarray(own * guesses.confidence[:, None] + (1 - guesses.confidence[:, None]) / count)

    def decode(self, chances: np.ndarray, ties: np.ndarray) -> Guesses:
        """`ties` [row, outcome] are scores that decide only where `chances` hardly do."""
        right = self.agreeing(chances)
        best = np.argmax(np.log(right + chances + 1e-300) + 0.01 * ties, axis=1)
        values, confidence = np.array(self.names, object)[best], right[np.arange(len(best)), best]
        if not isinstance(self.target, Numbers):
            return Guesses(values, confidence, -confidence)
        order = np.argsort(numbers := np.array(self.names, float))
        below = np.cumsum(chances[:, order], axis=1) / chances.sum(axis=1, keepdims=True)
        low, high = (numbers[order][np.argmax(below >= (1 + side * COVERAGE) / 2, axis=1)] for side in (-1, 1))
        return Guesses(values, confidence, None, np.minimum(low, numbers[best]), np.maximum(high, numbers[best]))
