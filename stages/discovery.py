"""What `discover` found, as text and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..corpus.errors import listed


@dataclass(frozen=True)
class Example:
    """A clip to listen to. `start` and `end` are in seconds."""

    source: str
    start: float
    end: float
    clip_id: str

    def __str__(self) -> str:
        source = "".join(sign if sign.isprintable() else " " for sign in self.source)
        return f"{source}, {self.start:.1f} to {self.end:.1f} s (clip {self.clip_id})"


@dataclass(frozen=True)
class TermProposal:
    """`terms` go together, the strongest first. `p` is corrected for all that were tried; `auc` is 0.5 for guessing.

    `features` set its recordings apart, each by so many deviations. `toml` would adopt it.
    """

    terms: list[str]
    level: str
    recordings: int
    uploaders: int
    p: float
    auc: float
    features: dict[str, float]
    examples: list[Example]
    toml: str

    def __str__(self) -> str:
        head = (
            f"Term {listed(map(repr, self.terms), 5)}: {self.recordings:,} recordings of {self.uploaders:,} uploaders; "
            f"AUC {self.auc:.2f} on unseen uploaders, corrected p = {self.p:.2g}"
        )
        return _block(head, self.features, self.examples, self.toml)


@dataclass(frozen=True)
class ClusterProposal:
    """`speakers` counts the known ones. `terms` are commoner in it than elsewhere, which is no test."""

    name: str
    recordings: int
    uploaders: int
    speakers: int
    features: dict[str, float]
    terms: list[str]
    examples: list[Example]
    toml: str

    def __str__(self) -> str:
        head = f"Cluster {self.name}: {self.recordings:,} recordings of {self.uploaders:,} uploaders"
        head += f" and {self.speakers:,} known speakers" * bool(self.speakers)
        head += ", so perhaps only a voice or a microphone" * (self.uploaders < 3)
        head += f"; often with {listed(map(repr, self.terms))}" * bool(self.terms)
        return _block(head, self.features, self.examples, self.toml)


@dataclass(frozen=True)
class Discovery:
    """The counts are of the sample. `known` has, by attribute in use, the predictable terms that its rules read."""

    recordings: int
    uploaders: int
    tried: int
    terms: list[TermProposal]
    clusters: list[ClusterProposal]
    known: dict[str, list[str]]
    notes: list[str]

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        head = [
            f"{self.tried:,} terms tried on {self.recordings:,} recordings of {self.uploaders:,} uploaders: "
            f"{len(self.terms)} proposed, and {len(self.clusters)} voice clusters",
            *(f"Already in use as {name}: {listed(map(repr, terms))}" for name, terms in self.known.items()),
            *self.notes,
        ]
        return "\n\n".join(["\n".join(head), *map(str, self.terms), *map(str, self.clusters)])


def _block(head: str, features: dict[str, float], examples: Sequence[Example], toml: str) -> str:
    apart = ", ".join(f"{name} {deviations:+.1f}" for name, deviations in features.items())
    lines = [head, *[f"  Set apart, in deviations, by {apart}"] * bool(apart), "  Listen to"]
    lines += [*(f"    {example}" for example in examples), "  To adopt it, add to voxmine.toml"]
    return "\n".join(lines + [f"    {line}" for line in toml.splitlines() if line])
