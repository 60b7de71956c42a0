"""How an attribute stands: its labels by origin, and what its model says of itself."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..corpus.attributes import Attribute
from ..corpus.corpus import Corpus
from ..learning.consensus import ORIGIN_NAMES, Labels
from .evidence import Evidence, guesses_table
from .sets import features_table

GROW_FIRST = "Run `voxmine grow` with some labels, and see that voxmine.toml does not say `guess = false`."


@dataclass(frozen=True)
class RuleTally:
    """`votes` counts recordings, or rows of a table. `accuracy` is an estimate, and None if the pool had no vote."""

    name: str
    votes: int
    accuracy: float | None
    heeded: bool

    def __str__(self) -> str:
        accuracy = "" if self.accuracy is None else f", estimated accuracy {self.accuracy:.2f}"
        return f"{self.name}: {self.votes:,} votes{accuracy}" + ", discredited by trusted labels" * (not self.heeded)


@dataclass(frozen=True)
class Tally:
    """`confidence` is the mean over the weak labels; `weights` is the share that the model gives each view."""

    name: str
    origins: dict[str, int]
    unlabelled: int
    confidence: float | None
    informed: bool | None
    weights: dict[str, float]
    rules: list[RuleTally]

    def of(self, labels: Labels) -> "Tally":
        """With these labels counted."""
        counts = np.bincount(labels.origins, minlength=len(ORIGIN_NAMES)).tolist()
        confidence = float(labels.confidence[labels.weak].mean()) if labels.weak.any() else None
        origins = {name: count for name, count in zip(ORIGIN_NAMES, counts, strict=True) if name and count}
        return replace(self, origins=origins, unlabelled=counts[0], confidence=confidence)

    def __str__(self) -> str:
        parts = [f"{count:,} {origin}" for origin, count in self.origins.items()]
        if self.confidence is not None:
            doubt = ", the voice no better than guessing" if self.rules else ", no better than guessing"
            parts[-1] += f" (mean confidence {self.confidence:.2f}{'' if self.informed else doubt})"
        return f"{self.name}: " + ", ".join(
            parts + [f"{self.unlabelled:,} unlabelled"] * bool(self.unlabelled or not parts)
        )


def tally(evidence: Evidence, labels: Labels | None = None) -> Tally:
    facts = model_facts(evidence.catalogue.corpus, evidence.attribute) or {}
    rules = [RuleTally(**rule) for rule in facts.get("rules", ())]
    empty = Tally(evidence.attribute.name, {}, 0, None, facts.get("informed"), facts.get("weights", {}), rules)
    return empty.of(labels or evidence.grown().labels)


def models_table(attribute: Attribute) -> str:
    return "models/" + guesses_table(attribute).partition("/")[2]


def stored_model(corpus: Corpus, attribute: Attribute) -> str | None:
    """The shard that holds an attribute's model. Its name identifies the model."""
    return next(iter(corpus.log.shards(models_table(attribute))), None) if attribute.guess else None


def is_usable(corpus: Corpus, facts: Mapping[str, Any]) -> bool:
    """Whether the corpus's features are still those that a model was made from."""
    return all(table == features_table(corpus, name) for name, table in facts["sets"].items())


def model_facts(corpus: Corpus, attribute: Attribute) -> dict[str, Any] | None:
    shard = stored_model(corpus, attribute)
    return corpus.store.read_header(shard) if shard else None
