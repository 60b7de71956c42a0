"""Hidden Markov models: a left-right one for each class, and one over a recording's clips that smooths their labels."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np

from ..corpus.errors import VoxmineError
from ..corpus.extras import require_extra
from .classic import Gaussians
from .decoder import Decoder, Heads, Input, Training
from .sequences import frame_scale, with_gaps_marked
from .space import F32, Scale

_ROUNDS = 4  # of aligning and fitting
_FRAMES = 20_000  # of a class, that it learns from
_MOST_WORDS = 2**15
_FLOOR = 0.1  # added to each variance; undefined values all lie at the mean
_PRIOR = 20  # pairs of clips that independent labels count for, before any are seen


@functools.cache
def _chain_class() -> type:
    require_extra("decoders", "Hidden Markov models", "hmmlearn")
    from hmmlearn.base import BaseHMM

    class Chain(BaseHMM):
        def _compute_log_likelihood(self, X: np.ndarray) -> np.ndarray:
            return X

    return Chain


def _chain(start: np.ndarray, transitions: np.ndarray) -> Any:
    """hmmlearn's algorithms, on rows that hold each state's log likelihood."""
    chain = _chain_class()(len(start))
    chain.startprob_, chain.transmat_ = (
        p.astype(float) / p.sum(-1, float, keepdims=True) for p in (start, transitions)
    )
    return chain


@dataclass(frozen=True)
class Mixtures:
    """Emissions: each state has as many of the `gaussians`."""

    gaussians: Gaussians
    states: int

    @classmethod
    def of(cls, frames: Sequence[np.ndarray], mixtures: int, seed: int) -> "Mixtures":
        """From each state's frames."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        count = int(np.clip(min(map(len, frames)) // 50, 1, mixtures))
        options = {"covariance_type": "diag", "reg_covar": _FLOOR, "max_iter": 8, "init_params": "k-means++"}
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fits = [GaussianMixture(count, random_state=seed, **options).fit(each) for each in frames]
        means, variances, weights = (
            np.concatenate([getattr(fit, name) for fit in fits]).astype(F32)
            for name in ("means_", "covariances_", "weights_")
        )
        return cls(Gaussians(means, variances, np.log(weights)), len(frames))

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        each = np.ascontiguousarray(self.gaussians(frames).T).reshape(self.states, -1, len(frames))
        best = each.max(axis=1)
        return np.asarray(best + np.log(np.exp(each - best[:, None]).sum(axis=1))).T


@dataclass(frozen=True)
class WordShares:
    """Emissions: the log probability [stream, word, state] of each word. The last stands for all later ones."""

    table: np.ndarray

    @classmethod
    def of(cls, frames: Sequence[np.ndarray], words: int) -> "WordShares":
        counts = np.array([[np.bincount(stream, minlength=words + 1) for stream in each.T] for each in frames]) + 0.5
        return cls(np.log(counts / counts.sum(axis=2, keepdims=True)).transpose(1, 2, 0).astype(F32))

    def __call__(self, frames: np.ndarray) -> np.ndarray:
        return np.asarray(self.table[np.arange(len(self.table)), frames.clip(0, self.table.shape[1] - 1)].sum(axis=1))


@dataclass(frozen=True)
class LeftRight:
    """Each state but the last is kept with the probability `stay`, or else left for the next."""

    emissions: Mixtures | WordShares
    stay: np.ndarray

    @functools.cached_property
    def chain(self) -> Any:
        return _chain(np.eye(len(self.stay))[0], np.diag(self.stay) + np.diag(1 - self.stay[:-1], 1))

    def __getstate__(self) -> dict[str, Any]:
        return {"emissions": self.emissions, "stay": self.stay}

    def likelihoods(self, frames: np.ndarray) -> np.ndarray:
        """[frame, state]. A clip that is long enough must end in the last state."""
        found = np.array(self.emissions(frames), float, order="C")
        found[-1, :-1] -= 1e4 * (len(frames) >= len(self.stay))
        return found


@dataclass(frozen=True)
class ClassModels:
    """A class's score is its model's log likelihood a frame. With no `scale`, frames are words."""

    models: tuple[LeftRight, ...]
    scale: Scale | None

    def __call__(self, X: Sequence[np.ndarray]) -> np.ndarray:
        clips = (_observed(self.scale, clip) for clip in X)
        scores = [[model.chain.score(model.likelihoods(clip)) / len(clip) for model in self.models] for clip in clips]
        return np.reshape(scores, (-1, len(self.models)))


