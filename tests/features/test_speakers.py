import functools
import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from support import DATA, RATE, needs_real_speech

from voxmine.features.clustering import cluster
from voxmine.features.speakers import Turn, find_speakers
from voxmine.harvest.synthesis import Manner, Voice, speak

VOICES = [Voice(110, 1.0), Voice(210, 1.2), Voice(280, 1.4)]
ORDER = [0, 1, 0, 2, 1, 2, 0, 1, 2, 0, 2, 1]


@functools.cache
def said(who, seed, seconds=3):
    return speak(VOICES[who], Manner(), seconds, np.random.default_rng([who, seed])).samples


def spliced(parts):
    edges = np.cumsum([0, *map(len, parts)]).tolist()
    return np.concatenate(parts), list(itertools.pairwise(edges))


def conversation(order=ORDER):
    return spliced([said(who, seed) for seed, who in enumerate(order)])


def purity(voices, truth):
    return pd.crosstab(np.array(voices), np.array(truth)).max(axis=1).sum() / len(truth)


def test_voices_are_numbered_by_first_appearance_and_clips_of_one_are_left_alone():
    samples, spans = conversation()
    turns = find_speakers(samples, spans, cut=True)
    assert [(turn.start, turn.end) for turn in turns] == spans
    assert [turn.voice for turn in turns] == ORDER
    assert all(turn.confidence > 0.8 and not turn.several for turn in turns)
    assert turns == find_speakers(samples, spans, cut=True)


def test_level_and_a_shared_channel_do_not_matter():
    gains = np.random.default_rng(0).choice([0.03, 1, 5], len(ORDER))
    samples, spans = spliced(
        [gain * said(who, seed) for seed, (who, gain) in enumerate(zip(ORDER, gains, strict=True))]
    )
    muffled = np.convolve(samples, [0.5, 0.3, 0.2], "same").astype("float32")
    assert [turn.voice for turn in find_speakers(muffled, spans, cut=True)] == ORDER


def test_a_monologue_is_one_voice():
    turns = find_speakers(*spliced([said(1, seed, 6) for seed in range(10)]), cut=True)
    assert [(turn.voice, turn.several) for turn in turns] == [(0, False)] * 10


def test_clips_are_cut_where_the_speaker_changes_or_else_marked():
    samples, truth = conversation()
    spans = [(truth[0][0], truth[3][1]), (truth[4][0], truth[5][1]), *truth[6:]]
    turns = find_speakers(samples, spans, cut=True)
    assert [turn.voice for turn in turns] == ORDER
    assert [turn.start for turn in turns] == pytest.approx([start for start, _ in truth], abs=0.3 * RATE)
    whole = find_speakers(samples, spans, cut=False)
    assert [(turn.start, turn.end) for turn in whole] == spans
    assert [turn.several for turn in whole] == [True, True] + [False] * 6


