"""The rows that a span of audio gives: one, one a window, or one a frame."""

import functools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..corpus.audio import RATE, Span
from ..corpus.errors import VoxmineError
from .declare import FeatureSet
from .extractor import column_names, extractor_for
from .frames import HOP
from .jit import Matrix, Vector
from .pretrained import DEFAULT_MODEL, WHISPER, find_model
from .sets import feature_set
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


@dataclass(frozen=True, eq=False)
class Meter:
    """The columns of a set; and `rows(span, threads, text=None)`, which gives a bounded number of them at a time."""

    names: Sequence[str]
    rows: Callable[..., Iterator[Rows]]


def meter_for(
    features: str | os.PathLike[str] | FeatureSet,
    level: str = "functionals",
    windows: Windows | None = None,
    pitch_range: tuple[float, float] | None = None,
    encoder: str | os.PathLike[str] | None = None,
) -> Meter:
    """`encoder` is the model of the set `whisper`. A span shorter than the window is one window."""
    if not (isinstance(features, str) and features.lower() == WHISPER):
        if encoder:
            raise VoxmineError(f"An encoder is for the set {WHISPER}. Choose that set, or leave out {encoder}.")
        return _meter(feature_set(features, pitch_range), level, windows)
    if level != "functionals":
        raise VoxmineError(f"The set {WHISPER} is pooled over time, and has no level {level!r}. Use windows instead.")
    folder = find_model(encoder or DEFAULT_MODEL)
    from .encoders import load_encoder

    embed = load_encoder(folder)
    return Meter(embed.names, _windowed(lambda part, _: next(embed([part])), windows))


@functools.lru_cache(maxsize=32)
def _meter(features: FeatureSet, level: str, windows: Windows | None) -> Meter:
    extractor = extractor_for(features, level)

    def frames(span: Span, threads: int, text: object = None) -> Iterator[Rows]:
        for first, (values,) in extractor.frames(span, threads=threads):
            starts = span.start + HOP * np.arange(first, first + len(values))
            yield Rows(starts, starts + HOP, values)

    functionals = _windowed(lambda part, threads: extractor.functionals(part, threads=threads)[0], windows)
    return Meter(column_names(features, level), functionals if level == "functionals" else frames)


def _windowed(measure: Callable[[Span, int], Vector], windows: Windows | None) -> Callable[..., Iterator[Rows]]:
    return lambda span, threads, text=None: window_rows(span, measure, windows, threads)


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
