"""What there is to ask people, read from the corpus: each attribute's queue, known answers and earlier answers."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ..corpus import schemas
from ..corpus.attributes import Attribute
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading
from ..corpus.recordings import Copy, copies_in
from ..corpus.store import Location
from ..learning.consensus import IMPORTED
from ..learning.panel import Listening, Panel, Rules
from .certificates import certificate_of, current_audit
from .evidence import AUDIT, Evidence, answers_spent
from .listening import test_clips

SPARE = "random"  # the reason for a question that stands in while the model's queue is empty
_SPARES, _KNOWN = 2000, 200
_RANGES = {"age": (0, 100), "height": (100, 220)}
_QUESTIONS = """
SELECT number, max(priority) AS priority, min(reason) AS reason FROM questions JOIN clips USING (clip_id)
WHERE attribute = ? AND (reason NOT LIKE 'audit/%' OR reason = ?) GROUP BY 1 ORDER BY 2 DESC, 1
"""
_CLIPS = """
SELECT number, clip_id, recording_id, start, "end", copies FROM clips SEMI JOIN wanted USING (number)
JOIN copies USING (recording_id)
"""


class Clip(NamedTuple):
    id: str
    recording: str
    start: int
    end: int
    copies: tuple[Copy, ...]

    @classmethod
    def of(cls, row: Sequence[Any]) -> "Clip":
        """From the catalogue's `clip_id`, `recording_id`, `start`, `end` and `copies`."""
        return cls._make([*row[:4], copies_in(row[4])])


class Subject(NamedTuple):
    """What a question is about, by the clip that is played for it."""

    clip: Clip
    reason: str
    priority: float


@dataclass(frozen=True)
class Topic:
    """One attribute. While its `audit` is open, no answer may change its model. An `audited` one is worth keeping."""

    attribute: Attribute
    classes: Sequence[str]
    range: tuple[float, float]
    panel: Panel
    subjects: dict[Hashable, Subject]
    audit: str | None
    audited: bool


@dataclass(frozen=True)
class Agenda:
    """`clips` are the ids of all that the corpus has, as sorted bytes."""

    topics: dict[str, Topic]
    spent: int
    clips: np.ndarray

    def has(self, clip: Clip) -> bool:
        place = self.clips.searchsorted(key := clip.id.encode())
        return bool(place < len(self.clips) and self.clips[place] == key)


@rereading
def read_agenda(
    corpus: Location, attributes: Sequence[Attribute], rules: Rules, test: int, audits: Collection[str] = ()
) -> Agenda:
    """With a `test`, it is a listening test of so many clips for each attribute.

    `audits` stay open once their questions are answered, for as long as their model is the current one.
    """
    with Catalogue(Corpus(corpus)) as catalogue:
        catalogue.offer_table("questions", "questions", schemas.QUESTIONS)
        topics = {each.key: _topic(Evidence(catalogue, each), rules, test, audits) for each in attributes}
        clips = catalogue.query("SELECT clip_id FROM clips ORDER BY 1")[0].to_numpy().astype(bytes)
        return Agenda(topics, answers_spent(catalogue), clips)


def _topic(evidence: Evidence, rules: Rules, test: int, audits: Collection[str]) -> Topic:
    attribute, catalogue, owners = evidence.attribute, evidence.catalogue, evidence.owners
    labels, cast, rng = evidence.grown().labels, evidence.cast, np.random.default_rng()
    reason = current_audit(catalogue.corpus, attribute)
    taken = np.isin(owners, owners[cast.number[cast.kind.isin(["answer", "flag"])]]) | labels.trusted | labels.tied
    queue = catalogue.query(_QUESTIONS, attribute.key, reason).to_pandas()
    audited = bool((queue.reason == reason).any()) or certificate_of(evidence)[0] is not None
    queue = queue[~taken[queue.number]]
    usable = ~catalogue.query("SELECT speechless OR several FROM clips ORDER BY number")[0].to_numpy()
    known = rng.permutation(np.flatnonzero((labels.origins == IMPORTED) & usable))[:_KNOWN]
    audit = reason if not test and (reason in audits or (queue.reason == reason).any()) else None
    if test:
        queue = pd.DataFrame({"number": test_clips(evidence, test), "priority": 0.0, "reason": "listening test"})
        cast, known = cast[cast.kind == "test"], known[:0]
    elif audit:
        queue, cast = queue[queue.reason == audit], cast[cast.reason == audit]
    else:
        free = rng.permutation(np.flatnonzero(~taken & (usable | (attribute.level == "clip"))))
        spare = free[~pd.Series(owners[free]).duplicated()][:_SPARES]
        queue = pd.concat([queue, pd.DataFrame({"number": spare, "priority": 0.0, "reason": SPARE})])
        cast = cast[cast.kind.isin(["answer", "flag", "check"]) & ~cast.reason.str.startswith(AUDIT)]
    clips = _clips(catalogue, np.r_[queue.number, cast.number, known], owners)

    panel = (Listening if test else Panel)(rules, evidence.crowd)
    subjects: dict[Hashable, Subject] = {clips[owners[n]].id: Subject(clips[n], SPARE, 0) for n in known}
    panel.known = {clips[owners[n]].id: labels.values[n] for n in known}
    for number, priority, why in queue.itertuples(index=False):
        subjects.setdefault(key := clips[owners[number]].id, Subject(clips[number], why, priority))
        panel.queue[key] = None
    for number, value, kind, voter, why in cast[["number", "value", "kind", "voter", "reason"]].itertuples(index=False):
        subjects.setdefault(key := clips[owners[number]].id, Subject(clips[number], why, 0))
        panel.record(key, voter, value if isinstance(value, str) else None, check=kind in ("check", "test"))
    return Topic(attribute, evidence.vocabulary.classes, _range(evidence), panel, subjects, audit, audited)


def _clips(catalogue: Catalogue, numbers: np.ndarray, owners: np.ndarray) -> dict[int, Clip]:
    """Those with these numbers, and their owners, whose ids are the subjects' keys."""
    numbers = numbers.astype(int)
    catalogue.offer("wanted", pa.table({"number": np.union1d(numbers, owners[numbers])}))
    return {number: Clip.of(row) for number, *row in catalogue.rows(_CLIPS)}


def _range(evidence: Evidence) -> tuple[float, float]:
    """A slider's ends. Answers never move them, or the scale would drift under the raters."""
    attribute, votes = evidence.attribute, evidence.votes
    if attribute.kind != "number" or attribute.range or attribute.key in _RANGES:
        return attribute.range or _RANGES.get(attribute.key, (0, 0))
    imported = votes.value[~votes.answer].astype(float)
    return (float(np.floor(imported.min())), float(np.ceil(imported.max()))) if imported.nunique() > 1 else (0, 10)
