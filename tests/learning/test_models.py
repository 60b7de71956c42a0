"""Learning on made-up features whose structure is known."""

import itertools

import numpy as np
import pytest

from voxmine.corpus.attributes import Attribute
from voxmine.corpus.records import from_table, to_table
from voxmine.learning.instances import Bag
from voxmine.learning.labeller import RECORDS, Labeller, Space
from voxmine.learning.loop import Learner, ask_in_rounds, next_questions
from voxmine.learning.metrics import calibration_error, ccc, uar
from voxmine.learning.model import Pool, fit_model
from voxmine.learning.process import Kernel, coefficients, precision
from voxmine.learning.selection import STRATEGIES
from voxmine.learning.space import Basis, Scale, project, within_groups
from voxmine.learning.targets import target_of

NAMES = np.array(list("abcd"), object)
CLASS = Attribute("kind", "clip", "class")


def pool_of(*sets, speakers=None):
    plain = [Scale.of(features)(features) for features in sets]
    views = plain + ([] if speakers is None else [within_groups(scores, speakers)[0] for scores in plain])
    return Pool(
        project([Basis.of(view) for view in views], views, len(sets)),
        np.arange(len(sets[0])) if speakers is None else speakers,
    )


def blobs(rng, count=600, apart=0.45, shares=None, width=30):
    classes = rng.choice(4, count, p=shares)
    return apart * rng.standard_normal((4, width))[classes] + rng.standard_normal((count, width)), NAMES[classes]


def fitted(pool, truth, count, attribute=CLASS, classes=NAMES, rows=None, **options):
    labels = {
        int(row): truth[row]
        for row in (np.random.default_rng(0).permutation(len(truth))[:count] if rows is None else rows)
    }
    rest = np.setdiff1d(np.arange(len(truth)), list(labels))
    return fit_model(pool, labels, target_of(attribute, classes, list(labels.values())), **options), rest


def learner_of(pool, attribute=CLASS, classes=NAMES, size=1):
    return Learner(attribute, classes, pool, np.full(len(pool.points), float(size)), {}, size * len(pool.points))


def spend(learners, truths, budget, strategy="coverage", target=None, seed=0):
    def ask(learner, row):
        return truths[learner.attribute.name][row]

    return [
        learner.attribute.name
        for learner in ask_in_rounds(learners, ask, budget, STRATEGIES[strategy], np.random.default_rng(seed), target)
    ]


def test_the_kernel_and_held_out_fits_are_their_formulas():
    rng = np.random.default_rng(0)
    points, targets, folds = pool_of(blobs(rng, 30)[0]).points, rng.standard_normal((30, 2)), np.arange(30) % 3
    cosines, covariance = (
        points.views[0] @ points.views[0].T,
        Kernel(np.array([[0.7, 0.2]]), 0.3)(points, points).astype(float),
    )
    assert covariance == pytest.approx(
        0.05 + 0.7 * cosines + 0.2 * (np.exp(3 * cosines) - 1 - 3 * cosines) / (np.exp(3) - 4), abs=1e-5
    )
    kept = folds != 1
    refit = np.linalg.solve(covariance[np.ix_(kept, kept)] + 0.3 * np.eye(20), targets[kept])
    assert coefficients(precision(covariance, 0.3), targets, folds)[1][kept] == pytest.approx(refit, abs=1e-4)


def test_undefined_constant_and_wild_features_are_harmless():
    features = np.column_stack(
        [np.arange(100.0), np.full(100, np.nan), np.full(100, 7.0), np.r_[1e30, np.arange(99.0)]]
    ).astype("float32")
    features[5, 0] = np.nan
    scores = Scale.of(features)(features)
    assert (np.abs(scores).max() <= 3, scores[5, 0], scores[:, 1:3].any()) == (True, 0, False)


def test_evidence_finds_the_useful_set_and_whether_speakers_should_be_standardised():
    rng, speakers = np.random.default_rng(0), np.arange(600) // 30
    features, truth = blobs(rng)
    voices = 2 * rng.standard_normal((20, 30))
    pool = pool_of(rng.standard_normal((600, 30)), features + voices[speakers], speakers=speakers)
    assert fitted(pool, truth, 120)[0].kernel.weights.sum(axis=1).argmax() == 3  # the second set, by speaker
    trait = NAMES[(voices[:, 0] > 0).astype(int)][speakers]
    fit, rest = fitted(pool, trait, 120)
    assert fit.kernel.weights.sum(axis=1).argmax() == 1
    assert np.mean(fit.guesses.values[rest] == trait[rest]) > 0.95


