import os
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from support import RATE, rows_of, speech, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.corpus import schemas
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.errors import VoxmineError
from voxmine.features import extract
from voxmine.stages.engine import InProcess


def reasons(problems):
    return {problem.item.rpartition("/")[2]: problem.reason for problem in problems}


def built(corpus, *sources, segment="none", **options):
    stages.harvest(corpus, *sources, **options)
    stages.extract(corpus, segment=segment)
    return corpus


@pytest.fixture
def audio(tmp_path):
    for number, name in enumerate("abc"):
        write_audio(tmp_path / "audio" / f"{name}.wav", speech(2, seed=number))
    return tmp_path / "audio"


def test_bad_files_are_named_with_their_reasons_and_the_rest_finish(tmp_path, audio):
    (audio / "empty.wav").touch()
    (audio / "notes.wav").write_text("not audio at all\n" * 20)
    (audio / "headless.flac").write_bytes(
        write_audio(audio / "headless.flac", speech()).read_bytes()[:90] + bytes(3000)
    )
    write_audio(audio / "silent.wav", np.zeros(RATE))
    write_audio(audio / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, RATE))
    os.mkfifo(audio / "pipe.wav")
    shutil.copy(audio / "a.wav", audio / os.fsdecode(b"copy of \xe4.wav"))
    corpus = built(tmp_path / "corpus", audio, segment="auto")
    status = stages.status(corpus)
    found = reasons(status.problems)
    assert found.pop("headless.flac") in ("corrupt", "empty", "not audio")
    assert found == {
        "empty.wav": "empty",
        "notes.wav": "not audio",
        "pipe.wav": "not audio",
        "silent.wav": "silent",
        "hiss.wav": "no speech",
    }
    assert rows_of(corpus).source.tolist() == ["a.wav", "b.wav", "c.wav"]
    (audio / "a.wav").unlink()  # the copy's path was remembered
    assert rows_of(corpus, audio=True).audio.notna().all()


def test_a_tables_rows_give_spans_speakers_and_labels_and_its_faults_are_named_by_row(tmp_path, audio):
    (table := tmp_path / "list.csv").write_text(
        "Path;Who;start;end;Gender;emotion\naudio/a.wav;007;0;0,5;F;sad\naudio\\a.wav;007;1;;f;Sad\naudio/x.wav;7;;;m;\naudio/b.wav;7;5;6;m;\naudio/c.wav;7;;;m;n/a\n"
    )
    corpus = built(tmp_path / "corpus", table, columns={"file": "path", "speaker": "who"}, own_licence="CC0-1.0")
    assert {p.item: p.reason for p in stages.status(corpus).problems} == {
        "list.csv, row 4: audio/x.wav": "missing",
        "list.csv, row 5: audio/b.wav": "span outside the audio",
    }
    rows = rows_of(corpus)[
        ["source", "start", "end", "speaker", "licence", "gender", "gender_origin", "emotion"]
    ].fillna("")
    assert rows.to_numpy().tolist() == [
        ["audio/a.wav", 0, 0.5, "007", "CC0-1.0", "f", "imported", "sad"],
        ["audio/c.wav", 0, 2, "7", "CC0-1.0", "m", "imported", ""],
        ["audio\\a.wav", 1, 2, "007", "CC0-1.0", "f", "imported", "sad"],
    ]


def test_an_unknown_class_is_named_with_its_row_whenever_the_attribute_is_declared(tmp_path, audio):
    table = write_table(audio / "list.csv", {"file": ["a.wav", "b.wav"], "mood": ["low", "lwo"]})
    corpus = built(tmp_path / "corpus", table)
    with pytest.raises(VoxmineError, match=r"list\.csv, row 3: 'lwo' is not a class of mood \(low, high\)"):
        stages.grow(corpus, attributes=["mood:clip:class:low,high"])
    with (corpus / "voxmine.toml").open("a") as settings:
        settings.write('\n[attributes.mood]\nlevel = "clip"\nkind = "class"\nclasses = ["low"]\n')
    with pytest.raises(VoxmineError, match=r"list\.csv, row 3: 'lwo'"):
        stages.harvest(corpus, table)


