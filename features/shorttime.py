"""Short-time spectra that can be turned back into sound, and changing audio of any length a minute at a time."""

import contextlib
from collections.abc import Callable, Iterator

import numpy as np

from ..corpus.audio import RATE, Span
from ..corpus.spool import Spool

SIZE, HOP = 512, 128
HERTZ = np.fft.rfftfreq(SIZE, 1 / RATE).astype(np.float32)
_TAPER = np.hanning(SIZE + 1)[:-1].astype(np.float32)
_OVERLAP = SIZE // HOP

Change = Callable[[np.ndarray], np.ndarray]  # finite samples in, and as many out


def spectra_of(samples: np.ndarray) -> np.ndarray:
    """[frame, bin]. Frame `n` is centred on sample `(n - 1) HOP`."""
    padded = np.pad(samples.astype(np.float32), (SIZE - HOP, SIZE))
    return transformed(np.lib.stride_tricks.sliding_window_view(padded, SIZE)[::HOP] * _TAPER, SIZE)


def transformed(frames: np.ndarray, size: int) -> np.ndarray:
    """The real Fourier transform. Only with this norm does NumPy stay in float32, which is eight times as fast."""
    spectra = np.fft.rfft(frames, size, norm="forward")
    spectra *= size
    return spectra


def sound_from(spectra: np.ndarray, length: int) -> np.ndarray:
    """The samples whose spectra are nearest to these."""
    frames = (np.fft.irfft(spectra) * _TAPER).reshape(-1, _OVERLAP, HOP)
    sums = np.zeros((len(frames) + _OVERLAP, HOP), np.float32)
    for part in range(_OVERLAP):
        sums[part : part + len(frames)] += frames[:, part]
    return sums.ravel()[SIZE - HOP :][:length] / (_TAPER @ _TAPER / HOP)


def power_of(samples: np.ndarray) -> float:
    return float(np.mean(np.square(samples, dtype=float))) if len(samples) else 0.0


def as_loud_as(samples: np.ndarray, model: np.ndarray) -> np.ndarray:
    return (samples * np.sqrt(power_of(model) / (power_of(samples) or 1))).astype(np.float32)


@contextlib.contextmanager
def changed_span(span: Span, change: Change | None) -> Iterator[Span]:
    """Missing samples stay missing."""
    if change is None:
        yield span
        return
    with Spool() as spool:
        for block in span.blocks():
            spool.append(np.where(np.isnan(block), block, change(np.nan_to_num(block))))
        yield Span(spool, 0, len(spool))
