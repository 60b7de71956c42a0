"""Acoustic fingerprints: what stays of a recording through codecs, trims and changes of level.

A fingerprint has the spectrogram's peaks, which are evidence that two recordings are one, and the level of a few
bands, which is evidence that they are not. Three nearby peaks make a key, by which copies are looked up.
"""

from dataclasses import dataclass

import numpy as np

from ..corpus.audio import RATE, Samples
from .frames import F32, Window, largest, power_spectra, total, vertex
from .jit import Indices, Int, Matrix, Vector, kernel

VERSION = 1  # raised whenever fingerprints change, so that old and new never mix
TICK = 16  # samples: the unit of a peak's time
STEP = 1024  # samples between levels
DECIBELS = 0.75  # the unit of a level

_HOP, _SIZE = 256, 1024  # samples between frames, and in one. Spectra are taken at half the rate.
_WINDOW = Window.of(np.hanning(_SIZE // 2 + 2)[1:-1], size=_SIZE // 2, rate=RATE // 2)
_LOW_PASS = (np.sinc(np.arange(-7, 9) / 2) * np.hanning(17)[1:] / 2).astype(F32)
_EDGES = np.array([13, 45, 102, 218], np.int32)  # of the bands, in bins: 200, 700, 1600 and 3400 Hz
BANDS = len(_EDGES) - 1
_LOWEST, _HIGHEST = 10, 218  # bins that may hold a peak
_FRAMES, _BINS = 3, 24  # a peak is the highest point this far around
_DIP = 0.8  # within that time its power falls to this share on both sides, as that of hum or a tone does not
_AROUND, _RANGE = 48, 1e-3  # within so many frames, it has this share of the greatest power
_FAINTEST = 1e-11  # a power: about that of the rounding to 16 bits
_BLOCK, _CONTEXT = 1024, _AROUND + _FRAMES  # frames
_REACH = 4  # a key joins a peak with two of so many that follow it
_BRIEFEST, _GRAIN = 100, 16  # ticks that a key spans, since one instant's harmonics recur too often; and its precision
_MIXER = 0x5851F42D4C957F2D


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """Of `length` samples. Peaks have `times` in ticks, in order, and `bins`; `levels` is [step, band].

    Step `i` is centred on sample `i * STEP`.
    """

    length: int
    times: np.ndarray
    bins: np.ndarray
    levels: np.ndarray


def fingerprint(samples: Samples) -> Fingerprint:
    """Missing samples count as silence."""
    count = len(samples) // _HOP + 1
    blocks = [_block(samples, first, min(first + _BLOCK, count), count) for first in range(0, count, _BLOCK)]
    return Fingerprint(len(samples), *map(np.concatenate, zip(*blocks, strict=True)))


def keys_of(found: Fingerprint) -> tuple[np.ndarray, np.ndarray]:
    """The keys, which hash three peaks' bins and distances in time, and the tick of each."""
    keys, times = np.empty((2, len(found.times) * _REACH * (_REACH - 1) // 2), np.int32)
    count = _hash_triples(found.times.astype(np.int32), found.bins.astype(np.int32), keys, times)
    return keys[:count], times[:count]


def _block(samples: Samples, first: int, last: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The times, bins and levels of frames `first` to `last` of `count`."""
    low, high = max(first - _CONTEXT, 0), min(last + _CONTEXT, count)
    start = low * _HOP - _SIZE // 2
    halved = np.zeros(((high - low) * _HOP + _SIZE) // 2, F32)
    read = np.array(samples[max(start, 0) : start + 2 * len(halved)], F32)
    if np.isnan(read.sum()):
        read = np.nan_to_num(read)
    _halve(read[::2].copy(), read[1::2].copy(), _LOW_PASS, halved[max(-start, 0) // 2 :])
    power = power_spectra(halved, np.arange(high - low, dtype=np.int32) * (_HOP // 2) + _SIZE // 4, _WINDOW)
    peaks = np.empty(len(power) * (_HIGHEST // _BINS), np.int32)
    scratch = np.empty(len(power), F32), np.empty(power.shape[1], F32)
    peaks = np.sort(peaks[: _find_peaks(power, first - low, last - low, *scratch, peaks)])
    levels = np.empty((-(-(last - first) * _HOP // STEP), BANDS), F32)
    _band_levels(power, first - low, _EDGES, np.empty((len(power), BANDS), F32), levels)
    return (peaks >> 8) + low * _HOP // TICK, peaks.astype(np.uint8), levels.astype(np.uint8)


@kernel
def _halve(even: Vector, odd: Vector, taps: Vector, halved: Vector) -> None:
    """Every other sample of the low-passed signal. Of the taps that meet even samples, only the middle is not zero."""
    for n in range(len(odd) - 7):
        value = taps[7] * even[n + 4]
        for k in range(8):
            value += taps[2 * k] * odd[n + k]
        halved[n + 4] = value


@kernel
def _find_peaks(power: Matrix, first: Int, last: Int, loudest: Vector, ridge: Vector, peaks: Indices) -> int:
    """Write each peak's tick and bin as one number, and return how many there are."""
    for t in range(len(power)):
        loudest[t] = largest(power[t, _LOWEST:_HIGHEST])
    count = 0
    for t in range(max(first, _FRAMES), min(last, len(power) - _FRAMES)):
        floor = max(F32(_RANGE) * largest(loudest[max(t - _AROUND, 0) : t + _AROUND + 1]), F32(_FAINTEST))
        if loudest[t] < floor:
            continue
        row = power[t]
        for k in range(len(ridge)):
            highest = np.int32(F32(floor).view(np.int32))
            for other in range(-_FRAMES, _FRAMES + 1):
                highest = max(highest, F32(power[t + other, k]).view(np.int32))
            ridge[k] = np.int32(highest).view(F32)
        for k in range(_LOWEST, _HIGHEST):
            if row[k] < ridge[k] or row[k] < largest(ridge[max(k - _BINS, _LOWEST) : k + _BINS + 1]):
                continue
            if max(power[t - _FRAMES, k], power[t + _FRAMES, k]) < _DIP * row[k] and count < len(peaks):
                late, _ = vertex(np.sqrt(power[t - 1, k]), np.sqrt(row[k]), np.sqrt(power[t + 1, k]))
                peaks[count] = int((t + late) * (_HOP // TICK) + 0.5) << 8 | k
                count += 1
    return count


@kernel
def _band_levels(power: Matrix, first: Int, edges: Indices, bands: Matrix, levels: Matrix) -> None:
    """Levels are smoothed over more than a step, so that they can be compared at any shift."""
    for t in range(len(power)):
        for band in range(len(edges) - 1):
            bands[t, band] = total(power[t, edges[band] : edges[band + 1]])
    for step in range(len(levels)):
        middle = first + step * (STEP // _HOP)
        for band in range(len(edges) - 1):
            energy = 0.0
            for t in range(max(middle - 5, 0), min(middle + 6, len(power))):
                energy += bands[t, band] * (6 - abs(t - middle))
            levels[step, band] = min(max(10 * np.log10(energy + 1e-30) + 110, 0) / DECIBELS + 0.5, 255)


@kernel
def _hash_triples(times: Indices, bins: Indices, keys: Indices, ticks: Indices) -> int:
    """Write each key and its tick, and return how many there are."""
    count = 0
    for one in range(len(times)):
        for last in range(one + 2, min(one + _REACH + 1, len(times))):
            if times[last] - times[one] < _BRIEFEST:
                continue
            for between in range(one + 1, last):
                # In order of frequency, because peaks of one instant may change places in time.
                a, b = (one, between) if bins[one] <= bins[between] else (between, one)
                a, b, c = (a, b, last) if bins[b] <= bins[last] else (a, last, b)
                a, b = (a, b) if bins[a] <= bins[b] else (b, a)
                key = np.int64(bins[a])
                for other in (b, c):
                    key = key << 20 | bins[other] << 12 | (times[other] - times[a] + _GRAIN // 2) // _GRAIN & 4095
                keys[count], ticks[count] = key * _MIXER >> 32, times[a]
                count += 1
    return count
