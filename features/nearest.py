"""The words that score highest for each frame: exactly, at a fraction of the cost of scoring them all.

A score is `frame . weights + bias`. Speech fills few of its dimensions, so a product along the leading axes, plus the
product of what is left of the two lengths, is a tight upper bound. Only words whose bound could win are then scored.
"""

import numpy as np

from .frames import F32, dot
from .jit import IndexMatrix, Indices, Matrix, Panels, Vector, helper, kernel
from .lanes import (
    LANES,
    PANEL,
    aligned,
    first_of,
    greater,
    greatest_below,
    in_panels,
    load,
    plus_product,
    reaching,
    spread,
    store,
)

_AT_ONCE = 6  # frames, whose sums fill twelve registers
_LEFT_OUT = 0.02  # the share of the words' variance that the leading axes may miss


class Search:
    """Among `weights` [word, dimension] with their `biases`."""

    def __init__(self, weights: np.ndarray, biases: np.ndarray) -> None:
        self._weights, self._biases = np.array(weights, F32, order="C"), np.array(biases, F32)
        centred = weights - weights.mean(axis=0, dtype=float)
        variances, axes = np.linalg.eigh(centred.T @ centred)
        axes = axes[:, np.cumsum(variances) >= _LEFT_OUT * variances.sum()]
        rest = np.linalg.norm(centred - centred @ axes @ axes.T, axis=1)
        # A frame is lifted to its leading coordinates, its score for the mean word, the rest of its length, and 1.
        self._axes = in_panels(np.column_stack([axes, weights.mean(axis=0), np.zeros((len(axes), 2))]))
        self._lifted = in_panels(np.vstack([(centred @ axes).T, np.ones(len(rest)), rest, biases]), np.nan)

    def __call__(self, frames: Matrix, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The best `count` words [frame, rank], and their scores."""
        shape = len(frames), min(count, len(self._biases))
        words, scores = np.zeros(shape, np.int32), np.full(shape, -np.inf, F32)
        lifted, bounds = (aligned(_AT_ONCE, len(each) * PANEL) for each in (self._axes, self._lifted))
        found = np.empty(len(self._biases), np.int32)
        _search(frames, self._axes, self._lifted, self._weights, self._biases, lifted, bounds, found, words, scores)
        return words, scores


@helper
def _product(rows: Matrix, matrix: Panels, out: Matrix) -> None:
    """`out = rows @ matrix`, for up to six rows. BLAS is slow on so few, and more would not stay in the cache."""
    last = len(rows) - 1
    for first in range(0, out.shape[1], LANES):
        a = b = c = d = e = f = spread(0)
        for k in range(matrix.shape[1]):
            lanes = load(matrix[first // PANEL, k], first % PANEL)
            a = plus_product(a, lanes, rows[0, k])
            b = plus_product(b, lanes, rows[min(1, last), k])
            c = plus_product(c, lanes, rows[min(2, last), k])
            d = plus_product(d, lanes, rows[min(3, last), k])
            e = plus_product(e, lanes, rows[min(4, last), k])
            f = plus_product(f, lanes, rows[min(5, last), k])
        for i, sums in enumerate((a, b, c, d, e, f)):
            store(out[i], first, sums)


@helper
def _level_of(bounds: Vector, count: int) -> F32:
    """One that `count` bounds reach, and few more."""
    peaks, level = spread(-np.inf), F32(np.inf)
    for first in range(0, len(bounds), LANES):
        peaks = greater(load(bounds, first), peaks)
    for _ in range(count):
        level = greatest_below(peaks, level)
    return level


@helper
def _take(bounds: Vector, level: F32, found: Indices) -> int:
    """Lists and counts the words whose bounds reach `level`. Those then become NaN, which reaches nothing."""
    count = 0
    for first in range(0, len(bounds), LANES):
        bits = reaching(load(bounds, first), level)
        while bits:
            found[count] = first + first_of(bits)
            bits, count = bits & (bits - 1), count + 1
    for word in found[:count]:
        bounds[word] = np.nan
    return count


@helper
def _rank(word: int, score: F32, words: Indices, scores: Vector) -> None:
    rank = len(words)
    while rank and score > scores[rank - 1]:
        rank -= 1
        if rank + 1 < len(words):
            words[rank + 1], scores[rank + 1] = words[rank], scores[rank]
        words[rank], scores[rank] = word, score


@kernel
def _search(
    frames: Matrix,
    axes: Panels,
    lifted_words: Panels,
    weights: Matrix,
    biases: Vector,
    lifted: Matrix,
    bounds: Matrix,
    found: Indices,
    words: IndexMatrix,
    scores: Matrix,
) -> None:
    """Score the words with the highest bounds, and then all whose bound reaches the last of the best."""
    for first in range(0, len(frames), _AT_ONCE):
        some = frames[first : first + _AT_ONCE]
        _product(some, axes, lifted)
        for i in range(len(some)):
            row = lifted[i, : lifted_words.shape[1]]
            whole, leading = dot(some[i], some[i]), dot(row[:-3], row)
            row[-2], row[-1] = np.sqrt(abs(whole - leading) + F32(1e-6) * whole), 1
        _product(lifted, lifted_words, bounds)
        for i in range(len(some)):
            t, level = first + i, _level_of(bounds[i], words.shape[1])
            for _ in range(2):
                for word in found[: _take(bounds[i], level, found)]:
                    _rank(word, dot(some[i], weights[word]) + biases[word], words[t], scores[t])
                level = scores[t, -1]
