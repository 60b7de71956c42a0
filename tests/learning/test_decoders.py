import itertools
import weakref
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC, SVR

from voxmine.corpus.errors import VoxmineError
from voxmine.corpus.store import Store
from voxmine.learning import HMM, LSTM, SVM, Forest, load_decoder
from voxmine.learning.decoder import Training, take
from voxmine.learning.decoders import DECODERS, decoder_for
from voxmine.learning.markov import learn_transitions, smoothed
from voxmine.learning.space import Scale
from voxmine.learning.trial import Trial, try_fold

QUICK = {
    "forest": ":trees=30",
    "mlp": ":steps=100,units=32",
    "lstm": ":steps=60,units=16",
    "end-to-end": ":steps=60,units=16",
}
KINDS, SPEAKERS = np.arange(72) % 3, np.arange(72) // 6
CLASSES = np.array(["low", "mid", "high"])[KINDS]


def clips_for(takes, seed=0):
    """Of different lengths, whose level or pitch says their kind."""
    rng = np.random.default_rng(seed)
    if takes == "audio":
        times = (np.arange(rng.integers(3000, 6000)) for _ in KINDS)
        return [np.sin(t * 0.1 * 3**kind) + rng.normal(0, 0.1, len(t)) for t, kind in zip(times, KINDS, strict=True)]
    frames = [
        rng.normal([kind, -2 * kind, 0, kind == 1, 5], [0.3, 0.5, 1, 0.2, 0], (rng.integers(20, 50), 5))
        for kind in KINDS
    ]
    frames[0][0, 2] = np.nan
    return frames if takes == "frames" else np.array([each[0] for each in frames])


@pytest.fixture(scope="module", params=DECODERS)
def fitted(request):
    decoder = decoder_for(request.param + QUICK.get(request.param, ""))
    return decoder.fit(clips_for(decoder.takes), CLASSES, SPEAKERS)


def test_every_decoder_learns_and_the_same_seed_gives_the_same_result(fitted):
    fresh, again = clips_for(fitted.takes, 1), clone(fitted).fit(clips_for(fitted.takes), CLASSES, SPEAKERS)
    assert (fitted.score(fresh, CLASSES) > 0.9, fitted.classes_.tolist()) == (True, ["high", "low", "mid"])
    assert np.array_equal(fitted.decision_function(fresh), again.decision_function(fresh))
    assert fitted.decision_function(fresh[3:4]) == pytest.approx(
        fitted.decision_function(fresh)[3:4], rel=1e-3, abs=1e-4
    )
    assert len(fitted.predict(fresh[:0])) == 0


def test_every_decoder_is_saved_and_loaded_without_pickle(fitted, tmp_path):
    fitted.save(tmp_path / "model.parquet")
    loaded, fresh = load_decoder(tmp_path / "model.parquet"), clips_for(fitted.takes, 1)
    assert (type(loaded), loaded.get_params()) == (type(fitted), fitted.get_params())
    assert np.array_equal(loaded.decision_function(fresh), fitted.decision_function(fresh))
    assert loaded.predict(fresh).tolist() == fitted.predict(fresh).tolist()
    assert list(pd.read_parquet(tmp_path / "model.parquet")) == ["name", "shape", "values"]


def test_every_decoder_explains_one_class_one_frame_and_other_input(fitted):
    X = clips_for(fitted.takes)
    with pytest.raises(VoxmineError, match="only one class"):
        clone(fitted).fit(X, ["same"] * len(X))
    with pytest.raises(VoxmineError, match="only one class" if fitted.takes == "clips" else "too short.* it has 1"):
        clone(fitted).fit(*((X[:1], CLASSES[:1]) if fitted.takes == "clips" else ([x[:1] for x in X], CLASSES)))
    with pytest.raises(VoxmineError, match="Clip 0 has the shape"):
        fitted.predict(np.zeros((2, 900, 3) if fitted.takes != "clips" else (2, 3)))
    with pytest.raises(VoxmineError, match="X has 72 clips, y 5"):
        clone(fitted).fit(X, CLASSES[:5])


def test_every_decoder_that_can_learns_numbers_beside_classes_from_labels_with_gaps(fitted):
    truth = pd.DataFrame({"kind": CLASSES, "age": 20.0 + 15 * KINDS})
    given, X = truth.mask(np.column_stack([SPEAKERS < 4, SPEAKERS >= 8])), clips_for(fitted.takes)
    decoder = clone(fitted).set_params(numeric=["age"])
    if not fitted.takes_numbers:
        with pytest.raises(VoxmineError, match="learns classes, and 'age' is a number"):
            decoder.fit(X, given)
        return
    found = decoder.fit(X, given, SPEAKERS).predict(clips_for(fitted.takes, 1))
    assert (np.mean(found.kind == truth.kind) > 0.85, np.mean(np.abs(found.age - truth.age)) < 6) == (True, True)


