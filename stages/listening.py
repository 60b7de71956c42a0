"""The listening test: the same clips for every rater, and their scores beside the model's."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..corpus import schemas
from ..learning.consensus import Labels
from .evidence import Evidence
from .guessing import heldout_table
from .tallies import model_facts


@dataclass(frozen=True)
class Score:
    """Of a rater, or with no name of the model: the share that was `right` of the `clips` that could be judged."""

    name: str | None
    clips: int
    right: float


def held_out(evidence: Evidence) -> pd.DataFrame:
    """For labelled clips, by `number`: the `value` and `confidence` given without their speaker's labels."""
    evidence.catalogue.offer_table("heldout", heldout_table(evidence.attribute), schemas.HELDOUT)
    sql = 'SELECT number, value, confidence, truth, "right" FROM heldout JOIN clips USING (clip_id) ORDER BY 1'
    return evidence.catalogue.query(sql).to_pandas()


def test_clips(evidence: Evidence, count: int) -> np.ndarray:
    """Those that anyone has been tested on, and then others by their hash: first those whose truth is known."""
    catalogue, cast = evidence.catalogue, evidence.cast
    order = catalogue.query("SELECT number FROM clips WHERE NOT speechless ORDER BY clip_id")[0].to_numpy()
    owners, answered = evidence.owners, cast.number[cast.kind == "answer"]
    begun = np.isin(order, cast.number[cast.kind == "test"])
    known = evidence.labels().trusted[order]
    scored = np.isin(owners[order], owners[held_out(evidence).number])
    # A clip that a rater has answered before comes last, since its label is their own.
    order = order[np.lexsort([known, ~scored, np.isin(owners[order], owners[answered]), ~begun])]
    return np.asarray(order[~pd.Series(owners[order]).duplicated()][: max(count, begun.sum())])


def scores(evidence: Evidence) -> list[Score]:
    """The truth is a clip's trusted label. Without one, it is what most of the other raters said, if anything."""
    answers = evidence.cast[evidence.cast.kind == "test"].dropna(subset="value")
    if answers.empty:
        return []
    owners, labels, numeric = evidence.owners, evidence.labels(), evidence.attribute.kind == "number"
    guesses = pd.Series(evidence.grown(Labels.empty(len(owners))).labels.values, dtype=object)
    unseen = held_out(evidence)
    guesses = (
        pd.Series(unseen.value.to_numpy(), owners[unseen.number]).reindex(owners).reset_index(drop=True).fillna(guesses)
    )
    facts = model_facts(evidence.catalogue.corpus, evidence.attribute) or {}
    tolerance = numeric and (
        evidence.attribute.tolerance or facts.get("tolerance") or answers.value.astype(float).std() / 2
    )

    def truth(number: int, others: pd.Series) -> str | None:
        if labels.trusted[number]:
            return str(labels.values[number])
        modes = [others.astype(float).median()] if numeric and len(others) else others.mode().tolist()
        return str(modes[0]) if len(modes) == 1 else None

    def agree(one: str, other: str) -> bool:
        return bool(abs(float(one) - float(other)) <= tolerance) if numeric else one.casefold() == other.casefold()

    rows = []
    for number, group in answers.groupby("number"):
        for rater, value in zip(group.voter, group.value, strict=True):
            if (true := truth(number, group.value[group.voter != rater])) is not None:
                rows.append((rater, number, agree(value, true)))
                rows += [("", number, agree(guesses[number], true))] if pd.notna(guesses[number]) else []
    by_clip = pd.DataFrame(rows, columns=["name", "clip", "right"]).groupby(["name", "clip"]).right.mean()
    found = [Score(name or None, len(right), float(right.mean())) for name, right in by_clip.groupby(level=0)]
    return sorted(found, key=lambda score: -score.right)
