"""Every functional against a plain statement of its definition."""

import itertools

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from voxmine.features import statistics
from voxmine.features.functionals import FUNCTIONALS

SECONDS = 0.01  # a frame
SHARES = (25, 50, 75, 90)


def runs_of(contour):
    """The first frame and the values of each unbroken run."""
    edges = np.flatnonzero(np.diff(~np.isnan(contour), prepend=False, append=False)).reshape(-1, 2)
    return [(start, contour[start:end]) for start, end in edges]


def of(function, values):
    return function(values) if len(values) else np.nan


def lengths(prefix, frames):
    functions = {"meanSegLen": np.mean, "maxSegLen": np.max, "minSegLen": np.min, "segLenStddev": np.std}
    return {prefix + name: of(function, SECONDS * np.array(frames)) for name, function in functions.items()}


def distribution(x):
    p = {n: np.percentile(x, n) for n in (1, 20, 25, 50, 75, 80, 99)}
    above = {n: np.mean(x > np.float32(x.min() + n / 100 * np.ptp(x))) for n in SHARES}
    sizes = np.abs(x[x != 0])
    return {
        "amean": x.mean(),
        "stddev": x.std(),
        "stddevNorm": x.std() / x.mean(),
        "rqmean": np.sqrt(np.mean(x**2)),
        "skewness": scipy.stats.skew(x),
        "kurtosis": scipy.stats.kurtosis(x, fisher=False),
        "level": 10 * np.log10(x.mean()),
        "posamean": of(np.mean, x[x > 0]),
        "flatness": of(scipy.stats.gmean, sizes) / of(np.mean, sizes),
        "min": x.min(),
        "max": x.max(),
        "range": np.ptp(x),
        "quartile1": p[25],
        "quartile2": p[50],
        "quartile3": p[75],
        "iqr1-2": p[50] - p[25],
        "iqr2-3": p[75] - p[50],
        "iqr1-3": p[75] - p[25],
        "pctlrange0-1": p[99] - p[1],
        "pctlrange0-2": p[80] - p[20],
        **{f"percentile{n}.0": p[n] for n in (1, 20, 50, 80, 99)},
        **{f"upleveltime{n}": above[n] for n in SHARES},
        **{f"downleveltime{n}": 1 - above[n] for n in SHARES},
    }


def timing(contour, x):
    runs = [run for _, run in runs_of(contour)]
    steps, bends = (np.concatenate([np.diff(run.astype("float32"), n) for run in runs]) for n in (1, 2))
    sides = [len(list(same)) for run in runs for _, same in itertools.groupby(run > np.float32(x.mean()))]
    return {
        "maxPos": np.nanargmax(contour) / np.float64(len(contour) - 1),
        "minPos": np.nanargmin(contour) / np.float64(len(contour) - 1),
        "risetime": of(np.mean, steps > 0),
        "falltime": of(np.mean, steps < 0),
        "leftctime": of(np.mean, bends > 0),
        "rightctime": of(np.mean, bends < 0),
        "ff0_nnz": len(x) / len(contour),
        "runsPerSec": len(runs) / len(contour) / SECONDS,
        **lengths("", sides),
        **lengths("ff0_", [len(run) for run in runs]),
    }


def prediction(x):
    r, a = np.correlate(x, x, "full")[len(x) - 1 :][:6], np.full(5, np.nan)
    if len(x) > 5 and r[0]:
        a = -scipy.linalg.solve_toeplitz(r[:5], r[1:])
    return {"lpgain": (r[0] + a @ np.resize(r[1:], 5)) / len(x), **{f"lpc{n}": a[n] for n in range(5)}}


def regression(contour, x):
    u = np.flatnonzero(~np.isnan(contour)) / np.float64(len(contour) - 1)
    result = {"centroid": np.sum(u * np.abs(x)) / np.abs(x).sum()}
    for name, degree in (("linreg", 1), ("qreg", 2)):
        fit = np.polyfit(u, x, degree) if len(x) > degree else np.full(degree + 1, np.nan)
        result |= {f"{name}c{n}": c for n, c in enumerate(fit, 1)} | {
            f"{name}errQ": np.mean((np.polyval(fit, u) - x) ** 2)
        }
    return result


