"""Energy and spectral descriptors of 20 ms Hamming frames. Results are [descriptor, frame]."""

import numpy as np

from ..corpus.audio import hertz_of, mels_of
from .frames import F32, NAN, Window, dot, largest, total
from .jit import Indices, Matrix, Vector, helper, kernel

WINDOW = Window.of(np.hamming(320), size=512)
HERTZ = WINDOW.hertz
BINS, BIN_HERTZ = len(HERTZ), float(HERTZ[1])
BANDS, CEPSTRA = 26, 14
SILENCE = 1e-10  # mean square: -100 dB of full scale. A frame below it has no spectral shape.
FLOOR = F32(2.0**-30 / 12 / BINS)  # a bin's share of 16-bit rounding noise; added before any logarithm
RASTA_POLE = 0.94
ROLL_OFFS = (0.25, 0.50, 0.75, 0.90)
DECIBELS = F32(10 / np.log(10))  # per unit of the natural logarithm of power


def _band(low: float, high: float) -> np.ndarray:
    """The share of each bin that lies between two frequencies."""
    edges = np.clip(np.append(HERTZ, HERTZ[-1] + BIN_HERTZ) - BIN_HERTZ / 2, low, high)
    return np.diff(edges) / BIN_HERTZ


def _slope(low: float, high: float) -> np.ndarray:
    """Weights that give the least-squares slope per hertz of the bins in (low, high]."""
    inside = (low < HERTZ) & (high >= HERTZ)
    centred = np.where(inside, HERTZ - HERTZ[inside].mean(), 0)
    return centred / np.sum(centred**2)


def _equal_loudness(hertz: np.ndarray) -> np.ndarray:
    """The ear's sensitivity at 40 dB (Hermansky 1990), with its fall above 5 kHz."""
    w2 = (2 * np.pi * hertz) ** 2
    return (w2 + 56.8e6) * w2**2 / ((w2 + 6.3e6) ** 2 * (w2 + 0.38e9) * (1 + w2**3 / 9.58e26))


_MELS = mels_of(HERTZ)
_MEL_EDGES = np.linspace(mels_of(20), mels_of(8000), BANDS + 2)
_CENTRE_HERTZ = hertz_of(_MEL_EDGES[1:-1])
_BARKS = 13 * np.arctan(0.00076 * _CENTRE_HERTZ) + 3.5 * np.arctan((_CENTRE_HERTZ / 7500) ** 2)
_ORDERS = np.arange(1, CEPSTRA + 1)[:, None]

_MEL_BANK = np.maximum(0, 1 - np.abs(_MELS - _MEL_EDGES[1:-1, None]) / np.diff(_MEL_EDGES)[0])
_BANK = np.vstack([_MEL_BANK, _band(250, 650), _band(1000, 4000), _band(50, 1000), _band(1000, 5000), np.ones(BINS)])
_BANK = np.ascontiguousarray(_BANK.T, F32)
_BANK_FLOOR = FLOOR * _BANK.sum(axis=0)[:, None]
_HEARING = (np.log(_equal_loudness(_CENTRE_HERTZ)) / 3).astype(F32)[:, None]
_SHARPNESS = (0.11 * _BARKS * np.maximum(1, 0.066 * np.exp(0.171 * _BARKS))).astype(F32)
_LIFTER = 1 + 11 * np.sin(np.pi * _ORDERS / 22)
_COSINES = (_LIFTER * np.sqrt(2 / BANDS) * np.cos(np.pi * _ORDERS * (np.arange(BANDS) + 0.5) / BANDS)).astype(F32)
_SLOPE_BINS = int(1500 / BIN_HERTZ) + 1
_SLOPES = (DECIBELS * np.stack([_slope(0, 500), _slope(500, 1500)])[:, :_SLOPE_BINS]).astype(F32)
_FULL_SLOPE = _slope(-1, 8000).astype(F32)
_HERTZ = HERTZ.astype(F32)
_BIN_2K, _BIN_5K = int(2000 / BIN_HERTZ), int(5000 / BIN_HERTZ)


def band_powers(power: Matrix) -> Matrix:
    """The 26 mel bands; 250-650, 1000-4000, 50-1000 and 1000-5000 Hz; and all bins."""
    return np.ascontiguousarray((power @ _BANK).T)


def log_bands(bands: Matrix) -> Matrix:
    return np.log(bands + _BANK_FLOOR)


def auditory_spectrum(log_mel: Matrix) -> Matrix:
    """Mel bands, weighted for equal loudness and compressed by a cube root."""
    return np.exp(log_mel * F32(1 / 3) + _HEARING)


def cepstra(log_mel: Matrix) -> Matrix:
    return _COSINES @ log_mel


def sharpness(auditory: Matrix) -> Vector:
    return _SHARPNESS @ auditory / auditory.sum(axis=0)


