"""Whether two fingerprints, laid side by side, are of the same sound, and where."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..corpus.audio import RATE
from .fingerprints import DECIBELS, STEP, TICK, Fingerprint


def _steps(seconds: float) -> int:
    return round(seconds * RATE / STEP)


_SLACK = 8  # ticks by which a codec may move a peak
_FEWEST, _SHARE = 6, 0.4  # so many peaks of a span, and this share of them, are in both
_TOLERANCE = 2.5  # dB by which a codec may change a band
_MASKED, _NEARBY = 30.0, _steps(1)  # so many dB under a sound this near, it may change it at will
_INAUDIBLE = 50.0  # and so many under the shared sound, however far
_STEADY = _steps(2)  # the gain is taken over this much on either side
_DIFFERING, _AMONG = 3, 7  # so many steps that differ among so many end a span
_BLURRED = 2  # steps at either end of a recording, whose levels show the cut
_SHORTEST, _MOST = _steps(3), 0.8  # a span is this long, or this share of all that lies side by side


class Shared(NamedTuple):
    """Samples `start` to `end` of the copy are in the original, `shift` samples later."""

    start: int
    end: int
    shift: int


def all_shared_spans(copy: Fingerprint, original: Fingerprint, guesses: Iterable[Shared]) -> list[Shared]:
    """The spans of several guesses, as an inserted advert needs, less those that mostly repeat a longer one."""
    found = [span for guess in guesses for span in shared_spans(copy, original, guess)]
    kept: list[Shared] = []
    for span in sorted(found, key=lambda span: span.start - span.end):
        repeated = sum(max(min(span.end, other.end) - max(span.start, other.start), 0) for other in kept)
        if repeated < _MOST * (span.end - span.start):
            kept.append(span)
    return sorted(kept)


def shared_spans(copy: Fingerprint, original: Fingerprint, guess: Shared) -> list[Shared]:
    """The spans within `guess` that are shared at about its shift, which may be out by 8 ms.

    Most peaks must be in both, which other speech by the same voice fails. And no band may differ for long, which
    other speech over the same music fails.
    """
    start, end = max(guess.start, -guess.shift, 0), min(guess.end, original.length - guess.shift, copy.length)
    ours, theirs = _peaks(copy, start, end, 0), _peaks(original, start, end, guess.shift)
    twinned, lags = _twins(ours, theirs)
    if len(lags) < _FEWEST:
        return []
    shift = guess.shift + round(lags.mean() * TICK)
    steps = np.arange(-(-start // STEP), -(-end // STEP))
    our_steps, their_steps = (
        np.clip((times * TICK + STEP // 2) // STEP - steps[0], 0, len(steps) - 1) for times, _ in (ours, theirs)
    )
    common = np.bincount(our_steps[twinned], minlength=len(steps))
    peaks = np.bincount(np.concatenate([our_steps, their_steps]), minlength=len(steps)) / 2
    differs = _differences(copy.levels[steps], original.levels, steps + shift / STEP, common > 0) > _TOLERANCE
    differs[:_BLURRED] = differs[-_BLURRED:] = False
    same = _around(_around(differs, _AMONG // 2) >= _DIFFERING, _AMONG // 2) == 0
    edges = np.concatenate([[start], steps[1:] * STEP, [end]])
    return [
        Shared(int(edges[first]), int(edges[last]), shift)
        for first, last in np.flatnonzero(np.diff(same, prepend=False, append=False)).reshape(-1, 2)
        if last - first >= min(_SHORTEST, _MOST * len(steps))
        and common[first:last].sum() >= max(_FEWEST, _SHARE * peaks[first:last].sum())
    ]


Peaks = tuple[np.ndarray, np.ndarray]


def _peaks(found: Fingerprint, start: int, end: int, shift: int) -> Peaks:
    """The times, less `shift`, and the bins of the peaks that then lie between two samples."""
    first, last = found.times.searchsorted(np.array([start + shift, end + shift]) // TICK)
    return found.times[first:last].astype(np.int64) - round(shift / TICK), found.bins[first:last].astype(np.int64)


def _twins(ours: Peaks, theirs: Peaks) -> tuple[np.ndarray, np.ndarray]:
    """Which of our peaks they have too, within a bin, and by how many ticks later each of those is."""
    places = np.append(np.sort((theirs[1] << 40) + theirs[0]), 1 << 62)
    sought = (ours[1] + np.array([[-1], [0], [1]]) << 40) + ours[0]
    lags = (places[places.searchsorted(sought - _SLACK)] - sought).min(0)
    return lags <= _SLACK, lags[lags <= _SLACK]


def _differences(ours: np.ndarray, levels: np.ndarray, places: np.ndarray, common: np.ndarray) -> np.ndarray:
    """For each of our steps, the most dB by which a band lies outside their two `levels` around its place there.

    Each band's gain is taken from the steps that have a peak in `common`.
    """
    ours, earlier = ours * np.float32(DECIBELS), np.floor(places).astype(int)
    before, after = (levels.take(at, 0, mode="clip") * np.float32(DECIBELS) for at in (earlier, earlier + 1))
    theirs = before + (after - before) * np.float32(places[0] - earlier[0])
    known, every = np.flatnonzero(common), np.arange(len(ours))
    for band in range(ours.shape[1]):
        energies = [_around(10.0 ** (side[:, band] / 10) * common, _STEADY)[known] for side in (ours, theirs)]
        ours[:, band] -= np.interp(every, known, 10 * np.log10(energies[0] / energies[1]))
    loudest = np.pad(np.maximum(ours, theirs).max(1), _NEARBY)
    nearby = np.lib.stride_tricks.sliding_window_view(loudest, 2 * _NEARBY + 1).max(1)
    floor = np.maximum(nearby - _MASKED, np.median(nearby[known]) - _INAUDIBLE)[:, None]
    ours, low, high = (np.maximum(side, floor) for side in (ours, np.minimum(before, after), np.maximum(before, after)))
    return np.asarray(np.maximum(low - ours, ours - high).max(1))


def _around(values: np.ndarray, reach: int) -> np.ndarray:
    """The sum of the values within `reach` of each."""
    return np.convolve(values, np.ones(2 * reach + 1))[reach:-reach]
