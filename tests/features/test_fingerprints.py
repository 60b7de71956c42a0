import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, RATE, encode, needs_real_speech, speech, tone

from voxmine.corpus.decode import open_audio
from voxmine.features import fingerprints
from voxmine.features.fingerprints import TICK, fingerprint, keys_of
from voxmine.features.matching import Shared, all_shared_spans

TALK = speech(20)


def decoded(path):
    with open_audio(path) as audio:
        return audio.samples[:]


def spans(copy, original, *shifts):
    """At the given shifts, or at each that a common key suggests."""
    ours, theirs = fingerprint(copy), fingerprint(original)
    if not shifts:
        (keys, ticks), (its_keys, its_ticks) = keys_of(ours), keys_of(theirs)
        _, here, there = np.intersect1d(keys, its_keys, return_indices=True)
        shifts = np.unique((its_ticks[there] - ticks[here]) * TICK).tolist()
    return all_shared_spans(ours, theirs, [Shared(0, len(copy), shift) for shift in shifts])


def melody(seconds):
    notes = 220 * 2 ** (np.random.default_rng(0).integers(24, size=4 * seconds) / 12)
    decay = np.exp(-np.linspace(0, 4, RATE // 4))
    return np.concatenate([(tone(note, 0.25) + tone(3 * note, 0.25, 0.2)) * decay for note in notes])


@given(st.integers(0, 15 * RATE), st.integers(2 * RATE, 5 * RATE), st.floats(0.03, 3))
def test_no_excerpt_at_any_level_is_found_at_another_place(start, length, gain):
    assert all(span.shift == pytest.approx(start, abs=48) for span in spans(gain * TALK[start : start + length], TALK))


def test_nearly_all_excerpts_are_found_whole():
    """Where levels seem to differ, a span ends, so about one in 500 is cut short or missed."""
    rng, whole = np.random.default_rng(0), 0
    for start, length in rng.integers([0, 2 * RATE], [15 * RATE, 5 * RATE], (200, 2)):
        found = spans(rng.uniform(0.03, 3) * TALK[start : start + length], TALK)
        whole += found == [pytest.approx((0, length, start), abs=48)]
    assert whole >= 197


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [("a.mp3", "libmp3lame", 32_000), ("a.m4a", "aac", 22_050), ("a.opus", "libopus", 48_000)],
)
def test_a_short_excerpt_survives_a_low_bit_rate(tmp_path, name, codec, rate):
    excerpt = soxr.resample(TALK[12_345:44_345], RATE, rate)
    (span,) = spans(decoded(encode(tmp_path / name, excerpt, rate, codec, bit_rate=24_000)), TALK)
    assert span.end - span.start > 0.9 * 32_000
    assert span.shift == pytest.approx(12_345, abs=48)


def test_an_advert_parts_two_spans_and_is_in_neither():
    first, second = spans(np.concatenate([TALK[:150_001], speech(4, seed=1), TALK[150_001:]]), TALK)
    assert first == pytest.approx((0, 150_001, 0), abs=0.5 * RATE)
    assert second == pytest.approx((214_001, 384_000, -64_000), abs=0.5 * RATE)


def test_quiet_speech_after_a_loud_jingle_is_not_taken_along():
    one, other = (np.concatenate([melody(5), 0.2 * speech(5, seed=seed)]) for seed in (1, 2))
    (span,) = spans(one, other, 0)
    assert span == pytest.approx((0, 5 * RATE, 0), abs=RATE)


@pytest.mark.parametrize("louder", [-3, 0, 10])
def test_other_speech_over_the_same_music_is_not_shared(louder):
    bed = melody(10) * TALK.std() / melody(10).std() * 10 ** (-louder / 20)
    assert spans(bed + speech(10, seed=1), bed + speech(10, seed=2), 0) == []


@pytest.mark.parametrize(
    "sound", [np.zeros(5 * RATE), tone(1000, 5), sum(tone(50 * n, 5, 0.3 / n) for n in range(1, 9))]
)
def test_steady_sounds_are_no_evidence(sound):
    one, other = (sound + np.random.default_rng(seed).normal(0, 1e-3, len(sound)) for seed in range(2))
    assert spans(one, other, 0) == spans(sound, sound, 0) == []


def test_missing_samples_spoil_only_their_own_stretch():
    damaged = TALK.copy()
    damaged[9 * RATE : 10 * RATE] = np.nan
    assert sum(span.end - span.start for span in spans(damaged, TALK)) == pytest.approx(18.5 * RATE, abs=0.6 * RATE)


@pytest.mark.parametrize("length", [0, 1, 15, 256, 1024, 1025])
def test_a_scrap_has_no_keys(length):
    assert len(keys_of(fingerprint(TALK[RATE : RATE + length]))[0]) == 0


def test_blocks_leave_no_trace(monkeypatch):
    whole = fingerprint(TALK)
    monkeypatch.setattr(fingerprints, "_BLOCK", 100)
    for name, values in vars(fingerprint(TALK)).items():
        assert np.array_equal(values, getattr(whole, name))


@needs_real_speech
def test_an_actor_who_repeats_a_sentence_shares_nothing_at_any_shift():
    for path in sorted((DATA / "ravdess/audio/01").glob("*-01-01.flac"))[:6]:
        again = decoded(path.with_name(path.name.replace("01-01.flac", "02-01.flac")))
        assert spans(decoded(path), again, *range(-RATE // 2, RATE // 2, 128)) == []
