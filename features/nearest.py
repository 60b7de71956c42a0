"""The words that score highest for each frame: exactly, at a fraction of the cost of scoring them all.

A score is `frame . weights + bias`. Speech fills few of its dimensions, so a product along the leading axes, plus the
product of what is left of the two lengths, is a tight upper bound. Only words whose bound could win are then scored.
"""

import numpy as np

from .frames import F32, dot
from .jit import IndexMatrix, Matrix, Vector, helper, kernel

_AT_ONCE = 250_000  # bounds, so that they stay in the processor's cache
_LEFT_OUT = 0.02  # the share of the words' variance that the leading axes may miss
_SPENT = np.int32(-(2**31))


class Search:
    """Among `weights` [word, dimension] with their `biases`."""

    def __init__(self, weights: np.ndarray, biases: np.ndarray) -> None:
        self._weights, self._biases = np.array(weights, F32, order="C"), np.array(biases, F32)
        centred = weights - weights.mean(axis=0, dtype=float)
        variances, axes = np.linalg.eigh(centred.T @ centred)
        axes = axes[:, np.cumsum(variances) >= _LEFT_OUT * variances.sum()]
        rest = np.linalg.norm(centred - centred @ axes @ axes.T, axis=1)
        # A frame is lifted to its leading coordinates, its score for the mean word, the rest of its length, and 1.
        self._axes = np.column_stack([axes, weights.mean(axis=0), np.zeros((len(axes), 2))]).astype(F32)
        self._lifted = np.vstack([(centred @ axes).T, np.ones(len(rest)), rest, biases]).astype(F32, order="C")

    def __call__(self, frames: Matrix, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The best `count` words [frame, rank], and their scores."""
        shape, step = (len(frames), min(count, len(self._biases))), max(_AT_ONCE // len(self._biases), 32)
        words, scores = np.zeros(shape, np.int32), np.full(shape, -np.inf, F32)
        bounds = np.empty((min(step, len(frames)), len(self._biases)), F32)
        for first in range(0, len(frames), step):
            rows = slice(first, first + step)
            lifted = frames[rows] @ self._axes
            _lift(frames[rows], lifted)
            keys = np.matmul(lifted, self._lifted, out=bounds[: len(lifted)]).view(np.int32)
            _best_first(keys, frames[rows], self._weights, self._biases, words[rows], scores[rows])
        return words, scores


@kernel
def _lift(frames: Matrix, lifted: Matrix) -> None:
    for t in range(len(frames)):
        whole, leading = dot(frames[t], frames[t]), dot(lifted[t, :-3], lifted[t, :-3])
        lifted[t, -2], lifted[t, -1] = np.sqrt(abs(whole - leading) + F32(1e-6) * whole), 1


@helper
def _ordered(bits: np.int32) -> np.int32:
    """A float's bits as an integer in the same order. Integers' maxima are vectorised, and floats' are not."""
    return np.int32(bits ^ np.int32(np.int32(bits >> 31) & 0x7FFFFFFF))


@kernel
def _best_first(
    keys: IndexMatrix, frames: Matrix, weights: Matrix, biases: Vector, words: IndexMatrix, scores: Matrix
) -> None:
    """Score words in the order of their bounds, until the next bound is no better than the last of the best."""
    for t in range(len(keys)):
        row, top, least = keys[t], _SPENT, _SPENT
        for w in range(len(row)):
            row[w] = _ordered(row[w])
            top = max(top, row[w])
        while top > least:
            word, following = np.int32(len(row)), _SPENT
            for w in range(len(row)):
                word = min(word, np.int32(w) if row[w] == top else np.int32(len(row)))
            score, rank = dot(frames[t], weights[word]) + biases[word], words.shape[1]
            while rank and score > scores[t, rank - 1]:
                rank -= 1
                if rank + 1 < words.shape[1]:
                    words[t, rank + 1], scores[t, rank + 1] = words[t, rank], scores[t, rank]
                words[t, rank], scores[t, rank] = word, score
            row[word], least = _SPENT, _ordered(F32(scores[t, -1]).view(np.int32))
            for w in range(len(row)):
                following = max(following, row[w])
            top = following