def test_a_change_too_near_the_edge_is_marked():
    samples, spans = conversation()
    tail = np.concatenate([said(0, 20)[: -RATE // 4], said(2, 21)[RATE // 4 : 3 * RATE // 4]])
    turns = find_speakers(np.concatenate([samples, tail]), [*spans, (len(samples), len(samples) + len(tail))], cut=True)
    assert turns[-1].several


def test_a_span_of_any_length_is_left_whole():
    samples, _ = conversation()
    (turn,) = find_speakers(samples, [(0, len(samples))], cut=False)
    assert (turn.start, turn.end, turn.voice, turn.several) == (0, len(samples), 0, True)


def test_a_lone_short_span_is_not_even_read():
    assert find_speakers(None, [(5, 4 * RATE)], cut=True) == [Turn(5, 4 * RATE, 0, 1.0, False)]
    assert find_speakers(None, [], cut=True) == []


def test_missing_samples_are_passed_over_and_a_span_without_sound_joins_nobody():
    samples, spans = conversation()
    samples[RATE : RATE + 4000] = samples[slice(*spans[-1])] = np.nan
    samples[slice(*spans[-2])] = 0
    turns = find_speakers(samples, spans, cut=True)
    assert [turn.voice for turn in turns] == [*ORDER[:-2], 3, 3]
    assert [turn.confidence for turn in turns[-2:]] == [0, 0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wave", [np.ones, lambda n: np.sin(np.arange(n) * np.pi / 8), lambda n: np.eye(1, n, 999)[0]])
def test_sound_that_never_varies_is_not_cut(wave):
    spans = [(0, 3 * RATE), (3 * RATE, 6 * RATE)]
    turns = find_speakers(wave(6 * RATE).astype("float32"), spans, cut=True)
    assert [(turn.start, turn.end) for turn in turns] == spans


@pytest.mark.filterwarnings("error")
@given(st.lists(st.tuples(st.integers(0, 16 * RATE), st.integers(0, 20 * RATE)), max_size=5), st.booleans())
def test_turns_cover_any_spans_exactly(places, cut):
    spans = [(start, start + length) for start, length in places]
    turns = find_speakers(conversation()[0], spans, cut=cut)
    assert list(dict.fromkeys(turn.voice for turn in turns)) == list(range(len({turn.voice for turn in turns})))
    assert all(0 <= turn.confidence <= 1 for turn in turns)
    assert_cover(spans, turns, cut)


def assert_cover(spans, turns, cut):
    left = iter(turns)
    for start, end in spans:
        pieces = [next(left)]
        while pieces[-1].end < end:
            pieces.append(next(left))
        assert [start, *(piece.end for piece in pieces)] == [*(piece.start for piece in pieces), end]
        assert len(pieces) == 1 or (cut and min(piece.end - piece.start for piece in pieces) >= RATE)
    assert next(left, None) is None


def test_voices_are_followed_through_a_long_recording():
    order = ORDER * 25
    turns = find_speakers(*spliced([said(who, seed % 24) for seed, who in enumerate(order)]), cut=False)
    assert purity([turn.voice for turn in turns], order) == 1
    assert max(turn.voice for turn in turns) < 6


def test_thousands_of_clips_of_dozens_of_voices_are_clustered_in_little_memory():
    rng = np.random.default_rng(0)
    truth = rng.integers(40, size=5000)
    vectors = (rng.normal(0, 0.25, (40, 36))[truth] + rng.normal(0, 0.1, (5000, 36))).astype("float32")
    tracemalloc.start()
    voices, _ = cluster(vectors, np.full(5000, 3.0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert purity(voices, truth) > 0.99
    assert voices.max() < 45
    assert peak < 10e6


def test_a_short_clip_between_two_voices_has_the_least_confidence():
    rng = np.random.default_rng(0)
    vectors = np.outer([1] * 10 + [-1] * 10 + [0], np.full(36, 0.2)) + rng.normal(0, 0.1, (21, 36))
    assert cluster(vectors.astype("float32"), np.array([2.0] * 20 + [0.5]))[1].argmin() == 20


@needs_real_speech
@pytest.mark.parametrize(("corpus", "least"), [("speechocean762", 0.95), ("ravdess", 0.8), ("emodb", 0.8)])
def test_real_speakers_are_told_apart(corpus, least):
    table, rng, purities, counts = pd.read_csv(DATA / corpus / "labels.csv"), np.random.default_rng(0), [], []
    for size in (2, 3, 4) * 3:
        chosen = table[table.speaker.isin(rng.choice(table.speaker.unique(), size, replace=False))]
        rows = chosen.groupby("speaker").sample(8, random_state=rng).sample(frac=1, random_state=rng)
        samples, spans = spliced([soundfile.read(DATA / corpus / name, dtype="float32")[0] for name in rows.file])
        voices = [turn.voice for turn in find_speakers(samples, spans, cut=False)]
        purities.append(purity(voices, rows.speaker))
        counts.append(len(set(voices)) / size)
    assert np.mean(purities) >= least
    assert np.mean(counts) <= 2
