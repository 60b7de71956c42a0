"""What a word stands for: a frame, or the functionals of a short window; scaled, and split into groups of columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from ..corpus.errors import VoxmineError, listed
from .frames import F32
from .jit import Float, Indices, Int, Matrix, Vector, kernel

_FAR = 4  # deviations; a value beyond counts as this far, so that no word is spent on a glitch
FUNCTIONALS = 3  # of a window: the mean, the deviation and the slope


def step_of(word_frames: int) -> int:
    """Frames from one unit to the next."""
    return max(word_frames // 4, 1)


def units_of(frames: np.ndarray, word_frames: int) -> Matrix:
    """[unit, column]. Unit `i` is centred on frame `i * step`, and a window at either end is cut short."""
    frames = np.require(frames, F32, "CW")
    if word_frames == 1:
        return frames
    units = np.empty((-(-len(frames) // step_of(word_frames)), FUNCTIONALS * frames.shape[1]), F32)
    _summarise(frames, word_frames, step_of(word_frames), np.empty((6, frames.shape[1]), F32), units)
    return units


def columns_of(groups: Sequence[str], split: int, descriptors: Sequence[str], word_frames: int) -> list[np.ndarray]:
    """The units' columns for each group, which lists names or parts of them with commas, and then for the rest.

    With no `groups`, the descriptors are `split` into so many runs of neighbours.
    """
    names, left, found = [name.casefold() for name in descriptors], set(range(len(descriptors))), []
    for group in groups:
        found.append(set[int]())
        for part in map(str.strip, group.casefold().split(",")):
            matches = {i for i, name in enumerate(names) if (part == name if part in names else part in name)}
            if not part or not matches & left:
                raise VoxmineError(
                    f"The group {group!r} has no descriptor for {part!r}. "
                    f"Name some of: {listed((descriptors[i] for i in sorted(left)), 80) or 'none is left'}."
                )
            found[-1] |= matches & left
        left -= found[-1]
    firsts = len(names) * np.arange(1 if word_frames == 1 else FUNCTIONALS)
    rest = np.array_split(sorted(left), 1 if groups else split)
    return [
        (firsts[:, None] + group).ravel()
        for group in (*(np.array(sorted(group)) for group in found), *rest)
        if len(group)
    ]


def moments_of(units: np.ndarray) -> np.ndarray:
    """[5, column] of the defined values: their number, mean, variance, least and greatest."""
    known = np.isfinite(units)
    values, count = np.where(known, units, 0).astype(float), known.sum(axis=0)
    mean = values.sum(axis=0) / np.maximum(count, 1)
    variance = np.square(values - mean).sum(axis=0, where=known) / np.maximum(count, 1)
    least, most = values.min(axis=0, where=known, initial=np.inf), values.max(axis=0, where=known, initial=-np.inf)
    return np.array([count, mean, variance, least, most])


@dataclass(frozen=True)
class Scaler:
    """`(value - centre) / spread`, drawn in to `limit`. An undefined value is taken for the `mean`."""

    centre: np.ndarray
    spread: np.ndarray
    mean: np.ndarray
    limit: float

    @classmethod
    def of(cls, parts: Iterable[np.ndarray], scaling: str) -> "Scaler":
        """From the moments of each part of a sample."""
        counts, means, variances, least, most = np.stack(list(parts), axis=1)
        shares = counts / np.maximum(counts.sum(axis=0), 1)
        mean = np.sum(shares * means, axis=0)
        low, high = np.minimum(least.min(axis=0), mean), np.maximum(most.max(axis=0), mean)
        centre, spread, limit = {
            "standard": (mean, np.sqrt(np.sum(shares * (variances + (means - mean) ** 2), axis=0)), _FAR),
            "range": ((high + low) / 2, (high - low) / 2, 1),
            "none": (mean, np.ones_like(mean), 1e15),
        }[scaling]
        return cls(centre.astype(F32), np.where(high > low, spread, 1).astype(F32), mean.astype(F32), limit)

    def __call__(self, units: Matrix, columns: np.ndarray) -> Matrix:
        """Those columns, and one more that sets apart the unvoiced frames, which have many undefined values."""
        scaled = np.empty((len(units), len(columns) + 1), F32)
        parameters = self.centre[columns], 1 / self.spread[columns], self.mean[columns]
        _scale(units, columns.astype(np.int32), *parameters, self.limit, scaled)
        return scaled


@kernel
def _scale(
    units: Matrix, columns: Indices, centre: Vector, gain: Vector, mean: Vector, far: Float, out: Matrix
) -> None:
    for t in range(len(units)):
        row, undefined = out[t], F32(0)
        for c in range(len(columns)):
            row[c] = units[t, np.uint32(columns[c])]
        for c in range(len(columns)):
            known = abs(row[c]) < F32(np.inf)
            row[c] = min(max(((row[c] if known else mean[c]) - centre[c]) * gain[c], -far), far)
            undefined += F32(not known)
        row[-1] = np.sqrt(undefined)


@kernel
def _summarise(frames: Matrix, length: Int, step: Int, sums: Matrix, units: Matrix) -> None:
    """The mean, deviation and regression slope of each descriptor's defined values in each window."""
    width = frames.shape[1]
    n, x, t, xx, xt, tt = sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    for u in range(len(units)):
        first, last = max(u * step - length // 2, 0), min(u * step + (length + 1) // 2, len(frames))
        sums[:] = 0
        for i in range(first, last):
            for c in range(width):
                known = abs(frames[i, c]) < F32(np.inf)
                n[c] += F32(known)
                x[c] += frames[i, c] if known else F32(0)
                t[c] += F32(i - first) if known else F32(0)
        for i in range(first, last):
            for c in range(width):
                known = abs(frames[i, c]) < F32(np.inf)
                dx = frames[i, c] - x[c] / n[c] if known else F32(0)
                dt = F32(i - first) - t[c] / n[c] if known else F32(0)
                xx[c] += dx * dx
                xt[c] += dx * dt
                tt[c] += dt * dt
        for c in range(width):
            units[u, c], units[u, width + c] = x[c] / n[c], np.sqrt(xx[c] / n[c])
            units[u, 2 * width + c] = xt[c] / tt[c]
