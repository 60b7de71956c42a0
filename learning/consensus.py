"""What the votes on one attribute resolve to. A person outranks a table, and a tie stays unresolved."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

NONE, HUMAN, IMPORTED, SPEAKER, GUESSED_SPEAKER, METADATA, MODEL = range(7)
ORIGIN_NAMES = np.array([None, "human", "imported", "speaker", "guessed speaker", "metadata", "model"], object)
EXPORTED_ORIGINS = np.array([name and name.split()[-1] for name in ORIGIN_NAMES], object)
TIE = 0.25  # a value must lead by this much of a fully trusted vote


@dataclass(frozen=True)
class Labels:
    """For each clip: its value or None, its origin, and the confidence. A `tied` clip has votes but no value."""

    values: np.ndarray
    origins: np.ndarray
    confidence: np.ndarray
    tied: np.ndarray

    @classmethod
    def empty(cls, size: int) -> "Labels":
        return cls(np.full(size, None, object), np.zeros(size, np.int8), np.full(size, np.nan), np.zeros(size, bool))

    def take(self, clips: np.ndarray) -> "Labels":
        return Labels(self.values[clips], self.origins[clips], self.confidence[clips], self.tied[clips])

    @property
    def weak(self) -> np.ndarray:
        return self.origins >= GUESSED_SPEAKER

    @property
    def trusted(self) -> np.ndarray:
        return (self.origins != NONE) & ~self.weak


def resolve(
    clips: np.ndarray,
    values: np.ndarray,
    answers: np.ndarray,
    owners: np.ndarray,
    *,
    numeric: bool = False,
    weights: np.ndarray | None = None,
) -> Labels:
    """Resolve votes, each a clip's number, a value, and whether it is a person's answer.

    `owners` gives for each clip what the attribute belongs to, as a number below the number of clips: the clip itself,
    or its speaker. An owner has one value: the commonest, or of numbers the median. `weights` are the votes' trust.
    """
    size = len(owners)
    codes, names = pd.factorize(values)
    votes = pd.DataFrame({"clip": clips, "owner": owners[clips], "code": codes, "answer": answers})
    votes["weight"] = 1.0 if weights is None else weights
    # Two rows of tables that disagree about one clip cancel each other, whatever the kind of attribute.
    listed = votes[~answers].drop_duplicates()
    clash = listed.duplicated("clip", keep=False)
    answered = votes[answers]
    counted = pd.concat([answered, listed[~clash & ~listed.owner.isin(answered.owner)]])

    value, share = np.full(size, None, object), np.full(size, np.nan)
    if numeric:
        medians = _medians(counted.assign(number=np.array(names, float)[counted.code]))
        value[medians.index], share[medians.index] = [repr(median) for median in medians], 1
    else:
        tally = counted.groupby(["owner", "code"]).weight.sum().reset_index().sort_values(["owner", "weight"])
        by_owner = tally.groupby("owner").weight
        total, lead = by_owner.transform("sum"), tally.weight - by_owner.shift(fill_value=0)
        # Less than one trusted vote in all leaves the rest to chance.
        top = tally.assign(share=tally.weight / total.clip(lower=1))[
            ~tally.owner.duplicated(keep="last") & (lead >= TIE)
        ]
        value[top.owner], share[top.owner] = np.asarray(names, object)[top.code], top.share

    resolved = ~np.isnan(share[owners])
    origins = np.where(resolved, SPEAKER, NONE).astype(np.int8)
    for origin, cast in ((IMPORTED, listed), (HUMAN, answered)):
        agreeing = np.asarray(names, object)[cast.code] == value[cast.owner]
        origins[cast["clip"][agreeing | (numeric and origin == HUMAN)]] = origin
    if numeric:  # a table's number that only went into a median is still the table's
        origins[counted["clip"][~counted.answer]] = IMPORTED
    return Labels(value[owners], origins, share[owners], np.isin(owners, votes.owner) & ~resolved)


def _medians(votes: pd.DataFrame) -> pd.Series:
    """Each owner's weighted median: the mean of the numbers at which half of its weight is reached, or nearly."""
    votes = votes.sort_values(["owner", "number"])
    by_owner = votes.groupby("owner").weight
    beyond = by_owner.cumsum() - by_owner.transform("sum") / 2
    return votes[(beyond > -TIE / 2) & (beyond - votes.weight < TIE / 2)].groupby("owner").number.mean()


def with_guesses(
    labels: Labels, clips: np.ndarray, values: np.ndarray, confidence: np.ndarray, owners: np.ndarray
) -> tuple[Labels, np.ndarray]:
    """Fill the clips that have no votes from a model's guesses, one guess an owner. Also says which guess each took."""
    order = np.argsort(confidence, kind="stable")
    best = np.full(len(owners), -1)
    best[owners[clips[order]]] = order
    taken = np.where((labels.origins == NONE) & ~labels.tied, best[owners], -1)
    filled = Labels(labels.values.copy(), labels.origins.copy(), labels.confidence.copy(), labels.tied)
    open_ = taken >= 0
    filled.values[open_], filled.confidence[open_] = values[taken[open_]], confidence[taken[open_]]
    filled.origins[open_] = MODEL
    return filled, taken
