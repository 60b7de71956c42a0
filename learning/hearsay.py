"""A model of the voice that has learnt from weak votes alone, and never scores a point by its own group's votes."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.special

from .ballots import Ballots, fit_agreement, prior_strengths
from .instances import Bag, witnesses
from .model import AT_ONCE, FOLDS, INFORMED, Pool, familiarity, nearest_of, skill_of, usual_distances
from .outcomes import Outcomes
from .process import Kernel, best_kernel, coefficients, invert
from .space import F32, Points
from .targets import Classes, Target

_LEAST_NOISE = 0.5  # or the local kernel learns wrong votes by heart
_MOST = 3000  # points learnt from


@dataclass(frozen=True)
class Hearsay:
    """`coefficients` are [fold, point, outcome], the last with no fold held out. `strengths` are the voters'.

    `skill` is by how many standard errors the voice goes with the votes, and `count` what they are worth in
    independent ones.
    """

    outcomes: Outcomes
    support: Points
    kernel: Kernel
    coefficients: np.ndarray
    distances: np.ndarray
    slope: float
    biases: np.ndarray
    strengths: np.ndarray
    skill: float
    count: float

    def scores(self, points: Points, groups: np.ndarray) -> np.ndarray:
        """[point, outcome], each from the fit that left out its group."""
        folds = np.where((groups >= 0) & (groups % FOLDS < len(self.coefficients) - 1), groups % FOLDS, -1)
        scores = np.zeros((len(points), len(self.biases)), F32)
        for fold in np.unique(folds):
            members = np.flatnonzero(folds == fold)
            for rows in np.split(members, range(AT_ONCE, len(members), AT_ONCE)):
                scores[rows] = self.kernel(points[rows], self.support) @ self.coefficients[fold]
        return scores

    def logits(self, points: Points, groups: np.ndarray) -> np.ndarray:
        """[point, outcome]: 0 where the voice says nothing. A slope of 0 still leaves enough to break ties."""
        logits = (self.slope + 1e-3) * self.scores(points, groups) + self.biases
        logits *= familiarity(nearest_of(points, self.support), self.distances)[:, None]
        return np.asarray(scipy.special.log_softmax(logits, axis=1) + np.log(len(self.biases)))


def trust_in(skill: float) -> float:
    return float(np.clip(skill / INFORMED, 0, 1))


def fit_hearsay(pool: Pool, ballots: Ballots, target: Target, background: str | None = None) -> Hearsay:
    """`ballots` are on the rows of the pool, and there is at least one."""
    sure = 1.0
    if background and isinstance(target, Classes) and ballots.shared[ballots.voter].any():
        ballots, sure = _witnessed(pool, ballots, target, background)
    outcomes = Outcomes.of(target, np.array(ballots.names, object)[ballots.outcome].tolist())
    ballots = outcomes.placed(ballots)
    weights = ballots.weights() / ballots.share * ballots.parts(np.ones(len(ballots.authors)))
    worth = np.minimum(np.bincount(ballots.row, weights, len(pool.points)), 1)
    rows = np.flatnonzero(worth)
    rows = np.sort(rows[np.argsort(np.random.default_rng(0).exponential(size=len(rows)) / worth[rows])[:_MOST]])
    ballots, points, worth = ballots.take(rows), pool.points[rows], worth[rows]

    strengths, kernel = prior_strengths(ballots, 1), None
    for _ in range(1 if len(np.unique(ballots.voter)) == 1 else 2):  # the second time, better rules teach more
        said = ballots.evidence(strengths)
        targets = outcomes.encode(said / said.sum(axis=1).max())
        kernel = best_kernel(points, targets, kernel)
        kernel = replace(kernel, noise=max(kernel.noise, _LEAST_NOISE))
        across = kernel(points, points)
        fits = coefficients(invert(across + np.diag(kernel.noise / worth))[0], targets, ballots.groups % FOLDS)
        scores = np.zeros(targets.shape)
        for fold, fit in enumerate(fits[:-1]):
            scores[ballots.groups % FOLDS == fold] = across[ballots.groups % FOLDS == fold] @ fit
        habits = np.unique([ballots.groups, said.argmax(axis=1)], axis=1, return_inverse=True)[1].ravel()
        skill = skill_of(_means(scores, habits), _means(targets, habits))
        strengths, slope, biases = fit_agreement(ballots, scores, trust_in(skill))
    assert kernel
    distances, trust = usual_distances(points, ballots.groups), trust_in(skill) * sure
    return Hearsay(
        outcomes, points, kernel, fits, distances, trust * slope, trust * biases, strengths, skill, float(worth.sum())
    )


def _means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    totals = np.zeros((groups.max() + 1, values.shape[1]))
    np.add.at(totals, groups, values)
    return np.asarray(totals / np.bincount(groups)[:, None])


def _witnessed(pool: Pool, ballots: Ballots, target: Classes, background: str) -> tuple[Ballots, float]:
    """The votes, with a shared one turned to the background on the rows that it does not seem to hold for."""
    values = np.array(ballots.names, object)[ballots.outcome]
    partly = ballots.shared[ballots.voter] & (values != background)
    bags = {
        (unit, value): Bag(np.unique(ballots.row[partly & (ballots.unit == unit) & (values == value)]), value)
        for unit, value in zip(ballots.unit[partly].tolist(), values[partly], strict=True)
    }
    if not bags:
        return ballots, 1.0
    labels = dict(zip(ballots.row[~partly].tolist(), values[~partly], strict=True))
    inferred, trust = witnesses(pool, labels, list(bags.values()), target, background)
    plain = partly & np.array([inferred.get(row) == background for row in ballots.row.tolist()])
    outcome = np.where(plain, len(ballots.names), ballots.outcome)
    return replace(ballots, outcome=outcome, names=(*ballots.names, background)), trust
