"""Words of variable length: one-pass time warping (Ney 1984) cuts frames into the templates that fit them best."""

import numpy as np

from .jit import Indices, Int, Matrix, kernel

_AT_ONCE = 500  # frames; no word reaches across their ends


def align(frames: Matrix, centres: np.ndarray, states: int) -> np.ndarray:
    """Each frame's row of `centres` [word * states + state, dimension]. A word passes through all its states."""
    path = np.empty(len(frames), np.int32)
    for first in range(0, len(frames), _AT_ONCE):
        scores = frames[first : first + _AT_ONCE] @ centres.T
        scores -= np.vecdot(centres, centres) / 2
        _best_path(scores, states, path[first : first + _AT_ONCE])
    return path


def beginnings(path: np.ndarray, states: int) -> np.ndarray:
    """The frames at which a word begins."""
    return np.flatnonzero((path % states == 0) & (np.diff(path, prepend=-1) != 0))


@kernel
def _best_path(scores: Matrix, states: Int, path: Indices) -> None:
    """A state is reached from itself or the one before it, and a first state also from the best last one."""
    never = np.float32(-1e30)
    for s in range(scores.shape[1]):
        scores[0, s] += never if s % states else np.float32(0)
    for t in range(1, len(scores)):
        before, now, ended = scores[t - 1], scores[t], states - 1
        for s in range(states - 1, len(now), states):
            ended = s if before[s] > before[ended] else ended
        path[t - 1] = ended
        for first in range(0, len(now), states):
            now[first] += max(before[first], before[ended])
            for s in range(first + 1, first + states):
                now[s] += max(before[s], before[s - 1])
    state = 0
    for s in range(scores.shape[1]):
        state = s if scores[-1, s] > scores[-1, state] else state
    for t in range(len(scores) - 1, 0, -1):
        other = state - 1 if state % states else path[t - 1]
        path[t] = state
        state = other if scores[t - 1, other] > scores[t - 1, state] else state
    path[0] = state
