import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import RATE, speech

from voxmine.corpus.errors import VoxmineError
from voxmine.features.cutting import LONGEST, cut_at_pauses, find_clips
from voxmine.features.speech import STEP, Detector, check_detector, fetch_detector


@pytest.fixture(scope="module")
def detector():
    return Detector(fetch_detector().read_bytes())


@pytest.mark.parametrize("gain", [1, 0.02])
def test_speech_is_cut_out_of_noise_at_any_level(detector, gain):
    pause = np.random.default_rng(0).normal(0, 5e-4, 4 * RATE).astype("float32")
    samples = gain * np.concatenate([part for seed in range(4) for part in (pause, speech(3, seed=seed))])
    covered = np.zeros(len(samples))
    for start, end in find_clips(samples, detector, keep_short_whole=True):
        covered[start:end] += 1
    assert covered.reshape(4, -1)[:, 4 * RATE :].mean() > 0.85
    assert covered.reshape(4, -1)[:, RATE // 2 : 7 * RATE // 2].max() == 0


def test_short_audio_is_kept_whole_only_if_it_has_speech(detector):
    padded = np.pad(speech(2), 3 * RATE)
    assert find_clips(padded, detector, keep_short_whole=True) == [(0, len(padded))]
    assert find_clips(padded, detector, keep_short_whole=False)[0][0] > 2.5 * RATE
    assert (
        find_clips(np.random.default_rng(0).normal(0, 0.1, 5 * RATE).astype("float32"), detector, keep_short_whole=True)
        == []
    )


def test_the_detector_keeps_no_state_between_files(detector):
    first = np.concatenate(list(detector.probabilities(speech(12))))
    list(detector.probabilities(speech(1, seed=1)))
    assert np.concatenate(list(detector.probabilities(speech(12), at_once=7))) == pytest.approx(first, abs=1e-4)


def test_another_model_file_is_refused():
    with pytest.raises(VoxmineError, match="mine.onnx is not the speech detector"):  # noqa: RUF043
        check_detector(b"something else", "mine.onnx")


def test_long_speech_is_cut_at_its_clearest_pause():
    probabilities = np.full(900, 0.99)
    probabilities[400:405] = 0.1
    assert cut_at_pauses(probabilities) == [(0, 402), (402, 900)]


@given(
    st.lists(
        st.tuples(st.sampled_from([0.0, 0.4, 0.99]), st.integers(1, 30) | st.integers(1, 2000)), min_size=1, max_size=12
    )
)
def test_clips_are_ordered_bounded_and_cover_all_sustained_speech(runs):
    probabilities = np.concatenate([np.full(length, value) for value, length in runs])
    clips = cut_at_pauses(probabilities)
    edges = np.ravel(clips)
    assert np.all(np.diff(edges) >= 0)
    assert all(0 <= start < end <= len(probabilities) and (end - start) * STEP <= LONGEST for start, end in clips)
    sustained = np.repeat([value > 0.5 and length > 12 for value, length in runs], [length for _, length in runs])
    assert np.all(np.searchsorted(edges, np.flatnonzero(sustained), "right") % 2 == 1)


def test_the_network_gives_what_its_makers_onnx_model_gives(detector):
    times = np.arange(8 * STEP) / RATE
    voice = sum(np.sin(2 * np.pi * k * (120 + 90 * times) * times) / (1 + abs(k - 5)) for k in range(1, 25))
    (found,) = detector.probabilities((0.5 * voice / np.abs(voice).max()).astype("float32"))
    assert found == pytest.approx([0.77, 0.1828, 0.0636, 0.0181, 0.0151, 0.01, 0.0049, 0.0031], abs=2e-4)