def slopes(power: Matrix) -> Matrix:
    """Decibels per hertz, from 0 to 500 and from 500 to 1,500 Hz."""
    return _SLOPES @ np.log(power[:, :_SLOPE_BINS] + FLOOR).T


def entropy(power: Matrix, totals: Vector) -> Vector:
    """`-sum(p log2 p)` of `p = power / totals`."""
    logs = power + F32(1e-30)
    np.log(logs, out=logs)
    totals = np.maximum(totals, F32(SILENCE))
    return (np.log(totals) - np.vecdot(power, logs) / totals) / F32(np.log(2))


@kernel
def rasta(log_mel: Matrix, sounding: Indices, out: Matrix) -> None:
    """Band-pass each band over the `sounding` frames: `0.1 (2 + z^-1 - z^-3 - 2 z^-4) / (1 - 0.94 z^-1)`."""
    for band in range(len(out)):
        x, y = log_mel[band], F32(0)
        x1 = x2 = x3 = x4 = x[sounding[0]] if len(sounding) else y
        for i in range(len(sounding)):
            t = np.uint32(sounding[i])
            y = F32(RASTA_POLE) * y + (F32(0.2) * (x[t] - x4) + F32(0.1) * (x1 - x3))
            x1, x2, x3, x4 = x[t], x1, x2, x3
            out[band, t] = y


@kernel
def waveform(signal: Vector, middles: Indices, out: Matrix) -> None:
    """Root mean square, and zero crossings per sample, of the untapered frame."""
    for t in range(len(middles)):
        x = signal[middles[t] - 160 : middles[t] + 161]
        crossings = F32(0)
        for n in range(320):
            crossings += F32(1) if (x[n] < 0) != (x[n + 1] < 0) else F32(0)
        out[0, t] = np.sqrt(dot(x[:320], x) / F32(320))
        out[1, t] = crossings / F32(320)


@kernel
def hammarberg(power: Matrix, out: Vector) -> None:
    """The strongest bin below 2 kHz over the strongest from 2 to 5 kHz, as a ratio of powers."""
    for t in range(len(power)):
        out[t] = (largest(power[t, :_BIN_2K]) + FLOOR) / (largest(power[t, _BIN_2K:_BIN_5K]) + FLOOR)


@kernel
def magnitude_shape(power: Matrix, scratch: Matrix, out: Matrix) -> None:
    """Flux, slope and harmonicity of the magnitude spectrum. `scratch` is zeros [2, BINS + 1]."""
    for t in range(len(power)):
        row, now, before = power[t], scratch[t % 2], scratch[1 - t % 2]
        for k in range(BINS):
            now[k] = np.sqrt(row[k])
        now[BINS] = now[BINS - 1]
        change = ripple = F32(0)
        for k in range(BINS):
            change += (now[k] - before[k]) ** 2
            ripple += abs(now[k + 1] - now[k])
        out[0, t], out[1, t], out[2, t] = np.sqrt(change), dot(_FULL_SLOPE, now), ripple
    out[0, 0] = out[0, 1] if len(power) > 1 else NAN


@kernel
def moments(power: Matrix, out: Matrix) -> None:
    """Centroid, variance, skewness and kurtosis of frequency, with power as its distribution."""
    for t in range(len(power)):
        row = power[t, :BINS]
        mass = total(row)
        centroid = dot(_HERTZ, row) / mass
        m2 = m3 = m4 = F32(0)
        for k in range(BINS):
            d = _HERTZ[k] - centroid
            weighted = row[k] * d * d
            m2, m3, m4 = m2 + weighted, m3 + weighted * d, m4 + weighted * d * d
        variance = m2 / mass
        out[0, t], out[1, t] = centroid, variance
        out[2, t], out[3, t] = m3 / m2 / np.sqrt(variance), m4 / m2 / variance


@helper
def _skip(row: Vector, k: int, below: F32, goal: F32, step: int) -> tuple[int, F32]:
    """Pass over bins, `step` at a time, while their running total stays under `goal`."""
    while k + step < BINS:
        ahead = below
        for j in range(step):
            ahead += row[np.uint32(k + j)]
        if ahead >= goal:
            break
        k, below = k + step, ahead
    return k, below


@kernel
def roll_offs(power: Matrix, out: Matrix) -> None:
    """The frequencies below which given shares of the power lie, with a bin's power spread over its width."""
    for t in range(len(power)):
        row = power[t, :BINS]
        mass, k, below = total(row), np.int64(0), F32(0)
        for i in range(len(ROLL_OFFS)):
            goal = F32(ROLL_OFFS[i]) * mass
            k, below = _skip(row, k, below, goal, 8)
            k, below = _skip(row, k, below, goal, 1)
            out[i, t] = max(0, k - 0.5 + (goal - below) / row[k]) * BIN_HERTZ
