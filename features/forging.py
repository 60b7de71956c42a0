"""Altered copies of real speech, for a model to tell from it: resynthesised, or shifted in pitch."""

import functools
from collections.abc import Callable

import numpy as np

from ..corpus.audio import pulses
from .declare import FeatureSet, summaries
from .degrading import shifted
from .extractor import Extractor
from .frames import HOP as FRAME
from .shorttime import HERTZ, HOP, SIZE, as_loud_as, sound_from, spectra_of, transformed


def envelopes(spectra: np.ndarray, terms: int) -> np.ndarray:
    """Each frame's smooth, minimum-phase filter, from the first `terms` of its cepstrum."""
    cepstra = np.fft.irfft(np.log(np.abs(spectra) + np.float32(1e-7)))[:, :terms]
    cepstra[:, 1:] *= 2
    logs = transformed(np.pad(cepstra, ((0, 0), (0, SIZE - terms))), SIZE)
    return np.asarray(np.exp(logs.real) * _turned(logs.imag))


def _turned(angles: np.ndarray) -> np.ndarray:
    """`exp(1j * angles)`, in a tenth of its time."""
    return np.asarray(np.cos(angles) + 1j * np.sin(angles))


@functools.cache
def _pitch_tracker() -> Extractor:
    return Extractor([FeatureSet.of("pitch", summaries(["F0"], ["amean"]))], functionals=False, frame_level="lld")


def vocoded(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Pulses and noise through the speech's envelopes, as parametric synthesisers make it; perhaps at another pitch."""
    f0 = np.concatenate([np.full(1, np.nan), *(frames[:, 0] for _, (frames,) in _pitch_tracker().frames(samples))])
    at, voiced, spectra = np.arange(len(samples)) / FRAME + 0.5, np.flatnonzero(f0 > 0), spectra_of(samples)
    hertz = np.interp(at, voiced, f0[voiced]) if len(voiced) else np.full(len(samples), 100)
    share, factor = np.interp(at, np.arange(len(f0)), f0 > 0), 2 ** rng.choice([0, rng.uniform(-0.5, 0.5)])
    breath = np.minimum(rng.uniform(0, 0.2) + (HERTZ / rng.uniform(3000, 12_000)) ** 2, 1)
    voice, noise = spectra_of(pulses(factor * hertz) * share), rng.standard_normal(len(samples))
    source = voice * np.sqrt(1 - breath**2) + spectra_of(noise * share) * breath + spectra_of(noise * (1 - share))
    made = source * envelopes(spectra, int(rng.integers(20, 40)))
    levels = np.linalg.norm(spectra, axis=1) / (np.linalg.norm(made, axis=1) + 1e-12)
    return sound_from(made * levels[:, None], len(samples))


def without_phase(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From magnitudes alone, perhaps blurred as a network's are (Griffin and Lim 1984)."""
    magnitudes, blur = np.abs(spectra_of(samples)), rng.uniform(0, 0.3)
    for axis in (0, 1):
        magnitudes += blur * (np.roll(magnitudes, 1, axis) + np.roll(magnitudes, -1, axis))
    sound = rng.standard_normal(len(samples), np.float32)
    for _ in range(rng.integers(4, 16)):
        spectra = spectra_of(sound)
        sound = sound_from(spectra * (magnitudes / (np.abs(spectra) + np.float32(1e-12))), len(samples))
    return sound


def _by_phase_vocoder(samples: np.ndarray, tempo: float) -> np.ndarray:
    spectra = spectra_of(samples)
    taken = np.arange(0, len(spectra) - 1, tempo).astype(int)
    phases = np.cumsum(np.angle(spectra[1:] * spectra[:-1].conj())[taken], axis=0)
    return sound_from(np.abs(spectra[taken]) * _turned(phases), (len(taken) - 3) * HOP)


def _semitones(rng: np.random.Generator) -> float:
    return float(rng.choice([-1, 1]) * rng.uniform(2, 6))


FORGERIES: dict[str, Callable[[np.ndarray, np.random.Generator], np.ndarray]] = {
    "vocoder": vocoded,
    "without phase": without_phase,
    "shifted waveform": lambda samples, rng: shifted(samples, _semitones(rng)),
    "shifted spectra": lambda samples, rng: shifted(samples, _semitones(rng), _by_phase_vocoder),
}


def forged(samples: np.ndarray, kind: str, rng: np.random.Generator) -> np.ndarray:
    """As long and as loud as the `samples`, which are finite."""
    return as_loud_as(FORGERIES[kind](samples, rng), samples)