def test_speaker_ids_belong_to_their_source_unless_joined(tmp_path, audio):
    tables = [write_table(audio / f"{name}.csv", {"file": [f"{name}.wav"], "speaker": ["03"]}) for name in "ab"]
    corpus = built(tmp_path / "corpus", *tables)
    assert rows_of(corpus).speaker.tolist() == ["a/03", "b/03"]
    with pytest.raises(VoxmineError, match="speaker 03 could be a/03 or b/03"):
        stages.import_labels(corpus, write_table(tmp_path / "who.csv", {"speaker": ["03"], "gender": ["f"]}))
    stages.import_labels(corpus, write_table(tmp_path / "who.csv", {"speaker": ["b/03"], "gender": ["f"]}))
    assert rows_of(corpus).gender.fillna("").tolist() == ["", "f"]
    stages.harvest(corpus, *tables, speakers="lab")
    assert rows_of(corpus)[["speaker", "gender"]].to_numpy().tolist() == [["03", "f"]] * 2


def test_paths_to_one_recording_complete_each_other_or_leave_out_what_they_disagree_on(tmp_path, audio):
    shutil.copy(audio / "a.wav", audio / "twin.wav")
    first = write_table(
        audio / "first.csv",
        {"file": ["a.wav", "twin.wav", "b.wav"], "speaker": ["1", "1", "2"], "emotion": ["sad", "calm", "calm"]},
    )
    second = write_table(audio / "second.csv", {"file": ["b.wav", "c.wav"], "speaker": ["2", "2"], "age": [30, None]})
    corpus = built(tmp_path / "corpus", first, second)
    assert "one recording has the emotion calm and sad" in str(stages.status(corpus).problems[0])
    rows = rows_of(corpus)[["speaker", "emotion", "age", "age_origin"]].fillna(
        {"emotion": "", "age": 0, "age_origin": ""}
    )
    assert rows.to_numpy().tolist() == [["1", "", 0, ""], ["2", "calm", 30, "imported"], ["2", "", 30, "speaker"]]


def test_a_rerun_does_only_what_is_missing(tmp_path, audio):
    corpus = built(tmp_path / "corpus", audio, segment="auto")
    assert (stages.harvest(corpus).new_files, stages.extract(corpus).new_clips) == (0, 0)
    write_audio(audio / "new.wav", speech(seed=9))
    assert (stages.harvest(corpus).new_files, stages.extract(corpus).new_clips) == (1, 1)
    assert stages.extract(corpus, segment="none").new_clips == 0  # the same spans are the same clips
    assert stages.extract(corpus, sets=["gemaps"]).new_clips == 4
    assert stages.status(corpus).sets == {"egemaps": 4, "gemaps": 4}
    assert len(Corpus(corpus).read("features", schemas.MEASURED)) == 8


def test_changed_settings_never_mix_with_old_results(tmp_path, audio):
    corpus = built(tmp_path / "corpus", audio)
    write_audio(audio / "new.wav", speech(seed=9))
    stages.harvest(corpus)
    stages.extract(corpus, pitch_range=(60, 100))
    assert (27.5 * 2 ** (rows_of(corpus, sets=["egemaps"])["F0semitoneFrom27.5Hz_sma3nz_amean"] / 12)).max() <= 100


def test_files_that_change_go_or_move_are_reported_and_lose_nothing(tmp_path, audio):
    corpus = tmp_path / "corpus"
    stages.harvest(corpus, audio)
    write_audio(audio / "a.wav", speech(seed=7))
    os.utime(audio / "b.wav", (0, 0))  # touched, but the same bytes
    assert reasons(stages.extract(corpus).problems) == {"a.wav": "changed"}
    (audio / "c.wav").unlink()
    assert reasons(stages.status(corpus).problems) == {"a.wav": "changed", "c.wav": "gone"}
    assert reasons(stages.harvest(corpus).problems) == {"c.wav": "gone"}
    assert stages.extract(corpus).problems == []
    assert rows_of(corpus, audio=True).audio.notna().tolist() == [True, True, False]
    stages.harvest(corpus, audio.rename(tmp_path / "moved"))
    stages.harvest(corpus)
    assert (stages.extract(corpus).new_clips, rows_of(corpus, audio=True).audio.notna().tolist()) == (
        0,
        [True, True, False],
    )


def test_work_that_runs_twice_gives_each_row_once(tmp_path, audio):
    class Twice(InProcess):
        def map(self, job, work, batches):
            return ((batch, work(batch) and work(batch)) for batch in batches)

    stages.run(tmp_path / "corpus", audio, engine=Twice())
    for table in ("features/egemaps-*", "features/bags-*", "descriptors/*", "clips/*", "files"):
        assert sum(len(pq.read_table(path)) for path in (tmp_path / "corpus").glob(f"tables/{table}/*.parquet")) == 3


