"""Whether one way of labelling beats another on the same held-out clips, by more than chance would have it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .decoding import Calibrated, Context
from .metrics import ccc, uar
from .model import skill_of
from .targets import Classes, Target

_RESAMPLES = 400
_MANY = 8  # groups that are enough to be drawn again whole; of fewer, single labels are


@dataclass(frozen=True)
class Tested:
    """One target's held-out `scores` [label, column], with each label's true code and group. A speaker's is one."""

    scores: np.ndarray
    codes: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, codes: np.ndarray, groups: np.ndarray, context: Context) -> "Tested":
        """A clip that could not be scored counts as a blind guess."""
        rows = np.flatnonzero(~np.isnan(codes))
        own = context.take(rows)
        firsts = np.unique(own.owners, return_index=True)[1]
        return cls(own.pooled(np.nan_to_num(scores[rows]))[0][firsts], codes[rows[firsts]], groups[rows[firsts]])

    def figure(self, weights: np.ndarray | None = None) -> float:
        """The UAR, or for a number the CCC."""
        if weights is not None and not weights.any():
            weights = None
        if self.scores.shape[1] == 1:
            return ccc(self.codes, self.scores[:, 0], weights)
        return uar(self.codes, self.scores.argmax(axis=1), weights)

    @property
    def skill(self) -> float:
        width = self.scores.shape[1]
        return skill_of(self.scores, np.eye(width)[self.codes.astype(int)] if width > 1 else self.codes[:, None])


def mean_figure(targets: Sequence[Tested]) -> float:
    return float(np.mean([target.figure() for target in targets]))


def lead(challenger: Sequence[Tested], champion: Sequence[Tested]) -> tuple[float, float]:
    """In the mean figure over the targets; and its standard error, by a paired bootstrap."""
    rng, groups = np.random.default_rng(0), np.unique(np.concatenate([target.groups for target in champion]))
    leads = np.zeros(_RESAMPLES)
    for draw, counts in enumerate(rng.poisson(1, (_RESAMPLES, len(groups)))):
        for one, other in zip(challenger, champion, strict=True):
            whole = counts[groups.searchsorted(one.groups)]
            weights = whole if len(groups) >= _MANY else rng.poisson(1, len(whole))
            leads[draw] += (one.figure(weights) - other.figure(weights)) / len(champion)
    return mean_figure(challenger) - mean_figure(champion), float(leads.std())


def surety(target: Target, scores: np.ndarray, values: Sequence[str]) -> np.ndarray:
    """For each held-out clip, the logarithm of the calibrated chance of its true value, over that of a blind guess."""
    if isinstance(target, Classes):
        alone, truth = Context.alone(len(scores)), target.indicators(values)
        chances = Calibrated.of(target, scores, values, alone, None).guess(scores, alone).chances
        return np.asarray(np.log(np.sum(chances * truth, axis=1) / (truth @ truth.mean(axis=0))))
    truth = target.encode(values)
    errors = truth - scores * np.maximum(np.vecdot(scores.T, truth.T) / (np.vecdot(scores.T, scores.T) + 1e-9), 0)
    blind, told = (np.log(each.var(axis=0) + 1e-6) + each**2 / (each.var(axis=0) + 1e-6) for each in (truth, errors))
    return np.asarray((blind - told).mean(axis=1) / 2)


def mean_gain(gains: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """The mean of `gains`, and its standard error when each group's go together."""
    sums = pd.Series(gains - gains.mean()).groupby(groups).sum()
    together = np.sqrt(np.sum(sums**2) * len(sums) / max(len(sums) - 1, 1)) / len(gains)
    return float(gains.mean()), float(max(together, gains.std() / np.sqrt(len(gains))))
