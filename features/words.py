"""Audio words: a codebook of typical frames, and a clip as the bag of the words nearest to its frames."""

from dataclasses import dataclass

import numpy as np

from ..corpus.errors import VoxmineError

_FAR = 4  # deviations; a value beyond counts as this far, so that no word is spent on a glitch
_BATCH, _EPOCHS = 4096, 6
_AT_ONCE = 1024  # frames assigned together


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
        counts, half_norms = np.zeros(len(self.words), np.int64), 0.5 * np.vecdot(self.words, self.words)
        for first in range(0, len(frames), _AT_ONCE):
            closeness = _standardised(frames[first : first + _AT_ONCE], self.mean, self.deviation) @ self.words.T
            closeness -= half_norms
            counts += np.bincount(closeness.argmax(axis=1), minlength=len(counts))
        return counts


def bag(counts: np.ndarray) -> np.ndarray:
    """Log weighting: `ln(1 + count)`."""
    return np.log1p(counts, dtype=np.float32)


def word_names(size: int) -> list[str]:
    return [f"word{number}" for number in range(size)]


def train_codebook(frames: np.ndarray, size: int, seed: int) -> Codebook:
    """Mini-batch k-means on `frames` [frame, descriptor], from a k-means++ start."""
    from sklearn.cluster import MiniBatchKMeans

    if len(frames) < size:
        raise VoxmineError(
            f"A codebook of {size:,} words needs as many frames, and there are {len(frames):,}. Use fewer."
        )
    known = np.ma.masked_invalid(frames)
    mean = known.mean(axis=0, dtype=float).filled(0).astype(np.float32)
    deviation = known.std(axis=0, dtype=float).filled(0).astype(np.float32)
    deviation[deviation == 0] = 1
    # scikit-learn's early stop and its reassignment of rare words both leave the distortion higher.
    means = MiniBatchKMeans(
        size, batch_size=_BATCH, max_iter=_EPOCHS, max_no_improvement=None, reassignment_ratio=0, init_size=10 * size,
        n_init=1, compute_labels=False, random_state=seed,
    )  # fmt: skip
    return Codebook(mean, deviation, means.fit(_standardised(frames, mean, deviation)).cluster_centers_)


def _standardised(frames: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """An undefined value sits at the mean. One more column sets apart the unvoiced frames, which have many."""
    scores = np.clip((frames - mean) / deviation, -_FAR, _FAR)
    undefined = np.isnan(scores)
    scores[undefined] = 0
    return np.column_stack([scores, np.sqrt(undefined.sum(axis=1, dtype=np.float32))])