@pytest.mark.parametrize(
    ("kernel", "classes"), list(itertools.product(["linear", "polynomial", "gaussian"], [0, 2, 4]))
)
def test_a_stored_svm_gives_what_libsvm_gives(kernel, classes):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(120, 6)), rng.integers(classes, size=120) if classes else rng.normal(size=120)
    y = y if classes else y + 2 * X[:, 0]
    Z = Scale.of(X[:80])(X).astype(float)
    gram = {"linear": Z @ Z.T, "polynomial": 2 * polynomial_kernel(Z), "gaussian": 24 * rbf_kernel(Z, gamma=1 / 12)}[
        kernel
    ]
    ours = SVM(kernel=kernel, complexity=0.1, numeric=not classes).fit(X[:80], y[:80]).predict(X[80:])
    options = {"C": 0.1, "kernel": "precomputed", "tol": 1e-2}
    if classes:
        theirs = SVC(class_weight="balanced", break_ties=True, **options).fit(gram[:80, :80], y[:80])
        assert np.mean(ours == theirs.predict(gram[80:, :80])) > 0.95
    else:
        mean, deviation = y[:80].mean(), y[:80].std()
        theirs = SVR(**options).fit(gram[:80, :80], (y[:80] - mean) / deviation)
        assert np.corrcoef(ours, theirs.predict(gram[80:, :80]))[0, 1] > 0.9999
        assert (ours.mean(), ours.std()) == pytest.approx((y[80:].mean(), y[80:].std()), abs=0.5)


def test_a_stored_forest_gives_what_scikit_learn_gives():
    X, y = np.random.default_rng(0).normal(size=(90, 6)), np.arange(90) % 3
    Z = Scale.of(X[:60])(X)
    theirs = RandomForestClassifier(20, random_state=0).fit(Z[:60], y[:60], np.ones(60)).predict_proba(Z[60:])
    assert Forest(trees=20).fit(X[:60], y[:60]).decision_function(X[60:]) == pytest.approx(theirs, abs=1e-6)


