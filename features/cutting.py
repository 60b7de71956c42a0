"""Where the clips of a recording lie: found from probabilities of speech, and cut at pauses."""

import numpy as np

from ..corpus.audio import RATE, Samples
from .speech import STEP, Detector

LONGEST = 20 * RATE  # samples; `auto` keeps audio up to this length whole
SURE, LIKELY = 0.5, 0.35  # speech starts where it is sure, and extends both ways while it is likely


def _steps(seconds: float) -> int:
    return round(seconds * RATE / STEP)


_BREATH = _steps(0.3)  # a shorter pause never ends a clip
_SHORT, _NEAR = _steps(1.0), _steps(0.8)  # a clip this short joins a neighbour this near
_LEAST = _steps(0.4)  # of speech; less than that, alone, is a cough or a click
_MARGIN = _steps(0.1)
_MOST = LONGEST // STEP - 2 * _MARGIN
_EVIDENCE = 3  # likely steps that make a short file speech: a scream may have no more


def find_clips(samples: Samples, detector: Detector, *, keep_short_whole: bool) -> list[tuple[int, int]]:
    """Spans of speech in samples, each of at most 20 s."""
    if keep_short_whole and len(samples) <= LONGEST:
        likely = 0
        for probabilities in detector.probabilities(samples, at_once=_steps(0.5)):  # it stops at the first speech
            if (likely := likely + int(np.sum(probabilities > LIKELY))) >= _EVIDENCE:
                return [(0, len(samples))]
        return []
    spans = cut_at_pauses(np.concatenate([np.empty(0, np.float32), *detector.probabilities(samples)]))
    return [(start * STEP, min(end * STEP, len(samples))) for start, end in spans]


def cut_at_pauses(probabilities: np.ndarray) -> list[tuple[int, int]]:
    """Spans in steps, in order and apart."""
    runs = np.flatnonzero(np.diff(probabilities > LIKELY, prepend=False, append=False)).reshape(-1, 2).tolist()
    joined: list[list[int]] = []
    for start, end in (run for run in runs if probabilities[run[0] : run[1]].max() > SURE):
        if joined and start - joined[-1][1] < _BREATH:
            joined[-1][1] = end
        else:
            joined.append([start, end])
    spans: list[list[int]] = []
    for start, end in joined:
        if spans and start - spans[-1][1] < _NEAR and min(end - start, spans[-1][1] - spans[-1][0]) < _SHORT:
            spans[-1][1] = end
        else:
            spans.append([start, end])
    clips = []
    for start, end in spans:
        if np.count_nonzero(probabilities[start:end] > LIKELY) >= _LEAST:
            first = max(start - _MARGIN, 0)
            while end - start > _MOST:
                start = _quietest(probabilities, start + _MOST // 4, min(start + _MOST, end - _MOST // 4))
                clips.append((first, start))
                first = start
            clips.append((first, min(end + _MARGIN, len(probabilities))))
    return clips


def _quietest(probabilities: np.ndarray, low: int, high: int) -> int:
    """The middle of the clearest pause between two steps."""
    around = np.convolve(probabilities[low - 4 : high + 4], np.hanning(11)[1:-1], "valid")
    return low + int(around.argmin())
