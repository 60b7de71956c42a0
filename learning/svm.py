"""Linear support vector machines through their Gram matrix, which is quick for thousands of features."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.svm import SVC, SVR
from sklearn.utils.validation import check_is_fitted, validate_data

from .metrics import ccc, uar
from .space import Scale

COMPLEXITIES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)


@dataclass(frozen=True, eq=False)
class Gram:
    """The inner products of standardised features, shared by every model that is cloned from one."""

    matrix: np.ndarray

    def __deepcopy__(self, memo: object) -> Self:
        return self


class LinearSVM(BaseEstimator):
    """A class-balanced classifier, or a regressor if `numeric`, on features that it standardises. NaN is the mean.

    With a `gram`, a row of `X` is its number in that matrix, followed by any further features, taken as they are.
    """

    def __init__(self, C: float = 0.01, *, numeric: bool = False, gram: Gram | None = None) -> None:
        self.C, self.numeric, self.gram = C, numeric, gram

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        X = validate_data(self, X, ensure_all_finite=False)
        self.scale_ = None if self.gram else Scale.of(X)
        self.rows_ = self.scale_(X) if self.scale_ else X
        options = {"C": self.C, "kernel": "precomputed", "tol": 1e-2}
        with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
            self.model_ = (SVR(**options) if self.numeric else SVC(class_weight="balanced", **options)).fit(
                self._kernel(X), y
            )
        return self

    @property
    def classes_(self) -> np.ndarray:
        return np.asarray(self.model_.classes_)

    def score(self, X: np.ndarray, y: np.ndarray) -> float:
        """The UAR, or for a number the CCC."""
        return (ccc if self.numeric else uar)(np.asarray(y), self.predict(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type, tags.input_tags.allow_nan = "regressor" if self.numeric else "classifier", True
        return tags

    def predict(self, X: np.ndarray) -> Any:
        check_is_fitted(self, "model_")
        X = validate_data(self, X, reset=False, ensure_all_finite=False)
        with sklearn.config_context(assume_finite=True):
            return self.model_.predict(self._kernel(X))

    def _kernel(self, X: np.ndarray) -> np.ndarray:
        if self.scale_:
            return (self.scale_(X) @ self.rows_.T).astype(float)
        assert self.gram
        kernel = self.gram.matrix[X[:, 0].astype(int)].take(self.rows_[:, 0].astype(int), axis=1)
        return kernel + X[:, 1:] @ self.rows_[:, 1:].T if X.shape[1] > 1 else kernel
