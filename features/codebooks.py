"""Learning a codebook from a sample that lies in parts, here or on workers. Only words and their sums ever travel."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ..corpus.errors import VoxmineError
from ..corpus.settings import Bagging
from .bags import Codebook
from .contours import STRETCH
from .frames import F32
from .terms import Book, commonest, grams_in, merged, stopped, text_terms, vocabulary_of
from .units import Scaler, columns_of, moments_of, step_of, units_of
from .words import Tally, Words, spread_out

SIZE = 1000  # words, unless there are under 20 units for each word of a group
_FEW = 8  # words that a group must be left with, or there are fewer groups
MOST_TERMS = 2**15 - 1
_A_WORD, _SAMPLE = 256, (64_000, 2_000_000)  # units of a sample: for each word, and at least and at most
_A_CLIP, _A_PART = 50, 8000  # the most units that a clip gives where there are enough; and the units of a part
_RUN = 50  # consecutive units that are drawn together for words of several states
_STEPS, _SHARE, _MEMORY = 24, 4, 0.3  # each step sees a quarter of the parts, and leaves this weight to earlier ones
_SEEDS = 10, 10_000  # units that a start is chosen from: for each word, unless that makes more than so many
_DOCUMENTS = 2000  # clips that say how common each term is


class Survey(Protocol):
    """The way to a sample's parts, wherever they are. For parts in memory it is `map`."""

    def __call__(self, function: Callable[[Any], Any], parts: Sequence[Any], /) -> Iterable[Any]:
        """`function` of the contents of each of `parts`, in their order."""


