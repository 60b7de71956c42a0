"""Measuring new audio as a corpus measures its own, bags of its audio words included."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..corpus.audio import Span
from ..corpus.corpus import Corpus
from ..corpus.errors import VoxmineError
from ..corpus.store import Location
from ..features.rows import Rows, Windows, window_rows
from ..features.words import bag, word_names
from .bagging import load_codebook
from .measuring import extractor_of
from .sets import BAGS, SetSpec, codebook_source, codebook_table, feature_names, require_sets


def measurer(corpus: Corpus, sets: Sequence[str]) -> Callable[[Span], list[np.ndarray]]:
    """A function that gives a span's features in each of `sets`."""
    specs = [codebook_source(corpus) if name == BAGS else SetSpec.of(corpus, name) for name in sets]
    distinct = tuple(dict.fromkeys(specs))
    extractor = extractor_of(distinct, BAGS in sets)
    book = load_codebook(corpus.store, corpus.log.shards(codebook_table(corpus))[0]) if BAGS in sets else None

    def measure(span: Span) -> list[np.ndarray]:
        counts = []

        def count(_: int, frames: Sequence[np.ndarray]) -> None:
            assert book
            counts.append(book.counts(frames[distinct.index(codebook_source(corpus))]))

        values = extractor.functionals(span, on_frames=count if book else None)
        return [
            bag(np.sum(counts, axis=0)) if name == BAGS else values[distinct.index(spec)]
            for name, spec in zip(sets, specs, strict=True)
        ]

    return measure


def bag_rows(
    corpus: Location | None, level: str, windows: Windows | None
) -> tuple[list[str], Callable[[Span, int], Iterator[Rows]]]:
    if corpus is None or level != "functionals":
        raise VoxmineError(
            "Bags are counts, over a whole clip, of a corpus's audio words. Give --corpus, and no --level."
        )
    opened = Corpus(corpus)
    measure = measurer(opened, require_sets(opened, [BAGS]))
    names = word_names(len(feature_names(opened, BAGS)))
    return names, lambda span, threads: window_rows(span, lambda part, _: measure(part)[0], windows, threads)
