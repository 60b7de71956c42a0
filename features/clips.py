"""Learning a codebook from clips whose frames are in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..corpus.errors import VoxmineError
from ..corpus.settings import Bagging
from .bags import Codebook
from .codebooks import Draw, Sample, continued, documents_of, learn, thinned
from .contours import STRETCH


@dataclass(frozen=True)
class Clip:
    """`frames` [frame, descriptor], with what is said in them and their class where those are known."""

    frames: np.ndarray
    text: str | None = None
    label: str | None = None


def learn_from(clips: Sequence[Clip], descriptors: Sequence[str], settings: Bagging) -> Codebook:
    labels = sorted({clip.label for clip in clips if clip.label}) if settings.per_class else [""]
    if not clips or not labels:
        raise VoxmineError(f"There is no clip{' with a class' * bool(clips)} to learn words from. Give some.")
    classes = {
        label: _parts(_minutes([clip for clip in clips if label in ("", clip.label)], settings), settings)
        for label in labels
    }
    minutes = _minutes(clips, settings)
    documents = [[minutes[i] for i in part] for part in documents_of(np.arange(len(minutes)), settings)]
    return learn(Sample(map, classes, documents, [clip.text for clip in clips if clip.text]), descriptors, settings)


def continue_on(codebook: Codebook, clips: Sequence[Clip]) -> Codebook:
    return continued(codebook, map, _parts(_minutes(clips, codebook.settings), codebook.settings), kept=True)


def _minutes(clips: Sequence[Clip], settings: Bagging) -> list[np.ndarray]:
    """In a random order. Each minute of a long clip stands for itself."""
    minutes = [c.frames[first : first + STRETCH] for c in clips for first in range(0, len(c.frames), STRETCH)]
    return [minutes[i] for i in np.random.default_rng(settings.seed).permutation(len(minutes))]


def _parts(minutes: Sequence[np.ndarray], settings: Bagging) -> list[np.ndarray]:
    draw = Draw.of(np.arange(len(minutes)), np.array([len(frames) for frames in minutes], int), settings)
    return [np.concatenate([thinned(minutes[i], draw.each, settings) for i in part]) for part in draw.parts]
