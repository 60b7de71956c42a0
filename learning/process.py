"""Gaussian-process regression on a sum of kernels, whose weights are chosen by the evidence of the labels.

Each view gives two kernels: the cosine, and the part of `exp(3 (cosine - 1))` that is not linear, which is large only
between near neighbours. So the evidence decides which sets count, and whether relative to the speaker or not.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
import scipy.optimize

from .gate import Gate
from .space import F32, Points

_SHARPNESS = 3.0
_NEAR = F32(1 / (np.exp(_SHARPNESS) - 1 - _SHARPNESS))  # makes the second kernel 1 between a point and itself
_OFFSET = 0.05  # a constant kernel, for what the mean of a few labels gets wrong
_NOISE, _LEAST_NOISE = 0.3, 0.02
_LEEWAY = 1.5  # the prior deviation of each weight's logarithm
_EVIDENCE_FROM = 500  # labels; more would only make the search slow


@dataclass(frozen=True)
class Kernel:
    """`weights` [view, 2]; and the variance of a label about its true value.

    Points on different sides of a `gate` say nothing about each other.
    """

    weights: np.ndarray
    noise: float
    gate: Gate | None = None

    @classmethod
    def even(cls, views: int) -> "Kernel":
        return cls(np.full((views, 2), 0.5 / views, F32), _NOISE)

    def __call__(self, a: Points, b: Points) -> np.ndarray:
        total = np.full((len(a), len(b)), _OFFSET - self.weights[:, 1].sum() * _NEAR, F32)
        for (linear, near), x, y in zip(self.weights.astype(F32), a.views, b.views, strict=True):
            if not linear and not near:
                continue
            scaled = (x * F32(_SHARPNESS)) @ y.T
            total += (linear / F32(_SHARPNESS) - near * _NEAR) * scaled
            total += np.multiply(np.exp(scaled, out=scaled), near * _NEAR, out=scaled)
        if self.gate:
            total *= self.gate(a.plain)[:, None] == self.gate(b.plain)
        return total

    def only(self, views: np.ndarray) -> "Kernel":
        """The same with the other views left out, at the same overall scale."""
        weights = self.weights * np.isin(np.arange(len(self.weights)), views)[:, None]
        return replace(self, weights=weights * (self.weights.sum() / weights.sum()))


def best_kernel(points: Points, targets: np.ndarray, start: Kernel | None = None) -> Kernel:
    """The weights and the noise under which `targets` [point, column] are most probable."""
    rows = np.random.default_rng(0).permutation(len(points))[:_EVIDENCE_FROM]
    points, y, even = points[rows], targets[rows].astype(float), Kernel.even(len(points.views))
    cosines = [_SHARPNESS * (view @ view.T).astype(float) for view in points.views]
    parts = np.array([part for c in cosines for part in (c / _SHARPNESS, (np.exp(c) - 1 - c) * _NEAR)])
    identity, usual = np.eye(len(y)), np.log(np.append(even.weights, even.noise))

    def cost(logs: np.ndarray) -> tuple[float, np.ndarray]:
        weights = np.exp(logs)
        inverse, log_determinant = invert(np.tensordot(weights[:-1], parts, 1) + weights[-1] * identity + _OFFSET)
        alpha = inverse @ y
        slope = y.shape[1] * inverse - alpha @ alpha.T
        gradient = np.append(parts.reshape(len(parts), -1) @ slope.ravel(), np.trace(slope)) * weights
        surprise = np.sum(alpha * y) + y.shape[1] * log_determinant + np.sum(((logs - usual) / _LEEWAY) ** 2)
        return surprise / 2, gradient / 2 + (logs - usual) / _LEEWAY**2

    first = np.log(np.append(start.weights, start.noise)) if start else usual
    bounds = [(-9, 4)] * len(parts) + [(np.log(_LEAST_NOISE), 2)]
    found = scipy.optimize.minimize(cost, first, jac=True, bounds=bounds, options={"maxiter": 8 if start else 20})
    return Kernel(np.exp(found.x[:-1]).reshape(-1, 2).astype(F32), float(np.exp(found.x[-1])))


def with_copies(kernel: Kernel, points: Points, originals: int) -> Kernel:
    """For `points` that are so many `originals`, and then any degraded copies of them."""
    return replace(kernel, gate=Gate.of(points.plain, originals)) if len(points) > originals else kernel


def invert(covariance: np.ndarray) -> tuple[np.ndarray, float]:
    """The inverse and the log determinant of a positive definite matrix."""
    lower = np.linalg.cholesky(covariance)
    inverse = scipy.linalg.get_lapack_funcs("potri", [lower])(lower, lower=True)[0]
    return inverse + np.tril(inverse, -1).T, 2 * float(np.log(np.diag(lower)).sum())


def precision(covariance: np.ndarray, noise: float) -> np.ndarray:
    return invert(covariance + noise * np.eye(len(covariance), dtype=covariance.dtype))[0]


def coefficients(inverse: np.ndarray, targets: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """[fold, point, column]: the fit with each fold held out in turn, and last the fit on all points."""
    alpha = inverse @ targets
    fits = np.repeat(alpha[None], folds.max() + 2, axis=0)
    for fold, fit in enumerate(fits[:-1]):
        held = np.flatnonzero(folds == fold)
        fit -= inverse[:, held] @ np.linalg.solve(inverse[np.ix_(held, held)], alpha[held])
        fit[held] = 0
    return fits.astype(F32)
