"""A spectrogram with contours."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..corpus.audio import RATE
from ..corpus.errors import VoxmineError
from ..corpus.recordings import stored_path
from ..corpus.sheets import replacing
from . import spectral
from .analysis import Spectrum
from .declare import Contour, FeatureSet, contour
from .extraction import opened_span
from .frames import FRAME_RATE, HOP
from .rows import meter_for
from .sets import STANDARD, feature_set

USUAL = ("F0", "F1frequency", "F2frequency", "F3frequency", "loudness")
LONGEST = 300  # seconds
_DECIBELS = 70


def plot(
    audio: str | os.PathLike[str] | ArrayLike,
    sample_rate: float | None = None,
    *,
    contours: Sequence[str] = USUAL,
    start: float | None = None,
    end: float | None = None,
    pitch_range: tuple[float, float] | None = None,
    channel: int | None = None,
) -> Figure:
    """`contours` are descriptors, or columns of a standard set. Those in hertz, but pitch, lie on the spectrogram."""
    chosen = [_contour(name) for name in dict.fromkeys([contours] if isinstance(contours, str) else contours)]
    with opened_span(audio, sample_rate, start, end, channel) as span:
        if not HOP <= len(span) <= LONGEST * RATE:
            raise VoxmineError(
                f"The audio lasts {len(span) / RATE:g} s. Give a start and an end 0.01 to {LONGEST} s apart."
            )
        features = feature_set(FeatureSet("plot", tuple(chosen), ()), pitch_range)
        values = (
            np.concatenate([rows.values for rows in meter_for(features, "lld").rows(span, 1)])
            if chosen
            else np.empty((0, 0))
        )
        levels = 10 * np.log10(Spectrum(span[:]).power.T + spectral.FLOOR)
    first, last = span.start / RATE, span.start / RATE + levels.shape[1] / FRAME_RATE
    times = first + (np.arange(levels.shape[1]) + 0.5) / FRAME_RATE
    apart = [
        c for c in chosen if c.descriptor.unit != "Hz" or c.descriptor.name == "F0" or "bandwidth" in c.descriptor.name
    ]
    figure = Figure(figsize=(10, 3.6 + 1.3 * len(apart)), layout="constrained")
    top, *panels = figure.subplots(1 + len(apart), squeeze=False, sharex=True, height_ratios=[2.6] + [1] * len(apart))[
        :, 0
    ]
    top.imshow(
        levels,
        "gray_r",
        origin="lower",
        aspect="auto",
        extent=(first, last, 0, RATE / 2),
        vmin=levels.max() - _DECIBELS,
    )
    top.set_ylabel("Hz")
    if isinstance(audio, str | os.PathLike):
        top.set_title(stored_path(Path(audio).name), parse_math=False)
    for number, (drawn, column) in enumerate(zip(chosen, values.T, strict=True)):
        if drawn in apart:
            axes = panels[apart.index(drawn)]
            axes.plot(times, column, color=f"C{number}")
            axes.set_ylabel(f"{drawn.name}\n{drawn.descriptor.unit}".strip(), fontsize=9)
            axes.grid(alpha=0.3)
        else:
            top.plot(times, column, ".", markersize=4, color=f"C{number}", label=drawn.name)
            top.legend(loc="upper right", fontsize=8)
    [top, *panels][-1].set(xlabel="Seconds", xlim=(first, last))
    return figure


def save_plot(audio: str | os.PathLike[str], out: str, **options: Any) -> str:
    suffix = Path(out).suffix.lower()
    if suffix not in (".png", ".pdf", ".svg"):
        raise VoxmineError(f"{out} has no picture's extension. End it in .png, .pdf or .svg.")
    figure = plot(audio, **options)
    with replacing(out) as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a title in a script that the font lacks
        figure.savefig(file, format=suffix[1:], dpi=110)
    return out


def _contour(name: str) -> Contour:
    columns = {column.name: column for make in STANDARD.values() for column in make().descriptors}
    return columns.get(name) or contour(name, name)
