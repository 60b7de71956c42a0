"""The rules that vote on one attribute, the user's and the built-in ones, and how what they find is spelt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ..corpus.attributes import MOST_CLASSES, NO_TAGS, Attribute, column_key, is_blank, parse_number
from ..corpus.errors import VoxmineError, listed
from ..corpus.rules import TEXT_FIELDS, Rule, named_rules
from .lexicon import CODED, CONCEPTS, PATTERNS, SAME_FIELDS, concept_of

_UPLOADERS = {"title", "description", "tags", "chapters"}


@dataclass(frozen=True)
class Voter:
    """`phrases` count anywhere in a line and `labels` as a whole line; both map to values.

    With neither, it finds the matches of `pattern`, or with none whole lines, and votes for `value` or for those.
    """

    name: str
    fields: tuple[str, ...]
    phrases: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    pattern: str | None = None
    value: str | None = None
    otherwise: str | None = None
    level: str = "recording"
    built_in: bool = True

    @property
    def author(self) -> str:
        """Who wrote what it reads. Votes with one author are not independent."""
        return "uploader" if _UPLOADERS.intersection(self.fields) else self.fields[0]


class Speller:
    """Writes what a rule finds as one of the known `classes`. A new class is allowed unless they are `closed`.

    A built-in rule adds one only while it recognises all the others, since only then can it tell that it is new.
    """

    def __init__(self, attribute: Attribute, classes: Iterable[str], *, closed: bool) -> None:
        self.attribute, self.closed = attribute, closed
        self.known = {column_key(name): name for name in classes}

    def __call__(self, text: str, *, built_in: bool) -> str | None:
        text, key = " ".join(text.split()), self.attribute.key
        if self.attribute.kind == "number":
            return _number(text)
        if column_key(text) not in self.known and key in CODED:
            text = re.sub(r"^([A-Za-z]{2,3})[-_]\w+$", r"\1", text)
        if column_key(text) in self.known:
            return self.known[column_key(text)]
        concept = concept_of(key, text)
        if same := [name for name in self.known.values() if concept and concept_of(key, name) == concept]:
            return same[0] if len(same) == 1 else None
        if self.attribute.kind == "tags" and (re.search("[;,|]", text) or text.casefold() == NO_TAGS):
            return NO_TAGS if text.casefold() == NO_TAGS else None
        if self.closed or len(self.known) >= MOST_CLASSES or is_blank(text):
            return None
        if built_in and key in CONCEPTS:
            if not all(map(self._recognised, [text, *self.known.values()])):
                return None
            text = concept.names[0] if concept else text.lower()
        return self.known.setdefault(column_key(text), text)

    def _recognised(self, name: str) -> bool:
        key = self.attribute.key
        return bool(concept_of(key, name) or (key in CODED and re.fullmatch("[A-Za-z]{2,3}", name)))


def _number(text: str) -> str | None:
    found = re.findall(r"[-+]?\d+(?:[.,]\d+)*", text)
    try:
        return repr(parse_number(found[0])) if len(found) == 1 else None
    except ValueError:
        return None


def voters_of(rules: Sequence[Rule], spell: Speller) -> list[Voter]:
    """The user's first, so that their spellings hold for the built-in ones."""
    attribute = spell.attribute
    own = [_own(name, rule, spell) for name, rule in named_rules(rules) if column_key(rule.attribute) == attribute.key]
    return own + (_built_in(spell) if attribute.built_in_rules else [])


def _own(name: str, rule: Rule, spell: Speller) -> Voter:
    attribute = spell.attribute

    def checked(text: object) -> str:
        value = spell(str(text), built_in=False)
        if value is None and (attribute.classes or attribute.kind == "number"):
            wanted = "a number" if attribute.kind == "number" else f"one of {listed(attribute.classes, 20)}"
            raise VoxmineError(f"voxmine.toml: {name} votes for {text!r}, but {attribute.name} is {wanted}. Mend it.")
        return value or str(text)

    value, otherwise = (None if text is None else checked(text) for text in (rule.value, rule.otherwise))
    fields = tuple(dict.fromkeys(map(column_key, rule.fields))) or TEXT_FIELDS
    phrases = {word: value or checked(word) for word in rule.words}
    return Voter(name, fields, phrases, {}, rule.pattern, value, otherwise, rule.level, built_in=False)


def _built_in(spell: Speller) -> list[Voter]:
    key, kind = spell.attribute.key, spell.attribute.kind
    concepts = CONCEPTS.get(key, ()) if kind != "number" else ()
    known = {column_key(name): name for name in spell.known.values()}
    cues = {cue: known.get(column_key(cue), concept.names[0]) for concept in concepts for cue in concept.cues}
    # Short names such as `m` or `it`, and `other`, mean something else as a tag, unless they are the user's own.
    labels = {name: name for concept in concepts for name in concept.names if len(name) > 3 and name != "other"}
    labels |= {name: name for name in known.values()}
    pattern = PATTERNS.get(key) if kind == "number" else None
    fields = [key, *filter(None, [SAME_FIELDS.get(key)])] if key not in TEXT_FIELDS else []
    voters = [Voter(f"built-in, field {name}", (name,)) for name in fields]
    for name in TEXT_FIELDS:
        voter = Voter(f"built-in, {name}", (name,), cues, labels if name == "tags" else {}, pattern)
        voters += [voter] * bool(voter.phrases or voter.labels or pattern)
    return voters
