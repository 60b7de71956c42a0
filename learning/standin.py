"""The model of `grow` in a decoder's form, so that it can be tested and compared as they are. It is never stored."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .decoder import Decoder, Heads, Training
from .model import AT_ONCE
from .process import Kernel, best_kernel, precision
from .space import Points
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

    def learn(self, training: Training) -> Heads:
        return Heads.of(training, _regression)


def _regression(training: Training) -> _Regression:
    (width,), points = training.widths, training.X
    names: Sequence[str] = training.codes[:, 0].astype(int).astype(str).tolist()
    targets = Classes(tuple(map(str, range(width)))).encode(names) if width else training.codes
    kernel = best_kernel(points, targets)
    return _Regression(kernel, points, precision(kernel(points, points), kernel.noise) @ targets)
