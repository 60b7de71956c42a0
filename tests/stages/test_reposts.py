import numpy as np
import pytest
import soxr
from support import RATE, encode, rows_of, speech, write_audio, write_table

from voxmine import stages
from voxmine.corpus import schemas
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.recordings import recording_id
from voxmine.stages.engine import InProcess

TALK = speech(12)


class Watching(InProcess):
    """Keeps each job's items, and dies once it has done the work of the job `fatal`."""

    def __init__(self, fatal=None):
        self.items, self.fatal = {}, fatal

    def map(self, job, work, batches):
        for batch, result in super().map(job, work, batches):
            self.items.setdefault(job.name, []).extend(batch)
            yield batch, result
        if job.name == self.fatal:
            raise KeyboardInterrupt


@pytest.fixture
def audio(tmp_path):
    write_audio(tmp_path / "audio/whole.wav", TALK)
    write_audio(tmp_path / "audio/other.wav", speech(6, seed=1))
    encode(tmp_path / "audio/cut.mp3", soxr.resample(TALK[20_001:150_000], RATE, 32_000), 32_000, "libmp3lame")
    return tmp_path / "audio"


def extracted(audio, source=None, **options):
    stages.harvest(audio.parent / "corpus", source or audio)
    return stages.extract(audio.parent / "corpus", **{"segment": "none"} | options)


def reposts(audio):
    """Copy, original, start, end and shift, with the files' stems for ids."""
    names = {recording_id(path): path.stem for path in audio.iterdir()}
    rows = Corpus(audio.parent / "corpus").read("reposts", schemas.REPOSTS).to_pylist()
    return sorted((names[r["recording_id"]], names[r["original"]], r["start"], r["end"], r["shift"]) for r in rows)


def pairs(audio):
    return [row[:2] for row in reposts(audio)]


@pytest.mark.parametrize("segment", ["none", "auto", "vad"])
def test_a_trimmed_copy_points_at_the_longer_recording(audio, segment):
    result = extracted(audio, segment=segment)
    assert (result.reposts, str(result).endswith("in part: 1")) == (1, True)
    assert reposts(audio) == [pytest.approx(("cut", "whole", 0, 129_999, 20_001), abs=48)]


def test_an_advert_gives_a_pair_two_shifts(audio):
    (audio / "cut.mp3").unlink()
    write_audio(audio / "cut.wav", np.concatenate([TALK[:70_000], speech(2, seed=2), TALK[110_000:]]))
    extracted(audio)
    assert [row[4] for row in reposts(audio)] == pytest.approx([0, 8000], abs=48)


def test_only_new_recordings_are_compared_and_a_rerun_does_nothing(audio):
    extracted(audio)
    assert (extracted(audio, engine=(idle := Watching())).reposts, idle.items) == (1, {})
    longer = recording_id(write_audio(audio / "longer.wav", np.concatenate([speech(3, seed=3), TALK])))
    extracted(audio, engine=(engine := Watching()))
    assert [recording.id for recording in engine.items["extract"]] == [longer]
    assert {pair.original.recording for pair in engine.items["reposts"]} == {longer}
    assert pairs(audio) == [("cut", "longer"), ("cut", "whole"), ("whole", "longer")]


def test_a_killed_search_leaves_nothing_and_is_done_again(audio):
    with pytest.raises(KeyboardInterrupt):
        extracted(audio, engine=Watching(fatal="reposts"))
    assert pairs(audio) == []
    extracted(audio, engine=(engine := Watching()))
    assert (list(engine.items), pairs(audio)) == (["reposts"], [("cut", "whole")])


def test_kept_reposts_are_not_sought_until_that_is_taken_back(audio):
    assert (extracted(audio, keep_reposts=True).reposts, extracted(audio).reposts, pairs(audio)) == (0, 0, [])
    result = extracted(audio, keep_reposts=False)
    assert (result.reposts, result.new_clips) == (1, 0)


def test_other_settings_replace_the_table(audio):
    extracted(audio)
    extracted(audio, channel=0)
    assert pairs(audio) == [("cut", "whole")]


def test_listed_spans_count_in_samples_of_the_recording_and_none_is_a_repost_of_its_own(audio):
    write_audio(audio / "loop.wav", np.tile(speech(4, seed=4), 2))
    rows = {"file": ["loop.wav", "loop.wav", "whole.wav", "cut.mp3"], "start": [0, 4, 5, 3], "end": [4, 8, 9, 7]}
    extracted(audio, write_table(audio / "list.csv", rows))
    assert reposts(audio) == [pytest.approx(("cut", "whole", 0, 129_999, 20_001), abs=48)]


def test_many_copies_make_few_pairs_and_find_each_other_when_their_originals_leave(tmp_path):
    audio, names = tmp_path / "audio", [f"{number:02}.wav" for number in range(40)]
    for number, name in enumerate(names):
        write_audio(audio / name, TALK[: 3 * RATE - 100 * number])
    table = write_table(audio / "list.csv", {"file": names})
    assert extracted(audio, table, engine=(engine := Watching())).reposts == 39
    assert len(engine.items["reposts"]) <= 6 * 39
    assert extracted(audio, write_table(table, {"file": names[20:]})).reposts == 19
    assert len(pairs(audio)) == len(set(pairs(audio)))


def test_each_clip_has_its_own_quality(tmp_path):
    noise = np.random.default_rng(0).normal(0, TALK.std() / 10 ** (10 / 20), 4 * RATE)
    write_audio(tmp_path / "audio/a.wav", np.concatenate([TALK[: 4 * RATE] + noise, TALK[4 * RATE :].clip(-0.1, 0.1)]))
    rows = {"file": "a.wav", "start": [0, 4], "end": [4, 12]}
    extracted(tmp_path / "audio", write_table(tmp_path / "audio/list.csv", rows))
    noisy, clipped = Corpus(tmp_path / "corpus").read("clips", schemas.CLIPS).to_pylist()
    assert (noisy["snr"], noisy["clipping"], noisy["bandwidth"]) == (pytest.approx(10, abs=2), 0, 8000)
    assert clipped["clipping"] == pytest.approx(np.mean(np.abs(TALK[4 * RATE :]) >= 0.1), rel=0.1)


def test_what_is_known_of_a_repost_labels_its_original(audio):
    rows = {"file": ["whole.wav", "other.wav", "cut.mp3"], "emotion": [None, None, "sad"], "tags": [None, None, "man"]}
    table = write_table(audio / "files.csv", rows)
    extracted(audio, table, keep_reposts=True)
    corpus = audio.parent / "corpus"
    repost = rows_of(corpus).clip_id[0]
    stages.extract(corpus, keep_reposts=False)
    stages.import_labels(corpus, write_table(audio / "a.csv", {"clip_id": [repost], "style": ["read"]}), rater="ann")
    stages.grow(corpus, attributes=["emotion", "style", "gender"])
    whole = rows_of(corpus).set_index("source").loc["whole.wav"]
    assert (whole.emotion_origin, whole.style_origin, whole.gender_origin) == ("imported", "human", "metadata")
