"""`predict`: apply a corpus's models to audio that is not in it."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..corpus.attributes import Attribute
from ..corpus.audio import RATE, Span
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading
from ..corpus.errors import AudioError, VoxmineError
from ..corpus.settings import OWN_MODEL, model_name
from ..corpus.store import Location
from ..features.enhancing import enhanced
from ..harvest.listing import Listing
from ..learning.consensus import Labels, with_guesses
from ..learning.labeller import Labeller
from ..learning.targets import Guesses
from .applying import measurer
from .cutting import detector_of, speech_in
from .engine import Engine, usable_cores
from .evidence import Evidence, attributes_in_use
from .guessing import Subjects, guess, load_model, points_of
from .inputs import Inputs
from .pooling import Layout, chunks_of
from .problems import name_problems
from .screening import ALTERED, screener
from .sets import learning_sets
from .tallies import GROW_FIRST, is_usable, stored_model

_AT_ONCE = 2000  # clips whose features are held, unless one speaker has more


@dataclass(frozen=True)
class _Model:
    """A `Labeller` or a `Decoding`, on the features of `sets`; or with `hear`, which scores frames or audio."""

    attribute: Attribute
    model: Any
    sets: Sequence[str]
    hear: Callable[[Span], np.ndarray] | None = None


@dataclass(frozen=True)
class _Clip:
    """`values` are its features by set, and the scores that were heard in it by attribute."""

    start: int
    end: int
    values: dict[Any, np.ndarray]


@rereading
def predict(
    corpus: Location,
    *sources: Location,
    model: str | None = None,
    over_time: bool = False,
    columns: Mapping[str, str] | None = None,
    threads: int | None = None,
    engine: Engine | None = None,
) -> pd.DataFrame:
    """A row for each clip of the sources: `file`, `start`, `end`, and each attribute with its confidence.

    A corpus that has been screened also gives the score `altered`. Audio is cut as the corpus's is.
    A table's `speaker` column helps: a speaker's clips are judged together.
    A file that has no clip keeps one empty row, and is named. A `model` other than `grow`'s is first learnt, on the
    `engine`, and is not stored. With `over_time`, a network gives a row for every 40 ms.
    """
    opened, inputs = Corpus(corpus), Inputs(sources, columns)
    screen, settings = None if over_time else screener(opened), opened.settings.extract
    models = _models(opened, model, over_time, engine, needed=not screen)
    sets = list(dict.fromkeys(name for each in models if not each.hear for name in each.sets))
    measure, detector = measurer(opened, sets), None if settings.segment == "none" else detector_of(opened.store)

    def clips_in(span: Span, _: int, text: str | None) -> list[_Clip]:
        parts, clips = [Span(span.whole, *edges) for edges in speech_in(span, detector, settings)], []
        for part in parts:
            with enhanced(part, settings.enhance) as heard:
                values: dict[Any, np.ndarray] = {m.attribute: m.hear(heard) for m in models if m.hear}
                values |= zip(sets, measure(heard, text if len(parts) == 1 else None), strict=True)
            clips.append(_Clip(part.start, part.end, values | ({ALTERED: screen(part)} if screen else {})))
        if not (clips := [clip for clip in clips if all(map(len, clip.values.values()))]):
            raise AudioError("", "too short", f"the model cannot decode {1000 * len(span) / RATE:.3g} ms")
        return [step for clip in clips for step in _steps(clip)] if over_time else clips

    places, frames = {id(row): place for place, row in enumerate(inputs.rows)}, []
    inputs.rows.sort(key=_group)
    for batch in _batches(inputs.measure(clips_in, channel=settings.channel, threads=threads or usable_cores())):
        clips = [(row, clip) for row, found in batch for clip in found or ()]
        rows = [(places[id(row)], row.name, clip.start / RATE, clip.end / RATE) for row, clip in clips]
        rows += [(places[id(row)], row.name, row.start, row.end) for row, found in batch if not found]
        frame = pd.DataFrame(rows, columns=["place", "file", "start", "end"])
        for each in models if clips else ():
            frame = frame.join(_columns(each.attribute, _guessed(each, clips, over_time), over_time))
        if screen and clips:
            frame[ALTERED] = pd.Series([clip.values[ALTERED][0] for _, clip in clips])
        frames.append(frame)
    name_problems(inputs.problems, "they are not listed")
    return pd.concat(frames).sort_values(["place", "start"], ignore_index=True).drop(columns="place")


def _models(
    corpus: Corpus, wanted: str | None, over_time: bool, engine: Engine | None, *, needed: bool
) -> list[_Model]:
    shards = {a: shard for a in corpus.settings.attributes if (shard := stored_model(corpus, a))}
    facts = {attribute: corpus.store.read_header(shard) for attribute, shard in shards.items()}
    wanted = wanted and model_name(wanted)
    if wanted and wanted != OWN_MODEL and {each["name"] for each in facts.values()} != {wanted}:
        return _learnt_now(corpus, wanted, over_time, engine)
    if (not shards and (needed or wanted)) or (wanted and any(each["name"] != wanted for each in facts.values())):
        raise VoxmineError(f"{corpus} has no model {wanted or 'yet'}. {GROW_FIRST}")
    models = []
    for attribute, shard in shards.items():
        name, tables = facts[attribute]["name"], facts[attribute]["sets"]
        if not is_usable(corpus, facts[attribute]):
            raise VoxmineError(
                f"The features have changed since the model of {attribute.name} was made. Run `voxmine grow`."
            )
        models.append(_ready(corpus, name, _Model(attribute, load_model(corpus.store, shard), list(tables)), over_time))
    return models


def _learnt_now(corpus: Corpus, name: str, over_time: bool, engine: Engine | None) -> list[_Model]:
    from .feeding import Candidate
    from .teaching import teach

    with Catalogue(corpus) as catalogue:
        settings, attributes = corpus.settings.grow, list(attributes_in_use(catalogue))
        sets = learning_sets(corpus, settings.sets, attributes)
        candidate = Candidate.of(name, sets, settings.seed, settings.smooth)
        _refuse_over_time(name, over_time)
        attributes = [each for each in attributes if each.kind != "number" or candidate.decoder.takes_numbers]
        evidences = [Evidence(catalogue, attribute) for attribute in attributes]
        taught = teach(catalogue, Layout(catalogue, sets), evidences, candidate, engine)
    if not taught:
        raise VoxmineError(f"{corpus} has no trusted labels that {name} can learn from. Import some, or grow some.")
    models = (_Model(a, taught[a.key].decoding, candidate.sets) for a in attributes if a.key in taught)
    return [_ready(corpus, name, model, over_time) for model in models]


def _refuse_over_time(name: str, over_time: bool) -> None:
    if over_time and not name.startswith(("lstm", "end-to-end")):
        raise VoxmineError(f"The model {name} gives one value a clip. For values over time, give --model lstm.")


def _ready(corpus: Corpus, name: str, model: _Model, over_time: bool) -> _Model:
    _refuse_over_time(name, over_time)
    if isinstance(model.model, Labeller):
        return model
    from .hearing import hearer

    return replace(model, hear=hearer(corpus, name, model.sets, model.model, over_time))


def _steps(clip: _Clip) -> Iterator[_Clip]:
    from ..learning.networks import STEP

    for number in range(min(map(len, clip.values.values()))):
        start, values = clip.start + number * round(STEP * RATE), {k: v[[number]] for k, v in clip.values.items()}
        yield _Clip(start, min(start + round(STEP * RATE), clip.end), values)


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


def _guessed(of: _Model, clips: Sequence[tuple[Listing, _Clip]], over_time: bool) -> Guesses:
    attribute, model, rows, count = of.attribute, of.model, [row for row, _ in clips], len(clips)
    speakers, named = pd.factorize(pd.Series(map(_group, rows)))[0], np.array([bool(row.speaker) for row in rows])
    owners = np.where(named & (attribute.level == "speaker"), speakers.searchsorted(speakers), np.arange(count))
    features = (np.stack([clip.values[name] for _, clip in clips]) for name in of.sets)
    if isinstance(model, Labeller):
        subjects = Subjects(chunks_of(speakers), named, np.zeros(count, bool), np.full(count, None, object))
        guesses = guess(attribute, model, points_of(model.space, features, subjects.chunks), subjects)
        return guesses.take(
            with_guesses(Labels.empty(count), np.arange(count), guesses.values, guesses.confidence, owners)[1]
        )
    from ..learning.decoding import Context

    scores = np.vstack([c.values[attribute] for _, c in clips]) if of.hear else model.scores(np.hstack(list(features)))
    places = [(row.path, row.speaker, clip.start) for row, clip in clips]
    follows = [False, *(a[:2] == b[:2] and a[2] < b[2] for a, b in itertools.pairwise(places))]
    found: Guesses = model.calibrated.guess(
        scores, Context.alone(count) if over_time else Context(owners, np.array(follows))
    )
    return found


def _columns(attribute: Attribute, guesses: Guesses, over_time: bool) -> pd.DataFrame:
    """Confidence is calibrated on whole clips, so values over time have none."""
    columns: dict[str, Any] = {"": guesses.values, "_confidence": guesses.confidence}
    if attribute.kind == "number":
        columns |= {"": guesses.values.astype(float), "_low": guesses.low, "_high": guesses.high}
    return pd.DataFrame({attribute.name + end: column for end, column in columns.items() if not (over_time and end)})
