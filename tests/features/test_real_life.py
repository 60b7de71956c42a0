import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate
from support import RATE, speech, tone

from voxmine.corpus.errors import VoxmineError
from voxmine.features.degrading import KINDS, Degradation, degradations, in_room
from voxmine.features.enhancing import METHODS, denoised, separated
from voxmine.features.forging import FORGERIES, forged
from voxmine.features.noises import synthetic_noise, without_padding
from voxmine.features.shorttime import sound_from, spectra_of
from voxmine.features.traces import traces_of

VOICE = speech(3)


def rng():
    return np.random.default_rng(0)


def decibels(signal, noise):
    return 10 * np.log10(np.mean(signal**2) / np.mean(noise**2) + 1e-20)


def cleanness(heard):
    """The scale-invariant ratio of the voice to all else."""
    voice = VOICE * (heard @ VOICE) / (VOICE @ VOICE)
    return decibels(voice, heard - voice)


@pytest.mark.parametrize("level", [-5, 10, 30])
def test_noise_is_mixed_in_at_the_level_that_is_asked_for(level):
    assert decibels(VOICE, Degradation("noise", level)(VOICE, rng()) - VOICE) == pytest.approx(level, abs=0.05)


def test_a_room_dies_away_in_its_time():
    response = in_room(np.eye(1, 2 * RATE, dtype="float32")[0], 0.8, rng())
    bass = np.abs(spectra_of(response))[:, 2:16] ** 2
    frames = np.arange(10, 70)
    slope = np.polyfit(frames * 128 / RATE, 10 * np.log10(bass[frames].sum(axis=1)), 1)[0]
    assert -60 / slope == pytest.approx(0.8, rel=0.1)


@pytest.mark.parametrize(("hertz", "passes"), [(100, False), (1000, True), (5000, False)])
def test_the_telephone_has_its_band(hertz, passes):
    gain = decibels(Degradation("telephone", 8)(tone(hertz), rng())[2000:-2000], tone(hertz))
    assert abs(gain) < 0.5 if passes else gain < -30


@pytest.mark.parametrize("semitones", [-5, 3, 12])
def test_a_shift_moves_the_pitch_by_its_semitones(semitones):
    spectrum = np.abs(np.fft.rfft(Degradation("pitch", semitones)(tone(400), rng())))
    assert spectrum.argmax() == pytest.approx(400 * 2 ** (semitones / 12), rel=0.01)


@pytest.mark.parametrize("kind", ["codec", "mp3"])
def test_a_codec_keeps_the_time_and_loses_more_at_a_lower_rate(kind):
    low, high = (Degradation(kind, level)(VOICE, rng()) for level in (8, 64))
    assert abs(correlate(high, VOICE).argmax() - (len(VOICE) - 1)) <= 2
    assert cleanness(high) > cleanness(low) + 3


@given(
    st.sampled_from([*KINDS, *FORGERIES, "denoise", "separate"]), st.integers(1, 9000), st.sampled_from([0, 1e-4, 3])
)
def test_any_clip_comes_back_as_long_and_finite(kind, length, gain):
    samples = VOICE[8000 : 8000 + length] * np.float32(gain)
    if kind in KINDS:
        changed = Degradation(kind, KINDS[kind].usual)(samples, rng())
    else:
        changed = METHODS[kind](samples) if kind in METHODS else forged(np.resize(samples, 8000), kind, rng())
    assert (len(changed), np.isfinite(changed).all()) == (8000 if kind in FORGERIES else length, True)


@given(st.integers(1, 3000))
def test_short_time_spectra_give_the_sound_back(length):
    assert sound_from(spectra_of(VOICE[:length]), length) == pytest.approx(VOICE[:length], abs=1e-5)


def test_levels_are_read_as_people_type_them():
    assert [str(each) for each in degradations(" Noise : 20, -5") + degradations("telephone")] == [
        "noise:20",
        "noise:-5",
        "telephone:8",
    ]
    for text, message in (("nose:3", "Unknown"), ("noise:loud", "as a number"), ("pitch:nan", "out of range")):
        with pytest.raises(VoxmineError, match=message):
            degradations(text)


def test_digital_silence_around_a_noise_is_dropped():
    sound = synthetic_noise(RATE, rng()) + rng().standard_normal(RATE)
    assert np.array_equal(without_padding(np.pad(sound, RATE)), sound)


def test_denoising_takes_out_hiss_and_separation_a_chord():
    hiss, chord = rng().standard_normal(len(VOICE)), sum(tone(hertz, 3) for hertz in (523, 1319, 1568, 2093))
    for method, noise in ((denoised, hiss), (separated, chord)):
        heard = (VOICE + noise[: len(VOICE)] * VOICE.std() / noise.std() / 2).astype("float32")
        assert cleanness(method(heard)) > cleanness(heard) + 3


def test_traces_do_not_depend_on_the_level_and_need_half_a_second():
    assert traces_of(VOICE / 8) == pytest.approx(traces_of(VOICE), abs=1e-3)
    assert (traces_of(VOICE[:7999]), traces_of(VOICE * 0)) == (None, None)
