"""The one interface of all decoders: a scikit-learn estimator outside, and inside a frozen record that gives scores."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, ClassVar, Literal, Protocol, Self, get_type_hints

import msgspec
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ..corpus.errors import VoxmineError, listed, unknown
from ..corpus.store import Store
from .columns import columns_of, mean_score

Seed = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
Input = Literal["clips", "frames", "audio"]
SHORTEST = {"clips": 1, "frames": 2, "audio": 800}  # rows or samples of a clip that can be decoded


class Fitted(Protocol):
    """A frozen record of arrays, which is stored as it is."""

    def scores(self, X: Any) -> list[np.ndarray]:
        """For each target [clip, class], the higher the likelier; or for a number [clip, 1], its standard score."""

    def only(self, targets: Sequence[int]) -> "Fitted": ...


@dataclass(frozen=True)
class Training:
    """`codes` [clip, target] are class numbers or standard scores, and NaN where missing. A clip may have none.

    `widths` are the targets' numbers of classes, or 0 for a number. Clips of one of `groups` are held out together.
    A network keeps its state in `checkpoints` while it learns.
    """

    X: Any
    codes: np.ndarray
    widths: tuple[int, ...]
    groups: np.ndarray
    checkpoints: Store | None = None

    def take(self, rows: np.ndarray) -> "Training":
        return replace(self, X=take(self.X, rows), codes=self.codes[rows], groups=self.groups[rows])

    def of_target(self, target: int) -> "Training":
        """That target alone, and the clips that have it."""
        alone = replace(self, codes=self.codes[:, [target]], widths=(self.widths[target],))
        return alone.take(np.flatnonzero(~np.isnan(self.codes[:, target])))


@dataclass(frozen=True)
class _Some(Sequence[np.ndarray]):
    """Clips that are read only when they are asked for."""

    clips: Sequence[np.ndarray]
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        return self.clips[int(self.rows[index])]


def take(X: Any, rows: np.ndarray) -> Any:
    return _Some(X, rows) if isinstance(X, Sequence) else X[rows]


@dataclass(frozen=True)
class Head:
    """One target's `machine`, which knows only the `classes` that it was shown; with none, all scores are 0."""

    machine: Any
    classes: np.ndarray
    width: int

    def scores(self, X: Any) -> np.ndarray:
        found = self.machine(X) if self.machine else np.ones((len(X), len(self.classes)))
        if not self.width:
            return found if self.machine else np.zeros((len(X), 1))
        scores = np.repeat(found.min(axis=1, keepdims=True) - 1 if found.size else np.zeros((len(X), 1)), self.width, 1)
        scores[:, self.classes] = found
        return scores


@dataclass(frozen=True)
class Heads:
    """Targets that are learnt one by one."""

    heads: tuple[Head, ...]

    @classmethod
    def of(cls, training: Training, learn: Callable[[Training], Any]) -> "Heads":
        """`learn` gets one target at a time, with two values or more, and with classes numbered without gaps."""
        heads = []
        for own in map(training.of_target, range(len(training.widths))):
            (width,), (values, codes) = own.widths, np.unique(own.codes, return_inverse=True)
            own = replace(own, codes=codes.reshape(-1, 1).astype(float), widths=(len(values),)) if width else own
            heads.append(Head(learn(own) if len(values) > 1 else None, values[: width or 0].astype(int), width))
        return cls(tuple(heads))

    def scores(self, X: Any) -> list[np.ndarray]:
        return [head.scores(X) for head in self.heads]

    def only(self, targets: Sequence[int]) -> "Heads":
        return Heads(tuple(self.heads[target] for target in targets))


