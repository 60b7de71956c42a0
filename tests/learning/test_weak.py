import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from voxmine.learning.ballots import Ballots, credible, fit_agreement, prior_strengths
from voxmine.learning.clusters import clusters_of
from voxmine.learning.screening import Screen, merged


def ballots_of(table, classes=3, *, authors=None, groups=None, units=None):
    """From [row, voter] outcomes, -1 for none."""
    (row, voter), (rows, voters) = np.nonzero(table >= 0), table.shape
    units, groups = (np.arange(rows) if given is None else given for given in (units, groups))
    authors, ones = np.arange(voters) if authors is None else np.array(authors), np.ones(len(row))
    names = tuple("abcdef"[:classes])
    return Ballots(
        row, voter, table[row, voter], ones, ones, units[row], groups, names, authors, np.zeros(voters, bool)
    )


def simulated(accuracies, rows=600):
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=rows)
    wrong = (rng.random((rows, len(accuracies))) > accuracies) * rng.integers(1, 3, (rows, len(accuracies)))
    return truth, (truth[:, None] + wrong) % 3


def evidence(ballots):
    return ballots.evidence(fit_agreement(ballots, np.zeros((len(ballots.groups), len(ballots.names))), 0)[0])


def accuracy(strengths):
    return np.exp(strengths) / (np.exp(strengths) + 2)


def test_agreement_finds_each_rules_accuracy_and_beats_majority_vote():
    true = np.array([0.92, 0.7, 0.5, 0.45, 0.34])
    truth, table = simulated(true, 1500)
    ballots = ballots_of(table)
    assert accuracy(fit_agreement(ballots, np.zeros((1500, 3)), 0)[0]) == pytest.approx(true, abs=0.08)
    majority = np.mean(ballots.tally(ballots.share).argmax(axis=1) == truth)
    assert np.mean(evidence(ballots).argmax(axis=1) == truth) > majority + 0.08


@pytest.mark.parametrize("true", [0.55, 0.75, 0.95])
def test_the_voice_shows_a_single_rules_accuracy(true):
    truth, table = simulated([true])
    scores = np.eye(3)[truth] + 0.35 * np.random.default_rng(1).standard_normal((600, 3))
    assert accuracy(fit_agreement(ballots_of(table), scores, 1)[0][0]) == pytest.approx(true, abs=0.06)


@example(640)
@given(st.integers(0, 10_000))
def test_unanimity_wins_and_no_order_decides(seed):
    rng = np.random.default_rng(seed)
    table = rng.integers(-1, 3, (12, 3))
    table[0] = [2, -1, 2]
    rows, classes = rng.permutation(12), rng.permutation(3)
    plain, mixed = evidence(ballots_of(table)), evidence(ballots_of(np.r_[classes, -1][table][rows, ::-1]))
    assert plain[0].argmax() == 2
    assert mixed[:, classes] == pytest.approx(plain[rows], abs=0.005)


def test_rules_with_one_author_neither_confirm_each_other_nor_add_up():
    table = simulated([0.5])[1]
    assert evidence(ballots_of(np.tile(table, 3), authors=[0, 0, 0])) == pytest.approx(
        evidence(ballots_of(table)), abs=0.05
    )


def test_a_recordings_clips_are_one_observation_and_a_habit_a_few():
    table, same = np.zeros((500, 1), int), np.zeros(500, int)
    totals = [
        ballots_of(table, **ties).weights().sum() for ties in ({}, {"groups": same}, {"groups": same, "units": same})
    ]
    assert totals == pytest.approx([500, 3.3, 1], abs=0.1)


def test_a_majority_counts_for_more_unless_it_is_of_guesses():
    def strength(*times):
        row, outcome = np.divmod(np.arange(40), 2)
        counts, zeros = np.tile(times, 20), np.zeros(40, int)
        share = np.exp(counts) / np.exp(times).sum()
        ballots = Ballots(row, zeros, outcome, share, counts, row, np.arange(20), ("a", "b"), zeros[:1], zeros[:1] > 0)
        return prior_strengths(ballots.only(counts > 0), 1)[0]

    assert strength(15, 5) > strength(20, 0) == pytest.approx(strength(1, 0), abs=0.05)
    assert strength(11, 9) < 0.3


def test_answers_discredit_only_the_rule_that_guesses():
    truth, table = simulated([0.75, 0.33])
    answered = np.arange(600) < 40
    chances = np.where(answered[:, None], np.eye(3)[truth], 1 / 3)
    assert credible(ballots_of(table), chances, answered).tolist() == [True, False]


def screened(seed, planted=0.0):
    """Uploaders with a sound and habits of their own, each with a series that has its own sound and tags."""
    rng = np.random.default_rng(seed)
    uploaders = np.repeat(np.arange(24), 12)
    series = 2 * uploaders + (np.arange(288) % 12 < 4)
    terms = np.vstack([(rng.random((20, 24)) < 0.3)[:, uploaders], (rng.random((20, 48)) < 0.3)[:, series]])
    terms = np.vstack([terms[:1], rng.random((20, 288)) < 0.2, terms[1:]])
    voices = rng.normal(size=(24, 10))[uploaders] + rng.normal(size=(48, 10))[series] + rng.normal(size=(288, 10))
    voices[:, :2] += planted * terms[:2].T * [3, 1]
    return Screen(voices, uploaders).test(terms, rng)


def test_terms_are_found_within_and_between_uploaders_and_habits_are_not():
    found = screened(0, planted=2.5)
    assert (np.flatnonzero(found.p <= 0.02).tolist(), found.within[:2].tolist()) == ([0, 1], [False, True])
    assert sum(screened(seed).p.min() <= 0.1 for seed in range(30)) <= 6


def test_terms_that_come_together_are_merged():
    one, other = np.random.default_rng(0).random((2, 100)) < 0.3
    assert merged(["rant", "calm", "tirade"], np.array([one, other, one])) == [[0, 2], [1]]


@pytest.mark.parametrize("count", [1, 3])
def test_the_mixture_finds_the_number_of_clusters(count):
    rng = np.random.default_rng(0)
    truth = np.arange(300) % count
    clusters = clusters_of(8 * np.eye(20)[truth] + rng.normal(size=(300, 20)), 0)
    assert sorted(np.unique(truth[rows]).tolist() for rows in clusters) == [[n] for n in range(count) if count > 1]
