"""Support vector machines. They are fitted through their Gram matrix, which is quick for thousands of features."""

import itertools
from dataclasses import dataclass, replace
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

USUAL = 1.0  # the complexity times the number of features, which is what the best one goes with
_FACTOR, _REACH = 3.0, 4  # from one complexity that is tried to the next; and the most steps from the usual one
_WORTH = 0.003  # the UAR or CCC that a step must gain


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

    def tuned(self, training: Training, kept: int) -> Self:
        if self.complexity:
            return self
        search = _Search(self.kernel, training, self.seed)
        return replace(self, complexity=search.best() * training.X.shape[1] / kept)

    def machine(self, training: Training) -> Margins:
        X, codes, (width,) = training.X, training.codes[:, 0], training.widths
        search = _Search(self.kernel, training, self.seed)
        complexity = self.complexity or search.best()
        model = GramSVM(search.gram, complexity, numeric=not width).fit(np.arange(len(X))[:, None], codes).model_
        sign = -1 if width == 2 else 1  # with two classes, scikit-learn turns libsvm's signs round
        coefficients = _by_pair(sign * model.dual_coef_, model.n_support_) if width else model.dual_coef_.T
        support = X[model.support_]
        if self.kernel == "linear" and coefficients.shape[1] < len(support):
            support, coefficients = coefficients.T @ support, np.eye(coefficients.shape[1])
        intercepts = sign * model.intercept_
        if not width and search.folds.max():
            line = _stretched(codes, search.held_out(complexity))
            coefficients, intercepts = line.coef[1] * coefficients, line(intercepts)
        return Margins(
            self.kernel, complexity, support.astype(F32), coefficients.astype(F32), intercepts.astype(F32), width
        )


def _by_pair(packed: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """[support vector, pair of classes], from libsvm's layout."""
    owners = np.repeat(np.arange(len(counts)), counts)
    pairs = itertools.combinations(range(len(counts)), 2)
    return np.column_stack([packed[b - 1] * (owners == a) + packed[a] * (owners == b) for a, b in pairs])


class _Search:
    """For the complexity that does best when each fold of speakers is held out in turn."""

    def __init__(self, kernel: str, training: Training, seed: int) -> None:
        self.gram = Gram(kernel_of(kernel, training.X, training.X).astype(float))
        self.codes, self.numeric, self.usual = training.codes[:, 0], not training.widths[0], USUAL / training.X.shape[1]
        self.folds, self._tried = speaker_folds(training.groups, training.codes, seed), dict[float, np.ndarray]()

    def held_out(self, complexity: float) -> np.ndarray:
        if complexity not in self._tried:
            codes, rows, got = self.codes, np.arange(len(self.codes))[:, None], self.codes.copy()
            for held in (self.folds == fold for fold in np.unique(self.folds) if self.folds.max()):
                svm, varied = GramSVM(self.gram, complexity, numeric=self.numeric), np.ptp(codes[~held])
                got[held] = svm.fit(rows[~held], codes[~held]).predict(rows[held]) if varied else codes[~held][0]
            self._tried[complexity] = got
        return self._tried[complexity]

    def _score(self, step: int) -> float:
        got = self.held_out(self.usual * _FACTOR**step)
        return ccc(self.codes, _stretched(self.codes, got)(got)) if self.numeric else uar(self.codes, got)

    def best(self) -> float:
        """From the usual one, the search goes each way until two steps in a row have gained nothing."""
        best = 0
        for way in (1, -1):
            step = way
            while abs(step) <= _REACH and (step - best) * way <= 2:
                best = step if self._score(step) > self._score(best) + _WORTH * abs(step - best) else best
                step += way
        return float(self.usual * _FACTOR**best)


def _stretched(true: np.ndarray, held_out: np.ndarray) -> np.polynomial.Polynomial:
    """Regression draws its estimates towards the mean. This line gives them the labels' spread again, as the CCC asks,
    but less so where their correlation is under a half."""
    spread = held_out.std() or np.inf
    correlation = np.mean((true - true.mean()) * (held_out - held_out.mean())) / true.std() / spread
    gain = true.std() / spread * np.clip(2 * correlation, 0, 1)
    return np.polynomial.Polynomial([true.mean() - gain * held_out.mean(), gain])
