"""The low-level descriptors: one value a frame, each with its unit and definition."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from . import formants, spectral, voice
from .analysis import Spectrum, Voice
from .frames import F32, HOP, PAD
from .jit import Matrix, Vector


@dataclass(frozen=True)
class Descriptor:
    """One row of what `measure` returns: a vector over frames, or a matrix [row, frame] that several share.

    `kind` says what `measure` is given and where the value is defined. A `level` gets a `Spectrum` and is always
    defined; a `shape` gets a `Spectrum` and is undefined in digital silence; a `voice` descriptor gets a `Voice`.
    """

    name: str
    measure: Callable[[Any], np.ndarray]
    row: int = 0
    kind: Literal["level", "shape", "voice"] = "shape"
    unit: str = ""
    definition: str = ""


def _loudness(s: Spectrum) -> Vector:
    return s.auditory.sum(axis=0) * s.sounding


def _waveform(s: Spectrum) -> Matrix:
    spectral.waveform(s.signal, s.middles, out := s.rows(2))
    return out


def _hop_power(s: Spectrum) -> Vector:
    hops = s.signal[PAD : PAD + s.count * HOP].reshape(-1, HOP)
    return np.vecdot(hops, hops) / F32(HOP)


def _bands(s: Spectrum) -> Matrix:
    return s.bands[spectral.BANDS : spectral.BANDS + 2]


def _alpha_ratio(s: Spectrum) -> Vector:
    return spectral.DECIBELS * (s.log_bands[spectral.BANDS + 3] - s.log_bands[spectral.BANDS + 2])


def _hammarberg(s: Spectrum) -> Vector:
    spectral.hammarberg(s.power, out := s.rows(1)[0])
    return 10 * np.log10(out)


def _slopes(s: Spectrum) -> Matrix:
    return spectral.slopes(s.power)


def _magnitude_shape(s: Spectrum) -> Matrix:
    spectral.magnitude_shape(s.power, np.zeros((2, spectral.BINS + 1), F32), out := s.rows(3))
    return out


def _moments(s: Spectrum) -> Matrix:
    spectral.moments(s.power, out := s.rows(4))
    return out


def _roll_offs(s: Spectrum) -> Matrix:
    spectral.roll_offs(s.power, out := s.rows(4))
    return out


def _cepstra(s: Spectrum) -> Matrix:
    return spectral.cepstra(s.log_bands[: spectral.BANDS])


def _rasta(s: Spectrum) -> Matrix:
    return s.rasta


def _perturbation(v: Voice) -> Matrix:
    return voice.perturbation(v.signal, v.f0)


def _resonances(v: Voice) -> Matrix:
    return formants.formants_and_harmonics(v.signal, v.middles, v.f0)


# fmt: off
_ALL = [
    Descriptor("loudness", _loudness, 0, "level", "full scale^(2/3)",
               "Sum of the auditory spectrum: 26 mel bands from 20 to 8,000 Hz, each `(E(f) power)^(1/3)`, where `E` "
               "is Hermansky's equal-loudness curve"),
    Descriptor("rastaLoudness", lambda s: s.rasta.sum(axis=0), 0, "shape", "", "Sum of the 26 `rasta` bands"),
    Descriptor("rms", _waveform, 0, "level", "full scale", "Root mean square of the untapered 20 ms frame"),
    Descriptor("zeroCrossings", _waveform, 1, "shape", "1/sample", "Sign changes in the 20 ms frame, over its length"),
    Descriptor("power", _hop_power, 0, "level", "full scale²", "Mean square of the frame's own 10 ms"),
    *(Descriptor(f"rasta[{band}]", _rasta, band, "shape", "",
                 "The auditory spectrum after each band's logarithm is filtered over time by "
                 "`0.1 (2 + z⁻¹ - z⁻³ - 2z⁻⁴) / (1 - 0.94 z⁻¹)`") for band in range(spectral.BANDS)),
    *(Descriptor(f"mfcc[{row + 1}]", _cepstra, row, "shape", "",
                 "Orthonormal DCT-II of the natural logarithms of the 26 mel bands' powers, times "
                 "`1 + 11 sin(πn/22)`") for row in range(spectral.CEPSTRA)),
    Descriptor("band250-650", _bands, 0, "level", "full scale²", "Power from 250 to 650 Hz"),
    Descriptor("band1000-4000", _bands, 1, "level", "full scale²", "Power from 1 to 4 kHz"),
    *(Descriptor(f"rollOff{100 * share:.0f}", _roll_offs, row, "shape", "Hz",
                 f"The frequency below which {100 * share:.0f} % of the power lies")
      for row, share in enumerate(spectral.ROLL_OFFS)),
    Descriptor("flux", _magnitude_shape, 0, "level", "full scale",
               "Euclidean distance of the magnitude spectrum from the frame before; frame 0 repeats frame 1"),
    Descriptor("slope", _magnitude_shape, 1, "level", "full scale/Hz",
               "Least-squares slope of magnitude over frequency"),
    Descriptor("harmonicity", _magnitude_shape, 2, "level", "full scale",
               "Sum of the steps between neighbouring peaks and valleys of the magnitude spectrum"),
    Descriptor("centroid", _moments, 0, "shape", "Hz", "Mean frequency, weighted by power"),
    Descriptor("variance", _moments, 1, "shape", "Hz²", "Variance of frequency, weighted by power"),
    Descriptor("skewness", _moments, 2, "shape", "", "Third standardised moment of frequency, weighted by power"),
    Descriptor("kurtosis", _moments, 3, "shape", "", "Fourth standardised moment of frequency, weighted by power"),
    Descriptor("entropy", lambda s: spectral.entropy(s.power, s.bands[-1]), 0, "shape", "bit",
               "`-Σ p log₂ p`, where `p` is a bin's share of the power"),
    Descriptor("sharpness", lambda s: spectral.sharpness(s.auditory), 0, "shape", "acum",
               "Mean of `0.11 z max(1, 0.066 exp(0.171 z))` over the bands' Bark numbers `z`, weighted by the auditory "
               "spectrum"),
    Descriptor("alphaRatio", _alpha_ratio, 0, "shape", "dB", "Power from 1 to 5 kHz over power from 50 to 1,000 Hz"),
    Descriptor("hammarbergIndex", _hammarberg, 0, "shape", "dB",
               "The strongest bin below 2 kHz over the strongest from 2 to 5 kHz"),
    Descriptor("slope0-500", _slopes, 0, "shape", "dB/Hz", "Least-squares slope of the level of the bins up to 500 Hz"),
    Descriptor("slope500-1500", _slopes, 1, "shape", "dB/Hz", "The same from 500 to 1,500 Hz"),
    Descriptor("F0", lambda v: v.f0, 0, "voice", "Hz",
               "Pitch: peaks of the subharmonic sum, scored by autocorrelation and joined by a Viterbi path that also "
               "decides which frames are voiced"),
    Descriptor("F0semitone", lambda v: 12 * np.log2(v.f0 / 27.5), 0, "voice", "semitone", "`12 log₂(F0 / 27.5 Hz)`"),
    Descriptor("voicing", lambda v: v.strength, 0, "voice", "",
               "Normalised autocorrelation, below 2 kHz, of the best pitch candidate: 0 to 1, in unvoiced frames too"),
    Descriptor("HNR", lambda v: voice.harmonic_ratio(v.signal, v.f0), 0, "voice", "dB",
               "`10 log₁₀(r / (1 - r))`, where `r` is the normalised autocorrelation at the period; -10 to 40"),
    Descriptor("jitter", _perturbation, 0, "voice", "",
               "Mean, over the frame's cycles, of the absolute difference of consecutive periods over their mean. "
               "Periods are found by matching each cycle's waveform to the next"),
    Descriptor("jitterDDP", _perturbation, 1, "voice", "", "The same for the second difference of the periods"),
    Descriptor("shimmer", _perturbation, 2, "voice", "", "As `jitter`, for the cycles' peak-to-peak amplitudes"),
    Descriptor("shimmerdB", _perturbation, 3, "voice", "dB", "Mean absolute level difference of consecutive cycles"),
    *(descriptor for n in (1, 2, 3) for descriptor in (
        Descriptor(f"F{n}frequency", _resonances, 3 * n - 3, "voice", "Hz",
                   f"Resonance {n}, counting those above 50 Hz and under 1,000 Hz wide, of an order-12 linear "
                   "predictor of the pre-emphasised band below 5.5 kHz"),
        Descriptor(f"F{n}bandwidth", _resonances, 3 * n - 2, "voice", "Hz", "The -3 dB width of that resonance"),
        Descriptor(f"F{n}amplitude", _resonances, 3 * n - 1, "voice", "dB",
                   "Level of the harmonic nearest to it, over the first harmonic"))),
    Descriptor("H1-H2", _resonances, 9, "voice", "dB", "Level of the first harmonic over the second"),
    Descriptor("H1-A3", _resonances, 10, "voice", "dB",
               "Level of the first harmonic over the strongest within 10 % of F3"),
]
# fmt: on

DESCRIPTORS = {descriptor.name: descriptor for descriptor in _ALL}
