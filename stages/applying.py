"""Measuring new audio as a corpus measures its own: with its codebook, its encoder and its transcriber."""

import logging
from collections.abc import Callable, Sequence

import numpy as np

from ..corpus.audio import Span
from ..corpus.corpus import Corpus
from ..corpus.errors import VoxmineError
from ..corpus.store import Location
from ..corpus.texts import TRANSCRIPTS
from ..features.rows import Meter, Windows, window_rows
from .counting import load_codebook
from .embedding import encoder_in
from .measuring import extractor_of
from .sets import BAGS, WHISPER, SetSpec, codebook_source, codebook_table, feature_names, require_sets
from .transcribing import transcriber_in

log = logging.getLogger(__name__)

Measure = Callable[[Span, str | None], list[np.ndarray]]


def measurer(corpus: Corpus, sets: Sequence[str]) -> Measure:
    """A function that gives the features in each of `sets` of a span, and of its text if that is known."""
    specs = {n: codebook_source(corpus) if n == BAGS else SetSpec.of(corpus, n) for n in sets if n != WHISPER}
    distinct = tuple(dict.fromkeys(specs.values()))
    extractor = extractor_of(distinct, BAGS in sets) if distinct else None
    book = load_codebook(corpus.store, corpus.log.shards(codebook_table(corpus))[0]) if BAGS in sets else None
    encoder = encoder_in(corpus.store, str(corpus.settings.extract.encoder)) if WHISPER in sets else None
    text_of = _text_finder(corpus) if book and book.vocabulary else lambda span, text: None

    def measure(span: Span, text: str | None) -> list[np.ndarray]:
        counts, lengths = [], []

        def count(_: int, frames: Sequence[np.ndarray]) -> None:
            assert book
            counts.append(book.counts(own := frames[distinct.index(specs[BAGS])]))
            lengths.append(len(own))

        functionals = extractor.functionals(span, on_frames=count if book else None) if extractor else []
        values = {name: functionals[distinct.index(spec)] for name, spec in specs.items()}
        if book:
            values[BAGS] = book.bag(np.sum(counts, axis=0), sum(lengths), text_of(span, text))
        if encoder:
            (values[WHISPER],) = encoder([span])
        return [values[name] for name in sets]

    return measure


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
    return Meter(
        feature_names(opened, name),
        lambda span, threads, text=None: window_rows(
            span, lambda part, _: measure(part, text if len(part) == len(span) else None)[0], windows, threads
        ),
    )
