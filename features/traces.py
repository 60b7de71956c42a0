"""What synthesis and shifting leave behind in speech: the shape of its pulses, its phases and its fine structure."""

import numpy as np

from ..corpus.audio import RATE
from .forging import envelopes
from .shorttime import HOP, SIZE, power_of, sound_from, spectra_of

HEARD = 10 * RATE  # of a clip
_EDGES = np.array([2, 12, 26, 48, 80, 128, 176, 224, 254])  # bins, of bands
_PULSE_BANDS = ((2, 32), (32, 96), (96, 224))
_LAGS = (1, 2, 4)  # frames


def traces_of(samples: np.ndarray) -> np.ndarray | None:
    """Of finite samples at any level: means and deviations over the quiet, middling and loud frames.

    Silence has none, nor has less than half a second.
    """
    if len(samples) < RATE // 2 or not (power := power_of(samples)):
        return None
    spectra = spectra_of(samples / np.float32(np.sqrt(power)))
    smooth = envelopes(spectra, 24)
    fine = spectra / smooth
    magnitudes, shape = np.abs(fine) + np.float32(1e-6), np.log(np.abs(smooth))
    phases, detail = fine / magnitudes, np.log(magnitudes)
    rhythm = [_bent(phases, axis) for axis in (0, 1)]
    moving = [np.abs(each - np.roll(each, lag, axis=0)) for each in (detail, shape) for lag in _LAGS]
    ripple = np.abs(2 * detail - np.roll(detail, 1, axis=1) - np.roll(detail, -1, axis=1))
    turning = _bent(phases * np.roll(phases, 1, axis=0).conj(), 1)
    tilt = shape - shape.mean(axis=1, keepdims=True)
    bands = [
        np.add.reduceat(each, _EDGES, axis=1)[:, :-1] for each in (*rhythm, turning, *moving, ripple, detail**2, tilt)
    ]
    frames = np.hstack([*bands, *(_pulse_shape(fine, low, high) for low, high in _PULSE_BANDS)])
    groups = np.array_split(frames[np.argsort(np.vecdot(spectra, spectra).real)], 3)
    return np.concatenate(
        [each for group in groups for each in (group.mean(axis=0), group.std(axis=0))], dtype=np.float32
    )


def _bent(phases: np.ndarray, axis: int) -> np.ndarray:
    """The cosine of the phase's second difference: 1 along time for a steady tone, and along frequency for a pulse."""
    return np.asarray((np.roll(phases, 1, axis) * np.roll(phases, -1, axis) * phases.conj() ** 2).real)


def _pulse_shape(fine: np.ndarray, low: int, high: int) -> np.ndarray:
    """[frame, 3]: the excitation in one band has a kurtosis, a skew, and a rise that is steeper than its fall."""
    band = np.zeros_like(fine)
    band[:, low:high] = fine[:, low:high]
    wave, turned = (sound_from(each, len(fine) * HOP - SIZE + HOP) for each in (band, 1j * band))
    energy = wave**2 + turned**2

    def framed(values: np.ndarray) -> np.ndarray:
        return np.convolve(values.reshape(-1, HOP).sum(axis=1), np.ones(SIZE // HOP))

    power, rise = framed(energy) + 1e-12, np.diff(np.sqrt(energy), prepend=0)
    skew = np.hypot(framed(energy * wave), framed(energy * turned)) / power**1.5
    steepness = framed(rise * rise * rise) / (framed(rise**2) + 1e-12) ** 1.5
    return np.column_stack([np.log(framed(energy**2) / power**2 + 1e-6), skew, steepness])
