"""Self-training and co-training: the unlabelled points, given the classes that they seem to have, teach each other.

A point is always scored from the others' pseudo-labels, never from its own, so no guess confirms itself.
Everything is done for several folds at once: arrays are [fold, point, class].
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.special

from .process import precision
from .space import F32

_ROUNDS = 3
_NOISE = 1.0  # of a pseudo-label, against at most a few tenths for a person's
_SHARPNESS = 2.0
_ANCHOR = 0.5  # the weight of the scores from people's labels in every round


@dataclass(frozen=True)
class Taught:
    """`scores` of each point from all the others, and each student's `coefficients` in the last fold."""

    scores: np.ndarray
    coefficients: list[np.ndarray]


def teach(covariances: Sequence[np.ndarray], first: np.ndarray, known: np.ndarray, shares: np.ndarray) -> Taught:
    """With one covariance this is self-training. With one a view, each view learns from the others' scores.

    `first` holds the scores from people's labels, `known` those labels (all zeros where a fold has none), and
    `shares` the share of the pool that each class may claim.
    """
    inverses = [precision(covariance, _NOISE) for covariance in covariances]
    first = _standard(first)
    scores = [first for _ in inverses]
    for _ in range(_ROUNDS):
        total, coefficients, lessons = sum(scores), [], []
        for inverse, own in zip(inverses, scores, strict=True):
            teacher = _standard(total - own) if len(inverses) > 1 else own
            pseudo = _admit(_standard(teacher + _ANCHOR * first), shares)
            pseudo = np.where(known.any(axis=2, keepdims=True), known, pseudo)
            targets = ((pseudo - pseudo.mean(axis=1, keepdims=True)) * np.sqrt(pseudo.shape[2])).astype(F32)
            alpha = np.tensordot(inverse, targets, (1, 1)).transpose(1, 0, 2)
            lessons.append(targets - alpha / np.diag(inverse)[:, None])
            coefficients.append(alpha[-1] / len(inverses))
        scores = [_standard(lesson) for lesson in lessons]
    return Taught(np.mean(lessons, axis=0), coefficients)


def _standard(scores: np.ndarray) -> np.ndarray:
    return scores / (scores.std(axis=(1, 2), keepdims=True) + F32(1e-9))


def _admit(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Soft labels under a quota for each class (Sinkhorn's scaling), so that no class swallows the pool."""
    chances = scipy.special.softmax(_SHARPNESS * scores, axis=2)
    for _ in range(15):
        chances *= (shares / (chances.mean(axis=1) + 1e-12))[:, None].astype(F32)
        chances /= chances.sum(axis=2, keepdims=True)
    return chances
