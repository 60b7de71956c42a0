"""How good a clip's sound is: its signal to noise ratio, clipping and bandwidth, from the clip alone."""

from typing import NamedTuple

import numpy as np

from ..corpus.audio import RATE, Samples
from .frames import F32, Window, power_spectra, total
from .jit import Float, Indices, Matrix, Vector, helper, kernel

_BLOCK = 20 * RATE  # samples that share one noise floor and one clipping level, at most
_SIZE = 512  # samples in a frame; frames do not overlap
_WINDOW = Window.of(np.hanning(_SIZE + 2)[1:-1], size=_SIZE)
_SILENT = 1e-14  # the power of a frame of padding, which says nothing about the noise

_BAND = 8  # bins
_QUIET, _REACH = 0.1, 2.0  # noise is sought from this quantile of a band, among frames within this factor of it
_UNDER_REACH = 0.93  # the mean of such frames of Gaussian noise, over that of all
_RATIOS = (1e-2, 1e10)  # of signal to noise: -20 to 100 dB

_DEPTH, _CLIFF = 65.0, 25.0  # dB under the spectrum's top, and under the stretch before, at which the band has ended
_HISS, _ABOVE_NOISE = 35.0, 1.5  # a band so many dB under the top counts only with so many times its noise
_STRETCH, _LOWEST_CLIFF = 24, 96  # bins. Below 3 kHz, speech has such cliffs of its own.

_LEVELS = 128  # of a histogram from the mean to one extreme
_SHARP, _BLURRED = 3.0, 1.3  # times as many samples lie at a clipping level as just under it; a sine has 2.4
_SURE = 3.0  # standard deviations
_LOUD, _MIDDLING = 0.35, 0.07  # a tone has these shares beyond a quarter of one extreme, and from there to half of it


class Quality(NamedTuple):
    """`snr` is in dB, `clipping` a share of the samples, and `bandwidth` in hertz. None is undefined."""

    snr: float | None
    clipping: float | None
    bandwidth: float | None


def quality(samples: Samples) -> Quality:
    """Missing samples are left out. Digital silence, and less than 32 ms, have no `snr` or `bandwidth`."""
    spectrum, noise = np.zeros(_SIZE // 2), np.zeros(_SIZE // 2 // _BAND)
    clipped, known = 0.0, 0
    blocks = -(-len(samples) // _BLOCK)
    for number in range(blocks):
        block = np.array(samples[len(samples) * number // blocks : len(samples) * (number + 1) // blocks], F32)
        power = power_spectra(block, np.arange(_SIZE // 2, len(block) - _SIZE // 2 + 1, _SIZE, dtype=np.int32), _WINDOW)
        power = power[power.sum(1) > _SILENT]
        if len(power):
            spectrum += power.sum(0)
            noise += len(power) * _noise_floor(power)
        if np.isnan(block.sum()):
            block = block[~np.isnan(block)]
        clipped, known = clipped + _clipped(block), known + len(block)
    clipping = clipped / known if known else None
    if not spectrum.any():
        return Quality(None, clipping, None)
    ratio = np.clip(spectrum.sum() / max(noise.sum(), 1e-30) - 1, *_RATIOS)
    return Quality(float(10 * np.log10(ratio)), clipping, _bandwidth(spectrum, noise))


def _noise_floor(power: Matrix) -> Vector:
    """The power of the steady noise in each band. Each has its own quiet frames, so speech need not pause."""
    bands = np.empty((power.shape[1] // _BAND, len(power)), F32)
    _sum_bands(power, bands)
    bands.sort()
    noise = np.empty(len(bands), F32)
    _quiet_levels(bands, noise)
    return noise


def _bandwidth(spectrum: np.ndarray, noise: np.ndarray) -> float:
    """The frequency above which all of the spectrum is faint hiss, or far under its top or what comes before."""
    levels = 10 * np.log10(np.maximum(spectrum / spectrum.max(), 1e-20))
    steady = np.repeat(spectrum.reshape(-1, _BAND).sum(1) < _ABOVE_NOISE * noise, _BAND)
    above = np.maximum.accumulate(np.where(steady & (levels < -_HISS), -np.inf, levels)[::-1])[::-1]
    before = np.convolve(levels, np.full(_STRETCH, 1 / _STRETCH))[: len(levels)]
    before[:_LOWEST_CLIFF] = -np.inf
    ended = np.flatnonzero(above < np.maximum(before - _CLIFF, -_DEPTH))
    return float(_WINDOW.hertz[ended[0]]) if len(ended) else RATE / 2


def _clipped(block: Vector) -> float:
    """The number of samples that pile up near either extreme, wherever that lies."""
    if not len(block):
        return 0.0
    mean = block.mean()
    extents = block.max() - mean, block.min() - mean
    least = max(extents[0], -extents[1], 1e-7) / 4  # a side shorter than this is the rest between pulses
    counts = np.empty((2, _LEVELS + 1), np.int32)
    return float(sum(_pile(block, mean, extent, *counts) for extent in extents if abs(extent) > least))


@kernel
def _sum_bands(power: Matrix, bands: Matrix) -> None:
    for t in range(len(power)):
        for band in range(len(bands)):
            bands[band, t] = total(power[t, band * _BAND : (band + 1) * _BAND])


@kernel
def _quiet_levels(bands: Matrix, noise: Vector) -> None:
    """For each sorted band, the level around which its lowest values gather."""
    for band in range(len(bands)):
        values = bands[band]
        level, count, held = float(values[int(_QUIET * len(values))]), 0, 0.0
        for _ in range(5):
            while count < len(values) and values[count] <= _REACH * level:
                count, held = count + 1, held + values[count]
            level = held / count / _UNDER_REACH
        noise[band] = level


@helper
def _accumulate(counts: Indices) -> None:
    """Turn each count into the sum of those below it."""
    below = 0
    for level in range(len(counts)):
        counts[level], below = below, below + counts[level]


@kernel
def _pile(block: Vector, mean: Float, extent: Float, counts: Indices, filled: Indices) -> float:
    """How many samples on one side lie at a level that holds more than the levels under it, as no natural one does.

    Resampling and codecs spread the pile, so several widths are tried.
    """
    counts[:] = 0
    scale = _LEVELS / extent
    for n in range(len(block)):
        place = (block[n] - mean) * scale
        if place >= _LEVELS // 4:
            counts[min(int(place), _LEVELS - 1)] += 1
    filled[0] = 0
    for level in range(1, len(counts)):  # coarse samples leave levels empty, which must not pass for a dip
        filled[level] = counts[level] or filled[level - 1]
    _accumulate(counts)
    _accumulate(filled)
    tonal = counts[_LEVELS] > _LOUD * len(block) and counts[_LEVELS // 2] > _MIDDLING * len(block)
    best = 0.0
    for width in (1, 2, 4, 8, 12, 16, 24):
        factor = _SHARP if tonal or width < 4 else _BLURRED
        for low in range(max(_LEVELS // 2, _LEVELS // 4 + width), _LEVELS - width + 1):
            pile, under = counts[low + width] - counts[low], filled[low] - filled[low - width]
            over = counts[_LEVELS] - counts[low + width]
            sureness = (pile - factor * under) / np.sqrt(pile + factor**2 * under + 1)
            if sureness > _SURE and 2 * over < pile:
                best = max(best, pile + over - under)
    return best