def test_the_complexity_is_tuned_on_other_speakers_and_a_search_can_choose_the_kernel():
    X = np.random.default_rng(0).normal(size=(200, 2))
    search = GridSearchCV(SVM(), {"kernel": ["linear", "gaussian"]}, cv=2).fit(X, X[:, 0] * X[:, 1] > 0)
    assert (search.best_params_, search.best_score_ > 0.85) == ({"kernel": "gaussian"}, True)
    assert SVM(numeric=True).fit(X, X[:, 0], np.arange(200) // 20).fitted_.heads[0].machine.machine.complexity >= 0.1


def test_bags_are_taken_as_they_come_and_columns_in_another_order_are_refused():
    X = pd.DataFrame(clips_for("clips")).fillna(0).add_prefix("f")
    assert SVM().fit(scipy.sparse.csr_matrix(X), CLASSES).score(X, CLASSES) > 0.9
    with pytest.raises(VoxmineError, match="learnt from the columns f0, f1"):
        SVM().fit(X, CLASSES).predict(X.iloc[:, ::-1])
    with pytest.raises(VoxmineError, match="Give descriptors as floats"):
        HMM().fit([np.full((5, 1), -3)] * 2, ["a", "b"])


def test_selection_finds_the_features_that_matter():
    X = np.random.default_rng(0).normal(size=(300, 200))
    model = SVM(select=0.015).fit(X, X[:, [7, 99, 150]].sum(axis=1) > 0)
    assert model.fitted_.heads[0].machine.columns.tolist() == [7, 99, 150]


@pytest.mark.parametrize("words", [False, True])
def test_a_left_right_model_hears_the_order_of_the_same_sounds(words):
    rng, rising = np.random.default_rng(0), np.arange(60) % 2 == 0
    paths = [np.repeat([0, 1, 2] if up else [2, 1, 0], rng.integers(6, 20, 3))[:, None] for up in rising]
    X = [path if words else path + rng.normal(0, 0.3, path.shape) for path in paths]
    assert HMM().fit(X[:40], rising[:40]).score(X[40:], rising[40:]) == 1
    assert not words or HMM(states=1).fit(X[:40], rising[:40]).score([x + 9 for x in X[40:]], rising[40:]) == 0.5


def test_smoothing_mends_a_lone_doubt_within_a_run_and_no_other():
    codes, follows = np.repeat([0.0, 1, np.nan], 100), np.arange(300) > 0
    pairs = learn_transitions(codes, follows, 2)
    chances = np.array([[0.9, 0.1], [0.4, 0.6], [0.9, 0.1], [0.4, 0.6]])
    found = smoothed(chances, np.array([False, True, True, False]), pairs)
    assert (found.argmax(axis=1).tolist(), found[3]) == ([0, 0, 0, 1], pytest.approx(chances[3]))
    assert learn_transitions(codes, ~follows, 2) is None


def test_a_network_gives_values_over_time_and_pretraining_uses_clips_without_labels():
    X, y = clips_for("frames"), np.where(SPEAKERS < 6, CLASSES, None)
    model = LSTM(steps=60, units=16, pretrain=10).fit(X, y, SPEAKERS)
    (found,) = model.predict_over_time([np.concatenate([*X[0:12:3], *X[2:14:3]])])
    assert (len(found), found[10], found[-10]) == (-(-sum(map(len, X[0:12:3] + X[2:14:3])) // 4), "low", "high")
    noisier = [x + (x[::-1] - x) * (label is None) for x, label in zip(X, y, strict=True)]
    assert not np.array_equal(clone(model).fit(noisier, y, SPEAKERS).decision_function(X), model.decision_function(X))


def test_a_network_stops_early_and_resumes_where_it_was_killed(tmp_path, monkeypatch):
    from voxmine.learning import descent

    steps, descend, X = [], descent._Run.descend, clips_for("frames")

    def counted(run, loss):
        steps.append(run.step)
        if steps.count(25) == 1 and run.step == 25 and run.checkpoints:
            raise KeyboardInterrupt
        descend(run, loss)

    monkeypatch.setattr(descent, "_SAVE_EVERY", 0)
    monkeypatch.setattr(descent._Run, "descend", counted)
    model = LSTM(steps=40, units=8, pretrain=5)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, CLASSES, SPEAKERS, checkpoints=tmp_path)
    resumed = model.fit(X, CLASSES, SPEAKERS, checkpoints=tmp_path).decision_function(X)
    assert steps == [*range(26), *range(25, 45)]
    assert np.array_equal(resumed, clone(model).fit(X, CLASSES, SPEAKERS).decision_function(X))
    steps.clear()
    rows = np.random.default_rng(0).normal(size=(72, 30))
    decoder_for("mlp:steps=400").fit(rows, CLASSES, SPEAKERS)
    assert len(steps) <= 200


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tree", "Unknown model 'tree'"),
        ("svm:gaussian", "Write it as in"),
        ("svm:kernal=linear", "Unknown parameter of SVM 'kernal'. Choose from: kernel"),
        ("knn:neighbours=0", "neighbours=0 does not suit KNN"),
        ("svm:select=nan", "select=nan does not suit"),
    ],
)
def test_a_model_that_is_misspelt_gets_a_message(text, message):
    with pytest.raises(VoxmineError, match=message):
        decoder_for(text)
    assert decoder_for(" SVM: Kernel=Gaussian, select=0.1").get_params()["select"] == 0.1


def test_a_network_holds_few_of_the_clips_that_it_reads_at_once(tmp_path):
    clips, alive, counts = clips_for("frames"), weakref.WeakValueDictionary(), []

    class Read(Sequence):
        __len__ = clips.__len__

        def __getitem__(self, row):
            alive[len(counts)] = clip = clips[row].copy()
            counts.append(len(alive))
            return clip

    X = take(Read(), np.arange(len(clips)))
    LSTM(steps=1, units=4).learn(Training(X, KINDS[:, None].astype(float), (3,), SPEAKERS, Store.at(tmp_path)))
    assert max(counts) < 5


def test_the_development_speakers_do_not_help_to_select_their_features():
    X, y, folds = np.random.default_rng(0).normal(size=(72, 2000)), KINDS % 2.0, SPEAKERS % 3
    fitted = SVM(select=0.02, complexity=0.1).fit(X[folds > 0], y[folds > 0]).fitted_
    found = try_fold(Trial(y[:, None], (2,), SPEAKERS, folds, 0), X, 0, fitted).predictions["development", "ST"]
    assert np.mean(found[folds == 1, 0] == y[folds == 1]) < 0.8
