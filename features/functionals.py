"""The functionals: one number for a contour, each with its unit and definition."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import statistics as st


@dataclass(frozen=True)
class Functional:
    """`compute` is a column of what `statistics.summarise` gives, or a function of a contour's defined values.

    In `unit`, `x` stands for the contour's own unit.
    """

    name: str
    compute: int | Callable[[np.ndarray], float]
    unit: str = ""
    definition: str = ""


def _family(first: int, *rows: tuple[str, str, str]) -> list[Functional]:
    return [Functional(name, first + i, unit, definition) for i, (name, unit, definition) in enumerate(rows)]


def _lengths(prefix: str, noun: str) -> list[tuple[str, str, str]]:
    names = {"meanSegLen": "Mean", "maxSegLen": "Greatest", "minSegLen": "Least", "segLenStddev": "Deviation of the"}
    return [(prefix + name, "s", f"{what} length of {noun}") for name, what in names.items()]


_ALL = [
    *_family(
        st.MOMENTS,
        ("amean", "x", "Arithmetic mean"),
        ("stddev", "x", "Standard deviation, dividing by the number of values"),
        ("stddevNorm", "", "Standard deviation over the mean; it takes the mean's sign"),
        ("skewness", "", "Third standardised moment"),
        ("kurtosis", "", "Fourth standardised moment; 3 for a normal distribution"),
        ("rqmean", "x", "Root mean square"),
        ("level", "dB", "`10 log₁₀` of the mean"),
    ),
    *_family(
        st.MEANS,
        ("posamean", "x", "Mean of the positive values"),
        ("flatness", "", "Geometric over arithmetic mean of the magnitudes that are not zero"),
    ),
    *_family(
        st.EXTREMES,
        ("min", "x", "Least value"),
        ("max", "x", "Greatest value"),
        ("range", "x", "Greatest less least value"),
        ("maxPos", "", "Time of the first greatest value, from 0 at the first frame to 1 at the last"),
        ("minPos", "", "The same for the least value"),
    ),
    *_family(
        st.QUARTILES,
        ("percentile1.0", "x", "1st percentile; percentiles are interpolated linearly"),
        ("quartile1", "x", "25th percentile"),
        ("quartile2", "x", "Median"),
        ("quartile3", "x", "75th percentile"),
        ("percentile99.0", "x", "99th percentile"),
        ("iqr1-2", "x", "Median less 25th percentile"),
        ("iqr2-3", "x", "75th percentile less median"),
        ("iqr1-3", "x", "75th less 25th percentile"),
        ("pctlrange0-1", "x", "99th less 1st percentile"),
    ),
    *_family(
        st.QUINTILES,
        ("percentile20.0", "x", "20th percentile"),
        ("percentile50.0", "x", "Median"),
        ("percentile80.0", "x", "80th percentile"),
        ("pctlrange0-2", "x", "80th less 20th percentile"),
    ),
    *_family(
        st.LEVELS,
        *((f"upleveltime{n}", "", f"Share of values above `min + {n / 100} range`") for n in (25, 50, 75, 90)),
        *((f"downleveltime{n}", "", f"`1 - upleveltime{n}`") for n in (25, 50, 75, 90)),
    ),
    *_family(
        st.TRENDS,
        ("risetime", "", "Share of steps between neighbouring frames that go up"),
        ("falltime", "", "Share that go down"),
        ("leftctime", "", "Share of second differences of neighbouring frames that are positive"),
        ("rightctime", "", "Share that are negative"),
    ),
    *_family(st.SEGMENTS, *_lengths("", "the stretches in which the contour stays above its mean, or not above it")),
    *_family(
        st.PREDICTION,
        ("lpgain", "x²", "Mean square error of an order-5 linear predictor (autocorrelation method) of the values"),
        *((f"lpc{n}", "", f"Coefficient `a{n + 1}` of its polynomial `1 + a1 z⁻¹ + … + a5 z⁻⁵`") for n in range(5)),
    ),
    *_family(
        st.PEAKS,
        ("meanPeakDist", "s", "Mean time between peaks. A peak stands over a tenth of the range above both sides"),
        ("peakDistStddev", "s", "Deviation of that time"),
        ("peakRangeAbs", "x", "Highest less lowest peak"),
        ("peakRangeRel", "", "That over the range"),
        ("peakMeanAbs", "x", "Mean of the peaks"),
        ("peakMeanMeanDist", "x", "That less the contour's mean"),
        ("peakMeanRel", "", "`(peakMeanAbs - min) / range`"),
        ("minRangeRel", "", "Highest less lowest valley, over the range. A valley is a peak of the negated contour"),
        (
            "meanRisingSlope",
            "x/s",
            "Mean slope of the rises: from a low to the next high, over a tenth of the range up",
        ),
        ("stddevRisingSlope", "x/s", "Deviation of those slopes"),
        ("meanFallingSlope", "x/s", "Mean steepness of the falls, as a positive number"),
        ("stddevFallingSlope", "x/s", "Deviation of those"),
        ("peaksPerSec", "1/s", "Peaks over the clip's length"),
    ),
    *_family(
        st.REGRESSION,
        (
            "linregc1",
            "x",
            "`a` of the least-squares line `a u + b`; `u` runs from 0 at the first frame to 1 at the last",
        ),
        ("linregc2", "x", "`b` of that line"),
        ("linregerrQ", "x²", "Its mean square error"),
        ("qregc1", "x", "`a` of the least-squares parabola `a u² + b u + c`"),
        ("qregc2", "x", "`b` of that parabola"),
        ("qregc3", "x", "`c` of that parabola"),
        ("qregerrQ", "x²", "Its mean square error"),
        ("centroid", "", "Mean of `u`, weighted by the values' magnitudes"),
    ),
    *_family(
        st.RUNS,
        *_lengths("ff0_", "the runs of frames in which the contour is defined"),
        ("ff0_nnz", "", "Share of frames in which it is defined; for F0, the voiced share"),
        ("runsPerSec", "1/s", "Those runs over the clip's length"),
    ),
]

FUNCTIONALS = {functional.name: functional for functional in _ALL}
