import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.tree import DecisionTreeClassifier

from voxmine.corpus.errors import VoxmineError
from voxmine.learning import SVM, ChainEnsemble, OracleTargets, RelevanceEnsemble, SingleTarget
from voxmine.learning.metrics import ccc, interval, uar
from voxmine.learning.splitting import speaker_folds
from voxmine.learning.trial import Trial, try_fold

RNG = np.random.default_rng(0)
X = RNG.standard_normal((400, 6))
Y = pd.DataFrame(
    {
        "sex": np.where(X[:, 0] > 0, "f", "m"),
        "mood": np.array(["low", "mid", "high"])[np.digitize(X[:, 1], [-0.5, 0.5])],
        "age": 40 + 10 * X[:, 2],
    }
)
GAPPY = Y.mask(RNG.random(Y.shape) < 0.4)


@pytest.mark.parametrize("kind", [SingleTarget, RelevanceEnsemble, ChainEnsemble, OracleTargets])
def test_each_scheme_learns_classes_and_numbers_from_labels_with_gaps(kind):
    holes = np.where(np.random.default_rng(1).random(X.shape) < 0.02, np.nan, X)
    model = clone(kind(numeric=["age"]))
    with pytest.raises(NotFittedError):
        model.score(X, Y)
    assert model.fit(holes[:300], GAPPY[:300], groups=np.arange(300) // 10).score(holes[300:], Y[300:]) > 0.7
    assert [None if classes is None else list(classes) for classes in model.classes_] == [
        ["f", "m"],
        ["high", "low", "mid"],
        None,
    ]
    with pytest.raises(VoxmineError, match="'sex' has no label"):
        model.fit(X, GAPPY.assign(sex=None))


def test_distributions_keep_their_width_when_members_miss_a_rare_class():
    rare = Y[["sex", "mood"]].copy()
    rare.loc[0, "mood"] = "odd"
    sex, mood = ChainEnsemble(LogisticRegression(), share=0.2).fit(X, rare.to_numpy()).predict_proba(X[:5])
    assert (sex.shape, mood.shape, mood.sum(axis=1).round(6).tolist()) == ((5, 2), (5, 4), [1] * 5)


def test_chains_and_the_oracle_use_what_one_target_says_about_another():
    labels = pd.DataFrame({"ring": np.abs(X[:, 0]) > 0.7, "twin": np.abs(X[:, 0]) > 0.7})
    models = [DecisionTreeClassifier(random_state=0), LogisticRegression()]  # a line cannot find the ring by itself

    def twin(model, *given):
        return np.mean(model.fit(X[:300], labels[:300]).predict(X[300:], *given).twin == labels.twin[300:].to_numpy())

    assert twin(RelevanceEnsemble(models)) < 0.7
    assert (twin(ChainEnsemble(models)) > 0.9, twin(OracleTargets(models), labels[300:])) == (True, 1)


def test_the_estimators_can_be_tuned_by_scikit_learn():
    search = GridSearchCV(SingleTarget(LogisticRegression()), {"estimator__C": [1e-6, 10]}, cv=2).fit(
        X, GAPPY[["sex", "mood"]]
    )
    assert search.best_params_ == {"estimator__C": 10}


def test_measures_have_known_values_and_intervals_count_speakers():
    true, got = RNG.choice(list("abc"), 90, p=[0.7, 0.2, 0.1]), RNG.choice(list("abc"), 90)
    assert uar(true, got) == pytest.approx(balanced_accuracy_score(true, got))
    assert ccc(np.array([1, 2, 3]), np.array([2, 3, 4])) == pytest.approx(4 / 7)
    true, got = np.zeros(400, int), (np.arange(400) >= 200).astype(int)
    assert np.ptp(interval(uar, true, got, np.arange(400) // 50)) > 4 * np.ptp(interval(uar, true, got, np.arange(400)))


def test_a_trial_never_learns_from_its_test_speakers():
    speakers = np.arange(200) // 10
    labels = np.column_stack([X[:200, 0] > 0, X[:200, 1] > 0]).astype(float)
    folds = speaker_folds(speakers, labels, seed=0)
    assert pd.Series(folds).groupby(speakers).nunique().max() == 1
    flipped = np.where((folds == 0)[:, None], 1 - labels, labels)
    fitted = SVM().fit(X[:200][folds > 0], labels[folds > 0], speakers[folds > 0]).fitted_
    a, b = (
        try_fold(Trial(values, (2, 2), speakers, folds, 0), X[:200].astype("float32"), 0, fitted).predictions
        for values in (labels, flipped)
    )
    assert all(np.array_equal(a[key], b[key], equal_nan=True) for key in a if key != ("test", "OMT"))
    assert np.mean(a["test", "ECC"][folds == 0] == labels[folds == 0]) > 0.85


def test_data_frames_names_and_types_are_handled_as_scikit_learn_does():
    table = pd.DataFrame(X, columns=list("abcdef"))
    assert cross_val_score(SVM(complexity=1), table, Y.sex, cv=2).min() > 0.9
    with pytest.raises(ValueError, match="a row of features, 6 wide"):
        SVM().fit(X, Y.sex).predict(X[:, :1])
    with pytest.raises(VoxmineError, match="Unknown numeric target 'Age'"):
        SingleTarget(numeric=["Age"]).fit(table, Y)
    model = SingleTarget(numeric="age").fit(table, Y)
    assert model.score(table, Y.iloc[:, ::-1]) == model.score(table, Y)
    assert SingleTarget().fit(X, (X[:, :2] > 0).astype(int)).predict(X).dtype.kind == "i"
