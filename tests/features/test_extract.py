import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import DATA, RATE, ROOT, encode, in_short_stretches, needs_real_speech, speech, tone, truth_of, write_audio

from voxmine.corpus.errors import VoxmineError
from voxmine.features import (
    Descriptor,
    FeatureExtractor,
    FeatureSet,
    Functional,
    contour,
    extract,
    extractor,
    feature_set,
    formants,
    pitch,
    plot,
    summaries,
)
from voxmine.features.extractor import Extractor
from voxmine.features.reference import reference_page

SPEECH = speech(3)
WIDTHS = {"egemaps": (88, 25), "gemaps": (62, 18), "compare": (6373, 65), "is12": (6125, 64)}


def drift(a, b):
    return np.nanmedian(np.abs(a.to_numpy() - b.to_numpy()) / (np.abs(a.to_numpy()) + 1e-30))


@pytest.mark.parametrize("name", WIDTHS)
def test_each_set_has_its_published_size(name):
    functionals, frames, deltas = (
        extract(SPEECH, RATE, features=name, level=level) for level in ("functionals", "lld", "deltas")
    )
    assert (functionals.shape, frames.shape, deltas.shape) == ((1, WIDTHS[name][0]), *[(300, WIDTHS[name][1])] * 2)
    assert functionals.columns.is_unique
    assert functionals.isna().to_numpy().mean() < 0.01
    assert frames.index.to_numpy() == pytest.approx(0.005 + 0.01 * np.arange(300))


def test_columns_have_the_names_and_order_that_the_field_knows():
    opensmile = pytest.importorskip("opensmile", reason="openSMILE, in the bench extra, is not installed")
    for name, theirs in {
        "egemaps": "eGeMAPSv02",
        "gemaps": "GeMAPSv01b",
        "compare": "ComParE_2016",
        "is12": "IS12",
    }.items():
        for level, their_level in (("functionals", "Functionals"), ("lld", "LowLevelDescriptors")):
            smile = opensmile.Smile(opensmile.FeatureSet[theirs], opensmile.FeatureLevel[their_level])
            assert list(extract(SPEECH, RATE, features=name, level=level)) == smile.feature_names


def test_functionals_summarise_the_descriptors_that_are_returned():
    frames, row = extract(SPEECH, RATE, level="lld"), extract(SPEECH, RATE).iloc[0]
    voiced = frames["F0semitoneFrom27.5Hz_sma3nz"].notna()
    assert row["F1frequency_sma3nz_amean"] == pytest.approx(frames["F1frequency_sma3nz"].mean())
    assert row["VoicedSegmentsPerSec"] * row["MeanVoicedSegmentLengthSec"] == pytest.approx(voiced.mean())
    assert row["equivalentSoundLevel_dBp"] == pytest.approx(10 * np.log10(np.mean(SPEECH**2)), abs=1e-3)
    assert row["alphaRatioV_sma3nz_amean"] == pytest.approx(frames["alphaRatio_sma3"][voiced].mean(), abs=1)


def test_sets_share_their_work_and_keep_their_values(monkeypatch):
    sets = [feature_set(name) for name in WIDTHS]
    alone = [extract(SPEECH, RATE, features=one).to_numpy()[0] for one in sets]
    calls, track = [], pitch.track
    monkeypatch.setattr(pitch, "track", lambda *args: calls.append(args[2]) or track(*args))
    for got, expected in zip(Extractor(sets).functionals(SPEECH), alone, strict=True):
        assert np.array_equal(got, expected, equal_nan=True)
    assert len(calls) == len(set(calls)) == 2


def test_only_what_is_asked_for_is_computed(monkeypatch):
    monkeypatch.setattr(formants, "formants_and_harmonics", None)
    assert extract(SPEECH, RATE, features="compare").shape == (1, 6373)
    monkeypatch.setattr(pitch, "track", None)
    monkeypatch.setattr(extractor.statistics, "summarise", None)
    assert list(extract(SPEECH, RATE, features=FeatureSet.of("a", summaries(["rms"], ["max"])), level="lld")) == [
        "rms_sma"
    ]


