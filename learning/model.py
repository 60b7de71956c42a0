"""A model of one attribute: fitted to labelled points among a pool of unlabelled ones, and calibrated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .process import Kernel, best_kernel, coefficients, precision, with_copies
from .space import F32, Points
from .targets import Classes, Guesses, Target
from .teaching import teach

FOLDS = 10
_TEACH_FROM, _TEACH_UP_TO = 2, 0.6  # labels a class; and the labelled share of the pool past which it has little to add
INFORMED = 2.5  # standard errors above guessing
BARRED = F32(1e4)
AT_ONCE = 256  # points scored together, so that their kernel stays in the processor's cache


@dataclass(frozen=True)
class Pool:
    """Points with the speaker of each, as any integers. A point whose speaker is not known is its own.

    `copies` are degraded ones, with the row that each is a copy of.
    """

    points: Points
    speakers: np.ndarray
    copies: tuple[Points, np.ndarray] | None = None


@dataclass(frozen=True)
class Expansion:
    """Scores as `kernel(x, support) @ coefficients`, credited to one teacher."""

    teacher: int
    kernel: Kernel
    coefficients: np.ndarray


@dataclass(frozen=True)
class Calibration:
    """The target's own parameters, and the median and 90th percentile of the distance to the nearest labelled point."""

    parameters: np.ndarray
    distances: np.ndarray


@dataclass(frozen=True)
class Model:
    """`support` begins with the `labelled` points. A speaker with no labelled clip gets the calibration `strangers`.

    `trust` is under 1 for a model that has not shown that it beats guessing, or that inferred its own labels.
    """

    target: Target
    support: Points
    labelled: int
    expansions: tuple[Expansion, ...]
    acquainted: Calibration
    strangers: Calibration
    trust: float = 1.0

    @property
    def kernel(self) -> Kernel:
        return self.expansions[0].kernel

    def scores(self, points: Points) -> np.ndarray:
        columns = self.expansions[0].coefficients.shape[1]
        scores = np.zeros((len(points), self.expansions[-1].teacher + 1, columns), F32)
        slopes = np.maximum(self.acquainted.parameters, self.strangers.parameters) if len(self.expansions) > 1 else [1]
        for part in self.expansions:
            if part.teacher == 0 or slopes[part.teacher] > 0:
                support = self.support[: len(part.coefficients)]
                for first in range(0, len(points), AT_ONCE):
                    rows = slice(first, first + AT_ONCE)
                    scores[rows, part.teacher] += part.kernel(points[rows], support) @ part.coefficients
        return scores

    def guess(
        self,
        points: Points,
        acquainted: np.ndarray,
        *,
        scores: np.ndarray | None = None,
        barred: np.ndarray | None = None,
        chances: bool = False,
    ) -> Guesses:
        """`acquainted` points have a speaker with a labelled one. `barred` [point, class] rules classes out."""
        scores = self.scores(points) if scores is None else scores
        if barred is not None:
            scores = scores - BARRED * barred[:, None]
        nearest = nearest_of(points, self.support[: self.labelled])
        both = [
            self.target.decode(scores, calibration.parameters, self.trust * familiarity(nearest, calibration.distances))
            for calibration in (self.acquainted, self.strangers)
        ]
        both = both if chances else [replace(guesses, chances=None) for guesses in both]
        return Guesses.joined(both).take(np.arange(len(points)) + len(points) * ~acquainted)


@dataclass(frozen=True)
class Fit:
    """A model; its `scores` and `guesses` for the pool; and its scores of the labelled points of unseen speakers.

    It is `informed` if it does better than guessing on labels that it was not shown. `honest` are the `scores`, but
    for each labelled point those made without its label. `tested` are guesses for the labelled points, in their order,
    each made without its speaker's labels.
    """

    model: Model
    scores: np.ndarray
    guesses: Guesses
    held_out: np.ndarray
    informed: bool
    honest: np.ndarray
    tested: Guesses | None

    @property
    def kernel(self) -> Kernel:
        return self.model.kernel


def fit_model(
    pool: Pool,
    labels: Mapping[int, str],
    target: Target,
    *,
    final: bool = True,
    teaching: bool = True,
    start: Kernel | None = None,
) -> Fit:
    """Fit to `labels`, by row of the pool. Unless `final`, it is the quick fit that choosing questions needs."""
    rows, values = np.fromiter(labels, int), list(labels.values())
    points, original, place = _arranged(pool, rows)
    speakers, count, own = pool.speakers[rows][original], len(original), np.arange(len(rows))
    targets = target.encode(values)[original]
    kernel = with_copies(best_kernel(points[own], targets[own], start), points[:count], len(rows))
    across = kernel(points, points[:count])
    inverse = precision(across[:count].astype(float), kernel.noise)

    # Held out are single points, for speakers who have other labels; and whole speakers, for those who have none.
    # A copy is held out with its original, and only originals calibrate.
    schemes = [original]
    if final and 1 < len(np.unique(speakers)) < len(rows):
        schemes.append(speakers)
    folds = [_folds(groups) for groups in schemes]
    fits = [coefficients(inverse, targets, fold) for fold in folds]
    stacked = np.concatenate([*(fit[:-1] for fit in fits), fits[0][-1:]])
    turns = [fold + sum(earlier.max() + 1 for earlier in folds[:i]) for i, fold in enumerate(folds)]
    scores = [np.tensordot(across, stacked, (1, 1)).transpose(1, 0, 2)]  # [turn, point, column]; the last turn has all
    expansions = [Expansion(0, kernel, stacked[-1])]
    teachable = isinstance(target, Classes) and _TEACH_FROM * len(target.classes) <= len(rows) < _TEACH_UP_TO * len(
        place
    )
    if final and teaching and teachable:
        assert isinstance(target, Classes)
        _add_teachers(points, target, [values[row] for row in original], turns, scores, expansions)
    every = np.stack(scores, axis=2)

    calibrations = []
    for groups, turn in zip(schemes, turns, strict=True):
        usual = usual_distances(points[own], groups[own])
        calibrations.append(Calibration(target.calibrate(every[turn[own], own], values), usual))
    support = points if len(expansions) > 1 else points[:count]
    unseen = [scores[0][turn[own], own] for turn in turns]
    skill = skill_of(unseen[0], targets[own])
    model = Model(target, support, count, tuple(expansions), calibrations[0], calibrations[-1], trust_of(skill))
    of_pool = every[-1][place]
    guesses = model.guess(pool.points, np.isin(pool.speakers, speakers), scores=of_pool)
    honest = of_pool.copy()
    honest[rows] = every[turns[0][own], own]
    tested = model.guess(points[own], np.zeros(len(own), bool), scores=every[turns[-1][own], own]) if final else None
    return Fit(model, of_pool, guesses, unseen[-1], skill > INFORMED, honest, tested)


