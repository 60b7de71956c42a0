"""Kernels that summarise contours, a family of functionals at a time. `functionals.py` defines each result.

A family gets the contour's defined values `x` and their frame numbers `t`, and leaves NaN in `out` where a result
is undefined. No step, segment or peak reaches across frames that are missing from `t`.
"""

import numpy as np

from .formants import levinson
from .frames import F32, FRAME_RATE
from .jit import Doubles, Indices, Int, Matrix, Vector, helper, kernel
from .ranks import PADDING, count_up_to, keyed, percentile
from .turns import lengths_of, peaks

# The first column of each family in a row of results.
FAMILIES = (0, 7, 9, 14, 23, 27, 35, 39, 43, 49, 62, 70)
MOMENTS, MEANS, EXTREMES, QUARTILES, QUINTILES, LEVELS, TRENDS, SEGMENTS, PREDICTION, PEAKS, REGRESSION, RUNS = FAMILIES
WIDTH = 76
_LP_ORDER = 5


def summarise(contours: Matrix, wanted: Matrix, observed: int) -> Matrix:
    """[contour, WIDTH] results, for the families whose first column is 1 in `wanted` [contour, WIDTH].

    `observed` is the number of frames whose samples were not missing: the clip's length, for rates and shares.
    """
    count = contours.shape[1]
    out = np.full((len(contours), WIDTH), np.nan, F32)
    frames = np.arange(count, dtype=np.int32)
    kept, marks = np.empty((2, count + PADDING), np.int32)
    _summarise(contours, wanted, observed, frames, np.empty(count, F32), kept, marks, np.empty(2 * _LP_ORDER + 2), out)
    out[np.isinf(out)] = np.nan
    return out


@helper
def _mean(x: Vector) -> float:
    added = 0.0
    for i in range(len(x)):
        added += x[i]
    return added / len(x)


@helper
def _moments(x: Vector, mean: float, out: Vector) -> None:
    m2 = m3 = m4 = 0.0
    for i in range(len(x)):
        d = x[i] - mean
        m2, m3, m4 = m2 + d * d, m3 + d * d * d, m4 + (d * d) * (d * d)
    m2, m3, m4 = m2 / len(x), m3 / len(x), m4 / len(x)
    if m2 > 1e-14 * mean * mean:
        out[3], out[4] = m3 / (m2 * np.sqrt(m2)), m4 / (m2 * m2)
    else:  # constant, to within the rounding of its values
        m2 = 0.0
    out[0], out[1], out[2], out[5] = mean, np.sqrt(m2), np.sqrt(m2) / mean, np.sqrt(m2 + mean * mean)
    if mean > 0:
        out[6] = 10 * np.log10(mean)


@helper
def _means(x: Vector, out: Vector) -> None:
    above = size = 0.0
    positive = nonzero = 0
    for i in range(len(x)):
        above, size = above + max(x[i], F32(0)), size + abs(x[i])
        positive, nonzero = positive + (x[i] > 0), nonzero + (x[i] != 0)
    # The logarithm of a float is its exponent plus that of its mantissa, and 512 mantissas multiply safely.
    logs = 0.0
    for first in range(0, len(x), 512):
        part, exponents, mantissas = x[first : first + 512], 0, 1.0
        for i in range(len(part)):
            bits = F32(abs(part[i]) if part[i] != 0 else F32(1)).view(np.int32)
            exponents += (bits >> 23) - 127
            mantissas *= np.int32(bits & 0x7FFFFF | 0x3F800000).view(F32)
        logs += exponents + np.log2(mantissas)
    out[0], out[1] = above / positive, np.exp2(logs / nonzero) / (size / nonzero)


@helper
def _extremes(x: Vector, t: Indices, low: F32, high: F32, count: Int, out: Vector) -> None:
    at_low = at_high = last = np.int32(count)
    for i in range(len(x)):
        frame = t[i]
        at_low, at_high = min(at_low, frame if x[i] == low else last), min(at_high, frame if x[i] == high else last)
    out[0], out[1], out[2], out[3], out[4] = low, high, high - low, at_high / (count - 1), at_low / (count - 1)


@helper
def _quartiles(keys: Indices, n: int, low: F32, high: F32, out: Vector) -> None:
    for k, share in enumerate((0.01, 0.25, 0.5, 0.75, 0.99)):
        out[k] = percentile(keys, n, low, high, share)
    out[5], out[6], out[7], out[8] = out[2] - out[1], out[3] - out[2], out[3] - out[1], out[4] - out[0]


@helper
def _quintiles(keys: Indices, n: int, low: F32, high: F32, out: Vector) -> None:
    for k, share in enumerate((0.2, 0.5, 0.8)):
        out[k] = percentile(keys, n, low, high, share)
    out[3] = out[2] - out[0]


@helper
def _levels(keys: Indices, n: int, low: F32, high: F32, out: Vector) -> None:
    for k, share in enumerate((0.25, 0.5, 0.75, 0.9)):
        below = count_up_to(keys, F32(low + share * (np.float64(high) - low)))
        out[k], out[4 + k] = (n - below) / n, below / n


@helper
def _trends(x: Vector, t: Indices, out: Vector) -> None:
    steps = up = down = bends = left = right = 0
    for i in range(len(x) - 1):
        joined = t[i + 1] - t[i] == 1
        steps, up, down = steps + joined, up + (joined & (x[i + 1] > x[i])), down + (joined & (x[i + 1] < x[i]))
    for i in range(len(x) - 2):
        joined, first, second = t[i + 2] - t[i] == 2, x[i + 1] - x[i], x[i + 2] - x[i + 1]
        bends, left, right = bends + joined, left + (joined & (second > first)), right + (joined & (second < first))
    out[0], out[1], out[2], out[3] = up / steps, down / steps, left / bends, right / bends


