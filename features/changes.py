"""Where the speaker changes within clips.

Clips are first cut wherever the mean timbre shifts, which is too often. Those pieces are clustered, and each clip is
then cut anew into the run of voices that fits it best.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..corpus.audio import RATE
from .clustering import centres_of, cluster
from .frames import F32
from .jit import Indices, Matrix, Vector, kernel
from .timbre import CEPSTRA, PER_SECOND, STRIDE, Timbre

SHORTEST = RATE  # samples of a piece
_LEAST = 0.4  # seconds of it that sound
_GRID = 4  # frames between the places where a cut is tried; every pause is tried too

# Gains are falls in squared error, of which a cut at random in one voice brings about one.
_SHIFT, _CHANGE = 1.0, 0.8  # what a cut must gain, in the first pass and in the second
_PAUSE = 0.7  # the share of that which is asked in a pause
_INTRUSION = 0.8, 0.25  # what another voice must gain in a piece to mark it: in a whole clip, and in one that was cut


@dataclass(frozen=True, eq=False)
class Piece:
    """Samples `start` to `end` of a clip, their mean cepstra, and the seconds of them that sound."""

    start: int
    end: int
    mean: Vector
    seconds: float
    several: bool


@dataclass(frozen=True, eq=False)
class _Places:
    """Where a clip may be cut, from its start to its end, and the running totals of whitened cepstra there."""

    samples: np.ndarray
    frames: np.ndarray
    sums: Matrix
    seconds: Vector
    costs: Vector


def pieces_of(timbres: Sequence[Timbre], whiten: Matrix) -> list[list[Piece]]:
    """The pieces of each clip, which cover it. Every clip must have a frame."""
    origin = np.mean([timbre.cepstra[0] for timbre in timbres], axis=0)
    clips = [_places(timbre, origin, whiten) for timbre in timbres]
    drafts = [(clip, _by_shifts(clip)) for clip in clips]
    seconds = np.concatenate([np.diff(clip.seconds[cuts]) for clip, cuts in drafts])
    vectors = np.vstack([np.diff(clip.sums[cuts], axis=0) for clip, cuts in drafts]) / seconds[:, None]
    voices = centres_of(vectors, seconds, cluster(vectors, seconds, one_clip=len(clips) == 1)[0])[0]
    return [_by_voices(timbre, clip, voices) for timbre, clip in zip(timbres, clips, strict=True)]


def _places(timbre: Timbre, origin: Vector, whiten: Matrix) -> _Places:
    samples = np.concatenate([[0], (timbre.centres[:-1] + timbre.centres[1:]) // 2, [timbre.length]])
    pause = np.concatenate([[True], timbre.centres[1:] - timbre.centres[:-1] > STRIDE, [True]])
    tried = pause.copy()
    tried[::_GRID] = True
    frames = np.flatnonzero(tried)
    sums = np.zeros((len(frames), CEPSTRA), F32)
    np.cumsum(np.add.reduceat(timbre.cepstra - origin, frames[:-1]) @ whiten / PER_SECOND, axis=0, out=sums[1:])
    costs = np.where(pause[frames], F32(_PAUSE), F32(1))
    return _Places(samples[frames], frames, sums, (frames / PER_SECOND).astype(F32), costs)


def _by_shifts(clip: _Places) -> list[int]:
    if clip.samples[-1] < 2 * SHORTEST:
        return [0, len(clip.samples) - 1]
    products = clip.sums @ clip.sums.T
    squares = products.diagonal()
    lengths = np.maximum(clip.seconds[:, None] - clip.seconds, F32(_LEAST))
    return _best_cuts(clip, (squares[:, None] + squares - 2 * products) / lengths, _SHIFT)


def _by_voices(timbre: Timbre, clip: _Places, voices: Matrix) -> list[Piece]:
    fits = 2 * voices @ clip.sums.T - np.vecdot(voices, voices)[:, None] * clip.seconds  # running, [voice, place]
    cuts = [0, len(clip.samples) - 1]
    if clip.samples[-1] >= 2 * SHORTEST:
        gains = fits[0, :, None] - fits[0]
        for fit in fits[1:]:
            np.maximum(gains, fit[:, None] - fit, out=gains)
        cuts = _best_cuts(clip, gains, _CHANGE)
    pieces = []
    for a, b in itertools.pairwise(cuts):
        cepstra = timbre.cepstra[clip.frames[a] : clip.frames[b]]
        start, end = int(clip.samples[a]), int(clip.samples[b])
        several = _intrusion(fits[:, a : b + 1]) > _INTRUSION[len(cuts) > 2]
        pieces.append(Piece(start, end, cepstra.mean(axis=0), len(cepstra) / PER_SECOND, several))
    return pieces


def _intrusion(fits: Matrix) -> float:
    """The most that any voice gains, over any stretch, on the one that best fits the whole."""
    lead = fits - fits[(fits[:, -1] - fits[:, 0]).argmax()]
    return float((lead - np.minimum.accumulate(lead, axis=1)).max())


def _best_cuts(clip: _Places, gains: Matrix, cost: float) -> list[int]:
    """The places, first and last included, that give the most gain [end, start] less the cost of each cut."""
    starts = np.minimum(
        clip.samples.searchsorted(clip.samples - SHORTEST, "right"),
        clip.seconds.searchsorted(clip.seconds - _LEAST, "right"),
    )
    came_from, cuts = np.zeros(len(gains), np.int32), [len(gains) - 1]
    _partition(gains, cost * clip.costs, starts.astype(np.int32), np.zeros(len(gains), F32), came_from)
    while cuts[-1]:
        cuts.append(int(came_from[cuts[-1]]))
    return cuts[::-1]


@kernel
def _partition(gains: Matrix, costs: Vector, starts: Indices, best: Vector, came_from: Indices) -> None:
    """`best[end] = max(best[start] + gains[end, start]) - costs[end]`, over the first `starts[end]` places."""
    for end in range(1, len(gains)):
        best[end] = -1e30
        for start in range(starts[end]):
            score = best[start] + gains[end, start] - costs[end]
            if score > best[end]:
                best[end], came_from[end] = score, start
