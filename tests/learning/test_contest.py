import numpy as np
import pytest

from voxmine.learning import contest
from voxmine.learning.drift import shifts
from voxmine.learning.metrics import equal_error_rate

GROUPS = np.arange(400) // 10


def guesses(right, seed):
    codes, wrong = np.arange(400) % 2, np.random.default_rng(seed).random(400) > right
    return [contest.Tested(np.eye(2)[codes ^ wrong], codes.astype(float), GROUPS)]


def test_the_error_of_a_lead_is_the_spread_of_leads_between_equals():
    leads, errors = np.transpose([contest.lead(guesses(0.7, seed), guesses(0.7, 99 - seed)) for seed in range(8)])
    assert errors.mean() == pytest.approx(np.sqrt(2 * 0.7 * 0.3 / 400), rel=0.15)
    assert np.abs(leads).max() < 3 * errors.mean()
    assert contest.lead(guesses(1, 0), guesses(1, 1)) == (0, 0)


def test_the_equal_error_rate_of_two_bells_is_the_tail_at_their_middle():
    real, altered = np.random.default_rng(0).normal([[0], [2]], size=(2, 20_000))
    assert equal_error_rate(real, altered) == pytest.approx(0.1587, abs=0.005)


def test_new_speakers_of_the_same_kind_are_no_drift_but_a_shift_of_all_of_them_is():
    new, alarms = GROUPS >= 30, 0
    for rng in map(np.random.default_rng, range(30)):
        values = rng.normal(size=(40, 20))[GROUPS] + rng.normal(size=(400, 20))
        alarms += shifts(values, new, GROUPS)[0].any()
    values[new, 3] -= 5
    found, testable = shifts(values, new, GROUPS)
    assert (alarms <= 1, testable, np.flatnonzero(found).tolist(), found[3] < -1) == (True, True, [3], True)
    assert not shifts(values, GROUPS == 39, GROUPS)[1]
