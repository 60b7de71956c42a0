import io
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
from support import RATE, read_export, rows_of, speech, truth_of, write_audio, write_table

from voxmine import stages
from voxmine.corpus.errors import VoxmineError
from voxmine.features import extract
from voxmine.stages import exporting


def test_hugging_face_datasets_loads_the_export(corpus, voices, tmp_path):
    stages.import_labels(corpus, voices / "truth.csv")
    stages.export(corpus, tmp_path / "out", sets=["egemaps"])
    code = """if True:
        import datasets
        splits = datasets.load_dataset("out")
        features = splits["train"].features
        print(list(splits), sum(map(len, splits.values())), type(features["audio"]).__name__, end=" ")
        print(features["emotion"].names)"""
    environment = os.environ | {"HF_HOME": str(tmp_path / "hf"), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "['train', 'validation', 'test'] 96 Audio ['angry', 'happy', 'neutral', 'sad']"


def test_rows_hold_their_own_audio_and_features_however_the_files_are_divided(corpus, voices, monkeypatch):
    stages.extract(corpus, sets=["gemaps"])
    whole = rows_of(corpus, audio=True, sets=["egemaps", "gemaps"])
    monkeypatch.setattr("voxmine.stages.pieces._SECONDS", 30)
    rows = rows_of(corpus, audio=True, sets=["egemaps", "gemaps"])
    assert (rows.equals(whole), len(list(corpus.glob("out/data/train-*"))) > 3) == (True, True)
    assert list(rows)[:9] == [
        "clip_id",
        "recording_id",
        "source",
        "start",
        "end",
        "speaker",
        "split",
        "licence",
        "audio",
    ]
    row, expected = rows.iloc[50], extract(voices / rows.source[50]).iloc[0]
    assert np.array_equal(soundfile.read(io.BytesIO(row.audio["bytes"]))[0], soundfile.read(voices / row.source)[0])
    assert np.array_equal(row[expected.index].astype("float32"), expected, equal_nan=True)
    assert row["gemaps.loudness_sma3_amean"] == row.loudness_sma3_amean


def test_splits_share_no_speaker_and_survive_growth(tmp_path, voices):
    truth, corpus, table = truth_of(voices)[::3], tmp_path / "corpus", tmp_path / "t.csv"
    stages.run(corpus, write_table(table, truth[["file", "speaker"]][:14]), segment="none", descriptors=False)
    before = read_export(corpus / "export").set_index("clip_id").split
    stages.run(corpus, write_table(table, truth[["file", "speaker"]][::-1]))
    after = read_export(corpus / "export").set_index("clip_id")
    assert (len(after), after.split[before.index].equals(before), before.nunique()) == (32, True, 3)
    assert after.groupby("speaker").split.nunique().max() == 1
    assert "share no speaker and no recording" in (corpus / "export/README.md").read_text()


def test_without_speakers_splits_share_no_uploader_and_the_card_says_so(tmp_path, voices):
    truth = truth_of(voices)[::4]
    table = write_table(tmp_path / "t.csv", truth[["file"]].assign(uploader=truth.gender, licence="<b>x</b> | [a](b)"))
    stages.run(tmp_path / "corpus", table, segment="none", descriptors=False)
    rows, card = read_export(tmp_path / "corpus/export"), (tmp_path / "corpus/export/README.md").read_text()
    assert (rows.groupby(truth.gender.to_numpy()).split.nunique().tolist(), rows.split.nunique()) == ([1, 1], 2)
    assert ("no feed, channel or uploader" in card, "validation" in card, "<b>" in card, "[a]" in card) == (
        True,
        False,
        False,
        False,
    )


def test_an_export_replaces_only_an_earlier_export_and_only_when_whole(corpus, tmp_path, monkeypatch):
    (tmp_path / "mine/data").mkdir(parents=True)
    with pytest.raises(VoxmineError, match="not an earlier export"):
        stages.export(corpus, tmp_path / "mine")
    before = rows_of(corpus)
    monkeypatch.setattr(exporting, "write_card", None)
    with pytest.raises(TypeError):
        stages.export(corpus, corpus / "out", sets=["egemaps"])
    assert (read_export(corpus / "out").equals(before), sorted(path.name for path in (corpus / "out").iterdir())) == (
        True,
        ["README.md", "croissant.json", "data"],
    )


def test_features_gives_one_row_for_each_row_of_a_table_in_every_format(tmp_path):
    samples = speech(3)
    for name in ("=a, 'b'.wav", "c.wav"):
        write_audio(tmp_path / name, samples, subtype="FLOAT")
    listed = {
        "file": ["c.wav", "=a, 'b'.wav", "lost.wav", "c.wav", "c.wav", "c.wav"],
        "start": [1, None, None, 1, 0, 7],
        "end": [2, None, None, 2, 0.005, 8],
        "note": "x",
    }
    table = write_table(tmp_path / "t.csv", listed)
    for suffix in ("parquet", "csv", "arff"):
        result = stages.features(table, out=tmp_path / f"out.{suffix}", threads=2)
    assert [(p.item, p.reason) for p in result.problems] == [
        ("t.csv, row 4: lost.wav", "missing"),
        ("t.csv, row 6: c.wav", "too short"),
        ("t.csv, row 7: c.wav", "span outside the audio"),
    ]
    rows, expected = pd.read_parquet(tmp_path / "out.parquet"), extract(samples, RATE, start=1, end=2)
    assert (list(rows), rows.file.tolist(), rows.end[:2].tolist()) == (
        ["file", "start", "end", *expected],
        listed["file"],
        [2, 3],
    )
    assert np.array_equal(rows.iloc[[0, 3], 3:], pd.concat([expected] * 2), equal_nan=True)
    assert rows.iloc[[2, 4, 5], 3:].isna().all(axis=None)
    header, body = (tmp_path / "out.arff").read_text().split("@data\n")
    texts = (
        pd.read_csv(tmp_path / "out.csv"),
        pd.read_csv(io.StringIO(body), names=list(rows), quotechar="'", escapechar="\\", na_values="?"),
    )
    assert (header.count("@attribute"), [text.file[1] for text in texts]) == (91, ["./=a, 'b'.wav", "=a, 'b'.wav"])
    for text in texts:
        assert text.iloc[:, 1:].to_numpy() == pytest.approx(rows.iloc[:, 1:].to_numpy(), rel=1e-6, nan_ok=True)


def test_features_of_a_folder_by_frame_by_window_and_as_bags(corpus, voices, tmp_path):
    path = shutil.copy(voices / "00-00.flac", write_audio(tmp_path / "in/a.wav", speech(1)).parent)
    (tmp_path / "in/notes.txt").write_text("Recorded on a Tuesday.\n")
    out = tmp_path / "out.parquet"
    stages.features(tmp_path / "in", out=out, level="lld", set="compare")
    frames = pd.read_parquet(out)
    assert (frames.file.unique().tolist(), frames.shape[1], frames.start.iloc[-1]) == (
        ["00-00.flac", "a.wav"],
        68,
        0.99,
    )
    assert stages.features(tmp_path / "in/a.wav", out=out, window=0.5, step=0.25).rows == 3
    stages.codebook(corpus, size=16)
    stages.features(path, out=out, set="bags", corpus=corpus)
    assert np.array_equal(
        pd.read_parquet(out).filter(like="word"), rows_of(corpus, sets=["bags"]).filter(like="word")[:1]
    )


def test_features_leaves_no_file_when_it_fails_and_never_overwrites_its_source(tmp_path):
    table = write_table(tmp_path / "t.csv", {"file": ["lost.wav"]})
    for out, message in (
        (tmp_path / "out.csv", "Nothing could be measured"),
        (table, "would be overwritten"),
        (tmp_path / "out.htk", "no known extension"),
    ):
        with pytest.raises(VoxmineError, match=message):
            stages.features(table, out=out)
    assert list(tmp_path.iterdir()) == [table]
