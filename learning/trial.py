"""One fold of the comparison of single- and multi-target learning (Schuller et al. 2014, table 4)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from .metrics import ccc, uar
from .multitarget import ChainEnsemble, OracleTargets, RelevanceEnsemble, SingleTarget
from .space import Scale
from .svm import COMPLEXITIES, Gram, LinearSVM

METHODS = ("ST", "ECC", "ECR", "OMT")
PARTS = ("development", "test")
FOLDS = 5


@dataclass(frozen=True)
class Trial:
    """`labels` [clip, target] holds class numbers or numbers, and NaN; `folds` keeps each of `speakers` whole."""

    labels: np.ndarray
    numeric: tuple[int, ...]
    speakers: np.ndarray
    folds: np.ndarray
    seed: int


def speaker_folds(speakers: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Speakers are dealt out in the order of their mean labels, so that each fold gets some of every kind."""
    means = pd.DataFrame(labels).groupby(speakers).mean().sample(frac=1, random_state=seed)
    varied = means.nunique().sort_values(kind="stable").index.tolist()
    order = means.sort_values(varied, kind="stable").index
    return np.asarray(order.get_indexer(speakers) % min(FOLDS, len(order)))


def try_fold(trial: Trial, features: np.ndarray, fold: int) -> tuple[dict[tuple[str, str], np.ndarray], list[float]]:
    """Predictions [clip, target] by part and method, NaN outside the part; and each target's complexity.

    The fold is the test part and the next one the development part. Nothing is chosen with the test speakers.
    """
    test, development = trial.folds == fold, trial.folds == (fold + 1) % (trial.folds.max() + 1)
    scores = Scale.of(features[~test])(features)
    gram, X = Gram((scores @ scores.T).astype(float)), np.arange(len(scores), dtype=float)[:, None]
    targets = range(trial.labels.shape[1])
    svms = [_tuned(trial, gram, X, target, ~test) for target in targets]
    predictions = {}
    for part, held, train in zip(PARTS, (development, test), (~test & ~development, ~test), strict=True):
        present = [target for target in targets if not np.isnan(trial.labels[train, target]).all()]
        for method in METHODS:
            predictions[part, method] = np.full(trial.labels.shape, np.nan)
            if present and (len(targets) > 1 or method in ("ST", "ECR")):
                values = _predict(trial, method, [svms[target] for target in present], present, X, train, held)
                predictions[part, method][np.ix_(held, present)] = values
        if len(targets) == 1:  # with no other target, a chain is its ensemble and the oracle knows nothing
            predictions[part, "ECC"], predictions[part, "OMT"] = predictions[part, "ECR"], predictions[part, "ST"]
    return predictions, [svm.C for svm in svms]


def _predict(
    trial: Trial,
    method: str,
    svms: list[LinearSVM],
    targets: Sequence[int],
    X: np.ndarray,
    train: np.ndarray,
    held: np.ndarray,
) -> np.ndarray:
    labels, numeric = trial.labels[:, targets], [i for i, target in enumerate(targets) if target in trial.numeric]
    if method == "OMT":
        return np.asarray(
            OracleTargets(svms, numeric=numeric).fit(X[train], labels[train]).predict(X[held], labels[held])
        )
    ensemble = {"ECC": ChainEnsemble, "ECR": RelevanceEnsemble}.get(method)
    model = (
        ensemble(svms, numeric=numeric, random_state=trial.seed) if ensemble else SingleTarget(svms, numeric=numeric)
    )
    return np.asarray(model.fit(X[train], labels[train], trial.speakers[train]).predict(X[held]))


def _tuned(trial: Trial, gram: Gram, X: np.ndarray, target: int, allowed: np.ndarray) -> LinearSVM:
    """The complexity that does best when each allowed fold is held out in turn. The search ends once it gets worse."""
    numeric, y = target in trial.numeric, trial.labels[:, target]
    rows = allowed & ~np.isnan(y)
    folds = np.unique(trial.folds[rows])
    best, best_score = LinearSVM(numeric=numeric, gram=gram), -np.inf
    for complexity in COMPLEXITIES if len(folds) > 1 else ():
        svm, got = LinearSVM(complexity, numeric=numeric, gram=gram), y.copy()
        for fold in folds:
            held = rows & (trial.folds == fold)
            got[held] = _predict(trial, "ST", [svm], [target], X, rows & ~held, held)[:, 0]
        score = (ccc if numeric else uar)(y[rows], got[rows])
        if score < best_score - 0.005 and complexity > COMPLEXITIES[1]:
            break
        best, best_score = (svm, score) if score > best_score else (best, best_score)
    return best
