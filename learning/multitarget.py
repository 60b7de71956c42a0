"""Learning several targets at once from labels with gaps: the four schemes of Schuller et al. (2014), section 5.3.

`Y` is a DataFrame or an array [row, target], with None or NaN where a label is missing. Targets named in `numeric`
(by column name or position) are numbers, and the others classes.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, MultiOutputMixin
from sklearn.model_selection import GroupKFold
from sklearn.utils.validation import check_is_fitted, validate_data

from ..corpus.errors import VoxmineError
from .columns import Column, columns_of, mean_score
from .svm import SVM

_FOLDS = 3


class _MultiTarget(MultiOutputMixin, BaseEstimator):
    estimator: Any
    numeric: Sequence[str | int]

    def _begin(self, X: Any, Y: Any) -> tuple[np.ndarray, pd.DataFrame, list[Any]]:
        X, table = validate_data(self, X, ensure_all_finite=False), pd.DataFrame(Y)
        if len(X) != len(table):
            raise VoxmineError(f"X has {len(X)} rows and Y has {len(table)}. Give each row its labels, or None.")
        self.columns_ = columns_of(table, self.numeric)
        self.classes_ = [column.classes for column in self.columns_]
        self.names_ = list(Y.columns) if isinstance(Y, pd.DataFrame) else None
        if isinstance(self.estimator, list | tuple):
            return X, table, list(self.estimator)
        plain = self.estimator is None
        return (
            X,
            table,
            [
                SVM(complexity=0.01, numeric=not c.width) if plain or not c.width else self.estimator
                for c in self.columns_
            ],
        )

    def _checked(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "columns_")
        return np.asarray(validate_data(self, X, reset=False, ensure_all_finite=False))

    def _values(self, estimates: Sequence[np.ndarray]) -> Any:
        table = pd.DataFrame({i: c.values(e) for i, (c, e) in enumerate(zip(self.columns_, estimates, strict=True))})
        return table.to_numpy() if self.names_ is None else table.set_axis(self.names_, axis=1)

    def _ordered(self, Y: Any) -> pd.DataFrame:
        return Y[self.names_] if self.names_ and isinstance(Y, pd.DataFrame) else pd.DataFrame(Y)

    def _score(self, Y: Any, predicted: Any) -> float:
        return mean_score(self.columns_, self._ordered(Y), predicted)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags


class _Ensemble(_MultiTarget):
    """Members, each of which estimates the targets in some order, perhaps from the estimates before."""

    _chained = False

    def _samples(self, rows: int, targets: int) -> list[tuple[np.ndarray, np.ndarray]]:
        raise NotImplementedError

    def fit(self, X: Any, Y: Any, groups: Any = None) -> Self:
        """`groups` are the rows' speakers. Chains learn from estimates made without a row's own speaker."""
        X, _, estimators = self._begin(X, Y)
        pairs = list(zip(self.columns_, estimators, strict=True))
        upstream = [_out_of_fold(*pair, X, groups) for pair in pairs] if self._chained and len(pairs) > 1 else []
        self.members_ = []
        for rows, order in self._samples(len(X), len(pairs)):
            links = []
            for place, target in enumerate(order):
                inputs = np.hstack([X, *(upstream[t] for t in order[:place])]) if upstream and place else X
                links.append((target, self.columns_[target].fit(estimators[target], inputs, rows)))
            self.members_.append(links)
        return self

    def predict_proba(self, X: Any) -> list[np.ndarray]:
        """For each target, the members' mean distribution over `classes_[target]`; for a number, its standard score."""
        X, totals = self._checked(X), [np.zeros(()) for _ in self.columns_]
        for links in self.members_:
            inputs = X
            for target, model in links:
                estimates = self.columns_[target].estimate(model, inputs)
                totals[target] = totals[target] + estimates / len(self.members_)
                inputs = np.hstack([inputs, estimates]) if self._chained else X
        return totals

    def predict(self, X: Any) -> Any:
        return self._values(self.predict_proba(X))

    def score(self, X: Any, Y: Any) -> float:
        """The mean over targets of the UAR, or for a number the CCC, on the labels that are there."""
        return self._score(Y, self.predict(X))


class SingleTarget(_Ensemble):
    """One independent model a target. `estimator` is a classifier, or a list with an estimator for each target."""

    def __init__(self, estimator: Any = None, *, numeric: Sequence[str | int] = ()) -> None:
        self.estimator, self.numeric = estimator, numeric

    def _samples(self, rows: int, targets: int) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(np.arange(rows), np.arange(targets))]


class RelevanceEnsemble(_Ensemble):
    """Ensembles of class relevance: independent models, bagged over `members` random `share`s of the rows."""

    def __init__(
        self,
        estimator: Any = None,
        *,
        numeric: Sequence[str | int] = (),
        members: int = 10,
        share: float = 0.67,
        random_state: int | None = 0,
    ) -> None:
        self.estimator, self.numeric = estimator, numeric
        self.members, self.share, self.random_state = members, share, random_state

    def _samples(self, rows: int, targets: int) -> list[tuple[np.ndarray, np.ndarray]]:
        rng, size = np.random.default_rng(self.random_state), max(1, round(self.share * rows))
        return [(np.sort(rng.permutation(rows)[:size]), rng.permutation(targets)) for _ in range(self.members)]


class ChainEnsemble(RelevanceEnsemble):
    """Ensembles of classifier chains: the same, but each model also sees its member's estimates of earlier targets."""

    _chained = True


class OracleTargets(_MultiTarget):
    """Each model also sees the true labels of the other targets: the most that chaining could add."""

    def __init__(self, estimator: Any = None, *, numeric: Sequence[str | int] = ()) -> None:
        self.estimator, self.numeric = estimator, numeric

    def _inputs(self, X: np.ndarray, Y: Any, target: int) -> np.ndarray:
        table = self._ordered(Y)
        return np.hstack([X, *(c.given(table.iloc[:, i]) for i, c in enumerate(self.columns_) if i != target)])

    def fit(self, X: Any, Y: Any, groups: Any = None) -> Self:
        X, table, estimators = self._begin(X, Y)
        rows = np.arange(len(X))
        self.models_ = [c.fit(estimators[i], self._inputs(X, table, i), rows) for i, c in enumerate(self.columns_)]
        return self

    def predict(self, X: Any, Y: Any) -> Any:
        """No target's own column of `Y` is used to predict it."""
        X = self._checked(X)
        return self._values([c.estimate(self.models_[i], self._inputs(X, Y, i)) for i, c in enumerate(self.columns_)])

    def score(self, X: Any, Y: Any) -> float:
        return self._score(Y, self.predict(X, Y))


def _out_of_fold(column: Column, estimator: Any, X: np.ndarray, groups: Any) -> np.ndarray:
    """Estimates for every row from models that have not seen it, since estimates are what a chain meets later."""
    groups = np.arange(len(X)) if groups is None or len(np.unique(groups)) < 2 else groups
    estimates = np.zeros((len(X), 1 if column.classes is None else len(column.classes)))
    for train, test in GroupKFold(min(_FOLDS, len(np.unique(groups)))).split(X, groups=groups) if len(X) > 1 else ():
        estimates[test] = column.estimate(column.fit(estimator, X, train), X[test])
    return estimates
