"""A codebook, and the bag that it makes of frames and their text (Schmitt and Schuller, section 33.2.4)."""

import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..corpus.errors import VoxmineError, listed
from ..corpus.records import read_record, write_record
from ..corpus.settings import Bagging
from .contours import STRETCH
from .frames import F32
from .terms import Book, Said, text_terms, words_in
from .units import FUNCTIONALS, Scaler, step_of, units_of
from .words import Words


@dataclass(frozen=True)
class Codebook:
    """A book for each group of the `descriptors`, the terms of texts, and each term's inverse document frequency."""

    settings: Bagging
    descriptors: tuple[str, ...]
    scaler: Scaler
    books: tuple[Book, ...]
    vocabulary: tuple[str, ...]
    idf: np.ndarray

    def __post_init__(self) -> None:
        """Kernels trust these shapes, and a file may hold any."""
        width = len(self.descriptors) * (1 if self.settings.word_frames == 1 else FUNCTIONALS)
        fitting = {np.shape(array) for array in (self.scaler.centre, self.scaler.spread, self.scaler.mean)} == {
            (width,)
        }
        for book in self.books:
            shape = len(book.stems) * self.settings.states, len(book.columns) + 1
            fitting &= book.words.centres.shape == book.words.variances.shape == shape and len(book.stems) > 0
            fitting &= book.words.mass.shape == shape[:1] and book.words.states == self.settings.states
            fitting &= bool(np.isin(book.columns, range(width)).all() and book.stems.max() < len(book.stems))
        if not fitting:
            raise VoxmineError("The parts of the codebook do not fit together. Build it again.")

    @functools.cached_property
    def names(self) -> list[str]:
        """A bag's columns."""
        groups = [f"group{number}." if len(self.books) > 1 else "" for number in range(len(self.books))]
        audio = [group + name for group, book in zip(groups, self.books, strict=True) for name in book.names]
        return [*audio, *self.vocabulary]

    @functools.cached_property
    def _text_columns(self) -> dict[str, int]:
        return {term: column for column, term in enumerate(self.vocabulary)}

    @property
    def audio_terms(self) -> int:
        return len(self.names) - len(self.vocabulary)

    def counts(self, frames: np.ndarray) -> np.ndarray:
        """How often each audio term occurs in `frames` [frame, descriptor]. The counts of whole minutes add up."""
        return next(self._window_counts(frames, np.array([[0, len(frames)]])))

    def sequence(self, frames: np.ndarray) -> np.ndarray:
        """The nearest word of each book, in the order of time [unit, book]."""
        units = units_of(frames, self.settings.word_frames)
        nearest = (book.words.nearest(self.scaler(units, book.columns))[0] // book.words.states for book in self.books)
        return np.hstack(list(nearest))

    def window_bags(self, frames: np.ndarray, windows: np.ndarray) -> Iterator[np.ndarray]:
        """The bags of `windows` [window, 2], each a first frame and the one after its last, in the order of time."""
        return map(self.bag, self._window_counts(frames, windows), (windows[:, 1] - windows[:, 0]).tolist())

    def _window_counts(self, frames: np.ndarray, windows: np.ndarray) -> Iterator[np.ndarray]:
        """Each minute's words are found once, however many windows overlap it."""
        kept = 2 + np.diff(windows).max() // STRETCH if len(windows) > 1 else 0
        said_in = functools.lru_cache(int(kept))(lambda first: list(self._said(frames[first : first + STRETCH])))
        for start, end in windows.tolist():
            counts = np.zeros(self.audio_terms, F32)
            for first in range(start - start % STRETCH, end, STRETCH):
                for starts, terms, weights in said_in(first):
                    within = slice(*starts.searchsorted([start - first, end - first]))
                    counts += np.bincount(terms[within], weights[within], len(counts))
            yield counts

    def _said(self, frames: np.ndarray) -> Iterator[Said]:
        """Of all books, with terms as columns and units as frames."""
        settings, first = self.settings, 0
        units = units_of(frames, settings.word_frames)
        for book in self.books:
            for starts, terms, weights in book.said(
                self.scaler(units, book.columns), settings.assignments, settings.soft
            ):
                yield Said(starts * step_of(settings.word_frames), terms + first, weights)
            first += len(book.names)

    def bag(self, counts: np.ndarray, frames: int, text: str | None = None) -> np.ndarray:
        """The weighted `counts` of so many `frames`, and then those of the `text`. Each is normalised by itself."""
        audio = _weighted(counts, frames, self.idf[: len(counts)], self.settings)
        if not self.vocabulary:
            return audio
        terms = text_terms(text or "", self.settings.text_ngrams, self.settings.character_ngrams)
        columns = np.array([self._text_columns[term] for term in terms if term in self._text_columns], int)
        spoken = np.bincount(columns, minlength=len(self.vocabulary))
        return np.append(audio, _weighted(spoken, len(words_in(text or "")), self.idf[len(counts) :], self.settings))


def _weighted(counts: np.ndarray, length: int, idf: np.ndarray, settings: Bagging) -> np.ndarray:
    values = (np.log1p(counts) if settings.log else counts) * idf
    total = {"none": 1, "l1": values.sum(), "l2": np.sqrt(values @ values), "frames": length}[settings.norm]
    return np.asarray(values / (total or 1), F32)


RECORDS = (Bagging, Book, Codebook, Scaler, Words)  # that a stored codebook is made of


def write_codebook(codebook: Codebook, path: str | os.PathLike[str]) -> None:
    write_record(path, codebook, {})


def read_codebook(path: str | os.PathLike[str]) -> Codebook:
    expected = "a codebook of voxmine's. Make one with `voxmine bags --save`"
    codebook: Codebook = read_record(path, RECORDS, lambda record, _: record, expected)
    return codebook


def unnamed_descriptors(count: int) -> list[str]:
    return [f"x{number}" for number in range(count)]


def order_in(descriptors: Sequence[str], names: Sequence[str], what: str) -> list[int]:
    """Where a codebook's `descriptors` are among the `names` that `what` has, which must be the same ones."""
    places = {name.casefold(): place for place, name in enumerate(names)}
    lacking = [name for name in descriptors if name.casefold() not in places]
    if lacking or len(names) != len(descriptors):
        raise VoxmineError(
            f"The codebook is for {len(descriptors)} descriptors ({listed(descriptors, 3)}), and {what} has "
            f"{len(names)} ({listed(names, 3)}){f', without {lacking[0]}' if lacking else ''}. "
            "Use the same descriptors, or build a codebook on these."
        )
    return [places[name.casefold()] for name in descriptors]
