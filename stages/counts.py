"""The counts that `status`, the dashboard and its metrics share."""

import collections
from dataclasses import dataclass
from typing import Any

from ..corpus.audio import RATE
from ..corpus.catalogue import Catalogue
from ..corpus.corpus import Corpus, rereading
from ..corpus.store import Store
from .evidence import Evidence, attributes_in_use
from .problems import Problem, extract_problems, harvest_problems
from .tallies import Tally, tally

# A recording's length is its header's until all of it has been decoded. Downloads count before they are listed.
_HOURS = f"""
WITH known AS (
    SELECT recording_id, bool_and(p.part_id NOT NULL) AS measured,
           coalesce(max(seconds) FILTER (coalesce(start, 0) = 0 AND "end" IS NULL), max(claimed_seconds)) AS seconds
    FROM entries LEFT JOIN (SELECT part_id, seconds FROM parts) p USING (part_id) WHERE current GROUP BY 1
    UNION ALL SELECT recording_id, false, max(seconds) FROM items ANTI JOIN entries USING (recording_id)
    WHERE kept NOT NULL AND source NOT IN (SELECT source FROM entries) GROUP BY 1)
SELECT coalesce(sum(seconds), 0) / 3600, coalesce(sum(seconds) FILTER (measured), 0) / 3600,
       (SELECT coalesce(sum("end" - start), 0) / {RATE} / 3600 FROM clips) FROM known
"""


@dataclass(frozen=True)
class Counts:
    """`hours` of recordings that are `harvested`, of those `measured`, and of the `speech` in their clips."""

    hours: dict[str, float]
    problems: list[Problem]
    attributes: dict[str, Tally]

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Counts":
        tallies = {each.name: tally(Evidence(catalogue, each)) for each in attributes_in_use(catalogue)}
        return cls(hours_in(catalogue), problems_in(catalogue), tallies)


def hours_in(catalogue: Catalogue) -> dict[str, float]:
    return dict(zip(("harvested", "measured", "speech"), catalogue.rows(_HOURS)[0], strict=True))


def problems_in(catalogue: Catalogue) -> list[Problem]:
    return list(dict.fromkeys(harvest_problems(catalogue) + extract_problems(catalogue)))


def by_reason(problems: list[Problem]) -> dict[str, int]:
    return dict(sorted(collections.Counter(problem.reason for problem in problems).items()))


@rereading
def plain_counts(corpus: Store) -> dict[str, Any]:
    """As plain values: `hours`, `failures` by reason, and `labels` by attribute and origin."""
    with Catalogue(Corpus(corpus)) as catalogue:
        counts = Counts.of(catalogue)
    labels = {name: each.origins | {"unlabelled": each.unlabelled} for name, each in counts.attributes.items()}
    return {"hours": counts.hours, "failures": by_reason(counts.problems), "labels": labels}
