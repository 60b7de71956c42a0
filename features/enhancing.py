"""Two ways to take the background out of speech. Each knows only the clip itself."""

import contextlib
import functools
from collections.abc import Sequence

import numpy as np

from ..corpus.audio import RATE, Span, mels_of, pulses
from ..corpus.settings import NOISE_LEVELS
from .jit import Matrix, kernel
from .quality import quality
from .shorttime import HERTZ, Change, changed_span, sound_from, spectra_of

_FLOOR = 0.15  # the least gain: what is taken out wholly leaves whistles behind
_QUIET = 0.15  # the share of frames that is taken for noise alone, in each band
_MEMORY = 0.96
_PITCHES = 60 * 2 ** np.arange(0, 3, 1 / 24)
_FILTERS, _SOUNDS, _ROUNDS = 20, 6, 15


def denoised(samples: np.ndarray) -> np.ndarray:
    """Steady noise: a Wiener filter, whose signal to noise ratio is decision-directed (Ephraim and Malah 1984)."""
    spectra = spectra_of(samples)
    power = np.abs(spectra) ** 2
    heard = power[power.any(axis=1)]
    if not len(heard):
        return samples
    noise = np.quantile(heard, _QUIET, axis=0) / -np.log(1 - _QUIET)  # of the exponential distribution's mean
    ratios = power / (np.convolve(np.pad(noise, 2, "edge"), np.full(5, 0.2, np.float32), "valid") + 1e-20)
    _wiener_gains(ratios.astype(np.float32), gains := np.empty_like(power))
    return sound_from(spectra * gains, len(samples))


@kernel
def _wiener_gains(ratios: Matrix, gains: Matrix) -> None:
    for t in range(len(ratios)):
        for k in range(ratios.shape[1]):
            last = gains[t - 1, k] ** 2 * ratios[t - 1, k] if t else 0.0
            expected = _MEMORY * last + (1 - _MEMORY) * max(ratios[t, k] - 1, 0.0)
            gains[t, k] = max(expected / (1 + expected), _FLOOR)


def separated(samples: np.ndarray) -> np.ndarray:
    """Music and changing noise: the spectra are factored into a voice, which is a source through a smooth filter, and
    a few fixed sounds (Durrieu, Richard, David and Févotte 2010). The voice's share is kept."""
    spectra, (sources, filters) = spectra_of(samples), _voice_parts()
    seen, rng = np.abs(spectra) / (np.abs(spectra).mean() or 1) + np.float32(1e-4), np.random.default_rng(0)
    pitches, shapes = (np.full((len(seen), len(each)), 1 / len(each), np.float32) for each in (sources, filters))
    sounds = np.quantile(seen, 0.3, axis=0) * rng.uniform(0.5, 1.5, (_SOUNDS, len(HERTZ))).astype(np.float32)
    levels = np.full((len(seen), _SOUNDS), 1 / _SOUNDS, np.float32)
    shapes *= len(filters)
    source, shape = pitches @ sources, shapes @ filters
    for _ in range(_ROUNDS):  # multiplicative steps down the Kullback-Leibler divergence
        background = levels @ sounds + 1e-6
        shapes *= (seen / (source * shape + background) * source) @ filters.T / (source @ filters.T + 1e-9)
        shape = shapes @ filters
        pitches *= (seen / (source * shape + background) * shape) @ sources.T / (shape @ sources.T + 1e-9)
        voice = (source := pitches @ sources) * shape
        levels *= (seen / (voice + background)) @ sounds.T / (sounds.sum(axis=1) + 1e-9)
        sounds *= levels.T @ (seen / (voice + levels @ sounds + 1e-6)) / (levels.sum(axis=0)[:, None] + 1e-9)
    return sound_from(spectra * np.maximum(voice / (voice + levels @ sounds + 1e-6), _FLOOR), len(samples))


@functools.cache
def _voice_parts() -> tuple[np.ndarray, np.ndarray]:
    """[part, bin]: the harmonics of each pitch; and overlapping bumps, narrow in the bass."""
    sources = np.stack([np.abs(spectra_of(pulses(np.full(RATE // 4, f0)))[4:-8]).mean(axis=0) for f0 in _PITCHES])
    place = mels_of(HERTZ) / mels_of(HERTZ[-1]) * (_FILTERS - 1)
    filters = np.maximum(1 - np.abs(place - np.arange(_FILTERS)[:, None]), 0)
    return (sources / sources.mean(axis=1, keepdims=True)).astype(np.float32), filters.astype(np.float32)


METHODS: dict[str, Change | None] = {"none": None, "denoise": denoised, "separate": separated}


def noise_level(snr: float | None) -> int:
    """Its place among `NOISE_LEVELS`, from the noisiest. A clip whose ratio is undefined counts as clean."""
    return int(np.searchsorted(NOISE_LEVELS, np.inf if snr is None or np.isnan(snr) else snr, "right"))


def enhanced(span: Span, methods: Sequence[str]) -> contextlib.AbstractContextManager[Span]:
    """`methods` has one for each level of noise, or is empty."""
    method = methods[noise_level(quality(span).snr) if len(set(methods)) > 1 else 0] if methods else "none"
    return changed_span(span, METHODS[method])
