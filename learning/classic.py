"""Decoders of one row of features a clip. scikit-learn fits them, and what it learnt is kept as plain arrays."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Self

import msgspec
import numpy as np

from .decoder import Decoder, Heads, Training
from .space import F32, Scale, unit

_AT_ONCE = 512  # rows
_SHRINKING = 10  # of selection's ridge models, for each feature
_DROPPED = 0.4  # the share of the features that a round of selection drops


@dataclass(frozen=True)
class Prepared:
    """A `machine` that sees some `columns`, standardised."""

    columns: np.ndarray
    scale: Scale
    machine: Any

    def inputs(self, X: np.ndarray) -> np.ndarray:
        return self.scale(X if len(self.columns) == X.shape[1] else X.take(self.columns, axis=1))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.concatenate([self.machine(self.inputs(X[i : i + _AT_ONCE])) for i in range(0, len(X) or 1, _AT_ONCE)])


@dataclass(kw_only=True, eq=False, repr=False)
class OnFeatures(Decoder):
    """Features are standardised, with NaN as the mean. Only the share `select` of them is kept, for each target."""

    select: Annotated[float, msgspec.Meta(gt=0, le=1)] = 1.0

    def machine(self, training: Training) -> Any:
        """For one target: a record that, called on standardised rows, gives their scores."""
        raise NotImplementedError

    def tuned(self, training: Training, kept: int) -> Self:
        """Before `kept` features are selected: afterwards, held-out clips would have helped to choose them."""
        return self

    def learn(self, training: Training) -> Heads:
        return Heads.of(training, self._prepared)

    def _prepared(self, training: Training) -> Prepared:
        scale = Scale.of(training.X)
        training, width = replace(training, X=scale(training.X)), len(scale.mean)
        if (count := max(round(self.select * width), 1)) == width:
            return Prepared(np.arange(width), scale, self.machine(training))
        columns = selected(training.X, training.codes[:, 0], training.widths[0], count)
        machine = self.tuned(training, count).machine(replace(training, X=training.X.take(columns, axis=1)))
        return Prepared(columns, Scale(scale.mean[columns], scale.deviation[columns]), machine)


def balanced(codes: np.ndarray, width: int) -> np.ndarray:
    """A weight for each row, so that all classes weigh the same."""
    return len(codes) / width / np.bincount(codes.astype(int))[codes.astype(int)] if width else np.ones(len(codes))


def selected(scores: np.ndarray, codes: np.ndarray, width: int, count: int) -> np.ndarray:
    """Recursive elimination (Guyon et al. 2002): a ridge model is fitted, its lightest features go, and so on."""
    from sklearn.linear_model import Ridge

    columns, targets = np.arange(scores.shape[1]), np.eye(width)[codes.astype(int)] if width else codes[:, None]
    while len(columns) > count:
        ridge = Ridge(_SHRINKING * len(columns)).fit(scores.take(columns, axis=1), targets, balanced(codes, width))
        weights = np.square(ridge.coef_.reshape(-1, len(columns))).sum(axis=0)
        columns = np.sort(
            columns[np.argsort(-weights, kind="stable")[: max(count, int((1 - _DROPPED) * len(columns)))]]
        )
    return columns


@dataclass(frozen=True)
class Neighbours:
    """`votes` [row, column] are what each of the `rows`, which have unit length, says. `count` of them are heard."""

    rows: np.ndarray
    votes: np.ndarray
    count: int

    def __call__(self, X: np.ndarray) -> np.ndarray:
        from sklearn.neighbors import NearestNeighbors

        if not len(X):
            return self.votes[:0]
        distances, nearest = NearestNeighbors(algorithm="brute").fit(self.rows).kneighbors(unit(X), self.count)
        weights = 1 / (distances**2 + 1e-3)
        return np.asarray(np.einsum("pk,pkc->pc", weights / weights.sum(axis=1, keepdims=True), self.votes[nearest]))


@dataclass(kw_only=True, eq=False, repr=False)
class KNN(OnFeatures):
    """The nearest clips by cosine vote, weighted by their nearness and by the rarity of their class."""

    neighbours: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 15

    def machine(self, training: Training) -> Neighbours:
        codes, (width,) = training.codes[:, 0], training.widths
        votes = np.eye(width)[codes.astype(int)] * balanced(codes, width)[:, None] if width else codes[:, None]
        return Neighbours(unit(training.X), votes.astype(F32), min(self.neighbours, -(-len(codes) // (width or 2))))


@dataclass(frozen=True)
class Gaussians:
    """Diagonal Gaussians [component, dimension], each with the logarithm of its weight."""

    means: np.ndarray
    variances: np.ndarray
    weights: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """The log likelihoods [row, component], but for a constant."""
        constants = self.weights - np.sum(self.means**2 / self.variances + np.log(self.variances), axis=1) / 2
        return np.asarray(X @ (self.means / self.variances).T - X**2 @ (0.5 / self.variances).T + constants)


@dataclass(kw_only=True, eq=False, repr=False)
class Bayes(OnFeatures):
    """Naive Bayes, with a Gaussian for each class and feature, and equal priors."""

    takes_numbers: ClassVar[bool] = False

    def machine(self, training: Training) -> Gaussians:
        from sklearn.naive_bayes import GaussianNB

        model = GaussianNB().fit(training.X, training.codes[:, 0])
        return Gaussians(model.theta_.astype(F32), (model.var_ + 0.1).astype(F32), np.zeros(len(model.theta_), F32))


@dataclass(frozen=True)
class Trees:
    """The nodes of all trees, tree by tree from `roots`. `children` is [node, side], and a leaf is its own child."""

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    values: np.ndarray
    depth: int

    def __call__(self, X: np.ndarray) -> np.ndarray:
        nodes = np.tile(self.roots, (len(X), 1))
        for _ in range(self.depth):
            above = np.take_along_axis(X, self.features[nodes], axis=1) > self.thresholds[nodes]
            nodes = self.children[nodes, above.astype(int)]
        return np.asarray(self.values[nodes].mean(axis=1))


@dataclass(kw_only=True, eq=False, repr=False)
class Forest(OnFeatures):
    """A random forest, with classes weighted equally."""

    trees: Annotated[int, msgspec.Meta(ge=1, le=2000)] = 200

    def machine(self, training: Training) -> Trees:
        from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

        codes, (width,) = training.codes[:, 0], training.widths
        options = {"max_features": "sqrt", "min_samples_leaf": 3 if len(codes) > 100 else 1, "random_state": self.seed}
        forest = (RandomForestClassifier if width else RandomForestRegressor)(self.trees, **options)
        trees = [each.tree_ for each in forest.fit(training.X, codes, balanced(codes, width)).estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees)])
        sides = [np.column_stack([tree.children_left, tree.children_right]) for tree in trees]
        children = [
            root + np.where(s < 0, np.arange(len(s))[:, None], s) for root, s in zip(roots, sides, strict=False)
        ]
        features, thresholds, values = (
            np.concatenate([getattr(tree, name) for tree in trees]) for name in ("feature", "threshold", "value")
        )
        nodes = features.clip(0), thresholds.astype(F32), np.concatenate(children), values[:, 0].astype(F32)
        return Trees(roots[:-1], *nodes, max(int(tree.max_depth) for tree in trees))
