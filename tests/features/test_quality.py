import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import butter, lfilter, sosfiltfilt
from support import DATA, RATE, encode, needs_real_speech, speech, tone

from voxmine.corpus.decode import open_audio
from voxmine.features.quality import quality

TALK = speech(5)


def noisy(samples, snr, redness=0.0):
    noise = lfilter([1], [1, -redness], np.random.default_rng(0).standard_normal(len(samples)))
    return samples + noise / noise.std() * samples.std() * 10 ** (-snr / 20)


def clipped(samples, share):
    level = np.quantile(np.abs(samples), 1 - share)
    return np.clip(samples, -level, level)


def decoded(path):
    with open_audio(path) as audio:
        return audio.samples[:]


@given(st.floats(0, 30), st.sampled_from([0, 0.9]), st.floats(0.01, 2))
def test_added_noise_is_measured_at_any_level(snr, redness, gain):
    assert quality(gain * noisy(TALK, snr, redness)).snr == pytest.approx(snr, abs=2)


@pytest.mark.parametrize("snr", [0, 10, 20])
def test_speech_need_not_pause(snr):
    frames = TALK[: 62 * 1280].reshape(-1, 1280)  # shorter pieces would click at their joins, which is noise too
    unbroken = frames[frames.var(1) > frames.var(1).max() / 100].ravel()
    assert quality(noisy(unbroken, snr)).snr == pytest.approx(snr, abs=2)


@pytest.mark.parametrize("filler", [0, np.nan])
def test_padding_and_missing_samples_do_not_pass_for_quiet(filler):
    assert quality(np.concatenate([np.full(3 * RATE, filler), noisy(TALK, 10)])).snr == pytest.approx(10, abs=1.5)


def test_a_long_clip_is_measured_as_its_parts_are():
    part = clipped(noisy(TALK, 15), 0.02)
    assert quality(np.tile(part, 13)) == pytest.approx(quality(part), rel=0.05)


@given(st.floats(0.005, 0.3), st.floats(0.01, 1))
def test_clipping_is_measured_though_turned_down(share, gain):
    assert quality(gain * clipped(TALK, share)).clipping == pytest.approx(share, rel=0.15)


def test_clipping_is_seen_through_resampling_and_a_codec(tmp_path):
    path = encode(tmp_path / "a.mp3", clipped(soxr.resample(TALK, RATE, 44_100), 0.05), 44_100, "libmp3lame")
    assert quality(decoded(path)).clipping == pytest.approx(0.05, rel=0.4)


@pytest.mark.parametrize(
    "clean",
    [TALK / np.abs(TALK).max(), np.round(TALK * 50) / 50, TALK + 0.3, tone(443, 2, 1), noisy(TALK, -20), np.ones(RATE)],
)
def test_clean_audio_is_not_clipped(clean):
    assert quality(clean).clipping == 0


@pytest.mark.parametrize("hertz", [2000, 4000, 5500, 8000])
def test_bandwidth_shows_an_earlier_sample_rate(hertz):
    narrow = soxr.resample(soxr.resample(noisy(TALK, 15), RATE, 2 * hertz), 2 * hertz, RATE)
    assert quality(np.round(narrow * 2**15) / 2**15).bandwidth == pytest.approx(hertz, rel=0.05)


def test_hiss_does_not_widen_a_telephone_band():
    telephone = sosfiltfilt(butter(8, [300, 3400], "band", fs=RATE, output="sos"), TALK)
    assert 3200 <= quality(noisy(telephone, 45)).bandwidth <= 4000


def test_what_cannot_be_measured_is_undefined():
    assert quality(np.zeros(RATE)) == quality(TALK[:20]) == (None, 0, None)
    assert quality(np.empty(0)) == quality(np.full(RATE, np.nan)) == (None, None, None)


@needs_real_speech
def test_studio_speech_is_clean_and_wide():
    found = [quality(decoded(path)) for path in sorted((DATA / "ravdess/audio/02").glob("*.flac"))[::3]]
    snr, clipping, bandwidth = np.median(found, axis=0)
    assert (snr > 30, clipping, bandwidth > 7500) == (True, 0, True)
