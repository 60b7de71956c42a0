"""Which points to ask about next. A strategy yields rows of the pool, best first, for as long as it is read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from .process import Kernel, precision
from .space import F32, Points

_CANDIDATES, _AUDIENCE = 800, 1500  # the points weighed as questions, and those that an answer is to inform


@dataclass(frozen=True)
class Situation:
    """`open` are the rows that may be asked. `doubt` is None for a number, or with no model; `sizes` count clips."""

    points: Points
    kernel: Kernel
    labelled: np.ndarray
    open: np.ndarray
    doubt: np.ndarray | None
    sizes: np.ndarray
    rng: np.random.Generator


Strategy = Callable[[Situation], Iterator[int]]


def coverage(s: Situation) -> Iterator[int]:
    """The point whose answer would most reduce the model's variance over the pool, where the model is in doubt.

    With no labels there is no doubt to weigh by, and it is plain coverage. That reduction does not depend on what
    the answer is, so each choice can be allowed for before the next, which keeps a batch diverse.
    """
    weight = np.ones(len(s.points))
    if s.doubt is not None:
        ties = s.rng.random(len(s.open))
        weight[s.open[np.lexsort([ties, s.doubt[s.open]])]] = np.arange(1, len(s.open) + 1) / len(s.open)
    weight = (weight * s.sizes).astype(F32)
    # Weighted sampling without replacement: the seed's only effect, and what bounds the work.
    drawn = s.open[np.argsort(s.rng.exponential(size=len(s.open)) / weight[s.open] ** 2)]
    inverse = (
        precision(s.kernel(s.points[s.labelled], s.points[s.labelled]), s.kernel.noise) if len(s.labelled) else None
    )
    at_once = min(_CANDIDATES, len(drawn) * 3 // 4 + 1)
    for first in range(0, len(drawn), at_once):
        rows = drawn[first : first + _AUDIENCE]
        audience, count = s.points[rows], min(at_once, len(rows))
        covariance = s.kernel(audience[:count], audience)
        if inverse is not None:
            known = s.kernel(audience, s.points[s.labelled])
            covariance -= known[:count] @ inverse @ known.T
        worth = weight[rows[:count]].copy()
        for _ in range(count):
            variance = np.maximum(np.diagonal(covariance), 0) + F32(s.kernel.noise)
            best = int(np.argmax(np.where(worth > 0, worth * (np.square(covariance) @ weight[rows]) / variance, -1)))
            yield int(rows[best])
            worth[best] = 0
            covariance -= np.outer(covariance[:, best] / variance[best], covariance[best])


def margin(s: Situation) -> Iterator[int]:
    """The points nearest to a boundary. A baseline."""
    rows = s.rng.permutation(s.open)
    return iter((rows if s.doubt is None else rows[np.argsort(-s.doubt[rows], kind="stable")]).tolist())


def at_random(s: Situation) -> Iterator[int]:
    return iter(s.rng.permutation(s.open).tolist())


STRATEGIES: dict[str, Strategy] = {"coverage": coverage, "margin": margin, "random": at_random}
