"""What tells voices apart without a model: fine cepstra, averaged, and measured against how they vary as one speaks.

The bands are nearly linear and start above the usual pitch, because emotion moves pitch more than a change of speaker
does. Level is left out, and a channel that all share cancels, since only differences within a recording are used.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..corpus.audio import RATE
from .frames import F32, Window, power_spectra
from .jit import Matrix, Vector
from .spectral import SILENCE

STRIDE = 320  # samples from frame to frame
PER_SECOND = RATE // STRIDE
CEPSTRA = 36
WINDOW = Window.of(np.hanning(514)[1:-1], size=512)
_BANDS = 48
_QUIET, _LOUD = 1e-4, 0.03  # of the loudest power nearby: a frame below the first never counts, above the second always
_NOISE = 3  # between those, it must have this many times the power of the background
_PHRASE = 70  # frames: long enough to hold several sounds, and short enough that most hold one voice
_PRIOR = 100  # frames' worth of belief that cepstra are uncorrelated


def triangles(count: int, low: float, high: float, knee: float) -> Matrix:
    """Filters [bin, band], evenly spaced in `log(1 + hertz / knee)`. A knee of 700 Hz is the mel scale."""
    edges = np.linspace(np.log1p(low / knee), np.log1p(high / knee), count + 2)
    distances = np.abs(np.log1p(WINDOW.hertz / knee)[:, None] - edges[1:-1])
    return np.maximum(0, 1 - distances / (edges[1] - edges[0])).astype(F32)


_BANK = triangles(_BANDS, 200, 7600, 8000)
_COSINES = np.cos(np.pi * np.outer(np.arange(_BANDS) + 0.5, np.arange(1, CEPSTRA + 1)) / _BANDS).astype(F32)


@dataclass(frozen=True, eq=False)
class Timbre:
    """Cepstra [frame, order] of the frames that sound, and their centres, in `length` samples."""

    cepstra: Matrix
    centres: np.ndarray
    length: int


def timbre_of(samples: Vector) -> Timbre:
    """Frames that are quiet, or that reach a missing sample, are left out."""
    centres = np.arange(WINDOW.size // 2, len(samples) - WINDOW.size // 2 + 1, STRIDE, dtype=np.int32)
    bands = power_spectra(np.require(samples, F32, ["C", "W"]), centres, WINDOW) @ _BANK
    power = np.fmax(bands.sum(axis=1), 0)
    kept = _sounding(power) if len(power) else np.empty(0, bool)
    return Timbre(np.log(bands[kept] / power[kept, None] + F32(1e-8)) @ _COSINES, centres[kept], len(samples))


def _sounding(power: Vector) -> np.ndarray:
    peaks = np.concatenate([[0], np.maximum.reduceat(power, np.arange(0, len(power), PER_SECOND)), [0]])
    nearby = np.maximum(np.maximum(peaks[:-2], peaks[1:-1]), peaks[2:]).repeat(PER_SECOND)[: len(power)]
    background = np.partition(power, len(power) // 20)[len(power) // 20]
    least = np.maximum(_QUIET * nearby, min(_NOISE * background, _LOUD * peaks.max()))
    return power > np.maximum(least, SILENCE)


def variation(timbres: Sequence[Timbre]) -> np.ndarray:
    """The covariance of cepstra within phrases, scaled so that the mean of a second strays by one in its metric."""
    scatter, drifts, frames = np.zeros((CEPSTRA, CEPSTRA)), [], 0
    for cepstra in (timbre.cepstra for timbre in timbres if len(timbre.cepstra) > 1):
        count = max(1, len(cepstra) // _PHRASE)
        for first, last in itertools.pairwise(len(cepstra) * i // count for i in range(count + 1)):
            size, half = last - first, (last - first) // 2
            phrase = cepstra[first:last] - cepstra[first:last].sum(axis=0) / size
            scatter += phrase.T @ phrase
            drifts.append(phrase[:half].sum(axis=0) * (size / half / (size - half) / PER_SECOND) ** 0.5)
            frames += size
    if not frames:
        return np.eye(CEPSTRA)
    covariance = (scatter + _PRIOR * np.diag(np.diag(scatter) / frames + 1e-3)) / (frames + _PRIOR)
    strays = np.square(np.array(drifts) @ whitening(covariance)).sum(axis=1)
    return covariance * max(float(np.median(strays)), CEPSTRA / PER_SECOND)  # no less than independent frames give


def whitening(covariance: np.ndarray) -> Matrix:
    """The matrix that takes rows with this covariance to rows with the identity."""
    return np.linalg.inv(np.linalg.cholesky(covariance)).T.astype(F32)
