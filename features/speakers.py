"""Who speaks in each clip of one recording, guessed from the sound."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..corpus.audio import RATE, Samples
from .changes import Piece, pieces_of
from .clustering import cluster
from .cutting import LONGEST
from .embedding import Embedder
from .frames import F32
from .jit import Matrix
from .timbre import timbre_of, variation, whitening

NOTICEABLE = 0.1  # the share of a clip that other voices may take without marking it
_LONE = 10 * RATE  # samples; a recording's only span is taken for one voice, unheard, up to this length
_SECTION = 300 * RATE  # samples whose frames are held at once


@dataclass(frozen=True)
class Turn:
    """Samples `start` to `end`, and their `voice`: a cluster of the recording, numbered by first appearance.

    `confidence` is the chance that this is the cluster's main speaker. `several`: it seems to hold other voices too.
    """

    start: int
    end: int
    voice: int
    confidence: float
    several: bool


@dataclass(frozen=True, slots=True)
class _Found:
    """A piece of span number `span`, whose `start` counts from the recording's sample `offset`."""

    span: int
    offset: int
    piece: Piece


def find_speakers(
    samples: Samples, spans: Sequence[tuple[int, int]], *, cut: bool | Sequence[bool], embedder: Embedder | None = None
) -> list[Turn]:
    """A turn for each span, in order. With `cut`, for all or for each, a span is divided where its speaker changes.

    No cut leaves less than a second. Spans in which nothing sounds share one more voice, with no confidence.
    """
    if len(spans) == 1 and spans[0][1] - spans[0][0] <= _LONE:
        return [Turn(*spans[0], 0, 1.0, False)]
    found, covariance = _find_pieces(samples, spans)
    heard: list[list[Turn]] = [[] for _ in spans]
    if found:
        seconds = np.array([each.piece.seconds for each in found])
        if embedder:
            vectors = _embedded(samples, found, embedder)
        else:
            vectors = np.array([each.piece.mean for each in found]) @ whitening(covariance)
        for each, voice, chance in zip(found, *cluster(vectors, seconds), strict=True):
            start, end = each.offset + each.piece.start, each.offset + each.piece.end
            heard[each.span].append(Turn(start, end, int(voice), float(chance), each.piece.several))
    turns = []
    for (start, end), parts, divisible in zip(spans, heard, np.broadcast_to(cut, len(spans)), strict=True):
        runs = [list(run) for _, run in itertools.groupby(parts, lambda part: part.voice)] if divisible else []
        edges = itertools.pairwise([start, *(run[0].start for run in runs[1:]), end])
        turns += [_joined(*edge, run) for edge, run in zip(edges, runs or [parts], strict=True)]
    numbers = {voice: number for number, voice in enumerate(dict.fromkeys(turn.voice for turn in turns))}
    return [Turn(turn.start, turn.end, numbers[turn.voice], turn.confidence, turn.several) for turn in turns]


def _sections(spans: Sequence[tuple[int, int]]) -> Iterator[list[tuple[int, int, int]]]:
    """Windows (span's number, start, end) no longer than a clip, in groups of about equal length."""
    windows = []
    for number, (start, end) in enumerate(spans):
        count = max(1, -((start - end) // LONGEST))
        edges = (start + (end - start) * i // count for i in range(count + 1))
        windows += [(number, *window) for window in itertools.pairwise(edges)]
    before = np.cumsum([0, *(end - start for _, start, end in windows)])
    groups = before[:-1] * (before[-1] // _SECTION + 1) // (before[-1] + 1)
    for _, members in itertools.groupby(range(len(windows)), groups.__getitem__):
        yield [windows[i] for i in members]


def _find_pieces(samples: Samples, spans: Sequence[tuple[int, int]]) -> tuple[list[_Found], np.ndarray]:
    """The pieces that sound, and the variation of timbre over the whole recording."""
    found, covariance, frames = [], np.zeros(()), 0
    for section in _sections(spans):
        timbres = {(span, start): timbre_of(samples[start:end]) for span, start, end in section}
        if timbres := {place: timbre for place, timbre in timbres.items() if len(timbre.centres)}:
            local, count = variation(list(timbres.values())), sum(len(timbre.centres) for timbre in timbres.values())
            for place, pieces in zip(timbres, pieces_of(list(timbres.values()), whitening(local)), strict=True):
                found += [_Found(*place, piece) for piece in pieces]
            covariance, frames = covariance + count * local, frames + count
    return found, covariance / max(frames, 1)


def _embedded(samples: Samples, found: Sequence[_Found], embedder: Embedder) -> Matrix:
    """Each piece's mean over its two halves. How far halves lie apart sets the scale, whatever the model."""
    vectors, strays = [], []
    for each in found:
        sound = samples[each.offset + each.piece.start : each.offset + each.piece.end]
        first, second = map(embedder.embed, np.array_split(sound, 2))
        vectors.append((first + second) / 2)
        strays.append(np.sum((first - second) ** 2) * each.piece.seconds / 4)
    matrix = np.array(vectors)
    matrix /= F32(np.sqrt(np.median(strays) + 1e-12))
    return matrix


def _joined(start: int, end: int, parts: Sequence[Turn]) -> Turn:
    """One turn, in the voice that has most of `parts`."""
    if not parts:
        return Turn(start, end, -1, 0.0, False)
    lengths: dict[int, int] = {}
    for part in parts:
        lengths[part.voice] = lengths.get(part.voice, 0) + part.end - part.start
    voice = max(lengths, key=lengths.__getitem__)
    own = [(part.end - part.start, part) for part in parts if part.voice == voice]
    confidence = sum(length * part.confidence for length, part in own) / lengths[voice]
    alone = sum(length for length, part in own if not part.several)
    return Turn(start, end, voice, confidence, alone < (1 - NOTICEABLE) * sum(lengths.values()))
