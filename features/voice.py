"""Voice quality from the waveform of voiced frames: harmonics-to-noise ratio, jitter and shimmer."""

import numpy as np

from ..corpus.audio import RATE
from .frames import F32, HOP, NAN, PAD, dot, gaussian, total, vertex
from .jit import Int, Matrix, Vector, helper, kernel

# Two 60 ms Gaussian frames, multiplied as in a correlation, leave a narrower Gaussian: 40 ms hold it.
_SPAN = 640
_WEIGHT = gaussian(_SPAN, 136)
_WEIGHT = (_WEIGHT / _WEIGHT.sum()).astype(F32)
HNR_LIMITS = (-10.0, 40.0)  # dB; interpolating between lags cannot resolve more
_LEAST, _MOST = (1 / (1 + 10 ** (-decibels / 10)) for decibels in HNR_LIMITS)

_LAGS = 32  # lengths tried for a period: 1 ms either side of the pitch track's, and at most a fifth of it
_LEAST_MATCH = 0.5  # two cycles that correlate less are not a period of the voice
_REACH = 3 * HOP  # cycles within this many samples of a frame's centre count for that frame


def harmonic_ratio(signal: Vector, f0: Vector) -> Vector:
    """`10 log10(r / (1 - r))` for `r`, the normalised autocorrelation at the period. NaN where unvoiced."""
    r = np.full(len(f0), NAN)
    _periodicity(signal, f0, np.empty(_SPAN, F32), r)
    return 10 * np.log10(r / (1 - r))


def perturbation(signal: Vector, f0: Vector) -> Matrix:
    """Local jitter, jitter of differences, local shimmer, and that in dB. NaN where too few cycles are found."""
    most = int(np.nansum(f0) * HOP / RATE * 2) + len(f0)
    cycles = np.empty((3, most), F32)
    found = _cycles(signal, f0, np.empty((2, _LAGS), F32), cycles)
    out = np.full((4, len(f0)), NAN)
    _perturbation(cycles, found, f0, np.empty((found, 4), F32), out)
    return out


@kernel
def _periodicity(signal: Vector, f0: Vector, early: Vector, out: Vector) -> None:
    for t in range(len(f0)):
        if np.isnan(f0[t]):
            continue
        lag = int(RATE / f0[t] + 0.5)
        start = PAD + t * HOP + (HOP - _SPAN - lag) // 2
        x = signal[start : start + _SPAN]
        mean = dot(_WEIGHT, x)
        for n in range(_SPAN):
            early[n] = _WEIGHT[n] * (x[n] - mean)
        late, limit = start + lag, lag // 32 + 1
        before, at, after = dot(early, signal[late - 1 :]), dot(early, signal[late:]), dot(early, signal[late + 1 :])
        while after > at and late < start + lag + limit:
            late += 1
            before, at, after = at, after, dot(early, signal[late + 1 :])
        while before > at and late > start + lag - limit:
            late -= 1
            before, at, after = dot(early, signal[late - 1 :]), before, at
        y = signal[late : late + _SPAN]
        mean, late_energy = dot(_WEIGHT, y), F32(0)
        for n in range(_SPAN):
            late_energy += _WEIGHT[n] * (y[n] - mean) ** 2
        energy = np.sqrt(np.float64(dot(early, x)) * late_energy)
        if energy > 0:
            out[t] = min(max(vertex(before, at, after)[1] / energy, _LEAST), _MOST)


@helper
def _extremes(x: Vector) -> tuple[int, int]:
    """Where `x` is lowest and highest."""
    low, high, lowest, highest = 0, 0, x[0], x[0]
    for n in range(len(x)):
        low, lowest = (n, x[n]) if x[n] < lowest else (low, lowest)
        high, highest = (n, x[n]) if x[n] > highest else (high, highest)
    return low, high


@helper
def _pulse(signal: Vector, start: int, length: int) -> tuple[int, F32]:
    """Where a cycle has its strongest peak, and its peak-to-peak amplitude, interpolated between samples."""
    cycle = signal[start : start + length]
    low, high = _extremes(cycle)
    low, high = start + low, start + high
    top = vertex(signal[high - 1], signal[high], signal[high + 1])[1]
    bottom = -vertex(-signal[low - 1], -signal[low], -signal[low + 1])[1]
    return high if (top + bottom) * length >= 2 * total(cycle) else low, top - bottom


