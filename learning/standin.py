"""The model of `grow` in a decoder's form, so that it can be tested and compared as they are. It is never stored."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy.linalg

from .decoder import Decoder, Head, Heads, Training
from .model import AT_ONCE
from .process import Kernel, best_kernel, with_copies
from .space import F32, Points
from .targets import Classes


@dataclass(frozen=True)
class _Regression:
    kernel: Kernel
    support: Points
    coefficients: np.ndarray

    def __call__(self, points: Points) -> np.ndarray:
        blocks = (points[first : first + AT_ONCE] for first in range(0, len(points) or 1, AT_ONCE))
        return np.concatenate([self.kernel(block, self.support) @ self.coefficients for block in blocks])


@dataclass(kw_only=True, eq=False, repr=False)
class GaussianProcess(Decoder):
    """Its `X` is `Points`. It learns from the labels alone, without self-training."""

    def learn(self, training: Training, originals: int | None = None) -> Heads:
        """Rows after so many `originals` are degraded copies."""
        heads = list[Head]()
        for target, count in enumerate(np.sum(~np.isnan(training.codes[:originals]), axis=0)):
            heads += Heads.of(training.of_target(target), functools.partial(_regression, originals=count)).heads
        return Heads(tuple(heads))


def _regression(training: Training, originals: int) -> _Regression:
    (width,), points = training.widths, training.X
    names: Sequence[str] = training.codes[:, 0].astype(int).astype(str).tolist()
    targets = Classes(tuple(map(str, range(width)))).encode(names) if width else training.codes
    kernel = with_copies(best_kernel(points[:originals], targets[:originals]), points, originals)
    covariance = kernel(points, points) + kernel.noise * np.eye(len(points), dtype=F32)
    return _Regression(kernel, points, scipy.linalg.cho_solve(scipy.linalg.cho_factor(covariance.T), targets))
