"""A decoder of frames or of audio, applied to a span of new audio."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..corpus.audio import Span
from ..corpus.corpus import Corpus
from ..learning.decoder import SHORTEST
from ..learning.decoders import decoder_for
from ..learning.decoding import Decoding, as_columns
from ..learning.networks import Network
from .counting import load_codebook
from .feeding import frames_source
from .measuring import extractor_of


def hearer(
    corpus: Corpus, model: str, sets: Sequence[str], decoding: Decoding, over_time: bool
) -> Callable[[Span], np.ndarray] | None:
    """A function that gives a span's scores: one row, one for each step, or none if the span is too short.

    A decoder of features has none.
    """
    if (takes := decoder_for(model).takes) == "clips":
        return None
    spec, book = frames_source(corpus, sets[0]) if takes == "frames" else (None, None)

    def minutes(span: Span) -> Iterator[np.ndarray]:
        observed = load_codebook(corpus.store, book).sequence if book else np.asarray
        every = (observed(f) for _, (f,) in extractor_of((spec,), True).frames(span)) if spec else span.blocks()
        return (minute for minute in every if len(minute) >= SHORTEST[takes])

    def whole(span: Span) -> np.ndarray:
        first = next(minutes(span), None)
        return np.empty(0) if first is None else decoding.scores([first])

    def steps(span: Span) -> np.ndarray:
        network = decoding.fitted.fitted
        assert isinstance(network, Network)
        found = [as_columns(decoding.target, decoding.fitted.even(network.over_time(each))) for each in minutes(span)]
        return np.concatenate(found) if found else np.empty(0)

    return steps if over_time else whole
