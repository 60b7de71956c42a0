"""Who speaks in each clip, when the turns are known."""

import collections
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .changes import SHORTEST
from .speakers import NOTICEABLE

_COVERED = 0.25  # the share of a piece that turns must cover for it to be named; the rest may be pauses

_Run = tuple[int, int, frozenset[str]]  # start, end, and who speaks throughout


@dataclass(frozen=True)
class NamedTurn:
    """Samples `start` to `end`, who speaks most in them, and whether others have a noticeable share."""

    start: int
    end: int
    speaker: str | None
    several: bool


def turns_from(
    spans: Sequence[tuple[int, int]], given: Sequence[tuple[int, int, str]], *, cut: bool = True
) -> list[NamedTurn]:
    """A turn for each span, from turns (start, end, speaker) in samples that may overlap and come in any order.

    With `cut`, a span is divided wherever the set of speakers changes, but no cut leaves less than a second.
    """
    ordered = sorted(turn for turn in given if turn[0] < turn[1])
    starts, ends = np.array([turn[:2] for turn in ordered], np.int64).reshape(-1, 2).T.copy()
    turns = []
    for start, end in spans:
        runs = _runs(start, end, [ordered[i] for i in np.flatnonzero((starts < end) & (ends > start))])
        edges = _cuts(runs) if cut and runs else [start, end]
        turns += [_named(first, last, runs) for first, last in itertools.pairwise(edges)]
    return turns


def _runs(start: int, end: int, given: Sequence[tuple[int, int, str]]) -> list[_Run]:
    changes: dict[int, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for first, last, speaker in given:
        changes[max(first, start)][speaker] += 1
        changes[min(last, end)][speaker] -= 1
    runs, speaking = [], collections.Counter[str]()
    for first, last in itertools.pairwise(sorted({start, end, *changes})):
        speaking += changes[first]
        runs.append((first, last, frozenset(speaking)))
    return _united(runs)


def _united(runs: Sequence[_Run]) -> list[_Run]:
    groups = (list(group) for _, group in itertools.groupby(runs, lambda run: run[2]))
    return [(group[0][0], group[-1][1], group[0][2]) for group in groups]


def _cuts(runs: list[_Run]) -> list[int]:
    """Runs that are too short are shared between their neighbours: pauses first, and the shortest first."""
    while len(runs) > 1:
        short = [(bool(who), end - start, i) for i, (start, end, who) in enumerate(runs) if end - start < SHORTEST]
        if not short:
            break
        i = min(short)[2]
        start, end, _ = runs[i]
        middle = start if i == 0 else end if i == len(runs) - 1 else (start + end) // 2
        before = [(first, middle, who) for first, _, who in runs[:i][-1:]]
        after = [(middle, last, who) for _, last, who in runs[i + 1 : i + 2]]
        runs = _united(runs[:i][:-1] + before + after + runs[i + 2 :])
    return [runs[0][0], *(end for _, end, _ in runs)]


def _named(start: int, end: int, runs: Sequence[_Run]) -> NamedTurn:
    heard = [(length, who) for first, last, who in runs if who and (length := min(last, end) - max(first, start)) > 0]
    spoken, each = sum(length for length, _ in heard), collections.Counter[str]()
    if spoken <= _COVERED * (end - start):
        return NamedTurn(start, end, None, False)
    for length, who in heard:
        each.update(dict.fromkeys(sorted(who), length))
    speaker = each.most_common(1)[0][0]
    others = sum(length for length, who in heard if who != {speaker})
    return NamedTurn(start, end, speaker, others > NOTICEABLE * spoken)