def test_confidence_is_calibrated_and_falls_to_chance_on_shuffled_labels():
    rng = np.random.default_rng(1)
    features, truth = blobs(rng, 1500, apart=0.3)
    fit, rest = fitted(pool_of(features), truth, 200)
    assert fit.informed
    assert calibration_error(fit.guesses.confidence[rest], fit.guesses.values[rest] == truth[rest]) < 0.08
    fit, rest = fitted(pool_of(features), rng.permutation(truth), 200)
    assert (fit.informed, fit.guesses.confidence[rest].mean() < 0.3) == (False, True)


def test_confidence_is_not_carried_over_to_speakers_without_labels():
    rng, speakers = np.random.default_rng(0), np.arange(1200) // 20
    truth = NAMES[rng.integers(4, size=60)][speakers]  # it can be told only by knowing the speaker
    pool = pool_of(2 * rng.standard_normal((60, 30))[speakers] + rng.standard_normal((1200, 30)), speakers=speakers)
    confidence = fitted(pool, truth, 0, rows=np.arange(0, 800, 4))[0].guesses.confidence
    assert (confidence[:800].mean() > 0.85, confidence[800:].mean() < 0.45) == (True, True)


def test_confidence_falls_for_points_unlike_any_labelled():
    features, truth = blobs(np.random.default_rng(0), apart=1)
    features[:5] = 4 * features[truth == "a"].mean(axis=0) + 6 * np.sign(features[:5])
    confidence = fitted(pool_of(features), truth, 0, rows=np.arange(100, 200))[0].guesses.confidence
    assert (confidence[:5].max() < 0.5, confidence[200:].mean() > 0.9) == (True, True)


def test_self_and_co_training_help_where_classes_form_clusters():
    gains = []
    for seed in range(4):
        features, truth = blobs(np.random.default_rng(seed), 800, apart=0.3, width=120)
        pool = pool_of(features[:, :60], features[:, 60:])
        (taught, rest), (plain, _) = (fitted(pool, truth, 20, teaching=teaching) for teaching in (True, False))
        assert [part.teacher for part in taught.model.expansions] == [0, 1, 2, 2]
        gains.append(
            np.mean(taught.guesses.values[rest] == truth[rest]) - np.mean(plain.guesses.values[rest] == truth[rest])
        )
    assert np.mean(gains) > 0.05


def test_a_teacher_that_misleads_is_dropped():
    rng = np.random.default_rng(0)
    target, truth = target_of(CLASS, NAMES, []), NAMES[rng.integers(4, size=200)]
    good = target.encode(truth) + 2 * rng.standard_normal((200, 4))
    slopes = target.calibrate(np.stack([good, rng.standard_normal((200, 4)) - target.encode(truth)], axis=1), truth)[:2]
    assert (slopes[0] > 0.2, slopes[1]) == (True, 0)


def test_numbers_get_intervals_that_cover_nine_in_ten():
    rng = np.random.default_rng(0)
    features = rng.standard_normal((1000, 20))
    ages = 40 + 5 * features[:, :4].sum(axis=1) + 3 * rng.standard_normal(1000)
    fit, rest = fitted(pool_of(features), ages.astype(str), 150, Attribute("age", "clip", "number", tolerance=4), ())
    guesses = fit.guesses.take(rest)
    assert ccc(ages[rest], guesses.values) > 0.85
    assert np.mean((guesses.low <= ages[rest]) & (ages[rest] <= guesses.high)) == pytest.approx(0.9, abs=0.06)
    assert guesses.confidence.mean() == pytest.approx(
        np.mean(np.abs(guesses.values.astype(float) - ages[rest]) <= 4), abs=0.08
    )


def test_tag_sets_are_guessed_whole():
    rng = np.random.default_rng(0)
    present = rng.random((600, 2)) < [0.5, 0.2]
    truth = np.array([";".join(NAMES[:2][row]) or "none" for row in present], object)
    fit, rest = fitted(
        pool_of(present @ rng.standard_normal((2, 30)) + rng.standard_normal((600, 30))),
        truth,
        120,
        Attribute("tags", "clip", "tags"),
        NAMES[:2],
    )
    assert set(fit.guesses.values) == {"none", "a", "b", "a;b"}
    assert np.mean(fit.guesses.values[rest] == truth[rest]) > 0.9


@pytest.mark.parametrize("rows", [[0], [0, 1], [0, 1, 2]])
@pytest.mark.parametrize("kind", ["class", "tags", "number"])
def test_one_label_or_one_class_gives_humble_guesses(rows, kind):
    pool = pool_of(blobs(np.random.default_rng(0), 50)[0])
    fit, rest = fitted(pool, ["1"] * 50, 0, Attribute("x", "clip", kind), ["1"], rows=rows)
    assert (set(fit.guesses.values), fit.informed, fit.guesses.confidence[rest].max() < 0.7) == ({"1"}, False, True)


