"""Certifying precision: thresholds tested from the strictest down, each by an exact sequential test.

Every label gets one place in a random order, and a threshold's audit takes the labels above it in that order. So no
answer falls outside the threshold under test, and a looser one reuses those already given. Testing stops at the
first threshold that does not pass, which holds the chance of any false claim to that of one test.

The test bets on each draw being right (ALPHA: Stark 2023). If the precision is short, the stake is a supermartingale,
and by Ville's inequality it ever reaches 20 with a chance of at most 5 %. So an audit can be resumed at any time.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.special

RISK = 0.05
SHARES = np.arange(1, 11) / 10  # of the labels, by confidence: the thresholds, in the order that they are tested
_PRIOR = 30  # audits' worth of belief in the model's own confidence; it affects the cost, never the guarantee
_HOPELESS = 0.05


@dataclass(frozen=True)
class Audit:
    """`threshold` is the loosest that passed. `queue` holds the next labels to check for the one after that.

    `needed` estimates the answers that would pass it, and is None where the audit speaks against it.
    """

    threshold: float | None
    checked: dict[int, bool]
    queue: np.ndarray
    needed: int | None


def audit(
    confidence: np.ndarray, precision: float, check: Callable[[int], bool | None], rng: np.random.Generator
) -> Audit:
    """`check(i)` says whether label `i` is right, or None if that cannot be known now, which pauses the audit."""
    order, checked, passed = rng.permutation(len(confidence)), dict[int, bool](), None
    # A threshold with hardly more labels than its audit would check is not worth testing.
    worth = (len(confidence) * SHARES >= 4 * math.log(RISK) / math.log(precision)) | (SHARES == 1)
    for threshold in dict.fromkeys(np.quantile(confidence, 1 - SHARES[worth], method="lower").tolist()):
        above = order[confidence[order] >= threshold]
        slack = 1 - precision
        hope = float(np.clip(confidence[above].mean(), precision + slack / 2, 1 - slack / 10))
        earlier = {label: right for label, right in checked.items() if confidence[label] >= threshold}
        draws: list[bool] = []
        while (
            stake := _stake(np.array(draws), len(above), _most_right(earlier, len(above), precision), hope)
        ) < 1 / RISK:
            label = int(above[len(draws)]) if len(draws) < len(above) else None
            hopeless = label is None or (draws and scipy.special.bdtr(sum(draws), len(draws), precision) < _HOPELESS)
            if hopeless or label is None or (right := checked[label] if label in checked else check(label)) is None:
                queue = np.array([label for label in above[len(draws) :].tolist() if label not in checked], int)
                needed = None if hopeless else _needed(draws, stake, precision, hope, len(queue))
                return Audit(passed, checked, queue, needed)
            checked[label] = earlier[label] = right
            draws.append(right)
        passed = threshold
    return Audit(passed, checked, np.empty(0, int), 0)


def _most_right(checked: dict[int, bool], size: int, precision: float) -> int:
    """The most right labels there can be if the claim is false: of all `size`, or of those that stay unchecked."""
    of_all = math.ceil(round(precision * size, 9))
    of_rest = sum(checked.values()) + math.ceil(round(precision * (size - len(checked)), 9))
    return max(of_all, of_rest) - 1


def _stake(draws: np.ndarray, size: int, most_right: int, hope: float) -> float:
    """What a stake of 1 has grown to after `draws`, without replacement, from `size` labels."""
    if draws.sum() > most_right:
        return math.inf
    seen, right = np.arange(len(draws)), np.cumsum(draws) - draws
    fair = (most_right - right) / (size - seen)
    if np.any(fair >= 1):
        return 0.0
    bet = np.maximum((_PRIOR * hope + right) / (_PRIOR + seen), fair + (1 - fair) / 5)
    return float(np.prod(np.where(draws, bet, 1 - bet) / np.where(draws, fair, 1 - fair)))


def _needed(draws: list[bool], stake: float, precision: float, hope: float, left: int) -> int | None:
    rate = (sum(draws) + 10 * hope) / (len(draws) + 10)
    if rate <= precision or not stake:
        return None
    growth = scipy.special.rel_entr([rate, 1 - rate], [precision, 1 - precision]).sum()
    return min(left, max(1, math.ceil(math.log(1 / RISK / stake) / growth)))
