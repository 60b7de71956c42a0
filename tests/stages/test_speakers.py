import numpy as np
import pandas as pd
import pytest
from support import RATE, command, read_export, rows_of, speech, write_audio, write_table

from voxmine import stages
from voxmine.corpus.errors import VoxmineError
from voxmine.harvest.synthesis import Manner, Voice, speak
from voxmine.learning.consensus import resolve
from voxmine.learning.spreading import contested, spread

VOICES = [Voice(110, 1.0), Voice(210, 1.2), Voice(280, 1.4)]
ORDER = [0, 1, 0, 2, 1, 2, 0, 1, 2, 0, 2, 1]


@pytest.fixture
def talk(tmp_path):
    """Three voices take turns of 3 s, with no pause that would end a clip."""
    turns = [speak(VOICES[who], Manner(), 3.5, np.random.default_rng(n)).samples for n, who in enumerate(ORDER)]
    return write_audio(tmp_path / "talk.wav", np.concatenate([turn[RATE // 4 :][: 3 * RATE] for turn in turns]))


def extracted(source, **options):
    stages.harvest(corpus := source.parent / "corpus", source)
    stages.extract(corpus, **options)
    return corpus


def who(rows):
    return np.array(ORDER)[((rows.start + rows.end) / 6).astype(int)]


def test_a_conversation_is_cut_where_the_speaker_changes_and_its_speakers_are_marked_as_guessed(talk):
    rows = rows_of(corpus := extracted(talk))
    rows = rows[~rows.several_speakers]
    assert len(rows) > 6
    assert ((rows.start + 0.5) // 3 == (rows.end - 0.5) // 3).all()
    assert (rows.groupby(who(rows)).speaker.nunique().tolist(), rows.speaker.nunique()) == ([1, 1, 1], 3)
    assert rows.speaker_guessed.all()
    assert rows.speaker_confidence.between(0.5, 1).all()
    assert "`speaker_guessed` is true" in (corpus / "out/README.md").read_text()
    assert stages.status(corpus).speakers == 0
    assert stages.forget(corpus, speakers=rows.speaker[0]).recordings == 1


def test_nothing_is_guessed_where_the_source_names_the_speaker_or_the_user_says_so(talk, tmp_path):
    rows = rows_of(corpus := extracted(talk, guess_speakers=False))
    assert (rows.speaker.isna().all(), rows.speaker_guessed.any()) == (True, False)
    stages.harvest(corpus, write_table(tmp_path / "t.csv", {"file": [talk], "speaker": ["007"]}))
    stages.extract(corpus, guess_speakers=True)
    named = rows_of(corpus)
    assert named.clip_id.tolist() == rows.clip_id.tolist()
    assert (set(named.speaker), named.speaker_guessed.any()) == ({"007"}, False)


def test_a_span_that_may_not_be_cut_is_marked_and_can_be_left_out(talk, tmp_path):
    spans = {"file": talk, "start": [0, *range(6, 36, 3)], "end": range(6, 39, 3)}
    corpus = extracted(write_table(tmp_path / "t.csv", spans))
    assert rows_of(corpus).several_speakers.tolist() == [True] + [False] * 10
    assert rows_of(corpus, one_speaker=True).start.tolist() == spans["start"][1:]


def test_an_answer_spreads_along_a_guess_as_a_weak_label(talk, tmp_path):
    rows = rows_of(corpus := extracted(talk))
    towns, asked = np.array(["Ayr", "Bude", "Cork"])[who(rows)], ~rows.speaker.duplicated()
    answers = write_table(tmp_path / "a.csv", {"clip_id": rows.clip_id[asked], "town": towns[asked]})
    stages.import_labels(corpus, answers, rater="ann", attributes=["town:speaker:class"])
    taking = ~asked & ~rows.several_speakers
    assert stages.grow(corpus).attributes[0].origins["guessed speaker"] == taking.sum() > 3
    grown = rows_of(corpus)
    assert grown.town[taking].tolist() == towns[taking].tolist()
    assert (grown.town_origin == "speaker").tolist() == taking.tolist()
    assert (grown.town_confidence < grown.speaker_confidence)[taking].all()
    assert rows_of(corpus, certified=True).town.notna().tolist() == asked.tolist()


def test_a_label_spreads_only_as_far_as_both_clips_surely_belong():
    labels = resolve(np.array([0, 4, 6, 7]), np.array(list("aabc"), object), np.ones(4, bool), np.arange(9))
    voices, belonging = np.array([0, 0, 0, 0, 4, 4, 6, 6, 6]), np.array([0.9, 0.8, 0.5, 0, 0, 1, 1, 1, 1])
    found = spread(labels, voices, belonging)
    assert (found.index.tolist(), found.value.tolist()) == ([1], ["a"])
    assert found.confidence[1] == pytest.approx(0.72)


def test_two_guesses_that_disagree_are_both_in_doubt():
    guesses = pd.DataFrame({"number": [0, 1, 1, 2, 2], "value": list("aaaab"), "confidence": [0.7, 0.6, 0.9, 0.9, 0.9]})
    assert contested(guesses) == pytest.approx([0.7, 0.6, 0.9, 9 / 19, 9 / 19])


def test_a_speaker_model_is_checked_and_copied_into_the_corpus(talk, tmp_path):
    from features.test_embedding import SPREAD, model

    (tmp_path / "bad.onnx").write_bytes(b"not a model")
    corpus, good = extracted(talk), tmp_path / "good.onnx"
    with pytest.raises(VoxmineError, match="The speaker model cannot be loaded"):
        stages.extract(corpus, speaker_model=tmp_path / "bad.onnx")
    before = rows_of(corpus)
    good.write_bytes(model([1, "frames", 80], SPREAD))
    command("extract", corpus, "--speaker-model", good)
    good.unlink()
    stages.extract(corpus, segment="vad")
    assert rows_of(corpus).speaker_confidence.tolist() != before.speaker_confidence.tolist()
    assert stages.extract(corpus, segment="auto", speaker_model="").new_clips == 0
    assert rows_of(corpus).equals(before)


def test_quality_measures_filter_the_export(tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.05, 3 * RATE)
    spectrum = np.fft.rfft(speech(3, seed=3))
    clips = {"clean": speech(3), "noisy": speech(3, seed=1)[: 3 * RATE] + noise[: len(speech(3, seed=1))]}
    clips |= {
        "loud": (20 * speech(3, seed=2)).clip(-1, 1),
        "dull": np.fft.irfft(spectrum[: len(spectrum) // 3], 48_000),
    }
    for name, samples in clips.items():
        write_audio(tmp_path / f"audio/{name}.wav", samples)
    corpus = extracted(tmp_path / "audio", segment="none")
    for option, value, gone in (
        ("min-snr", 18, "noisy"),
        ("max-clipping", 0.01, "loud"),
        ("min-bandwidth", 3000, "dull"),
    ):
        command("export", corpus, tmp_path / "out", f"--{option}", value)
        assert read_export(tmp_path / "out").source.tolist() == [
            f"{name}.wav" for name in sorted(clips.keys() - {gone})
        ]
    assert "Only clips with a `bandwidth` of at least 3000 Hz" in (tmp_path / "out/README.md").read_text()
    assert rows_of(corpus).speaker.isna().all()
    with pytest.raises(VoxmineError, match="None of the 4 clips has an `snr` of at least 200 dB"):
        rows_of(corpus, min_snr=200)
