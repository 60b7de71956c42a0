import numpy as np
import pytest

from voxmine.learning.audit import audit


def audited(confidence, right, precision, budget, seed):
    answers = set()

    def check(label):
        if len(answers) >= budget:
            return None
        answers.add(label)
        return bool(right[label])

    return audit(confidence, np.random.default_rng(seed).permutation(len(right)), precision, check)


@pytest.mark.parametrize("truth", ["just short everywhere", "overconfident", "calibrated", "worst at the top"])
def test_at_most_one_audit_in_twenty_certifies_a_false_claim(truth):
    false = 0
    for seed in range(200):
        rng = np.random.default_rng(seed)
        confidence = rng.uniform(0.5, 1, 1000)
        chance = {
            "just short everywhere": 0.845,
            "overconfident": confidence - 0.12,
            "calibrated": confidence,
            "worst at the top": 1.75 - confidence,
        }[truth]
        right = rng.random(1000) < chance
        threshold = audited(confidence, right, 0.85, 200, seed + 1000).threshold
        false += threshold is not None and right[confidence >= threshold].mean() < 0.85
    assert false <= 10


def test_good_labels_are_certified_and_no_answer_falls_below_the_threshold_under_test():
    rng = np.random.default_rng(0)
    confidence = rng.uniform(0.4, 1, 5000)
    result = audited(confidence, rng.random(5000) < confidence**0.5, 0.85, 200, 1)
    assert np.mean(confidence >= result.threshold) >= 0.3
    assert (
        np.mean(confidence >= confidence[list(result.checked)].min()) <= np.mean(confidence >= result.threshold) + 0.101
    )


def test_an_audit_that_runs_out_says_what_it_needs_and_can_go_on():
    confidence, right = np.linspace(0.9, 1, 3000), np.ones(3000, bool)
    paused = audited(confidence, right, 0.9, 10, 0)
    assert (paused.threshold, 15 <= paused.needed <= 30) == (None, True)
    resumed = audited(confidence, right, 0.9, 10 + paused.needed + 3, 0)
    assert resumed.threshold is not None
    assert list(resumed.checked)[:15] == [*paused.checked, *paused.queue[:5]]


def test_a_small_corpus_is_certified_without_checking_most_of_it():
    rng = np.random.default_rng(0)
    result = audited(rng.random(260), rng.random(260) < 0.95, 0.8, 200, 0)
    assert (result.needed, len(result.checked) < 100) == (0, True)


def test_a_hopeless_audit_ends_early():
    result = audited(np.linspace(0, 1, 2000), np.arange(2000) % 2 == 0, 0.9, 500, 0)
    assert (result.threshold, result.needed, len(result.checked) < 25) == (None, None, True)
