import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from standins import StandIn
from support import command, encode, rows_of, speech, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.corpus.corpus import Corpus
from voxmine.corpus.errors import VoxmineError


def everything_in(corpus):
    """All the text in all of its files, whether or not they are committed."""
    texts = [str(path) for path in corpus.rglob("*")] + [(corpus / "voxmine.toml").read_text()]
    for path in corpus.rglob("*.parquet"):
        table = pq.read_table(path)
        texts.append(str(table.drop_columns({"values", "frames", "audio"} & set(table.column_names)).to_pydict()))
    return "\n".join(texts)


def test_a_speaker_goes_with_all_that_was_derived_and_stays_gone(corpus, voices, tmp_path):
    stages.run(corpus, attributes=["emotion", "gender"], oracle=voices / "truth.csv", budget=60, size=8)
    stages.import_labels(corpus, write_table(tmp_path / "ages.csv", {"speaker": ["03", "04"], "age": [61, 62]}))
    before = rows_of(corpus)
    theirs, others = before[before.speaker == "03"], before[before.speaker != "03"]
    assert "Would remove 12 recordings: 12 clips" in command("forget", corpus, "--speaker", "03", "--dry-run").stdout
    assert "Removed 12 recordings" in command("forget", corpus, "--speaker", "03").stdout
    assert not [table for table in ("models", "guesses", "codebooks") if Corpus(corpus).log.shards(table)]

    shutil.copy(voices / theirs.source.iloc[0], tmp_path / "again.flac")
    for _ in range(2):
        held = everything_in(corpus)
        assert not [
            word for word in (*theirs.clip_id, *theirs.recording_id, *theirs.source, "files/03") if word in held
        ]
        stages.run(corpus, tmp_path / "again.flac", voices / "files.csv", budget=0)
    after = rows_of(corpus)
    assert (list(after.clip_id), list(after.split)) == (list(others.clip_id), list(others.split))
    assert (after.emotion_origin == "human").sum() == (others.emotion_origin == "human").sum()
    assert set(after.age.dropna()) == {62}


def test_a_recording_takes_its_reposts_with_it(corpus, voices, tmp_path):
    samples = speech(6, seed=77)
    write_audio(tmp_path / "new" / "a.wav", samples), encode(tmp_path / "new" / "b.mp3", samples[8000:], 16000, "mp3")
    stages.harvest(corpus, tmp_path / "new")
    stages.extract(corpus)
    assert stages.forget(corpus, recordings=tmp_path / "new" / "a.wav").recordings == 2
    stages.harvest(corpus)
    assert (stages.extract(corpus).clips, "b.mp3" in everything_in(corpus)) == (96, False)


def test_others_keep_their_part_of_a_recording_and_their_answers(tmp_path):
    write_audio(tmp_path / "a.wav", np.concatenate([speech(3, 110), speech(3, 220), speech(3, 150)]))
    spans = {"file": "a.wav", "start": [0, 3, 6], "end": [3, 6, 9]}
    stages.harvest(tmp_path / "c", write_table(tmp_path / "t.csv", spans | {"speaker": ["ann", "bo", None]}))
    stages.extract(tmp_path / "c")
    answers = write_table(tmp_path / "l.csv", spans | {"emotion": ["glum", "glad", "calm"]})
    stages.import_labels(tmp_path / "c", answers, rater="r")
    assert stages.forget(tmp_path / "c", speakers=["ann"]).shared == 1
    stages.harvest(tmp_path / "c")
    stages.extract(tmp_path / "c")
    assert rows_of(tmp_path / "c")[["speaker", "emotion"]].to_numpy().tolist() == [["bo", "glad"]]
    assert "glum" not in everything_in(tmp_path / "c")


@pytest.mark.parametrize("service", ["site", "librivox"])
def test_a_download_is_deleted_and_never_fetched_again(service, tracks, tmp_path):
    with StandIn(tracks[:4]) as server:
        location, options = server.options(service)
        stages.harvest(tmp_path / "c", location, **options)
        named = (
            {"recordings": [f"{server.url}/watch/{t.name}" for t in tracks[:2]]}
            if service == "site"
            else {"speakers": "00"}
        )
        stages.forget(tmp_path / "c", **named)
        server.seen.clear()
        assert stages.harvest(tmp_path / "c", retry=True).recordings == 2
    assert not [*server.requests("/media"), *server.requests("/watch")]
    assert sorted(p.read_bytes() for p in (tmp_path / "c").glob("audio/??/*")) == sorted(t.data for t in tracks[2:4])
    assert tracks[0].name not in everything_in(tmp_path / "c")


def test_a_source_goes_but_for_what_another_lists(corpus, voices, tmp_path):
    write_audio(tmp_path / "own.wav", speech(seed=78))
    table = write_table(tmp_path / "more.csv", {"file": ["own.wav", truth_of(voices).file[0]], "note": "private"})
    stages.harvest(corpus, table)
    stages.extract(corpus)
    assert stages.forget(corpus, sources=[table]).recordings == 1
    assert (len(rows_of(corpus)), "private" in everything_in(corpus).replace(str(tmp_path), "")) == (96, False)
    with pytest.raises(VoxmineError, match="removed from this corpus for good"):
        stages.harvest(corpus, table)


@pytest.mark.parametrize("named", [{}, {"speakers": ["03", "99"]}, {"recordings": ["x.wav"]}, {"sources": ["x"]}])
def test_a_name_that_matches_nothing_removes_nothing(named, corpus):
    with pytest.raises(VoxmineError):
        stages.forget(corpus, **named)
    assert stages.status(corpus).clips == 96
