"""Pitch by subharmonic summation, with voicing from autocorrelation and a Viterbi path through both.

Only the band below 2 kHz is used, at a quarter of the rate. Summation and autocorrelation are both linear in a
spectrum, so each is a table with one row per candidate pitch.
"""

import functools
from dataclasses import dataclass

import numpy as np

from ..corpus.audio import RATE
from ..corpus.errors import VoxmineError
from .frames import F32, NAN, Window, dot, gaussian, largest, power_spectra, total, vertex
from .jit import Float, IndexMatrix, Indices, Matrix, Vector, helper, kernel

LOWEST, HIGHEST = 40.0, 1500.0  # hertz: what a 60 ms frame and a 2 kHz band can hold
DECIMATION = 4
WINDOW = Window.of(gaussian(240, 52), size=256, rate=RATE // DECIMATION)
BINS = len(WINDOW.hertz)
STEPS = 32  # candidate pitches an octave
COMPRESSION = 0.88  # the weight of each harmonic relative to the one below
TOOTH = (30.0, 0.02)  # half the width of a comb's tooth: hertz, plus a share of its frequency
RINGING = 0.006  # seconds; shorter periods must repeat for this long, which a ringing formant does not
CANDIDATES = 4  # a frame; the state after them is "unvoiced"

# The path's score, in units of correlation.
VOICING = 0.47  # what an unvoiced frame earns
SALIENCE = 0.6  # what a candidate loses with no harmonic sum at all, against the frame's best
JUMP = 1.0  # lost per octave between frames
SWITCH = 0.45  # lost where voicing starts or stops
QUIET = (-20.0, -35.0)  # dB under the loudest frame, where being unvoiced begins to earn more and where it is certain
EDGE = 0.12  # earned by being unvoiced for each dB, past the first, that the frame's middle is quieter than the frame

_MIDDLE = (np.hamming(80) / np.hamming(80).sum()).astype(F32)  # 20 ms
_TAPS = 64
_LOW_PASS = np.sinc((np.arange(_TAPS) - (_TAPS - 1) / 2) * 2 * 1750 / RATE) * np.kaiser(_TAPS, 5)
_LOW_PASS = (_LOW_PASS / _LOW_PASS.sum()).astype(F32)


@dataclass(frozen=True)
class PitchRange:
    """The lowest and highest pitch looked for, in hertz."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not (self.low >= LOWEST and self.low * 1.25 <= self.high <= HIGHEST):
            raise VoxmineError(
                f"A pitch range of {self.low:g} to {self.high:g} Hz cannot be measured. Keep it within "
                f"{LOWEST:g} to {HIGHEST:g} Hz, with the top at least a quarter above the bottom."
            )


def track(signal: Vector, middles: Indices, limits: PitchRange) -> Matrix:
    """F0 in hertz, NaN where unvoiced; and the strength of voicing, from 0 to 1, of every frame."""
    low_band = np.zeros(len(signal) // DECIMATION, F32)
    _decimate(signal, low_band)
    power = power_spectra(low_band, middles // DECIMATION, WINDOW)
    combs, cosines, emphasis = _tables(limits)
    level = 10 * np.log10(np.maximum(power.sum(axis=1), F32(1e-30)))
    power *= emphasis
    sums = np.sqrt(power) @ combs
    octaves, scores = np.empty((2, len(power), CANDIDATES + 1), F32)
    result = np.empty((2, len(power)), F32)
    _candidates(sums, power, cosines, np.log2(limits.high / limits.low), octaves, scores, result[1])
    _unvoiced(low_band, middles // DECIMATION, level, level.max(), scores)
    _viterbi(octaves, scores, np.empty(scores.shape, np.int32), result[0])
    result[0] = limits.low * np.exp2(result[0])
    return result


@functools.lru_cache(maxsize=16)
def _tables(limits: PitchRange) -> tuple[Matrix, Matrix, Vector]:
    """Combs [bin, pitch], autocorrelation cosines [pitch, bin], and the weight of each bin."""
    steps = np.arange(-1, np.ceil(STEPS * np.log2(limits.high / limits.low)) + 2)
    f0 = limits.low * 2 ** (steps[:, None] / STEPS)
    emphasis = WINDOW.hertz**4 / (WINDOW.hertz**4 + limits.low**4)  # against rumble below the range
    return np.ascontiguousarray(_combs(f0).T, F32), _cosines(f0).astype(F32), emphasis.astype(F32)


def _combs(f0: np.ndarray) -> np.ndarray:
    """Teeth on the harmonics, lowered until noise sums to nothing. What lies between them then counts against."""
    hertz = WINDOW.hertz
    harmonic = hertz / f0
    distance = np.abs(harmonic - np.maximum(np.round(harmonic), 1)) * f0
    teeth = np.cos(np.pi / 2 * np.minimum(distance / np.minimum(f0 / 2, TOOTH[0] + TOOTH[1] * hertz), 1)) ** 2
    weight = COMPRESSION ** np.maximum(harmonic - 1, 0) * np.minimum(
        np.minimum(hertz / 60, (hertz[-1] - hertz) / 400), 1
    )
    return weight * (teeth - np.average(teeth, axis=1, weights=weight, keepdims=True))


def _cosines(f0: np.ndarray) -> np.ndarray:
    """Weights on the power spectrum that give the autocorrelation at a period, averaged with that at its multiples."""
    periods = np.arange(1, RINGING * f0.max() + 1)[:, None, None]
    cosines = np.cos(2 * np.pi * periods * WINDOW.hertz / f0)
    # Dividing by the taper's own autocorrelation undoes its decay with the lag (Boersma 1993).
    taper = np.abs(np.fft.rfft(WINDOW.taper.astype(float), WINDOW.size)[:BINS]) ** 2
    taper[0] /= 2
    cosines /= np.maximum(cosines @ taper / taper.sum(), 0.3)[..., None]
    weights = np.maximum(0, 1 - (periods - 1) / f0 / RINGING)
    return np.sum(weights * cosines, axis=0) / weights.sum(axis=0)


@kernel
def _decimate(signal: Vector, out: Vector) -> None:
    reach = _TAPS // 2 // DECIMATION
    for i in range(len(out) - 2 * reach):
        value = F32(0)
        for n in range(_TAPS):
            value += _LOW_PASS[n] * signal[DECIMATION * i + n]
        out[i + reach] = value


@helper
def _highest_peaks(sums: Vector, places: Vector, heights: Vector) -> None:
    """The highest local maxima of `sums`, highest first. Places left over get a height of zero."""
    top = F32(0.3) * largest(sums[1:-1])
    for c in range(CANDIDATES):
        places[c], heights[c] = 0, 0
    for j in range(1, len(sums) - 1):
        if min(sums[j] - max(top, sums[j - 1]), sums[j] - sums[j + 1]) > 0:  # one branch, seldom taken
            c = CANDIDATES - 1
            while c > 0 and heights[c - 1] < sums[j]:
                places[c], heights[c] = places[c - 1], heights[c - 1]
                c -= 1
            places[c], heights[c] = j, sums[j]
            top = max(top, heights[CANDIDATES - 1])


@kernel
def _candidates(
    sums: Matrix, power: Matrix, cosines: Matrix, span: Float, octaves: Matrix, scores: Matrix, strength: Vector
) -> None:
    """Each frame's candidates, in octaves above the lowest pitch, with their scores."""
    for t in range(len(sums)):
        row = power[t, :BINS]
        _highest_peaks(sums[t], octaves[t], scores[t])
        best, energy = scores[t, 0], total(row)
        strength[t] = 0
        for c in range(CANDIDATES):
            j, salience = int(octaves[t, c]), scores[t, c] / best
            scores[t, c] = -100
            if salience > 0:
                offset, height = vertex(dot(row, cosines[j - 1]), dot(row, cosines[j]), dot(row, cosines[j + 1]))
                correlation = min(height / energy, F32(1))
                octaves[t, c] = min(max((j - 1 + offset) / STEPS, 0), span)
                scores[t, c] = correlation - SALIENCE * (1 - salience)
                strength[t] = max(strength[t], correlation)


@kernel
def _unvoiced(low_band: Vector, middles: Indices, level: Vector, loudest: Float, scores: Matrix) -> None:
    """What each frame earns by being unvoiced: more if it is quiet, or if its sound is off to one side."""
    for t in range(len(level)):
        x = low_band[middles[t] - len(_MIDDLE) // 2 :]
        mean, middle = dot(_MIDDLE, x), F32(1e-30)
        for n in range(len(_MIDDLE)):
            middle += _MIDDLE[n] * (x[n] - mean) ** 2
        quiet = 4 if level[t] < -100 else min(max((level[t] - loudest - QUIET[0]) / (QUIET[1] - QUIET[0]), 0), 4)
        aside = min(max(level[t] - 10 * np.log10(middle) - 1, 0), 20)
        scores[t, CANDIDATES] = VOICING + (1 - VOICING) * quiet + EDGE * aside


@helper
def _transition(octaves: Matrix, t: int, before: int, now: int) -> F32:
    if before == CANDIDATES or now == CANDIDATES:
        return F32(0 if before == now else SWITCH)
    return F32(JUMP) * abs(octaves[t, now] - octaves[t - 1, before])


@kernel
def _viterbi(octaves: Matrix, scores: Matrix, came_from: IndexMatrix, path: Vector) -> None:
    """The pitches on the path with the highest total score. `scores` is overwritten with running totals."""
    for t in range(1, len(scores)):
        for now in range(CANDIDATES + 1):
            best, origin = F32(-np.inf), 0
            for before in range(CANDIDATES + 1):
                # Totals are kept relative to the unvoiced state's, so that they never outgrow float32.
                score = scores[t - 1, before] - scores[t - 1, CANDIDATES] - _transition(octaves, t, before, now)
                origin, best = (before if score > best else origin), max(best, score)
            scores[t, now] += best
            came_from[t, now] = origin
    state = CANDIDATES
    for c in range(CANDIDATES):
        state = c if scores[-1, c] > scores[-1, state] else state
    for t in range(len(scores) - 1, -1, -1):
        path[t] = NAN if state == CANDIDATES else octaves[t, state]
        state = came_from[t, state]