@helper
def _segments(x: Vector, t: Indices, level: F32, starts: Indices, out: Vector) -> int:
    """Lengths of the unbroken stretches on one side of `level`, and how many there are."""
    starts[0], count = 0, np.uint64(1)
    for i in range(len(x) - 1):
        starts[count] = i + 1
        count += np.uint64(((x[i + 1] > level) != (x[i] > level)) | (t[i + 1] - t[i] != 1))
    starts[count] = len(x)
    out[0], out[1], out[2], out[3] = lengths_of(starts[: np.int64(count) + 1])
    return np.int64(count)


@helper
def _prediction(x: Vector, scratch: Doubles, out: Vector) -> None:
    if len(x) <= _LP_ORDER:
        return
    r, a = scratch[: _LP_ORDER + 1], scratch[_LP_ORDER + 1 :]
    r0 = r1 = r2 = r3 = r4 = r5 = 0.0
    for i in range(len(x) - _LP_ORDER):
        v = np.float64(x[i])
        r0, r1, r2 = r0 + v * v, r1 + v * x[i + 1], r2 + v * x[i + 2]
        r3, r4, r5 = r3 + v * x[i + 3], r4 + v * x[i + 4], r5 + v * x[i + 5]
    r[0], r[1], r[2], r[3], r[4], r[5] = r0, r1, r2, r3, r4, r5
    tail = x[len(x) - _LP_ORDER :]
    for i in range(_LP_ORDER):
        for lag in range(_LP_ORDER - i):
            r[lag] += np.float64(tail[i]) * tail[i + lag]
    out[0] = levinson(r, a) / len(x)
    for j in range(_LP_ORDER):
        out[1 + j] = a[1 + j]


@helper
def _regression(x: Vector, t: Indices, mean: float, count: Int, out: Vector) -> None:
    """Least squares on `v`, the time about its own mean, where the line and the parabola's bend are orthogonal."""
    n, step, frames = len(x), 1 / (count - 1), 0
    for i in range(n):
        frames += t[i]
    middle = frames / n * step
    vv = vvv = vvvv = vd = vvd = dd = size = moment = 0.0
    for i in range(n):
        v, d = t[i] * step - middle, x[i] - mean
        vv, vvv, vvvv = vv + v * v, vvv + v * v * v, vvvv + (v * v) * (v * v)
        vd, vvd, dd = vd + v * d, vvd + v * v * d, dd + d * d
        size, moment = size + abs(x[i]), moment + abs(x[i]) * v
    out[7] = middle + moment / size
    if n >= 2:
        slope = vd / vv
        out[0], out[1], out[2] = slope, mean - slope * middle, max(dd - slope * vd, 0) / n
        if n >= 3:
            skew, spread = vvv / vv, vv / n  # the bend is v² - skew v - spread
            a = (vvd - skew * vd) / (vvvv - skew * vvv - spread * vv)
            b, c = slope - a * skew, mean - a * spread
            out[3], out[4], out[5] = a, b - 2 * a * middle, c - b * middle + a * middle * middle
            out[6] = max(dd - slope * vd - a * (vvd - skew * vd), 0) / n


@helper
def _defined(contour: Vector, values: Vector, frames: Indices) -> int:
    count = np.uint64(0)
    for i in range(len(contour)):
        values[count], frames[count] = contour[i], i
        count += np.uint64(not np.isnan(contour[i]))
    return np.int64(count)


@kernel
def _summarise(
    contours: Matrix,
    wanted: Matrix,
    observed: Int,
    every_frame: Indices,
    values: Vector,
    frames: Indices,
    marks: Indices,
    scratch: Doubles,
    results: Matrix,
) -> None:
    count, seconds = contours.shape[1], observed / FRAME_RATE
    for c in range(len(contours)):
        x, t, want, out = contours[c], every_frame, wanted[c], results[c]
        mean = _mean(x)
        if np.isnan(mean):
            n = _defined(x, values, frames)
            x, t = values[:n], frames[:n]
            mean = _mean(x)
        if want[RUNS]:
            runs = _segments(x, t, F32(np.inf), marks, out[RUNS:]) if len(x) else 0
            out[RUNS + 4], out[RUNS + 5] = len(x) / observed, runs / seconds
        if len(x) == 0:
            continue
        keys, low, high = keyed(x, marks)
        if want[QUARTILES]:
            _quartiles(keys, len(x), low, high, out[QUARTILES:])
        if want[QUINTILES]:
            _quintiles(keys, len(x), low, high, out[QUINTILES:])
        if want[LEVELS]:
            _levels(keys, len(x), low, high, out[LEVELS:])
        if want[EXTREMES]:
            _extremes(x, t, low, high, count, out[EXTREMES:])
        if want[MOMENTS]:
            _moments(x, mean, out[MOMENTS:])
        if want[MEANS]:
            _means(x, out[MEANS:])
        if want[TRENDS]:
            _trends(x, t, out[TRENDS:])
        if want[SEGMENTS]:
            _segments(x, t, F32(mean), marks, out[SEGMENTS:])
        if want[PREDICTION]:
            _prediction(x, scratch, out[PREDICTION:])
        if want[PEAKS]:
            peaks(x, t, mean, low, high, seconds, marks, out[PEAKS:])
        if want[REGRESSION]:
            _regression(x, t, mean, count, out[REGRESSION:])
