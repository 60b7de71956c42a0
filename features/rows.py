"""The rows that a span of audio gives: one, one a window, or one a frame."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..corpus.audio import RATE, Span
from ..corpus.errors import VoxmineError
from .declare import FeatureSet
from .extractor import extractor_for
from .frames import HOP
from .jit import Matrix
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
    elif windows is None or windows.length >= len(span):
        yield Rows(np.array([span.start]), np.array([span.end]), extractor.functionals(span, threads=threads)[0][None])
    else:
        every = range(span.start, span.end - windows.length + 1, windows.step)

        def measure(first: int) -> Rows:
            starts = every[first : first + _WINDOWS_AT_ONCE]
            values = [extractor.functionals(Span(span.whole, start, start + windows.length))[0] for start in starts]
            return Rows(np.array(starts), np.array(starts) + windows.length, np.stack(values))

        yield from in_order(measure, range(0, len(every), _WINDOWS_AT_ONCE), threads)


def cautions(span: Span, rate: float) -> Iterator[str]:
    """What a user should know about the values of this span."""
    if len(span) < HOP:
        yield f"{1000 * len(span) / RATE:.3g} ms is less than one 10 ms frame, so nothing is defined"
    if rate < NARROW:
        yield f"at {rate:g} Hz it has nothing above {rate / 2:g} Hz, so its spectral values differ from wide-band audio's"
