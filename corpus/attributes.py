"""Attributes: what is labelled, how it is declared, and how its values are written."""

import collections
import math
import re
from collections.abc import Iterable
from typing import Annotated, Literal, get_args

import msgspec

from .errors import VoxmineError, listed, unknown

Level = Literal["clip", "speaker"]
Kind = Literal["class", "tags", "number"]

MOST_CLASSES = 1000
NO_TAGS = "none"
RESERVED = {
    *("clip_id", "recording_id", "source", "start", "end", "speaker", "split", "licence", "credit", "audio", "file"),
    *("text", "speaker_guessed", "speaker_confidence", "several_speakers", "snr", "clipping", "bandwidth"),
    *("text_origin", "altered"),
}
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "-", "?"}
_TRAITS = ("openness", "conscientiousness", "extraversion", "agreeableness", "neuroticism")
WELL_KNOWN: dict[str, tuple[Level, Kind]] = {
    **dict.fromkeys(("emotion", "sentiment", "intensity", "language", "style"), ("clip", "class")),
    **dict.fromkeys(("arousal", "valence", "dominance"), ("clip", "number")),
    **dict.fromkeys(("gender", "sex", "accent", "dialect", "age_group", "native_language"), ("speaker", "class")),
    **dict.fromkeys(("age", "height", *_TRAITS), ("speaker", "number")),
    "tags": ("clip", "tags"),
}


class Attribute(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """With no `classes`, any value is a class. With `guess` off, no model ever labels it.

    With a `background` class, any other label for a recording of several clips holds for some of them, and the rest
    are background. A number is right if it is within `tolerance`, and people choose it within `range`.
    Without `built_in_rules`, only the user's vote.
    """

    name: str
    level: Level
    kind: Kind
    classes: tuple[str, ...] = ()
    guess: bool = True
    background: str | None = None
    tolerance: Annotated[float, msgspec.Meta(gt=0)] | None = None
    built_in_rules: bool = True
    range: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w-]{0,63}", self.name) or column_key(self.name) in RESERVED:
            raise VoxmineError(
                f"{self.name!r} cannot name an attribute. Use letters, digits, _ and -, and none of: "
                f"{listed(sorted(RESERVED), 20)}."
            )
        if self.range and not (self.kind == "number" and -1e15 < self.range[0] < self.range[1] < 1e15):
            raise VoxmineError(
                f"The range of {self.name} must be of a number, and rise, as in {self.name}:clip:number:1,5."
            )
        if self.background and (self.kind != "class" or self.background not in (self.classes or [self.background])):
            raise VoxmineError(f"The background {self.background!r} is not a class of {self.name}. Spell it as one.")

    @property
    def key(self) -> str:
        return column_key(self.name)


def column_key(header: str) -> str:
    """What two spellings of one column name have in common."""
    return re.sub(r"[\s_-]+", "_", header.strip().casefold())


def declare(text: str, known: Iterable[Attribute] = ()) -> Attribute:
    """From `NAME[:LEVEL[:KIND[:CLASS,CLASS or LOW,HIGH]]]`. The rest comes from a known or well-known one."""
    name, *parts = (part.strip() for part in text.split(":", 3))
    earlier = next((attribute for attribute in known if attribute.key == column_key(name)), None)
    if earlier is None:
        if column_key(name) not in WELL_KNOWN and not parts:
            raise VoxmineError(
                f"Attribute {name!r} is not a well-known one ({listed(WELL_KNOWN, 30)}). Give its level, clip or "
                f"speaker, and its kind, class, tags or number, as in --attribute {name}:speaker:class."
            )
        earlier = Attribute(name, *WELL_KNOWN.get(column_key(name), ("clip", "class")))
    changes: dict[str, object] = dict(zip(("level", "kind"), map(str.lower, parts), strict=False))
    for field, choices in (("level", get_args(Level)), ("kind", get_args(Kind))):
        if changes.get(field, choices[0]) not in choices:
            raise unknown(f"{field} of attribute {name!r}:", str(changes[field]), choices)
    if len(parts) == 3 and changes["kind"] == "number":
        if not (ends := re.fullmatch(r"(-?\d+(?:\.\d+)?), *(-?\d+(?:\.\d+)?)", parts[2])):
            raise VoxmineError(f"{parts[2]!r} is no range of {name}. Write it as in {name}:clip:number:1,5.")
        changes["range"] = float(ends[1]), float(ends[2])
    elif len(parts) == 3:
        changes["classes"] = tuple(dict.fromkeys(filter(None, map(str.strip, parts[2].split(",")))))
    return msgspec.structs.replace(earlier, **changes)


