"""Frames as the decoders of sequences take them."""

from collections.abc import Sequence

import numpy as np

from .space import F32, Scale

_CLIPS, _A_CLIP = 500, 50  # that a scale is taken from; frames


def frame_scale(clips: Sequence[np.ndarray]) -> Scale:
    some = (clips[row] for row in range(0, len(clips), len(clips) // _CLIPS + 1))
    return Scale.of(np.concatenate([frames[:: len(frames) // _A_CLIP + 1].copy() for frames in some]))


def with_gaps_marked(scale: Scale, frames: np.ndarray) -> np.ndarray:
    """Standardised, with one more column that says whether a value is undefined, as in unvoiced frames."""
    return np.column_stack([scale(frames), np.where(np.isnan(frames).any(axis=1), F32(1), F32(-1))])
