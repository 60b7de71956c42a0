"""Descriptors against plain statements of their definitions, and against signals whose values are known."""

import numpy as np
import pytest
import scipy.fft
import scipy.signal
import scipy.stats
from support import RATE, speech, tone, vowel

from voxmine.features import FeatureSet, contour, extract
from voxmine.features.declare import Contour
from voxmine.features.descriptors import DESCRIPTORS
from voxmine.harvest.synthesis import Manner, Voice, speak

RAW = FeatureSet("raw", tuple(Contour(name, d, smooth=False) for name, d in DESCRIPTORS.items()), ())


def raw(samples, **options):
    return extract(samples, RATE, features=RAW, level="lld", **options)


def plain_spectral(samples):
    padded = np.pad(samples.astype(float), (80, 81), mode="reflect")
    wide = np.lib.stride_tricks.sliding_window_view(padded, 321)[::160]
    frames, taper, hertz = wide[:, :320], np.hamming(320), np.arange(256) * RATE / 512
    centred = frames - np.average(frames, axis=1, weights=taper, keepdims=True)
    power = np.abs(np.fft.rfft(centred * taper, 512)[:, :256]) ** 2 * 2 / 512 / np.sum(taper**2)
    floored, size, share = power + 2.0**-30 / 12 / 256, np.sqrt(power), power / power.sum(axis=1, keepdims=True)

    edges = np.linspace(*(2595 * np.log10(1 + np.array([20, 8000]) / 700)), 28)
    mel = (
        floored
        @ np.array([np.interp(2595 * np.log10(1 + hertz / 700), edges[i : i + 3], [0, 1, 0]) for i in range(26)]).T
    )
    centres = 700 * (10 ** (edges[1:-1] / 2595) - 1)
    w = 2 * np.pi * centres
    ear = (w**2 + 56.8e6) * w**4 / ((w**2 + 6.3e6) ** 2 * (w**2 + 0.38e9) * (1 + w**6 / 9.58e26))
    auditory = np.cbrt(ear * mel)
    filtered = scipy.signal.lfilter([0.2, 0.1, 0, -0.1, -0.2], [1, -0.94], np.log(mel / mel[0]), axis=0)
    rasta = np.cbrt(ear * np.exp(filtered))
    bark = 13 * np.arctan(0.00076 * centres) + 3.5 * np.arctan((centres / 7500) ** 2)
    cepstra = scipy.fft.dct(np.log(mel), norm="ortho") * (1 + 11 * np.sin(np.pi * np.arange(26) / 22))

    borders = np.r_[hertz, 8000] - 15.625
    cumulative = np.pad(np.cumsum(power, axis=1), ((0, 0), (1, 0)))

    def band(low, high):
        return np.array([np.diff(np.interp([low, high], borders, row))[0] for row in cumulative])

    def slope(low, high):
        inside = (hertz > low) & (hertz <= high)
        return np.polyfit(hertz[inside], 10 * np.log10(floored[:, inside]).T, 1)[0]

    centroid = share @ hertz
    m2, m3, m4 = (np.sum(share * (hertz - centroid[:, None]) ** n, axis=1) for n in (2, 3, 4))
    flux = np.linalg.norm(np.diff(size, axis=0), axis=1)
    return {
        "loudness": auditory.sum(axis=1),
        "rastaLoudness": rasta.sum(axis=1),
        "rms": np.sqrt(np.mean(frames**2, axis=1)),
        "zeroCrossings": np.diff(wide < 0).mean(axis=1),
        "power": np.mean(frames[:, 80:240] ** 2, axis=1),
        **{f"rasta[{n}]": rasta[:, n] for n in range(26)},
        **{f"mfcc[{n}]": cepstra[:, n] for n in range(1, 15)},
        "band250-650": band(250, 650),
        "band1000-4000": band(1000, 4000),
        **{
            f"rollOff{n}": [max(0, np.interp(n / 100 * row[-1], row, borders)) for row in cumulative]
            for n in (25, 50, 75, 90)
        },
        "flux": np.r_[flux[0], flux],
        "slope": np.polyfit(hertz, size.T, 1)[0],
        "harmonicity": np.abs(np.diff(size)).sum(axis=1),
        "centroid": centroid,
        "variance": m2,
        "skewness": m3 / m2**1.5,
        "kurtosis": m4 / m2**2,
        "entropy": scipy.stats.entropy(share, base=2, axis=1),
        "sharpness": auditory @ (0.11 * bark * np.maximum(1, 0.066 * np.exp(0.171 * bark))) / auditory.sum(axis=1),
        "alphaRatio": 10 * np.log10(band(1000, 5000) / band(50, 1000)),
        "hammarbergIndex": 10
        * np.log10(floored[:, hertz < 2000].max(axis=1) / floored[:, (hertz >= 2000) & (hertz < 5000)].max(axis=1)),
        "slope0-500": slope(0, 500),
        "slope500-1500": slope(500, 1500),
    }


def test_every_spectral_descriptor_is_its_definition():
    samples = (
        speech(1.5) + 0.002 * np.random.default_rng(0).standard_normal(24_000).astype("float32") + np.float32(0.001)
    )
    got, expected = raw(samples), plain_spectral(samples)
    assert expected.keys() == {name for name, d in DESCRIPTORS.items() if d.kind != "voice"}
    for name, values in expected.items():
        assert got[name].to_numpy() == pytest.approx(values, rel=2e-3, abs=2e-4 * np.abs(values).max()), name


