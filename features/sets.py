"""The published feature sets, with the column names and order that the field knows."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..corpus.errors import unknown
from ..corpus.text import read_toml
from .declare import Contour, Feature, FeatureSet, contour, from_declaration, part_of, summaries
from .descriptors import DESCRIPTORS
from .functionals import FUNCTIONALS
from .pitch import PitchRange

_MEAN_CV = ["amean", "stddevNorm"]
_SLOPES = ["meanRisingSlope", "stddevRisingSlope", "meanFallingSlope", "stddevFallingSlope"]
_PROSODIC = [*_MEAN_CV, "percentile20.0", "percentile50.0", "percentile80.0", "pctlrange0-2", *_SLOPES]

_EXTREMES = ["range", "maxPos", "minPos"]
_DISTRIBUTION = [
    *("quartile1", "quartile2", "quartile3", "iqr1-2", "iqr2-3", "iqr1-3"),
    *("percentile1.0", "percentile99.0", "pctlrange0-1", "stddev", "skewness", "kurtosis"),
]
_SEGMENTS = ["meanSegLen", "maxSegLen", "minSegLen", "segLenStddev"]
_PREDICTION = ["lpgain", *(f"lpc{n}" for n in range(5))]
_PEAKS = [
    *("meanPeakDist", "peakDistStddev", "peakRangeAbs", "peakRangeRel"),
    *("peakMeanAbs", "peakMeanMeanDist", "peakMeanRel", "minRangeRel", *_SLOPES),
]
_REGRESSION = ["linregc1", "linregc2", "linregerrQ", "qregc1", "qregc2", "qregc3", "qregerrQ", "centroid"]
_MEANS, _DELTA_MEANS = ["amean", "flatness", "rqmean"], ["flatness", "posamean", "rqmean"]
_VOICED_RUNS = ["ff0_nnz", *(f"ff0_{name}" for name in _SEGMENTS)]
_LEVELS = (25, 50, 75, 90)
_CHALLENGE_PITCH = PitchRange(52, 620)


def _geneva(name: str, *, extended: bool) -> FeatureSet:
    """GeMAPS and its extension (Eyben et al. 2016)."""
    f0, loudness = contour("F0semitone", "F0semitoneFrom27.5Hz_sma3nz"), contour("loudness", "loudness_sma3")
    quality = {"jitter": "jitterLocal", "shimmerdB": "shimmerLocaldB", "HNR": "HNRdBACF"}
    quality |= {"H1-H2": "logRelF0-H1-H2", "H1-A3": "logRelF0-H1-A3"}
    for n in (1, 2, 3):
        quality[f"F{n}frequency"] = f"F{n}frequency"
        if extended or n == 1:
            quality[f"F{n}bandwidth"] = f"F{n}bandwidth"
        quality[f"F{n}amplitude"] = f"F{n}amplitudeLogRelF0"
    voice = [contour(descriptor, f"{label}_sma3nz") for descriptor, label in quality.items()]
    balance = {"alphaRatio": "alphaRatio{}", "hammarbergIndex": "hammarbergIndex{}"}
    balance |= {"slope0-500": "slope{}0-500", "slope500-1500": "slope{}500-1500"}
    flux = {"flux": "spectralFlux{}"} if extended else {}
    cepstra = {f"mfcc[{n}]": f"mfcc{n}{{}}" for n in (1, 2, 3, 4)} if extended else {}

    def over(frames: str, labels: dict[str, str]) -> list[Contour]:
        mark, suffix = {"all": ("", "_sma3"), "voiced": ("V", "_sma3nz"), "unvoiced": ("UV", "_sma3nz")}[frames]
        return [contour(key, label.format(mark) + suffix, frames=frames) for key, label in labels.items()]

    pauses = contour("loudness", frames="unvoiced")
    timing = [
        ("loudnessPeaksPerSec", loudness, "peaksPerSec"),
        ("VoicedSegmentsPerSec", f0, "runsPerSec"),
        ("MeanVoicedSegmentLengthSec", f0, "ff0_meanSegLen"),
        ("StddevVoicedSegmentLengthSec", f0, "ff0_segLenStddev"),
        ("MeanUnvoicedSegmentLength", pauses, "ff0_meanSegLen"),
        ("StddevUnvoicedSegmentLength", pauses, "ff0_segLenStddev"),
    ]
    if extended:
        timing.append(("equivalentSoundLevel_dBp", Contour("power", DESCRIPTORS["power"], smooth=False), "level"))
    features = [
        *summaries([f0, loudness], _PROSODIC),
        *summaries([*over("all", flux | cepstra), *voice, *over("voiced", balance | flux | cepstra)], _MEAN_CV),
        *summaries(over("unvoiced", balance | flux), ["amean"]),
        *(Feature(label, source, FUNCTIONALS[functional]) for label, source, functional in timing),
    ]
    descriptors = (contour("loudness", "Loudness_sma3"), *over("all", balance | flux | cepstra), f0, *voice)
    return FeatureSet(name, descriptors, tuple(features))


def _challenge_contours(*, year: int, delta: bool) -> tuple[list[Contour], list[Contour], list[Contour]]:
    """The voicing, energy and spectral contours of the Interspeech challenge sets."""

    def named(labels: dict[str, str]) -> list[Contour]:
        suffix = "_sma_de" if delta else "_sma"  # it goes before a band's number
        names = (label.replace("[", suffix + "[") if "[" in label else label + suffix for label in labels.values())
        return [contour(descriptor, name, delta=delta) for descriptor, name in zip(labels, names, strict=True)]

    voicing = {"F0": "F0final", "voicing": "voicingFinalUnclipped", "jitter": "jitterLocal"}
    voicing |= {"jitterDDP": "jitterDDP", "shimmer": "shimmerLocal", "HNR": "logHNR"}
    energy = {"loudness": "audspec_lengthL1norm", "rastaLoudness": "audspecRasta_lengthL1norm"}
    energy |= {"rms": "pcm_RMSenergy", "zeroCrossings": "pcm_zcr"}
    shape = {"band250-650": "fband250-650", "band1000-4000": "fband1000-4000"}
    shape |= {f"rollOff{n}": f"spectralRollOff{n}.0" for n in _LEVELS}
    for key in ("flux", "centroid", "entropy", "variance", "skewness", "kurtosis", "slope", "sharpness", "harmonicity"):
        if key != "centroid" or year > 2012:
            shape[key] = "psySharpness" if key == "sharpness" else f"spectral{key.title()}"
    spectrum = {f"rasta[{n}]": f"audSpec_Rfilt[{n}]" for n in range(26)}
    spectrum |= {key: f"pcm_fftMag_{label}" for key, label in shape.items()}
    spectrum |= {f"mfcc[{n}]": f"{'' if year > 2012 else 'pcm_fftMag_'}mfcc[{n}]" for n in range(1, 15)}
    return named(voicing), named(energy), named(spectrum)


def _compare() -> FeatureSet:
    """The ComParE set (Weninger et al. 2013)."""
    voicing, energy, spectrum = _challenge_contours(year=2013, delta=False)
    d_voicing, d_energy, d_spectrum = _challenge_contours(year=2013, delta=True)
    times = [*(f"upleveltime{n}" for n in _LEVELS), "risetime", "leftctime", *_PREDICTION]
    means = ["amean", "flatness", "posamean", "rqmean"]
    features = [
        *summaries(energy + d_energy + spectrum + d_spectrum, _EXTREMES + _DISTRIBUTION + _SEGMENTS + times),
        *summaries(voicing + d_voicing, means + _EXTREMES + _REGRESSION + _DISTRIBUTION + times),
        *summaries(voicing[:1], _VOICED_RUNS),
        *summaries(energy + spectrum, _MEANS + _PEAKS + _REGRESSION),
        *summaries(d_energy + d_spectrum, _DELTA_MEANS + _PEAKS),
    ]
    return FeatureSet("compare", (*voicing, *energy, *spectrum), tuple(features), _CHALLENGE_PITCH)


def _speaker_trait() -> FeatureSet:
    """The set of the Interspeech 2012 Speaker Trait Challenge (Schuller et al. 2012)."""
    voicing, energy, spectrum = _challenge_contours(year=2012, delta=False)
    d_voicing, d_energy, d_spectrum = _challenge_contours(year=2012, delta=True)
    times = [*(f"{side}leveltime{n}" for n in _LEVELS for side in ("up", "down")), "risetime", "falltime"]
    base = _EXTREMES + _DISTRIBUTION
    features = [
        *summaries(energy + d_energy + spectrum + d_spectrum, base + _SEGMENTS + times + _PREDICTION),
        *summaries(voicing + d_voicing, [*base, *times, "leftctime", "rightctime", *_PREDICTION]),
        *summaries(voicing[:1], _VOICED_RUNS),
        *summaries(energy + spectrum + voicing, _MEANS + _PEAKS + _REGRESSION),
        *summaries(d_energy + d_spectrum + d_voicing, _DELTA_MEANS),
    ]
    return FeatureSet("is12", (*voicing, *energy, *spectrum), tuple(features), _CHALLENGE_PITCH)


STANDARD: dict[str, Callable[[], FeatureSet]] = {
    "egemaps": functools.cache(lambda: _geneva("egemaps", extended=True)),
    "gemaps": functools.cache(lambda: _geneva("gemaps", extended=False)),
    "compare": functools.cache(_compare),
    "is12": functools.cache(_speaker_trait),
}


def declared_set(name: str, declaration: Mapping[str, Any]) -> FeatureSet:
    """From its TOML form, in which a `base` stands for those of a standard set's features that are listed."""
    if "base" not in declaration:
        return from_declaration(name, declaration)
    if not isinstance(base := declaration["base"], str) or base.lower() not in STANDARD:
        raise unknown(f"base of feature set {name!r}:", str(base), STANDARD)
    return part_of(STANDARD[base.lower()](), name, declaration)


def feature_set(features: str | os.PathLike[str] | FeatureSet, pitch: tuple[float, float] | None = None) -> FeatureSet:
    """A standard set by name, or the one that a `.toml` file declares; with another pitch range if one is given."""
    if not isinstance(features, FeatureSet):
        name = os.fspath(features)
        if name.lower().endswith(".toml"):
            features = declared_set(Path(name).stem, read_toml(name))
        elif name.lower() in STANDARD:
            features = STANDARD[name.lower()]()
        else:
            raise unknown("feature set", name, [*STANDARD, "whisper", "a .toml file"])
    return features if pitch is None else _with_pitch(features, PitchRange(*pitch))


@functools.lru_cache(maxsize=32)
def _with_pitch(features: FeatureSet, pitch: PitchRange) -> FeatureSet:
    return dataclasses.replace(features, pitch=pitch)
