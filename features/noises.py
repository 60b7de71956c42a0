"""Noise to mix into speech: made up, or taken from recordings."""

from collections.abc import Callable

import numpy as np

from ..corpus.audio import RATE, pulses
from .shorttime import HERTZ, HOP, power_of, sound_from, spectra_of

Noise = Callable[[int, np.random.Generator], np.ndarray]  # gives so many samples, at any level
_STEP, _SILENCE = RATE // 100, 1e-6  # samples; and the power, relative to a recording's, of a step that is padding


def synthetic_noise(length: int, rng: np.random.Generator) -> np.ndarray:
    """Hiss or a tone with harmonics, of any colour; steady, swelling or in bursts; perhaps over a second one."""
    first = _sound(length, rng)
    return first if rng.random() < 0.5 else first + 10 ** rng.uniform(-2, 0) * _sound(length, rng)


def _sound(length: int, rng: np.random.Generator) -> np.ndarray:
    spectra = spectra_of(_tone(length, rng) if rng.random() < 0.3 else rng.standard_normal(length, np.float32))
    octaves, frames = np.log2(np.maximum(HERTZ, 60) / 60), len(spectra)
    decibels = rng.uniform(-7, 1) * octaves + np.interp(octaves, np.arange(8), rng.normal(0, 6, 8))
    loudness = 10 ** (_wandering(frames, rng.uniform(0.5, 6) * HOP / RATE, rng) * rng.uniform(0, 0.4))
    if rng.random() < 0.4:
        onsets = rng.integers(frames, size=1 + rng.poisson(10 ** rng.uniform(-0.3, 1) * length / RATE))
        decay = np.exp(-np.arange(2 * RATE // HOP) * HOP / RATE / 10 ** rng.uniform(-2, -0.5))
        loudness *= np.convolve(np.bincount(onsets, minlength=frames), decay)[:frames]
    sound = sound_from(spectra * np.outer(loudness, 10 ** (decibels / 20)).astype(np.float32), length)
    return sound / np.float32(np.sqrt(power_of(sound)) or 1)


def _tone(length: int, rng: np.random.Generator) -> np.ndarray:
    hertz = 2 ** rng.uniform(5.5, 9.8) * 2 ** (rng.uniform(0, 0.3) * _wandering(length, rng.uniform(1, 6) / RATE, rng))
    return pulses(hertz) + 10 ** rng.uniform(-2, -0.5) * rng.standard_normal(length)


def _wandering(count: int, turns: float, rng: np.random.Generator) -> np.ndarray:
    """A curve through random values, with so many `turns` for each of its `count` points."""
    knots = rng.standard_normal(int(count * turns) + 2)
    return np.interp(np.arange(count) * turns, np.arange(len(knots)), knots)


def without_padding(recording: np.ndarray) -> np.ndarray:
    """Sound libraries fill short sounds up with digital silence, which would leave most clips clean."""
    steps = np.nan_to_num(recording[: len(recording) // _STEP * _STEP]).reshape(-1, _STEP)
    return steps[steps.var(axis=1) > _SILENCE * steps.var()].ravel() if len(steps) else steps.ravel()


def excerpt(recording: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    """From anywhere in it, going round as often as needed."""
    return recording.take(rng.integers(len(recording)) + np.arange(length), mode="wrap")