def test_a_stored_model_guesses_the_same():
    features, truth = blobs(np.random.default_rng(0), 200)
    pool = pool_of(features[:, :15], features[:, 15:])
    model = fitted(pool, truth, 40)[0].model
    loaded = from_table(to_table(Labeller(Space((), ()), None, model), {}), RECORDS).alone
    for a, b in zip(*(vars(m.guess(pool.points, np.zeros(200, bool))).values() for m in (model, loaded)), strict=True):
        # A stored array is float32, where a calibration is float64.
        assert np.array_equal(a, b) if a is None or a.dtype == object else np.allclose(a, b, rtol=0, atol=1e-6)


def test_coverage_finds_rare_classes_sooner_than_chance():
    scores = {"coverage": [], "random": []}
    for (strategy, found), seed in itertools.product(scores.items(), range(3)):
        features, truth = blobs(np.random.default_rng(seed), 800, apart=0.6, shares=[0.7, 0.2, 0.07, 0.03])
        spend([learner := learner_of(pool_of(features))], {"kind": truth}, 40, strategy, seed=seed)
        assert len(learner.labels) == 40
        found.append(uar(truth, learner.fit.guesses.values))
    assert np.mean(scores["coverage"]) > np.mean(scores["random"]) + 0.05


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_strategy_offers_each_open_row_once_and_follows_its_seed(strategy):
    features, truth = blobs(np.random.default_rng(0), 60)
    learner = learner_of(pool_of(features))
    learner.labels, learner.closed = dict(enumerate(truth[:10])), {11}
    learner.refit()
    first, again = (list(learner.questions(STRATEGIES[strategy], np.random.default_rng(1))) for _ in range(2))
    assert (sorted(first), first) == ([10, *range(12, 60)], again)


def test_a_batch_is_not_spent_on_near_duplicates():
    rng = np.random.default_rng(0)
    learner = learner_of(
        pool_of(np.repeat(rng.standard_normal((8, 30)), 40, axis=0) + 0.05 * rng.standard_normal((320, 30)))
    )
    queue = list(next_questions([learner], 8, STRATEGIES["coverage"], rng, None))
    assert len({row // 40 for _, row, _ in queue}) == 8


def test_the_budget_goes_where_it_does_most():
    rng = np.random.default_rng(0)
    (hard, hard_truth), (easy, easy_truth) = blobs(rng, apart=0.3), blobs(rng, apart=2)
    learners = [learner_of(pool_of(hard)), learner_of(pool_of(easy), Attribute("easy", "clip", "class"))]
    spend(learners, {"kind": hard_truth, "easy": easy_truth}, 160)
    assert sum(len(learner.labels) for learner in learners) == 160
    assert len(learners[0].labels) > 2 * len(learners[1].labels) > 8


def test_asking_stops_at_a_target_or_when_answers_no_longer_help():
    rng = np.random.default_rng(0)
    features, truth = blobs(rng, apart=0.7)
    for answers, target, reason in (
        (truth, 0.85, "the target is reached"),
        (rng.permutation(truth), None, "answers no longer help"),
    ):
        spend([learner := learner_of(pool_of(features))], {"kind": answers}, 500, target=target)
        assert (learner.why_stop(target), len(learner.labels) < 200) == (reason, True)


def test_what_cannot_be_answered_costs_nothing():
    features, truth = blobs(np.random.default_rng(0), 200)
    spend([learner := learner_of(pool_of(features))], {"kind": np.where(np.arange(200) % 4, None, truth)}, 30)
    assert len(learner.labels) == 30
    assert all(row % 4 == 0 for row in learner.labels)


@pytest.mark.parametrize("plain_recordings", [10, 0])
def test_a_recordings_label_is_traced_to_the_clips_that_it_holds_for(plain_recordings):
    rng, recording = np.random.default_rng(0), np.arange(600) // 10
    of_recording = np.where(np.arange(60) < plain_recordings, 0, 1 + np.arange(60) % 3)
    classes = of_recording[recording] * ((rng.random(600) < 0.25) | (np.arange(600) % 10 == 0))
    learner = learner_of(
        pool_of(0.9 * rng.standard_normal((4, 30))[classes] + rng.standard_normal((600, 30))),
        Attribute("kind", "clip", "class", background="a"),
    )
    learner.labels = dict.fromkeys(range(10 * plain_recordings), "a")
    learner.bags = [
        Bag(np.flatnonzero(recording == number), NAMES[of_recording[number]]) for number in range(plain_recordings, 60)
    ]
    learner.refit(final=True)
    assert (
        np.mean(learner.fit.guesses.values == NAMES[classes]) > 0.9 > 0.5 > np.mean(classes == of_recording[recording])
    )