@dataclass(kw_only=True, eq=False, repr=False)
class Decoder(BaseEstimator):
    """`y` is one target, or a DataFrame of several, with None or NaN where a label is missing.

    `numeric` is True for numbers, or names the columns that are. A subclass says what it `takes`, and has
    a `learn`.
    """

    takes: ClassVar[Input] = "clips"
    takes_numbers: ClassVar[bool] = True
    needs: ClassVar[tuple[str, ...]] = ()  # packages of the extra

    numeric: Any = False
    seed: Seed = 0

    def learn(self, training: Training) -> Fitted:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, groups: Any = None, checkpoints: str | os.PathLike[str] | None = None) -> Self:
        """`groups` are the clips' speakers. A network that is given a folder for `checkpoints` resumes from it."""
        self.set_params(**self.checked(self.get_params()))
        table = pd.DataFrame(y if np.ndim(y) == 2 else {"y": list(y)})
        self.names_ = list(table.columns) if np.ndim(y) == 2 else None
        self.columns_ = columns_of(
            table, list(table) * self.numeric if isinstance(self.numeric, bool) else self.numeric
        )
        X, codes = self._clips(X, None), np.column_stack([column.codes for column in self.columns_])
        groups = np.arange(len(X)) if groups is None else pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]
        if not len(X) == len(codes) == len(groups):
            raise VoxmineError(
                f"X has {len(X)} clips, y {len(codes)} and groups {len(groups)}. Give each clip its own."
            )
        for name, column in zip(table, self.columns_, strict=True):
            if np.nanmin(column.codes) == np.nanmax(column.codes):
                what = "value" if column.classes is None else "class"
                raise VoxmineError(f"Target {name!r} has only one {what}, so there is nothing to learn. Label another.")
            if column.classes is None and not self.takes_numbers:
                raise VoxmineError(f"{type(self).__name__} learns classes, and {name!r} is a number. Choose another.")
        self.shape_, widths = np.shape(X[0])[self.takes != "clips" :], tuple(column.width for column in self.columns_)
        self.fitted_ = self.learn(Training(X, codes, widths, groups, Store.at(checkpoints) if checkpoints else None))
        return self

    @classmethod
    def checked(cls, parameters: dict[str, Any]) -> dict[str, Any]:
        """As their types, even from text."""
        hints, checked = get_type_hints(cls, include_extras=True), dict(parameters)
        for name, value in parameters.items():
            if name not in (known := [each.name for each in fields(cls)]):
                raise unknown(f"parameter of {cls.__name__}", name, set(known) - {"numeric"})
            try:
                plain = value.item() if isinstance(value, np.generic) else value
                checked[name] = value if name == "numeric" else msgspec.convert(plain, hints[name], strict=False)
            except msgspec.ValidationError as error:
                raise VoxmineError(f"{name}={value} does not suit {cls.__name__}: {error}. Change it.") from None
        return checked

    def _clips(self, X: Any, shape: tuple[int, ...] | None) -> Any:
        """`shape` is that of a row, of a frame or of a sample."""
        name, dimensions = type(self).__name__, 2 if self.takes == "frames" else 1
        wanted = {"clips": "a row of features", "frames": "an array [frame, descriptor]", "audio": "samples at 16 kHz"}
        if shape is None:
            self.inputs_ = _named(X)
        elif (given := _named(X)) and self.inputs_ and given != self.inputs_:
            raise VoxmineError(
                f"{name} learnt from the columns {listed(self.inputs_, 3)}, and these are {listed(given, 3)}. "
                "Give the same columns, in the same order."
            )
        X = X.toarray() if scipy.sparse.issparse(X) else X
        X = np.asarray(X, np.float32) if self.takes == "clips" and hasattr(X, "shape") else X
        X = X if isinstance(X, np.ndarray) and X.dtype != object else [np.asarray(clip) for clip in X]
        for number, clip in enumerate(X):
            own = clip.shape[self.takes != "clips" :]
            if clip.ndim != dimensions or clip.dtype.kind not in "fiub" or own != (shape := shape or own):
                like = f", {shape[0]} wide like those that it learns from" if shape else ""
                raise VoxmineError(f"Clip {number} has the shape {clip.shape}. Give {name} {wanted[self.takes]}{like}.")
            if len(clip) < SHORTEST[self.takes]:
                unit = "samples" if self.takes == "audio" else "frames"
                raise VoxmineError(
                    f"Clip {number} is too short: {name} needs {SHORTEST[self.takes]} {unit}, and it has {len(clip)}. "
                    "Leave it out."
                )
        return np.array(X, np.float32).reshape(len(X), *shape or (0,)) if self.takes == "clips" else X

    def decision_function(self, X: Any) -> Any:
        """[clip, class], the higher the likelier; for two classes, the second's lead. A list for several targets."""
        check_is_fitted(self, "fitted_")
        scores = [s[:, 1] - s[:, 0] if s.shape[1] == 2 else s for s in self.fitted_.scores(self._clips(X, self.shape_))]
        return scores if self.names_ else scores[0]

    def predict(self, X: Any) -> Any:
        check_is_fitted(self, "fitted_")
        return self._values(self.fitted_.scores(self._clips(X, self.shape_)))

    def _values(self, scores: Sequence[np.ndarray]) -> Any:
        values = [column.values(each) for column, each in zip(self.columns_, scores, strict=True)]
        return pd.DataFrame(dict(zip(self.names_, values, strict=True))) if self.names_ else values[0]

    def score(self, X: Any, y: Any) -> float:
        """The UAR, or for a number the CCC; the mean of them for several targets."""
        expected = y[self.names_] if self.names_ and isinstance(y, pd.DataFrame) else y
        return mean_score(self.columns_, expected, self.predict(X))

    @property
    def classes_(self) -> Any:
        classes = [column.classes for column in self.columns_]
        return classes if self.names_ else classes[0]

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a Parquet file of plain arrays, which `load_decoder` reads."""
        from .decoders import save_decoder

        check_is_fitted(self, "fitted_")
        save_decoder(self, path)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.numeric is True else "classifier"
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags


def _named(X: Any) -> list[str]:
    """The columns of a DataFrame, or of the first of a list of them."""
    return list(map(str, getattr(X[0] if isinstance(X, list | tuple) and X else X, "columns", ())))
