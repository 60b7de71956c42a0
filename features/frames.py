"""The time axis, and short-time power spectra on it.

Frame `i` is centred on `(i + 1/2) * 10 ms`, and `n` samples hold `n // 160` frames. Kernels get the signal with
`PAD` mirrored samples at either end, so every frame is whole.
"""

from dataclasses import dataclass

import numpy as np

from ..corpus.audio import RATE
from .jit import Indices, Int, Matrix, Vector, helper, kernel

HOP = 160
FRAME_RATE = RATE // HOP
PAD = 1280  # half a pitch frame and two of the longest periods, rounded up to whole hops
BLOCK = 64  # frames a transform, so that they are still in the processor's cache when it returns
F32 = np.float32
NAN = F32(np.nan)


@dataclass(frozen=True, eq=False)
class Window:
    """A taper, the length of its transform, and how many bins of that are kept.

    The taper is scaled so that the bins of a whole power spectrum add up to the frame's mean square.
    """

    taper: Vector
    size: int
    hertz: np.ndarray

    @classmethod
    def of(cls, shape: np.ndarray, *, size: int, rate: int = RATE, bins: int | None = None) -> "Window":
        taper = shape * np.sqrt(2 * size / np.sum(shape**2))
        return cls(taper.astype(F32), size, np.arange(bins or size // 2) * rate / size)


def gaussian(length: int, deviation: float) -> np.ndarray:
    """A Gaussian taper, lowered so that it ends at zero."""
    bell = np.exp(-0.5 * ((np.arange(length + 2) - (length + 1) / 2) / deviation) ** 2)
    return bell[1:-1] - bell[0]


def centres(count: int) -> Indices:
    """Each frame's centre in the padded signal."""
    return np.arange(PAD + HOP // 2, PAD + HOP // 2 + count * HOP, HOP, dtype=np.int32)


def power_spectra(signal: Vector, middles: Indices, window: Window) -> Matrix:
    """Power [frame, bin] of the frames centred on `middles`, each less its mean."""
    power = np.empty((len(middles), len(window.hertz)), F32)
    frames = np.zeros((min(BLOCK, len(middles)), window.size), F32)
    spectra: np.ndarray = np.empty((len(frames), window.size // 2 + 1), np.complex64)
    for first in range(0, len(middles), BLOCK):
        block = middles[first : first + BLOCK]
        _taper(signal, block, window.taper, frames)
        # NumPy transforms float32 as float32, several rows at once, only when it is asked to scale.
        np.fft.rfft(frames[: len(block)], norm="forward", out=spectra[: len(block)])
        _square(spectra.view(F32), power, first, len(block))
    return power


@helper
def total(x: Vector) -> F32:
    result = F32(0)
    for n in range(len(x)):
        result += x[n]
    return result


@helper
def dot(a: Vector, b: Vector) -> F32:
    """The inner product over the length of `a`."""
    result = F32(0)
    for n in range(len(a)):
        result += a[n] * b[n]
    return result


@helper
def largest(x: Vector) -> F32:
    """The maximum, or zero if that is more. Positive floats order as their bits do, and integers vectorise."""
    bits = np.int32(0)
    for n in range(len(x)):
        bits = max(bits, F32(x[n]).view(np.int32))
    return np.int32(bits).view(F32)


@helper
def vertex(before: F32, at: F32, after: F32) -> tuple[F32, F32]:
    """Offset, at most one step, and height of the top of the parabola through three points."""
    slope, bend = F32(0.5) * (after - before), at + at - before - after
    offset = min(max(slope / bend, F32(-1)), F32(1)) if bend > 0 else F32(0)
    return offset, at + offset * (slope - F32(0.5) * bend * offset)


@kernel
def _taper(signal: Vector, middles: Indices, taper: Vector, frames: Matrix) -> None:
    for t in range(len(middles)):
        start = middles[t] - len(taper) // 2
        x, frame = signal[start : start + len(taper)], frames[t]
        mean = dot(taper, x) / total(taper)
        for n in range(len(taper)):
            frame[n] = (x[n] - mean) * taper[n]


@kernel
def _square(spectra: Matrix, power: Matrix, first: Int, count: Int) -> None:
    for t in range(count):
        pairs, row = spectra[t], power[first + t]
        for k in range(len(row)):
            row[k] = pairs[2 * k] ** 2 + pairs[2 * k + 1] ** 2
