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


def audit(confidence: np.ndarray, order: np.ndarray, precision: float, check: Callable[[int], bool | None]) -> Audit:
    """`order` is a random permutation of the labels, the same whenever the audit is resumed.

    `check(i)` says whether label `i` is right, or None if that cannot be known now, which pauses the audit.
    """
    checked, passed, slack = dict[int, bool](), None, 1 - precision
    # A threshold with hardly more labels than its audit would check is not worth testing.
    worth = (len(confidence) * SHARES >= 4 * math.log(RISK) / math.log(precision)) | (SHARES == 1)
    for threshold in dict.fromkeys(np.quantile(confidence, 1 - SHARES[worth], method="lower").tolist()):
        above = order[confidence[order] >= threshold].tolist()
        hope = float(np.clip(confidence[above].mean(), precision + slack / 2, 1 - slack / 10))
        most_right = math.ceil(round(precision * len(above), 9)) - 1  # if the claim is false
        draws: list[bool] = []
        while (stake := _stake(np.array(draws), len(above), most_right, hope)) < 1 / RISK:
            left = above[len(draws) :]
            hopeless = not left or (draws and scipy.special.bdtr(sum(draws), len(draws), precision) < _HOPELESS)
            if hopeless or (right := checked[left[0]] if left[0] in checked else check(left[0])) is None:
                queue = np.array([label for label in left if label not in checked], int)
                needed = None if hopeless else _needed(draws, stake, precision, hope, len(queue))
                return Audit(passed, checked, queue, needed)
            checked[left[0]] = right
            draws.append(right)
        passed = threshold
    return Audit(passed, checked, np.empty(0, int), 0)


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
