"""Audio in the one form that is measured: 16 kHz, one channel, float32, with NaN where samples are missing."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import soxr
from numpy.typing import ArrayLike

from .errors import AudioError, VoxmineError

RATE = 16_000
RATES = (1_000, 768_000)
MOST_CHANNELS = 64
LOUDEST = 1e6  # times full scale; a sample beyond it is damage, and counts as missing
OVERSHOOT = 0.5  # seconds
MIX_SECONDS = 10  # channels are weighed, and samples resampled, in blocks of this length


class Samples(Protocol):
    """Audio that can be sliced: an array, a `Spool` or a `Span`."""

    def __len__(self) -> int: ...
    def __getitem__(self, span: slice, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Span:
    """Samples `start` to `end` of longer audio, not yet read."""

    whole: Samples
    start: int
    end: int

    def __len__(self) -> int:
        return self.end - self.start

    def __getitem__(self, span: slice) -> np.ndarray:
        start, stop, _ = span.indices(len(self))
        return self.whole[self.start + start : self.start + stop]

    def blocks(self) -> Iterator[np.ndarray]:
        """All of it, a minute at a time."""
        return (self[first : first + 60 * RATE] for first in range(0, len(self), 60 * RATE))


def span_of(name: str, samples: Samples, start: float | None, end: float | None) -> Span:
    """The span between two times in seconds. An end that was rounded up, by at most `OVERSHOOT`, is drawn in."""
    length = len(samples) / RATE
    first, last = start or 0.0, length if end is None else end
    if (start, end) != (None, None) and not (0 <= first <= min(last, length) - 1 / RATE and last <= length + OVERSHOOT):
        detail = f"{first:g} to {last:g} s" + (
            f", but the audio ends at {length:.3f} s" if max(first, last) >= length else ""
        )
        raise AudioError(name, "span outside the audio", f"{detail}; give start and end in seconds")
    return Span(samples, round(first * RATE), min(round(last * RATE), len(samples)))


def pulses(hertz: np.ndarray) -> np.ndarray:
    """A train with this pitch at each sample, of about unit power, and flat up to 7.2 kHz."""
    phase = np.cumsum(hertz) / RATE % 1 - 0.5
    return np.asarray(np.sinc(0.9 * phase * RATE / hertz) * np.cos(np.pi * phase) ** 2 * np.sqrt(RATE / hertz))


def mels_of(hertz: ArrayLike) -> np.ndarray:
    return np.asarray(1127 * np.log1p(np.divide(hertz, 700)))


def hertz_of(mels: np.ndarray) -> np.ndarray:
    return 700 * np.expm1(mels / 1127)


def to_float(samples: np.ndarray) -> np.ndarray:
    """Scale by the sample type, so that full scale is 1."""
    if samples.dtype.kind == "f":
        with np.errstate(over="ignore"):
            return samples.astype(np.float32, copy=False)
    half = 2.0 ** (8 * samples.itemsize - 1)
    return samples.astype(np.float32) / np.float32(half) - np.float32(samples.dtype.kind == "u")


def from_array(audio: ArrayLike, rate: float, channel: int | None = None) -> np.ndarray:
    """Conform [sample], [sample, channel] or [channel, sample]; the shorter axis is the channels."""
    samples = np.asarray(audio)
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2):
        raise VoxmineError(
            f"The audio has type {samples.dtype} and shape {samples.shape}. "
            "Give a path, or real numbers shaped [sample] or [sample, channel]."
        )
    if samples.dtype.kind in "iu" and samples.itemsize == 8:
        raise VoxmineError(
            f"The audio has type {samples.dtype}, whose full scale is unknown. "
            "Convert it to the type that it was recorded in, such as int16, or to floats between -1 and 1."
        )
    if samples.size == 0:
        return np.empty(0, np.float32)
    channels = samples[None] if samples.ndim == 1 else samples if len(samples) < samples.shape[1] else samples.T
    if problem := unusable(rate, len(channels), channel):
        raise VoxmineError(f"The audio cannot be measured: {problem}.")
    step = round(MIX_SECONDS * rate)
    blocks = (to_float(channels[:, first : first + step]) for first in range(0, channels.shape[1], step))
    parts = list(conform(blocks, rate, channel))
    return np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts)


def unusable(rate: float, channels: int, channel: int | None) -> str | None:
    """Why audio of this form cannot be conformed, if it cannot."""
    if not RATES[0] <= rate <= RATES[1]:
        return f"its sample rate is {rate:g} Hz; give one from {RATES[0]:,} to {RATES[1]:,}"
    if channels > MOST_CHANNELS:
        return f"it has {channels} channels; give at most {MOST_CHANNELS}"
    if channel is not None and not 0 <= channel < channels:
        return f"it has no channel {channel}; choose from 0 to {channels - 1}"
    return None


def conform(blocks: Iterable[np.ndarray], rate: float, channel: int | None = None) -> Iterator[np.ndarray]:
    """Blocks of floats [channel, sample] at `rate`, as blocks of one channel at `RATE`."""
    chosen = blocks if channel is None else (block[channel : channel + 1] for block in blocks)
    mono = _mixed(map(_without_damage, chosen))
    return mono if rate == RATE else _resampled(mono, rate)


def _without_damage(block: np.ndarray) -> np.ndarray:
    if block.min() >= -LOUDEST and block.max() <= LOUDEST:
        return block
    return np.where(np.abs(block) <= LOUDEST, block, np.float32(np.nan))


def _mixed(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The sum of the channels over the number of copies of the sound that they hold.

    A plain mean would halve speech that is in one channel of two, and cancel it where one is wired in reverse.
    Here identical channels give their mean, while silent or unrelated ones add without changing the level.
    """
    products = np.zeros(())
    for block in blocks:
        if len(block) == 1:
            yield block[0]
            continue
        known = block if np.isfinite(block.sum()) else np.nan_to_num(block)
        products = products + np.vecdot(known[:, None], known[None]).astype(float)
        energies = np.diag(products)
        loudest = energies.argmax()
        signs = np.where(products[loudest] < -0.5 * np.sqrt(energies * energies[loudest]), -1.0, 1.0)
        signs *= signs[0]
        copies = signs @ products @ signs / energies.sum() if energies.any() else 1.0
        yield (signs / max(copies, 1.0)).astype(np.float32) @ block


def _resampled(blocks: Iterable[np.ndarray], rate: float) -> Iterator[np.ndarray]:
    """Resample with missing samples as zeros, since the filter would smear NaN, and mark them again after."""
    stream = soxr.ResampleStream(rate, RATE, 1, dtype="float32")
    gaps, read, written = np.empty((0, 2), np.int64), 0, 0
    for block in itertools.chain(blocks, [None]):
        samples = np.empty(0, np.float32) if block is None else np.ascontiguousarray(block)
        if np.isnan(samples.sum()):
            edges = np.flatnonzero(np.diff(np.isnan(samples), prepend=False, append=False)).reshape(-1, 2)
            gaps = np.vstack([gaps, ((read + edges) * RATE / rate).astype(np.int64) + np.array([0, 1])])
            samples = np.nan_to_num(samples)
        out = stream.resample_chunk(samples, last=block is None)
        for start, end in np.maximum(gaps - written, 0):
            out[start:end] = np.nan
        read, written = read + len(samples), written + len(out)
        gaps = gaps[gaps[:, 1] > written]
        yield out
