"""The three kinds of attribute: how values become targets, and how scores become values with a confidence.

Each is calibrated on scores of labelled points that the model had not seen, so a model that knows nothing says so.
`scores` are [point, teacher, column]: the teachers are people alone, self-training and co-training.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import scipy.optimize
import scipy.special

from ..corpus.attributes import NO_TAGS, Attribute, tags_in

COVERAGE = 0.9  # of a number's interval
_SLOPE_LEEWAY, _BIAS_LEEWAY = 2.5, 0.5  # prior deviations


@dataclass(frozen=True)
class Guesses:
    """`confidence` is the chance that a value is right. `doubt`, where there is one, ranks them for asking.

    `chances` are [point, class]. A `voted` value agrees with the point's own weak votes.
    """

    values: np.ndarray
    confidence: np.ndarray
    doubt: np.ndarray | None
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    chances: np.ndarray | None = None
    voted: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Guesses":
        return replace(self, **{name: column[rows] for name, column in vars(self).items() if column is not None})

    @classmethod
    def joined(cls, parts: Sequence["Guesses"]) -> "Guesses":
        names = [name for name, column in vars(parts[0]).items() if column is not None]
        return replace(parts[0], **{name: np.concatenate([getattr(part, name) for part in parts]) for name in names})


class Target(Protocol):
    def encode(self, values: Sequence[str]) -> np.ndarray:
        """[point, column], centred, with a variance of about one."""

    def calibrate(self, scores: np.ndarray, values: Sequence[str]) -> np.ndarray: ...

    def decode(self, scores: np.ndarray, calibration: np.ndarray, trust: np.ndarray) -> Guesses:
        """`trust` falls from 1 to 0 for points that are unlike all labelled ones."""

    def agree(self, guessed: Sequence[str], values: Sequence[str]) -> np.ndarray: ...


def target_of(attribute: Attribute, classes: Sequence[str], values: Sequence[str]) -> Target:
    if attribute.kind == "number":
        numbers = np.array(values, float)
        mean, deviation = (float(numbers.mean()), float(numbers.std())) if len(numbers) else (0.0, 0.0)
        deviation = deviation or max(abs(mean) / 4, 1.0)
        return Numbers(mean, deviation, attribute.tolerance or float(f"{deviation / 2:.2g}"))
    return (Classes if attribute.kind == "class" else Tags)(tuple(classes))


def _logits(scores: np.ndarray, calibration: np.ndarray) -> np.ndarray:
    return np.einsum("ptc,t->pc", scores, calibration[: scores.shape[1]]) + calibration[scores.shape[1] : -1]


def _fit_logits(
    scores: np.ndarray, truth: np.ndarray, link: Callable[[np.ndarray], tuple[float, np.ndarray]], bias_leeway: float
) -> np.ndarray:
    """A slope for each teacher, never negative, so that one that misleads is dropped; a bias a column; the count."""
    teachers = scores.shape[1]
    leeway = np.r_[np.full(teachers, _SLOPE_LEEWAY), np.full(scores.shape[2], bias_leeway)]

    def cost(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        logits = _logits(scores, np.append(parameters, 0))
        normaliser, probabilities = link(logits)
        errors = probabilities - truth
        gradient = np.r_[np.einsum("ptc,pc->t", scores, errors), errors.sum(axis=0)] + parameters / leeway**2
        return normaliser - np.sum(logits * truth) + np.sum((parameters / leeway) ** 2) / 2, gradient

    bounds = [(0, None)] * teachers + [(None, None)] * scores.shape[2]
    return np.append(scipy.optimize.minimize(cost, np.zeros(len(leeway)), jac=True, bounds=bounds).x, len(scores))


def humble(trust: np.ndarray, count: float) -> np.ndarray:
    """The weight left to a calibration from `count` labels, which cannot show an error rate under 1 in `count`."""
    return (trust * (count + 1) / (count + 3))[:, None]


class _Named:
    def agree(self, guessed: Sequence[str], values: Sequence[str]) -> np.ndarray:
        return np.asarray(guessed, object) == np.asarray(values, object)


@dataclass(frozen=True)
class Classes(_Named):
    classes: tuple[str, ...]

    def indicators(self, values: Sequence[str]) -> np.ndarray:
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.eye(len(self.classes))[[numbers[value] for value in values]]

    def encode(self, values: Sequence[str]) -> np.ndarray:
        one_hot = self.indicators(values)
        return (one_hot - (one_hot.sum(axis=0) + 1) / (len(one_hot) + len(self.classes))) * np.sqrt(len(self.classes))

    def calibrate(self, scores: np.ndarray, values: Sequence[str]) -> np.ndarray:
        def link(logits: np.ndarray) -> tuple[float, np.ndarray]:
            normalisers = scipy.special.logsumexp(logits, axis=1, keepdims=True)
            return normalisers.sum(), np.exp(logits - normalisers)

        return _fit_logits(scores, self.indicators(values), link, _BIAS_LEEWAY)

    def probabilities(self, scores: np.ndarray, calibration: np.ndarray) -> np.ndarray:
        return scipy.special.softmax(_logits(scores, calibration), axis=1)

    def decode(self, scores: np.ndarray, calibration: np.ndarray, trust: np.ndarray) -> Guesses:
        weight = humble(trust, calibration[-1])
        # Where calibration finds no signal yet, the raw scores still break its ties better than class order would.
        logits = _logits(scores, calibration) + 0.01 * scores[:, 0]
        chances = weight * scipy.special.softmax(logits, axis=1) + (1 - weight) / max(len(self.classes), 2)
        ranked = np.sort(scores[:, 0], axis=1)
        doubt = ranked[:, -min(2, len(self.classes))] - ranked[:, -1]
        values = np.array(self.classes, object)[logits.argmax(axis=1)]
        return Guesses(values, chances.max(axis=1), doubt, chances=chances)


@dataclass(frozen=True)
class Tags(_Named):
    """A tag set is right only if every tag is."""

    classes: tuple[str, ...]

    def indicators(self, values: Sequence[str]) -> np.ndarray:
        return np.array([[tag in tags for tag in self.classes] for tags in map(tags_in, values)], float)

    def encode(self, values: Sequence[str]) -> np.ndarray:
        present = self.indicators(values)
        share = (present.sum(axis=0) + 1) / (len(present) + 2)
        return (present - share) / np.sqrt(share * (1 - share))

    def calibrate(self, scores: np.ndarray, values: Sequence[str]) -> np.ndarray:
        def link(logits: np.ndarray) -> tuple[float, np.ndarray]:
            return np.logaddexp(0, logits).sum(), scipy.special.expit(logits)

        return _fit_logits(scores, self.indicators(values), link, 3)

    def decode(self, scores: np.ndarray, calibration: np.ndarray, trust: np.ndarray) -> Guesses:
        logits = _logits(scores, calibration)
        patterns, which = np.unique(logits > 0, axis=0, return_inverse=True)
        names = [";".join(sorted(np.array(self.classes, object)[pattern])) or NO_TAGS for pattern in patterns]
        weight = humble(trust, calibration[-1])[:, 0]
        sure = scipy.special.expit(np.abs(logits)).prod(axis=1)
        confidence = weight * sure + (1 - weight) * 0.5 ** max(len(self.classes), 1)
        return Guesses(np.array(names, object)[which.ravel()], confidence, -sure)


@dataclass(frozen=True)
class Numbers:
    """A number is right if it is within `tolerance` of the truth."""

    mean: float
    deviation: float
    tolerance: float

    def encode(self, values: Sequence[str]) -> np.ndarray:
        return ((np.array(values, float) - self.mean) / self.deviation)[:, None]

    def calibrate(self, scores: np.ndarray, values: Sequence[str]) -> np.ndarray:
        """A slope; how the error's size goes with the estimate; and the errors, relative to that size, in order."""
        x, y = scores[:, 0, 0], self.encode(values)[:, 0]
        slope = np.clip((x @ y + 1) / (x @ x + 1), 0, 1.5)
        errors = np.abs(y - slope * x)
        trend = np.clip(x @ (errors / (errors.mean() + 1e-9) - 1) / (x @ x + 10), -1, 1)
        # Two errors as large as the labels' own spread stand for what a few labels cannot show.
        return np.r_[slope, trend, np.sort(np.r_[errors / self._size(x, trend), 1, 2])]

    @staticmethod
    def _size(x: np.ndarray, trend: float) -> np.ndarray:
        return np.exp(np.clip(trend * x, -1, 1))

    def decode(self, scores: np.ndarray, calibration: np.ndarray, trust: np.ndarray) -> Guesses:
        x, (slope, trend), errors = scores[:, 0, 0], calibration[:2], calibration[2:]
        estimate = self.mean + self.deviation * slope * x
        size = self.deviation * (trust * self._size(x, trend) + (1 - trust) * max(1 / max(errors.mean(), 1e-3), 1))
        shares = np.arange(1, len(errors) + 1) / (len(errors) + 1)
        reach = size * np.interp(COVERAGE, shares, errors)
        confidence = np.interp(self.tolerance / size, np.r_[0, errors], np.r_[0, shares])
        values = np.array([f"{number:.6g}" for number in estimate], object)
        return Guesses(values, confidence, None, estimate - reach, estimate + reach)

    def agree(self, guessed: Sequence[str], values: Sequence[str]) -> np.ndarray:
        return np.abs(np.array(guessed, float) - np.array(values, float)) <= self.tolerance
