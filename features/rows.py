"""The rows that a span of audio gives: one, one a window, or one a frame."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..corpus.audio import RATE, Span
from ..corpus.errors import VoxmineError
from .declare import FeatureSet
from .extractor import extractor_for
from .frames import HOP
from .jit import Matrix, Vector
from .threads import in_order

_WINDOWS_AT_ONCE = 32
NARROW = 11_000  # hertz; below this rate the formant band is not all there


@dataclass(frozen=True)
class Rows:
    """Values [row, column], with each row's first sample and the one after its last."""

    starts: np.ndarray
    ends: np.ndarray
    values: Matrix


@dataclass(frozen=True)
class Windows:
    """Sliding windows, in samples."""

    length: int
    step: int

    @classmethod
    def of(cls, window: float | None, step: float | None, level: str) -> "Windows | None":
        """From seconds. Without a step the windows touch."""
        if window is None and step is None:
            return None
        if window is None or level != "functionals":
            raise VoxmineError("A step needs a window, and windows need the level 'functionals'. Change one of them.")
        step = window if step is None else step
        if not all(HOP / RATE <= seconds < math.inf for seconds in (window, step)):
            raise VoxmineError(f"The window is {window:g} s and the step {step:g} s. Make each at least 0.01 s.")
        return cls(round(window * RATE), round(step * RATE))


def measure_rows(
    span: Span, features: FeatureSet, level: str, windows: Windows | None = None, threads: int = 1
) -> Iterator[Rows]:
    """The rows of `span`, a bounded number at a time. A span shorter than the window is one window."""
    extractor = extractor_for(features, level)
    if level != "functionals":
        for first, (values,) in extractor.frames(span, threads=threads):
            starts = span.start + HOP * np.arange(first, first + len(values))
            yield Rows(starts, starts + HOP, values)
    else:
        yield from window_rows(span, lambda part, n: extractor.functionals(part, threads=n)[0], windows, threads)


def window_rows(
    span: Span, measure: Callable[[Span, int], Vector], windows: Windows | None, threads: int
) -> Iterator[Rows]:
    """`measure(part, threads)` of the whole span, or of each window that fits in it."""
    if windows is None or windows.length >= len(span):
        return iter([Rows(np.array([span.start]), np.array([span.end]), measure(span, threads)[None])])
    every = range(span.start, span.end - windows.length + 1, windows.step)

    def some(first: int) -> Rows:
        starts = np.array(every[first : first + _WINDOWS_AT_ONCE])
        values = [measure(Span(span.whole, start, start + windows.length), 1) for start in starts.tolist()]
        return Rows(starts, starts + windows.length, np.stack(values))

    return in_order(some, range(0, len(every), _WINDOWS_AT_ONCE), threads)


def cautions(span: Span, rate: float, damaged: int = 0) -> Iterator[tuple[str, str]]:
    """What a user should know about the values of this span: each a reason and a detail."""
    if len(span) < HOP:
        yield "too short", f"{1000 * len(span) / RATE:.3g} ms is less than one 10 ms frame, so nothing is defined"
    if rate < NARROW:
        yield "narrow band", f"nothing lies above {rate / 2:g} Hz, so spectral values differ from wide-band audio's"
    missing = sum(np.count_nonzero(np.isnan(block)) for block in span.blocks())
    if missing or damaged:
        lost = f"{missing / RATE:.3g} s of missing samples" if missing else "packets that could not be decoded"
        yield "damaged", f"{lost} are left out"
