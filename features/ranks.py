"""Exact percentiles without sorting.

Counting the values under a pivot is a few vector instructions, and about ten counts find a rank: several times
quicker than a sort when only five ranks are wanted. Floats are compared as integer keys of the same order.
"""

import numpy as np

from .frames import F32
from .jit import Indices, Vector, helper

PADDING = 64  # keys are padded to a multiple of this, so that no loop has a scalar remainder
_LAST = np.int32(2**31 - 1)
I32, U32 = np.int32, np.uint32


@helper
def _flip(bits: np.int32) -> np.int32:
    """Negative floats order backwards as integers. This turns them round, and is its own inverse."""
    return I32(bits ^ ((bits >> 31) & _LAST))


@helper
def _key(value: F32) -> np.int32:
    return _flip(F32(value).view(I32))


@helper
def _value(key: np.int32 | np.int64) -> F32:
    return I32(_flip(I32(key))).view(F32)


@helper
def keyed(x: Vector, scratch: Indices) -> tuple[Indices, F32, F32]:
    """The keys of `x`, written to `scratch`, and its least and greatest value."""
    keys, low, high = scratch[: -(-len(x) // PADDING) * PADDING], _LAST, I32(-_LAST)
    tail = keys[len(keys) - PADDING :]
    for i in range(PADDING):
        tail[i] = _LAST
    for i in range(len(x)):
        keys[i] = key = _key(x[i])
        low, high = min(low, key), max(high, key)
    return keys, _value(low), _value(high)


@helper
def _count(keys: Indices, pivot: np.int32) -> int:
    count = I32(0)
    for i in range(len(keys)):
        count = I32(count + I32(keys[i] <= pivot))
    return np.int64(count)


@helper
def count_up_to(keys: Indices, value: F32) -> int:
    return _count(keys, _key(value + F32(0)))


@helper
def percentile(keys: Indices, count: int, low: F32, high: F32, share: float) -> float:
    """The value at `share` of the way through the `count` sorted values, interpolated linearly."""
    place = share * (count - 1)
    wanted = int(place) + 1  # look for a pivot with exactly this many values at or below it
    left, right, at_left, at_right, step = np.int64(_key(low)) - 1, np.int64(_key(high)), 0, count, 0
    while at_right != wanted and right - left > 1:
        # Guess as if the values were evenly spread; every fourth step halves the keys, which bounds the search.
        guess = min(max(F32(wanted - at_left) / F32(at_right - at_left), F32(0.15)), F32(0.85))
        pivot = _key(_value(left) + guess * (_value(right) - _value(left))) if step % 4 < 3 else (left + right) // 2
        pivot, step = min(max(pivot, left + 1), right - 1), step + 1
        found = _count(keys, I32(pivot))
        left, at_left, right, at_right = (
            (pivot, found, right, at_right) if found < wanted else (left, at_left, pivot, found)
        )
    if at_right != wanted or wanted == count:  # the rank lies among equal values
        return _value(right)
    # Unsigned distances from the pivot wrap round for keys on its other side, so their minima are its neighbours.
    down = up = U32(2**32 - 1)
    for i in range(len(keys)):
        down, up = min(down, U32(right - keys[i])), min(up, U32(keys[i] - right - 1))
    under, over = _value(right - np.int64(down)), _value(right + 1 + np.int64(up))
    return under + (place - int(place)) * (np.float64(over) - under)