@helper
def _next_cycle(signal: Vector, start: int, expected: F32, scratch: Matrix) -> F32:
    """The lag at which the cycle at `start` best matches the waveform that follows, or NaN if it matches nowhere."""
    length, first = int(expected) // 4 * 4, int(expected + 0.5) - _LAGS // 2
    x, y, products, match = signal[start : start + length], signal[start + first :], scratch[0], scratch[1]
    mean = total(x) / F32(length)
    for lag in range(_LAGS):
        products[lag] = 0
    for quad in range(length // 4):
        n = 4 * quad
        a, b, c, d = x[n] - mean, x[n + 1] - mean, x[n + 2] - mean, x[n + 3] - mean
        for lag in range(_LAGS):
            products[lag] += a * y[n + lag] + b * y[n + lag + 1] + c * y[n + lag + 2] + d * y[n + lag + 3]
    own = energy = F32(0)
    for n in range(length):
        own, energy = own + (x[n] - mean) ** 2, energy + (y[n] - mean) ** 2
    for lag in range(_LAGS):
        match[lag] = energy
        energy += (y[length + lag] - mean) ** 2 - (y[lag] - mean) ** 2
    for lag in range(_LAGS):
        match[lag] = products[lag] / np.sqrt(match[lag])
    reach = min(_LAGS // 2 - 2, int(0.2 * expected))
    lowest = _LAGS // 2 - reach
    best = lowest + _extremes(match[lowest : lowest + 2 * reach + 1])[1]
    offset, height = vertex(match[best - 1], match[best], match[best + 1])
    return F32(first + best) + offset if abs(offset) <= 0.5 and height > _LEAST_MATCH * np.sqrt(own) else NAN


@kernel
def _cycles(signal: Vector, f0: Vector, scratch: Matrix, cycles: Matrix) -> int:
    """Walk each voiced run cycle by cycle. Fills in start, period and amplitude, and returns how many there are.

    A cycle is kept starting a quarter period before its strongest peak, so that it holds one pulse and its ringing.
    A NaN period breaks the chain: no difference is taken across it.
    """
    count, start, locked = 0, PAD, False
    while start < PAD + len(f0) * HOP and count < cycles.shape[1]:
        t = (start - PAD) // HOP
        if np.isnan(f0[t]):
            start, locked = PAD + (t + 1) * HOP, False
            continue
        expected = F32(RATE) / f0[t]
        length = int(expected)
        if not locked:
            start += (_pulse(signal, start, length)[0] - start - length // 4) % length
        ahead = (start + length - PAD) // HOP
        period = NAN
        if start + 2 * length <= PAD + len(f0) * HOP and not np.isnan(f0[ahead]):
            period = _next_cycle(signal, start, F32(RATE) / f0[ahead], scratch)
        locked = not np.isnan(period)
        peak, swing = _pulse(signal, start, length)
        cycles[0, count], cycles[1, count], cycles[2, count] = start, period, swing
        count += 1
        drift = min(max(peak - length // 4 - start, -length // 8), length // 8)
        start += int(period + 0.5) + drift if locked else length
    return count


@kernel
def _perturbation(cycles: Matrix, count: Int, f0: Vector, changes: Matrix, out: Matrix) -> None:
    """Average, over the cycles in each voiced frame, how much each differs from its neighbours."""
    starts, periods, swings = cycles[0], cycles[1], cycles[2]
    for i in range(count):
        before, after = periods[i - 1] if i else NAN, periods[i + 1] if i + 1 < count else NAN
        later = swings[i + 1] if i + 1 < count and not np.isnan(periods[i]) else NAN
        changes[i, 0] = abs(periods[i] - before) / (periods[i] + before) * 2
        changes[i, 1] = abs(after - 2 * periods[i] + before) / (after + periods[i] + before) * 3
        changes[i, 2] = abs(later - swings[i]) / (later + swings[i]) * 2
        changes[i, 3] = abs(20 * np.log10(later / swings[i]))
    first = last = 0
    for t in range(len(f0)):
        centre = PAD + t * HOP + HOP // 2
        while first < count and starts[first] < centre - _REACH:
            first += 1
        while last < count and starts[last] < centre + _REACH - RATE / f0[t]:
            last += 1
        if not np.isnan(f0[t]):
            for kind in range(4):
                added = used = F32(0)
                for i in range(first, last):
                    defined = changes[i, kind] < np.inf
                    added, used = added + (changes[i, kind] if defined else F32(0)), used + F32(defined)
                out[kind, t] = added / used
