"""Multi-instance learning: which clips a label for a whole recording holds for (after Andrews et al. 2003)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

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

    Every clip starts with its bag's class and keeps it only while a model that has not seen the bag prefers it to
    the background. The trust is how much better than chance that model picks out the bags' own classes.
    """
    inferred = {int(row): bag.value for bag in bags for row in bag.rows if row not in labels}
    owners = pool.speakers.copy()
    for number, bag in enumerate(bags):
        owners[bag.rows] = -1 - number
    plain = target.classes.index(background)
    found = []
    for _ in range(_ROUNDS):
        taught = {**inferred, **labels}
        held_out = fit_model(Pool(pool.points, owners), taught, target, teaching=False).held_out
        scores = dict(zip(taught, held_out, strict=True))
        has_background, found = background in taught.values(), []
        for bag in bags:
            own, of_bag = target.classes.index(bag.value), np.array([scores[row] for row in bag.rows.tolist()])
            lead = of_bag[:, own] - (of_bag[:, plain] if has_background else np.median(of_bag[:, own]))
            for row, keeps in zip(bag.rows.tolist(), (lead > 0) | (lead == lead.max()), strict=True):
                if row in inferred:
                    inferred[row] = bag.value if keeps else background
            leads = (of_bag - of_bag[:, plain, None]).max(axis=0)
            found.append(leads[own] > 0 and leads.argmax() == own)
    chance = 1 / max(len(target.classes) - 1, 2)
    return inferred, float(np.clip((np.sum(found) / (len(found) + 1) - chance) / (1 - chance), 0, 1))