def test_smoothing_and_deltas_stay_inside_runs():
    contours = (
        Contour("raw", DESCRIPTORS["F0"], smooth=False),
        contour("F0", "smooth"),
        contour("F0", "delta", delta=True),
    )
    got = extract(speech(3), RATE, features=FeatureSet("f0", contours, ()), level="lld")
    assert got.isna().nunique(axis=1).eq(1).all()
    runs = got.dropna().groupby(got.raw.isna().cumsum())
    assert len(runs) > 3
    for _, run in runs:
        smooth = run.raw.rolling(3, center=True, min_periods=1).mean()
        assert run.smooth.to_numpy() == pytest.approx(smooth, rel=1e-5)
        assert run.delta.to_numpy() == pytest.approx(
            np.convolve(np.pad(smooth, 2, "edge"), [0.2, 0.1, 0, -0.1, -0.2], "valid"), abs=1e-3
        )


@pytest.mark.parametrize("hertz", [57, 75, 100, 147, 220, 333, 520, 900])
def test_pitch_of_a_vowel_and_of_a_pure_tone(hertz):
    period = round(16 * RATE / hertz) / 16
    for samples in (vowel([period] * hertz), tone(RATE / period))[: 1 if hertz < 100 else 2]:
        assert raw(samples).F0[0.1:0.8].to_numpy() == pytest.approx(RATE / period, rel=0.01)


def test_pitch_survives_a_missing_fundamental():
    telephone = scipy.signal.sosfilt(
        scipy.signal.butter(8, [300, 3400], "band", fs=RATE, output="sos"), vowel([160] * 100)
    )
    assert raw(telephone).F0[0.1:0.8].to_numpy() == pytest.approx(100, rel=0.01)


@pytest.mark.parametrize("pitch", [90, 200, 340])
def test_a_known_contour_is_followed_in_noise(pitch):
    rng = np.random.default_rng(pitch)
    spoken = speak(Voice(pitch, 1 + pitch / 1000), Manner(), 6, rng)
    got = raw(spoken.samples + rng.normal(0, spoken.samples.std() / 2, len(spoken.samples))).F0
    true = spoken.f0[(got.index * RATE).astype(int)]
    assert np.mean(np.isnan(true) != got.isna()) < 0.06
    assert np.nanmax(np.abs(got / true - 1)) < 0.2


def test_noise_is_unvoiced_and_the_pitch_range_is_kept():
    noise = np.random.default_rng(0).normal(0, 0.1, 3 * RATE)
    assert raw(noise).F0.isna().all()
    assert raw(speech(pitch=200), pitch_range=(60, 130)).F0.max() <= 130.01


@pytest.mark.parametrize("formants", [(750, 1200, 2600), (400, 2000, 2700), (480, 950, 2300)])
def test_formants_and_their_widths(formants):
    got = raw(vowel([150] * 110, formants=(*formants, 3600, 4500))).median()
    assert [got[f"F{n}frequency"] for n in (1, 2, 3)] == pytest.approx(formants, rel=0.04)
    assert [got[f"F{n}bandwidth"] for n in (1, 2, 3)] == pytest.approx([110, 120, 150], rel=0.35)


def test_levels_of_harmonics():
    samples = vowel([128] * 140)
    got, levels = (
        raw(samples).median(),
        20 * np.log10(np.abs(np.fft.rfft(samples[:12_800]))[100::100]),
    )  # of 125 Hz, 250 Hz, ...
    assert got["H1-H2"] == pytest.approx(levels[0] - levels[1], abs=0.3)
    assert got["H1-A3"] == pytest.approx(levels[0] - levels[17:22].max(), abs=0.5)
    assert [got[f"F{n}amplitude"] for n in (1, 2, 3)] == pytest.approx(levels[[4, 9, 19]] - levels[0], abs=0.5)


def test_jitter_and_shimmer():
    rng = np.random.default_rng(0)
    periods, heights = np.round(16 * rng.normal(140, 2, 400)) / 16, rng.normal(1, 0.07, 400)
    shaky, uneven, steady = (
        raw(vowel(periods)).mean(),
        raw(vowel([140] * 400, heights)).mean(),
        raw(vowel([140.25] * 100)).mean(),
    )
    assert [shaky.jitter, shaky.jitterDDP] == pytest.approx(
        [np.abs(np.diff(periods, n)).mean() / 140 for n in (1, 2)], rel=0.1
    )
    assert [uneven.shimmer, uneven.shimmerdB] == pytest.approx(
        [np.abs(np.diff(x)).mean() for x in (heights, 20 * np.log10(heights))], rel=0.12
    )
    assert (steady.jitter < 2e-4, steady.shimmer < 5e-3, steady.voicing > 0.95) == (True, True, True)


@pytest.mark.parametrize("decibels", [5, 15, 25])
def test_harmonics_to_noise_ratio(decibels):
    clean = vowel([101.5] * 300)
    noise = np.random.default_rng(0).normal(0, clean.std() * 10 ** (-decibels / 20), len(clean))
    assert raw(clean + noise + 0.3).HNR.mean() == pytest.approx(decibels, abs=1)
