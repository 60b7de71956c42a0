"""What a worker does for a study: learn without some speakers, and score their clips, perhaps degraded too."""

import contextlib
import functools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..learning.decoder import Decoder, Training, take
from ..learning.decoding import Evened
from ..learning.routing import learn_with
from ..learning.space import Points, Scale
from ..learning.standin import GaussianProcess
from ..learning.trial import Schemes, Trial, try_fold
from .feeding import Reader, usable
from .pooling import Views

ALL = -1  # in place of a fold: nothing is held out
NEVER = -2  # the fold of a clip that is never held out


@dataclass(frozen=True)
class Outcome:
    """For each target, the `scores` of clips that were held out, and NaN for others; and the same for each of the
    `tests`. `seconds` are one core's."""

    scores: list[np.ndarray]
    seconds: float
    tests: tuple[list[np.ndarray], ...] = ()
    fitted: Evened | None = None
    schemes: tuple[Schemes, ...] = ()

    def __add__(self, other: "Outcome") -> "Outcome":
        pairs = zip((self.scores, *self.tests), (other.scores, *other.tests), strict=True)
        scores, *tests = (list(map(np.fmax, *pair)) for pair in pairs)
        seconds, schemes = self.seconds + other.seconds, self.schemes + other.schemes
        return Outcome(scores, seconds, tuple(tests), self.fitted or other.fitted, schemes)


@dataclass(frozen=True)
class Task:
    """`training` has no X yet. Its first `count` clips are the study's, and any others have no label.

    Each of the `turns` is a fold to hold out, and gets at most `labels` labels. `copies` are learnt from too, and
    `tests` are only scored. After the `deadline`, in seconds of the epoch, no turn is begun and there is no outcome.
    """

    decoder: Decoder
    read: Reader
    training: Training
    count: int
    chunks: np.ndarray
    folds: np.ndarray
    turns: Sequence[int]
    labels: int | None = None
    schemes: bool = False
    copies: Sequence[Reader] = ()
    tests: Sequence[Reader] = ()
    deadline: float = math.inf


class _Lens:
    """Features as `grow` sees them. Like `grow`, it takes its axes from all clips, but from no label."""

    def __init__(self, sets: Sequence[np.ndarray], chunks: np.ndarray, present: np.ndarray) -> None:
        self.chunks, self.scales = chunks, [Scale.of(values) for values in sets]
        self.views = self._views(sets, present)
        self.space = self.views.take(np.flatnonzero(present)).space(self.scales, np.bincount(chunks).max())

    def _views(self, sets: Sequence[np.ndarray], present: np.ndarray) -> Views:
        chunks = np.where(present, self.chunks, -1)
        order = np.argsort(chunks, kind="stable")
        return Views.of(self.scales, (values[order] for values in sets), chunks[order]).take(np.argsort(order))

    def clips(self, sets: Sequence[np.ndarray], present: np.ndarray) -> Points:
        return self._views(sets, present).clips(self.space)

    def copies(self, sets: Sequence[np.ndarray], present: np.ndarray) -> Points:
        rows = np.flatnonzero(present)
        moved = self.views.take(rows).moved_to(self.scales, (values[rows] for values in sets))
        return (
            moved.clips(self.space)[np.maximum(np.cumsum(present) - 1, 0)] if len(rows) else self.clips(sets, present)
        )


def run_task(task: Task) -> Outcome | None:
    start, takes = time.perf_counter(), task.decoder.takes
    with contextlib.ExitStack() as stack:

        def opened(read: Reader, shown: Callable[[Any, np.ndarray], Any] | None = None) -> tuple[Any, np.ndarray]:
            able = usable(takes, X := stack.enter_context(read()))
            return shown(X, able) if shown else X, able

        (X, able), lens = opened(task.read), None
        if isinstance(task.decoder, GaussianProcess):
            X = (lens := _Lens(X, task.chunks, able)).views.clips(lens.space)
        copies = [opened(read, lens.copies if lens else None) for read in task.copies]
        tests = [opened(read, lens.clips if lens else None) for read in task.tests]
        outcomes = []
        for fold in task.turns:
            if time.time() > task.deadline:
                return None
            outcomes.append(_turn(task, fold, [(X, able), *tests], copies))
            outcomes[-1], start = replace(outcomes[-1], seconds=outcomes[-1].seconds - start), time.perf_counter()
    return functools.reduce(Outcome.__add__, outcomes)


def _turn(
    task: Task, fold: int, inputs: Sequence[tuple[Any, np.ndarray]], copies: Sequence[tuple[Any, np.ndarray]]
) -> Outcome:
    """Nothing of the held-out speakers reaches a decoder, not even without labels. `seconds` is the clock's reading."""
    decoder, codes, (X, able) = task.decoder, task.training.codes.copy(), inputs[0]
    scores = [[np.full((task.count, width or 1), np.nan) for width in task.training.widths] for _ in inputs]
    held, labelled = task.folds == fold, ~np.isnan(codes).all(axis=1)
    if not len(taught := np.flatnonzero(able & ~held & labelled)):
        return Outcome(scores[0], time.perf_counter(), tuple(scores[1:]))
    if task.labels:
        unshown = np.random.default_rng([decoder.seed, fold + 1]).permutation(taught)[task.labels :]
        codes[unshown], taught = np.nan, np.setdiff1d(taught, unshown)
    training = replace(task.training, X=X, codes=codes)
    originals = training.take(np.flatnonzero(able & ~held) if pretrains(decoder) else taught)
    fitted = learn_with(decoder, originals, [replace(training, X=Y).take(taught[there[taught]]) for Y, there in copies])
    evened = Evened.of(fitted, training.take(taught))
    for of_input, (Y, there) in zip(scores, inputs, strict=True):
        tested = np.flatnonzero(there & held & labelled)
        for of_target, found in zip(of_input, evened.scores(take(Y, tested)), strict=True):
            of_target[tested] = found
    clock, trial = time.perf_counter(), Trial(codes, training.widths, training.groups, task.folds, decoder.seed)
    schemes = (try_fold(trial, X, fold, fitted),) if task.schemes else ()
    return Outcome(scores[0], clock, tuple(scores[1:]), evened if fold == ALL else None, schemes)


def pretrains(decoder: Decoder) -> bool:
    return bool(getattr(decoder, "pretrain", 0))
