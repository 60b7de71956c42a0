"""Audio words: typical frames, the words that are nearest to a frame, and one step of learning them."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from .frames import F32
from .jit import IndexMatrix, Matrix, kernel
from .nearest import Search
from .warping import align

_TRIES = 4  # frames that compete to be the next word of a start
_LEAST_VARIANCE = 0.1  # of a Gaussian word in any dimension, as a share of all words' mean
_SOFT = 0.5  # the variance of a soft word's Gaussian, as a share of the distortion


@dataclass(frozen=True)
class Tally:
    """Of the frames that fell to each word: their `mass`, and their sums and sums of squares [word, dimension]."""

    mass: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.mass + other.mass, self.sums + other.sums, self.squares + other.squares)


@dataclass(frozen=True)
class Words:
    """`centres` and `variances` [word * states + state, dimension], learnt from `mass` frames each.

    `gaussian` words compete by their likelihood, and others by their distance.
    """

    centres: np.ndarray
    variances: np.ndarray
    mass: np.ndarray
    states: int
    gaussian: bool = False

    @classmethod
    def at(cls, centres: np.ndarray, states: int) -> "Words":
        return cls(centres, np.zeros_like(centres), np.zeros(len(centres), F32), states)

    def __len__(self) -> int:
        return len(self.centres) // self.states

    @functools.cached_property
    def variance(self) -> np.ndarray:
        """Of frames about their words, in each dimension. Its sum is the distortion."""
        return np.asarray(self.mass @ self.variances / max(self.mass.sum(), 1) + 1e-12)

    @functools.cached_property
    def _search(self) -> Search:
        if not self.gaussian:
            return Search(self.centres, -np.vecdot(self.centres, self.centres) / 2)
        precisions = 1 / (self.variances + _LEAST_VARIANCE * (self.variance + self.variance.mean()))
        biases = np.log(self.mass + 1) + np.sum(np.log(precisions) - self.centres**2 * precisions, axis=1) / 2
        return Search(np.hstack([self.centres * precisions, -precisions / 2]), biases)

    def nearest(self, frames: Matrix, count: int = 1, *, soft: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's `count` nearest words [frame, rank], with weights: 1 each, or if `soft` 1 in all.

        Soft weights are Gaussian words' posteriors, and otherwise fall as a Gaussian of the distance.
        """
        if self.states > 1:
            return align(frames, self.centres, self.states)[:, None], np.ones((len(frames), 1), F32)
        words, scores = self._search(np.hstack([frames, frames**2]) if self.gaussian else frames, count)
        if not soft:
            return words, np.ones(words.shape, F32)
        weights = np.exp((scores - scores[:, :1]) / F32(1 if self.gaussian else _SOFT * self.variance.sum()))
        return words, weights / weights.sum(axis=1, keepdims=True)

    def tally(self, frames: Matrix) -> Tally:
        """A Gaussian's share of a frame is negligible beyond the first few."""
        tally = Tally(np.zeros((len(self.mass), 1), F32), np.zeros_like(self.centres), np.zeros_like(self.centres))
        words, weights = self.nearest(frames, 3 if self.gaussian else 1, soft=self.gaussian)
        _add_up(frames, self.centres, words, weights, tally.mass, tally.sums, tally.squares)
        return tally

    def moved(self, tally: Tally, memory: float) -> "Words":
        """Each word at the mean of its new frames and of its earlier ones, which keep the weight `memory`."""
        earlier = F32(memory) * self.mass[:, None]
        mass = np.maximum(earlier + tally.mass, F32(1e-6))
        shift = tally.sums / mass
        variances = np.maximum((earlier * self.variances + tally.squares) / mass - shift**2, 0)
        return replace(self, centres=self.centres + shift, variances=variances, mass=mass[:, 0])

    def weighed(self, tally: Tally) -> "Words":
        """The words where they are, knowing how their frames lie about them."""
        return replace(self, variances=tally.squares / np.maximum(tally.mass, 1), mass=tally.mass[:, 0])


@kernel
def _add_up(
    frames: Matrix, centres: Matrix, words: IndexMatrix, weights: Matrix, mass: Matrix, sums: Matrix, squares: Matrix
) -> None:
    """Sums are taken from the word's centre, where float32 is precise."""
    for t in range(len(frames)):
        for rank in range(words.shape[1]):
            word, weight = words[t, rank], weights[t, rank]
            mass[word, 0] += weight
            for d in range(frames.shape[1]):
                away = frames[t, d] - centres[word, d]
                sums[word, d] += weight * away
                squares[word, d] += weight * away * away


def spread_out(frames: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """k-means++: each next word is the best of a few frames drawn by their squared distance from the words so far."""
    norms, across, chosen = np.vecdot(frames, frames), np.ascontiguousarray(-2 * frames.T), []
    distances = np.full(len(frames), 4 * norms.max() + 1, F32)
    for _ in range(size):
        total = np.cumsum(distances + 1e-12, dtype=float)
        tried = total.searchsorted(rng.random(_TRIES) * total[-1])
        left = np.clip(frames[tried] @ across + norms + norms[tried, None], 0, distances)
        best = left.sum(axis=1).argmin()
        chosen.append(tried[best])
        distances = left[best]
    return frames[chosen]
