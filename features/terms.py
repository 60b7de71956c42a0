"""The terms that a bag counts: audio words, perhaps merged, stopped and in sequence; and a text's words and letters."""

import collections
import functools
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .jit import Matrix
from .warping import beginnings
from .words import Words

STOPPED = -1


class Said(NamedTuple):
    """Terms, each with the unit at which it begins and its weight."""

    units: np.ndarray
    terms: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class Book:
    """The words of one group of `columns`. Each word counts as its `stem`, unless that is `STOPPED`.

    `grams` holds, for each length from 2, the sequences of stems [gram, place] that are terms too, in sorted order.
    """

    columns: np.ndarray
    words: Words
    stems: np.ndarray
    grams: tuple[np.ndarray, ...] = ()

    @functools.cached_property
    def names(self) -> list[str]:
        sequences = [*([stem] for stem in range(self.stems.max() + 1)), *(g for grams in self.grams for g in grams)]
        return ["word" + "_".join(map(str, sequence)) for sequence in sequences]

    def stems_in(self, scaled: Matrix, assignments: int, soft: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The units at which words begin, and their stems and weights [unit, rank]."""
        words, weights = self.words.nearest(scaled, assignments, soft=soft)
        units = beginnings(words[:, 0], self.words.states) if self.words.states > 1 else np.arange(len(words))
        return units, self.stems[words[units] // self.words.states], weights[units]

    def said(self, scaled: Matrix, assignments: int, soft: bool) -> Iterator[Said]:
        """The words, and then the grams of each length, each in the order of time."""
        units, stems, weights = self.stems_in(scaled, assignments, soft)
        kept, first = stems != STOPPED, self.stems.max() + 1
        yield Said(np.broadcast_to(units[:, None], kept.shape)[kept], stems[kept], weights[kept])
        for grams in self.grams:
            starts, heard = grams_in(stems[:, 0], grams.shape[1])
            known, keys = key_of(grams), key_of(heard)
            places = known.searchsorted(keys)
            found = np.append(known, -1)[places] == keys
            yield Said(units[starts[found]], first + places[found], np.ones(found.sum(), np.float32))
            first += len(grams)


def grams_in(stems: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each sequence begins, and its stems [gram, place]. Stop words drop out, and a run of one is said once."""
    places = np.flatnonzero(stems != STOPPED)
    places = places[np.diff(stems[places], prepend=STOPPED) != 0]
    count = max(len(places) - length + 1, 0)
    return places[:count], stems[places[np.arange(count)[:, None] + np.arange(length)]]


def key_of(grams: np.ndarray) -> np.ndarray:
    """One integer for each, in the same order. There are under 2**15 stems."""
    return grams @ (1 << 15 * np.arange(grams.shape[1])[::-1])


def commonest(grams: np.ndarray, most: int) -> np.ndarray:
    """The `most` frequent of `grams` that occur twice, sorted."""
    _, firsts, counts = np.unique(key_of(grams), return_index=True, return_counts=True)
    chosen = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts > 1))]
    return grams[firsts[np.sort(chosen)]]


def merged(words: Words, count: int) -> np.ndarray:
    """Each word's stem, once Ward's hierarchical clustering has left `count` of them."""
    from scipy.cluster import hierarchy

    tree = hierarchy.ward(words.centres.reshape(len(words), -1))
    tree[:, 2] = np.arange(len(tree))  # merges are in order; equal heights would not be cut between
    return np.asarray(hierarchy.fcluster(tree, count, "maxclust") - 1, int)


def stopped(stems: np.ndarray, frequencies: np.ndarray, count: int) -> np.ndarray:
    """The stems numbered anew, without the `count` most frequent."""
    kept = np.argsort(np.argsort(-frequencies, kind="stable")) >= count
    return np.where(kept, np.cumsum(kept) - 1, STOPPED)[stems]


def words_in(text: str) -> list[str]:
    """Without case, punctuation or symbols. An apostrophe joins, and combining marks stay with their letters."""
    letters = unicodedata.normalize("NFKC", text).casefold().translate({ord("'"): None, 0x2019: None})
    return "".join(c if unicodedata.category(c)[0] in "LMN" else " " for c in letters).split()


def text_terms(text: str, longest: int, letters: int) -> Iterator[str]:
    """Sequences of up to `longest` words; and of `letters` characters, with `_` for the gap between words."""
    words = words_in(text)
    for length in range(1, longest + 1):
        yield from ("text:" + "_".join(words[i : i + length]) for i in range(len(words) - length + 1))
    spelt = f"_{'_'.join(words)}_" if words and letters else ""
    yield from ("chars:" + spelt[i : i + letters] for i in range(len(spelt) - max(letters, 1) + 1))


def vocabulary_of(texts: Iterable[Iterable[str]], most: int) -> dict[str, int]:
    """The `most` terms of words, and as many of characters, that are in most texts; each with that number of texts."""
    counts = collections.Counter(term for terms in texts for term in set(terms))
    ranked = sorted(counts, key=lambda term: (-counts[term], term))
    kinds = ([term for term in ranked if term.startswith(kind)][:most] for kind in ("text:", "chars:"))
    return {term: counts[term] for terms in kinds for term in terms}
