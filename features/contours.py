"""From samples to the contours that feature sets ask for, a bounded stretch at a time."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..corpus.audio import Samples
from .analysis import Spectrum, Voice
from .declare import FRAMES, Contour
from .frames import F32, FRAME_RATE, HOP, NAN
from .jit import IndexMatrix, Matrix, Vector, helper, kernel
from .pitch import PitchRange
from .threads import in_order

STRETCH = 60 * FRAME_RATE  # frames analysed at once
MARGIN = 2 * FRAME_RATE  # more on either side, in which the RASTA filter and the pitch path settle
_SMOOTH, _DELTA = 1, 2


@dataclass(frozen=True)
class Stretch:
    """Contours [contour, frame] from frame `first` on, and for each frame whether its samples were all there."""

    first: int
    contours: Matrix
    observed: np.ndarray


class ContourPlan:
    """The distinct contours of one or more sets, and the measures that they need, each once."""

    def __init__(self) -> None:
        self._measures: dict[tuple[Callable[[Any], np.ndarray], PitchRange | None], int] = {}
        self._masks: dict[tuple[bool, str, PitchRange | None], int] = {}
        self._rows: dict[tuple[int, int, int, int], int] = {}
        self._steps = np.empty((0, 4), np.int32)

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, contours: Sequence[Contour], pitch: PitchRange) -> np.ndarray:
        """The row that each of `contours` will have."""
        rows = {contour: self._row(contour, pitch) for contour in dict.fromkeys(contours)}
        self._steps = np.array(list(self._rows), np.int32).reshape(-1, 4)
        return np.array([rows[contour] for contour in contours], np.intp)

    def _row(self, contour: Contour, pitch: PitchRange) -> int:
        descriptor = contour.descriptor
        measure = (descriptor.measure, pitch if descriptor.kind == "voice" else None)
        mask = (descriptor.kind == "shape", contour.frames, None if contour.frames == FRAMES[0] else pitch)
        step = (
            self._measures.setdefault(measure, len(self._measures)),
            descriptor.row,
            self._masks.setdefault(mask, len(self._masks)),
            _SMOOTH * contour.smooth | _DELTA * contour.delta,
        )
        return self._rows.setdefault(step, len(self._rows))

    def stretches(self, samples: Samples, threads: int = 1) -> Iterator[Stretch]:
        """The contours of all of `samples`, in order. The result does not depend on `threads`."""
        firsts = range(0, len(samples) // HOP, STRETCH)
        return in_order(lambda first: self._stretch(samples, first), firsts, min(threads, len(firsts)))

    def _stretch(self, samples: Samples, first: int) -> Stretch:
        before = min(first, MARGIN)
        spectrum = Spectrum(samples[(first - before) * HOP : (first + STRETCH + MARGIN) * HOP])
        voices: dict[PitchRange, Voice] = {}

        def voice(pitch: PitchRange) -> Voice:
            return voices.get(pitch) or voices.setdefault(pitch, Voice(spectrum, pitch))

        parts = [measure(voice(pitch) if pitch else spectrum) for measure, pitch in self._measures]
        raw = np.concatenate([part.reshape(-1, spectrum.count) for part in parts], dtype=F32)
        offsets = np.cumsum([0, *(part.size // spectrum.count for part in parts)], dtype=np.int32)
        observed = np.ones(spectrum.count, bool) if spectrum.spoilt is None else ~spectrum.spoilt
        masks = spectrum.rows(len(self._masks))
        for mask, (shape, frames, pitch) in zip(masks, self._masks, strict=True):
            keep = observed & spectrum.sounding if shape else observed
            if pitch:
                keep = keep & (np.isnan(voice(pitch).f0) == (frames == "unvoiced"))
            mask[:] = keep
        steps = self._steps.copy()
        steps[:, 1] += offsets[steps[:, 0]]
        contours = spectrum.rows(len(steps))
        _shape(np.ascontiguousarray(raw), masks, steps, np.empty(spectrum.count + 4, F32), contours)
        kept = slice(before, before + STRETCH)
        return Stretch(first, contours[:, kept], observed[kept])


@helper
def _known(value: F32, otherwise: F32) -> F32:
    return otherwise if np.isnan(value) else value


@helper
def _smooth(padded: Vector, out: Vector) -> None:
    """The mean of a frame and those of its two neighbours that are defined."""
    for t in range(len(out)):
        before, at, after = padded[t + 1], padded[t + 2], padded[t + 3]
        count = F32(1) + F32(not np.isnan(before)) + F32(not np.isnan(after))
        out[t] = at + (_known(before - at, F32(0)) + _known(after - at, F32(0))) / count


@helper
def _delta(padded: Vector, out: Vector) -> None:
    """The regression slope a frame over five frames, repeating the last defined value past the end of a run."""
    for t in range(len(out)):
        at, far_before, far_after = padded[t + 2], padded[t], padded[t + 4]
        before, after = _known(padded[t + 1], at), _known(padded[t + 3], at)
        far_before = at if np.isnan(padded[t + 1]) else _known(far_before, before)
        far_after = at if np.isnan(padded[t + 3]) else _known(far_after, after)
        out[t] = at if np.isnan(at) else F32(0.1) * (after - before) + F32(0.2) * (far_after - far_before)


@kernel
def _shape(raw: Matrix, masks: Matrix, steps: IndexMatrix, padded: Vector, contours: Matrix) -> None:
    """Mask, smooth and difference. A row of `steps` is a measure, a row of `raw`, a mask, and what to do."""
    padded[0] = padded[1] = padded[-2] = padded[-1] = NAN
    inner = padded[2:-2]
    for c in range(len(steps)):
        x, keep, out = raw[steps[c, 1]], masks[steps[c, 2]], contours[c]
        for t in range(len(out)):
            inner[t] = out[t] = x[t] if (keep[t] > 0) & (abs(x[t]) < np.inf) else NAN
        if steps[c, 3] & _SMOOTH:
            _smooth(padded, out)
        if steps[c, 3] & _DELTA:
            for t in range(len(out)):
                inner[t] = out[t]
            _delta(padded, out)