def turning(contour, x):
    least, tops, times, valleys, slopes = 0.1 * np.ptp(x), [], [], [], []
    for start, run in runs_of(contour):
        high, low = (scipy.signal.find_peaks(sign * run, prominence=least)[0] for sign in (1, -1))
        tops, times, valleys = [*tops, *run[high]], [*times, *(start + high)], [*valleys, *run[low]]
        inner = sorted([*high, *low])
        if inner:  # the first rise or fall starts, and the last ends, at the extreme on that side
            head, tail = run[: inner[0]], run[inner[-1] :]
            first = head.argmin() if inner[0] in high else head.argmax()
            turns = [first, *inner, inner[-1] + (tail.argmin() if inner[-1] in high else tail.argmax())]
        else:
            turns = sorted([run.argmin(), run.argmax()]) if np.ptp(run) > least else []
        slopes += list(np.diff(run[turns]) / np.diff(turns) / SECONDS)
    slopes, gaps, top = np.array(slopes), SECONDS * np.diff(times), of(np.mean, tops)
    return {
        "meanPeakDist": of(np.mean, gaps),
        "peakDistStddev": of(np.std, gaps),
        "peaksPerSec": len(tops) / len(contour) / SECONDS,
        "peakRangeAbs": of(np.ptp, tops),
        "peakRangeRel": of(np.ptp, tops) / np.ptp(x),
        "minRangeRel": of(np.ptp, valleys) / np.ptp(x),
        "peakMeanAbs": top,
        "peakMeanMeanDist": top - x.mean(),
        "peakMeanRel": (top - x.min()) / np.ptp(x),
        "meanRisingSlope": of(np.mean, slopes[slopes > 0]),
        "stddevRisingSlope": of(np.std, slopes[slopes > 0]),
        "meanFallingSlope": of(np.mean, -slopes[slopes < 0]),
        "stddevFallingSlope": of(np.std, slopes[slopes < 0]),
    }


def computed(contour):
    row = statistics.summarise(
        contour[None].astype("float32"), np.ones((1, statistics.WIDTH), "float32"), len(contour)
    )[0]
    return {name: row[functional.compute] for name, functional in FUNCTIONALS.items()}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("length", [1, 2, 3, 6, 17, 64, 100, 1000, 5000])
@pytest.mark.parametrize("shape", ["noise", "walk", "energy", "offset"])
def test_every_functional_is_its_definition(shape, length, gaps):
    rng = np.random.default_rng(length)
    noise = rng.standard_normal(length)
    contour = {
        "noise": noise,
        "walk": np.cumsum(noise),
        "energy": 1e-4 * np.exp(4 * noise),
        "offset": 3000 + 40 * noise,
    }[shape]
    contour = contour.astype("float32").astype(float)
    if gaps and length > 1:
        contour[1:][np.convolve(rng.random(length + 1), np.ones(3), "valid") > 1.9] = np.nan
    x = contour[~np.isnan(contour)]
    expected = distribution(x) | timing(contour, x) | prediction(x) | regression(contour, x) | turning(contour, x)
    got = computed(contour)
    assert got.keys() == expected.keys()
    for name, value in expected.items():
        scale = np.abs(x).max() ** FUNCTIONALS[name].unit.replace("²", "x").count("x")
        assert got[name] == pytest.approx(value, rel=2e-4, abs=2e-6 * scale, nan_ok=True), name


@given(st.lists(st.sampled_from([0.0, -0.0, 1.0, -1.0, 1e-30, 2.5]) | st.floats(-1e12, 1e12), min_size=1, max_size=200))
def test_percentiles_are_exact_among_ties_and_nothing_is_infinite(values):
    x = np.array(values, "float32")
    got = computed(x)
    for name, n in (("percentile1.0", 1), ("quartile1", 25), ("quartile2", 50), ("percentile80.0", 80), ("max", 100)):
        assert got[name] == pytest.approx(np.percentile(x.astype(float), n), rel=1e-6, abs=1e-37)
    assert not np.isinf(list(got.values())).any()


def test_a_constant_has_no_shape_and_nothing_has_only_a_share():
    constant = computed(np.full(50, 0.1))
    assert (constant["stddev"], constant["range"], constant["peaksPerSec"]) == (0, 0, 0)
    assert np.isnan(
        [constant[name] for name in ("skewness", "kurtosis", "peakMeanAbs", "minRangeRel", "meanRisingSlope")]
    ).all()
    defined = {name: value for name, value in computed(np.full(50, np.nan)).items() if not np.isnan(value)}
    assert defined == {"ff0_nnz": 0, "runsPerSec": 0}
