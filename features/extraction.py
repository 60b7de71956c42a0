"""`extract`: a path or an array in, a DataFrame out."""

import contextlib
import functools
import os
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..corpus.audio import RATE, Samples, Span, from_array, span_of
from ..corpus.errors import VoxmineError
from .declare import FeatureSet
from .rows import Meter, Windows, cautions, meter_for


def extract(
    audio: str | os.PathLike[str] | ArrayLike,
    sample_rate: float | None = None,
    *,
    features: str | os.PathLike[str] | FeatureSet = "egemaps",
    level: str = "functionals",
    start: float | None = None,
    end: float | None = None,
    window: float | None = None,
    step: float | None = None,
    pitch_range: tuple[float, float] | None = None,
    channel: int | None = None,
    encoder: str | os.PathLike[str] | None = None,
    threads: int = 1,
) -> pd.DataFrame:
    """Measure a file, or an array of any sample type at `sample_rate`, from `start` to `end` seconds.

    `level="functionals"` gives one row, or with `window` one for every `step` seconds, indexed by start and end.
    `"lld"` gives the descriptors and `"deltas"` their deltas, a row every 10 ms indexed by the frame's centre.
    Values are float32, and NaN where undefined: pitch without a voice, or anything of under 10 ms.
    Channels are mixed unless `channel` (from 0) picks one. `threads` share audio of over a minute.
    `encoder` is the hub name or the folder of the model for `features="whisper"`.

    >>> tone = np.sin(2 * np.pi * 220 * np.arange(16_000) / 16_000)
    >>> round(float(extract(tone, 16_000).loc[0, "F0semitoneFrom27.5Hz_sma3nz_amean"]))
    36
    """
    windows = Windows.of(window, step, level)
    columns = _columns(meter := meter_for(features, level, windows, pitch_range, encoder))
    with opened_span(audio, sample_rate, start, end, channel) as span:
        parts = list(meter.rows(span, threads))
    if level == "functionals" and not windows:
        return pd.DataFrame(parts[0].values, columns=columns.view(), copy=False)
    starts, ends = (np.concatenate([np.empty(0), *(getattr(p, side) for p in parts)]) for side in ("starts", "ends"))
    index: Any = pd.Index((starts + ends) / (2 * RATE), name="time")
    if windows:
        index = pd.MultiIndex.from_arrays([starts / RATE, ends / RATE], names=["start", "end"])
    values = np.concatenate([np.empty((0, len(columns)), np.float32), *(part.values for part in parts)])
    return pd.DataFrame(values, index, columns.view(), copy=False)


@contextlib.contextmanager
def opened_span(
    audio: str | os.PathLike[str] | ArrayLike,
    rate: float | None,
    start: float | None,
    end: float | None,
    channel: int | None,
) -> Iterator[Span]:
    """A span of a file or an array, with a warning of anything that limits what can be measured in it."""
    with contextlib.ExitStack() as stack:
        samples: Samples
        if isinstance(audio, str | os.PathLike):
            from ..corpus.decode import open_audio

            decoded = stack.enter_context(open_audio(audio, channel=channel, until=end))
            name, samples, rate, damaged = os.fspath(audio), decoded.samples, decoded.rate, decoded.damaged
        elif rate is None:
            raise VoxmineError("An array has no sample rate of its own. Pass it, as in extract(samples, 16000).")
        else:
            name, samples, damaged = "The audio", from_array(audio, rate, channel), 0
        span = span_of(name, samples, start, end)
        for reason, detail in cautions(span, rate, damaged):
            warnings.warn(f"{name}: {reason} ({detail})", stacklevel=4)
        yield span


@functools.lru_cache(maxsize=32)
def _columns(meter: Meter) -> pd.Index:
    return pd.Index(meter.names)
