"""Multi-instance learning: which clips a label for a whole recording holds for (after Andrews et al. 2003)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.special

from .model import Pool, fit_model
from .targets import Classes

_ROUNDS = 4


@dataclass(frozen=True)
class Bag:
    """At least one of `rows` has the class `value`; the others have the background class."""

    rows: np.ndarray
    value: str


def witnesses(
    pool: Pool, labels: Mapping[int, str], bags: Sequence[Bag], target: Classes, background: str
) -> tuple[dict[int, str], float]:
    """A class for each row of each bag, and how far to trust a model trained on those.

    Every clip starts with its bag's class. It keeps that only while a model that has not seen the bag scores it
    unlike the clips that cannot have the class. The trust is how far the bags' own classes stand out, over chance.
    """
    inferred = {int(row): bag.value for bag in bags for row in bag.rows if row not in labels}
    owners, possible = pool.speakers.copy(), np.full(len(pool.speakers), None, object)
    possible[list(labels)] = list(labels.values())
    for number, bag in enumerate(bags):
        owners[bag.rows], possible[bag.rows] = -1 - number, bag.value
    scores = np.full((len(owners), len(target.classes)), np.nan)
    for _ in range(_ROUNDS):
        taught = inferred | dict(labels)
        scores[list(taught)] = fit_model(Pool(pool.points, owners), taught, target, teaching=False).held_out
        likelihoods = {}
        for value in {bag.value for bag in bags}:
            own = scores[:, target.classes.index(value)]
            likelihoods[value] = _chances(own, possible == value, (possible != value) & ~np.isnan(own))
        for bag in bags:
            chances = likelihoods[bag.value][bag.rows]
            for row, keeps in zip(bag.rows.tolist(), (chances > 0.5) | (chances == chances.max()), strict=True):
                if row in inferred:
                    inferred[row] = bag.value if keeps else background
    plain = target.classes.index(background)
    best = [(scores[bag.rows] - scores[bag.rows, plain, None]).max(axis=0).argmax() for bag in bags]
    found = sum(target.classes[number] == bag.value for number, bag in zip(best, bags, strict=True))
    chance = 1 / max(len(target.classes) - 1, 2)
    return inferred, float(np.clip((found / (len(bags) + 1) - chance) / (1 - chance), 0, 1))


def _chances(scores: np.ndarray, candidates: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The chance that each score is a witness's: `candidates` are a mixture of those and of ones like `others`."""
    if np.count_nonzero(others) < 2:
        return np.ones(len(scores))
    z = (scores - scores[others].mean()) / (scores[others].std() + 1e-9)
    share, mean = 0.5, max(z[candidates].max() / 2, 0.1)
    for _ in range(30):
        chances = scipy.special.expit(scipy.special.logit(share) + mean * (z - mean / 2))
        weights = chances[candidates]
        share, mean = np.clip(weights.mean(), 0.01, 0.99), max(weights @ z[candidates] / (weights.sum() + 1e-9), 0.1)
    return np.asarray(chances)
