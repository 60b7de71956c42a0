"""Support vector machines. They are fitted through their Gram matrix, which is quick for thousands of features."""

import itertools
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import msgspec
import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.svm import SVC, SVR

from .classic import OnFeatures
from .decoder import Training
from .metrics import ccc, uar
from .space import F32
from .splitting import speaker_folds

COMPLEXITIES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)


def kernel_of(kind: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Between standardised rows. Each kind has about the linear one's size, so that the same complexities suit all."""
    products, width = a @ b.T, a.shape[1]
    if kind == "polynomial":
        return np.asarray(width / 3 * (1 + products / width) ** 3)
    if kind == "gaussian":
        return np.asarray(4 * width * np.exp((2 * products - np.vecdot(a, a)[:, None] - np.vecdot(b, b)) / (2 * width)))
    return np.asarray(products)


@dataclass(frozen=True, eq=False)
class Gram:
    """A kernel between all clips, shared by every model that is cloned from one."""

    matrix: np.ndarray

    def __deepcopy__(self, memo: object) -> Self:
        return self


class GramSVM(BaseEstimator):
    """Class-balanced. A row of `X` is its number in `gram`, followed by any further features, taken as they are."""

    def __init__(self, gram: Gram, C: float, *, numeric: bool) -> None:
        self.gram, self.C, self.numeric = gram, C, numeric

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        self.rows_, options = X, {"C": self.C, "kernel": "precomputed", "tol": 1e-2}
        model = SVR(**options) if self.numeric else SVC(class_weight="balanced", **options)
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            self.model_ = model.fit(self._kernel(X), y)
        return self

    def predict(self, X: np.ndarray) -> Any:
        with sklearn.config_context(assume_finite=True):
            return self.model_.predict(self._kernel(X))

    def _kernel(self, X: np.ndarray) -> np.ndarray:
        kernel = self.gram.matrix[X[:, 0].astype(int)].take(self.rows_[:, 0].astype(int), axis=1)
        return kernel + X[:, 1:] @ self.rows_[:, 1:].T if X.shape[1] > 1 else kernel


@dataclass(frozen=True)
class Margins:
    """`kernel(x, support) @ coefficients + intercepts`: a number, or a margin for each pair of `classes`."""

    kernel: str
    complexity: float
    support: np.ndarray
    coefficients: np.ndarray
    intercepts: np.ndarray
    classes: int

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """A class's score is the pairs that it wins, and by less than one of them, how clearly."""
        margins = kernel_of(self.kernel, X, self.support) @ self.coefficients + self.intercepts
        if not self.classes:
            return np.asarray(margins)
        first, second = (np.eye(self.classes)[side] for side in np.triu_indices(self.classes, 1))
        if self.classes == 2:
            return np.asarray(margins @ (first - second))
        wins, leads = (margins > 0) @ first + (margins <= 0) @ second, margins @ (first - second) / self.classes
        return np.asarray(wins + leads / (2 * np.abs(leads) + 2))


@dataclass(kw_only=True, eq=False, repr=False)
class SVM(OnFeatures):
    """One against one, with classes weighted equally. With no `complexity`, it is tuned on held-out groups."""

    kernel: Literal["linear", "polynomial", "gaussian"] = "linear"
    complexity: Annotated[float, msgspec.Meta(gt=0, le=100)] | None = None

    def machine(self, training: Training) -> Margins:
        X, codes, (width,) = training.X, training.codes[:, 0], training.widths
        gram, rows = Gram(kernel_of(self.kernel, X, X).astype(float)), np.arange(len(X))[:, None]
        folds = speaker_folds(training.groups, training.codes, self.seed)
        complexity = self.complexity or _tuned(gram, codes, folds, numeric=not width)
        model = GramSVM(gram, complexity, numeric=not width).fit(rows, codes).model_
        sign = -1 if width == 2 else 1  # with two classes, scikit-learn turns libsvm's signs round
        coefficients = _by_pair(sign * model.dual_coef_, model.n_support_) if width else model.dual_coef_.T
        support = X[model.support_]
        if self.kernel == "linear" and coefficients.shape[1] < len(support):
            support, coefficients = coefficients.T @ support, np.eye(coefficients.shape[1])
        arrays = (array.astype(F32) for array in (support, coefficients, sign * model.intercept_))
        return Margins(self.kernel, complexity, *arrays, width)  # type: ignore[call-arg, arg-type]


def _by_pair(packed: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[support vector, pair of classes], from libsvm's layout."""
    owners = np.repeat(np.arange(len(counts)), counts)
    pairs = itertools.combinations(range(len(counts)), 2)
    return np.column_stack([packed[b - 1] * (owners == a) + packed[a] * (owners == b) for a, b in pairs])


def _tuned(gram: Gram, codes: np.ndarray, folds: np.ndarray, *, numeric: bool) -> float:
    """The complexity that does best when each fold is held out in turn. The search ends once it gets worse."""
    rows, best, best_score = np.arange(len(codes))[:, None], 0.01, -np.inf
    for complexity in COMPLEXITIES if folds.max() else ():
        got = codes.copy()
        for held in (folds == fold for fold in np.unique(folds)):
            svm = GramSVM(gram, complexity, numeric=numeric)
            got[held] = (
                svm.fit(rows[~held], codes[~held]).predict(rows[held]) if np.ptp(codes[~held]) else codes[~held][0]
            )
        score = (ccc if numeric else uar)(codes, got)
        if score < best_score - 0.005 and complexity > COMPLEXITIES[1]:
            break
        best, best_score = (complexity, score) if score > best_score else (best, best_score)
    return best
