"""Rules that turn metadata into weak votes, as `voxmine.toml` declares them."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from .attributes import WELL_KNOWN, Attribute, column_key, declare
from .errors import VoxmineError

TEXT_FIELDS = ("title", "description", "tags", "comments")


class Rule(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Votes for `value` where one of `words`, or else `pattern`, is found in `fields`, and `otherwise` where none is.

    With no `value`, it is what was found: the word, the pattern's first group, or with neither the whole field.
    """

    attribute: str
    value: str | int | float | None = None
    words: tuple[str, ...] = ()
    pattern: str | None = None
    fields: tuple[str, ...] = ()
    level: Literal["recording", "speaker"] = "recording"
    otherwise: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        rule = f"The rule {self.name!r}" if self.name else f"A rule for {self.attribute}"
        if self.words and self.pattern is not None:
            raise VoxmineError(f"{rule} has both words and a pattern. Make two rules of it")
        if not (self.words or self.pattern or self.fields):
            raise VoxmineError(f"{rule} looks for nothing. Give it words, a pattern, or the fields that hold the value")
        for word in self.words:
            if not any(map(str.isalnum, word)):
                raise VoxmineError(f"{rule} has the word {word!r}, with no letter or digit. Use a pattern for that")


def named_rules(rules: Iterable[Rule]) -> list[tuple[str, Rule]]:
    """Each with what messages and reports call it: its place in the file, and its name if it has one."""
    return [(f"rule {n}" + (f" ({rule.name})" if rule.name else ""), rule) for n, rule in enumerate(rules, 1)]


def with_ruled(attributes: Iterable[Attribute], rules: Iterable[Rule]) -> tuple[Attribute, ...]:
    """`attributes`, and the well-known ones that only a rule names."""
    known = {attribute.key: attribute for attribute in attributes}
    for name, rule in named_rules(rules):
        if (key := column_key(rule.attribute)) not in known:
            if key not in WELL_KNOWN:
                raise VoxmineError(
                    f"voxmine.toml: {name} is about {rule.attribute!r}, which is no attribute. Mend the name, or "
                    f"give it a level and a kind under [attributes.{key}]."
                )
            known[key] = declare(rule.attribute)
    return tuple(known.values())
