"""Measures of agreement with true labels, and their intervals over speakers."""

from collections.abc import Callable

import numpy as np

Measure = Callable[..., float]
_RESAMPLES = 1000
_BINS = 10


def uar(expected: np.ndarray, got: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Unweighted average recall: the mean, over the classes that occur, of the share of each that was found."""
    weights = np.ones(len(expected)) if weights is None else weights
    classes = np.unique(expected.astype(str) if expected.dtype == object else expected, return_inverse=True)[1]
    totals, found = np.bincount(classes, weights), np.bincount(classes, weights * (expected == got))
    return float(np.mean(found[totals > 0] / totals[totals > 0]))


def ccc(expected: np.ndarray, got: np.ndarray, weights: np.ndarray | None = None) -> float:
    """Lin's concordance correlation coefficient."""
    a, b = expected.astype(float), got.astype(float)
    mean_a, mean_b = np.average(a, weights=weights), np.average(b, weights=weights)
    spread = np.average((a - mean_a) ** 2 + (b - mean_b) ** 2, weights=weights) + (mean_a - mean_b) ** 2
    return float(2 * np.average((a - mean_a) * (b - mean_b), weights=weights) / spread) if spread else 0.0


def mae(expected: np.ndarray, got: np.ndarray, weights: np.ndarray | None = None) -> float:
    return float(np.average(np.abs(expected.astype(float) - got.astype(float)), weights=weights))


def interval(measure: Measure, expected: np.ndarray, got: np.ndarray, speakers: np.ndarray) -> tuple[float, float]:
    """The middle 95 % of the measure when whole speakers are drawn again with replacement."""
    names, which = np.unique(speakers, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), _RESAMPLES)
    low, high = np.quantile([measure(expected, got, counts[which]) for counts in draws], [0.025, 0.975])
    return float(low), float(high)


def equal_error_rate(negatives: np.ndarray, positives: np.ndarray) -> float:
    """The larger of the two error rates, at the threshold on these scores where that is least."""
    if not len(positives):
        return float("nan")
    limits = np.r_[negatives, positives]
    alarms, misses = (np.sort(side).searchsorted(limits, "right") / len(side) for side in (negatives, positives))
    return float(np.maximum(1 - alarms, misses).min())


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Expected calibration error over equally wide bins."""
    which = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return float(np.abs(np.bincount(which, confidence - right)).sum() / len(confidence))