def _arranged(pool: Pool, rows: np.ndarray) -> tuple[Points, np.ndarray, np.ndarray]:
    """The labelled `rows`, their copies, and the rest; for the first two kinds, which label each has; and the place
    of each of the pool's rows."""
    copies, owners = pool.copies or (pool.points[:0], rows[:0])
    labels, rest = np.full(len(pool.points), -1), np.setdiff1d(np.arange(len(pool.points)), rows)
    labels[rows] = np.arange(len(rows))
    taught = labels[owners] >= 0
    original, place = np.r_[labels[rows], labels[owners[taught]]], labels.copy()
    place[rest] = len(original) + np.arange(len(rest))
    return Points.joined([pool.points[rows], copies[taught], pool.points[rest]]), original, place


def _add_teachers(
    points: Points,
    target: Classes,
    values: Sequence[str],
    turns: list[np.ndarray],
    scores: list[np.ndarray],
    expansions: list[Expansion],
) -> None:
    """Self-training and, with several sets, co-training. Each turn repeats them without its held-out labels."""
    count, kernel, first = len(values), expansions[0].kernel, scores[0]
    known = np.zeros(first.shape, F32)
    known[:, :count] = target.indicators(values)
    for turn in turns:
        known[turn, np.arange(count)] = 0
    calibration = target.calibrate(first[turns[0], np.arange(count), None], values)
    shares = target.probabilities(first[-1, :, None], calibration).mean(axis=0)
    students = [[kernel]]
    if points.sets > 1:
        students.append(
            [kernel.only(np.arange(number, len(points.views), points.sets)) for number in range(points.sets)]
        )
    for teacher, kernels in enumerate(students, 1):
        taught = teach([student(points, points) for student in kernels], first, known, shares)
        scores.append(taught.scores)
        expansions += [Expansion(teacher, *pair) for pair in zip(kernels, taught.coefficients, strict=True)]


def _folds(groups: np.ndarray) -> np.ndarray:
    names, which = np.unique(groups, return_inverse=True)
    return np.random.default_rng(0).permutation(len(names))[which] % FOLDS


def _distances(a: Points, b: Points) -> np.ndarray:
    """In deviations, between the features as they are."""
    cosines = a.plain @ b.plain.T / a.sets
    return np.sqrt(np.maximum(a.radius[:, None] ** 2 + b.radius**2 - 2 * np.outer(a.radius, b.radius) * cosines, 0))


def nearest_of(points: Points, others: Points) -> np.ndarray:
    blocks = (points[first : first + AT_ONCE] for first in range(0, len(points), AT_ONCE))
    return np.concatenate([np.empty(0), *(_distances(block, others).min(axis=1) for block in blocks)])


def usual_distances(points: Points, groups: np.ndarray) -> np.ndarray:
    """The median and the 90th percentile of the distance to the nearest point of another group."""
    if len(np.unique(groups)) < 2:
        return np.array([1.0, 2.0])
    nearest = np.where(groups[:, None] == groups, np.inf, _distances(points, points)).min(axis=1)
    return np.asarray(np.quantile(nearest, [0.5, 0.9]))


def familiarity(nearest: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """1 for a point as near to the labelled ones as they are to each other, and falling beyond that."""
    median, far = usual
    return np.exp(-0.5 * (np.maximum(nearest - far, 0) / (2 * max(far - median, 0.1 * far, 1e-3))) ** 2)


def trust_of(skill: float) -> float:
    return float(np.clip(0.5 + (skill - INFORMED) / 2, 0, 1))


def skill_of(scores: np.ndarray, targets: np.ndarray) -> float:
    """By how many standard errors held-out scores go with the targets.

    The error is the smaller of two estimates: from the products' own spread, which is the better one for a few clear
    labels, and from shuffling the targets. Each pair of points counts in both their scores, which doubles either.
    """
    scores, targets = scores - scores.mean(axis=0), targets - targets.mean(axis=0)
    products, count = np.sum(scores * targets, axis=1), len(scores)
    if count < 4 or not products.std():
        return 0
    shuffled = np.sum((scores.T @ scores) * (targets.T @ targets)) / count / (count - 1)
    return float(products.mean() / np.sqrt(2 * min(products.var(ddof=1), shuffled) / count))
