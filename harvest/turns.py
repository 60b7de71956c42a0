"""Giving a listing the subtitles and speaker turns that lie beside its file, and dividing it where speakers change."""

import bisect
import functools
import itertools
import logging
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..corpus.errors import VoxmineError
from ..corpus.tables import LARGEST
from ..corpus.text import LARGEST_TEXT, read_within
from .cues import Cue, parse_rttm, parse_subtitles
from .listing import Listing

log = logging.getLogger(__name__)

SIDECARS = (".vtt", ".srt", ".rttm")
_PAUSE, _SHORTEST = 1.0, 0.5  # seconds: a longer pause ends a turn, and a shorter turn is left out
_MOST_VOICES = 20  # that are named for one span
# What diarisers and transcribers call people whom they do not know.
_PLACEHOLDER = re.compile(
    r"(speaker|spk|spkr|s|voice|person|talker|cluster|unknown|host|guest|narrator|caller|interviewe[er]|participant)?"
    r"[\s_-]*(\d{1,3}|[a-z])?",
    re.IGNORECASE,
)


def read_rttm(location: str) -> dict[str, list[Cue]]:
    """The turns in a file, or in a folder's files, by recording."""
    root = Path(location)
    paths = sorted(path for path in root.rglob("*") if path.suffix.lower() == ".rttm") if root.is_dir() else [root]
    if not paths:
        raise VoxmineError(f"{location} holds no .rttm file. Name one, or a folder of them.")
    turns: dict[str, list[Cue]] = {}
    for path in paths:
        for name, cues in _turns_in(path).items():
            turns.setdefault(name, []).extend(cues)
    return turns


def _turns_in(path: Path) -> dict[str, list[Cue]]:
    return parse_rttm(read_within(path, LARGEST, "Split it into several files."), str(path))


class Sidecars:
    """For `talk.mp3`: `talk.vtt` or `talk.srt`, perhaps with a language as in `talk.en.vtt`, and `talk.rttm`."""

    def __init__(self, rttm: Mapping[str, Sequence[Cue]]) -> None:
        self.rttm, self.matched = rttm, False
        self._beside = functools.lru_cache(maxsize=256)(_sidecars_in)
        self._read = functools.lru_cache(maxsize=64)(_read)

    def divided(self, row: Listing, *, shared_names: bool) -> Iterator[Listing]:
        """A row for each turn, or the row itself, with the cues of its span."""
        found = self._beside(row.path.parent).get(row.path.stem, {}) if row.path.is_absolute() else {}
        cues = sorted(row.cues, key=_start) if row.cues else self._read(found.get(".vtt") or found.get(".srt"))
        turns = self._named(row) if self.rttm else ()
        turns = turns or self._read(found.get(".rttm")) or _spoken_by(cues)
        if not cues and not turns:
            yield row
            return
        longest = max((cue.end - cue.start for cue in cues), default=0)
        for part in _parts(row, turns, shared_names) if turns and row.speaker is None else [row]:
            start, end = part.start or 0, part.end or float("inf")
            near = cues[bisect.bisect(cues, start - longest - 1, key=_start) : bisect.bisect(cues, end, key=_start)]
            yield replace(part, cues=[cue for cue in near if cue.end > start and cue.start < end])

    def _named(self, row: Listing) -> Sequence[Cue]:
        name = Path(row.name.partition("?")[0])
        ids = [str(name), str(name.with_suffix("")), name.name, name.stem]
        turns = next(filter(None, map(self.rttm.get, ids + [id_.replace(" ", "_") for id_ in ids])), ())
        self.matched |= bool(turns)
        return turns


def _start(cue: Cue) -> float:
    return cue.start


def _sidecars_in(folder: Path) -> dict[str, dict[str, Path]]:
    """By stem and ending. Of subtitles in several languages, none is known to be the one spoken."""
    try:
        paths = [folder / name for name in os.listdir(folder) if name.lower().endswith(SIDECARS)]  # noqa: PTH208
    except (OSError, ValueError):
        return {}
    offered: dict[tuple[str, str], list[Path]] = {}
    for path in paths:
        offered.setdefault((re.sub(r"\.[a-z]{2,3}(-\w+)*$", "", path.stem), path.suffix.lower()), []).append(path)
    found: dict[str, dict[str, Path]] = {}
    for (stem, suffix), (path, *others) in offered.items():
        if not others:
            found.setdefault(stem, {})[suffix] = path
    for path in paths:
        found.setdefault(path.stem, {})[path.suffix.lower()] = path
    return found


def _read(path: Path | None) -> list[Cue]:
    if not path:
        return []
    try:
        if path.suffix.lower() == ".rttm":
            turns = _turns_in(path)
            return turns.get(path.stem) or (turns.popitem()[1] if len(turns) == 1 else [])
        data = read_within(path, LARGEST_TEXT, "Give the subtitles of one recording.")
        return sorted(parse_subtitles(data, str(path)), key=_start)
    except VoxmineError as error:
        log.warning("%s It is left out.", error)
        return []


def _spoken_by(cues: Sequence[Cue]) -> list[Cue]:
    """A transcript names a voice when it changes. One that does not begin with a name gives no turns."""
    if not cues or not cues[0].speaker:
        return []
    return list(itertools.accumulate(cues, lambda last, cue: cue._replace(speaker=cue.speaker or last.speaker)))


def stretches(turns: Sequence[Cue]) -> list[tuple[float, float, frozenset[str]]]:
    """Spans in order and apart, each with everyone who speaks in it."""
    voiced = ((turn, name) for turn in turns for name in str(turn.speaker).split("\n"))
    edges = sorted((time, step, name) for t, name in voiced for time, step in ((t.start, 1), (t.end, -1)))
    speaking, spans = dict[str, int](), list[tuple[float, float, frozenset[str]]]()
    for (start, step, name), (end, *_) in itertools.pairwise(edges):
        speaking[name] = speaking.get(name, 0) + step
        if not speaking[name]:
            del speaking[name]
        if (names := frozenset(itertools.islice(speaking, _MOST_VOICES))) and end > start:
            joins = spans and spans[-1][2] == names and start - spans[-1][1] <= _PAUSE
            spans.append((spans.pop()[0] if joins else start, end, names))
    return spans


def _parts(row: Listing, turns: Sequence[Cue], shared_names: bool) -> Iterator[Listing]:
    for start, end, names in stretches(turns):
        start, end = max(start, row.start or 0), min(end, row.end or row.seconds or end)
        if end - start >= _SHORTEST:
            part = replace(row, start=start, end=end, text=None, several=len(names) > 1)
            name = min(names)
            if part.several:
                yield part
            elif shared_names or not _PLACEHOLDER.fullmatch(name):
                yield replace(part, speaker=name)
            else:
                yield replace(part, speaker=f"{row.name}#{name}", local=True)
