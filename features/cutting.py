"""Where the clips of a recording lie: found from probabilities of speech, and cut at pauses."""

import numpy as np

from ..corpus.audio import RATE, Samples
from .speech import STEP, Detector

LONGEST = 20 * RATE  # samples; `auto` keeps audio up to this length whole
SURE, LIKELY, POSSIBLE = 0.9, 0.5, 0.35  # probabilities of speech


def _steps(seconds: float) -> int:
    return round(seconds * RATE / STEP)


_BREATH = _steps(0.3)  # a shorter pause never ends a clip
_SHORT, _NEAR = _steps(1.0), _steps(0.4)  # a clip this short joins a neighbour this near
_LEAST = _steps(0.4)  # of speech; less than that, alone, is a cough or a click
_REACH = _steps(0.22)  # the model stays in doubt through noise that follows speech, so likely counts only near sure
_MARGIN = _steps(0.03)  # before a clip. The model answers about this late, which is margin enough after one.
_EVIDENCE = 3  # steps: sure ones within reach, or in a short file possible ones, of which a scream may have no more


def find_clips(
    samples: Samples, detector: Detector, *, keep_short_whole: bool, threshold: float = LIKELY, longest: int = LONGEST
) -> list[tuple[int, int]]:
    """Spans of speech in samples. Those that are cut are at most `longest`."""
    if keep_short_whole and len(samples) <= LONGEST:
        possible = 0
        for probabilities in detector.probabilities(samples, at_once=_steps(0.5)):  # it stops at the first speech
            if (possible := possible + int(np.sum(probabilities > POSSIBLE))) >= _EVIDENCE:
                return [(0, len(samples))]
        return []
    return clips_from(list(detector.probabilities(samples)), len(samples), threshold, longest)


def clips_from(probabilities: list[np.ndarray], length: int, threshold: float, longest: int) -> list[tuple[int, int]]:
    """All odds are scaled so that `threshold` becomes `LIKELY`."""
    speech = np.concatenate([*probabilities, np.zeros(1)])
    scaled = speech * (1 - threshold) / (speech * (1 - threshold) + (1 - speech) * threshold)
    return [(start * STEP, min(end * STEP, length)) for start, end in cut_at_pauses(scaled, longest)]


def cut_at_pauses(probabilities: np.ndarray, longest: int = LONGEST) -> list[tuple[int, int]]:
    """Spans in steps, in order and apart."""
    sure_nearby = np.convolve(probabilities > SURE, np.ones(2 * _REACH + 1))[_REACH:-_REACH] >= _EVIDENCE
    speech = (probabilities > LIKELY) & sure_nearby
    joined: list[list[int]] = []
    for start, end in np.flatnonzero(np.diff(speech, prepend=False, append=False)).reshape(-1, 2).tolist():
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
    clips, most = [], longest // STEP - _MARGIN
    for start, end in spans:
        if np.count_nonzero(speech[start:end]) >= _LEAST:
            first = max(start - _MARGIN, 0)
            while end - start > most:
                start = _quietest(probabilities, start + most // 4, min(start + most, end - most // 4))
                clips.append((first, start))
                first = start
            clips.append((first, end))
    return clips


def _quietest(probabilities: np.ndarray, low: int, high: int) -> int:
    """The middle of the clearest pause between two steps."""
    around = np.convolve(probabilities[low - 4 : high + 4], np.hanning(11)[1:-1], "valid")
    return low + int(around.argmin())