def _observed(scale: Scale | None, clip: np.ndarray) -> np.ndarray:
    """Words as they are; or every second frame, with its change over the two on either side."""
    if scale is None:
        return clip.clip(0)
    frames, times = with_gaps_marked(scale, clip), np.arange(0, len(clip), 2)
    return np.hstack([frames[times], (frames.take(times + 2, 0, mode="clip") - frames[(times - 2).clip(0)])[:, :-1]])


@dataclass(kw_only=True, eq=False, repr=False)
class HMM(Decoder):
    """A left-right model for each class, by Viterbi training. Frames of integers are audio words [frame, stream]."""

    takes: ClassVar[Input] = "frames"
    takes_numbers: ClassVar[bool] = False
    needs: ClassVar[tuple[str, ...]] = ("hmmlearn",)

    states: Annotated[int, msgspec.Meta(ge=1, le=50)] = 3
    mixtures: Annotated[int, msgspec.Meta(ge=1, le=256)] = 16

    def learn(self, training: Training) -> Heads:
        _chain_class()
        return Heads.of(training, self._class_models)

    def _class_models(self, training: Training) -> ClassModels:
        spoken, rng = training.X[0].dtype.kind in "iu", np.random.default_rng(self.seed)
        scale, words = (
            (None, 1 + max(int(clip.max()) for clip in training.X)) if spoken else (frame_scale(training.X), 0)
        )
        if spoken and (words > _MOST_WORDS or min(clip.min() for clip in training.X) < 0):
            raise VoxmineError(
                f"Frames of integers are words, from 0 to {_MOST_WORDS - 1:,}. Give descriptors as floats."
            )
        models = []
        for code in range(training.widths[0]):
            clips, total = [], 0
            for row in rng.permutation(np.flatnonzero(training.codes[:, 0] == code)):
                if total < _FRAMES:
                    clips.append(_observed(scale, training.X[row]))
                    total += len(clips[-1])
            models.append(self._left_right(clips, words))
        return ClassModels(tuple(models), scale)

    def _left_right(self, clips: Sequence[np.ndarray], words: int) -> LeftRight:
        frames, lengths = np.concatenate(clips), [len(clip) for clip in clips]
        path = np.concatenate([np.arange(length) * self.states // length for length in lengths])
        for round_ in range(1, _ROUNDS + 1):
            counts = np.bincount(path, minlength=self.states)
            own = [frames[path == s] if count > 1 else np.tile(frames, (2, 1)) for s, count in enumerate(counts)]
            emissions = WordShares.of(own, words) if words else Mixtures.of(own, self.mixtures, self.seed)
            model = LeftRight(emissions, np.append(1 - len(clips) / (counts[:-1] + len(clips) + 1), 1).astype(F32))
            if round_ < _ROUNDS:
                path = model.chain.predict(np.concatenate([model.likelihoods(clip) for clip in clips]), lengths)
        return model


def learn_transitions(codes: np.ndarray, follows: np.ndarray, width: int) -> np.ndarray | None:
    """The share of each pair [class, next class], among the labelled clips that follow one; or None.

    `codes` has NaN for no label, and `follows` says which clips come right after the one before them.
    """
    pairs = np.column_stack([codes[:-1], codes[1:]])[follows[1:]]
    if not len(pairs := pairs[~np.isnan(pairs).any(axis=1)].astype(int)):
        return None
    shares = np.bincount(codes[~np.isnan(codes)].astype(int), minlength=width) + 1.0
    counts = _PRIOR * np.outer(shares, shares) / shares.sum() ** 2
    np.add.at(counts, tuple(pairs.T), 1)
    return np.asarray(counts / counts.sum(), F32)


def smoothed(chances: np.ndarray, follows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Each clip's `chances` [clip, class], given those of its run of clips too. A clip that is alone keeps its own."""
    shares, lengths = pairs.sum(axis=1), np.diff(np.flatnonzero(np.r_[True, ~follows[1:], True]))
    return np.asarray(_chain(shares, pairs).predict_proba(np.log(chances / shares + 1e-12), lengths))
