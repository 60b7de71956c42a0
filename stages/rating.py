"""`raters`: who has answered, how far they are trusted and agree, and how they did in the listening test."""

from dataclasses import asdict, dataclass
from typing import Any

from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading
from ..corpus.errors import counted
from ..corpus.store import Location
from ..learning.crowd import Rater
from .evidence import Evidence, attributes_in_use
from .listening import Score, scores


@dataclass(frozen=True)
class Standing:
    """On one attribute. `agreement` is Krippendorff's alpha; `unresolved` counts the clips that are left in a tie."""

    raters: list[Rater]
    agreement: float | None
    unresolved: int
    listening_test: list[Score]

    @classmethod
    def of(cls, evidence: Evidence) -> "Standing":
        crowd = evidence.crowd
        return cls(list(crowd.raters.values()), crowd.agreement, int(evidence.labels().tied.sum()), scores(evidence))

    def lines(self) -> list[str]:
        agreement = (
            "agreement not measurable yet" if self.agreement is None else f"agreement (alpha) {self.agreement:.2f}"
        )
        summary = f"{counted(len(self.raters), 'rater')}, {agreement}, {counted(self.unresolved, 'clip')} unresolved"
        lines = [summary if self.raters else "no answers outside the listening test"]
        for rater in self.raters:
            trust = (
                f"trust {rater.trust:.2f} from {rater.compared:,} compared" if rater.compared else "not yet compared"
            )
            lines.append(f"  {rater.name}: {rater.answers:,} answers, {trust}")
        lines += ["  Listening test"] * bool(self.listening_test)
        return lines + [f"    {s.name or 'the model'}: {s.right:.0%} of {s.clips:,} clips" for s in self.listening_test]


@dataclass(frozen=True)
class Raters:
    attributes: dict[str, Standing]

    def as_json(self) -> dict[str, Any]:
        return dict(asdict(self)["attributes"])

    def __str__(self) -> str:
        parts = (f"{name}: " + "\n".join(standing.lines()) for name, standing in self.attributes.items())
        return "\n".join(parts) or "Nobody has answered yet. `voxmine annotate` asks them."


@rereading
def raters(corpus: Location) -> Raters:
    with Catalogue(Corpus(corpus)) as catalogue:
        found = {each.name: Standing.of(Evidence(catalogue, each)) for each in attributes_in_use(catalogue)}
    return Raters({name: standing for name, standing in found.items() if standing.raters or standing.listening_test})
