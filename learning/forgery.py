"""Telling real speech from altered copies of it, by their traces."""

from dataclasses import dataclass

import numpy as np

from .classic import Prepared
from .decoder import Training
from .metrics import equal_error_rate
from .space import Scale
from .splitting import speaker_folds
from .svm import SVM, USUAL, Margins
from .targets import Classes

_KINDS = Classes(("real", "altered"))


@dataclass(frozen=True)
class Screen:
    """Gives the chance that a clip is altered, if half of all were, and in the ways that it has learnt."""

    machine: Prepared
    calibration: np.ndarray

    def __call__(self, traces: np.ndarray) -> np.ndarray:
        return _KINDS.probabilities(self.machine(traces)[:, None], self.calibration)[:, 1]


RECORDS = (Screen, Prepared, Scale, Margins)


def learn_screen(
    traces: np.ndarray, kinds: np.ndarray, plain: np.ndarray, groups: np.ndarray
) -> tuple[Screen, np.ndarray, list[float]]:
    """`kinds` are below 0 for real speech, of which `plain` rows are not degraded.

    Also returns each row's chance with its group held out, and the equal error rates of those: in all, and by kind.
    """
    training = Training(traces, (kinds >= 0).astype(float)[:, None], (2,), groups)
    svm, folds = SVM(kernel="gaussian", complexity=USUAL / traces.shape[1]), speaker_folds(groups, training.codes, 0)
    scores = np.zeros((len(traces), 2))
    for held in (folds == fold for fold in np.unique(folds)):
        scores[held] = svm.learn(training.take(np.flatnonzero(~held))).scores(traces[held])[0]
    calibration = _KINDS.calibrate(scores[:, None], [_KINDS.classes[int(code)] for code in training.codes[:, 0]])
    forged = [kinds >= 0, *(kinds == kind for kind in range(kinds.max() + 1))]
    errors = [equal_error_rate(scores[plain, 1], scores[rows, 1]) for rows in forged]
    chances = _KINDS.probabilities(scores[:, None], calibration)[:, 1]
    return Screen(svm.learn(training).heads[0].machine, calibration), chances, errors
