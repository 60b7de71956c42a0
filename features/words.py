"""Audio words: a codebook of typical frames, and a clip as the bag of the words nearest to its frames."""

from dataclasses import dataclass

import numpy as np

from ..corpus.errors import VoxmineError

_FAR = 4  # deviations; a value beyond counts as this far, so that no word is spent on a glitch
_BATCH, _EPOCHS, _TRIES = 4096, 6, 4
_MEMORY = 0.1  # the weight left to an epoch in the next, so that words do not freeze where they first fell
_AT_ONCE = 256  # frames assigned together


@dataclass(frozen=True)
class Codebook:
    """`words` [word, descriptor + 1] live where frames are standardised by `mean` and `deviation`."""

    mean: np.ndarray
    deviation: np.ndarray
    words: np.ndarray

    def counts(self, frames: np.ndarray) -> np.ndarray:
        """How many of `frames` [frame, descriptor] are nearest to each word."""
        if frames.shape[1] != len(self.mean):
            raise VoxmineError(
                f"The codebook was built on {len(self.mean)} descriptors, and these frames have {frames.shape[1]}. "
                "Use the feature set that it was built on."
            )
        nearest = _nearest(_standardised(frames, self.mean, self.deviation), self.words)
        return np.bincount(nearest, minlength=len(self.words))


def bag(counts: np.ndarray) -> np.ndarray:
    """Log weighting: `ln(1 + count)`."""
    return np.log1p(counts, dtype=np.float32)


def word_names(size: int) -> list[str]:
    return [f"word{number}" for number in range(size)]


def train_codebook(frames: np.ndarray, size: int, seed: int) -> Codebook:
    """Mini-batch k-means (Sculley 2010) on `frames` [frame, descriptor], from a k-means++ start."""
    if len(frames) < size:
        raise VoxmineError(
            f"A codebook of {size:,} words needs as many frames, and there are {len(frames):,}. Use fewer."
        )
    defined = [column[~np.isnan(column)] if not np.isnan(column).all() else np.zeros(1) for column in frames.T]
    mean = np.array([column.mean(dtype=float) for column in defined], np.float32)
    deviation = np.array([column.std(dtype=float) or 1 for column in defined], np.float32)
    rng = np.random.default_rng(seed)
    words = _spread_out(
        _standardised(rng.choice(frames, min(10 * size, len(frames)), replace=False), mean, deviation), size, rng
    )
    counts = np.zeros(size)
    for _ in range(_EPOCHS):
        counts *= _MEMORY
        for rows in np.array_split(rng.permutation(len(frames)), -(-len(frames) // _BATCH)):
            batch = _standardised(frames[rows], mean, deviation)
            nearest = _nearest(batch, words)
            counts += np.bincount(nearest, minlength=size)
            pulls = np.column_stack([np.bincount(nearest, column, size) for column in (batch - words[nearest]).T])
            words += pulls / np.maximum(counts, 1)[:, None]
    return Codebook(mean, deviation, words)


def _spread_out(frames: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Each next word is the best of a few frames drawn by their squared distance from the words so far."""
    norms, chosen, distances = np.vecdot(frames, frames), [], np.full(len(frames), 1e6)
    for _ in range(size):
        total = np.cumsum(distances + 1e-12)
        tried = total.searchsorted(rng.random(_TRIES) * total[-1])
        left = np.clip(norms[tried, None] - 2 * frames[tried] @ frames.T + norms, 0, distances)
        best = left.sum(axis=1).argmin()
        chosen.append(tried[best])
        distances = left[best]
    return frames[chosen]


def _nearest(frames: np.ndarray, words: np.ndarray) -> np.ndarray:
    """The word with the greatest `frame . word - |word|² / 2`, which one matrix product gives."""
    weights, ones = np.vstack([words.T, -0.5 * np.vecdot(words, words)]), np.ones((_AT_ONCE, 1), np.float32)
    blocks = (frames[first : first + _AT_ONCE] for first in range(0, len(frames), _AT_ONCE))
    return np.concatenate(
        [np.empty(0, int), *((np.hstack([b, ones[: len(b)]]) @ weights).argmax(axis=1) for b in blocks)]
    )


def _standardised(frames: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """An undefined value sits at the mean. One more column sets apart the unvoiced frames, which have many."""
    scores = np.clip((frames - mean) / deviation, -_FAR, _FAR)
    undefined = np.isnan(scores)
    scores[undefined] = 0
    return np.column_stack([scores, np.sqrt(undefined.sum(axis=1, dtype=np.float32))])
