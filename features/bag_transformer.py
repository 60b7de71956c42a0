"""Bags of words as a scikit-learn transformer."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ..corpus.errors import VoxmineError
from ..corpus.settings import Bagging, changed
from .bags import order_in, read_codebook, unnamed_descriptors, write_codebook
from .clips import Clip, continue_on, learn_from

_DEFAULTS = Bagging()


class BagOfWords(TransformerMixin, BaseEstimator):
    """Turns clips into a sparse matrix with a bag in each row. The parameters are those of `voxmine codebook`.

    A clip is its frames [frame, descriptor], as an array or a DataFrame, or a pair of those and its text. With
    `per_class`, `y` gives the classes, or None or NaN for none. The columns of arrays are called x0, x1 and so on.
    """

    def __init__(
        self,
        size: int | None = None,
        *,
        method: str = _DEFAULTS.method,
        scaling: str = _DEFAULTS.scaling,
        per_class: bool = False,
        groups: Sequence[str] = _DEFAULTS.groups,
        split: int = _DEFAULTS.split,
        word_frames: int = _DEFAULTS.word_frames,
        states: int = _DEFAULTS.states,
        merge_to: int = _DEFAULTS.merge_to,
        stop_words: int = _DEFAULTS.stop_words,
        assignments: int = _DEFAULTS.assignments,
        soft: bool = _DEFAULTS.soft,
        ngrams: int = _DEFAULTS.ngrams,
        log: bool = _DEFAULTS.log,
        idf: bool = _DEFAULTS.idf,
        norm: str = _DEFAULTS.norm,
        text: bool = _DEFAULTS.text,
        text_size: int = _DEFAULTS.text_size,
        text_ngrams: int = _DEFAULTS.text_ngrams,
        character_ngrams: int = _DEFAULTS.character_ngrams,
        seed: int = _DEFAULTS.seed,
    ) -> None:
        for name, value in list(locals().items()):
            if name != "self":
                setattr(self, name, value)

    def fit(self, X: Iterable[Any], y: Iterable[Any] | None = None) -> Self:
        options = {name: np.asarray(value).tolist() for name, value in self.get_params().items()}
        settings = changed(_DEFAULTS, **options | {"per_class": "y" * bool(options["per_class"])})
        names, clips = _clips(X)
        if settings.per_class:
            if len(labels := [] if y is None else list(y)) != len(clips):
                raise VoxmineError(f"per_class needs a class for each of {len(clips):,} clips. Pass them as y.")
            known = (None if pd.isna(label) else str(label) for label in labels)
            clips = [replace(clip, label=label) for clip, label in zip(clips, known, strict=True)]
        self.codebook_ = learn_from(clips, names, settings)
        return self

    def partial_fit(self, X: Iterable[Any], y: Iterable[Any] | None = None) -> Self:
        """The first call fits. Each later one moves the words to the mean of all the frames that they have had."""
        if not hasattr(self, "codebook_"):
            return self.fit(X, y)
        self.codebook_ = continue_on(self.codebook_, self._known(X))
        return self

    def transform(self, X: Iterable[Any]) -> scipy.sparse.csr_matrix:
        clips, book = self._known(X), self.codebook_
        return self._sparse(book.bag(book.counts(clip.frames), len(clip.frames), clip.text) for clip in clips)

    def transform_windows(self, frames: Any, window: int, step: int | None = None) -> scipy.sparse.csr_matrix:
        """A bag for each `window` of so many frames that fits, one every `step` frames."""
        (clip,), step = self._known([frames]), window if step is None else step
        if min(window, step) < 1:
            raise VoxmineError(f"The window is {window} frames and the step {step}. Make each at least 1.")
        starts = np.arange(0, max(len(clip.frames) - window, 0) + 1, step)
        windows = np.column_stack([starts, np.minimum(starts + window, len(clip.frames))])
        return self._sparse(self.codebook_.window_bags(clip.frames, windows))

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.codebook_.names, object)

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a Parquet file of plain arrays, which `voxmine bags --codebook` reads too."""
        check_is_fitted(self)
        write_codebook(self.codebook_, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        book = read_codebook(path)
        loaded = cls(**msgspec.structs.asdict(book.settings)).set_params(per_class=bool(book.settings.per_class))
        loaded.codebook_ = book
        return loaded

    def _known(self, X: Iterable[Any]) -> list[Clip]:
        check_is_fitted(self)
        return _clips(X, self.codebook_.descriptors)[1]

    def _sparse(self, bags: Iterator[np.ndarray]) -> scipy.sparse.csr_matrix:
        rows = [(np.flatnonzero(bag), bag[bag != 0]) for bag in bags]
        columns, values = zip((np.empty(0, int), np.empty(0, np.float32)), *rows, strict=True)
        cells = np.concatenate(values), np.concatenate(columns), np.cumsum([len(each) for each in values])
        return scipy.sparse.csr_matrix(cells, (len(rows), len(self.codebook_.names)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.input_tags.two_d_array, tags.input_tags.three_d_array = True, False, True
        return tags


def _clips(X: Iterable[Any], descriptors: Sequence[str] = ()) -> tuple[Sequence[str], list[Clip]]:
    """All with the columns of `descriptors`, or else of the first. An array is taken to have them if it is as wide."""
    clips = []
    for number, item in enumerate(X):
        given, text = item if isinstance(item, tuple) and len(item) == 2 and np.ndim(item[1]) == 0 else (item, None)
        if (frames := np.asarray(given)).ndim != 2 or frames.dtype.kind not in "fiub" or not frames.shape[1]:
            raise VoxmineError(
                f"Clip {number} has type {frames.dtype} and shape {frames.shape}. "
                "Give a list of clips, each as numbers shaped [frame, descriptor]."
            )
        unnamed = descriptors if len(descriptors) == frames.shape[1] else unnamed_descriptors(frames.shape[1])
        names = list(map(str, given.columns)) if hasattr(given, "columns") else unnamed
        descriptors = descriptors or names
        frames = frames if names is descriptors else frames[:, order_in(descriptors, names, f"clip {number}")]
        clips.append(Clip(frames, text if isinstance(text, str) else None))
    return descriptors, clips