def test_a_user_declares_a_set_in_toml_or_with_functions_of_their_own(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'pitch = [80, 400]\n[[features]]\ndescriptors = ["F0", "mfcc[2]"]\n'
        'functionals = ["quartile2"]\nframes = "voiced"\n'
    )
    got = extract(tone(200), RATE, features=tmp_path / "mine.toml")
    assert list(got) == ["F0V_sma_quartile2", "mfcc[2]V_sma_quartile2"]
    assert got.iloc[0, 0] == pytest.approx(200, rel=0.005)
    peak = Descriptor("peakHertz", lambda spectrum: spectrum.power.argmax(axis=1) * 31.25)
    own = FeatureSet.of("own", summaries([contour(peak)], [Functional("last", lambda values: values[-5]), "amean"]))
    assert extract(tone(1000), RATE, features=own).iloc[0].tolist() == pytest.approx([1000, 1000], rel=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": "egemap"}, "Unknown feature set 'egemap'. Choose from: egemaps"),
        ({"level": "frames"}, "Unknown level"),
        ({"sample_rate": None}, "no sample rate"),
        ({"sample_rate": 16}, "sample rate is 16 Hz"),
        ({"pitch_range": (500, 100)}, "pitch range"),
        ({"window": 0}, "at least 0.01 s"),
        ({"start": 9}, "outside the audio"),
        ({"audio": np.arange(9000)}, "full scale is unknown"),
        ({"audio": np.zeros((2, 2, 9000))}, "shape"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(VoxmineError, match=message):
        extract(**{"audio": SPEECH, "sample_rate": RATE} | options)


def test_windows_and_spans_measure_as_those_samples_would_alone():
    got = extract(SPEECH, RATE, window=1, step=0.5, start=0.25, threads=2)
    assert got.index.tolist() == [(0.25, 1.25), (0.75, 1.75), (1.25, 2.25), (1.75, 2.75)]
    assert np.array_equal(got.iloc[[1]], extract(SPEECH[12_000:28_000], RATE), equal_nan=True)
    assert extract(SPEECH, RATE, window=5).index.tolist() == [(0, 3)]


def test_long_audio_measures_the_same_in_stretches_on_disk_and_in_threads(monkeypatch):
    samples = np.tile(SPEECH, 7)
    whole = extract(samples, RATE, features="compare"), extract(samples, RATE, features="compare", level="lld")
    in_short_stretches(monkeypatch, in_memory=1000)
    pieces = extract(samples, RATE, features="compare")
    assert drift(whole[0], pieces) < 1e-5
    assert pieces.equals(extract(samples, RATE, features="compare", threads=3))
    frames = extract(samples, RATE, features="compare", level="lld").drop(
        columns=whole[1].columns[2:5]
    )  # cycles have no fixed start
    assert frames.to_numpy() == pytest.approx(whole[1][frames.columns].to_numpy(), rel=1e-3, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize("name", ["egemaps", "compare"])
def test_the_same_speech_measures_the_same_in_any_form(tmp_path, name):
    samples = SPEECH + np.random.default_rng(0).normal(0, 5e-4, len(SPEECH)).astype("float32")
    plain, high = extract(samples, RATE, features=name), soxr.resample(samples, RATE, 48_000)
    forms = {
        write_audio(tmp_path / "a.wav", samples): 0.003,
        write_audio(tmp_path / "b.flac", np.outer(high, [1, -1]), 48_000, subtype="PCM_24"): 0.02,
        encode(tmp_path / "c.mp3", high, 48_000, "libmp3lame", bit_rate=256_000): 0.02,
    }
    for path, limit in forms.items():
        assert drift(plain, extract(path, features=name)) < limit, path.name


def test_audio_over_full_scale_is_neither_clipped_nor_wrapped(tmp_path):
    plain, loud = (
        extract(SPEECH, RATE).iloc[0],
        extract(write_audio(tmp_path / "a.wav", 100 * SPEECH, subtype="FLOAT")).iloc[0],
    )
    assert loud["equivalentSoundLevel_dBp"] - plain["equivalentSoundLevel_dBp"] == pytest.approx(40, abs=1e-3)
    voice = plain.filter(regex="^(F[0-3]|jitter|HNR).*amean").index
    assert loud[voice].to_numpy() == pytest.approx(plain[voice].to_numpy(), rel=0.01)


def test_silence_has_no_level_and_nothing_else_is_made_up():
    row = extract(np.zeros(RATE), RATE).iloc[0].dropna()
    assert row[row != 0].to_dict() == {"MeanUnvoicedSegmentLength": 1}
    assert all(
        name.startswith(("loudness", "spectralFlux", "Voiced", "StddevUnvoiced", "MeanUnvoiced")) for name in row.index
    )


def test_under_one_frame_is_undefined_with_a_warning_and_one_frame_is_measured():
    for samples in (SPEECH[:0], SPEECH[:159]):
        with pytest.warns(UserWarning, match="less than one 10 ms frame"):
            assert extract(samples, RATE, features="compare").isna().all(axis=None)
    one = extract(tone(500, 0.01), RATE).iloc[0]
    assert one["equivalentSoundLevel_dBp"] == pytest.approx(-9.03, abs=0.01)
    assert np.isnan(one["loudness_sma3_meanRisingSlope"])


def test_missing_samples_are_left_out_and_not_taken_for_silence():
    samples = tone(200, 3)
    samples[RATE : 2 * RATE] = np.nan
    with pytest.warns(UserWarning, match="missing samples"):
        frames, row = extract(samples, RATE, level="lld"), extract(samples, RATE, features="compare").iloc[0]
    assert frames[0.97:2.03].isna().all(axis=None)
    assert frames.iloc[:, 0].drop(frames[0.97:2.03].index).notna().all()
    assert (row["pcm_RMSenergy_sma_percentile1.0"], row["F0final_sma_ff0_nnz"]) == pytest.approx(
        (0.5 / np.sqrt(2), 1), rel=0.02
    )


def test_narrow_band_audio_is_measured_with_a_warning():
    with pytest.warns(UserWarning, match="nothing lies above 4000 Hz"):
        row = extract(soxr.resample(SPEECH, RATE, 8000), 8000).iloc[0]
    assert row.notna().all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(
    st.integers(0, 6000),
    st.sampled_from([1e-30, 1e-6, 1, 9e5, 1e30]),
    st.sampled_from(["noise", "constant", "click", "square", "holes"]),
    st.sampled_from(["egemaps", "is12"]),
)
def test_no_input_gives_a_crash_or_an_infinity(length, gain, kind, name):
    noise, ramp = np.random.default_rng(length).standard_normal(length), np.arange(length)
    signals = {
        "noise": noise,
        "constant": ramp * 0 + 1,
        "click": ramp == length // 2,
        "square": ramp // (8 + length % 200) % 2,
        "holes": np.where(noise > 3, np.nan, np.sin(ramp / 9)),
    }
    for level in ("functionals", "lld"):
        assert not np.isinf(
            extract(signals[kind] * float(gain), RATE, features=name, level=level, pitch_range=(40, 1500)).to_numpy()
        ).any()


def test_the_transformer_works_in_a_pipeline(voices):
    truth = truth_of(voices)[::3]
    model = make_pipeline(
        FeatureExtractor("gemaps", threads=2), SimpleImputer(), StandardScaler(), LogisticRegression()
    )
    assert cross_val_score(pickle.loads(pickle.dumps(model)), truth[["file"]], truth.gender, cv=2).mean() > 0.8
    table = FeatureExtractor(sample_rate=RATE).set_output(transform="pandas").fit_transform([SPEECH, SPEECH[:9000]])
    pd.testing.assert_frame_equal(table[:1], extract(SPEECH, RATE), check_column_type=False)


def test_a_plot_draws_the_chosen_contours():
    spectrogram, f0, hnr = plot(tone(220), RATE, contours=["F0", "centroid", "HNRdBACF_sma3nz"], start=0.5).axes
    assert (len(spectrogram.images), len(spectrogram.lines), len(hnr.lines), f0.get_xlim()) == (1, 1, 1, (0.5, 1))
    assert np.nanmedian(f0.lines[0].get_ydata()) == pytest.approx(220, rel=0.01)


def test_the_reference_page_is_current():
    assert (ROOT / "docs" / "feature-reference.md").read_text() == reference_page(), "run `make docs`"


def test_workers_that_start_together_compile_once_and_write_nothing_to_the_package(tmp_path):
    package = tmp_path / "copy"
    for folder in ("corpus", "features"):
        shutil.copytree(ROOT / folder, package / folder, ignore=shutil.ignore_patterns("__pycache__"))
    before = set(package.rglob("*"))
    code = (
        "from copy_of.features import frames as f; print(sum(len(k.stats.cache_misses) for k in (f._taper, f._square)))"
    )
    package.rename(tmp_path / "copy_of")
    options = {"cwd": tmp_path, "env": os.environ | {"VOXMINE_CACHE": str(tmp_path / "cache")}, "text": True}
    jobs = [
        subprocess.Popen([sys.executable, "-B", "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options)
        for _ in range(6)
    ]
    outputs = [job.communicate() for job in jobs]
    assert sum(int(out) for out, _ in outputs) == 2
    assert all(("Compiling" in err) == (int(out) > 0) for out, err in outputs)
    assert set((tmp_path / "copy_of").rename(package).rglob("*")) == before


@needs_real_speech
def test_real_men_and_women_have_their_usual_pitch_and_formants():
    table = pd.read_csv(DATA / "emodb" / "labels.csv").query("emotion == 'neutral'")
    means = pd.concat(extract(DATA / "emodb" / name) for name in table.file).groupby(table.gender.to_numpy()).mean()
    assert (27.5 * 2 ** (means["F0semitoneFrom27.5Hz_sma3nz_amean"] / 12)).tolist() == pytest.approx(
        [190, 115], rel=0.15
    )
    assert means["F1frequency_sma3nz_amean"].between(350, 650).all()
