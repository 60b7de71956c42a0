"""Measuring clips with one or more feature sets, which share all the work that they have in common."""

import bisect
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..corpus.audio import Samples
from ..corpus.errors import unknown
from ..corpus.spool import Spool
from . import statistics
from .contours import STRETCH, ContourPlan, Stretch
from .declare import Contour, FeatureSet
from .frames import F32, HOP
from .jit import Matrix, Vector

LEVELS = ("functionals", "lld", "deltas")
_CELLS = 2_000_000  # contour values summarised at once


def frame_contours(features: FeatureSet, level: str) -> tuple[Contour, ...]:
    """The columns of a frame level: the descriptors, or their deltas."""
    if level not in LEVELS[1:]:
        raise unknown("level", level, LEVELS)
    if level == "lld":
        return features.descriptors
    plain = (contour for contour in features.descriptors if not contour.delta)
    return tuple(dataclasses.replace(contour, name=_delta_name(contour.name), delta=True) for contour in plain)


def _delta_name(name: str) -> str:
    return name.replace("_sma[", "_sma_de[") if "_sma[" in name else name + "_de"


def column_names(features: FeatureSet, level: str = "functionals") -> list[str]:
    return [column.name for column in (features.features if level == LEVELS[0] else frame_contours(features, level))]


class Extractor:
    """Computes the functionals of `sets`, their contours at `frame_level`, or both, and nothing else."""

    def __init__(self, sets: Sequence[FeatureSet], *, functionals: bool = True, frame_level: str | None = None) -> None:
        self._plan = ContourPlan()
        self._summarised = sets if functionals else ()
        self._rows = [self._plan.add([f.contour for f in s.features], s.pitch) for s in self._summarised]
        self._wanted = np.zeros((len(self._plan), statistics.WIDTH), F32)
        self._frame_rows = [self._plan.add(frame_contours(s, frame_level), s.pitch) for s in sets if frame_level]
        self._custom: list[tuple[int, Callable[[np.ndarray], float]]] = []
        self._cells = [self._place(s, rows) for s, rows in zip(self._summarised, self._rows, strict=True)]

    def _place(self, features: FeatureSet, rows: np.ndarray) -> np.ndarray:
        """Where each feature lies in the flattened results, which users' own functionals follow."""
        cells = []
        for row, feature in zip(rows.tolist(), features.features, strict=True):
            compute = feature.functional.compute
            if isinstance(compute, int):
                self._wanted[row, statistics.FAMILIES[bisect.bisect(statistics.FAMILIES, compute) - 1]] = 1
                cells.append(row * statistics.WIDTH + compute)
            else:
                cells.append(self._wanted.size + len(self._custom))
                self._custom.append((row, compute))
        return np.array(cells)

    def frames(self, samples: Samples, *, threads: int = 1) -> Iterator[tuple[int, list[Matrix]]]:
        """The first frame's number and each set's [frame, descriptor], stretch by stretch."""
        return (self._frames_of(stretch) for stretch in self._plan.stretches(samples, threads))

    def _frames_of(self, stretch: Stretch) -> tuple[int, list[Matrix]]:
        return stretch.first, [stretch.contours[rows].T for rows in self._frame_rows]

    def functionals(
        self, samples: Samples, *, threads: int = 1, on_frames: Callable[[int, list[Matrix]], object] | None = None
    ) -> list[Vector]:
        """Each set's functionals of all of `samples`. `on_frames` is handed what `frames` would yield.

        The contours of a long clip wait in a temporary file and are summarised a few at a time.
        """
        count, height, observed = len(samples) // HOP, len(self._wanted), 0
        if on_frames and not count:
            on_frames(0, [np.empty((0, len(rows)), F32) for rows in self._frame_rows])
        with Spool() as spool:
            for stretch in self._plan.stretches(samples, threads):
                if on_frames:
                    on_frames(*self._frames_of(stretch))
                observed += int(stretch.observed.sum())
                if count <= STRETCH:
                    return self._summarise(lambda rows: stretch.contours[rows], count, observed)  # noqa: B023
                spool.append(stretch.contours[:height])

            def read(rows: slice) -> Matrix:
                contours = np.empty((rows.stop - rows.start, count), F32)
                for first in range(0, count, STRETCH):
                    width, start = min(STRETCH, count - first), first * height
                    part = spool[start + rows.start * width : start + rows.stop * width]
                    contours[:, first : first + width] = part.reshape(-1, width)
                return contours

            return self._summarise(read, count, observed)

    def _summarise(self, read: Callable[[slice], Matrix], count: int, observed: int) -> list[Vector]:
        height, step = len(self._wanted), max(1, _CELLS // max(count, 1))
        groups = (slice(first, min(first + step, height)) for first in range(0, height, step))
        results = [statistics.summarise(read(rows), self._wanted[rows], observed).ravel() for rows in groups]
        for row, compute in self._custom:
            values = read(slice(row, row + 1))[0]
            values = values[~np.isnan(values)]
            results.append(np.array([compute(values) if len(values) else np.nan], F32))
        flat = np.concatenate(results)
        return [flat[cells] for cells in self._cells]


@functools.lru_cache(maxsize=32)
def extractor_for(features: FeatureSet, level: str) -> Extractor:
    if level == LEVELS[0]:
        return Extractor([features])
    return Extractor([features], functionals=False, frame_level=level)
