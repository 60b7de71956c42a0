"""A map of the voices: a sample of clips on the two main axes of their features, with some of them to hear."""

import base64
import contextlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.errors import AudioError
from ..corpus.places import Places
from ..features.threads import in_order
from ..learning.space import Scale
from .agenda import Clip
from .engine import usable_cores
from .sets import feature_names, features_table, narrowest_set
from .sounds import sound_of

_POINTS, _HEARD = 600, 36
_SECONDS, _WITHIN = 6, 60  # of a clip that are heard; and of its recording within which it begins, to be quick to reach
_CLIPS = """
SELECT source, clip_id, recording_id, start, "end", copies FROM clips SEMI JOIN mapped USING (number)
JOIN copies USING (recording_id) ORDER BY number
"""


@dataclass(frozen=True)
class VoiceMap:
    """`places` [clip, 2] lie between 0 and 1. `sounds` are MP3 in base64, by position among `numbers`."""

    set: str
    numbers: np.ndarray
    places: np.ndarray
    names: list[str]
    sounds: dict[int, str]


def map_voices(catalogue: Catalogue, *, audio: bool) -> VoiceMap | None:
    corpus = catalogue.corpus
    if not (name := narrowest_set(corpus)):
        return None
    places = Places.of(catalogue, features_table(corpus, name))
    numbers = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(places.present))[:_POINTS])
    if len(numbers) < 3:
        return None
    values = places.take(numbers).read(corpus.store, len(feature_names(corpus, name)))
    scores = Scale.of(values)(values)
    axes = np.linalg.svd(np.pad(scores - scores.mean(axis=0), ((0, 0), (0, 1))), full_matrices=False)[0][:, :2]
    points = (axes - axes.min(axis=0)) / np.maximum(np.ptp(axes, axis=0), 1e-9)

    catalogue.offer("mapped", pa.table({"number": numbers}))
    rows = catalogue.rows(_CLIPS)
    clips = [Clip.of(row) for _, *row in rows]
    starts = np.array([clip.start for clip in clips])

    def sound(index: int) -> dict[int, str]:
        with contextlib.suppress(AudioError):
            heard = sound_of(clips[index], corpus.settings.extract.channel, "MP3", _SECONDS * RATE)
            return {index: base64.b64encode(heard).decode()}
        return {}

    chosen = _spread(points, starts <= max(_WITHIN * RATE, starts.min())) if audio else []
    sounds = {index: text for each in in_order(sound, chosen, min(usable_cores(), 4)) for index, text in each.items()}
    names = [f"{row[0]} at {clip.start / RATE:.1f} s" for row, clip in zip(rows, clips, strict=True)]
    return VoiceMap(name, numbers, points, names, sounds)


def _spread(points: np.ndarray, allowed: np.ndarray) -> list[int]:
    """Each is the furthest from those before it."""
    distances, chosen = np.where(allowed, np.inf, 0), list[int]()
    while len(chosen) < _HEARD and distances.max() > 0:
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return chosen
