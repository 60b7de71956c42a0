"""One fold of the comparison of single- and multi-target learning (Schuller et al. 2014, table 4)."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .classic import selected
from .multitarget import ChainEnsemble, OracleTargets, RelevanceEnsemble, SingleTarget
from .space import Scale
from .svm import USUAL, Gram, GramSVM, kernel_of

METHODS = ("ST", "ECC", "ECR", "OMT")
PARTS = ("development", "test")


@dataclass(frozen=True)
class Trial:
    """`labels` and `widths` are as in a `Training`; `folds` keeps each of `speakers` whole."""

    labels: np.ndarray
    widths: tuple[int, ...]
    speakers: np.ndarray
    folds: np.ndarray
    seed: int


@dataclass(frozen=True)
class Schemes:
    """`predictions` [clip, target] by part and method, NaN outside the part; and each target's complexity."""

    predictions: dict[tuple[str, str], np.ndarray]
    complexities: list[float]


def try_fold(trial: Trial, features: np.ndarray, fold: int, fitted: Any) -> Schemes:
    """With the features, kernels and complexities of the `SVM` that was `fitted` without the test speakers.

    The fold is the test part and the next one the development part, for which features are selected without it.
    """
    test, development = trial.folds == fold, trial.folds == (fold + 1) % (trial.folds.max() + 1)
    scores, X = Scale.of(features[~test])(features), np.arange(len(features), dtype=float)[:, None]

    @functools.lru_cache(len(trial.widths))
    def gram(kernel: str, columns: tuple[int, ...]) -> Gram:
        chosen = scores.take(columns, axis=1)
        return Gram(kernel_of(kernel, chosen, chosen).astype(float))

    def svm_of(target: int, reselect: bool) -> GramSVM:
        head = fitted.heads[target]
        if not head.machine:
            return GramSVM(gram("linear", (0,)), USUAL, numeric=not head.width)
        svm, columns = head.machine.machine, head.machine.columns
        rows = ~test & ~development & ~np.isnan(trial.labels[:, target])
        if reselect and len(columns) < scores.shape[1] and rows.any():
            columns = selected(scores[rows], trial.labels[rows, target], head.width, len(columns))
        return GramSVM(gram(svm.kernel, tuple(columns.tolist())), svm.complexity, numeric=not head.width)

    predictions, targets = {}, range(len(trial.widths))
    for part, held, train in zip(PARTS, (development, test), (~test & ~development, ~test), strict=True):
        svms = [svm_of(target, reselect=held is development) for target in targets]
        present = [target for target in targets if not np.isnan(trial.labels[train, target]).all()]
        for method in METHODS:
            predictions[part, method] = np.full(trial.labels.shape, np.nan)
            if present and (len(targets) > 1 or method in ("ST", "ECR")):
                values = _predict(trial, method, [svms[target] for target in present], present, X, train, held)
                predictions[part, method][np.ix_(held, present)] = values
        if len(targets) == 1:  # with no other target, a chain is its ensemble and the oracle knows nothing
            predictions[part, "ECC"], predictions[part, "OMT"] = predictions[part, "ECR"], predictions[part, "ST"]
    return Schemes(predictions, [svm.C for svm in svms])


def _predict(
    trial: Trial,
    method: str,
    svms: list[GramSVM],
    targets: Sequence[int],
    X: np.ndarray,
    train: np.ndarray,
    held: np.ndarray,
) -> np.ndarray:
    labels, numeric = trial.labels[:, targets], [i for i, target in enumerate(targets) if not trial.widths[target]]
    if method == "OMT":
        return np.asarray(
            OracleTargets(svms, numeric=numeric).fit(X[train], labels[train]).predict(X[held], labels[held])
        )
    ensemble = {"ECC": ChainEnsemble, "ECR": RelevanceEnsemble}.get(method)
    model = (
        ensemble(svms, numeric=numeric, random_state=trial.seed) if ensemble else SingleTarget(svms, numeric=numeric)
    )
    return np.asarray(model.fit(X[train], labels[train], trial.speakers[train]).predict(X[held]))