def test_shards_are_plain_parquet_that_holds_what_extract_returns(tmp_path):
    long = np.tile(speech(5), 13)
    corpus = built(tmp_path / "corpus", write_audio(tmp_path / "long.wav", long, subtype="FLOAT"))
    (features,), (descriptors,) = (corpus.glob(f"tables/{kind}/*/*.parquet") for kind in ("features", "descriptors"))
    assert np.array_equal(np.stack(pd.read_parquet(features)["values"]), extract(long, RATE), equal_nan=True)
    rows, expected = pd.read_parquet(descriptors), extract(long, RATE, level="lld")
    assert (rows.first_frame.tolist(), schemas.names_in(pq.read_schema(descriptors))) == ([0, 6000], list(expected))
    assert np.array_equal(np.stack(np.concatenate(rows.frames)), expected, equal_nan=True)
    stages.codebook(corpus, size=8, word_frames=1)
    assert np.expm1(rows_of(corpus, sets=["bags"]).filter(like="word").to_numpy()).sum() == pytest.approx(6500, abs=0.1)


def test_none_keeps_even_silence_and_a_scrap(tmp_path, audio):
    write_audio(audio / "silent.wav", np.zeros(RATE))
    write_audio(audio / "scrap.wav", speech()[:50])
    stages.run(tmp_path / "corpus", audio, segment="none")
    assert len(rows_of(tmp_path / "corpus", sets=["egemaps", "bags"], audio=True)) == 5


def test_descriptors_can_be_left_out_and_added_later(tmp_path, audio):
    stages.run(corpus := tmp_path / "corpus", audio, descriptors=False)
    with pytest.raises(VoxmineError, match="no stored descriptors"):
        stages.codebook(corpus)
    stages.extract(corpus, descriptors=True, sets=["bags"])
    assert stages.status(corpus).sets == {"egemaps": 3, "bags": 3}
    assert len(Corpus(corpus).read("features", schemas.MEASURED)) == 6


def test_a_codebook_is_kept_until_its_settings_change_or_the_corpus_outgrows_it(tmp_path, audio, voices):
    corpus = built(tmp_path / "corpus", audio)
    assert (stages.codebook(corpus).words, stages.codebook(corpus).trained) == (28, False)
    with pytest.raises(VoxmineError, match="5,000 words needs 1,250 windows, one every 4 frames, and there are 150"):
        stages.codebook(corpus, size=5000)
    built(corpus, truth_of(voices).file[0])
    assert (stages.status(corpus).sets["bags"], stages.codebook(corpus).words) == (4, 28)
    built(corpus, voices / "files.csv")
    assert (stages.status(corpus).sets["bags"], stages.codebook(corpus).words) == (99, 1000)


def test_a_users_own_set_is_kept_in_the_corpus(tmp_path, audio):
    (tmp_path / "prosody.toml").write_text('[[features]]\ndescriptors = ["F0", "rms"]\nfunctionals = ["amean"]\n')
    stages.harvest(corpus := tmp_path / "corpus", audio)
    stages.extract(corpus, sets=[tmp_path / "prosody.toml"])
    (tmp_path / "prosody.toml").unlink()
    write_audio(audio / "new.wav", speech(seed=9))
    stages.run(corpus)
    assert rows_of(corpus, sets=["prosody"]).F0_sma_amean.between(110, 180).tolist() == [True] * 4


def test_clips_outlive_their_table(tmp_path, audio):
    corpus = built(tmp_path / "corpus", write_table(audio / "t.csv", {"file": ["a.wav", "b.wav"], "speaker": "1"}))
    (audio / "t.csv").unlink()
    stages.harvest(corpus)
    assert rows_of(corpus).speaker.tolist() == ["1", "1"]


def test_a_damaged_shard_is_named_and_made_again_once_deleted(corpus):
    (shard,) = corpus.glob("tables/features/*/*.parquet")
    shard.write_bytes(shard.read_bytes()[:1000])
    for stage in (stages.extract, stages.status):
        with pytest.raises(VoxmineError, match=shard.name):
            stage(corpus)
    shard.unlink()
    assert (stages.extract(corpus).new_clips, stages.status(corpus).sets) == (96, {"egemaps": 96})


def test_a_wrong_channel_can_be_taken_back(tmp_path, audio):
    corpus = built(tmp_path / "corpus", audio)
    assert (stages.extract(corpus, channel=1).clips, stages.extract(corpus, channel="mix").clips) == (0, 3)
