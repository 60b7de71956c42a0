"""The turning points of a contour, and the functionals of its peaks, valleys, rises and falls."""

import numpy as np

from .frames import F32, FRAME_RATE
from .jit import Indices, Vector, helper

PROMINENCE = 0.1  # of the range: how far the contour must come back for a turn to count


@helper
def _spread(count: int, added: float, squares: float) -> tuple[float, float]:
    """Mean and standard deviation from sums; NaN of nothing."""
    if count == 0:
        return np.nan, np.nan
    mean = added / count
    return mean, np.sqrt(max(squares / count - mean * mean, 0.0)) if count > 1 else 0.0


@helper
def lengths_of(marks: Indices) -> tuple[float, float, float, float]:
    """Mean, greatest, least and deviation, in seconds, of the distances between frame numbers."""
    squares, most, least = 0.0, np.int32(0), marks[-1]
    for i in range(len(marks) - 1):
        length = np.int32(marks[i + 1] - marks[i])
        squares, most, least = squares + np.float64(length) ** 2, max(most, length), min(least, length)
    mean, deviation = _spread(len(marks) - 1, np.float64(marks[-1] - marks[0]), squares)
    return mean / FRAME_RATE, most / FRAME_RATE, least / FRAME_RATE, deviation / FRAME_RATE


@helper
def _turns(x: Vector, least: F32, turns: Indices) -> int:
    """Fill `turns` with alternating lows and highs, each more than `least` from the last, and return how many."""
    # Only local extremes can be turns. Listing them first, without branches, leaves little for the second pass.
    turns[0], listed = 0, np.uint64(1)
    for i in range(len(x) - 2):
        turns[listed] = i + 1
        listed += np.uint64(((x[i + 1] > x[i]) & (x[i + 1] >= x[i + 2])) | ((x[i + 1] < x[i]) & (x[i + 1] <= x[i + 2])))
    turns[listed] = len(x) - 1
    extremes = turns[: np.int64(listed) + 1]

    low = high = k = 0
    while x[high] - x[low] <= least:
        k += 1
        if k == len(extremes):
            return 0
        low, high = extremes[k] if x[extremes[k]] < x[low] else low, extremes[k] if x[extremes[k]] > x[high] else high
    turns[0], best, count = min(low, high), np.uint32(max(low, high)), np.uint64(1)
    sign = F32(1 if high > low else -1)
    reached, rest = sign * x[best], extremes[k + 1 :]
    for j in range(len(rest)):
        i = np.uint32(rest[j])
        value = sign * x[i]
        turned = reached - value > least
        turns[count] = best
        count += np.uint64(turned)
        best = i if turned | (value > reached) else best
        reached, sign = (-value, -sign) if turned else (max(reached, value), sign)
    turns[count] = best
    return np.int64(count) + 1


@helper
def peaks(x: Vector, t: Indices, mean: float, low: F32, high: F32, seconds: float, turns: Indices, out: Vector) -> None:
    span = high - low
    rises = falls = tops = gaps = 0
    rise = rise2 = fall = fall2 = top = gap = gap2 = 0.0
    top_low, top_high, valley_low, valley_high, last_top = high, low, high, low, -1
    start = 0
    while start < len(x):
        end = len(x) if t[-1] - t[start] == len(x) - 1 - start else start + 1
        while end < len(x) and t[end] - t[end - 1] == 1:
            end += 1
        run = x[start:end]
        count = _turns(run, F32(PROMINENCE) * span, turns)
        for k in range(count - 1):
            here, there = np.uint32(turns[k]), np.uint32(turns[k + 1])
            slope = (np.float64(run[there]) - run[here]) * FRAME_RATE / (there - here)
            if slope > 0:
                rises, rise, rise2 = rises + 1, rise + slope, rise2 + slope * slope
                if k:
                    valley_low, valley_high = min(valley_low, run[here]), max(valley_high, run[here])
            else:
                falls, fall, fall2 = falls + 1, fall - slope, fall2 + slope * slope
                if k:
                    tops, top = tops + 1, top + run[here]
                    top_low, top_high = min(top_low, run[here]), max(top_high, run[here])
                    if last_top >= 0:
                        distance = (t[start] + here - last_top) / FRAME_RATE
                        gaps, gap, gap2 = gaps + 1, gap + distance, gap2 + distance * distance
                    last_top = t[start] + here
        start = end
    out[0], out[1] = _spread(gaps, gap, gap2)
    if tops:
        out[2], out[3] = top_high - top_low, (top_high - top_low) / span
        out[4], out[5], out[6] = top / tops, top / tops - mean, (top / tops - low) / span
    if valley_high >= valley_low and span > 0:
        out[7] = (valley_high - valley_low) / span
    out[8], out[9] = _spread(rises, rise, rise2)
    out[10], out[11] = _spread(falls, fall, fall2)
    out[12] = tops / seconds
