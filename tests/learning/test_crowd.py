import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from voxmine.learning.consensus import resolve
from voxmine.learning.crowd import alpha, fit_crowd
from voxmine.learning.panel import CHECKS, KNOWN, REPEAT, Panel, Rules


def crowd_of(rows, known=(), **options):
    return fit_crowd(pd.DataFrame(rows, columns=["subject", "rater", "value"]), dict(known), **options)


def simulated(raters, subjects=600, known=()):
    """A panel after `raters`, each a function of the true class and a generator, have answered all that it asks."""
    rng, panel = np.random.default_rng(0), Panel(Rules(), crowd_of([]), seed=0)
    panel.queue, panel.known = dict.fromkeys(range(subjects)), {subject: str(subject % 4) for subject in known}
    rows, reasons, asking = [], [], list(raters)
    while asking:
        name = asking[len(rows) % len(asking)]
        if not (question := panel.ask(name, lambda _: True)):
            asking.remove(name)
            continue
        rows.append((question[0], name, str(raters[name](question[0] % 4, rng))))
        reasons.append(question[1])
        panel.record(*rows[-1], check=question[1] in CHECKS)
        if len(rows) % 50 == 0:
            panel.crowd = crowd_of(rows, panel.known)
            panel.reconsider(panel.answers)
    return panel, rows, reasons


def careful(true, rng):
    return true if rng.random() < 0.9 else rng.integers(4)


def test_raters_who_guess_or_repeat_one_key_rank_last_and_are_asked_less():
    raters = dict.fromkeys("abcd", careful) | {"random": lambda _, rng: rng.integers(4), "one key": lambda *_: 2}
    panel, rows, _ = simulated(raters, 1500, known=range(2000, 2100))
    ranked = list(panel.crowd.raters.values())
    assert {rater.name for rater in ranked[-2:]} == {"random", "one key"}
    assert ranked[-2].trust < 0.4 < 0.8 < ranked[-3].trust
    assert max(rater.answers for rater in ranked[-2:]) < ranked[0].answers / 2
    votes = [(subject, *each) for subject, answers in panel.answers.items() for each in answers.items()]
    clips, names, values = map(np.array, zip(*votes, strict=True))
    weights = np.array([panel.crowd.trust(name) for name in names])
    labels = resolve(clips, values.astype(object), np.ones(len(votes), bool), np.arange(1500), weights=weights)
    assert (np.mean(labels.values == (np.arange(1500) % 4).astype(str)) > 0.9, len(rows) < 2.2 * 1500) == (True, True)


def test_one_rater_alone_is_asked_each_clip_once_with_a_few_checks():
    panel, rows, reasons = simulated({"a": careful}, known=range(1000, 1050))
    assert (set(reasons) - {"new"}, len(panel.answers)) == ({KNOWN, REPEAT}, 600)
    assert 610 < len(rows) < 660


def test_a_tie_asks_another_rater_and_an_agreement_does_not():
    panel = Panel(Rules(), crowd_of([]))
    for subject, values in (("tie", "xy"), ("agreed", "xx")):
        for rater, value in zip("ab", values, strict=True):
            panel.record(subject, rater, value, check=False)
    panel.crowd = crowd_of([(s, r, v) for s, answers in panel.answers.items() for r, v in answers.items()])
    panel.reconsider(panel.answers)
    assert (list(panel.doubtful), panel.ask("a", lambda _: True)) == (["tie"], None)
    panel.record("tie", "c", "y", check=False)
    assert panel.doubtful == {}


@pytest.mark.parametrize(
    ("values", "weights", "expected"),
    [("xy", [0.9, 0.8], None), ("xy", [0.9, 0.2], "x"), ("xyy", [0.9, 0.1, 0.1], "x"), ("xyy", [1, 0.7, 0.7], "y")],
)
def test_consensus_is_weighted_by_trust_and_a_near_tie_stays_unresolved(values, weights, expected):
    count = len(values)
    labels = resolve(
        np.zeros(count, int), np.array([*values], object), np.ones(count, bool), np.arange(1), weights=weights
    )
    assert (labels.values[0], labels.tied[0]) == (expected, expected is None)


def test_a_number_is_the_median_by_trust():
    values, weights = np.array(["1", "2", "4", "90", "99"], object), np.array([1, 1, 1, 0.1, 0.1])
    assert (
        resolve(np.zeros(5, int), values, np.ones(5, bool), np.arange(1), numeric=True, weights=weights).values[0]
        == "2.0"
    )


def test_alpha_is_that_of_coincidences_counted_by_hand():
    assert alpha([0, 0, 1, 1, 2, 2, 3], list("aabbabc")) == pytest.approx(1 - (2 / 6) / (18 / 30))
    assert alpha([0, 0, 1, 1], ["1", "2", "4", "4"], numeric=True) == pytest.approx(1 - (2 / 4) / (54 / 12))
    assert alpha([0, 1], list("ab")) is None


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from("abc"), st.sampled_from("123")), max_size=30), st.booleans()
)
def test_the_order_of_answers_never_changes_a_trust(rows, numeric):
    one, other = (crowd_of(each, {0: "1"}, numeric=numeric) for each in (rows, rows[::-1]))
    assert all(0 < one.trust(name) < 1 and one.trust(name) == pytest.approx(other.trust(name)) for name in "abc")
    assert 0 <= one.confidence({"a": "1", "z": "7", "b": "7"}) <= 1
