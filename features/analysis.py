"""One stretch of audio, and what descriptors share. Each part is computed when first asked for, and once."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from . import pitch, spectral
from .frames import F32, HOP, NAN, PAD, centres, power_spectra
from .jit import Indices, Matrix, Vector

Value = TypeVar("Value")
_SPOILT = 3  # frames either side of a missing sample whose 60 ms windows reach it


class _Shared(Generic[Value]):
    """A cached property. `functools.cached_property` takes one lock for all instances before Python 3.12."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type) -> Value:
        value = instance.__dict__[self.compute.__name__] = self.compute(instance)
        return value


class Spectrum:
    """The 20 ms analysis of at least one frame of 16 kHz samples. Matrices are [row, frame], but for `power`."""

    def __init__(self, samples: Vector) -> None:
        self.count = len(samples) // HOP
        self.middles: Indices = centres(self.count)
        self.signal: Vector = _mirrored(samples)
        self.spoilt: np.ndarray | None = None
        if np.isnan(np.vecdot(samples, samples)):
            missing = np.isnan(self.signal)
            self.signal[missing] = 0
            hops = missing[PAD - _SPOILT * HOP : PAD + (self.count + _SPOILT) * HOP].reshape(-1, HOP).any(axis=1)
            self.spoilt = np.convolve(hops, np.ones(2 * _SPOILT + 1), "valid") > 0

    def rows(self, count: int) -> Matrix:
        return np.empty((count, self.count), F32)

    @_Shared
    def power(self) -> Matrix:
        """[frame, bin], at the frequencies `spectral.HERTZ`."""
        return power_spectra(self.signal, self.middles, spectral.WINDOW)

    @_Shared
    def bands(self) -> Matrix:
        return spectral.band_powers(self.power)

    @_Shared
    def log_bands(self) -> Matrix:
        return spectral.log_bands(self.bands)

    @_Shared
    def sounding(self) -> np.ndarray:
        """Which frames are louder than digital silence."""
        return self.bands[-1] > spectral.SILENCE

    @_Shared
    def auditory(self) -> Matrix:
        return spectral.auditory_spectrum(self.log_bands[: spectral.BANDS])

    @_Shared
    def rasta(self) -> Matrix:
        filtered = np.full((spectral.BANDS, self.count), NAN)
        usable = self.sounding if self.spoilt is None else self.sounding & ~self.spoilt
        spectral.rasta(self.log_bands, np.flatnonzero(usable).astype(np.int32), filtered)
        return spectral.auditory_spectrum(filtered)


class Voice:
    """The pitch of the same samples, within one range: `f0` in hertz, NaN where unvoiced."""

    def __init__(self, spectrum: Spectrum, limits: pitch.PitchRange) -> None:
        self.signal, self.middles = spectrum.signal, spectrum.middles
        self.f0, self.strength = pitch.track(self.signal, self.middles, limits)
        if spectrum.spoilt is not None:
            self.f0[spectrum.spoilt] = NAN


def _mirrored(samples: Vector) -> Vector:
    if len(samples) <= PAD:
        return np.pad(samples, PAD, mode="reflect")
    return np.concatenate([samples[PAD:0:-1], samples, samples[-2 : -PAD - 2 : -1]])  # the same, 20 µs sooner