def is_blank(text: str) -> bool:
    return text.casefold() in _BLANKS


def parse_number(text: str) -> float:
    """A decimal point or comma. Raises ValueError, saying why, for anything else."""
    plain = text.strip().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+", plain):
        raise ValueError(f"{text!r} could have a decimal comma or a thousands separator. Write it with a point")
    try:
        number = float(plain.replace(",", "."))
    except ValueError:
        number = math.nan
    if not abs(number) < 1e15:
        raise ValueError(f"{text!r} is not a number. Correct it")
    return number


class Vocabulary:
    """Gives each value of an attribute one spelling: the declared one, or else the commonest of those `seen`."""

    def __init__(self, attribute: Attribute, seen: Iterable[str] = ()) -> None:
        self.attribute = attribute
        self._spellings = {name.casefold(): name for name in filter(None, (*attribute.classes, attribute.background))}
        if attribute.kind != "number" and not attribute.classes:
            counts = collections.Counter[str]()
            for text, count in collections.Counter(seen).items():
                counts.update(dict.fromkeys(self._words(text), count))
            for word in sorted(counts, key=lambda word: (-counts[word], word.swapcase())):
                self._spellings.setdefault(word.casefold(), word)
        if len(self._spellings) > MOST_CLASSES:
            raise VoxmineError(
                f"Attribute {attribute.name!r} has {len(self._spellings):,} different values, and the limit is "
                f"{MOST_CLASSES:,}. If they are numbers, declare {attribute.name}:{attribute.level}:number."
            )

    @property
    def classes(self) -> tuple[str, ...]:
        return self.attribute.classes or tuple(sorted(self._spellings.values(), key=str.casefold))

    def extended(self, values: Iterable[str]) -> "Vocabulary":
        """With classes for any new ones among `values`. Spellings that are settled stay."""
        wider = Vocabulary(self.attribute, values)
        wider._spellings |= self._spellings
        return wider

    def _blank(self, text: str) -> bool:
        return is_blank(text) and text.casefold() not in self._spellings

    def _words(self, text: str) -> list[str]:
        if self.attribute.kind == "class":
            return [] if self._blank(text.strip()) else [text.strip()]
        words = map(str.strip, re.split(r"[;,|\n]", text))
        return [word for word in words if not self._blank(word) and word.casefold() != NO_TAGS]

    def value(self, text: str | None, where: str) -> str | None:
        """The one way to write `text`, or None if it is blank. A tag set is its tags joined by semicolons."""
        name, level = self.attribute.name, self.attribute.level
        if text is None or self._blank(text.strip()):
            return None
        if self.attribute.kind == "number":
            try:
                return repr(parse_number(text))
            except ValueError as error:
                raise VoxmineError(f"{where}: {name} {error}, or declare {name}:{level}:class.") from None
        words = self._words(text)
        for word in words:
            if word.casefold() not in self._spellings:
                raise VoxmineError(
                    f"{where}: {word!r} is not a class of {name} ({listed(self.classes, 20)}). "
                    "Correct it, or add it to the attribute's classes."
                )
        return ";".join(sorted({self._spellings[word.casefold()] for word in words})) or NO_TAGS


def tags_in(value: str) -> list[str]:
    return [] if value == NO_TAGS else value.split(";")
