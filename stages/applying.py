"""Measuring new audio as a corpus measures its own: with its codebook, its encoder and its transcriber."""

import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..corpus.audio import Span
from ..corpus.corpus import Corpus
from ..corpus.errors import VoxmineError
from ..corpus.store import Location, Store
from ..corpus.texts import TRANSCRIPTS
from ..features.enhancing import enhanced
from ..features.rows import Meter, Windows, window_rows
from .counting import load_codebook
from .embedding import encoder_in
from .measuring import extractor_of
from .sets import BAGS, WHISPER, SetSpec, codebook_source, codebook_table, feature_names, require_sets
from .transcribing import transcriber_in

log = logging.getLogger(__name__)

Measure = Callable[[Span, str | None], list[np.ndarray]]


@dataclass(frozen=True)
class Gauge:
    """Measures a span, which is enhanced already, in each of `sets`. It is cheap to send."""

    store: Store
    sets: tuple[str, ...]
    specs: dict[str, SetSpec]
    book: str | None
    encoder: str | None

    @classmethod
    def of(cls, corpus: Corpus, sets: Sequence[str]) -> "Gauge":
        specs = {n: codebook_source(corpus) if n == BAGS else SetSpec.of(corpus, n) for n in sets if n != WHISPER}
        book = corpus.log.shards(codebook_table(corpus))[0] if BAGS in sets else None
        return cls(corpus.store, tuple(sets), specs, book, corpus.settings.extract.encoder if WHISPER in sets else None)

    @property
    def counts_text(self) -> bool:
        return bool(self.book and load_codebook(self.store, self.book).vocabulary)

    @functools.cached_property
    def embed(self) -> Any:
        return self.encoder and encoder_in(self.store, self.encoder)

    def __call__(self, span: Span, text: str | None) -> list[np.ndarray]:
        distinct, counts, lengths = tuple(dict.fromkeys(self.specs.values())), [], []
        book = load_codebook(self.store, self.book) if self.book else None

        def count(_: int, frames: Sequence[np.ndarray]) -> None:
            assert book
            counts.append(book.counts(own := frames[distinct.index(self.specs[BAGS])]))
            lengths.append(len(own))

        extractor = extractor_of(distinct, bool(book)) if distinct else None
        functionals = extractor.functionals(span, on_frames=count if book else None) if extractor else []
        values = {name: functionals[distinct.index(spec)] for name, spec in self.specs.items()}
        if book:
            values[BAGS] = book.bag(np.sum(counts, axis=0), sum(lengths), text)
        if self.encoder:
            (values[WHISPER],) = self.embed([span])
        return [values[name] for name in self.sets]


def measurer(corpus: Corpus, sets: Sequence[str]) -> Measure:
    """A function that gives the features in each of `sets` of an enhanced span, and of its text if that is known."""
    gauge = Gauge.of(corpus, sets)
    _ = gauge.embed  # loaded once, before any thread needs it
    text_of = _text_finder(corpus) if gauge.counts_text else lambda span, text: None
    return lambda span, text: gauge(span, text_of(span, text))


def _text_finder(corpus: Corpus) -> Callable[[Span, str | None], str | None]:
    """Audio without text is transcribed as the corpus's last was, and in a corpus with no transcripts goes without."""
    if shards := corpus.log.shards(TRANSCRIPTS):
        last = corpus.store.read_shard(shards[-1], ["model", "language"]).to_pylist()[0]
        transcriber = transcriber_in(corpus.store, last["model"], last["language"])
        return lambda span, text: text or next(transcriber([span]))
    warned = list[bool]()

    def stated(_: Span, text: str | None) -> str | None:
        if not text and not warned:
            warned.append(True)
            log.warning("The bags count text, and some of this audio has none. A table can give it as `text`.")
        return text

    return stated


def corpus_meter(corpus: Location | None, name: str, level: str, windows: Windows | None) -> Meter:
    """For a set that only a corpus can measure. A row's text has no times, so a window has none of its own."""
    if corpus is None or level != "functionals":
        raise VoxmineError(f"The set {name} is made by a corpus, for whole clips. Give --corpus, and no --level.")
    opened = Corpus(corpus)
    measure = measurer(opened, require_sets(opened, [name]))

    def rows(span: Span, threads: int, text: str | None = None) -> Any:
        def row(part: Span, _: int) -> np.ndarray:
            with enhanced(part, opened.settings.extract.enhance) as heard:
                return measure(heard, text if len(part) == len(span) else None)[0]

        return window_rows(span, row, windows, threads)

    return Meter(feature_names(opened, name), rows)
