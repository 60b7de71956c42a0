"""What is said when, and by whom: subtitles (WebVTT, SubRip, podcast JSON) and speaker turns (RTTM)."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..corpus.attributes import parse_number
from ..corpus.errors import VoxmineError
from ..corpus.text import decode
from .items import amount, field_text, without_markup

_TIMES = re.compile(r"\s*([\d:.,]{1,16})\s*-->\s*([\d:.,]{1,16})")
# Names may hold spaces, so the times are found as the first two numbers in a row that no third follows.
_TURN = re.compile(
    r"SPEAKER (.+?) \S+ ([-+.,\d]\S*) ([-+.,\d]\S*) [^-+.,\d\s]\S* \S+ (.+?)(?: (?:<NA>|-?\d*\.\d+)){0,2}",
    re.IGNORECASE,
)
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")


class Cue(NamedTuple):
    """In seconds. A `speaker` has a line for each voice."""

    start: float
    end: float
    text: str | None = None
    speaker: str | None = None


def parse_subtitles(data: bytes, name: str) -> list[Cue]:
    text = decode(data, name)
    found = _segments(text, name) if text.lstrip().startswith("{") else _blocks(text.splitlines())
    if not (cues := [cue for cue in found if cue.end > cue.start and cue.text]):
        raise VoxmineError(f"{name} holds no timed text. Give WebVTT or SubRip.")
    return cues


def _blocks(lines: list[str]) -> Iterator[Cue]:
    """Rolling captions show each line again in the cues that follow it. It counts once."""
    shown, until = "", -1.0
    for number, times in enumerate(map(_TIMES.match, lines)):
        if times:
            following = lines[number + 1 : number + 20]
            body = list(itertools.takewhile(lambda line: line and not _TIMES.match(line), following))
            if len(body) < len(following) and following[len(body)] and body and body[-1].strip().isdecimal():
                body.pop()  # the next cue's number, after a blank line that was not quite blank
            start, end = (amount(time.replace(",", ".")) or 0 for time in times.groups())
            said = list(filter(None, (without_markup(re.sub(r"\{\\[^{}]*\}", "", line)) for line in body)))
            repeated = said[:1] == [shown] and start - until < 0.02 and (len(said) > 1 or end - start < 0.1)
            voices = sorted(set(map(without_markup, _VOICE.findall(" ".join(body)))) - {""})
            yield Cue(start, end, " ".join(said[repeated:]), "\n".join(voices) or None)
            shown, until = said[-1] if said else "", end


def _segments(text: str, name: str) -> list[Cue]:
    with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return [
            Cue(amount(s["startTime"]) or 0, amount(s["endTime"]) or 0, *map(field_text, (s["body"], s.get("speaker"))))
            for s in json.loads(text)["segments"]
        ]
    raise VoxmineError(f"{name} is not a JSON transcript with segments. Give WebVTT or SubRip.")


def parse_rttm(data: bytes, name: str) -> dict[str, list[Cue]]:
    """The turns of each recording, by its id."""
    turns: dict[str, list[Cue]] = {}
    for number, line in enumerate(decode(data, name).splitlines(), 1):
        fields = line.split()
        if fields and fields[0].upper() == "SPEAKER":
            found = _TURN.fullmatch(" ".join(fields)[:1000])
            try:
                file, start, length, speaker = found.groups() if found else ("",) * 4
                first = parse_number(start)
                turns.setdefault(file, []).append(Cue(first, first + parse_number(length), None, speaker))
            except ValueError:
                raise VoxmineError(
                    f"{name}, line {number} should read SPEAKER FILE 1 START LENGTH <NA> <NA> NAME. Mend it."
                ) from None
    if not turns:
        raise VoxmineError(f"{name} has no line that begins with SPEAKER. Give an RTTM file.")
    return turns
