"""`predict`: apply a corpus's models to audio that is not in it."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..corpus.attributes import Attribute
from ..corpus.audio import RATE, Span
from ..corpus.corpus import Corpus, rereading
from ..corpus.errors import VoxmineError
from ..corpus.store import Location
from ..harvest.listing import Listing
from ..learning.consensus import Labels, with_guesses
from .applying import measurer
from .cutting import detector_of, speech_in
from .engine import usable_cores
from .guessing import Subjects, guess, load_model, points_of
from .inputs import Inputs
from .pooling import chunks_of
from .problems import name_problems
from .sets import features_table
from .tallies import GROW_FIRST, stored_model

_AT_ONCE = 2000  # clips whose features are held, unless one speaker has more


@rereading
def predict(
    corpus: Location, *sources: Location, columns: Mapping[str, str] | None = None, threads: int | None = None
) -> pd.DataFrame:
    """A row for each clip of the sources: `file`, `start`, `end`, and each attribute with its confidence.

    Audio is cut as the corpus's is. A table's `speaker` column helps: a speaker's clips are judged together.
    A file that has no clip keeps one empty row, and is named.
    """
    opened = Corpus(corpus)
    models = {a: shard for a in opened.settings.attributes if (shard := stored_model(opened, a))}
    if not models:
        raise VoxmineError(f"{opened} has no model yet. {GROW_FIRST}")
    tables = {attribute: opened.store.read_header(shard)["sets"] for attribute, shard in models.items()}
    for attribute, of_model in tables.items():
        if any(table != features_table(opened, name) for name, table in of_model.items()):
            raise VoxmineError(
                f"The features have changed since the model of {attribute.name} was made. Run `voxmine grow`."
            )
    sets, settings = list(dict.fromkeys(itertools.chain(*tables.values()))), opened.settings.extract
    measure, detector = measurer(opened, sets), None if settings.segment == "none" else detector_of(opened.store)

    def clips_in(span: Span, _: int, text: str | None) -> list[tuple[int, int, list[np.ndarray]]]:
        clips = list(speech_in(span, detector, settings.segment))
        return [(a, b, measure(Span(span.whole, a, b), text if len(clips) == 1 else None)) for a, b in clips]

    inputs, frames = Inputs(sources, columns), []
    places = {id(row): place for place, row in enumerate(inputs.rows)}
    inputs.rows.sort(key=_group)
    for batch in _batches(inputs.measure(clips_in, channel=settings.channel, threads=threads or usable_cores())):
        clips = [(row, start, end, values) for row, found in batch for start, end, values in found or ()]
        rows = [(places[id(row)], row.name, start / RATE, end / RATE) for row, start, end, _ in clips]
        rows += [(places[id(row)], row.name, row.start, row.end) for row, found in batch if not found]
        frame = pd.DataFrame(rows, columns=["place", "file", "start", "end"])
        for attribute, shard in models.items() if clips else ():
            features = (np.stack([clip[3][sets.index(name)] for clip in clips]) for name in tables[attribute])
            frame = frame.join(
                _guessed(attribute, load_model(opened.store, shard), features, [clip[0] for clip in clips])
            )
        frames.append(frame)
    name_problems(inputs.problems, "they are not listed")
    return pd.concat(frames).sort_values(["place", "start"], ignore_index=True).drop(columns="place")


def _group(row: Listing) -> tuple[str, str]:
    return (row.speaker, "") if row.speaker else ("", str(row.path))


def _batches(measured: Iterator[tuple[Listing, Any]]) -> Iterator[list[tuple[Listing, Any]]]:
    batch, clips = [], 0
    for _, group in itertools.groupby(measured, key=lambda pair: _group(pair[0])):
        for row, found in group:
            batch.append((row, found))
            clips += len(found or ())
        if clips >= _AT_ONCE:
            yield batch
            batch, clips = [], 0
    if batch:
        yield batch


def _guessed(attribute: Attribute, labeller: Any, features: Iterator[np.ndarray], rows: list[Listing]) -> pd.DataFrame:
    count, speakers = len(rows), pd.factorize(pd.Series(map(_group, rows)))[0]
    named, strangers = np.array([bool(row.speaker) for row in rows]), np.zeros(count, bool)
    subjects = Subjects(chunks_of(speakers), named, strangers, np.full(count, None, object))
    guesses = guess(attribute, labeller, points_of(labeller.space, features, subjects.chunks), subjects)
    owners = np.where(named & (attribute.level == "speaker"), speakers.searchsorted(speakers), np.arange(count))
    guesses = guesses.take(
        with_guesses(Labels.empty(count), np.arange(count), guesses.values, guesses.confidence, owners)[1]
    )
    columns: dict[str, Any] = {"": guesses.values, "_confidence": guesses.confidence}
    if attribute.kind == "number":
        columns |= {"": guesses.values.astype(float), "_low": guesses.low, "_high": guesses.high}
    return pd.DataFrame({attribute.name + suffix: column for suffix, column in columns.items()})
