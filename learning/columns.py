"""Targets as estimators see them: classes as numbers, and numbers as standard scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor

from ..corpus.errors import VoxmineError, unknown
from .metrics import ccc, uar


@dataclass(frozen=True)
class Column:
    """One target as class numbers, or as standard scores. `classes` is None for a number."""

    codes: np.ndarray
    classes: np.ndarray | None
    mean: float = 0.0
    deviation: float = 1.0

    @classmethod
    def of(cls, values: pd.Series, *, numeric: bool) -> "Column":
        if values.isna().all():
            raise VoxmineError(f"Target {values.name!r} has no label at all. Label some rows, or leave it out.")
        if numeric:
            numbers = values.to_numpy(float, na_value=np.nan)
            mean, deviation = np.nanmean(numbers), np.nanstd(numbers) or 1.0
            return cls((numbers - mean) / deviation, None, mean, deviation)
        codes, classes = pd.factorize(values, sort=True)
        return cls(np.where(codes < 0, np.nan, codes), np.asarray(classes.infer_objects()))

    @property
    def width(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    def fit(self, estimator: Any, X: np.ndarray, rows: np.ndarray) -> Any:
        """On those of `rows` that have a label, or if none has, on all that do."""
        rows = rows[~np.isnan(self.codes[rows])]
        rows = rows if len(rows) else np.flatnonzero(~np.isnan(self.codes))
        y = self.codes[rows] if self.classes is None else self.codes[rows].astype(int)
        constant = DummyRegressor if self.classes is None else DummyClassifier
        return (constant() if np.ptp(y) == 0 else clone(estimator)).fit(X[rows], y)

    def estimate(self, model: Any, X: np.ndarray) -> np.ndarray:
        """[row, class] with a column for every class, whichever the model has seen; or [row, 1] for a number."""
        if self.classes is None:
            return np.asarray(model.predict(X))[:, None]
        if not hasattr(model, "predict_proba"):
            return np.eye(len(self.classes))[model.predict(X)]
        estimates = np.zeros((len(X), len(self.classes)))
        estimates[:, model.classes_] = model.predict_proba(X)
        return estimates

    def given(self, values: pd.Series) -> np.ndarray:
        """True labels in the same form, zero where missing."""
        if self.classes is None:
            return np.nan_to_num((values.to_numpy(float, na_value=np.nan) - self.mean) / self.deviation)[:, None]
        return (pd.Index(self.classes).get_indexer(values)[:, None] == np.arange(len(self.classes))).astype(float)

    def values(self, estimates: np.ndarray) -> np.ndarray:
        return (
            self.mean + self.deviation * estimates[:, 0] if self.classes is None else self.classes[estimates.argmax(1)]
        )


def columns_of(table: pd.DataFrame, numeric: Any) -> list[Column]:
    """`numeric` are the names or the positions of the numbers."""
    wanted = [numeric] if isinstance(numeric, str | int) else list(numeric)
    if strays := [name for name in wanted if name not in [*table, *range(table.shape[1])]]:
        raise unknown("numeric target", str(strays[0]), map(str, table))
    return [Column.of(table.iloc[:, i], numeric=name in wanted or i in wanted) for i, name in enumerate(table)]


def mean_score(columns: Sequence[Column], expected: Any, predicted: Any) -> float:
    """The mean over targets of the UAR, or for a number the CCC, on the labels that are there."""
    scores = []
    for i, column in enumerate(columns):
        true, got = pd.DataFrame(expected).iloc[:, i], pd.DataFrame(predicted).iloc[:, i].to_numpy()
        if (known := true.notna().to_numpy()).any():
            scores.append((ccc if column.classes is None else uar)(true.to_numpy()[known], got[known]))
    return float(np.mean(scores))
