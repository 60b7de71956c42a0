"""Synthetic speech whose pitch is known: babbled syllables from a source and a filter."""

from dataclasses import dataclass

import numpy as np

from ..corpus.audio import RATE, pulses

_HOP = 80  # samples between control points
_VOWELS = np.array([[730, 1090, 2440], [530, 1840, 2480], [290, 2200, 2950], [520, 880, 2400], [330, 900, 2250]])
_CONSONANTS = {  # formants, voice, hiss, and the centre of the hiss in hertz
    "m": ((260, 1100, 2300), 0.35, 0.0, 3000),
    "l": ((360, 1300, 2800), 0.6, 0.0, 3000),
    "w": ((310, 700, 2200), 0.6, 0.0, 3000),
    "s": ((350, 1600, 2600), 0.0, 0.25, 6000),
    "sh": ((350, 1900, 2500), 0.0, 0.3, 3200),
    "t": ((300, 1750, 2650), 0.0, 0.08, 4200),
    "k": ((300, 2000, 2300), 0.0, 0.08, 2000),
}


@dataclass(frozen=True)
class Voice:
    """`pitch` in hertz; `tract` scales the formants, from about 1 for a man to 1.4 for a child."""

    pitch: float
    tract: float = 1.0
    breath: float = 0.03


@dataclass(frozen=True)
class Manner:
    """Factors on a voice's pitch and pace; the melody's range in octaves; and effort, which is level and brightness."""

    pitch: float = 1.0
    pace: float = 1.0
    melody: float = 0.2
    effort: float = 1.0


@dataclass(frozen=True)
class Utterance:
    """16 kHz samples, and for each the true pitch in hertz, NaN where there is no voice."""

    samples: np.ndarray
    f0: np.ndarray


def speak(voice: Voice, manner: Manner, seconds: float, rng: np.random.Generator) -> Utterance:
    steps = int(seconds * RATE) // _HOP
    targets = _phones(steps, manner.pace, rng)
    formants = np.stack([_blurred(column, 11) for column in targets[:, :3].T]) * voice.tract
    voicing, hiss = _blurred(targets[:, 3], 5), _blurred(targets[:, 4], 3)
    octaves = manner.melody * (_blurred(targets[:, 6], 31) + np.linspace(0.5, -0.5, steps))

    def each_sample(control: np.ndarray) -> np.ndarray:
        return np.interp(np.arange(steps * _HOP) / _HOP, np.arange(steps), control)

    f0 = each_sample(voice.pitch * manner.pitch * 2**octaves * (1 + 0.008 * rng.standard_normal(steps)))
    hertz = np.fft.rfftfreq(8 * _HOP, 1 / RATE)
    shimmer = 1 + 0.04 * rng.standard_normal(steps)
    glottis = 1 / (1 + 1j * hertz / (110 * manner.effort)) * (1j * hertz / (60 + 1j * hertz))
    upper = np.array([3500, 4500, 5500, 6500, 7500])[:, None] * voice.tract
    tract = _resonances(formants, hertz) * _resonances(upper, hertz).astype(np.complex64)
    tract /= 1 + (hertz / (5500 * voice.tract)) ** 8
    source = (pulses(f0) + voice.breath * rng.standard_normal(len(f0))) * each_sample(voicing * shimmer)
    voiced = _filtered(source, tract * glottis)
    friction = np.exp(-0.5 * ((hertz - targets[:, 5:6]) / 1100) ** 2)
    samples = voiced / voiced.std() + 2 * _filtered(rng.standard_normal(len(f0)) * each_sample(hiss), friction)
    samples = 0.04 * manner.effort * (samples + 0.002 * rng.standard_normal(len(f0)))
    return Utterance(samples.astype(np.float32), np.where(each_sample(voicing) > 0.1, f0, np.nan))


def _resonances(centres: np.ndarray, hertz: np.ndarray) -> np.ndarray:
    """The response [step, frequency] of resonators in series, from their centres [resonator, step]."""
    response = np.ones((centres.shape[1], len(hertz)), np.complex64)
    for centre in centres[:, :, None].astype(np.float32):
        ratio = hertz.astype(np.float32) / centre
        response *= 1 - ratio**2 + 1j * ratio * (60 / centre + 0.04)
    return 1 / response


def _phones(steps: int, pace: float, rng: np.random.Generator) -> np.ndarray:
    """For each control point: three formants, voice, hiss, the hiss's centre, and the syllable's accent."""
    rest: list = [500, 1500, 2500, 0, 0, 3000, 0]
    rows = [rest] * 24
    while len(rows) < steps - 24:
        formants, voice, hiss, centre = list(_CONSONANTS.values())[rng.integers(len(_CONSONANTS))]
        accent = rng.normal(0, 0.6)
        rows += [[*formants, voice, hiss, centre, accent]] * int(rng.uniform(12, 20) / pace)
        for vowel in rng.choice(_VOWELS, 2) * rng.uniform(0.95, 1.05, 3):
            rows += [[*vowel, np.exp(0.3 * accent), 0, 3000, accent]] * int(rng.uniform(9, 18) / pace)
        rows += [rest] * int(rng.uniform(10, 30) / pace) * (rng.random() < 0.15)
    return np.array((rows[: steps - 24] + [rest] * 24)[:steps], float)


def _blurred(control: np.ndarray, width: int) -> np.ndarray:
    taper = np.hanning(width + 2)[1:-1]
    return np.convolve(np.pad(control, width // 2, mode="edge"), taper / taper.sum(), "valid")


def _filtered(source: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Overlap-add with a frequency response for each control point."""
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(source, _HOP), 2 * _HOP)[::_HOP][: len(responses)]
    spectra = np.fft.rfft((frames * np.hanning(2 * _HOP + 1)[:-1]).astype(np.float32), 8 * _HOP, norm="ortho")
    rung = np.fft.irfft(spectra * responses.astype(np.complex64), norm="ortho")
    out = np.zeros((len(responses) + 8, _HOP))
    for part in range(8):
        out[part : part + len(responses)] += rung[:, part * _HOP : (part + 1) * _HOP]
    return out.ravel()[_HOP : _HOP + len(source)]
