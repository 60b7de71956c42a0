"""The features of any of `evolve`'s designs, for the clips of a study, as workers read or make them."""

import contextlib
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..corpus.catalogue import Catalogue
from ..corpus.places import Places
from ..corpus.schemas import digest
from ..corpus.settings import Bagging, changed
from ..corpus.store import Store
from ..features.clips import Clip, learn_from
from ..features.extractor import column_names
from .conditions import Condition
from .copying import Copies, measure_copies
from .engine import Engine
from .feeding import Reader, arranged, frames_in, model_for
from .genes import EVOLVED, WIDE, Design
from .sets import BAGS, DEFAULT, SetSpec, codebook_source, extracted_sets, feature_names, features_table


@dataclass(frozen=True)
class _Frames:
    """Of some clips. Two with the same `key` are the same."""

    key: str
    store: Store = field(compare=False)
    places: Places = field(compare=False)
    descriptors: list[str] = field(compare=False)
    settings: Bagging = field(compare=False)


@functools.lru_cache(maxsize=4)
def _bags(frames: _Frames, words: int) -> np.ndarray:
    with frames_in(frames.store, frames.places, None) as clips:
        every = [Clip(clips[number]) for number in range(len(clips))]
    book = learn_from(every, frames.descriptors, changed(frames.settings, size=words))
    return np.stack([book.bag(book.counts(clip.frames), len(clip.frames)) for clip in every])


class Pantry:
    """On the driver. The two standard `sets` that a corpus lacks are measured, but for these `clips` only."""

    def __init__(self, catalogue: Catalogue, usable: list[str], clips: np.ndarray, engine: Engine | None) -> None:
        corpus, book = catalogue.corpus, catalogue.corpus.settings.codebook
        self.corpus, self._source, extracted = corpus, codebook_source(corpus), extracted_sets(corpus)
        self._frames = Places.of(catalogue, f"descriptors/{self._source.key}")
        self.words = bool(self._frames.present[clips].all()) and not (book.text or book.per_class)
        own = [name for name in usable if not name.startswith(EVOLVED) and not (name == BAGS and self.words)]
        self.sets = list(dict.fromkeys([DEFAULT, WIDE, *own]))
        copies = Copies("evolve", {Condition(): clips}, [name for name in self.sets if name not in extracted])
        measure_copies(catalogue, copies, engine)
        self._tables, self._places = {name: features_table(corpus, name) for name in self.sets}, {}
        for name, table in self._tables.items():
            if name in extracted:
                self._places[name] = Places.of(catalogue, table), len(feature_names(corpus, name))
            else:
                width = len(SetSpec.of(corpus, name).resolve().features)
                self._places[name] = copies.places(catalogue, Condition(), table), width
        self._settings = changed(Bagging(), **{name: getattr(book, name) for name in Bagging.__struct_fields__})

    @property
    def key(self) -> str:
        return digest(self._tables, self.words and [self._source.key, changed(self._settings, size=2)])

    def reader(self, design: Design, clips: np.ndarray) -> Reader:
        places = {name: (each.take(clips), width) for name, (each, width) in self._places.items()}
        names = column_names(self._source.resolve(), "lld")
        key = digest(str(self.corpus), self._frames.shards, self.key, clips.tolist())
        frames = _Frames(key, self.corpus.store, self._frames.take(clips), names, self._settings)
        return functools.partial(_read, design, places, frames)


def _read(design: Design, places: Mapping[str, tuple[Places, int]], frames: _Frames) -> Any:
    def values(name: str) -> np.ndarray:
        return places[name][0].read(frames.store, places[name][1])

    sets = [values(name) for name in design.sets]
    sets += [values(WIDE).take(design.columns, axis=1)] if design.columns else []
    sets += [_bags(frames, design.words)] if design.words else []
    return contextlib.nullcontext(arranged(model_for(design.model, 0), sets))
