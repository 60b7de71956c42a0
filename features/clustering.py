"""Grouping stretches of speech by voice, when the number of voices is unknown.

A stretch is a vector, scaled so that one second of a voice strays from that voice's mean by a length of about one.
Ward's criterion on the directions from the recording's mean orders the merges, which keeps odd stretches from forming
clusters of their own; the scale says which merges are allowed.
"""

import numpy as np

from .frames import F32
from .jit import Matrix

_ENOUGH = 4.0  # seconds; a stretch has a manner of its own, so more of it says little more about the voice
_APART, _CHANCE = 0.25, 2.2  # the squared distance between two voices is over the first, plus the second over weight
_ALIGNED = 2.0  # and more by this factor of their cosine, where they lie to the same side of the mean
_FEW = 8  # voices; more lie closer together
_BATCH = 256  # stretches that are clustered at once, with at most as many of the latest clusters
_ODDS, _DISTANCE, _PLAINNESS = 5.0, 3.2, 2.8  # the terms of a confidence's log odds

# The excess is a recording's spread over what chance gives one voice.
_ONE_VOICE = 1.5, 2.5  # below it, distances count for less; the few pieces of one clip were cut so as to differ
_UNCLEAR = 1.7  # one lively voice, or a few similar ones


def cluster(vectors: Matrix, seconds: np.ndarray, *, one_clip: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Each stretch's cluster, numbered from zero, and the chance that it is of that cluster's main speaker."""
    weights = (_ENOUGH * seconds / (_ENOUGH + seconds)).astype(F32)
    directions = vectors - weights @ vectors / weights.sum()
    squares = np.vecdot(directions, directions)
    directions /= np.sqrt(squares + F32(1e-12))[:, None]
    spread = float(np.median(squares))
    excess = spread * float(np.median(weights)) * len(weights) / max(len(weights) - 1, 1)
    spread *= min(excess / _ONE_VOICE[one_clip], 1) ** 2
    voices = _in_batches(directions, weights, spread)
    if (crowd := (voices.max() + 1) / _FEW) > 1:
        voices = _in_batches(directions, weights, spread * min(crowd, 3) ** (1 / 3))
    voices = _nearest(directions, centres_of(directions, weights, voices)[0])
    return voices, _confidence(directions, weights, voices, excess)


def centres_of(vectors: Matrix, weights: np.ndarray, voices: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """Each cluster's weighted mean, and its weight."""
    totals = np.bincount(voices, weights).astype(F32)
    sums = np.zeros((len(totals), vectors.shape[1]), F32)
    for rows in _batches(len(vectors)):
        np.add.at(sums, voices[rows], vectors[rows] * weights[rows, None].astype(F32))
    return sums / totals[:, None], totals


def _batches(count: int) -> list[slice]:
    return [slice(first, first + _BATCH) for first in range(0, count, _BATCH)]


def _renumbered(voices: np.ndarray) -> np.ndarray:
    return np.unique(voices, return_inverse=True)[1]


def _in_batches(directions: Matrix, weights: np.ndarray, spread: float) -> np.ndarray:
    """Agglomerate each batch together with the clusters so far. A cluster goes by the number of its latest stretch."""
    names, latest = np.arange(len(directions)), np.empty(0, int)
    centres, totals = directions[:0], weights[:0]
    for rows in _batches(len(directions)):
        members = np.concatenate([latest, names[rows]])
        centres, totals = np.vstack([centres, directions[rows]]), np.concatenate([totals, weights[rows]])
        last, groups = np.unique(_agglomerate(centres, totals, spread), return_inverse=True)
        names[members] = members[last][groups]
        centres, totals, latest = (part[-_BATCH:] for part in (*centres_of(centres, totals, groups), members[last]))
    while np.any(names[names] != names):
        names = names[names]
    return _renumbered(names)


def _agglomerate(centres: Matrix, weights: np.ndarray, spread: float) -> np.ndarray:
    """For each row, the last row of its cluster."""
    products, weights, names = centres @ centres.T, weights.copy(), np.arange(len(centres))
    squares, everyone, alive = products.diagonal(), names.copy(), np.ones(len(names), bool)

    def costs_of(rows: np.ndarray | int) -> np.ndarray:
        """Ward's cost of a merge with each cluster, or infinity where that is another voice."""
        distance = squares[rows] + squares - 2 * products[rows, everyone]
        cosine = products[rows, everyone] / np.sqrt(np.abs(squares[rows] * squares) + F32(1e-12))
        doubt = 1 / weights[rows] + 1 / weights
        near = spread * distance < (_APART + _CHANCE * doubt) * (1 + _ALIGNED * np.maximum(cosine, 0))
        return np.where(near & alive & (everyone != rows), distance / doubt, F32(np.inf))

    costs = costs_of(everyone[:, None])
    while costs.flat[cheapest := int(costs.argmin())] < np.inf:
        gone, kept = sorted(divmod(cheapest, len(names)))
        weights[kept] += weights[gone]
        for side in (products, products.T):
            side[kept] += (side[gone] - side[kept]) * (weights[gone] / weights[kept])
        names[names == gone], alive[gone] = kept, False
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = costs_of(kept)
    return names


def _nearest(directions: Matrix, centres: Matrix) -> np.ndarray:
    halves = np.vecdot(centres, centres) / 2
    found = [(directions[rows] @ centres.T - halves).argmax(axis=1) for rows in _batches(len(directions))]
    return _renumbered(np.concatenate(found))


def _confidence(directions: Matrix, weights: np.ndarray, voices: np.ndarray, excess: float) -> np.ndarray:
    """The odds fall with the distance from the cluster's centre and with the number of clusters.

    They rise the more plainly the recording's spread is that of one voice, or that of very different ones.
    """
    centres, count = centres_of(directions, weights, voices)[0], len(voices)
    distances = np.concatenate([np.square(directions[i] - centres[voices[i]]).sum(axis=1) for i in _batches(count)])
    odds = _ODDS - _DISTANCE * distances - np.log(len(centres)) + _PLAINNESS * abs(np.log(max(excess, 1) / _UNCLEAR))
    return np.where(np.bincount(voices)[voices] > 1, 1 / (1 + np.exp(-odds)), 1.0)