@dataclass(frozen=True)
class Draw:
    """The clips of each part of a sample, which give at most `each` of their units; `units` in all."""

    parts: list[np.ndarray]
    each: int
    units: int

    @classmethod
    def of(cls, clips: np.ndarray, frames: np.ndarray, settings: Bagging) -> "Draw":
        """From the first of `clips`, which come in a random order and have so many `frames`."""
        units = -(-np.minimum(frames, STRETCH) // step_of(settings.word_frames))
        words = (settings.size or SIZE) * settings.states // (len(settings.groups) or settings.split)
        wanted = int(min(np.clip(_A_WORD * words, *_SAMPLE), units.sum()))
        each = next(most for most in (_A_CLIP << k for k in range(8)) if np.minimum(units, most).sum() >= wanted)
        ends = np.cumsum(np.minimum(units, each))
        ends = ends[: ends.searchsorted(wanted) + 1]
        part = (ends - 1) * -(-wanted // max(_A_PART, 3 * words)) // max(ends.max(initial=0), 1)
        parts = np.split(clips[: len(ends)], np.flatnonzero(np.diff(part.clip(0))) + 1)
        return cls(parts if wanted else [], each, wanted)


def thinned(frames: np.ndarray, most: int, settings: Bagging) -> np.ndarray:
    """Up to `most` of the units of a clip's first minute, spread evenly."""
    units, run = units_of(frames[:STRETCH], settings.word_frames), _RUN if settings.states > 1 else 1
    if len(units) <= most:
        return units
    return units[(np.linspace(0, len(units), most // run, endpoint=False, dtype=int)[:, None] + np.arange(run)).ravel()]


def documents_of(clips: np.ndarray, settings: Bagging) -> list[np.ndarray]:
    """The parts of the first of `clips`, where the settings need to know how common terms are."""
    needed = settings.idf or settings.stop_words or settings.ngrams > 1
    return [clips[first : first + 250] for first in range(0, min(len(clips), _DOCUMENTS) if needed else 0, 250)]


@dataclass(frozen=True)
class Sample:
    """The parts of each class, or of all under "". Each holds units [unit, column].

    A part of `documents` holds whole clips, as a list of their frames. `texts` are those of some clips.
    """

    survey: Survey
    classes: Mapping[str, Sequence[Any]]
    documents: Sequence[Any]
    texts: Sequence[str]


def learn(sample: Sample, descriptors: Sequence[str], settings: Bagging) -> Codebook:
    """k-means and EM are mini-batch (Sculley 2010; Liang and Klein 2009), from a k-means++ start."""
    if settings.method == "em" and settings.states > 1:
        raise VoxmineError("Words of several states are learnt by k-means, not EM. Leave out --states or --method.")
    moments = {name: list(sample.survey(_moments, parts)) for name, parts in sample.classes.items()}
    counts = {name: sum(count for count, _ in of_class) for name, of_class in moments.items()}
    groups, sizes = _plan(counts, descriptors, settings)
    scaler = Scaler.of((each for of_class in moments.values() for _, each in of_class), settings.scaling)
    of_classes, rng = [], np.random.default_rng(settings.seed)
    for (name, parts), of_groups in zip(sample.classes.items(), sizes.T.tolist(), strict=True):
        share = max(min(_SEEDS[0] * of_groups[0], _SEEDS[1]), 2 * of_groups[0]) / counts[name]
        seeds = np.concatenate(list(sample.survey(functools.partial(_seeds, share, settings.states), parts)))
        started = [_started(scaler, *pair, seeds, settings, rng) for pair in zip(groups, of_groups, strict=True)]
        of_classes.append(_trained(sample.survey, parts, scaler, started, settings.method, kept=False))
    books = tuple(map(_joined, zip(*of_classes, strict=True), _shares(settings.merge_to, len(groups))))
    return _with_terms(Codebook(settings, tuple(descriptors), scaler, books, (), np.empty(0)), sample)


def continued(codebook: Codebook, survey: Survey, parts: Sequence[Any], *, kept: bool) -> Codebook:
    """The words moved towards another sample. Their earlier frames count too if `kept`. All else stays as it is."""
    settings = codebook.settings
    if settings.per_class or settings.method not in ("kmeans", "em"):
        how = "per class" if settings.per_class else f"by the method {settings.method}"
        raise VoxmineError(f"A codebook that is made {how} cannot continue. Build it anew, or use kmeans or em.")
    books = _trained(survey, parts, codebook.scaler, codebook.books, settings.method, kept=kept) if parts else None
    return replace(codebook, books=books or codebook.books)


def _moments(units: np.ndarray) -> tuple[int, np.ndarray]:
    return len(units), moments_of(units)


def _shares(total: int, count: int) -> list[int]:
    return [(total + count - 1 - place) // count for place in range(count)]


def _plan(
    units: Mapping[str, int], descriptors: Sequence[str], settings: Bagging
) -> tuple[list[np.ndarray], np.ndarray]:
    """The columns of each group, and the words [group, class], which they share equally."""
    groups = columns_of(settings.groups, settings.split, descriptors, settings.word_frames)
    cells, afforded = len(groups) * len(units), min(units.values()) // (20 * settings.states)
    size = settings.size or max(2, cells, min(SIZE, cells * afforded))
    split = min(settings.split, max((settings.merge_to or size) // (_FEW * len(units)), 1))
    groups = columns_of(settings.groups, split, descriptors, settings.word_frames)
    sizes = np.array([_shares(share, len(units)) for share in _shares(size, len(groups))])
    if not sizes.all():
        raise VoxmineError(f"{size:,} words are too few for {sizes.size:,} groups and classes. Give a larger --size.")
    for name, words in zip(units, sizes[0].tolist(), strict=True):
        if words * settings.states > units[name]:
            kind = (
                "frames" if settings.word_frames == 1 else f"windows, one every {step_of(settings.word_frames)} frames"
            )
            raise VoxmineError(
                f"A codebook of {size:,} words needs {words * settings.states:,} {kind}, and "
                f"{f'the class {name} has' if name else 'there are'} {units[name]:,}. Use fewer words, or more audio."
            )
    stems = _shares(settings.merge_to or size, len(groups))
    if settings.merge_to > size or stems[-1] <= _shares(settings.stop_words, len(groups))[0]:
        raise VoxmineError(
            f"{size:,} words in {len(groups)} groups cannot be merged to {sum(stems):,} and lose "
            f"{settings.stop_words:,} stop words. Change --size, --merge-to or --stop-words."
        )
    return groups, sizes


def _seeds(share: float, states: int, units: np.ndarray) -> np.ndarray:
    """[seed, state, column]: evenly spaced units, each with every second one of those that follow."""
    starts = np.linspace(0, len(units), int(np.ceil(min(share, 1) * len(units))), endpoint=False, dtype=int)
    return units[np.minimum(starts[:, None] + 2 * np.arange(states), len(units) - 1)]


def _started(
    scaler: Scaler, columns: np.ndarray, size: int, seeds: np.ndarray, settings: Bagging, rng: np.random.Generator
) -> Book:
    scaled = scaler(seeds.reshape(-1, seeds.shape[2]), columns).reshape(len(seeds), -1)
    if settings.method == "random":
        centres = rng.choice(scaled, size, replace=False)
    elif settings.method == "equidistant":
        centres = scaled[np.arange(size) * len(scaled) // size]
    else:
        centres = spread_out(scaled, size, rng)
    return Book(columns, Words.at(centres.reshape(size * settings.states, -1), settings.states), np.arange(size))


def _trained(
    survey: Survey, parts: Sequence[Any], scaler: Scaler, books: Sequence[Book], method: str, *, kept: bool
) -> tuple[Book, ...]:
    """Words that are sampled are only weighed. Gaussian ones take the first third of their steps by distance."""

    def tallies(step: int, share: int) -> Iterator[tuple[Words, Tally]]:
        found = survey(functools.partial(_tallies, scaler, columns, words), parts[step % share :: share])
        totals = functools.reduce(lambda a, b: list(map(operator.add, a, b)), found)
        return zip(words, totals, strict=True)

    columns, words = [book.columns for book in books], [book.words for book in books]
    if method not in ("kmeans", "em"):
        words = [each.weighed(tally) for each, tally in tallies(0, 1)]
    elif kept:
        words = [each.moved(tally, 1) for each, tally in tallies(0, 1)]
    else:
        share = min(_SHARE, -(-len(parts) // 2))
        for step in range(_STEPS):
            gaussian = method == "em" and (step >= _STEPS // 3 or words[0].gaussian)
            every, memory = (1, 0) if step == _STEPS - 1 else (share, _MEMORY * bool(step))
            moved = (each.moved(tally, memory) for each, tally in tallies(step, every))
            words = [replace(each, gaussian=gaussian) for each in moved]
    return tuple(replace(book, words=each) for book, each in zip(books, words, strict=True))


def _tallies(scaler: Scaler, columns: Sequence[np.ndarray], words: Sequence[Words], units: np.ndarray) -> list[Tally]:
    return [each.tally(scaler(units, group)) for group, each in zip(columns, words, strict=True)]


def _joined(books: Sequence[Book], merge_to: int) -> Book:
    """The classes' books of one group as one."""
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(book.words, name) for book in books]) for name in ("centres", "variances", "mass")
    }
    words = replace(books[0].words, **arrays)
    return Book(books[0].columns, words, merged(words, merge_to) if merge_to else np.arange(len(words)))


def _with_terms(codebook: Codebook, sample: Sample) -> Codebook:
    """Stop words, n-grams and the vocabulary; and then, for all terms, `ln(documents / documents that have it)`."""
    settings, books = codebook.settings, codebook.books
    if settings.stop_words or settings.ngrams > 1:
        clips = [clip for part in sample.survey(functools.partial(_stems, codebook), sample.documents) for clip in part]
        stop_words = _shares(settings.stop_words, len(books))
        books = tuple(map(functools.partial(_with_grams, settings.ngrams), books, zip(*clips, strict=True), stop_words))
    texts = (text_terms(text, settings.text_ngrams, settings.character_ngrams) for text in sample.texts)
    vocabulary = vocabulary_of(texts if settings.text else (), settings.text_size)
    if settings.text and not vocabulary:
        raise VoxmineError("There is no text to count. Give a `text` column, run `voxmine transcribe`, or --no-text.")
    codebook = replace(codebook, books=books, vocabulary=tuple(vocabulary))
    if len(codebook.names) > MOST_TERMS:
        raise VoxmineError(f"A bag would have {len(codebook.names):,} terms. Ask for at most {MOST_TERMS:,}.")
    if not settings.idf:
        return replace(codebook, idf=np.ones(len(codebook.names), F32))
    totals, holding = zip(*sample.survey(functools.partial(_holding, codebook), sample.documents), strict=True)
    ratios = [sum(totals) / np.maximum(sum(holding), 1), len(sample.texts) / np.array([*vocabulary.values()])]
    return replace(codebook, idf=np.log(np.concatenate(ratios)).astype(F32))


def _stems(codebook: Codebook, clips: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
    """For each clip and book, the nearest stems in turn."""
    every = (units_of(frames[:STRETCH], codebook.settings.word_frames) for frames in clips)
    return [
        [
            book.stems_in(codebook.scaler(units, book.columns), 1, False)[1][:, 0].astype(np.int16)
            for book in codebook.books
        ]
        for units in every
    ]


def _with_grams(longest: int, book: Book, clips: Sequence[np.ndarray], stop_words: int) -> Book:
    """There are as many grams of each length as stems."""
    frequencies = np.bincount(np.concatenate(clips), minlength=book.stems.max() + 1)
    anew = stopped(np.arange(len(frequencies)), frequencies, stop_words)
    grams = (
        commonest(np.concatenate([grams_in(anew[stems], length)[1] for stems in clips]), anew.max() + 1)
        for length in range(2, longest + 1)
    )
    return replace(book, stems=anew[book.stems], grams=tuple(grams))


def _holding(codebook: Codebook, clips: Sequence[np.ndarray]) -> tuple[int, np.ndarray]:
    return len(clips), sum(((codebook.counts(f[:STRETCH]) > 0) for f in clips), np.zeros(codebook.audio_terms, int))
