"""The space that models work in: each feature set as it is, and as it is relative to the speaker's other clips.

This is the one place where undefined features are handled: NaN becomes the mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

F32 = np.float32
DIMENSIONS = 256  # a view
GROUP = 5  # clips that a speaker needs before anything is read from their mean
_FAR = 3  # deviations; functionals have long tails, and one wild value must not place a clip


@dataclass(frozen=True)
class Scale:
    """Standardises one feature set."""

    mean: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray) -> "Scale":
        """The moments are taken twice, the second time with outliers drawn in."""
        known = np.isfinite(features)
        values, count = np.where(known, features, 0).astype(float), np.maximum(known.sum(axis=0), 1)
        for _ in range(2):
            mean = values.sum(axis=0, where=known) / count
            deviation = np.sqrt(np.square(values - mean).sum(axis=0, where=known) / count)
            np.clip(values, mean - (_FAR + 1) * deviation, mean + (_FAR + 1) * deviation, out=values)
        return cls(mean.astype(F32), np.where(deviation > 1e-6 * np.abs(mean) + 1e-30, deviation, np.inf).astype(F32))

    def __call__(self, features: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):
            scores = np.subtract(features, self.mean, dtype=F32)
            scores /= self.deviation
        np.copyto(scores, 0, where=np.isnan(scores))
        return np.clip(scores, -_FAR, _FAR, out=scores)


def within_groups(scores: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row standardised among the rows of its group, and each group's mean. Groups lie in runs.

    A small group's moments are drawn towards the corpus's, so a clip that is alone keeps its direction.
    """
    starts = np.flatnonzero(np.diff(groups, prepend=groups[:1] - 1))
    sizes = np.diff(starts, append=len(groups))
    relative, means = scores.copy(), scores[starts]
    for index in np.flatnonzero(sizes > 1):
        rows, size = relative[starts[index] : starts[index] + sizes[index]], int(sizes[index])
        means[index] = rows.mean(axis=0)
        rows -= means[index] * F32(size / (size + 2))
        rows /= np.sqrt((np.einsum("ij,ij->j", rows, rows) + 5) / (size + 5))
    return np.clip(relative, -_FAR, _FAR, out=relative), means


def moved_like(relative: np.ndarray, plain: np.ndarray, copies: np.ndarray) -> np.ndarray:
    """Degraded `copies` of rows as they would lie within their groups, if all of each group were degraded."""
    moves = copies - plain
    return np.clip(relative + moves - moves.mean(axis=0), -_FAR, _FAR)


@dataclass(frozen=True)
class Basis:
    """The leading principal axes [feature, axis] of one view."""

    axes: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray) -> "Basis":
        if scores.shape[1] <= DIMENSIONS:
            return cls(np.eye(scores.shape[1], dtype=F32))
        rows, rng = unit(scores), np.random.default_rng(0)
        axes = rng.standard_normal((rows.shape[1], min(DIMENSIONS, len(rows))), F32)
        for _ in range(3):  # subspace iteration: any basis of the leading subspace gives the same cosines
            axes = rows.T @ np.linalg.qr(rows @ axes)[0]
        return cls(np.linalg.qr(axes)[0])

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return unit(scores if self.axes.shape[0] <= DIMENSIONS else scores @ self.axes)


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.sqrt(np.vecdot(rows, rows)), F32(1e-9))[:, None]


@dataclass(frozen=True)
class Points:
    """Clips or speakers as unit vectors in each view: first every set as it is, then perhaps every set by speaker.

    `radius` is how far from the corpus's mean each lay, in deviations, before it was made a unit vector.
    """

    views: tuple[np.ndarray, ...]
    radius: np.ndarray
    sets: int

    def __len__(self) -> int:
        return len(self.radius)

    def __getitem__(self, rows: np.ndarray | slice) -> "Points":
        return Points(tuple(view[rows] for view in self.views), self.radius[rows], self.sets)

    @classmethod
    def joined(cls, parts: Sequence["Points"]) -> "Points":
        views = tuple(map(np.concatenate, zip(*(part.views for part in parts), strict=True)))
        return cls(views, np.concatenate([part.radius for part in parts]), parts[0].sets)

    @property
    def plain(self) -> np.ndarray:
        """[point, axis]: the sets as they are, side by side."""
        return np.hstack(self.views[: self.sets])

    def alone(self) -> "Points":
        """Without the views that need a speaker's other clips."""
        return Points(self.views[: self.sets], self.radius, self.sets)


def project(bases: Sequence[Basis], scores: Sequence[np.ndarray], sets: int) -> Points:
    """Standardised features, one matrix a view, as points."""
    radius = np.sqrt(sum(np.vecdot(view, view) / view.shape[1] for view in scores[:sets]) / sets, dtype=F32)
    return Points(tuple(basis(view) for basis, view in zip(bases, scores, strict=False)), radius, sets)


def principal(values: np.ndarray, most: int) -> np.ndarray:
    """[row, axis]: the rows along their leading principal axes."""
    centred = values - values.mean(axis=0)
    return np.asarray(centred @ np.linalg.eigh(centred.T @ centred)[1][:, : -most - 1 : -1])
